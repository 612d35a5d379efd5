// Functions of two int64 elements, with NumPy's results where C++ has none.
#include <numeric>

#include "core/kernel.h"

namespace lucid {
namespace {

using Integers = Vec<Index>;
using Words = Vec<std::uint64_t>;

Index truncated_remainder(Index a, Index b) { return b == 0 || b == -1 ? 0 : a % b; }

Index floored_remainder(Index a, Index b) {
    const Index left = truncated_remainder(a, b);
    return left + (b & -Index((left != 0) & ((left ^ b) < 0)));
}

Index truncated_quotient(Index a, Index b) {
    return b == 0 || b == -1 ? Index(std::uint64_t(a) * std::uint64_t(b)) : a / b;
}

Index floored_quotient(Index a, Index b) {
    return truncated_quotient(a, b) - ((truncated_remainder(a, b) != 0) & ((a ^ b) < 0));
}

Words size_of(Integers x) { return x < 0 ? -(Words)x : (Words)x; }

Integers common_divisor(Integers first, Integers second) {
    const Words a = size_of(first), b = size_of(second);
    if (any((a | b) >> 50))
        return (Integers)each_lane(a, b, std::gcd<std::uint64_t, std::uint64_t>);
    // Euclid's steps are exact in doubles. The last bit of `whole` counts ones.
    const Doubles whole = splat(0x1p52);
    Doubles x = (Doubles)(a | (Words)whole) - whole, y = (Doubles)(b | (Words)whole) - whole;
    while (any(y != 0)) {
        const Doubles left = abs(x - ((x / y + whole) - whole) * y);
        x = y != 0 ? y : x, y = y != 0 ? left : y;
    }
    return (Integers)((Words)(x + whole) - (Words)whole);
}

Integers common_multiple(Integers a, Integers b) {
    const auto share = [](std::uint64_t x, std::uint64_t divisor) {
        return divisor ? x / divisor : 0;
    };
    const Words product = each_lane(size_of(a), (Words)common_divisor(a, b), share) * size_of(b);
    return (Integers)size_of((Integers)product);
}

template <Index (*f)(Index, Index)>
Integers by_lanes(Integers a, Integers b) {
    return each_lane(a, b, f);
}

Result integer_pair(std::string_view name, In<Index> first, In<Index> second) {
    using V = Integers;
    V (*f)(V, V) = nullptr;
    if (name == "left_shift")
        f = [](V a, V b) { return (Words)b < 64 ? (V)((Words)a << (Words)(b & 63)) : V{}; };
    if (name == "right_shift")
        f = [](V a, V b) { return a >> ((Words)b < 64 ? b : splat<Index>(63)); };
    if (name == "fmod") f = by_lanes<truncated_remainder>;
    if (name == "remainder") f = by_lanes<floored_remainder>;
    if (name == "floor_divide") f = by_lanes<floored_quotient>;
    if (name == "truncated_divide") f = by_lanes<truncated_quotient>;
    if (name == "gcd") f = common_divisor;
    if (name == "lcm") f = common_multiple;
    if (Dims shape = first.shape; !f || !broadcast_shapes(shape, second.shape)) return decline;
    return map(f, first, second);
}

LUCID_KERNEL(integer_pair, integer_pair);

}  // namespace
}  // namespace lucid
