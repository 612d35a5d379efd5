// Conversions to and from float32. The 16-bit floats come and go as their bits.
#include "core/kernel.h"

namespace lucid {
namespace {

template <class T>
using Group = Vec<T, lanes<float>>;
using Words = Group<std::uint32_t>;
using Halves = Group<std::uint16_t>;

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

// The exponents of float32 and float16 differ in bias by 112, and their fractions by 13 bits.
[[maybe_unused]] constexpr std::uint32_t bias_gap = 112 << 23;

LUCID_INLINE Floats from_float16(Halves halves) {
#if defined(__AVX512F__)
    return _mm512_maskz_cvtph_ps(0xffff, (__m256i)halves);
#elif defined(__F16C__)
    return _mm256_cvtph_ps((__m128i)halves);
#else
    const Words bits = convert<std::uint32_t>(halves), size = bits & 0x7fff;
    const Words subnormal = (Words)(convert<float>((Mask<float>)size) * 0x1p-24f);
    const Words normal = (size << 13) + bias_gap;
    const Words magnitude = size < 0x400 ? subnormal : size < 0x7c00 ? normal : normal + bias_gap;
    return (Floats)(magnitude | (bits ^ size) << 16);
#endif
}

// Rounds to the nearest, and ties to even, as does `to_bfloat16`.
LUCID_INLINE Halves to_float16(Floats x) {
#if defined(__AVX512F__)
    return (Halves)_mm512_maskz_cvtps_ph(0xffff, x, _MM_FROUND_TO_NEAREST_INT);
#elif defined(__F16C__)
    return (Halves)_mm256_cvtps_ph(x, _MM_FROUND_TO_NEAREST_INT);
#else
    const Words size = (Words)abs(x);
    // Floats just above 0.5 are as far apart as float16's subnormal numbers.
    const Words subnormal = (Words)(abs(x) + 0.5f) - (Words)splat(0.5f);
    const Words normal = min((size - bias_gap + 0xfff + (size >> 13 & 1)) >> 13, splat(0x7c00u));
    const Words magnitude = x != x ? splat(0x7e00u) : abs(x) < 0x1p-14f ? subnormal : normal;
    return convert<std::uint16_t>(magnitude | ((Words)x ^ size) >> 16);
#endif
}

LUCID_INLINE Floats from_bfloat16(Halves halves) {
    return (Floats)(convert<std::uint32_t>(halves) << 16);
}

LUCID_INLINE Halves to_bfloat16(Floats x) {
    const Words bits = (Words)x, quiet_nan = (bits & 0x80000000) | 0x7fc00000;
    return convert<std::uint16_t>((x != x ? quiet_nan : bits + 0x7fff + (bits >> 16 & 1)) >> 16);
}

Result widen_bits(In<std::uint16_t> x, bool bfloat) {
    if (bfloat) return converted<float>(x, [](Halves v) { return from_bfloat16(v); });
    return converted<float>(x, [](Halves v) { return from_float16(v); });
}

Result narrow_to_bits(In<float> x, bool bfloat) {
    if (bfloat) return converted<std::uint16_t>(x, [](Floats v) { return to_bfloat16(v); });
    return converted<std::uint16_t>(x, [](Floats v) { return to_float16(v); });
}

LUCID_KERNEL(widen_bits, widen_bits);
LUCID_KERNEL(narrow_to_bits, narrow_to_bits);

}  // namespace
}  // namespace lucid
