"""The transforms over one, two or any number of axes."""

from collections.abc import Sequence

from lucid._backend import dtypes
from lucid._functions._wrappers import takes_out
from lucid._functions.joining import cat
from lucid._ops.fft import Fft, Ifft, Irfft, Rfft, Transform
from lucid._tensor import Tensor
from lucid._tensor.arguments import Dims, axis_of, integers
from lucid._tensor.keywords import numpy_keywords

__all__ = [
    "fft", "fft2", "fftn", "hfft", "hfft2", "hfftn", "ifft", "ifft2", "ifftn", "ihfft", "ihfft2",
    "ihfftn", "irfft", "irfft2", "irfftn", "rfft", "rfft2", "rfftn",
]  # fmt: skip

Lengths = Sequence[int] | None

# For each `norm`, the power of the length that divides a forward transform.
_POWERS = {None: 0.0, "backward": 0.0, "ortho": 0.5, "forward": 1.0}
# For each family, the operations along the last of its axes and along the others.
_STEPS: dict[str, tuple[type[Transform], type[Transform]]] = {
    "fft": (Fft, Fft),
    "ifft": (Ifft, Ifft),
    "rfft": (Rfft, Fft),
    "irfft": (Irfft, Ifft),
    "hfft": (Irfft, Ifft),
    "ihfft": (Rfft, Fft),
}


