// The functions that are too long to inline. Each polynomial interpolates at Chebyshev's nodes.
#include "core/vmath.h"

namespace lucid {
namespace {

using Words = Vec<std::uint64_t>;

constexpr double ln2_high = 0x1.62e42feep-1, ln2_low = 0x1.a39ef35793c76p-33;
constexpr double rounder = 0x1.8p52;  // adding it leaves a whole number in the low bits

// 2^n, for a whole n in the range of normal numbers.
LUCID_INLINE Doubles two_to(Doubles n) { return (Doubles)((Words)(n + (rounder + 1023)) << 52); }
LUCID_INLINE Floats two_to(Floats n) {
    return (Floats)((Vec<std::uint32_t>)(n + (0x1.8p23f + 127)) << 23);
}

// x 2^n. Two steps reach the subnormal numbers and infinity.
template <Vector V>
LUCID_INLINE V times_two_to(V x, V n) {
    constexpr Element<V> shift = 1.5 / std::numeric_limits<Element<V>>::epsilon();
    const V half = (n * 0.5f + shift) - shift;
    return x * two_to(half) * two_to(n - half);
}

// These take |r| up to half of log(2).
LUCID_INLINE Doubles exp_less_one(Doubles r) {
    static constexpr double terms[] = {0.5,
                                       0.1666666666666667,
                                       0.04166666666666667,
                                       0.00833333333332612,
                                       0.0013888888888883737,
                                       0.00019841269874873975,
                                       2.480158732558584e-05,
                                       2.755725533255441e-06,
                                       2.7557273594799413e-07,
                                       2.510524515390137e-08,
                                       2.091470706961253e-09};
    return r * r * polynomial(r, terms) + r;
}
LUCID_INLINE Floats exp_less_one(Floats r) {
    return r * polynomial(r, 1.0f, 0.5f, 1.0f / 6, 1.0f / 24, 1.0f / 120, 1.0f / 720, 1.0f / 5040);
}

// exp(x) = 2^n (1 + fraction).
struct SplitExp {
    Doubles n, fraction;

