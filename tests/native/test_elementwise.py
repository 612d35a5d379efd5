"""The native arithmetic and elementary functions against NumPy's."""

import math
import sys

import numpy as np
import pytest
from native.support import any_layout, assert_matches_twin, layouts, with_special_values

from lucid._backend.twins import elementwise
from lucid._backend.twins.dispatch import without_wrapper

pytestmark = pytest.mark.usefixtures("isa")

BINARY = ["add", "subtract", "multiply", "divide", "maximum", "minimum"]
UNARY = {
    "negative": np.negative,
    "abs": np.abs,
    "sqrt": np.sqrt,
    "rsqrt": lambda x: 1 / np.sqrt(x),
    "exp": np.exp,
    "expm1": np.expm1,
    "log": np.log,
    "log1p": np.log1p,
    "sin": np.sin,
    "cos": np.cos,
    "tanh": np.tanh,
    "sigmoid": lambda x: 1 / (1 + np.exp(-x)),
    "erf": np.vectorize(math.erf),
}
ELEMENTARY = ["exp2", "log2", "log10", "tan", "sinh", "cosh"]
ELEMENTARY += [f"arc{name}" for name in ("sin", "cos", "tan", "sinh", "cosh", "tanh")]
SHAPES = [(), (0,), (1,), (37,), (3, 0, 2), (5, 3), (4, 130), (2, 3, 4, 5), (3, 19, 700), (9000, 5)]


def kernel(name):
    return getattr(elementwise, f"elementwise_{name}")


def sample(rng, shape, dtype=np.float32):
    return with_special_values(rng, rng.standard_normal(shape).astype(dtype))


