"""The convolution kernels against their twins."""

import numpy as np
import pytest
from native.support import any_layout, assert_matches_twin, with_special_values

from lucid._backend.twins.convolution import (
    Geometry,
    convolution,
    convolution_transpose,
    convolution_weight_gradient,
)
from lucid._native import extension

CASES = {
    # batch, inputs, outputs, groups, size, kernel, stride, padding, dilation
    "one input channel": (3, 1, 32, 1, (28, 28), 3, 1, 1, 1),
    "stem": (2, 3, 20, 1, (33, 35), 7, 2, 3, 1),
    "several panels and passes": (2, 70, 150, 1, (7, 9), 3, 1, 1, 1),
    "aliased pitch": (5, 64, 48, 1, (12, 12), 3, 2, 1, 1),
    "pointwise": (3, 48, 80, 1, (14, 15), 1, 1, 0, 1),
    "pointwise on a column": (5, 17, 21, 1, (9, 1), 1, 1, 0, 1),
    "strided pointwise": (3, 32, 64, 1, (15, 16), 1, 2, 0, 1),
    "depthwise": (2, 96, 96, 96, (19, 17), 3, 1, 1, 1),
    "depthwise with a tail": (2, 75, 75, 75, (19, 17), 5, 2, 0, 1),
    "depth multiplier": (2, 24, 48, 24, (11, 13), 3, 1, 1, 1),
    "small groups": (2, 72, 72, 18, (11, 13), 3, 2, 1, 1),
    "few outputs": (2, 40, 3, 1, (21, 23), 5, 1, 2, 1),
    "wide image": (1, 4, 9, 1, (20, 200), 3, 1, 1, 1),
    "long sequence": (2, 17, 18, 1, (1500,), 4, 1, 700, 300),
    "volume": (2, 6, 34, 2, (9, 10, 11), 3, 1, 1, 1),
    "mostly padding": (1, 2, 2, 1, (2, 3), 2, 50, 60, 70),
    "3x3 over many tiles": (6, 32, 32, 1, (30, 32), 3, 1, 1, 1),
    "3x3 with ragged tiles": (7, 37, 83, 1, (17, 23), 3, 1, 0, 1),
    "3x3 with wide padding": (9, 64, 48, 1, (9, 14), 3, 1, 3, 1),
    "3x3 over few tiles": (2, 64, 65, 1, (10, 10), 3, 1, 1, 1),
    "3x3 in groups": (4, 75, 90, 3, (15, 16), 3, 1, 1, 1),
    "3x3 by slices": (2, 12, 40, 1, (9, 12, 11), (2, 3, 3), (2, 1, 1), 2, (3, 1, 1)),
    "3x3, dilated": (4, 32, 48, 1, (23, 22), 3, 1, (4, 1), (3, 2)),
    "5x5": (4, 33, 48, 1, (13, 16), 5, 1, 2, 1),
    "2x2 phases": (3, 64, 80, 1, (24, 22), 4, 2, 1, 1),
}


def random_case(rng):
    rank, groups = rng.integers(1, 4), rng.choice([1, 1, 2, 5])
    inputs, outputs = groups * rng.choice([1, 1, 2, 7, 17], 2)
    size = tuple(rng.integers(1, 9, rank).tolist())
    kernel, stride, dilation = rng.integers(1, 4, (3, rank))
    padding = rng.integers(0, 3, rank)
    return rng.integers(1, 4), inputs, outputs, groups, size, kernel, stride, padding, dilation