    LUCID_INLINE explicit SplitExp(Doubles x) : n((x * 1.4426950408889634 + rounder) - rounder) {
        fraction = exp_less_one(x - n * ln2_high - n * ln2_low);
    }
};

// exp(x) - 1 for |x| below 708.
LUCID_INLINE Doubles bounded_expm1(Doubles x) {
    const SplitExp e(x);
    const Doubles scale = two_to(e.n);
    return e.fraction * scale + (scale - 1);
}

}  // namespace

Doubles exp(Doubles x) {
    if (!any(abs(x) > 708)) [[likely]] {
        const SplitExp e(x);
        return (e.fraction + 1) * two_to(e.n);
    }
    // Lanes that vanish are computed as exp(0), because underflow is slow on some processors.
    const auto vanishes = x < -746;
    const SplitExp e(vanishes ? Doubles{} : min(splat(710.0), x));
    return vanishes ? Doubles{} : times_two_to(e.fraction + 1, e.n);
}

Doubles expm1(Doubles x) {
    const Doubles y = copysign(bounded_expm1(max(splat(-40.0), min(splat(700.0), x))), x);
    const auto large = x > 700;
    return any(large) ? (large ? exp(x) : y) : y;
}

Doubles log(Doubles x) {
    // x = 2^n (1 + f), with 1 + f between sqrt(1/2) and sqrt(2), whose logarithm is 2 atanh(s).
    static constexpr double terms[] = {
        0.666666666666667,   0.3999999999989945,  0.28571428626001427, 0.22222211130560726,
        0.18182889433757518, 0.15331711346672916, 0.14616576421645303};
    const auto subnormal = x < std::numeric_limits<double>::min();
    const Words bits = (Words)abs(subnormal ? x * 0x1p54 : x);
    const Words biased = (bits + ((Words)splat(1.0) - (Words)splat(0.7071067811865476))) >> 52;
    const Doubles f = (Doubles)(bits - ((biased - 1023) << 52)) - 1;
    const Doubles bias = subnormal ? splat(rounder + 1023 + 54) : splat(rounder + 1023);
    const Doubles n = (Doubles)(biased + (Words)splat(rounder)) - bias;
    const Doubles s = f / (f + 2), square = s * s;
    const Doubles rest = s * (f - square * polynomial(square, terms));  // since 2 s = f - s f
    const Doubles y = n * ln2_high + (f - (rest - n * ln2_low));
    const Doubles at_or_below_zero =
        x == 0 ? splat(-infinity<double>) : splat(not_a_number<double>);
    return x > 0 ? (x == infinity<double> ? x : y) : at_or_below_zero;
}

Doubles log1p(Doubles x) {
    const Doubles u = x + 1, lost = (x - (u - 1)) / u;
    return copysign(log(u) + (lost == lost ? lost : Doubles{}), x);
}

Doubles tanh(Doubles x) {
    const Doubles t = bounded_expm1(2 * min(splat(20.0), abs(x)));
    return copysign(t / (t + 2), x);
}

Doubles scaled_erfc(Doubles a) {
    static constexpr double terms[] = {
        0.27399891525012277,     0.488274364540441,      0.7732087022652305,
        1.0817076626264719,      1.323406351513297,      1.3920874979191609,
        1.2221042384572864,      0.8438417069166835,     0.3911715654032005,
        0.03596273359054929,     -0.11649356198022649,   -0.0905281309822312,
        -0.00372141037131192,    0.03862655768496345,    0.01921989770478513,
        -0.011661231648285511,   -0.013821876676093036,  0.002436023020914337,
        0.008028528348425582,    4.1708708268389895e-05, -0.004001769918792037,
        -0.00037866305471039073, 0.0012641764442609695,  0.00016659814254907991};
    const Doubles t = 4 / (a + 4);
    const Doubles centred = a < 4 ? (4 - a) * t / 8 : t - 0.5;
    return t * polynomial(centred, terms);
}

Doubles erf(Doubles x) {
    static constexpr double terms[] = {
        1.1283791670955126,      -0.37612638903183543,   0.11283791670945006,
        -0.02686617064323777,    0.0052239776071164225,  -0.0008548325975389692,
        0.00012055294904839707,  -1.492473690741966e-05, 1.644742470331736e-06,
        -1.6208483801871697e-07, 1.3720064546777646e-08, -7.795898827002071e-10};
    const Doubles near = x * polynomial(x * x, terms), a = min(splat(6.0), abs(x));
    const auto far = a > 1;
    return any(far) ? (far ? copysign(1 - exp(-a * a) * scaled_erfc(a), x) : near) : near;
}

template <Vector V>
V exp2(V x) {
    using T = Element<V>;
    constexpr T reach = sizeof(T) == 4 ? 160 : 1100,
                shift = 1.5 / std::numeric_limits<T>::epsilon();
    const V bounded = max(splat(-reach), min(splat(reach), x)), n = (bounded + shift) - shift;
    return times_two_to(exp_less_one((bounded - n) * T(0.6931471805599453)) + 1, n);
}

template <Vector V>
V exp_of_square(V x, Element<V> sign) {
    using T = Element<V>;
    // The square of the leading half of the digits is exact.
    constexpr Bits<T> dropped = Bits<T>(1) << (sizeof(T) == 4 ? 12 : 27);
    const V a = min(splat<T>(sizeof(T) == 4 ? 11 : 28), abs(x)), lead = (V)((Mask<T>)a & -dropped);
    const V rest = sign * (a - lead) * (a + lead);
    return exp(sign * lead * lead) *
           polynomial(rest, 1, 1, T(0.5), T(1) / 6, T(1) / 24, T(1) / 120);
}

template <Vector V>
V erfc(V x) {
    using T = Element<V>;
    const V tail = exp_of_square(x, -1) * scaled_erfc(abs(x));
    constexpr T tiny = sizeof(T) == 4 ? 1e-3 : 1e-6;
    return abs(x) < tiny ? 1 - x * T(1.1283791670955126) : x < 0 ? 2 - tail : tail;
}

template Floats exp2(Floats);
template Doubles exp2(Doubles);
template Floats exp_of_square(Floats, float);
template Doubles exp_of_square(Doubles, double);
template Floats erfc(Floats);
template Doubles erfc(Doubles);

}  // namespace lucid
