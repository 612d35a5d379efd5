"""Short-time Fourier transforms, from `lucid.fft`, which is imported on first use."""

from __future__ import annotations

import importlib
from typing import Any

from lucid._tensor.base import Tensor, TensorBase


def _short_time() -> Any:
    return importlib.import_module("lucid.fft._short_time")


class FftMethods(TensorBase):
    __slots__ = ()

    def stft(
        self: Tensor,
        n_fft: int,
        hop_length: int | None = None,
        win_length: int | None = None,
        window: Tensor | None = None,
        center: bool = True,
        pad_mode: str = "reflect",
        normalized: bool = False,
        onesided: bool | None = None,
        return_complex: bool | None = None,
    ) -> Tensor:
        """Return the spectra `(*, frequencies, frames)` of windowed frames of signals `(*, L)`.

        Frames have `n_fft` samples, and start `hop_length` apart, by default `n_fft // 4`.
        With `center`, the signal is padded so that frame `t` is centred on `t * hop_length`.

        >>> lucid.ones(64).stft(16, window=lucid.hann_window(16), return_complex=True).shape
        lucid.Size([9, 17])
        """
        framing = n_fft, hop_length, win_length, window, center
        return _short_time().stft(self, *framing, pad_mode, normalized, onesided, return_complex)

    def istft(
        self: Tensor,
        n_fft: int,
        hop_length: int | None = None,
        win_length: int | None = None,
        window: Tensor | None = None,
        center: bool = True,
        normalized: bool = False,
        onesided: bool | None = None,
        length: int | None = None,
        return_complex: bool = False,
    ) -> Tensor:
        """Return the signals whose `stft` is nearest to this one, cut or padded to `length`."""
        framing = n_fft, hop_length, win_length, window, center
        return _short_time().istft(self, *framing, normalized, onesided, length, return_complex)
