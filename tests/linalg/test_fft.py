"""Fourier transforms and windows, against SciPy, formulas and finite differences."""

import numpy as np
import pytest
import scipy.fft
import scipy.signal
from linalg.support import LAYOUTS, assert_matches, draw, laid_out
from numpy.testing import assert_allclose

import lucid
from lucid import fft
from lucid.testing import check_gradients

# By suffix: the lengths, axes and norm. They cut and pad, to odd and even lengths.
OPTIONS = {
    "": [(None, -1, None), (3, 1, "ortho"), (8, 0, "forward"), (1, 2, None)],
    "2": [(None, (-2, -1), "forward"), ((3, 7), (2, 0), None)],
    "n": [(None, None, "ortho"), ((6, 2), None, None), ((-1, 5), (1, 0), "forward")],
}
FAMILIES = ["fft", "ifft", "rfft", "irfft", "hfft", "ihfft"]


@pytest.mark.parametrize("suffix", OPTIONS)
@pytest.mark.parametrize("family", FAMILIES)
class TestTransforms:
    def signal(self, family, rng, layout, device):
        complex = family not in ("rfft", "ihfft") and layout != "stepped"
        return laid_out(draw(rng, 2, 4, 5, complex=complex), layout, device)

    def test_values(self, family, suffix, device, rng):
        for layout in LAYOUTS:
            x, values = self.signal(family, rng, layout, device)
            for options in OPTIONS[suffix]:
                want = getattr(scipy.fft, family + suffix)(values, *options)
                assert_matches(getattr(fft, family + suffix)(x, *options), want, device)

    def test_two_derivatives(self, family, suffix, device, rng):
        for options, layout in zip(OPTIONS[suffix], LAYOUTS[::-1], strict=False):
            x = self.signal(family, rng, layout, device)[0]
            transform = getattr(fft, family + suffix)
            check_gradients(lambda x, f=transform, o=options: f(x, *o).square(), x, fast=True)


@pytest.mark.parametrize("family", FAMILIES)
def test_an_empty_batch(family, device):
    x = lucid.zeros(0, 4, device=device, requires_grad=True)
    y = getattr(fft, family)(x)
    assert y.shape == getattr(np.fft, family)(np.zeros((0, 4))).shape
    assert lucid.autograd.grad(y.abs().sum(), x).shape == (0, 4)


def test_dtypes():
    for given, wanted in [("int64", 8), ("bool", 8), ("bfloat16", 8), ("float64", 16)]:
        y = fft.rfft(lucid.ones(4, dtype=getattr(lucid, given)))
        assert y.is_complex() and y.itemsize == wanted and y.tolist() == [4, 0, 0]


@pytest.mark.parametrize(
    "call, error",
    [
        (lambda x: fft.fft(x, 0), RuntimeError),
        (lambda x: fft.fft(x, -1), RuntimeError),
        (lambda x: fft.fft(x, norm="both"), RuntimeError),
        (lambda x: fft.fft(x[0, 0]), IndexError),
        (lambda x: fft.rfft(x * 1j), RuntimeError),
        (lambda x: fft.irfft(x[:, :1]), RuntimeError),
        (lambda x: fft.fftn(x, dim=(0, -2)), RuntimeError),
        (lambda x: fft.fft2(x, s=(2,)), RuntimeError),
        (lambda x: x.stft(4), RuntimeError),
        (lambda x: x.stft(16, return_complex=True), RuntimeError),
        (lambda x: x.stft(4, window=x[0, :3], return_complex=True), RuntimeError),
        (lambda x: x.istft(4), RuntimeError),
        (lambda x: (x * 1j).istft(2, 2, window=lucid.hann_window(2)), RuntimeError),
    ],
)
def test_bad_arguments(call, error):
    with pytest.raises(error, match="ft"):
        call(lucid.ones(2, 4))


@pytest.mark.parametrize("n", [1, 4, 5])
def test_frequencies_and_shifts(n, device):
    assert_matches(fft.fftfreq(n, 0.1, device=device), np.fft.fftfreq(n, 0.1), device)
    assert_matches(fft.rfftfreq(n, device=device), np.fft.rfftfreq(n), device)
    x, values = laid_out(np.arange(3.0 * n).reshape(3, n), "plain", device)
    assert_matches(fft.fftshift(x), np.fft.fftshift(values), device)
    assert_matches(fft.ifftshift(x, 1), np.fft.ifftshift(values, 1), device)


WINDOWS = {
    "bartlett": {}, "blackman": {}, "cosine": {}, "exponential": {"tau": 2.0},
    "gaussian": {"std": 2.0}, "general_cosine": {"a": [0.5, 0.3, 0.2]},
    "general_hamming": {"alpha": 0.7}, "hamming": {}, "hann": {}, "kaiser": {"beta": 12.0},
    "nuttall": {},
}  # fmt: skip


@pytest.mark.parametrize("name", WINDOWS)
def test_windows(name, device):
    for size in (0, 1, 2, 7, 8):
        for sym in (False, True):
            want = getattr(scipy.signal.windows, name)(size, sym=sym, **WINDOWS[name])
            got = getattr(lucid.signal.windows, name)(size, sym=sym, device=device, **WINDOWS[name])
            assert_matches(got, want, device, 1e-6)
            if short := getattr(lucid, f"{name}_window", None):
                assert_matches(short(size, not sym, device=device), want, device, 1e-6)


@pytest.mark.parametrize(
    "mode, numpy_mode",
    [("reflect",) * 2, ("constant",) * 2, ("replicate", "edge"), ("circular", "wrap")],
)
def test_stft_is_the_transform_of_each_frame(mode, numpy_mode, device, rng):
    x, values = laid_out(draw(rng, 2, 20), "stepped", device)
    window, weights = laid_out(draw(rng, 5), "plain", device)
    padded = np.pad(values, [(0, 0), (4, 4)], numpy_mode)
    frames = [padded[:, at : at + 8] * np.pad(weights, (1, 2)) for at in range(0, 21, 3)]

    def transform(x, window):
        return lucid.stft(x, 8, 3, 5, window, pad_mode=mode, normalized=True, return_complex=True)

    want = np.fft.rfft(np.stack(frames, -1), axis=1) / 8**0.5
    assert_matches(transform(x, window), want, device)
    check_gradients(transform, x, window, fast=True)


@pytest.mark.parametrize("n_fft", [7, 8])
@pytest.mark.parametrize("complex", [False, True], ids=["real", "complex"])
def test_istft_undoes_stft(complex, n_fft, device, rng):
    x, values = laid_out(draw(rng, 2, 21, complex=complex), "plain", device)
    window = lucid.hann_window(n_fft, device=device)
    spectra = x.stft(n_fft, 2, window=window, return_complex=True)

    def inverse(spectra, window, length=21):
        return spectra.istft(n_fft, 2, window=window, length=length, return_complex=complex)

    assert_matches(inverse(spectra, window), values, device)
    assert_allclose(inverse(spectra, window, 40)[:, 30:], np.zeros((2, 10)))
    check_gradients(inverse, spectra, window, fast=True)


@pytest.mark.parametrize("power, curvature", [(1, 0), (2, 2), (4, 0)])
def test_powers_of_a_spectrum_that_vanishes(power, curvature, device):
    x = lucid.zeros(1, device=device, requires_grad=True)
    y = (fft.fft(x) ** power).real
    slope = lucid.autograd.grad(y, x, create_graph=True)
    assert (y.item(), slope.item()) == (0, power == 1)
    assert lucid.autograd.grad(slope, x).item() == curvature
