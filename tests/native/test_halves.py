"""The kernels on 16-bit floats against their twins."""

import numpy as np
import pytest
from native.support import any_layout, assert_matches_twin, layouts

from lucid._backend.twins import activation, attention, halves, normalization, rotary
from lucid._backend.twins.cast import narrow_to_bits, widen_bits
from lucid._native import extension

pytestmark = [pytest.mark.usefixtures("isa"), pytest.mark.parametrize("bfloat", [True, False])]


def bits(values, bfloat):
    return narrow_to_bits.twin(np.asarray(values, np.float32), bfloat)


def whole_numbers(rng, shape, bfloat):
    """Their sums are exact in any order."""
    return bits(rng.integers(-3, 4, shape), bfloat)


def assert_within_a_step(kernel, bfloat, *args):
    results = getattr(extension, kernel.__name__)(*args, bfloat), kernel.twin(*args, bfloat)
    got, want = (result if isinstance(result, tuple) else (result,) for result in results)
    rounded = [widen_bits(result[0], bfloat) for result in (got, want)]
    np.testing.assert_allclose(*rounded, rtol=2**-7 if bfloat else 2**-10, atol=1e-6, strict=True)
    np.testing.assert_allclose(got[1:], want[1:], rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize(
    "m, k, n", [(1, 1, 1), (1, 77, 333), (4, 600, 70), (8, 530, 210), (13, 1100, 99), (90, 9, 21)]
)
def test_products(rng, bfloat, m, k, n):
    a, b, bias = (whole_numbers(rng, shape, bfloat) for shape in ((m, k), (k, n), n))
    for matrix in layouts(b):
        for rows, offsets in ((a, None), (any_layout(rng, a[None]), any_layout(rng, bias))):
            assert_matches_twin(halves.linear_halves, rows, matrix.T, offsets, bfloat)


@pytest.mark.parametrize("sign", "+-*/")
def test_arithmetic(rng, bfloat, sign):
    pairs = [((), ()), ((0, 3), (3,)), ((77,), ()), ((5, 9, 37), (9, 1)), ((40_001,), (40_001,))]
    for shapes in [*pairs, ((300, 1), (130,))]:
        a, b = (any_layout(rng, bits(rng.uniform(0.1, 9, shape), bfloat)) for shape in shapes)
        for other in (b, 0.1, np.array(-1e6, np.float32)):
            assert_matches_twin(halves.combine_halves, sign, a, other, bfloat)


@pytest.mark.parametrize("name, options", [("silu", ()), ("leaky_relu", (0.1,))])
def test_activations(rng, bfloat, name, options):
    x, grad = (bits(rng.standard_normal((3, 11, 41)), bfloat) for _ in range(2))
    for laid_out in layouts(x):
        assert_within_a_step(activation.activate_halves, bfloat, name, laid_out, options)
        assert_within_a_step(
            activation.activate_halves_backward, bfloat, name, grad, laid_out, options
        )


@pytest.mark.parametrize("shape", [(1,), (2, 11, 77), (300, 130)])
def test_layer_norm(rng, bfloat, shape):
    width = shape[-1]
    x, w, b = (any_layout(rng, bits(rng.normal(size=s), bfloat)) for s in (shape, width, width))
    assert_within_a_step(normalization.layer_norm_halves, bfloat, x, width, w, b, 1e-5, True)
    assert_within_a_step(normalization.layer_norm_halves, bfloat, x, width, None, None, 1e-5, False)


@pytest.mark.parametrize("groups, keys", [(1, 1), (2, 37), (6, 300)])
def test_a_step_of_attention(rng, bfloat, groups, keys):
    shapes = (2, 6, 1, 20), (2, groups, keys, 20), (2, groups, keys, 9)
    arrays = [bits(rng.normal(size=shape), bfloat) for shape in shapes]
    for query, key, value in zip(*map(layouts, arrays), strict=True):
        assert_within_a_step(attention.attend_once_halves, bfloat, query, key, value, 0.3)


@pytest.mark.parametrize("shape", [(1, 2), (2, 3, 5, 22), (9, 70, 64)])
def test_rotation(rng, bfloat, shape):
    x, cos, sin = (whole_numbers(rng, s, bfloat) for s in (shape, shape[-2:], shape[-2:]))
    by_position = np.moveaxis(np.moveaxis(x, -2, 0).copy(), 0, -2)
    for laid_out in (*layouts(x), by_position):
        arrays = laid_out, any_layout(rng, cos), any_layout(rng, sin)
        assert_matches_twin(rotary.rotate_halves, *arrays, bfloat)
        assert_matches_twin(rotary.rotate, *[widen_bits(array, bfloat) for array in arrays])