def _transform(call: str, x: Tensor, s: Lengths, dim: Dims, norm: str | None) -> Tensor:
    name, family = f"fft.{call}", call.rstrip("2n")
    last, other = _STEPS[family]
    if not isinstance(x, Tensor):
        raise TypeError(f"{name}: expected a tensor, got {type(x).__name__}")
    if norm not in _POWERS:
        raise RuntimeError(f"{name}: norm must be 'backward', 'forward' or 'ortho', got {norm!r}")
    if last is Rfft and x.is_complex():
        raise RuntimeError(f"{name}: expected a real tensor, got {x.dtype}")
    lengths = _lengths(name, x, s, dim, from_half=last is Irfft)
    if not lengths and last is not other:
        raise RuntimeError(f"{name}: expected at least one axis to transform")
    dtype = x.dtype if dtypes.is_inexact(x.dtype) else dtypes.get_default_dtype()
    x = x.to(dtypes.promote_types(dtype, dtypes.float32 if last is Rfft else dtypes.complex64))
    if not lengths:
        return x.clone()
    power = 1 - _POWERS[norm] if family.startswith("i") else _POWERS[norm]
    *leading, final = lengths.items()
    steps = [last(*final, power), *[other(axis, length, power) for axis, length in leading]]
    for step in steps:
        x = _fitted(x, step.axis, step.length // 2 + 1 if type(step) is Irfft else step.length)
    if family == "hfft":
        x = x.conj()
    for step in reversed(steps) if last is Irfft else steps:
        x = step(x)
    return x.conj() if family == "ihfft" else x


def _lengths(name: str, x: Tensor, s: Lengths, dim: Dims, from_half: bool) -> dict[int, int]:
    """Return the length of the signal along each axis to transform."""
    wanted = None if s is None else integers((s,), name)
    if dim is None:
        dim = range(-(x.ndim if wanted is None else len(wanted)), 0)
    axes = [axis_of(axis, x.ndim, name, scalar_ok=False) for axis in integers((dim,), name)]
    if len(set(axes)) != len(axes):
        raise RuntimeError(f"{name}: dimensions {dim} name one axis twice")
    if wanted is not None and len(wanted) != len(axes):
        raise RuntimeError(f"{name}: got {len(wanted)} lengths for the {len(axes)} axes {dim}")
    lengths = {}
    for axis, length in zip(axes, wanted or [-1] * len(axes), strict=True):
        if length == -1:
            halved = from_half and axis == axes[-1]
            length = 2 * (x.shape[axis] - 1) if halved else x.shape[axis]
        if length < 1:
            raise RuntimeError(
                f"{name}: a signal needs at least one point, got {length} along dimension {axis} "
                f"of shape {x.shape}"
            )
        lengths[axis] = length
    return lengths


def _single(call: str, x: Tensor, n: int | None, dim: int, norm: str | None) -> Tensor:
    if n == -1:  # which only `s` reads as the input's own length
        raise RuntimeError(f"fft.{call}: a signal needs at least one point, got n={n}")
    return _transform(call, x, None if n is None else (n,), (dim,), norm)


def _fitted(x: Tensor, axis: int, size: int) -> Tensor:
    missing = size - x.shape[axis]
    if missing > 0:
        return cat([x, x.new_zeros((*x.shape[:axis], missing, *x.shape[axis + 1 :]))], axis)
    return x.narrow(axis, 0, size) if missing else x


@takes_out
@numpy_keywords
def fft(input: Tensor, n: int | None = None, dim: int = -1, norm: str | None = None) -> Tensor:
    """Return the Fourier transform along `dim`.

    >>> lucid.fft.fft(lucid.tensor([1.0, 0.0, -1.0, 0.0])).real.tolist()
    [0.0, 2.0, 0.0, 2.0]
    """
    return _single("fft", input, n, dim, norm)


@takes_out
@numpy_keywords
def fft2(input: Tensor, s: Lengths = None, dim: Dims = (-2, -1), norm: str | None = None) -> Tensor:
    """Return `fftn` over two axes."""
    return _transform("fft2", input, s, dim, norm)


@takes_out
@numpy_keywords
def fftn(input: Tensor, s: Lengths = None, dim: Dims = None, norm: str | None = None) -> Tensor:
    """Return `fft` over several axes, by default all."""
    return _transform("fftn", input, s, dim, norm)


@takes_out
@numpy_keywords
def ifft(input: Tensor, n: int | None = None, dim: int = -1, norm: str | None = None) -> Tensor:
    """Return the inverse of `fft`."""
    return _single("ifft", input, n, dim, norm)


@takes_out
@numpy_keywords
def ifft2(
    input: Tensor, s: Lengths = None, dim: Dims = (-2, -1), norm: str | None = None
) -> Tensor:
    """Return `ifftn` over two axes."""
    return _transform("ifft2", input, s, dim, norm)


@takes_out
@numpy_keywords
def ifftn(input: Tensor, s: Lengths = None, dim: Dims = None, norm: str | None = None) -> Tensor:
    """Return `ifft` over several axes, by default all."""
    return _transform("ifftn", input, s, dim, norm)


@takes_out
@numpy_keywords
def rfft(input: Tensor, n: int | None = None, dim: int = -1, norm: str | None = None) -> Tensor:
    """Return the `n // 2 + 1` frequencies of a real signal that determine the others.

    >>> lucid.fft.rfft(lucid.ones(3, 8)).shape
    lucid.Size([3, 5])
    """
    return _single("rfft", input, n, dim, norm)


@takes_out
@numpy_keywords
def rfft2(
    input: Tensor, s: Lengths = None, dim: Dims = (-2, -1), norm: str | None = None
) -> Tensor:
    """Return `rfftn` over two axes."""
    return _transform("rfft2", input, s, dim, norm)


@takes_out
@numpy_keywords
def rfftn(input: Tensor, s: Lengths = None, dim: Dims = None, norm: str | None = None) -> Tensor:
    """Return `rfft` over several axes, by default all. Only the last axis is halved."""
    return _transform("rfftn", input, s, dim, norm)


@takes_out
@numpy_keywords
def irfft(input: Tensor, n: int | None = None, dim: int = -1, norm: str | None = None) -> Tensor:
    """Return the inverse of `rfft`. Without `n`, the signal's length is taken to be even."""
    return _single("irfft", input, n, dim, norm)


@takes_out
@numpy_keywords
def irfft2(
    input: Tensor, s: Lengths = None, dim: Dims = (-2, -1), norm: str | None = None
) -> Tensor:
    """Return `irfftn` over two axes."""
    return _transform("irfft2", input, s, dim, norm)


@takes_out
@numpy_keywords
def irfftn(input: Tensor, s: Lengths = None, dim: Dims = None, norm: str | None = None) -> Tensor:
    """Return `irfft` over several axes, by default all. Only the last axis is halved."""
    return _transform("irfftn", input, s, dim, norm)


@takes_out
@numpy_keywords
def hfft(input: Tensor, n: int | None = None, dim: int = -1, norm: str | None = None) -> Tensor:
    """Return the real spectrum of a Hermitian signal of length `n`, given its first half."""
    return _single("hfft", input, n, dim, norm)


@takes_out
@numpy_keywords
def hfft2(
    input: Tensor, s: Lengths = None, dim: Dims = (-2, -1), norm: str | None = None
) -> Tensor:
    """Return `hfftn` over two axes."""
    return _transform("hfft2", input, s, dim, norm)


@takes_out
@numpy_keywords
def hfftn(input: Tensor, s: Lengths = None, dim: Dims = None, norm: str | None = None) -> Tensor:
    """Return `hfft` over several axes, by default all. Only the last axis is halved."""
    return _transform("hfftn", input, s, dim, norm)


@takes_out
@numpy_keywords
def ihfft(input: Tensor, n: int | None = None, dim: int = -1, norm: str | None = None) -> Tensor:
    """Return the inverse of `hfft`: the first half of the signal with this real spectrum."""
    return _single("ihfft", input, n, dim, norm)


@takes_out
@numpy_keywords
def ihfft2(
    input: Tensor, s: Lengths = None, dim: Dims = (-2, -1), norm: str | None = None
) -> Tensor:
    """Return `ihfftn` over two axes."""
    return _transform("ihfft2", input, s, dim, norm)


@takes_out
@numpy_keywords
def ihfftn(input: Tensor, s: Lengths = None, dim: Dims = None, norm: str | None = None) -> Tensor:
    """Return `ihfft` over several axes, by default all. Only the last axis is halved."""
    return _transform("ihfftn", input, s, dim, norm)
