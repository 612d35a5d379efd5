// Arithmetic that would take NumPy several passes over memory, or one slow one.
#include "core/kernel.h"

namespace lucid {
namespace {

bool broadcastable(Dims shape, const Dims& second, const Dims& third = {}) {
    return broadcast_shapes(shape, second) && broadcast_shapes(shape, third);
}

template <class T>
Result add_product(In<T> x, T scale, In<T> a, std::optional<In<T>> b) {
    if (!broadcastable(x.shape, a.shape, b ? b->shape : Dims{})) return decline;
    if (!b) return map([scale](Vec<T> base, Vec<T> u) { return base + scale * u; }, x, a);
    return map([scale](Vec<T> base, Vec<T> u, Vec<T> v) { return base + scale * (u * v); }, x, a,
               *b);
}

template <class T>
Result interpolate(In<T> start, In<T> end, double weight) {
    if (!broadcastable(start.shape, end.shape)) return decline;
    const bool near_start = std::abs(weight) < 0.5;
    const T reach = T(near_start ? weight : weight - 1);
    return map([=](Vec<T> a, Vec<T> b) { return (near_start ? a : b) + reach * (b - a); }, start,
               end);
}

template <class T>
Result interpolate_each(In<T> start, In<T> end, In<T> weight) {
    if (!broadcastable(start.shape, end.shape, weight.shape)) return decline;
    const auto f = [](Vec<T> a, Vec<T> b, Vec<T> w) {
        const auto near_start = abs(w) < T(0.5);
        return (near_start ? a : b) + (near_start ? w : w - 1) * (b - a);
    };
    return map(f, start, end, weight);
}

// While the quotient is below 2^24, doubles hold every step exactly.
LUCID_INLINE Floats truncated_remainder(Floats a, Floats b) {
    if (any(~(abs(a) < abs(b) * 0x1p24f) | (abs(b) == infinity<float>))) [[unlikely]] {
        for (int i = 0; i < lanes<float>; ++i) a[i] = std::fmod(a[i], b[i]);
        return a;
    }
    using Wide = Vec<double, lanes<float>>;
    const Wide x = __builtin_convertvector(a, Wide), y = __builtin_convertvector(b, Wide);
    const Wide whole = __builtin_convertvector(__builtin_convertvector(x / y, Mask<float>), Wide);
    return copysign(__builtin_convertvector(x - whole * y, Floats), a);
}

LUCID_INLINE Doubles truncated_remainder(Doubles a, Doubles b) {
#if defined(__FMA__) || defined(__aarch64__)
    // A fused step is exact. It overshoots where the division rounded up to a whole number.
    const Doubles x = abs(a), y = abs(b), whole = rounded_down(x / y);
    if (!any(~(whole < 0x1p52) | (y == infinity<double>))) [[likely]] {
        Doubles left;
        for (int i = 0; i < lanes<double>; ++i) left[i] = __builtin_fma(-whole[i], y[i], x[i]);
        return copysign(left < 0 ? left + y : left, a);
    }
#endif
    return each_lane(a, b, [](double x, double y) { return std::fmod(x, y); });
}

enum class Part { truncated_remainder, floored_remainder, floored_quotient };

template <Vector V>
LUCID_INLINE V part_of_division(Part part, V a, V b) {
    const V left = truncated_remainder(a, b);
    if (part == Part::truncated_remainder) return left;
    const auto beyond = (left != 0) & ((left < 0) != (b < 0));
    if (part == Part::floored_remainder)
        return left == 0 ? copysign(left, b) : beyond ? left + b : left;
    const V near = (a - left) / b - (beyond ? V{} + 1 : V{}), whole = rounded_down(near);
    const V quotient = near - whole > 0.5f ? whole + 1 : whole;
    return b == 0 ? a / b : quotient == 0 ? copysign(quotient, a / b) : quotient;
}

template <class T>
Result divide(Part part, const In<T>& dividend, const In<T>& divisor) {
    if (!broadcastable(dividend.shape, divisor.shape)) return decline;
    return map([part](Vec<T> a, Vec<T> b) { return part_of_division(part, a, b); }, dividend,
               divisor);
}

template <class T>
Result division_remainder(In<T> dividend, In<T> divisor, bool floored) {
    return divide(floored ? Part::floored_remainder : Part::truncated_remainder, dividend, divisor);
}

template <class T>
Result floored_quotient(In<T> dividend, In<T> divisor) {
    return divide(Part::floored_quotient, dividend, divisor);
}

LUCID_KERNEL(add_product, add_product<float>, add_product<double>);
LUCID_KERNEL(interpolate, interpolate<float>, interpolate<double>);
LUCID_KERNEL(interpolate_each, interpolate_each<float>, interpolate_each<double>);
LUCID_KERNEL(division_remainder, division_remainder<float>, division_remainder<double>);
LUCID_KERNEL(floored_quotient, floored_quotient<float>, floored_quotient<double>);

}  // namespace
}  // namespace lucid
