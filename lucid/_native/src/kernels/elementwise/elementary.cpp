// The less common elementary functions. They share one loop, which calls them a vector at a time.
#include "core/kernel.h"
#include "kernels/elementwise/angles.h"

namespace lucid {

double far_remainder(double angle, int& quarter_turns) {
    constexpr std::uint64_t base = 1 << 24;
    static constexpr std::uint32_t two_over_pi[] = {
        0xa2f983, 0x6e4e44, 0x1529fc, 0x2757d1, 0xf534dd, 0xc0db62, 0x95993c, 0x439041, 0xfe5163,
        0xabdebb, 0xc561b7, 0x246e3a, 0x424dd2, 0xe00649, 0x2eea09, 0xd1921c, 0xfe1deb, 0x1cb129,
        0xa73ee8, 0x8235f5, 0x2ebb44, 0x84e99c, 0x7026b4, 0x5f7e41, 0x3991d6, 0x398353, 0x39f49c,
        0x845f8b, 0xbdf928, 0x3b1ff8, 0x97ffde, 0x05980f, 0xef2f11, 0x8b5a0a, 0x6d1f6d, 0x367ecf,
        0x27cb09, 0xb74f46, 0x3f669e, 0x5fea2d, 0x7527ba, 0xc7ebe5, 0xf17b3d, 0x0739f7, 0x8a5292,
        0xea6bfb, 0x5fb11f, 0x8d5d08, 0x560330, 0x46fc7b};
    if (!std::isfinite(angle)) return not_a_number<double>;
    // Long multiplication in base 2^24. Digit k of each factor stands for base^-(k + 1).
    int exponent = 0;
    std::frexp(angle, &exponent);
    const int whole = int(ceil_div(exponent, 24));
    std::uint64_t digits[4], product[8] = {};  // from the units of the product down
    double left = std::ldexp(std::abs(angle), -24 * whole);
    for (std::uint64_t& digit : digits) left *= base, left -= double(digit = std::uint64_t(left));
    for (int k = 7; k >= 0; --k) {
        for (int i = 0; i < 4; ++i) {
            if (const int j = whole + k - i - 2; j >= 0) product[k] += digits[i] * two_over_pi[j];
        }
        if (k > 0) product[k - 1] = product[k] / base;
    }
    const bool up = product[1] % base >= base / 2;
    double rest = 0;
    for (int k = 7; k > 0; --k)
        rest = (rest + double((up ? ~product[k] : product[k]) % base)) / base;
    quarter_turns = (angle < 0 ? -1 : 1) * int((product[0] + up) % 4) & 3;
    return rest * (up == (angle < 0) ? 1.5707963267948966 : -1.5707963267948966);
}

namespace {

constexpr double pi = 3.141592653589793, ln2 = 0.6931471805599453;

template <Vector V>
V tan(V x) {
    const Angle angle(x);
    return angle.sine(0) / angle.sine(1);
}

template <Vector V>
V atan2(V y, V x) {
    using T = Element<V>;
    const auto steep = abs(y) > abs(x);
    const V low = steep ? abs(x) : abs(y), high = steep ? abs(y) : abs(x);
    // Past an eighth of a half turn, the angle is measured from the diagonal.
    const auto middling = low * T(2.414213562373095) > high;
    const V shrink = high > 1 ? splat<T>(0.5) : splat<T>(1);
    const V ratio =
        (middling ? (low - high) * shrink : low) / (middling ? low * shrink + high * shrink : high);
    const V t = low == high ? V{} : ratio, square = t * t;
    V angle;
    if constexpr (sizeof(T) == 4) {
        angle = t + t * square *
                        polynomial(square, -0.3333333f, 0.1999954f, -0.14263946f, 0.107436314f,
                                   -0.06451597f);
    } else {
        static constexpr double terms[] = {
            -0.3333333333333333,  0.19999999999995513, -0.1428571428466518,  0.11111111015146714,
            -0.0909090457366906,  0.07692183087342026, -0.06664509989818043, 0.05858136251906135,
            -0.05085383488842775, 0.03922974453661068, -0.019174543572019538};
        angle = t + t * square * polynomial(square, terms);
    }
    angle += (middling | ((low == high) & (high > 0))) ? splat<T>(pi / 4) : V{};
    angle = steep ? T(pi / 2) - angle : angle;
    return copysign(copysign(splat<T>(1), x) < 0 ? T(pi) - angle : angle, y);
}

// (e^x - e^-x) / 2, or with `even` the sum.
template <Vector V, bool even>
V hyperbolic(V x) {
    const V a = abs(x), t = expm1(a), inverse = 1 / (t + 1);
    V y = even ? (t + 1 + inverse) / 2 : (t + t * inverse) / 2;
    if (const auto large = a > 80; any(large)) {
        const V root = exp(a / 2);
        y = large ? root / 2 * root : y;
    }
    return even ? y : copysign(y, x);
}

// Past this, 1 is lost beside the square.
constexpr float huge = 0x1p28f;

template <Vector V>
V asinh(V x) {
    const V a = abs(x), excess = a + a * a / (1 + sqrt(1 + a * a));
    const V doubling = a > huge ? splat<Element<V>>(ln2) : V{};
    return copysign(log1p(a > huge ? a - 1 : excess) + doubling, x);
}

template <Vector V>
V acosh(V x) {
    const V t = x - 1, excess = t + sqrt(t) * sqrt(t + 2);
    return log1p(x > huge ? t : excess) + (x > huge ? splat<Element<V>>(ln2) : V{});
}

// Results that are nearly whole come from libm, so that exact powers have exact logarithms.
template <Vector V, int base>
V logarithm(V x) {
    using T = Element<V>;
    const V y = log(x) * T(base == 2 ? 1.4426950408889634 : 0.4342944819032518);
    const auto doubtful = abs(y - rounded(y)) < abs(y) * (8 * std::numeric_limits<T>::epsilon());
    if (!any(doubtful)) return y;
    if (base == 2 && !any(doubtful & (exp2(rounded(y)) != x))) return doubtful ? rounded(y) : y;
    const auto exact = [](double v) { return T(base == 2 ? std::log2(v) : std::log10(v)); };
    return doubtful ? each_lane(x, exact) : y;
}

template <Vector V>
V hypot(V a, V b) {
    using T = Element<V>;
    constexpr T reach = sizeof(T) == 4 ? 1e18 : 1e150;
    const V size = abs(a) + abs(b), y = sqrt(a * a + b * b);
    const auto safe = (size < reach) & ((size > 1 / reach) | (size == 0));
    return any(~safe) ? (safe ? y : each_lane(a, b, [](T p, T q) { return std::hypot(p, q); })) : y;
}

template <Vector V>
V logaddexp(V a, V b) {
    return max(a, b) + log1p(exp(a == b ? V{} : -abs(a - b)));
}

template <Vector V>
V logaddexp2(V a, V b) {
    return a == b ? a + 1 : max(a, b) + log1p(exp2(-abs(a - b))) * Element<V>(1 / ln2);
}

template <Vector V>
V nextafter(V start, V towards) {
    using T = Element<V>;
    using Words = Vec<std::make_unsigned_t<Bits<T>>>;
    const Words bits = (Words)start;
    const V moved = (V)((towards > start) == (start > 0) ? bits + 1 : bits - 1);
    const V least = copysign(splat(std::numeric_limits<T>::denorm_min()), towards);
    const V unmoved = start == start ? towards : start;
    return ((start < towards) | (start > towards)) ? (start == 0 ? least : moved) : unmoved;
}

template <class T>
Result elementary(std::string_view name, In<T> array) {
    using V = Vec<T>;
    V (*f)(V) = nullptr;
    if (name == "exp2") f = exp2<V>;
    if (name == "log2") f = logarithm<V, 2>;
    if (name == "log10") f = logarithm<V, 10>;
    if (name == "tan") f = tan<V>;
    if (name == "arctan") f = [](V x) { return atan2(x, splat<T>(1)); };
    if (name == "arcsin") f = [](V x) { return atan2(x, sqrt((1 - x) * (1 + x))); };
    if (name == "arccos") f = [](V x) { return atan2(sqrt((1 - x) * (1 + x)), x); };
    if (name == "sinh") f = hyperbolic<V, false>;
    if (name == "cosh") f = hyperbolic<V, true>;
    if (name == "arcsinh") f = asinh<V>;
    if (name == "arccosh") f = acosh<V>;
    if (name == "arctanh")
        f = [](V x) { return copysign(log1p(2 * abs(x) / (1 - abs(x))) / 2, x); };
    if (!f) return decline;
    return map(f, array);
}

template <class T>
Result elementary_pair(std::string_view name, In<T> first, In<T> second) {
    using V = Vec<T>;
    V (*f)(V, V) = nullptr;
    if (name == "arctan2") f = atan2<V>;
    if (name == "hypot") f = hypot<V>;
    if (name == "logaddexp") f = logaddexp<V>;
    if (name == "logaddexp2") f = logaddexp2<V>;
    if (name == "nextafter") f = nextafter<V>;
#ifndef __MINGW32__  // whose `pow` is off by hundreds of units, so NumPy's serves
    if (name == "power")
        f = [](V a, V b) { return each_lane(a, b, [](T p, T q) { return std::pow(p, q); }); };
#endif
    if (Dims shape = first.shape; !f || !broadcast_shapes(shape, second.shape)) return decline;
    return map(f, first, second);
}

LUCID_KERNEL(elementary, elementary<float>, elementary<double>);
LUCID_KERNEL(elementary_pair, elementary_pair<float>, elementary_pair<double>);

}  // namespace
}  // namespace lucid
