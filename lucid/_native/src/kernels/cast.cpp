// Conversions to and from float32. The 16-bit floats come and go as their bits.
#include "core/halves.h"
#include "core/kernel.h"

namespace lucid {
namespace {

template <class T>
using Group = Vec<T, lanes<float>>;

// `f` turns a Group<From> into a Group<To>.
template <class To, class From, class F>
Array<To> converted(In<From> x, F f) {
    if (!x.is_dense()) x = contiguous(x);
    const Array<To> out = empty_like<To>(x);
    constexpr Index step = lanes<float>, line = 64;
    const Index size = x.size();
    parallel_for(ceil_div(size, line), elements_per_task / line, [&](Index begin, Index end) {
        const From* from = x.data + begin * line;
        To* to = out.data + begin * line;
        const auto convert_next = [&](Index count) __attribute__((always_inline)) {
            Group<From> before = {};
            std::memcpy(&before, from, count * sizeof(From));
            const Group<To> after = f(before);
            std::memcpy(to, &after, count * sizeof(To));
            from += count;
            to += count;
        };
        Index left = std::min(end * line, size) - begin * line;
        for (; left >= step; left -= step) convert_next(step);
        if (left > 0) convert_next(left);
    });
    return out;
}

template <class To, class From>
Result cast(In<From> x) {
    return converted<To>(x, [](Group<From> v) { return convert<To>(v); });
}

// In steps, which compilers turn into vector instructions where they would not the whole.
LUCID_INLINE Floats from_bytes(Group<std::uint8_t> v) {
    return convert<float>(convert<std::int32_t>(convert<std::int16_t>(v)));
}

Result cast_bytes(In<std::uint8_t> x) {
    return converted<float>(x, [](Group<std::uint8_t> v) { return from_bytes(v); });
}

Result cast_flags(In<bool> x) {
    const In<std::uint8_t> bytes = {reinterpret_cast<const std::uint8_t*>(x.data), x};
    return converted<float>(bytes,
                            [](Group<std::uint8_t> v) { return min(from_bytes(v), splat(1.0f)); });
}

LUCID_KERNEL(to_float32, cast<float, double>, cast<float, std::int64_t>, cast<float, std::int32_t>,
             cast_bytes, cast_flags);
LUCID_KERNEL(to_float64, cast<double, float>);

Result widen_bits(In<Half> x, bool bfloat) { return widened(x, bfloat); }
Result narrow_to_bits(In<float> x, bool bfloat) { return narrowed(x, bfloat); }

// A float32 holds the leading digits, and in its last bit whether more follow. So rounding that to
// float16 is as good as rounding once.
Result narrow_doubles(In<double> x, bool bfloat) {
    if (bfloat) return decline;
    return converted<Half>(x, [](const Group<double>& v) {
        constexpr std::uint64_t dropped = (1 << 29) - 1;
        const auto bits = (Group<std::uint64_t>)v;
        const auto sticky = (bits | ((bits & dropped) + dropped)) & ~dropped;
        return halves::to_float16(convert<float>((Group<double>)sticky));
    });
}

LUCID_KERNEL(widen_bits, widen_bits);
LUCID_KERNEL(narrow_to_bits, narrow_to_bits, narrow_doubles);

}  // namespace
}  // namespace lucid
