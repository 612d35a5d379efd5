// The vector type. Operators, comparisons and `mask ? a : b` act on every lane, a number in an
// expression is repeated across lanes, and a * b + c becomes a fused multiply-add where one exists.
#pragma once

#if defined(__AVX2__)
#include <immintrin.h>
#elif defined(__SSE2__)
#include <emmintrin.h>
#elif defined(__ARM_NEON)
#include <arm_neon.h>
#endif

#include <cmath>
#include <cstring>
#include <limits>
#include <type_traits>
#include <utility>

#include "abi.h"

#define LUCID_INLINE [[gnu::always_inline]] inline
// Put before a short loop of fixed length, so that the arrays it indexes stay in registers.
#define LUCID_UNROLL _Pragma("GCC unroll 32")

namespace lucid {

#if defined(__AVX512F__)
constexpr int vector_bytes = 64, vector_registers = 32;
#elif defined(__AVX2__)
constexpr int vector_bytes = 32, vector_registers = 16;
#elif defined(__aarch64__)
constexpr int vector_bytes = 16, vector_registers = 32;
#else
constexpr int vector_bytes = 16, vector_registers = 16;
#endif

template <class T>
constexpr int lanes = vector_bytes / sizeof(T);

template <class T, int count>
struct VectorOf {
    typedef T type __attribute__((vector_size(count * sizeof(T))));
};
template <class T, int count = lanes<T>>
using Vec = typename VectorOf<T, count>::type;

template <class V>
concept Vector = !std::is_class_v<V> && !std::is_pointer_v<V> && requires(V v) { v[0]; };
template <class V>
using Element = std::remove_cvref_t<decltype(std::declval<V>()[0])>;
// The signed integer as wide as T, and what comparing two Vec<T> gives: all bits set where true.
template <class T>
using Bits = std::conditional_t<sizeof(T) == 4, std::int32_t, std::int64_t>;
template <class T>
using Mask = Vec<Bits<T>>;

template <class T>
constexpr T infinity = std::numeric_limits<T>::infinity();
template <class T>
constexpr T not_a_number = std::numeric_limits<T>::quiet_NaN();

template <class T>
LUCID_INLINE Vec<T> splat(T value) {
    return value - Vec<T>{};
}

// 0, 1, 2, ...
template <class T>
LUCID_INLINE Vec<T> iota() {
    return []<int... i>(std::integer_sequence<int, i...>) {
        return Vec<T>{T(i)...};
    }(std::make_integer_sequence<int, lanes<T>>());
}

// True in the first `count` lanes.
template <class T>
LUCID_INLINE Mask<T> first_lanes(Index count) {
    return iota<Bits<T>>() < Bits<T>(count);
}

// Converts each lane's value. A C-style cast between vectors keeps the bits instead.
template <class T, Vector V>
LUCID_INLINE auto convert(V v) {
    return __builtin_convertvector(v, Vec<T, sizeof(V) / sizeof(Element<V>)>);
}

// Loads and stores need no alignment.
template <class T>
LUCID_INLINE Vec<T> load(const T* from) {
    Vec<T> v;
    std::memcpy(&v, from, sizeof v);
    return v;
}

template <class T>
LUCID_INLINE void store(T* to, Vec<T> v) {
    std::memcpy(to, &v, sizeof v);
}

// These two touch only the first `count` elements, from 0 to lanes<T>. T has 4 or 8 bytes.
template <class T>
LUCID_INLINE Vec<T> load(const T* from, Index count, std::type_identity_t<T> fill = 0) {
    static_assert(sizeof(T) == 4 || sizeof(T) == 8);
#if defined(__AVX512F__) && !defined(LUCID_SANITIZE)
    const __mmask16 words = __mmask16((1u << (count * (sizeof(T) / 4))) - 1);
    return (Vec<T>)_mm512_mask_loadu_ps((__m512)splat(fill), words, from);
#elif defined(__AVX2__) && !defined(LUCID_SANITIZE)
    const Mask<T> mask = first_lanes<T>(count);
    const auto v = (Vec<T>)_mm256_maskload_ps(reinterpret_cast<const float*>(from), (__m256i)mask);
    return mask ? v : splat(fill);
#else
    if (count == lanes<T>) return load(from);
    Vec<T> v = splat(fill);
    for (int i = 0; i < lanes<T> - 1; ++i) {
        if (i < count) v[i] = from[i];
    }
    return v;
#endif
}

template <class T>
LUCID_INLINE void store(T* to, Vec<T> v, Index count) {
    static_assert(sizeof(T) == 4 || sizeof(T) == 8);
#if defined(__AVX512F__) && !defined(LUCID_SANITIZE)
    _mm512_mask_storeu_ps(to, __mmask16((1u << (count * (sizeof(T) / 4))) - 1), (__m512)v);
#elif defined(__AVX2__) && !defined(LUCID_SANITIZE)
    _mm256_maskstore_ps(reinterpret_cast<float*>(to), (__m256i)first_lanes<T>(count), (__m256)v);
#else
    if (count == lanes<T>) return store(to, v);
    for (int i = 0; i < lanes<T> - 1; ++i) {
        if (i < count) to[i] = v[i];
    }
#endif
}

// One step of `vector_loop`: `count` elements from position `index` of any array.
template <class T, bool whole>
struct Step {
    Index index, count;

