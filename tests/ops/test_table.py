"""Every row of the op table: values in each dtype and layout, derivatives, and in-place forms.

To cover a new operation, add a row to `elementwise.py`, `reductions.py` or `arrangement.py`.
"""

import inspect
import pkgutil

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from ops import arrangement, elementwise, reductions
from ops.rows import as_tuple

import lucid
from lucid.testing import check_gradients

ROWS = elementwise.ROWS + reductions.ROWS + arrangement.ROWS
NAMES = {
    name: [row for row in ROWS if row.name == name] for name in dict.fromkeys(r.name for r in ROWS)
}
TOLERANCE = {"float64": 1e-11, "float32": 2e-5, "float16": 6e-3, "bfloat16": 5e-2}
#: These return no new tensor, or depend on the layout or the device, so they have their own tests.
WITHOUT_A_ROW = {
    "allclose", "as_strided", "broadcast_shapes", "detach", "equal", "float_power", "histogramdd",
    "is_complex", "is_floating_point", "is_nonzero", "is_signed", "numel", "relu_",
}  # fmt: skip


#: These read the values of a tensor to find the shape of their result, or to count them.
NOT_BATCHABLE = {
    "bincount", "histc", "histogram", "masked_select", "nonzero", "nonzero_static",
    "repeat_interleave", "unique", "unique_consecutive",
}  # fmt: skip


def transposed(x):
    return x.T.contiguous().T


def stepped(x):
    return lucid.stack([lucid.zeros_like(x), x], -1)[..., 1]


def backwards(x):
    return x.flip(0)[::-1] if x.ndim else x


def expanded(x):
    return x[:1].expand(x.shape) if x.ndim > 1 and len(x) else x


def drawn(row, rng, dtype, device):
    tensors = []
    for given in row.inputs:
        values = given.draw(rng)
        if given.kind == "real" and dtype.is_complex:
            values = values + 1j * given.draw(rng)
        tensors.append(
            lucid.tensor(values, dtype=dtype if given.kind == "real" else None, device=device)
        )
    return tensors


def dtypes_for(row, device, halves=False):
    if all(given.kind != "real" for given in row.inputs):
        return [] if halves else [lucid.float32]
    if halves:
        return [] if "wide" in row.flags else [lucid.float16, lucid.bfloat16]
    found = [lucid.float32, lucid.float64] if device == "cpu" else [lucid.float32]
    return found + [found[-1].to_complex()] * ("complex" in row.flags)


def exact(x):
    """Return a copy of a tensor's values, with floats in double precision."""
    x = x.detach().cpu()
    return np.array(x.cdouble() if x.is_complex() else x.double() if x.is_floating_point() else x)


def check_values(row, tensors, dtype):
    before = [exact(x) for x in tensors]
    results, expected = row.call(*tensors), as_tuple(row.reference(*map(np.copy, before)))
    real, what = dtype.to_real(), f"{row} in {dtype}"
    for result, wanted in zip(results, map(np.asarray, expected), strict=True):
        kinds = {"f": real, "c": real.to_complex()}
        assert result.dtype.numpy == getattr(kinds.get(wanted.dtype.kind), "numpy", wanted.dtype), (
            what
        )
        assert (result.shape, result.device) == (wanted.shape, tensors[0].device), what
        tolerance = TOLERANCE[real.name] if wanted.dtype.kind in "fc" else 0
        assert_allclose(exact(result), wanted, tolerance, tolerance, err_msg=what)
    for x, values in zip(tensors, before, strict=True):
        assert_array_equal(exact(x), values, f"{what} changed its input")


def inexact(tensors):
    return [x for x in tensors if x.is_floating_point() or x.is_complex()]


def gradients(call, tensors, lay_out=lambda x: x):
    """Differentiate with the inputs, and the gradients of the results, in one layout."""
    tensors = [x.detach() for x in tensors]
    tracked = [x.requires_grad_() for x in inexact(tensors)]
    results = [y for y in call(*tensors) if y.requires_grad]
    seeds = [lucid.linspace(1, 2, y.numel()).reshape(y.shape).to(y) for y in results]
    found = (
        lucid.autograd.grad(results, tracked, [*map(lay_out, seeds)], allow_unused=True)
        if results
        else ()
    )
    return [0 if grad is None else exact(grad) for grad in found]


@pytest.mark.parametrize("name", NAMES)
class TestRows:
    def test_values(self, name, device, rng):
        for row in NAMES[name]:
            for dtype in dtypes_for(row, device) + dtypes_for(row, device, halves=True):
                check_values(row, drawn(row, rng, dtype, device), dtype)

    def test_layouts(self, name, device, rng):
        for row in NAMES[name]:
            plain = drawn(row, rng, lucid.float32, device)
            for lay_out in (
                (transposed, stepped, backwards, expanded) if plain[0].numel() > 1 else ()
            ):
                tensors = [*map(lay_out, plain)]
                check_values(row, tensors, lucid.float32)
                if "flat" not in row.flags:
                    found = gradients(
                        row.call, tensors, stepped if lay_out is expanded else lay_out
                    )
                    wanted = gradients(row.call, [x.clone() for x in tensors])
                    for pair in zip(found, wanted, strict=True):
                        assert_allclose(*pair, 1e-4, 1e-5, err_msg=f"{row} {lay_out.__name__}")


