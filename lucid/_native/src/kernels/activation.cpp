// The activations and their gradients. The twins' FORMULAS define them.
#include "core/halves.h"
#include "kernels/lines.h"

namespace lucid {
namespace {

// Every exponential gate is exactly 0 or 1 this far out, and that of `dish` nearly so at the other.
template <class T>
constexpr T far = T(1e3);
template <class T>
constexpr T very_far = T(1e18);
template <class T>
constexpr T sqrt_2_over_pi = T(0.7978845608028654);

// These two keep NaN.
template <Vector V>
LUCID_INLINE V at_least(V x, Element<V> low) {
    return max(splat(low), x);
}
template <Vector V>
LUCID_INLINE V clip(V x, Element<V> low, Element<V> high) {
    return min(splat(high), at_least(x, low));
}

template <class T>
struct Relu {
    Vec<T> value(Vec<T> x) const { return at_least(x, 0); }
    Vec<T> gradient(Vec<T> grad, Vec<T> x) const { return x <= 0 ? Vec<T>{} : grad; }
};

template <class T>
struct LeakyRelu {
    T slope;

    Vec<T> value(Vec<T> x) const { return x > 0 ? x : x * slope; }
    Vec<T> gradient(Vec<T> grad, Vec<T> x) const { return x > 0 ? grad : grad * slope; }
};

template <class T>
struct Elu {
    T depth, gain, rate;

    Vec<T> value(Vec<T> x) const { return x > 0 ? gain * x : depth * expm1(rate * x); }
    Vec<T> gradient(Vec<T> grad, Vec<T> x) const {
        return grad * (x > 0 ? splat(gain) : depth * rate * exp(rate * x));
    }
};

template <class T>
struct Softplus {
    T beta, threshold;

    Vec<T> value(Vec<T> x) const {
        const Vec<T> z = x * beta;
        return z > threshold ? x : (at_least(z, 0) + log1p(exp(-abs(z)))) * (1 / beta);
    }
    Vec<T> gradient(Vec<T> grad, Vec<T> x) const {
        const Vec<T> z = x * beta;
        return z > threshold ? grad : grad * sigmoid(z);
    }
};

template <class T>
struct Gelu {
    static Vec<T> gate(Vec<T> x) { return 0.5 + 0.5 * erf(x * 0.7071067811865476); }
    Vec<T> value(Vec<T> x) const { return at_least(x, -far<T>) * gate(x); }
    Vec<T> gradient(Vec<T> grad, Vec<T> x) const {
        x = clip(x, -far<T>, far<T>);
        return grad * (gate(x) + 0.5 * sqrt_2_over_pi<T> * x * exp(-0.5 * x * x));
    }
};

// With a = |x| and the normal distribution's tail t(a) = Φ(-a), the value is max(x, 0) - a t(a).
// A polynomial fits log2(t), so that nothing divides and its derivative gives the density.
// The value is within 1e-7 of the exact one before rounding, and the slope within 3e-7.
template <>
struct Gelu<float> {
    static constexpr float reach = 6;  // the tail counts as 0 from here on
    static constexpr float c[] = {
        -1.0f,           -1.15110885f,     -0.459167195f,    -0.0526434265f,
        0.00730162248f,  -0.000333865065f, -0.000100292847f, 2.06815657e-05f,
        -1.24382036e-06f};

    static Floats tail(Floats a) {
        constexpr float rounder = 12582912.0f;  // adding 1.5 * 2^23 rounds to a whole number
        const Floats power = polynomial(a, c[0], c[1], c[2], c[3], c[4], c[5], c[6], c[7], c[8]);
        const Floats whole = power + rounder;
        const Floats mantissa =
            polynomial(power - (whole - rounder), 1.0f, 0.693146978f, 0.240222421f, 0.0555073372f,
                       0.00967151261f, 0.0013264734f);
        using Words = Vec<std::uint32_t>;
        return a < reach ? (Floats)((Words)mantissa + ((Words)whole << 23)) : Floats{};
    }
    Floats value(Floats x) const {
        const Floats a = min(splat(reach), abs(x));
        return at_least(x, 0) - a * tail(a);
    }
    Floats gradient(Floats grad, Floats x) const {
        const auto d = [](int k) { return float(k * 0.69314718056 * c[k]); };
        const Floats a = min(splat(reach), abs(x));
        const Floats below =
            tail(a) * polynomial(a, 1.0f, d(1), d(2), d(3), d(4), d(5), d(6), d(7), d(8));
        return grad * (x < 0 ? below : 1.0f - below);
    }
};

template <class T>
struct GeluTanh {
    static constexpr T cubic = T(0.044715);

