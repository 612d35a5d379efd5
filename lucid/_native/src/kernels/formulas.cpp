// Elementwise functions of several steps. The twin's FORMULAS define them.
#include "core/kernel.h"
#include "kernels/elementwise/angles.h"

namespace lucid {
namespace {

template <Vector V>
LUCID_INLINE V truncated(V x) {
    return copysign(rounded_down(abs(x)), x);
}

template <Vector V>
LUCID_INLINE V if_finite(V x, V otherwise) {
    return abs(x) < infinity<Element<V>> ? x : otherwise;
}

// x = mantissa 2^exponent, as `std::frexp` splits it.
template <Vector V>
struct Split {
    V mantissa, exponent;

    LUCID_INLINE explicit Split(V x) {
        using T = Element<V>;
        using Words = Vec<std::make_unsigned_t<Bits<T>>>;
        using Limits = std::numeric_limits<T>;
        constexpr T whole = 1 / Limits::epsilon();  // whose last bit counts ones
        constexpr int shift = Limits::digits - 1, bias = Limits::max_exponent - 2;
        const auto subnormal = abs(x) < Limits::min(), regular = if_finite(x, V{}) != 0;
        const Words bits = (Words)(subnormal ? x * whole : x), field = (Words)splat(infinity<T>);
        const V biased = (V)((bits & field) >> shift | (Words)splat(whole)) - whole;
        mantissa = regular ? (V)((bits & ~field) | (Words)splat<T>(0.5)) : x;
        exponent = regular ? (subnormal ? biased - (bias + shift) : biased - bias) : V{};
    }
};

template <class T>
Result of_one(std::string_view name, const In<T>& array, const std::vector<T>& numbers) {
    using V = Vec<T>;
    const auto is = [&](std::string_view formula, std::size_t count = 0) {
        return name == formula && numbers.size() == count;
    };
    const auto each = [&](auto f) { return map(f, array); };
    const V n = splat(numbers.empty() ? T() : numbers[0]), one = splat<T>(1);
    if (is("frac")) return each([](V x) { return x - truncated(x); });
    if (is("round_after_point", 1))
        return each([n](V x) { return if_finite(rounded(x * n) / n, x); });
    if (is("round_before_point", 1))
        return each([n](V x) { return if_finite(rounded(x / n) * n, x); });
    if (is("angle"))
        return each([](V x) { return x < 0 ? splat(T(3.141592653589793)) : x == x ? V{} : x; });
    if (is("nan_to_num", 3)) {
        return each([n, above = splat(numbers[1]), below = splat(numbers[2])](V x) {
            return if_finite(x, x > 0 ? above : x < 0 ? below : n);
        });
    }
    if (is("sinc", 1)) {
        return each([n, one](V x) {
            const V turn = x * n;
            return abs(turn) < T(1e-9) ? one : Angle(turn).sine(0) / turn;
        });
    }
    if (is("logit")) return each([](V x) { return log(x / (1 - x)); });
    if (is("entr"))
        return each([](V x) { return x < 0 ? splat(-infinity<T>) : x == 0 ? V{} : -x * log(x); });
    if (is("mantissa")) return each([](V x) { return Split(x).mantissa; });
    if (is("exponent")) return each([](V x) { return Split(x).exponent; });
    return decline;
}

template <class T>
Result of_two(std::string_view name, const In<T>& first, const In<T>& second) {
    using V = Vec<T>;
    if (Dims shape = first.shape; !broadcast_shapes(shape, second.shape)) return decline;
    const auto each = [&](auto f) { return map(f, first, second); };
    if (name == "fmax") return each([](V a, V b) { return ((a >= b) | (b != b)) ? a : b; });
    if (name == "fmin") return each([](V a, V b) { return ((a <= b) | (b != b)) ? a : b; });
    if (name == "heaviside")
        return each([](V x, V at_zero) { return x == 0 ? at_zero : x > 0 ? splat<T>(1) : V{}; });
    if constexpr (std::is_floating_point_v<T>) {
        if (name == "copysign") return each([](V x, V signs) { return copysign(x, signs); });
        if (name == "xlogy")
            return each([](V x, V y) { return ((x == 0) & (y == y)) ? V{} : x * log(y); });
        if (name == "xlog1py")
            return each([](V x, V y) { return ((x == 0) & (y == y)) ? V{} : x * log1p(y); });
        if (name == "ldexp") {
            return each([](V x, V power) {
                const V reach = splat(T(std::numeric_limits<T>::max_exponent - 2));
                if (!any(abs(power) > reach)) return x * exp2(power);
                const auto within = [&](V p) { return min(reach, max(-reach, p)); };
                const V last = within(power), second = within(power - last);
                const V scaled = x * exp2(within(power - last - second)) * exp2(second);
                return abs(power) < infinity<T> ? scaled * exp2(last) : x * exp2(power);
            });
        }
    }
    return decline;
}

template <class T>
Result apply_formula(std::string_view name, const std::vector<In<T>>& arrays,
                     const std::vector<T>& numbers) {
    if constexpr (std::is_floating_point_v<T>) {
        if (arrays.size() == 1) return of_one(name, arrays[0], numbers);
    }
    if (arrays.size() != 2 || !numbers.empty()) return decline;
    return of_two(name, arrays[0], arrays[1]);
}

LUCID_KERNEL(apply_formula, apply_formula<float>, apply_formula<double>, apply_formula<Index>);

}  // namespace
}  // namespace lucid