def differentiable(name):
    return [
        r for r in NAMES[name] if "flat" not in r.flags and any(x.kind == "real" for x in r.inputs)
    ]


@pytest.mark.parametrize("name", [*filter(differentiable, NAMES)])
def test_differentiates_twice(name, device, rng):
    for row in differentiable(name):
        for dtype in [lucid.float32] + [lucid.complex64] * ("complex" in row.flags):
            tensors = drawn(row, rng, dtype, device)
            if inexact(row.call(*tensors)):
                check_gradients(lambda *x, row=row: inexact(row.call(*x)), *tensors, fast=True)


def tracked(tensors):
    return [x.requires_grad_() if x.is_floating_point() else x for x in tensors]


def total(results):
    return sum(y.sin().sum().real for y in inexact(results))


@pytest.mark.parametrize("name", [name for name in NAMES if name not in NOT_BATCHABLE])
def test_vmap_agrees_with_a_loop(name, device, rng):
    for row in NAMES[name][:3]:
        examples = [drawn(row, rng, lucid.float32, device) for _ in range(2)]
        if len(examples[0]) > 1 and rng.integers(2):  # share one input
            shared = rng.integers(len(examples[0]))
            examples[1][shared] = examples[0][shared]
        columns = list(zip(*examples, strict=True))
        dims = tuple(None if a is b else 0 for a, b in columns)
        xs = tracked([c[0] if c[0] is c[1] else lucid.stack(c) for c in columns])
        found = lucid.vmap(row.call, dims)(*xs)
        each = [
            row.call(*[x if d is None else x[i] for x, d in zip(xs, dims, strict=True)])
            for i in range(2)
        ]
        wanted = [lucid.stack(column) for column in zip(*each, strict=True)]
        if "flat" not in row.flags and any(y.requires_grad for y in wanted):
            found, wanted = (
                (*ys, *lucid.autograd.grad(total(ys), inexact(xs), materialize_grads=True))
                for ys in (found, wanted)
            )
        for got, right in zip(found, wanted, strict=True):
            assert_allclose(exact(got), exact(right), 1e-4, 1e-5, err_msg=str(row), strict=True)


@pytest.mark.parametrize("name", [*filter(differentiable, NAMES)])
def test_forward_mode_agrees_with_backward(name, device, rng):
    for row in differentiable(name)[:3]:
        for dtype in [lucid.float32] + [lucid.complex64] * ("complex" in row.flags):
            tensors = drawn(row, rng, dtype, device)
            xs = inexact(tensors)

            def function(*xs, row=row, tensors=tensors):
                given = iter(xs)
                return total(row.call(*[next(given) if inexact([x]) else x for x in tensors]))

            if isinstance(function(*xs), lucid.Tensor):
                tangents = tuple(map(lucid.randn_like, xs))
                slopes = lucid.func.grad(function, tuple(range(len(xs))))(*xs)
                terms = [exact(g).conj() * exact(t) for g, t in zip(slopes, tangents, strict=True)]
                found = lucid.func.jvp(function, tuple(xs), tangents)[1].item()
                size = sum(abs(term).sum() for term in terms)
                assert_allclose(
                    found, sum(t.sum() for t in terms).real, 0, 1e-4 * size + 1e-6, err_msg=str(row)
                )


def has_in_place_form(name):
    return hasattr(lucid.Tensor, f"{name}_") and name != "polygamma"  # whose tensor comes second


@pytest.mark.parametrize("name", [*filter(has_in_place_form, NAMES)])
def test_in_place_form_agrees(name, device, rng):
    row = NAMES[name][0]
    first, *others = drawn(row, rng, lucid.float32, device)

    def in_place(x, *rest):
        base = x.clone()
        view = base[...]
        assert row.call(view, *rest, function=getattr(lucid.Tensor, f"{name}_"))[0] is view
        return (view if view.shape != base.shape else base,)

    (wanted,) = row.call(first, *others)
    assert_array_equal(exact(in_place(first, *others)[0]), exact(wanted))
    if wanted.is_floating_point() and "flat" not in row.flags:
        found, expected = (gradients(call, [first, *others]) for call in (in_place, row.call))
        for pair in zip(found, expected, strict=True):
            assert_allclose(*pair, 1e-5, 1e-6)


def test_the_table_covers_the_functions():
    elsewhere = {"complex_numbers", "creation", "einstein", "fft", "linalg", "products"}
    elsewhere |= {"conversion", "statistics"}
    modules = [
        getattr(lucid._functions, module.name)
        for module in pkgutil.iter_modules(lucid._functions.__path__)
        if module.name not in elsewhere and not module.name.startswith("_")
    ]
    covered = {inspect.unwrap(row.function) for row in ROWS}
    missing = {
        name
        for module in [*modules, lucid.special]
        for name in module.__all__
        if inspect.unwrap(getattr(module, name)) not in covered
    }
    assert missing == WITHOUT_A_ROW
