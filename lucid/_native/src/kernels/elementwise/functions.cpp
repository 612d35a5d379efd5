// Arithmetic and elementary functions on whole arrays.
#include "core/kernel.h"

namespace lucid {
namespace {

template <auto f, std::size_t... k>
void run_short(float* out, const float* const* inputs, const Index* masks, Index size) {
    static_assert(sizeof...(k) <= ShortLoop::most_inputs && lanes<float> <= ShortLoop::copies);
    const float* const from[] = {inputs[k]...};
    const Index mask[] = {masks[k]...};
    vector_loop<float>(size, [&](auto at) {
        at.store(out, f(decltype(at){at.index & mask[k], at.count}.load(from[k])...));
    });
}

template <auto f, std::size_t... k>
constexpr ShortLoop short_loop(std::index_sequence<k...>) {
    return {sizeof...(k), run_short<f, k...>};
}

// LUCID_KERNEL, for a kernel that applies `f` to vectors of each of its `inputs` arguments.
#define ELEMENTWISE_KERNEL(name, f, inputs, ...)                              \
    const Registration registration_of_##name(#name, call_first<__VA_ARGS__>, \
                                              short_loop<f>(std::make_index_sequence<inputs>()))

// Each operand may be an array or a number. Shapes that do not broadcast get NumPy's error.
template <auto f>
struct Binary {
    template <class T>
    static Result arrays(In<T> a, In<T> b) {
        if (b.ndim() == 0) return number_right(a, *b.data);
        if (a.ndim() == 0) return number_left(*a.data, b);
        Dims shape = a.shape;
        if (!broadcast_shapes(shape, b.shape)) return decline;
        return map(f, a, b);
    }
    template <class T>
    static Result number_right(In<T> a, T b) {
        return map([b](Vec<T> x) { return f(x, splat(b)); }, a);
    }
    template <class T>
    static Result number_left(T a, In<T> b) {
        return map([a](Vec<T> x) { return f(splat(a), x); }, b);
    }
};

#define BINARY_KERNEL(name, expression)                                                     \
    constexpr auto name = [](auto a, auto b) { return expression; };                        \
    ELEMENTWISE_KERNEL(name, name, 2, Binary<name>::arrays<float>,                          \
                       Binary<name>::number_right<float>, Binary<name>::number_left<float>, \
                       Binary<name>::arrays<double>, Binary<name>::number_right<double>,    \
                       Binary<name>::number_left<double>)

BINARY_KERNEL(elementwise_add, a + b);
BINARY_KERNEL(elementwise_subtract, a - b);
BINARY_KERNEL(elementwise_multiply, a* b);
BINARY_KERNEL(elementwise_divide, a / b);
BINARY_KERNEL(elementwise_maximum, maximum(a, b));
BINARY_KERNEL(elementwise_minimum, minimum(a, b));

// Takes whole turns off an angle of any size, which MinGW's own sine does only roughly. The parts
// of 2 / pi are short enough for their products with a float to be exact.
double far_sine(float angle, int quarter_turns) {
    double quarters = quarter_turns, rest = 0;
    for (double part : {0xa2f9836p-28, 0xe4e4415p-56, 0x29fc275p-84, 0x7d1f534p-112, 0xddc0db6p-140,
                        0x295993cp-168, 0x439041fp-196}) {
        const double product = angle * part, whole = std::rint(product);
        rest += product - whole;
        quarters += whole - 4 * std::rint(whole / 4) + std::rint(rest);
        rest -= std::rint(rest);
    }
    rest *= 1.5707963267948966;
    const double y = int(quarters) & 1 ? std::cos(rest) : std::sin(rest);
    return int(quarters) & 2 ? -y : y;
}

// sin(x + quarter_turns * pi / 2). The remainder is taken in double, to stay exact near the zeros.
template <int quarter_turns>
LUCID_INLINE Floats sine(Floats x) {
    if (any(abs(x) > 1e5f)) [[unlikely]] {
        return each_lane(x, [](float v) {
            if (std::isfinite(v) && std::abs(v) > 1e5f) return float(far_sine(v, quarter_turns));
            return quarter_turns ? std::cos(v) : std::sin(v);
        });
    }
    constexpr float rounder =
        12582912.0f;  // adding 1.5 * 2^23 leaves a whole number in the low bits
    const Floats shifted = x * 0.636619772f + rounder;
    using Wide = Vec<double, lanes<float>>;
    const Wide n = __builtin_convertvector(shifted - rounder, Wide);
    const Wide rest =
        __builtin_convertvector(x, Wide) - n * 1.5707963267341256 - n * 6.077100506506192e-11;
    const Floats r = __builtin_convertvector(rest, Floats), r2 = r * r;
    const Floats odd = r * polynomial(r2, 1.0f, -1.0f / 6, 1.0f / 120, -1.0f / 5040, 1.0f / 362880);
    const Floats even =
        polynomial(r2, 1.0f, -0.5f, 1.0f / 24, -1.0f / 720, 1.0f / 40320, -1.0f / 3628800);
    const auto quadrant = (Vec<std::uint32_t>)shifted + quarter_turns;
    const Floats y = (quadrant & 1) != 0 ? even : odd;
    return (quadrant & 2) != 0 ? -y : y;
}

// To the nearest whole number, and halves to the even one. From 2^23 up, all floats are whole.
LUCID_INLINE Floats rounded(Floats x) {
    return abs(x) < 0x1p23f ? copysign((abs(x) + 0x1p23f) - 0x1p23f, x) : x;
}

LUCID_INLINE Floats rounded_down(Floats x) {
    const Floats near = rounded(x);
    return near > x ? near - 1.0f : near;
}

LUCID_INLINE Floats sign(Floats x, Floats at_nan) {
    return x > 0.0f ? splat(1.0f) : x < 0.0f ? splat(-1.0f) : x == x ? Floats{} : at_nan;
}

template <auto f, class... Arrays>
Result of_floats(Arrays... arrays) {
    Dims shape;
    if (!(broadcast_shapes(shape, arrays.shape) && ...)) return decline;
    return map(f, arrays...);
}

// NumPy's own float64 functions are vectorised, and ours are not.
#define UNARY_KERNEL(name, expression)                         \
    constexpr auto name = [](Floats x) { return expression; }; \
    ELEMENTWISE_KERNEL(name, name, 1, of_floats<name, In<float>>)

UNARY_KERNEL(elementwise_negative, -x);
UNARY_KERNEL(elementwise_abs, abs(x));
UNARY_KERNEL(elementwise_sqrt, sqrt(x));
UNARY_KERNEL(elementwise_rsqrt, 1.0f / sqrt(x));
UNARY_KERNEL(elementwise_exp, exp(x));
UNARY_KERNEL(elementwise_expm1, expm1(x));
UNARY_KERNEL(elementwise_log, log(x));
UNARY_KERNEL(elementwise_log1p, log1p(x));
UNARY_KERNEL(elementwise_sin, sine<0>(x));
UNARY_KERNEL(elementwise_cos, sine<1>(x));
UNARY_KERNEL(elementwise_tanh, tanh(x));
UNARY_KERNEL(elementwise_sigmoid, sigmoid(x));
UNARY_KERNEL(elementwise_round, rounded(x));
UNARY_KERNEL(elementwise_floor, rounded_down(x));
UNARY_KERNEL(elementwise_ceil, -rounded_down(-x));
UNARY_KERNEL(elementwise_trunc, copysign(rounded_down(abs(x)), x));
UNARY_KERNEL(elementwise_sign, sign(x, x));
UNARY_KERNEL(sign_or_zero, sign(x, Floats{}));

template <class T>
Result erf_of(In<T> array) {
    return map([](Vec<T> x) { return erf(x); }, array);
}
LUCID_KERNEL(elementwise_erf, erf_of<float>, erf_of<double>);

constexpr auto clip = [](Floats x, Floats low, Floats high) {
    return minimum(maximum(x, low), high);
};
Result clip_array(In<float> array, In<float> low, In<float> high) {
    if (low.ndim() > 0 || high.ndim() > 0) return of_floats<clip>(array, low, high);
    const float least = *low.data, most = *high.data;
    return map([=](Floats x) { return clip(x, splat(least), splat(most)); }, array);
}
ELEMENTWISE_KERNEL(elementwise_clip, clip, 3, clip_array);

constexpr auto tanh_slope = [](Floats scale, Floats y) { return scale * (1.0f - y * y); };
ELEMENTWISE_KERNEL(tanh_slope, tanh_slope, 2, of_floats<tanh_slope, In<float>, In<float>>);

constexpr auto product = [](Floats a, Floats b, Floats c, Floats d) { return a * b * (c * d); };
Result scaled_product(In<float> a, In<float> b, In<float> c, float factor) {
    const auto f = [factor](Floats x, Floats y, Floats z) {
        return product(x, y, z, splat(factor));
    };
    return map(f, a, b, c);
}
ELEMENTWISE_KERNEL(scaled_product, product, 4, scaled_product);

template <class T>
Result add_into(Array<T> total, In<T> x) {
    Dims shape = total.shape;
    if (!broadcast_shapes(shape, x.shape) || shape != total.shape || may_overlap(total, x))
        return decline;
    map_into(total, [](Vec<T> a, Vec<T> b) { return a + b; }, total, x);
    return none;
}
LUCID_KERNEL(add_into, add_into<float>, add_into<double>);

template <class T>
Result combine_into(std::string_view function, Array<T> x, In<T> other, T scale) {
    Dims shape = x.shape;
    const bool same = x.data == other.data && x.shape == other.shape && x.strides == other.strides;
    if (!broadcast_shapes(shape, other.shape) || shape != x.shape) return decline;
    if ((may_overlap(x, other) && !same) || (scale != 1 && function != "add")) return decline;
    const auto run = [&](auto f) -> Result {
        if (other.ndim() > 0) {
            map_into(x, f, x, other);
        } else {
            map_into(x, [f, b = *other.data](Vec<T> a) { return f(a, splat(b)); }, x);
        }
        return none;
    };
    if (function == "add") return run([scale](Vec<T> a, Vec<T> b) { return a + scale * b; });
    if (function == "multiply") return run(elementwise_multiply);
    if (function == "divide") return run(elementwise_divide);
    if (function == "maximum") return run(elementwise_maximum);
    return decline;
}
LUCID_KERNEL(combine_into, combine_into<float>, combine_into<double>);

}  // namespace
}  // namespace lucid
