"""NumPy's functions on tensors, against the same calls on arrays."""

import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import lucid
from lucid._tensor import numpy_dispatch
from lucid.testing import check_gradients

UNARY = """
    absolute arccos arcsin arcsinh arctan arctanh cbrt ceil conjugate cos cosh deg2rad degrees
    exp exp2 expm1 fabs floor log log10 log1p log2 negative positive rad2deg radians reciprocal rint
    sign sin sinh sqrt square tan tanh trunc real imag sinc copy angle nan_to_num round around
    zeros_like ones_like ravel squeeze transpose matrix_transpose flip fliplr flipud rot90 diagonal
    diag diagflat tril triu unstack atleast_1d atleast_2d atleast_3d sum nansum prod nanprod mean
    nanmean max amax min amin nanmax nanmin ptp var std nanvar nanstd cumsum cumprod median
    nanmedian average sort diff trapezoid cov corrcoef trace add.reduce multiply.reduce
    maximum.reduce minimum.reduce add.accumulate multiply.accumulate linalg.matrix_transpose
    linalg.diagonal linalg.trace linalg.svdvals linalg.cond linalg.pinv linalg.norm
    linalg.vector_norm linalg.matrix_norm fft.fft fft.ifft fft.rfft fft.irfft fft.hfft fft.ihfft
    fft.fft2 fft.ifft2 fft.rfft2 fft.irfft2 fft.fftn fft.ifftn fft.rfftn fft.irfftn fft.fftshift
    fft.ifftshift"""
BINARY = """add arctan2 copysign divide float_power floor_divide fmax fmin fmod hypot logaddexp
    logaddexp2 maximum minimum multiply power remainder subtract vecdot add.outer inner kron outer
    append broadcast_arrays meshgrid cross linalg.cross polyval"""
# `a` is (2, 3), `v` is (3,), `s` is a well-conditioned (3, 3), and all lie between 0 and 1.
OTHERS = """
    np.arccosh(a + 1); np.matmul(a, v); np.add(a, 2); np.divide(2, a); np.power(2.5, a)
    np.maximum(a, 0.5); np.multiply(a, 1j); np.add(a, [v[0], 1.0, v[2]]); np.hypot(3, a)
    np.add(a, np.arange(3)); np.sin(a, dtype=a.dtype); np.absolute(a * (1 + 2j)); np.sign(a + 1j)
    np.where(a > 0.5, a, v); np.where(a > 0.5, 0, a); np.where([1, 0, 1], v, 2.0)
    np.clip(a, 0.3, 0.6); np.clip(a, None, v); np.clip(a, min=0.4); np.round(a, 1)
    np.angle(a + 1j, deg=True); np.astype(a, np.complex128); np.full_like(a, v[0])
    np.empty_like(a, shape=(2, 0)); np.linspace(v, 2.0, 4, axis=1)
    np.linspace(v[0], v[1], 3, False)
    np.reshape(a, (3, -1)); np.reshape(a, (3, 2), order="F"); np.ravel(a.T, "F")
    np.expand_dims(a, (0, -1)); np.squeeze(a[:1], 0); np.transpose(a[None], (2, 0, 1))
    np.swapaxes(a, 0, 1); np.moveaxis(a[None], 0, -1); np.flip(a, 1); np.flip(a, ())
    np.broadcast_to(v, (2, 3)); np.atleast_2d(v, 1.5)
    np.meshgrid(v, a[0], indexing="ij", sparse=True)
    np.concatenate([a, v[None]]); np.concatenate((a, v), None); np.concatenate(a)
    np.stack([v, v], 1)
    np.concatenate([v, [a[0, 0], 2]]); np.vstack([a, v]); np.hstack([v, v[0]]); np.hstack([a, a])
    np.dstack([a, a]); np.column_stack([a.T, v]); np.block([[a, a], [v, 1.0, 2.0, 3.0]])
    np.split(a, 3, 1); np.split(v, [2, 1, 7]); np.array_split(v, 2); np.hsplit(v, 3)
    np.vsplit(a, 2)
    np.dsplit(a[None], [1]); np.compress([True, False], a, 0); np.delete(a, 1, 1); np.diag(v, 1)
    np.insert(a, 1, v, 0); np.repeat(a, [1, 2], 0); np.repeat(a, 2); np.resize(a, (4, 2))
    np.roll(a, (1, 2), (0, 1)); np.take(a, [7, -1], mode="wrap"); np.take(a, 1); np.tile(v, (2, 2))
    np.take_along_axis(a, np.argsort(a, 1), 1); np.lib.stride_tricks.sliding_window_view(v, 2)
    np.pad(a, 1); np.pad(a, (1, 2), constant_values=(v[0], 7)); np.pad(a, 4, "reflect")
    np.pad(v, (0, 2), "edge"); np.sum(a, 1, keepdims=True); np.sum(a, ()); np.sum(a[:0], 0)
    np.prod(a, (0, 1)); np.mean(a, -1); np.max(a, 0); np.max(v[0]); np.var(a, 1, ddof=1)
    np.std(a, axis=0, correction=1, keepdims=True); np.nanmax(a + [0, np.nan, 0], 1)
    np.nanvar(a + [0, np.nan, 0], 1); np.nanmean(a + [0, np.nan, 0]); np.cumsum(a, 1)
    np.median(a, 0); np.quantile(a, [0.1, 0.7], 1, keepdims=True); np.percentile(a, 30, (0, 1))
    np.nanquantile(a, 0.3, method="lower"); np.nanpercentile(a + [0, np.nan, 0], 40)
    np.average(a, 1, v); np.average(a, weights=a); np.sort(a, None); np.diff(a, 2, prepend=v[0])
    np.trapezoid(a, v); np.trapezoid(a, dx=0.5, axis=0); np.cov(s, rowvar=False, bias=True)
    np.cov(a, v); np.corrcoef(v, a[0]); np.dot(a, v); np.dot(2.0, a); np.dot(a, np.stack([s, s]))
    np.vdot(a, a); np.tensordot(a, s, 1); np.tensordot(a, s, (1, 0)); np.einsum("ij,j", a, v)
    np.einsum(s, [0, 0]); np.einsum(a, [0, 1], v, [1], [1, 0]); np.trace(a, 1)
    np.linalg.outer(v, v); np.linalg.matmul(a, s); np.linalg.tensordot(a, s, axes=1)
    np.linalg.multi_dot([a, s, v]); np.linalg.det(s); np.linalg.slogdet(s); np.linalg.inv(s)
    np.linalg.cholesky(s @ s.T); np.linalg.eigvalsh(s + s.T)
    np.linalg.eigh(s + s.T).eigenvectors ** 2
    np.linalg.eigvals(s + s.T); np.abs(np.linalg.eig(s + s.T).eigenvectors) ** 2; np.linalg.qr(a.T)
    np.linalg.qr(a, "r"); np.linalg.svd(a, False).Vh ** 2; np.linalg.svd(a, compute_uv=False)
    np.linalg.solve(s, v); np.linalg.solve(np.stack([s, s.T, s]), s); np.linalg.tensorinv(s, 1)
    np.linalg.tensorsolve(s, v); np.linalg.lstsq(a.T, v)[:2]; np.linalg.lstsq(a.T, s)[3]
    np.linalg.matrix_power(s, -2); np.linalg.norm(a, 1); np.linalg.norm(a, 3, 1, True)
    np.fft.rfft(a, 5, 0, "ortho"); np.fft.irfftn(a, (3, 5), (1, 0))
"""


