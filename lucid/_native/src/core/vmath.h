// Elementary functions on vectors, with the usual results for NaN, infinities and zeros.
// They are within 4 units in the last place.
#pragma once

#include "core/simd.h"

namespace lucid {

using Floats = Vec<float>;
using Doubles = Vec<double>;

// c0 + c1 x + c2 x² + ...
template <Vector V, class... Rest>
LUCID_INLINE V polynomial(V x, Element<V> c0, Rest... rest) {
    if constexpr (sizeof...(rest) == 0) {
        return splat(c0);
    } else {
        return polynomial(x, rest...) * x + c0;
    }
}

// The same for a long list, as two chains of steps that do not wait for each other.
template <Vector V, int count>
LUCID_INLINE V polynomial(V x, const Element<V> (&c)[count]) {
    const V square = x * x;
    V sums[2];
    sums[(count - 1) % 2] = splat(c[count - 1]), sums[count % 2] = splat(c[count - 2]);
    LUCID_UNROLL
    for (int k = count - 3; k >= 0; --k) sums[k % 2] = sums[k % 2] * square + c[k];
    return sums[1] * x + sums[0];
}

namespace detail {

constexpr float ln2_high = 0.693359375f, ln2_low = -2.12194440e-4f;

// exp(x) = 2^n (1 + fraction), for |x| up to a few hundred.
struct SplitExp {
    Floats n, fraction;
    Mask<float> whole_n;

