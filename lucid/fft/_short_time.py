"""The short-time Fourier transform and its inverse."""

import numpy as np

from lucid._backend import dtypes
from lucid._functions.joining import cat
from lucid._ops.padding import Extend
from lucid._tensor import Tensor
from lucid._tensor._methods.complex_numbers import view_as_real
from lucid._tensor.arguments import integer
from lucid._tensor.construction import placed
from lucid.fft._transforms import fft, ifft, irfft, rfft

_MODES = ("reflect", "replicate", "circular")


def _framing(
    name: str, x: Tensor, n_fft: int, hop: int | None, width: int | None, window: Tensor | None
) -> tuple[int, Tensor]:
    """Return the step between frames, and the window padded to `n_fft` on both sides."""
    hop = integer(n_fft // 4 if hop is None else hop, name)
    width = integer(n_fft if width is None else width, name)
    if hop < 1 or not 0 < width <= integer(n_fft, name):
        raise RuntimeError(
            f"{name}: expected hop_length > 0 and 0 < win_length <= n_fft, got hop_length={hop}, "
            f"win_length={width} and n_fft={n_fft}"
        )
    if window is None:
        window = x.new_ones(width, dtype=x.dtype.to_real())
    if window.shape != (width,):
        raise RuntimeError(f"{name}: expected a window of shape ({width},), got {window.shape}")
    before = (n_fft - width) // 2
    return hop, _zero_padded(window, before, n_fft - width - before)


def _zero_padded(x: Tensor, before: int, after: int) -> Tensor:
    if not (before or after):
        return x
    return cat([x.new_zeros((*x.shape[:-1], before)), x, x.new_zeros((*x.shape[:-1], after))], -1)


def _centred(x: Tensor, margin: int, mode: str) -> Tensor:
    if mode == "constant":
        return _zero_padded(x, margin, margin)
    if mode not in _MODES:
        raise NotImplementedError(
            f"stft: pad_mode must be 'constant' or one of {[*_MODES]}, got {mode!r}"
        )
    length = x.shape[-1]
    if length < {"reflect": margin + 1, "circular": margin}.get(mode, 1):
        raise RuntimeError(f"stft: {length} samples are too few for {mode} padding of {margin}")
    return Extend((*[(0, 0)] * (x.ndim - 1), (margin, margin)), mode)(x) if margin else x


def stft(
    x: Tensor,
    n_fft: int,
    hop_length: int | None,
    win_length: int | None,
    window: Tensor | None,
    center: bool,
    pad_mode: str,
    normalized: bool,
    onesided: bool | None,
    return_complex: bool | None,
) -> Tensor:
    if x.ndim not in (1, 2) or not dtypes.is_inexact(x.dtype):
        raise RuntimeError(
            f"stft: expected floating-point signals (L,) or (B, L), got {x.dtype} {x.shape}"
        )
    hop, window = _framing("stft", x, n_fft, hop_length, win_length, window)
    is_complex = x.is_complex() or window.is_complex()
    if return_complex is None and not is_complex:
        raise RuntimeError("stft: a real signal needs return_complex; pass return_complex=True")
    if onesided and is_complex:
        raise RuntimeError("stft: a complex signal or window has no one-sided spectrum")
    if center:
        x = _centred(x, n_fft // 2, pad_mode)
    if x.shape[-1] < n_fft:
        raise RuntimeError(f"stft: {x.shape[-1]} samples do not fill a frame of n_fft={n_fft}")
    transform = fft if is_complex or onesided is False else rfft
    spectra = transform(x.unfold(-1, n_fft, hop) * window, norm="ortho" if normalized else None).mT
    return view_as_real(spectra) if return_complex is False else spectra


def istft(
    x: Tensor,
    n_fft: int,
    hop_length: int | None,
    win_length: int | None,
    window: Tensor | None,
    center: bool,
    normalized: bool,
    onesided: bool | None,
    length: int | None,
    return_complex: bool,
) -> Tensor:
    if x.ndim not in (2, 3) or not x.is_complex() or not x.numel():
        raise RuntimeError(
            f"istft: expected complex spectra (F, T) or (B, F, T), got {x.dtype} {x.shape}"
        )
    hop, window = _framing("istft", x, n_fft, hop_length, win_length, window)
    onesided = x.shape[-2] != n_fft if onesided is None else onesided
    if x.shape[-2] != (expected := n_fft // 2 + 1 if onesided else n_fft):
        raise RuntimeError(f"istft: expected {expected} frequencies, got shape {x.shape}")
    if onesided if return_complex else window.is_complex():
        raise RuntimeError(
            "istft: return_complex must be false for a one-sided spectrum, and true for a "
            "complex window"
        )
    if length is not None and integer(length, "istft") < 0:
        raise RuntimeError(f"istft: length cannot be negative, got {length}")
    norm = "ortho" if normalized else None
    frames = (ifft if return_complex else irfft)(x.mT, n_fft, norm=norm)
    signal = _overlapped(frames * window.conj(), hop)
    envelope = _overlapped((window * window.conj()).real.expand(x.shape[-1], n_fft), hop)
    start = n_fft // 2 if center else 0
    kept = slice(start, len(envelope) - start if length is None else start + length)
    signal, envelope = signal[..., kept], envelope[kept]
    if (envelope < 1e-11)._is_any_true():
        raise RuntimeError(
            f"istft: windows that are {hop} apart leave samples with no weight. Use a shorter "
            "hop_length, center=True, or a window that does not vanish."
        )
    return _zero_padded(signal / envelope, 0, 0 if length is None else length - len(envelope))


def _overlapped(frames: Tensor, hop: int) -> Tensor:
    """Add up frames `(*, count, size)` that start `hop` apart."""
    *batch, count, size = frames.shape
    places = (np.arange(count)[:, None] * hop + np.arange(size)).ravel()
    total = frames.new_zeros((*batch, size + hop * (count - 1)))
    return total.index_add(-1, placed(places, dtypes.int64, frames.device), frames.flatten(-2))
