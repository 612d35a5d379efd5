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
UNARY_KERNEL(elementwise_tanh, tanh(x));
UNARY_KERNEL(elementwise_sigmoid, sigmoid(x));

template <class T>
Result erf_of(In<T> array) {
    return map([](Vec<T> x) { return erf(x); }, array);
}
LUCID_KERNEL(elementwise_erf, erf_of<float>, erf_of<double>);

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
