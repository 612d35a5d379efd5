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

Index floored_quotient(Index a, Index b) {
    if (b == 0 || b == -1) return Index(std::uint64_t(a) * std::uint64_t(b));
    return a / b - ((a % b != 0) & ((a ^ b) < 0));
}

Index common_divisor(Index a, Index b) {
    const auto size = [](Index x) { return x < 0 ? -std::uint64_t(x) : std::uint64_t(x); };
    return Index(std::gcd(size(a), size(b)));
}

template <Index (*f)(Index, Index)>
Integers by_lanes(Integers a, Integers b) {
    return each_lane(a, b, f);
}

Result integer_pair(std::string_view name, In<Index> first, In<Index> second) {
    using V = Integers;
    V (*f)(V, V) = nullptr;
    if (name == "maximum") f = [](V a, V b) { return max(a, b); };
    if (name == "minimum") f = [](V a, V b) { return min(a, b); };
    if (name == "left_shift")
        f = [](V a, V b) { return (Words)b < 64 ? (V)((Words)a << (Words)(b & 63)) : V{}; };
    if (name == "right_shift")
        f = [](V a, V b) { return a >> ((Words)b < 64 ? b : splat<Index>(63)); };
    if (name == "fmod") f = by_lanes<truncated_remainder>;
    if (name == "remainder") f = by_lanes<floored_remainder>;
    if (name == "floor_divide") f = by_lanes<floored_quotient>;
    if (name == "gcd") f = by_lanes<common_divisor>;
    if (Dims shape = first.shape; !f || !broadcast_shapes(shape, second.shape)) return decline;
    return map(f, first, second);
}

LUCID_KERNEL(integer_pair, integer_pair);

}  // namespace
}  // namespace lucid