    template <class U>
    LUCID_INLINE Vec<U> load(const U* array, std::type_identity_t<U> fill = 0) const {
        return whole ? lucid::load(array + index) : lucid::load(array + index, count, fill);
    }
    template <class U>
    LUCID_INLINE void store(U* array, Vec<U> v) const {
        whole ? lucid::store(array + index, v) : lucid::store(array + index, v, count);
    }
    // `v`, with `fill` in the lanes past the end.
    LUCID_INLINE Vec<T> keep(Vec<T> v, T fill = 0) const {
        return whole ? v : first_lanes<T>(count) ? v : splat(fill);
    }
};

// vector_loop<T>(n, [&](auto at) { at.store(y, at.load(x) * 2); }) covers n elements, tail and all.
template <class T, class Body>
[[gnu::flatten]] LUCID_INLINE void vector_loop(Index count, Body body) {
    Index i = 0;
    for (; i + lanes<T> <= count; i += lanes<T>) body(Step<T, true>{i, lanes<T>});
    if (i < count) body(Step<T, false>{i, count - i});
}

// Makes the next sum see this product rounded, by keeping it out of a fused multiply-add.
template <class V>
LUCID_INLINE V unfused(V product) {
    asm("" : "+m"(product));
    return product;
}

// The fast pair gives `b` if either is NaN. The other pair gives NaN, as NumPy's does.
template <Vector V>
LUCID_INLINE V max(V a, V b) {
    return a > b ? a : b;
}
template <Vector V>
LUCID_INLINE V min(V a, V b) {
    return a < b ? a : b;
}
template <Vector V>
LUCID_INLINE V maximum(V a, V b) {
    return a != a ? a : max(a, b);
}
template <Vector V>
LUCID_INLINE V minimum(V a, V b) {
    return a != a ? a : min(a, b);
}

template <Vector V>
LUCID_INLINE V copysign(V magnitude, V sign) {
    using M = Mask<Element<V>>;
    const M sign_bit = (M)splat(Element<V>(-0.0));
    return (V)(((M)magnitude & ~sign_bit) | ((M)sign & sign_bit));
}

template <Vector V>
LUCID_INLINE V abs(V v) {
    return copysign(v, V{});
}

template <Vector V>
LUCID_INLINE V sqrt(V v) {
    [[maybe_unused]] constexpr bool single = sizeof(Element<V>) == 4;
#if defined(__AVX512F__)
    return single ? (V)_mm512_maskz_sqrt_ps(0xffff, (__m512)v)
                  : (V)_mm512_maskz_sqrt_pd(0xff, (__m512d)v);
#elif defined(__AVX2__)
    return single ? (V)_mm256_sqrt_ps((__m256)v) : (V)_mm256_sqrt_pd((__m256d)v);
#elif defined(__SSE2__)
    return single ? (V)_mm_sqrt_ps((__m128)v) : (V)_mm_sqrt_pd((__m128d)v);
#elif defined(__aarch64__)
    return single ? (V)vsqrtq_f32((float32x4_t)v) : (V)vsqrtq_f64((float64x2_t)v);
#else
    for (int i = 0; i < lanes<Element<V>>; ++i) v[i] = std::sqrt(v[i]);
    return v;
#endif
}

// Lane i of the result is lane source(i) of a and b laid end to end.
template <auto source, Vector V>
LUCID_INLINE V shuffle(V a, V b) {
    return [&]<int... i>(std::integer_sequence<int, i...>) {
#if defined(__clang__)
        return __builtin_shufflevector(a, b, source(i)...);
#else
        return __builtin_shuffle(a, b, Mask<Element<V>>{source(i)...});
#endif
    }(std::make_integer_sequence<int, lanes<Element<V>>>());
}

template <int distance>
constexpr int partner_lane(int i) {
    return i ^ distance;
}

// Combines all lanes pairwise.
template <Vector V, class Combine, int distance = lanes<Element<V>> / 2>
LUCID_INLINE Element<V> reduce(V v, Combine combine) {
    if constexpr (distance == 0) {
        return v[0];
    } else {
        const V halved = combine(v, shuffle<partner_lane<distance>>(v, v));
        return reduce<V, Combine, distance / 2>(halved, combine);
    }
}

template <Vector V>
LUCID_INLINE Element<V> reduce_sum(V v) {
    return reduce(v, [](V a, V b) { return a + b; });
}
// NaN if any lane is.
template <Vector V>
LUCID_INLINE Element<V> reduce_max(V v) {
    return reduce(v, [](V a, V b) { return maximum(a, b); });
}
template <Vector M>
LUCID_INLINE bool any(M mask) {
    return reduce(mask, [](M a, M b) { return a | b; }) != 0;
}

template <int count, int half>
constexpr int interleaved_lane(int i) {
    return i / 2 + (i % 2) * count + half * count / 2;
}

// Transposes a square block held in registers, by interleaving its two halves log2(lanes) times.
template <Vector V, int count>
LUCID_INLINE void transpose(V (&rows)[count]) {
    static_assert(count == lanes<Element<V>>);
    LUCID_UNROLL
    for (int round = 0; round < __builtin_ctz(count); ++round) {
        V mixed[count];
        LUCID_UNROLL
        for (int i = 0; i < count / 2; ++i) {
            mixed[2 * i] = shuffle<interleaved_lane<count, 0>>(rows[i], rows[i + count / 2]);
            mixed[2 * i + 1] = shuffle<interleaved_lane<count, 1>>(rows[i], rows[i + count / 2]);
        }
        LUCID_UNROLL
        for (int i = 0; i < count; ++i) rows[i] = mixed[i];
    }
}

}  // namespace lucid