def listed(text):
    return [call.strip() for line in text.strip().splitlines() for call in line.split(";")]


CALLS = [f"np.{name}(a)" for name in UNARY.split()]
CALLS += [f"np.{name}(a, v)" for name in BINARY.split()]
CALLS += listed(OTHERS)


def sample(rng, dtype):
    a, v, s = (rng.uniform(0.1, 0.9, shape) for shape in [(2, 3), (3,), (3, 3)])
    return [x.astype(dtype) for x in (a, v, s / 4 + np.diag([0.3, 0.5, 0.7]))]


def run(call, a, v, s):
    result = eval(call, {"np": np, "a": a, "v": v, "s": s})
    return list(result) if isinstance(result, list | tuple) else [result]


def leaf(values, device="cpu"):
    return lucid.tensor(values, requires_grad=True, device=device)


@pytest.mark.parametrize("call", CALLS)
def test_results_are_numpys(call, device, rng):
    arrays = sample(rng, np.float32)
    got = run(call, *[leaf(x.T, device).T if x.ndim == 2 else leaf(x, device) for x in arrays])
    for tensor, want in zip(got, run(call, *arrays), strict=True):
        assert isinstance(tensor, lucid.Tensor) and tensor.device == device
        assert tensor.shape == want.shape
        if device == "cpu" and "+ [" not in call:  # a tensor adds a list in its own dtype
            assert tensor.dtype.numpy == want.dtype
        assert_allclose(tensor, want, rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize("call", CALLS)
def test_gradients(call, rng):
    inputs = [lucid.tensor(x) for x in sample(rng, np.float64)]
    check_gradients(lambda *xs: tuple(run(call, *xs)), *inputs, order=1, fast=True)


def test_every_handler_is_tried(monkeypatch, rng):
    used, handlers = set(), numpy_dispatch._handlers()
    for key, handler in handlers.items():
        monkeypatch.setitem(
            handlers, key, lambda *a, key=key, f=handler, **k: used.add(key) or f(*a, **k)
        )
    for call in [*CALLS, "np.shape(a), np.ndim(a)"]:
        run(call, *map(leaf, sample(rng, np.float32)))
    assert {key for key in handlers if not (type(key) is tuple and key[1] == "outer")} <= used


@pytest.mark.parametrize(
    "call",
    listed("""
    np.sqrt(a); np.divide(a, 2); np.add(a, 1); np.add(a, 0.5); np.floor_divide(a, -2)
    np.reciprocal(a); np.sum(a); np.prod(a, dtype=np.int16); np.mean(a); np.var(a); np.median(a)
    np.cumsum(a); np.clip(a, 2, 300); np.round(a, -1); np.dot(a, a.T); np.einsum("ij->", a)
    np.linalg.norm(a); np.fft.fft(a); np.where(a > 2, a, 0.5); np.concatenate([a, [[0.5] * 3]])
    np.insert(a, 0, 2.7); np.pad(a, 1, constant_values=2.7); np.trace(a); np.add(a > 2, a > 4)
    """),
)
@pytest.mark.parametrize("dtype", [np.int32, np.uint8])
def test_integers_follow_numpys_dtypes(call, dtype):
    a = np.array([[1, 2, 3], [4, 15, 6]], dtype)
    if dtype is np.uint8 and "-2" in call:
        with pytest.raises(OverflowError):
            run(call, lucid.tensor(a), None, None)
        return
    (got,), (want,) = (run(call, x, None, None) for x in (lucid.tensor(a), a))
    assert isinstance(got, lucid.Tensor)
    assert_allclose(got.numpy(), want, rtol=1e-3, strict=True)


@pytest.mark.parametrize(
    "symbol", ["+", "-", "*", "/", "//", "%", "**", "@", "<", "<=", ">", ">=", "==", "!="]
)
def test_an_array_on_the_left_of_an_operator(symbol, device):
    array, values = np.array([1, 2]), np.array([2.0, 0.5], np.float32)
    if symbol == "@":
        array = array.astype(np.float32)
    got = eval(f"a {symbol} t", {"a": array, "t": leaf(values, device)})
    assert got.dtype in (lucid.float32, lucid.bool) and got.device == device
    assert got.requires_grad == got.is_floating_point()
    assert_allclose(got, eval(f"a {symbol} t", {"a": array, "t": values}), rtol=1e-6)


def test_numpy_scalars_do_not_widen_a_tensor():
    x = leaf([1.0, 2.0])
    assert (np.sqrt(4.0) * x).dtype is (x / np.sqrt(4.0)).dtype is lucid.float32
    assert (np.float64(1.5) < x).tolist() == [False, True]
    assert (np.array([True, False]) & (x > 0)).tolist() == [True, False]


def test_bfloat16_keeps_its_dtype(device):
    x = lucid.ones(2, dtype=lucid.bfloat16, device=device)
    for result in (
        np.exp(x),
        np.add(x, 1.5),
        np.mean(x),
        np.concatenate([x, x]),
        np.clip(x, 0, 2.0),
    ):
        assert result.dtype is lucid.bfloat16


def test_results_without_floats_come_from_the_values(device, tmp_path):
    x = leaf([3.0, np.nan, 1.0], device)
    assert_array_equal(np.isnan(x), np.array([False, True, False]), strict=True)
    assert type(np.isnan(x)) is np.ndarray and np.nanargmin(x) == 2
    assert np.argsort(x).tolist() == [2, 0, 1] and np.where(x > 2)[0].tolist() == [0]
    assert np.allclose(x, x, equal_nan=True) and not np.array_equal(x, x)
    assert (np.shape(x), np.ndim(x), np.size(x)) == ((3,), 1, 3)
    assert np.histogram(x[::2], 2)[1].tolist() == [1, 2, 3]
    np.save(tmp_path / "x.npy", x)
    np.savez(tmp_path / "x.npz", x=x)
    np.savetxt(tmp_path / "x.txt", x)
    with np.load(tmp_path / "x.npz") as archive:
        for loaded in (np.load(tmp_path / "x.npy"), archive["x"], np.loadtxt(tmp_path / "x.txt")):
            assert_array_equal(loaded, [3, np.nan, 1])


@pytest.mark.parametrize(
    "call",
    listed("""
    np.interp(0.5, [0, 1, 2], v); np.unique(v); np.convolve(v, [1, 1]); np.modf(v)
    np.sum(v, where=[True, False, True]); np.i0(v)
    np.max(v, initial=v[0]); np.pad(v, 1, "mean"); np.logaddexp.reduce(v); np.gradient(v)
    np.sin(v, out=np.zeros(3)); np.apply_along_axis(sum, 0, v); np.nan_to_num(v, nan=v[0])
    np.concatenate([v, np.ma.masked_array([1.0], [True])]); np.average(v, returned=True)
    """),
)
def test_other_calls_work_only_where_no_gradient_is_lost(call, device):
    values = np.array([1.0, 3.0, 2.0], np.float32)
    x = leaf(values, device)
    with pytest.raises(TypeError, match="detach"):
        run(call, None, x, None)
    want = run(call, None, values, None)
    assert_allclose(run(call, None, x.detach(), None), want, rtol=1e-6)
    with lucid.no_grad():
        assert_allclose(run(call, None, x, None), want, rtol=1e-6)


def test_writing_a_tracked_tensor_into_an_array_raises_and_writes_nothing():
    array, x = np.zeros(2), leaf([1.0, 2.0])
    for write in (
        array.__iadd__,
        lambda t: np.copyto(array, t),
        lambda t: np.add.at(array, [0, 1], t),
    ):
        with pytest.raises(TypeError, match="detach"):
            write(x)
    assert not array.any()
    array += x.detach()
    assert type(array) is np.ndarray and array.tolist() == [1, 2]


def test_writes_to_a_tensor_are_seen(device):
    x = lucid.zeros(2, 2, device=device)
    row = x[0]
    np.fill_diagonal(x, 5)
    np.add.at(row, [1, 1], 1)
    assert x.tolist() == [[5, 2], [0, 5]]
    assert np.cbrt(x * 0 + 8, out=x, where=np.eye(2, dtype=bool)) is x
    assert row.tolist() == [2, 2]
    w = leaf([1.0, 2.0], device)
    product = (w * row).sum()
    np.copyto(row, 7)
    try:
        assert lucid.autograd.grad(product, w).tolist() == [2, 2]
    except RuntimeError as error:
        assert "copyto" in str(error)


def test_out_records_the_write(device):
    x, out = leaf([1.0, 2.0], device), lucid.zeros(2, device=device)
    assert np.square(x, out=out) is out
    assert lucid.autograd.grad(out, x).tolist() == [2, 4]
    with pytest.raises(TypeError, match="cannot be stored"):
        np.sin(x, out=out.long())


def test_a_singular_matrix_raises_numpys_error():
    with pytest.raises(np.linalg.LinAlgError):
        np.linalg.inv(lucid.zeros(2, 2))


def test_other_array_types_get_their_turn():
    class Other:
        def __array_ufunc__(self, *args, **kwargs):
            return "theirs"

        __array_function__ = __array_ufunc__

    assert np.add(lucid.ones(1), Other()) == np.stack([lucid.ones(1), Other()]) == "theirs"


def test_numpy_testing_takes_tracked_tensors(device):
    x = leaf([1.0, 2.0], device)
    checks = ["allclose", "array_equal", "equal", "almost_equal", "array_almost_equal"]
    for check in [getattr(np.testing, f"assert_{name}") for name in checks]:
        check(x, np.array([1, 2]))
        check(np.array([1, 2]), x)
        with pytest.raises(AssertionError):
            check(x, np.array([1, 3]))
    np.testing.assert_array_less(x, x + 1)
    np.testing.assert_allclose(x.sum(), 3)


def test_matplotlib_takes_tracked_tensors(device):
    figure = pytest.importorskip("matplotlib.figure").Figure()
    (axes, named), x = figure.subplots(2), leaf([1.0, 2.0, 4.0], device)
    assert axes.plot(x, x * x)[0].get_xydata().tolist() == [[1, 1], [2, 4], [4, 16]]
    assert axes.plot(list(x))[0].get_xydata()[:, 1].tolist() == [1, 2, 4]
    columns = axes.plot(x, lucid.stack([x, -x], dim=1))
    assert [line.get_xydata()[:, 1].tolist() for line in columns] == [[1, 2, 4], [-1, -2, -4]]
    assert [float(bar.get_height()) for bar in axes.bar(x, x * 2)] == [2, 4, 8]
    assert [float(bar.get_height()) for bar in named.bar(["a", "b", "c"], x)] == [1, 2, 4]
    assert axes.hist(x, 2)[0].tolist() == [2, 1]
    assert axes.imshow(x.outer(x)).get_array()[2, 1] == 8
    assert axes.scatter(x, x, c=x).get_offsets()[2].tolist() == [4, 4]
    figure.draw_without_rendering()


def test_operators_do_not_load_the_handlers():
    code = "import sys, numpy, lucid; numpy.ones(1) + lucid.ones(1); print(*sys.modules)"
    loaded = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, check=True
    )
    assert not {"lucid._numpy", "lucid.linalg", "lucid.fft", "einops"} & set(loaded.stdout.split())


def test_arrays_that_no_tensor_can_hold_broadcast_as_arrays():
    names, heights = np.broadcast_arrays(["a"], leaf([1.0, 2.0]))
    assert names.tolist() == ["a", "a"] and heights.requires_grad
