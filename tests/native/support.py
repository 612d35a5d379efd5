"""Helpers for comparing the extension's kernels with their NumPy twins."""

import numpy as np

from lucid._native import extension

SPECIAL_VALUES = (np.nan, np.inf, -np.inf, 0.0, -0.0)
# Shapes for one thread, and for several.
SMALL = [(), (0,), (1,), (77,), (3, 0), (1, 40), (17, 33), (2, 3, 1, 19)]
LARGE = [(100_003,), (3, 30_000), (30_000, 3), (300, 270), (5, 33, 17, 40), (2, 70, 1100)]
# The tolerances of a kernel in float64.
TIGHT = {"rtol": 1e-12, "atol": 1e-13}


def layouts(x):
    """Return arrays equal to `x`: in C and Fortran order, with gaps, reversed, channels-last."""
    if x.ndim == 0:
        return [x]
    padded = np.full([n + 3 for n in x.shape], 77).astype(x.dtype)
    stepped = np.full([*x.shape[:-1], 2 * x.shape[-1]], 77).astype(x.dtype)
    views = [padded[tuple(slice(1, 1 + n) for n in x.shape)], stepped[..., ::2]]
    for view in views:
        view[...] = x
    found = [x.copy(order="C"), x.copy(order="F"), *views, np.flip(np.flip(x).copy())]
    if x.ndim > 2:
        found.append(np.moveaxis(np.moveaxis(x, 1, -1).copy(), -1, 1))
    return found


def any_layout(rng, x):
    """Return one of `layouts(x)`, at random."""
    found = layouts(x)
    return found[rng.integers(len(found))]


def with_special_values(rng, x, share=0.05):
    """Return a copy of `x` with NaN, infinities and zeros scattered through it."""
    special = rng.choice(SPECIAL_VALUES, x.shape).astype(x.dtype)
    return np.where(rng.random(x.shape) < share, special, x)


def assert_matches_twin(kernel, *args, rtol=1e-5, atol=1e-6):
    """Check that a kernel's native version takes `args` and does what its twin does.

    Results and changes to arguments are compared. The twin works on copies, and the native
    version on `args` themselves. Returns the native result.
    """
    copies = _copied(args)
    with np.errstate(all="ignore"):
        expected = kernel.twin(*copies)
    result = getattr(extension, kernel.__name__)(*args)
    assert result is not NotImplemented, f"the extension declined {kernel.__name__}"
    _compare(result, expected, rtol, atol, "result")
    _compare(args, copies, rtol, atol, "arguments")
    return result


def _copied(value):
    if isinstance(value, tuple | list):
        return getattr(value, "_make", type(value))(_copied(item) for item in value)
    return value.copy(order="K") if isinstance(value, np.ndarray) else value


def _compare(got, want, rtol, atol, where):
    if isinstance(want, tuple | list):
        assert len(got) == len(want), where
        for i, (a, b) in enumerate(zip(got, want, strict=True)):
            _compare(a, b, rtol, atol, f"{where}[{i}]")
    elif got is want or want is None or isinstance(want, str):
        assert got is want or got == want, where
    else:
        if isinstance(want, np.ndarray | np.generic):
            assert (got.shape, got.dtype) == (want.shape, want.dtype), where
        if np.array_equal(got, want):
            return
        if np.asarray(want).dtype.kind == "f":
            np.testing.assert_allclose(got, want, rtol=rtol, atol=atol, err_msg=where)
        else:
            np.testing.assert_array_equal(got, want, err_msg=where)