def check(rng, case, spoil=lambda x: x):
    batch, inputs, outputs, groups, size, *options = case
    kernel, stride, padding, dilation = (np.broadcast_to(v, len(size)) for v in options)
    positions = (size + 2 * padding - (kernel - 1) * dilation - 1) // stride + 1
    kernel, stride, padding, dilation, positions = (
        tuple(v.tolist()) for v in (kernel, stride, padding, dilation, np.maximum(positions, 1))
    )
    geometry = Geometry(stride, padding, dilation, int(groups))

    def draw(*shape, spoil=lambda x: x):
        return any_layout(rng, spoil(rng.standard_normal(shape, np.float32)))

    def close(terms):
        return {"rtol": 0, "atol": 1e-5 * np.sqrt(terms)}

    x = draw(batch, inputs, *size, spoil=spoil)
    y = draw(batch, outputs, *positions, spoil=spoil)
    weight = draw(outputs, inputs // groups, *kernel)
    biased = bool(rng.integers(2))
    out_bias, in_bias = (draw(outputs), draw(inputs)) if biased else (None, None)
    terms = weight.size // outputs, weight.size // inputs, y.size // outputs
    assert_matches_twin(convolution, x, weight, out_bias, positions, geometry, **close(terms[0]))
    assert_matches_twin(
        convolution_transpose, y, weight, in_bias, size, geometry, **close(terms[1])
    )
    assert_matches_twin(
        convolution_weight_gradient, x, y, kernel, geometry, biased, **close(terms[2])
    )


@pytest.mark.parametrize("case", CASES.values(), ids=CASES)
def test_layer_shapes(isa, rng, case):
    check(rng, case)


def test_random_shapes(isa, rng):
    for _ in range(80):
        check(rng, random_case(rng))


@pytest.mark.parametrize("dtype", [np.float64, np.int64])
def test_small_ones_in_wider_dtypes(isa, rng, dtype):
    def draw(*shape):
        x = rng.integers(-9, 9, shape).astype(dtype)
        return any_layout(
            rng, x * 2**59 + 1 if dtype is np.int64 else with_special_values(rng, x, 0.01)
        )

    for _ in range(60):
        rank, groups, inputs, outputs = rng.integers(1, (4, 3, 3, 3)).tolist()
        size, positions, kernel, stride, dilation = map(
            tuple, rng.integers(1, 4, (5, rank)).tolist()
        )
        geometry = Geometry(stride, tuple(rng.integers(0, 3, rank).tolist()), dilation, groups)
        x, y = draw(2, groups * inputs, *size), draw(2, groups * outputs, *positions)
        weight, biased = draw(groups * outputs, inputs, *kernel), bool(rng.integers(2))
        out_bias, in_bias = (draw(z.shape[1]) if biased else None for z in (y, x))
        assert_matches_twin(convolution, x, weight, out_bias, positions, geometry)
        assert_matches_twin(convolution_transpose, y, weight, in_bias, size, geometry)
        if dtype is np.float64:
            assert_matches_twin(convolution_weight_gradient, x, y, kernel, geometry, biased)


@pytest.mark.parametrize(
    "name",
    [
        "stem",
        "depthwise with a tail",
        "small groups",
        "few outputs",
        "3x3 with ragged tiles",
        "3x3 over few tiles",
        "5x5",
        "2x2 phases",
    ],
)
def test_nan_and_infinity_reach_only_their_own_windows(isa, rng, name):
    check(rng, CASES[name], lambda x: with_special_values(rng, x, 8 / x.size))


@pytest.mark.parametrize("taps", [2, 3, 5])
class TestTilesKeepToTheirWindows:
    """Winograd's tiles must not let rounding errors in from beside a window."""

    geometry = Geometry((1, 1), (1, 1), (1, 1), 1)

    @pytest.fixture
    def arrays(self, rng, taps):
        shapes = (2, 64, 24, 24), (64, 64, taps, taps), (2, 64, 27 - taps, 27 - taps)
        return [rng.standard_normal(shape, np.float32) for shape in shapes]

    def test_zeros_stay_exact(self, isa, arrays):
        x, weight, y = arrays
        x[1, :, 9:], y[1, :, 9:] = 0, 0
        assert not convolution(x, weight, None, y.shape[2:], self.geometry)[1, :, 10:].any()
        back = convolution_transpose(y, weight, None, x.shape[2:], self.geometry)
        assert not back[1, :, 7 + weight.shape[2] :].any()

    def test_a_huge_pixel_spoils_no_neighbour(self, isa, arrays, taps):
        x, weight, y = arrays
        y[:, :, 11 - taps : 11, 11 - taps : 11] = 0  # the outputs that read it
        expected = convolution.twin(x, weight, None, y.shape[2:], self.geometry)
        arguments = x, y, (taps, taps), self.geometry, False
        expected_gradient, _ = convolution_weight_gradient.twin(*arguments)
        x[:, :, 9, 9] = 1e7
        got = convolution(x, weight, None, y.shape[2:], self.geometry)
        np.testing.assert_allclose(got[y != 0], expected[y != 0], atol=5e-4)
        gradient, _ = convolution_weight_gradient(*arguments)
        np.testing.assert_allclose(gradient, expected_gradient, atol=5e-4)

    def test_a_masked_kernel_hides_its_input(self, isa, arrays):
        x, weight, y = arrays
        weight[:, :, -1] = 0
        before = convolution(x, weight, None, y.shape[2:], self.geometry)
        x[:, :, 13:] += 1
        after = convolution(x, weight, None, y.shape[2:], self.geometry)
        unseen = slice(16 - weight.shape[2])
        assert np.array_equal(before[:, :, unseen], after[:, :, unseen])

    def test_sums_of_terms_that_are_not_negative(self, isa, arrays, taps):
        x, weight, y = arrays
        x, y = np.maximum(x - 2.3, 0), np.maximum(y - 2.3, 0)
        for mixed in (abs(weight), abs(weight) * np.eye(64, dtype=np.float32)[..., None, None]):
            for kernel, arguments in (
                (convolution, (x, mixed, None, y.shape[2:], self.geometry)),
                (convolution_transpose, (y, mixed, None, x.shape[2:], self.geometry)),
            ):
                assert np.array_equal(np.sign(kernel(*arguments)), np.sign(kernel.twin(*arguments)))
        arguments = x, y, (taps, taps), self.geometry, False
        kernels = convolution_weight_gradient, convolution_weight_gradient.twin
        assert np.array_equal(*[np.sign(kernel(*arguments)[0]) for kernel in kernels])

    def test_one_sparse_pair_of_channels_in_a_weight_gradient(self, isa, arrays, taps):
        x, _, y = arrays
        x[:, 5], y[:, 7] = abs(x[:, 5]), abs(y[:, 7])
        x[:, 5, :, ::2], y[:, 7, :, ::2] = 0, 0
        gradient, _ = convolution_weight_gradient(x, y, (taps, taps), self.geometry, False)
        assert not gradient[7, 5, :, ::2].any()

    @pytest.mark.parametrize("other", [0, 0.5, 1e9, np.nan, np.inf])
    @pytest.mark.parametrize("whole", [False, True])
    def test_a_sample_ignores_what_the_others_hold(self, isa, arrays, other, whole):
        x, weight, y = (np.round(4 * a) if whole else a for a in arrays)
        for kernel, source, size in (
            (convolution, x, y.shape),
            (convolution_transpose, y, x.shape),
        ):
            before = kernel(source, weight, None, size[2:], self.geometry)
            source[1, :, 5:17] = other
            after = kernel(source, weight, None, size[2:], self.geometry)
            assert np.array_equal(before[0], after[0])


def test_an_infinite_tap_reaches_only_its_own_part_of_a_transpose(isa):
    y, weight = np.ones((1, 1, 3), np.float32), np.array([[[np.inf, 1]]], np.float32)
    out = convolution_transpose(y, weight, None, (4,), Geometry((1,), (0,), (1,), 1))
    assert out.tolist() == [[[np.inf, np.inf, np.inf, 1]]]


def test_whole_numbers_stay_exact(isa, rng):
    x, y = rng.integers(-9, 9, (2, 4, 32, 16, 16)).astype(np.float32)
    weight = rng.integers(-9, 9, (32, 32, 3, 3)).astype(np.float32)
    geometry, exact = Geometry((1, 1), (1, 1), (1, 1), 1), {"rtol": 0, "atol": 0}
    assert_matches_twin(convolution, x, weight, None, (16, 16), geometry, **exact)
    assert_matches_twin(convolution_weight_gradient, x, y, (3, 3), geometry, True, **exact)


def test_broadcast_gradient(isa, rng):
    x = rng.standard_normal((2, 3, 6, 6), np.float32)
    grad = np.broadcast_to(np.float32(0.5), (2, 5, 6, 6))
    geometry = Geometry((1, 1), (1, 1), (1, 1), 1)
    assert_matches_twin(convolution_weight_gradient, x, grad, (3, 3), geometry, True, atol=1e-5)


def test_results_repeat_exactly(isa, rng):
    x, grad = rng.standard_normal((2, 8, 32, 20, 20), np.float32)
    arguments = x, grad, (3, 3), Geometry((1, 1), (1, 1), (1, 1), 1), False
    first, *others = (convolution_weight_gradient(*arguments)[0] for _ in range(4))
    assert all(np.array_equal(first, other) for other in others)


def test_empty_batch_is_left_to_the_twin():
    x, weight = np.ones((0, 2, 5), np.float32), np.ones((3, 2, 2), np.float32)
    geometry = Geometry((1,), (0,), (1,), 1)
    y = convolution(x, weight, None, (4,), geometry)
    assert y.shape == (0, 3, 4)
    assert convolution_transpose(y, weight, None, (5,), geometry).shape == x.shape
    assert not convolution_weight_gradient(x, y, (2,), geometry, False)[0].any()


@pytest.mark.parametrize(
    "weight, bias, groups", [((4, 3, 1), 4, 1), ((4, 2, 1), 3, 1), ((3, 1, 1), 3, 2)], ids=str
)
def test_mismatched_shapes_are_refused(weight, bias, groups):
    arrays = (np.ones(shape, np.float32) for shape in ((1, 2, 5), weight, bias))
    with pytest.raises(ValueError):
        extension.convolution(*arrays, (5,), Geometry((1,), (0,), (1,), groups))