def broadcastable(rng, shape):
    """A shape that broadcasts to this one."""
    return tuple(n if rng.random() < 0.6 else 1 for n in shape[rng.integers(len(shape) + 1) // 2 :])


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("name", BINARY)
def test_arithmetic_is_exact(rng, name, dtype):
    number = np.array(0.3, dtype)
    for shape in SHAPES:
        a = any_layout(rng, sample(rng, shape, dtype))
        b = any_layout(rng, sample(rng, broadcastable(rng, shape), dtype))
        for args in ((a, b), (b, a), (a, 0.1), (3, a), (a, number), (number, a)):
            assert_matches_twin(kernel(name), *args, rtol=0, atol=0)


@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_every_layout_and_broadcast(rng, shape):
    for a in layouts(rng.random(shape, np.float32)):
        for other in (shape, broadcastable(rng, shape), broadcastable(rng, shape)):
            b = any_layout(rng, rng.random(other, np.float32))
            assert_matches_twin(kernel("subtract"), np.broadcast_to(b, shape), a, rtol=0, atol=0)
            assert_matches_twin(elementwise.add_into, a, b, rtol=0, atol=0)


def everywhere(rng, dtype):
    """Numbers of every size, and those at which functions change their ways."""
    any_bits = rng.integers(0, 256, 160_000, np.uint8).view(dtype)[:20_000]
    limits = np.finfo(dtype)
    edges = [0, np.inf, np.nan, 1, 88.72, 88.73, 103.9, 709.78, 709.79, 745, 1 - limits.epsneg]
    edges += [limits.smallest_subnormal, limits.tiny, limits.max, 1 + limits.eps]
    spans = [rng.uniform(-top, top, 5000) for top in (1, 2, 5, 110, 800, 1e5)]
    spans.append(np.arange(1, 20_000) * np.pi / 2)
    parts = [any_bits[np.isfinite(any_bits)], edges, np.negative(edges), *spans]
    return np.concatenate(parts).astype(dtype)


def assert_within_four_units(got, function, *args):
    with np.errstate(all="ignore"):
        exact = function(*[x.astype(np.float64) for x in args])
        rounded = exact.astype(got.dtype)
        error = np.abs(got - exact) / np.spacing(np.abs(np.nextafter(rounded, 0)))
    finite = np.isfinite(rounded)
    np.testing.assert_array_equal(got[~finite], rounded[~finite])
    assert error[finite].max() <= 4, [x[finite][error[finite].argmax()] for x in args]
    assert np.array_equal(np.signbit(got[finite]), np.signbit(exact[finite]))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("name", UNARY)
def test_functions_are_within_four_units_in_the_last_place(rng, name, dtype):
    x = everywhere(rng, dtype)
    x = x[~(x < -700)] if name == "sigmoid" else x  # where the reference overflows
    assert_within_four_units(kernel(name)(x), UNARY[name], x)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("name", ELEMENTARY)
def test_rarer_functions_are_as_accurate(rng, name, dtype):
    x = everywhere(rng, dtype)
    assert_within_four_units(elementwise.elementary(name, x), getattr(np, name), x)
    assert_matches_twin(elementwise.elementary, name, any_layout(rng, sample(rng, (5, 7), dtype)))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("name", ["arctan2", "hypot", "power", "logaddexp", "logaddexp2"])
def test_functions_of_two_elements(rng, name, dtype):
    x = everywhere(rng, dtype)
    edges = np.array([0, -0.0, 1, -1, np.inf, -np.inf, np.nan, np.finfo(dtype).max], dtype)
    a = np.concatenate([x, x, np.repeat(edges, len(edges))])
    b = np.concatenate([rng.permutation(x), np.roll(x, 1), np.tile(edges, len(edges))])
    pair = elementwise.elementary_pair
    if name == "power" and sys.platform == "win32":  # MinGW's build leaves it to the twin
        with np.errstate(all="ignore"):
            return assert_within_four_units(pair(name, a, b), np.power, a, b)
    got = assert_matches_twin(pair, name, a, b, atol=8 * np.finfo(dtype).eps)
    if "logaddexp" not in name:  # which cancels
        assert_within_four_units(got, getattr(np, name), a, b)
    assert_matches_twin(pair, name, a[-9:, None], b[-5:])


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_whole_powers_are_exact(dtype):
    limits = np.finfo(dtype)
    steps = np.arange(limits.minexp - limits.nmant, limits.maxexp)
    powers = elementwise.elementary("exp2", steps.astype(dtype))
    assert np.array_equal(powers, np.ldexp(dtype(1), steps))
    assert np.array_equal(elementwise.elementary("log2", powers), steps)
    tens = np.array([10**k for k in range(11)], dtype)
    assert elementwise.elementary("log10", tens).tolist() == list(range(11))


@pytest.mark.parametrize("name", UNARY)
def test_functions_match_their_twins(rng, name):
    for shape in SHAPES[:-2]:
        assert_matches_twin(kernel(name), any_layout(rng, sample(rng, shape)))


@pytest.mark.parametrize("name", ["round", "floor", "ceil", "trunc", "sign"])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_stepwise_functions_are_exact(rng, name, dtype):
    steps = np.arange(-12, 13) / 4 + np.array([[0], [2**22], [2**23], [-(2**23)], [2**51], [2**52]])
    edges = [-0.0, np.inf, -np.inf, np.nan, 0.49999997, -1e-45]
    x = np.concatenate([everywhere(rng, dtype), steps.ravel(), edges]).astype(dtype)
    got, known = assert_matches_twin(kernel(name), x, rtol=0, atol=0), ~np.isnan(x)
    assert np.array_equal(np.signbit(got[known]), np.signbit(getattr(np, name)(x[known])))


@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_clip_and_sign_or_zero(rng, shape):
    x = any_layout(rng, sample(rng, shape))
    for bounds in ((), shape, broadcastable(rng, shape)):
        assert_matches_twin(kernel("clip"), x, sample(rng, bounds), sample(rng, bounds), atol=0)
    for array in (x, x.astype(np.float64)):
        assert_matches_twin(kernel("clip"), array, -0.3, 1, rtol=0, atol=0)
        assert_matches_twin(elementwise.sign_or_zero, array)


@pytest.mark.parametrize("size", [0, 1, 15, 16, 17, 100, 1 << 14, (1 << 14) + 1])
def test_short_arrays_with_numbers_on_either_side(rng, size):
    x, number = sample(rng, (size, 1)), np.array(0.3, np.float32)
    for args in ((x, x[::-1].copy()), (x, number), (number, x), (0.1, x), (number, 1e300)):
        out = assert_matches_twin(kernel("subtract"), *args, rtol=0, atol=0)
        assert out.flags.owndata and out.flags.c_contiguous and out.flags.writeable
    assert kernel("add")(x[:3], x[:3].T.copy()).shape == (min(size, 3),) * 2


@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_where_and_fused_products(rng, shape):
    for mask in layouts(rng.random(broadcastable(rng, shape)) < 0.5):
        a, b = any_layout(rng, sample(rng, shape)), sample(rng, broadcastable(rng, shape))
        for choices in ((a, b), (b, -np.inf), (0, a)):
            assert_matches_twin(kernel("where"), np.asarray(mask), *choices, rtol=0, atol=0)
    assert_matches_twin(elementwise.tanh_slope, a, b)
    assert_matches_twin(elementwise.scaled_product, a, b, a, -2.0)


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int64])
@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_where_in_each_dtype(rng, shape, dtype):
    a, b = (np.asarray(rng.integers(-(2**62), 2**62, shape), dtype) for _ in range(2))
    for own in (shape, broadcastable(rng, shape)):
        mask = np.asarray(rng.random(own) < 0.5)
        for choices in ((a, b), (a, 3), (0, b), (np.array(7, dtype), any_layout(rng, b))):
            assert_matches_twin(kernel("where"), mask, *choices, rtol=0, atol=0)