    static Vec<T> gate(Vec<T> x) {
        return sigmoid(2 * sqrt_2_over_pi<T> * x * (1 + cubic * x * x));
    }
    Vec<T> value(Vec<T> x) const { return at_least(x, -far<T>) * gate(x); }
    Vec<T> gradient(Vec<T> grad, Vec<T> x) const {
        x = clip(x, -far<T>, far<T>);
        const Vec<T> s = gate(x), inner = 2 * sqrt_2_over_pi<T> * x * (1 + 3 * cubic * x * x);
        return grad * s * (1 + (1 - s) * inner);
    }
};

template <class T>
struct Silu {
    Vec<T> value(Vec<T> x) const { return at_least(x, -far<T>) * sigmoid(x); }
    Vec<T> gradient(Vec<T> grad, Vec<T> x) const {
        const Vec<T> s = sigmoid(x);
        return grad * s * (1 + clip(x, -far<T>, far<T>) * (1 - s));
    }
};

// With e = exp(x) and n = e (e + 2), tanh(softplus(x)) is n / (n + 2).
template <class T>
struct Mish {
    Vec<T> value(Vec<T> x) const {
        const Vec<T> e = exp(min(splat<T>(30), x)), n = e * (e + 2);
        return at_least(x, -far<T>) * (n / (n + 2));
    }
    Vec<T> gradient(Vec<T> grad, Vec<T> x) const {
        const Vec<T> e = exp(min(splat<T>(30), x)), n = e * (e + 2), r = 1 / (n + 2);
        return grad * (n * r + 4 * clip(x, -far<T>, far<T>) * (e * r) * ((e + 1) * r));
    }
};

template <class T>
struct Dish {
    static Vec<T> gate(Vec<T> x, Vec<T> r) {
        const Vec<T> tail = T(0.5) / (r * (r + abs(x)));
        return x < 0 ? tail : 1 - tail;
    }
    Vec<T> value(Vec<T> x) const {
        x = at_least(x, -very_far<T>);
        return x * gate(x, sqrt(1 + x * x));
    }
    Vec<T> gradient(Vec<T> grad, Vec<T> x) const {
        x = clip(x, -very_far<T>, very_far<T>);
        const Vec<T> r = sqrt(1 + x * x);
        return grad * (gate(x, r) + T(0.5) * x / (r * r * r));
    }
};

template <class T>
struct ClippedLinear {
    T slope, offset, low, high;

    // The sum must see the rounded product, as in the twin, or inputs at a corner change sides.
    Vec<T> line(Vec<T> x) const { return at_least(x * slope, -infinity<T>) + offset; }
    Vec<T> value(Vec<T> x) const { return clip(line(x), low, high); }
    Vec<T> gradient(Vec<T> grad, Vec<T> x) const {
        return line(x) <= low ? Vec<T>{} : line(x) >= high ? Vec<T>{} : grad * slope;
    }
};

template <class T>
struct Ramp {
    T edge;

    Vec<T> value(Vec<T> x) const { return (clip(x, -edge, edge) + edge) / (2 * edge); }
    Vec<T> gradient(Vec<T> grad, Vec<T> x) const {
        return abs(x) >= edge ? Vec<T>{} : grad * (T(0.5) / edge);
    }
};

template <class T>
struct RampSwish {
    T edge;

    Vec<T> value(Vec<T> x) const { return at_least(x, -edge) * Ramp<T>{edge}.value(x); }
    Vec<T> gradient(Vec<T> grad, Vec<T> x) const {
        return x <= -edge ? Vec<T>{} : x >= edge ? grad : grad * (x * (1 / edge) + T(0.5));
    }
};

template <class T>
struct Threshold {
    T edge, fill;

    Vec<T> value(Vec<T> x) const { return x <= edge ? splat(fill) : x; }
    Vec<T> gradient(Vec<T> grad, Vec<T> x) const { return x <= edge ? Vec<T>{} : grad; }
};

template <class T>
struct Shrink {
    T edge, pull;

    Vec<T> value(Vec<T> x) const { return abs(x) <= edge ? Vec<T>{} : x < 0 ? x + pull : x - pull; }
    Vec<T> gradient(Vec<T> grad, Vec<T> x) const { return abs(x) <= edge ? Vec<T>{} : grad; }
};

template <class T>
struct Huber {
    T delta, scale;

