// Arithmetic and elementary functions on whole arrays.
#include "core/kernel.h"
#include "kernels/elementwise/angles.h"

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

#define BINARY_KERNEL(name, expression, ...)                                                \
    constexpr auto name = [](auto a, auto b) { return expression; };                        \
    ELEMENTWISE_KERNEL(name, name, 2, Binary<name>::arrays<float>,                          \
                       Binary<name>::number_right<float>, Binary<name>::number_left<float>, \
                       Binary<name>::arrays<double>, Binary<name>::number_right<double>,    \
                       Binary<name>::number_left<double> __VA_OPT__(, ) __VA_ARGS__)
#define EXTREME_KERNEL(name, expression) \
    BINARY_KERNEL(name, expression, Binary<name>::arrays<Index>, Binary<name>::number_right<Index>)

// Integers wrap, which only unsigned ones may do in C++.
template <auto f>
Result wrapping(In<Index> a, In<Index> b) {
    using Words = Vec<std::uint64_t>;
    constexpr auto g = [](Vec<Index> x, Vec<Index> y) { return Vec<Index>(f(Words(x), Words(y))); };
    return Binary<g>::arrays(a, b);
}

BINARY_KERNEL(elementwise_add, a + b, wrapping<elementwise_add>);
BINARY_KERNEL(elementwise_subtract, a - b, wrapping<elementwise_subtract>);
BINARY_KERNEL(elementwise_multiply, a* b, wrapping<elementwise_multiply>);
BINARY_KERNEL(elementwise_divide, a / b);
EXTREME_KERNEL(elementwise_maximum, maximum(a, b));
EXTREME_KERNEL(elementwise_minimum, minimum(a, b));

template <Vector V>
LUCID_INLINE V sign(V x, V at_nan) {
    return x > 0 ? V{} + 1 : x < 0 ? V{} - 1 : x == x ? V{} : at_nan;
}

template <auto f, class... Arrays>
Result of_floats(Arrays... arrays) {
    Dims shape;
    if (!(broadcast_shapes(shape, arrays.shape) && ...)) return decline;
    return map(f, arrays...);
}

#define UNARY_KERNEL(name, expression)                       \
    constexpr auto name = [](auto x) { return expression; }; \
    ELEMENTWISE_KERNEL(name, name, 1, of_floats<name, In<float>>, of_floats<name, In<double>>)

UNARY_KERNEL(elementwise_negative, -x);
UNARY_KERNEL(elementwise_abs, abs(x));
UNARY_KERNEL(elementwise_sqrt, sqrt(x));
UNARY_KERNEL(elementwise_rsqrt, 1 / sqrt(x));
UNARY_KERNEL(elementwise_exp, exp(x));
UNARY_KERNEL(elementwise_expm1, expm1(x));
UNARY_KERNEL(elementwise_log, log(x));
UNARY_KERNEL(elementwise_log1p, log1p(x));
UNARY_KERNEL(elementwise_sin, Angle(x).sine(0));
UNARY_KERNEL(elementwise_cos, Angle(x).sine(1));
UNARY_KERNEL(elementwise_tanh, tanh(x));
UNARY_KERNEL(elementwise_sigmoid, sigmoid(x));
UNARY_KERNEL(elementwise_round, rounded(x));
UNARY_KERNEL(elementwise_floor, rounded_down(x));
UNARY_KERNEL(elementwise_ceil, -rounded_down(-x));
UNARY_KERNEL(elementwise_trunc, copysign(rounded_down(abs(x)), x));
UNARY_KERNEL(elementwise_sign, sign(x, x));
UNARY_KERNEL(sign_or_zero, sign(x, decltype(x){}));
UNARY_KERNEL(elementwise_erf, erf(x));

constexpr auto clip = [](auto x, auto low, auto high) { return minimum(maximum(x, low), high); };
template <class T>
Result clip_to_numbers(In<T> array, T low, T high) {
    return map([=](Vec<T> x) { return clip(x, splat(low), splat(high)); }, array);
}
template <class T>
Result clip_array(In<T> array, In<T> low, In<T> high) {
    if (low.ndim() > 0 || high.ndim() > 0) return of_floats<clip>(array, low, high);
    return clip_to_numbers(array, *low.data, *high.data);
}
ELEMENTWISE_KERNEL(elementwise_clip, clip, 3, clip_array<float>, clip_array<double>,
                   clip_array<Index>, clip_to_numbers<float>, clip_to_numbers<double>);

constexpr auto tanh_slope = [](auto scale, auto y) { return scale * (1 - y * y); };
ELEMENTWISE_KERNEL(tanh_slope, tanh_slope, 2, of_floats<tanh_slope, In<float>, In<float>>,
                   of_floats<tanh_slope, In<double>, In<double>>);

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
