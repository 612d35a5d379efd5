// Special functions. Most are computed in double for either dtype.
#include "core/kernel.h"
#include "kernels/elementwise/angles.h"

namespace lucid {
namespace {

constexpr double pi = 3.141592653589793, root_pi = 1.772453850905516, root_two = 1.4142135623730951;
// The Bernoulli numbers B2, B4, ..., B16.
constexpr double bernoulli[] = {1.0 / 6,  -1.0 / 30,     1.0 / 42, -1.0 / 30,
                                5.0 / 66, -691.0 / 2730, 7.0 / 6,  -3617.0 / 510};
// From here up, the gamma family's asymptotic series are exact.
constexpr int far = 12;

// Applies a function of Doubles to vectors of either type.
template <class F, Vector... V>
LUCID_INLINE auto in_double(F f, V... x) {
    if constexpr ((std::is_same_v<V, Doubles> && ...)) {
        return f(x...);
    } else {
        using Half = Vec<float, lanes<double>>;
        struct Halves {
            Half of[2];
        };
        Halves y;
        LUCID_UNROLL
        for (int k = 0; k < 2; ++k)
            y.of[k] = convert<float>(f(convert<double>(__builtin_bit_cast(Halves, x).of[k])...));
        return __builtin_bit_cast(Floats, y);
    }
}

Mask<double> is_pole(Doubles x) { return (x <= 0) & (x == rounded(x)); }

Doubles erfcx(Doubles x) {
    const Doubles y = scaled_erfc(abs(x));
    return any(x < 0) ? (x < 0 ? 2 * exp_of_square(x, 1.0) - y : y) : y;
}

Doubles log_ndtr(Doubles x) {
    const Doubles half = scaled_erfc(abs(x) / root_two) / 2, power = -x / 2 * x;
    const Doubles tail = half * exp(x < 0 ? Doubles{} : power);
    // One logarithm serves both sides. On the right, what rounding takes from 1 - tail is put back.
    const Doubles rest = 1 - tail, y = log(x < 0 ? half : rest);
    return x < 0 ? y + power : y - (tail - (1 - rest)) / rest;
}

// Solves erfc(x) = rest for a small `rest`, by Halley's method on its logarithm.
Doubles erfc_root(Doubles rest) {
    const Doubles goal = log(rest), reach = -goal - 0.6931471805599453;
    Doubles x = sqrt(reach - log(reach + 1) / 3);
    for (int round = 0; round < 3; ++round) {
        const Doubles scaled = scaled_erfc(x), slope = -2 / (root_pi * scaled);
        const Doubles step = (log(scaled) - x * x - goal) / slope;
        x -= step / (1 + step * (x + slope / 2));
    }
    return x;
}

// Solves erf(x) = value. Near 1 and -1, the digits are in `rest`, which is 1 - |value|.
template <Vector V>
V erf_root(V value, V rest) {
    using T = Element<V>;
    const V w = -log(rest * (2 - rest)) - T(3.125);
    V x;
    if constexpr (sizeof(T) == 4) {
        static constexpr float terms[] = {1.6536546f,      0.24015819f,   -0.006033683f,
                                          -0.0007406987f,  0.0001867594f, -1.388702e-05f,
                                          -1.3799743e-06f, 4.256628e-07f, -2.5652877e-08f,
                                          -4.6076467e-09f, 6.983681e-10f};
        x = value * polynomial(w, terms);
    } else {
        static constexpr double terms[] = {
            1.6536545626831027,      0.2401581824255883,     -0.00603367087142785,
            -0.000740702534154477,   0.00018673420802464837, -1.3882523394405316e-05,
            -1.3654691850603575e-06, 4.234788173782339e-07,  -2.9070382262927266e-08,
            -4.11266082002324e-09,   1.0512181539804126e-09, -5.414287198084716e-11,
            -1.2976885526532075e-11, 2.6304834740560442e-12, -8.118399443074354e-14,
            -4.001237735091897e-14,  6.596407712420834e-15,  -4.028215432766037e-17,
            -1.3016928016796447e-16, 1.557432024623315e-17,  1.1500222520662541e-18,
            -3.499604435475374e-19,  -1.113483769832726e-21, 3.2407044593798208e-21};
        x = value * polynomial(w, terms);
    }
    x = rest == 0 ? value * infinity<T> : x;
    const auto tail = (w > T(3.125)) & (rest > 0);
    return any(tail) ? (tail ? copysign(in_double(erfc_root, rest), value) : x) : x;
}

Doubles lgamma_of_positive(Doubles x) {
    // Whole steps lead to 2 + z, with |z| up to a half. Further out, Stirling's series serves.
    static constexpr double terms[] = {
        0.42278433509846713,    0.3224670334241132,      -0.06735230105319563,
        0.02058080842778338,    -0.007385551028935545,   0.002890510330865901,
        -0.0011927539009983087, 0.0005096695196526673,   -0.00022315497746292723,
        9.945761692157133e-05,  -4.4923727564247656e-05, 2.0506019701747622e-05,
        -9.456288515101718e-06, 4.382854538384657e-06,   -1.974310688842108e-06,
        9.242852225162518e-07,  -5.811277768921232e-07,  2.747539005190725e-07};
    const auto is_far = x >= far;
    const Doubles steps = rounded(x), z = x - steps;
    Doubles product = (is_far | (steps == 1)) ? x : steps == 0 ? x * (x + 1) : splat(1.0);
    for (int k = 2; k < far && any(~is_far & (steps > k)); ++k)
        product *= (~is_far & (steps > k)) ? z + k : splat(1.0);
    const Doubles logarithm = log(product);
    const Doubles near = z * polynomial(z, terms) + (steps < 2 ? -logarithm : logarithm);
    if (!any(is_far)) return near;
    const Doubles inverse = 1 / x;
    Doubles series = {};
    LUCID_UNROLL
    for (int j = 7; j >= 0; --j)
        series = series * (inverse * inverse) + bernoulli[j] / ((2 * j + 1) * (2 * j + 2));
    return is_far ? (x - 0.5) * (logarithm - 1) + (0.4189385332046727 + series * inverse) : near;
}

Doubles lgamma(Doubles x) {
    const Doubles y = lgamma_of_positive(abs(x));
    if (!any(x < 0)) return y;
    const Doubles sine = abs(Angle(pi * (x - rounded(x))).sine(0));
    const Doubles reflected = log(pi / abs(x)) - log(sine) - y;
    const Doubles negative = x > -0x1p-60 ? y : is_pole(x) ? splat(infinity<double>) : reflected;
    return x < 0 ? negative : y;
}

Doubles digamma(Doubles x) {
    const Doubles positive = x < 0 ? 1 - x : x;
    const Doubles shifted = positive < far ? positive + far : positive, inverse = 1 / shifted;
    Doubles series = {};
    LUCID_UNROLL
    for (int j = 7; j >= 0; --j)
        series = (series + bernoulli[j] / (2 * j + 2)) * (inverse * inverse);
    // The reciprocals of the steps up to `shifted` are added as fractions, with one division.
    Doubles above = splat(1.0), below = positive;
    LUCID_UNROLL
    for (int k = 1; k < far; ++k) above = above * (positive + k) + below, below *= positive + k;
    Doubles y = log(shifted) - inverse / 2 - series - (positive < far ? above / below : Doubles{});
    if (!any(x < 0)) return y;
    const Angle angle(pi * (x - rounded(x)));
    const Doubles reflected = y - pi * angle.sine(1) / angle.sine(0);
    return x < 0 ? (is_pole(x) ? splat(not_a_number<double>) : reflected) : y;
}

// Hurwitz's zeta function, given power(q) = q^-s. After the first terms comes Euler and Maclaurin's
// formula. For a negative q, the terms below zero are the difference of two more such sums.
template <class Power>
Doubles zeta(Doubles s, Doubles q, Power power) {
    const auto of_positive = [&](Doubles start) __attribute__((noinline)) {
        const Doubles end = start + far, last = power(end), inverse = 1 / end;
        Doubles total = last / 2, term = s * last * inverse / 2;
        const Doubles integral = end == infinity<double> ? Doubles{} : last * end / (s - 1);
        for (int j = 1; j <= 8; ++j) {
            total += bernoulli[j - 1] * term;
            const Doubles ratio = (s + (2 * j - 1)) * inverse * (s + 2 * j) * inverse;
            term *= ratio * (1.0 / ((2 * j + 1) * (2 * j + 2)));
        }
        total += integral;
        for (int k = far - 1; k >= 0; --k) total += power(start + k);
        return total;
    };
    const Doubles fraction = q - rounded_down(q);
    Doubles y = of_positive(q < 0 ? fraction : q);
    if (any(q < 0))
        y = q < 0 ? y + power(splat(-1.0)) * (of_positive(1 - fraction) - of_positive(1 - q)) : y;
    return s < 1                     ? splat(not_a_number<double>)
           : ((s == 1) | is_pole(q)) ? splat(infinity<double>)
                                     : y;
}

// The kernels that compute in double share this one loop.
template <class T>
Result map_in_double(Callback<Doubles&> f, const In<T>& array) {
    const auto wide = [f](Doubles x) { return f(x), x; };
    return map([wide](Vec<T> x) { return in_double(wide, x); }, array);
}

template <class T>
Result special_function(std::string_view name, In<T> array) {
    using V = Vec<T>;
    V (*f)(V) = nullptr;
    if (name == "erfc") f = erfc<V>;
    if (name == "erfinv") f = [](V y) { return erf_root(y, 1 - abs(y)); };
    if (name == "ndtri")
        f = [](V p) { return erf_root(2 * p - 1, 2 * min(p, 1 - p)) * T(root_two); };
    if (name == "erfcx") f = [](V x) { return in_double(erfcx, x); };
    if (name == "log_ndtr") f = [](V x) { return in_double(log_ndtr, x); };
    if (name == "lgamma") f = [](V x) { return in_double(lgamma, x); };
    if (!f) return decline;
    return map(f, array);
}

template <class T>
Result polygamma(int order, In<T> array) {
    if (order < 0 || order > 100) return decline;
    double factor = -1;
    for (int k = 1; k <= order; ++k) factor *= -k;
    const auto power = [order](Doubles q) {
        Doubles y = splat(1.0), square = 1 / q;
        for (int bits = order + 1; bits; bits >>= 1, square *= square)
            y *= bits & 1 ? square : splat(1.0);
        return y;
    };
    return map_in_double<T>(
        [&](Doubles& x) { x = order ? factor * zeta(splat(order + 1.0), x, power) : digamma(x); },
        array);
}

Doubles any_zeta(Doubles s, Doubles q) {
    return zeta(s, q, [s](Doubles base) {
        return each_lane(base, s, [](double a, double b) { return std::pow(a, -b); });
    });
}

template <class T>
Result hurwitz_zeta(In<T> first, In<T> second) {
    if (Dims shape = first.shape; !broadcast_shapes(shape, second.shape)) return decline;
    Vec<T> (*f)(Vec<T>, Vec<T>) = [](Vec<T> s, Vec<T> q) { return in_double(any_zeta, s, q); };
    return map(f, first, second);
}

// The modified Bessel function of the first kind: by its power series, or far out its asymptotic
// one.
class BesselI {
  public:
    BesselI(int order, bool scaled) : order_(order), scaled_(scaled) {
        power_[0] = asymptotic_[0] = 1;
        for (int k = 1; k <= order; ++k) power_[0] /= k;
        for (int k = 1; k < 48; ++k) power_[k] = power_[k - 1] / (k * (k + order));
        for (int k = 1; k < 20; ++k) {
            const int odd = 2 * k - 1;
            asymptotic_[k] = asymptotic_[k - 1] * (odd * odd - 4 * order * order) / (8 * k);
        }
    }

