// Arithmetic and elementary functions on whole arrays.
#include "core/kernel.h"

namespace lucid {
namespace {

// Each operand may be an array or a number. Shapes that do not broadcast get NumPy's error.
template <auto f>
struct Binary {
    template <class T>
    static Result arrays(In<T> a, In<T> b) {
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

#define BINARY_KERNEL(name, expression)                                          \
    using name##_of = Binary<[](auto a, auto b) { return expression; }>;         \
    LUCID_KERNEL(name, name##_of::arrays<float>, name##_of::number_right<float>, \
                 name##_of::number_left<float>, name##_of::arrays<double>,       \
                 name##_of::number_right<double>, name##_of::number_left<double>)

BINARY_KERNEL(elementwise_add, a + b);
BINARY_KERNEL(elementwise_subtract, a - b);
BINARY_KERNEL(elementwise_multiply, a* b);
BINARY_KERNEL(elementwise_divide, a / b);
BINARY_KERNEL(elementwise_maximum, maximum(a, b));
BINARY_KERNEL(elementwise_minimum, minimum(a, b));

// sin(x + quarter_turns * pi / 2). The remainder is taken in double, to stay exact near the zeros.
template <int quarter_turns>
LUCID_INLINE Floats sine(Floats x) {
    if (any(abs(x) > 1e5f)) [[unlikely]] {
        return each_lane(x, [](float v) { return quarter_turns ? std::cos(v) : std::sin(v); });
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

// NumPy's own float64 functions are vectorised, and ours are not.
#define UNARY_KERNEL(name, expression)                          \
    Result name(In<float> array) {                              \
        return map([](Floats x) { return expression; }, array); \
    }                                                           \
    LUCID_KERNEL(name, name)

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

template <class T>
Result erf_of(In<T> array) {
    return map([](Vec<T> x) { return erf(x); }, array);
}
LUCID_KERNEL(elementwise_erf, erf_of<float>, erf_of<double>);

Result tanh_slope(In<float> scale, In<float> y) {
    return map([](Floats s, Floats t) { return s * (1.0f - t * t); }, scale, y);
}
LUCID_KERNEL(tanh_slope, tanh_slope);

Result scaled_product(In<float> a, In<float> b, In<float> c, float factor) {
    return map([factor](Floats x, Floats y, Floats z) { return x * y * (z * factor); }, a, b, c);
}
LUCID_KERNEL(scaled_product, scaled_product);

template <class T>
Result add_into(Array<T> total, In<T> x) {
    Dims shape = total.shape;
    if (!broadcast_shapes(shape, x.shape) || shape != total.shape || may_overlap(total, x))
        return decline;
    map_into(total, [](Vec<T> a, Vec<T> b) { return a + b; }, total, x);
    return none;
}
LUCID_KERNEL(add_into, add_into<float>, add_into<double>);

}  // namespace
}  // namespace lucid
