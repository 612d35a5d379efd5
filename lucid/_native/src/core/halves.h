// The 16-bit floats. Arrays of them come and go as their bits, with a flag that says "bfloat16".
#pragma once

#include "core/array.h"
#include "core/vmath.h"

namespace lucid {

using Half = std::uint16_t;
// For code that is compiled for each format.
enum class Float16 : Half {};
enum class BFloat16 : Half {};

namespace halves {

using Words = Vec<std::uint32_t>;
using Halves = Vec<Half, lanes<float>>;

// The exponents of float32 and float16 differ in bias by 112, and their fractions by 13 bits.
constexpr std::uint32_t bias_gap = 112 << 23;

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
#if defined(__AVX2__) && !defined(__AVX512F__)
    return (Floats)((Words)_mm256_cvtepu16_epi32((__m128i)halves) << 16);  // GCC would go by halves
#else
    return (Floats)(convert<std::uint32_t>(halves) << 16);
#endif
}

LUCID_INLINE Halves to_bfloat16(Floats x) {
    const Words bits = (Words)x, quiet_nan = (bits & 0x80000000) | 0x7fc00000;
    return convert<std::uint16_t>((x != x ? quiet_nan : bits + 0x7fff + (bits >> 16 & 1)) >> 16);
}

}  // namespace halves

// A step of `vector_loop<float>` over 16-bit floats, or a plain load of any other type.
template <class T, bool whole, class Stored>
LUCID_INLINE Vec<T> load_wide(Step<T, whole> at, const Stored* from) {
    if constexpr (std::is_enum_v<Stored>) {
        halves::Halves bits = {};
        std::memcpy(&bits, from + at.index, whole ? sizeof bits : at.count * sizeof(Half));
        constexpr bool bfloat = std::is_same_v<Stored, BFloat16>;
        return bfloat ? halves::from_bfloat16(bits) : halves::from_float16(bits);
    } else {
        return at.load(from);
    }
}

// Contiguous runs, on this thread.
void widen(float* to, const Half* from, Index count, bool bfloat);
void narrow(Half* to, const float* from, Index count, bool bfloat);

// Whole arrays, on the thread pool. The result keeps the layout of a dense `x`.
Array<float> widened(In<Half> x, bool bfloat);
Array<Half> narrowed(In<float> x, bool bfloat);

// As `map_runs`, for one or two inputs: `run` meets float32 blocks that stay in the cache.
Array<Half> map_halves(std::initializer_list<In<Half>> inputs, bool bfloat,
                       Callback<float*, const float* const*, Index> run);

}  // namespace lucid