    void operator()(Doubles& x) const {
        const Doubles a = abs(x), step = a * a / 4, square = step * step;
        Doubles even = {}, odd = {};
        for (int k = any(a > 6) ? 46 : 22; k >= 0; k -= 2)
            even = even * square + power_[k], odd = odd * square + power_[k + 1];
        Doubles y = even + odd * step;
        for (int k = 0; k < order_; ++k) y *= a / 2;
        if (scaled_) y *= exp(-a);
        if (const auto is_far = a > 25; any(is_far)) {
            Doubles series = polynomial(1 / a, asymptotic_) / sqrt(2 * pi * a);
            const Doubles root = scaled_ ? splat(1.0) : exp(a / 2);
            y = is_far ? (root == infinity<double> ? root : series * root * root) : y;
        }
        x = order_ % 2 ? copysign(y, x) : y;
    }

  private:
    int order_;
    bool scaled_;
    double power_[48], asymptotic_[20];
};

template <class T>
Result bessel_i(int order, bool scaled, In<T> array) {
    if (order < 0 || order > 100) return decline;
    return map_in_double<T>(BesselI(order, scaled), array);
}

LUCID_KERNEL(special_function, special_function<float>, special_function<double>);
LUCID_KERNEL(polygamma, polygamma<float>, polygamma<double>);
LUCID_KERNEL(hurwitz_zeta, hurwitz_zeta<float>, hurwitz_zeta<double>);
LUCID_KERNEL(bessel_i, bessel_i<float>, bessel_i<double>);

}  // namespace
}  // namespace lucid