    Vec<T> value(Vec<T> x) const {
        const Vec<T> clipped = clip(x, -delta, delta);
        return (x - clipped * T(0.5)) * (clipped * scale);
    }
    Vec<T> gradient(Vec<T> grad, Vec<T> x) const { return grad * (clip(x, -delta, delta) * scale); }
};

template <class T, class Use>
Result with_formula(std::string_view name, const std::vector<T>& o, Use use) {
    const auto is = [&](std::string_view formula, std::size_t options) {
        return name == formula && o.size() == options;
    };
    if (is("relu", 0)) return use(Relu<T>{});
    if (is("leaky_relu", 1)) return use(LeakyRelu<T>{o[0]});
    if (is("elu", 3)) return use(Elu<T>{o[0], o[1], o[2]});
    if (is("softplus", 2)) return use(Softplus<T>{o[0], o[1]});
    if (is("gelu", 0)) return use(Gelu<T>{});
    if (is("gelu_tanh", 0)) return use(GeluTanh<T>{});
    if (is("silu", 0)) return use(Silu<T>{});
    if (is("mish", 0)) return use(Mish<T>{});
    if (is("dish", 0)) return use(Dish<T>{});
    if (is("clipped_linear", 4)) return use(ClippedLinear<T>{o[0], o[1], o[2], o[3]});
    if (is("ramp", 1)) return use(Ramp<T>{o[0]});
    if (is("ramp_swish", 1)) return use(RampSwish<T>{o[0]});
    if (is("threshold", 2)) return use(Threshold<T>{o[0], o[1]});
    if (is("shrink", 2)) return use(Shrink<T>{o[0], o[1]});
    if (is("huber", 2)) return use(Huber<T>{o[0], o[1]});
    return decline;
}

template <class T>
using Run = Callback<T*, const T* const*, Index>;

template <class T, class Formula>
struct Values {
    Formula formula;
    void operator()(T* y, const T* const* x, Index count) const {
        compute_run<T>(0, count, y,
                       [f = formula, from = x[0]](auto at) { return f.value(at.load(from)); });
    }
};

// Its inputs are x and the gradient.
template <class T, class Formula>
struct Slopes {
    Formula formula;
    void operator()(T* y, const T* const* x, Index count) const {
        compute_run<T>(0, count, y, [f = formula, from = x[0], grad = x[1]](auto at) {
            return f.gradient(at.load(grad), at.load(from));
        });
    }
};

// Each loop is compiled once, and that of float32 serves blocks of 16-bit floats too.
template <template <class, class> class Loop, class T, class Use>
Result with_loop(std::string_view name, const std::vector<T>& options, Use use) {
    return with_formula(name, options, [&]<class Formula>(Formula formula) -> Result {
        return use(Loop<T, Formula>{formula});
    });
}

// The result is laid out as the first input is, which is what the layer before will want.
template <class T>
Result mapped(const In<T>* inputs, int count, Run<T> run) {
    const Layout* const operands[] = {inputs, inputs + count - 1};
    const Array<T> out = empty_like<T>(result_layout(operands, count));
    map_runs<T>(out, inputs, count, run);
    return out;
}

template <class T>
Result activate(std::string_view name, In<T> x, const std::vector<T>& options) {
    return with_loop<Values>(name, options, [&](Run<T> run) { return mapped(&x, 1, run); });
}
LUCID_KERNEL(activate, activate<float>, activate<double>);

template <class T>
Result activate_backward(std::string_view name, In<T> grad, In<T> x,
                         const std::vector<T>& options) {
    if (grad.shape != x.shape) return decline;
    const In<T> inputs[] = {x, grad};
    return with_loop<Slopes>(name, options, [&](Run<T> run) { return mapped(inputs, 2, run); });
}
LUCID_KERNEL(activate_backward, activate_backward<float>, activate_backward<double>);

template <class T>
Result prelu(In<T> x, In<T> slopes) {
    return map([](Vec<T> value, Vec<T> slope) { return value > 0 ? value : value * slope; }, x,
               slopes);
}
LUCID_KERNEL(prelu, prelu<float>, prelu<double>);

Result activate_halves(std::string_view name, In<Half> x, const std::vector<float>& options,
                       bool bfloat) {
    return with_loop<Values>(name, options,
                             [&](Run<float> run) { return map_halves({x}, bfloat, run); });
}
LUCID_KERNEL(activate_halves, activate_halves);

Result activate_halves_backward(std::string_view name, In<Half> grad, In<Half> x,
                                const std::vector<float>& options, bool bfloat) {
    if (grad.shape != x.shape) return decline;
    return with_loop<Slopes>(name, options,
                             [&](Run<float> run) { return map_halves({x, grad}, bfloat, run); });
}
LUCID_KERNEL(activate_halves_backward, activate_halves_backward);

}  // namespace
}  // namespace lucid