    LUCID_INLINE explicit SplitExp(Floats x) {
        constexpr float rounder = 12582912.0f;  // adding 1.5 * 2^23 rounds to a whole number
        const Floats shifted = x * 1.44269504f + rounder;
        n = shifted - rounder;
        whole_n = (Mask<float>)shifted - (Mask<float>)splat(rounder);
        const Floats r = x - n * ln2_high - n * ln2_low;
        const Floats p =
            polynomial(r, 0.5f, 0.166665429f, 0.0416662816f, 0.00836660173f, 0.00139464786f);
        fraction = r * r * p + r;
    }
};

LUCID_INLINE Floats power_of_two(Mask<float> n) {
    return (Floats)(((Vec<std::uint32_t>)n + 127) << 23);
}

// exp(x) - 1 for |x| below 87.
LUCID_INLINE Floats bounded_expm1(Floats x) {
    const SplitExp e(x);
    const Floats scale = power_of_two(e.whole_n);
    return e.fraction * scale + (scale - 1.0f);
}

}  // namespace detail

LUCID_INLINE Floats exp(Floats x) {
    // Lanes that vanish are computed as exp(0), because underflow is slow on some processors.
    const auto vanishes = x < -104.0f;
    const detail::SplitExp e(vanishes ? Floats{} : min(splat(89.0f), x));
#if defined(__AVX512F__)
    const Floats y = _mm512_maskz_scalef_ps(0xffff, e.fraction + 1.0f, e.n);
#else
    const auto half = e.whole_n >> 1;  // two steps reach the subnormal numbers and infinity
    const Floats y =
        (e.fraction + 1.0f) * detail::power_of_two(half) * detail::power_of_two(e.whole_n - half);
#endif
    return vanishes ? Floats{} : y;
}

LUCID_INLINE Floats expm1(Floats x) {
    const Floats y = copysign(detail::bounded_expm1(max(splat(-20.0f), min(splat(80.0f), x))), x);
    const auto large = x > 80.0f;
    return any(large) ? (large ? exp(x) : y) : y;
}

LUCID_INLINE Floats log(Floats x) {
    using Ints = Mask<float>;
    // x = 2^n m, with m between sqrt(1/2) and sqrt(2), and log(m) = 2 atanh((m - 1) / (m + 1)).
    const auto subnormal = x < std::numeric_limits<float>::min();
    const Ints bits = (Ints)abs(subnormal ? x * 0x1p23f : x);
    const Ints exponent = (bits - (Ints)splat(0.70710678f)) >> 23;
    const Floats m = (Floats)(bits - exponent * (1 << 23));
    const Floats n = convert<float>(subnormal ? exponent - 23 : exponent);
    const Floats s = (m - 1.0f) / (m + 1.0f), s2 = s * s;
    const Floats rest = s * s2 * polynomial(s2, 2.0f / 3, 2.0f / 5, 2.0f / 7, 2.0f / 9);
    const Floats y = n * detail::ln2_high + (2.0f * s + (rest + n * detail::ln2_low));
    const Floats at_or_below_zero =
        x == 0.0f ? splat(-infinity<float>) : splat(not_a_number<float>);
    return x > 0.0f ? (x == infinity<float> ? x : y) : at_or_below_zero;
}

LUCID_INLINE Floats log1p(Floats x) {
    const Floats u = x + 1.0f, lost = (x - (u - 1.0f)) / u;
    return copysign(log(u) + (lost == lost ? lost : Floats{}), x);
}

LUCID_INLINE Floats tanh(Floats x) {
    const Floats t = detail::bounded_expm1(2.0f * min(splat(10.0f), abs(x)));
    return copysign(t / (t + 2.0f), x);
}

LUCID_INLINE Floats erf(Floats x) {
    // The polynomial fits log(erfc(a)) / a.
    const Floats a = min(splat(4.0f), abs(x));
    const Floats slope =
        polynomial(a, -1.12837921f, -0.636616489f, -0.102814459f, 0.0193218496f, -0.000205896444f,
                   -0.00125162119f, 0.000380957809f, -4.07022717e-05f);
    return copysign(detail::bounded_expm1(a * slope), x);
}

// exp(a²) erfc(a), for a >= 0. It keeps the normal distribution's tail accurate.
LUCID_INLINE Floats scaled_erfc(Floats a) {
    const Floats t = 1.0f / (0.4f * a + 1.0f);
    return t * polynomial(t, 0.225675867f, 0.225669354f, 0.207846231f, 0.168518885f, 0.141511593f,
                          -0.00576520552f, 0.169261675f, -0.183005733f, 0.0502874586f);
}

// Applies a function of one number to each lane.
template <Vector V, class F>
LUCID_INLINE V each_lane(V v, F f) {
    for (int i = 0; i < lanes<Element<V>>; ++i) v[i] = f(v[i]);
    return v;
}

template <Vector V, class F>
LUCID_INLINE V each_lane(V a, V b, F f) {
    for (int i = 0; i < lanes<Element<V>>; ++i) a[i] = f(a[i], b[i]);
    return a;
}

Doubles exp(Doubles x);
Doubles expm1(Doubles x);
Doubles log(Doubles x);
Doubles log1p(Doubles x);
Doubles tanh(Doubles x);
Doubles erf(Doubles x);
Doubles scaled_erfc(Doubles a);

// These are compiled once, for Floats and Doubles.
template <Vector V>
V exp2(V x);
template <Vector V>
V erfc(V x);
// exp(sign x²), with no error from rounding the square.
template <Vector V>
V exp_of_square(V x, Element<V> sign);

// To the nearest whole number, and halves to the even one. From `whole` up, all numbers are so.
template <Vector V>
LUCID_INLINE V rounded(V x) {
    constexpr Element<V> whole = 1 / std::numeric_limits<Element<V>>::epsilon();
    return abs(x) < whole ? copysign((abs(x) + whole) - whole, x) : x;
}

template <Vector V>
LUCID_INLINE V rounded_down(V x) {
    const V near = rounded(x);
    return near > x ? near - 1 : near;
}

template <Vector V>
LUCID_INLINE V sigmoid(V x) {
    const V one = splat(Element<V>(1)), e = exp(-abs(x));
    return (x < 0 ? e : one) / (one + e);
}

}  // namespace lucid