@pytest.mark.parametrize(
    "name",
    [
        "left_shift",
        "right_shift",
        "fmod",
        "remainder",
        "floor_divide",
        "truncated_divide",
        "gcd",
        "lcm",
    ],
)
def test_functions_of_two_integers(rng, name):
    edges = [-(2**63), 2**63 - 1, -1, 0, 1, 63, 64, 65]
    x = np.concatenate([edges, rng.integers(-70, 70, 100), rng.integers(-(2**63), 2**63, 100)])
    assert_matches_twin(elementwise.integer_pair, name, x[:, None], any_layout(rng, x))
    modest = rng.integers(-(2**25), 2**25, 200) * rng.choice([0, 1, 360, 2**25 - 1], 200)
    assert_matches_twin(elementwise.integer_pair, name, modest[:, None], modest)


def test_extremes_of_integers(rng):
    x = rng.integers(-(2**63), 2**63, 37)
    for kernel in (elementwise.elementwise_maximum, elementwise.elementwise_minimum):
        for other in (x[:, None], np.array(2**60 + 1), 2**60 + 1):
            assert_matches_twin(kernel, any_layout(rng, x), other)
    for low, high in [(np.array(-3), np.array(2**60 + 1)), (x[::-1], x[:, None])]:
        assert_matches_twin(elementwise.elementwise_clip, x, low, high)


@pytest.mark.parametrize("name", ["add", "subtract", "multiply"])
@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_integer_arithmetic_wraps(rng, shape, name):
    a, b = (
        np.asarray(rng.integers(-(2**63), 2**63, s)) for s in (shape, broadcastable(rng, shape))
    )
    np.testing.assert_array_equal(
        assert_matches_twin(kernel(name), any_layout(rng, a), b), getattr(np, name)(a, b)
    )


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int64, np.bool_])
def test_comparisons_and_logic(rng, dtype):
    def values(shape):
        x = rng.integers(-2, 3, shape).astype(dtype)
        x = with_special_values(rng, x) if x.dtype.kind == "f" else np.asarray(x)
        return any_layout(rng, x)

    names = ["equal", "not_equal", "less", "less_equal", "greater", "greater_equal"]
    for name in [*names, "logical_and", "logical_or", "logical_xor"]:
        for shape in SHAPES:
            a, b = values(shape), values(broadcastable(rng, shape))
            for args in ((a, b), (b, a), (a, 1), (values(()), a)):
                assert_matches_twin(elementwise.predicate, name, *args)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_nextafter_takes_one_step(dtype):
    limits = np.finfo(dtype)
    sizes = [0, limits.smallest_subnormal, limits.tiny, 1, limits.max, np.inf, np.nan]
    x = np.array([*sizes, *np.negative(sizes)], dtype)
    assert_matches_twin(elementwise.elementary_pair, "nextafter", x[:, None], x, rtol=0, atol=0)


def test_results_keep_a_channels_last_layout(rng):
    x = np.moveaxis(rng.random((2, 5, 6, 3), np.float32), -1, 1)
    per_channel = np.ones((3, 1, 1), np.float32)
    everywhere = np.broadcast_to(per_channel, x.shape)
    for out in (kernel("exp")(x), kernel("add")(per_channel, x), kernel("add")(everywhere, x)):
        assert out.strides == x.strides
        assert out.flags.owndata


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(
    "function, scale", [("add", 1), ("add", -0.5), ("multiply", 1), ("divide", 1), ("maximum", 1)]
)
def test_combining_in_place(rng, function, scale, dtype):
    for shape in SHAPES:
        for a in layouts(rng.random(shape, dtype)):
            b = any_layout(rng, rng.random(broadcastable(rng, shape), dtype))
            assert_matches_twin(elementwise.combine_into, function, a, b, scale, rtol=0, atol=0)


def test_add_into_reads_an_overlapping_operand_before_writing():
    total = np.arange(100_000, dtype=np.float32)
    expected = total[1:] + total[:-1]
    elementwise.add_into(total[1:], total[:-1])
    assert np.array_equal(total[1:], expected)


@pytest.mark.parametrize(
    "other", [2, 0.5, True, 2**70, 1j, np.float64(0.1), np.int64(3), np.ones(3), np.arange(3)]
)
def test_unwrapped_kernels_promote_as_numpy_does(other):
    add, x = without_wrapper(kernel("add"), np.add), np.ones(3, np.float32)
    np.testing.assert_array_equal(add(x, other), np.add(x, other), strict=True)
    assert add(x, x, out=x) is x
