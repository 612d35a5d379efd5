// The activations and their gradients, in float32. The twins' FORMULAS define them.
#include "core/halves.h"
#include "kernels/lines.h"

namespace lucid {
namespace {

// Every exponential gate is exactly 0 or 1 this far out, and that of `dish` nearly so at the other.
constexpr float far = 1e3f, very_far = 1e18f;
constexpr float sqrt_2_over_pi = 0.797884561f;

// These two keep NaN.
LUCID_INLINE Floats at_least(Floats x, float low) { return max(splat(low), x); }
LUCID_INLINE Floats clip(Floats x, float low, float high) {
    return min(splat(high), at_least(x, low));
}

struct Relu {
    Floats value(Floats x) const { return at_least(x, 0); }
    Floats gradient(Floats grad, Floats x) const { return x <= 0 ? Floats{} : grad; }
};

struct LeakyRelu {
    float slope;

    Floats value(Floats x) const { return x > 0 ? x : x * slope; }
    Floats gradient(Floats grad, Floats x) const { return x > 0 ? grad : grad * slope; }
};

struct Elu {
    float depth, gain, rate;

    Floats value(Floats x) const { return x > 0 ? gain * x : depth * expm1(rate * x); }
    Floats gradient(Floats grad, Floats x) const {
        return grad * (x > 0 ? splat(gain) : depth * rate * exp(rate * x));
    }
};

struct Softplus {
    float beta, threshold;

    Floats value(Floats x) const {
        const Floats z = x * beta;
        return z > threshold ? x : (at_least(z, 0) + log1p(exp(-abs(z)))) * (1 / beta);
    }
    Floats gradient(Floats grad, Floats x) const {
        const Floats z = x * beta;
        return z > threshold ? grad : grad * sigmoid(z);
    }
};

// With a = |x| and the normal distribution's tail t(a) = Φ(-a), the value is max(x, 0) - a t(a).
// A polynomial fits log2(t), so that nothing divides and its derivative gives the density.
// The value is within 1e-7 of the exact one before rounding, and the slope within 3e-7.
struct Gelu {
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

struct GeluTanh {
    static constexpr float cubic = 0.044715f;

    static Floats gate(Floats x) {
        return sigmoid(2 * sqrt_2_over_pi * x * (1.0f + cubic * x * x));
    }
    Floats value(Floats x) const { return at_least(x, -far) * gate(x); }
    Floats gradient(Floats grad, Floats x) const {
        x = clip(x, -far, far);
        const Floats s = gate(x), inner = 2 * sqrt_2_over_pi * x * (1.0f + 3 * cubic * x * x);
        return grad * s * (1.0f + (1.0f - s) * inner);
    }
};

struct Silu {
    Floats value(Floats x) const { return at_least(x, -far) * sigmoid(x); }
    Floats gradient(Floats grad, Floats x) const {
        const Floats s = sigmoid(x);
        return grad * s * (1.0f + clip(x, -far, far) * (1.0f - s));
    }
};

// With e = exp(x) and n = e (e + 2), tanh(softplus(x)) is n / (n + 2).
struct Mish {
    Floats value(Floats x) const {
        const Floats e = exp(min(splat(30.0f), x)), n = e * (e + 2.0f);
        return at_least(x, -far) * (n / (n + 2.0f));
    }
    Floats gradient(Floats grad, Floats x) const {
        const Floats e = exp(min(splat(30.0f), x)), n = e * (e + 2.0f), r = 1.0f / (n + 2.0f);
        return grad * (n * r + 4.0f * clip(x, -far, far) * (e * r) * ((e + 1.0f) * r));
    }
};

struct Dish {
    static Floats gate(Floats x, Floats r) {
        const Floats tail = 0.5f / (r * (r + abs(x)));
        return x < 0 ? tail : 1.0f - tail;
    }
    Floats value(Floats x) const {
        x = at_least(x, -very_far);
        return x * gate(x, sqrt(1.0f + x * x));
    }
    Floats gradient(Floats grad, Floats x) const {
        x = clip(x, -very_far, very_far);
        const Floats r = sqrt(1.0f + x * x);
        return grad * (gate(x, r) + 0.5f * x / (r * r * r));
    }
};

struct ClippedLinear {
    float slope, offset, low, high;

    // The sum must see the rounded product, as in the twin, or inputs at a corner change sides.
    Floats line(Floats x) const { return at_least(x * slope, -infinity<float>) + offset; }
    Floats value(Floats x) const { return clip(line(x), low, high); }
    Floats gradient(Floats grad, Floats x) const {
        return line(x) <= low ? Floats{} : line(x) >= high ? Floats{} : grad * slope;
    }
};

struct Ramp {
    float edge;

    Floats value(Floats x) const { return (clip(x, -edge, edge) + edge) / (2 * edge); }
    Floats gradient(Floats grad, Floats x) const {
        return abs(x) >= edge ? Floats{} : grad * (0.5f / edge);
    }
};

struct RampSwish {
    float edge;

    Floats value(Floats x) const { return at_least(x, -edge) * Ramp{edge}.value(x); }
    Floats gradient(Floats grad, Floats x) const {
        return x <= -edge ? Floats{} : x >= edge ? grad : grad * (x * (1 / edge) + 0.5f);
    }
};

template <class Use>
Result with_formula(std::string_view name, const std::vector<float>& o, Use use) {
    const auto is = [&](std::string_view formula, std::size_t options) {
        return name == formula && o.size() == options;
    };
    if (is("relu", 0)) return use(Relu{});
    if (is("leaky_relu", 1)) return use(LeakyRelu{o[0]});
    if (is("elu", 3)) return use(Elu{o[0], o[1], o[2]});
    if (is("softplus", 2)) return use(Softplus{o[0], o[1]});
    if (is("gelu", 0)) return use(Gelu{});
    if (is("gelu_tanh", 0)) return use(GeluTanh{});
    if (is("silu", 0)) return use(Silu{});
    if (is("mish", 0)) return use(Mish{});
    if (is("dish", 0)) return use(Dish{});
    if (is("clipped_linear", 4)) return use(ClippedLinear{o[0], o[1], o[2], o[3]});
    if (is("ramp", 1)) return use(Ramp{o[0]});
    if (is("ramp_swish", 1)) return use(RampSwish{o[0]});
    return decline;
}

using Run = Callback<float*, const float* const*, Index>;

template <class Formula>
struct Values {
    Formula formula;
    void operator()(float* y, const float* const* x, Index count) const {
        compute_run<float>(0, count, y,
                           [f = formula, from = x[0]](auto at) { return f.value(at.load(from)); });
    }
};

// Its inputs are x and the gradient.
template <class Formula>
struct Slopes {
    Formula formula;
    void operator()(float* y, const float* const* x, Index count) const {
        compute_run<float>(0, count, y, [f = formula, from = x[0], grad = x[1]](auto at) {
            return f.gradient(at.load(grad), at.load(from));
        });
    }
};

// Each loop is compiled once, for float32 arrays and for blocks of 16-bit ones.
template <template <class> class Loop, class Use>
Result with_loop(std::string_view name, const std::vector<float>& options, Use use) {
    return with_formula(name, options, [&]<class Formula>(Formula formula) -> Result {
        return use(Loop<Formula>{formula});
    });
}

// The result is laid out as the first input is, which is what the layer before will want.
Result mapped(const In<float>* inputs, int count, Run run) {
    const Layout* const operands[] = {inputs, inputs + count - 1};
    const Array<float> out = empty_like<float>(result_layout(operands, count));
    map_runs<float>(out, inputs, count, run);
    return out;
}

Result activate(std::string_view name, In<float> x, const std::vector<float>& options) {
    return with_loop<Values>(name, options, [&](Run run) { return mapped(&x, 1, run); });
}
LUCID_KERNEL(activate, activate);

Result activate_backward(std::string_view name, In<float> grad, In<float> x,
                         const std::vector<float>& options) {
    if (grad.shape != x.shape) return decline;
    const In<float> inputs[] = {x, grad};
    return with_loop<Slopes>(name, options, [&](Run run) { return mapped(inputs, 2, run); });
}
LUCID_KERNEL(activate_backward, activate_backward);

Result activate_halves(std::string_view name, In<Half> x, const std::vector<float>& options,
                       bool bfloat) {
    return with_loop<Values>(name, options, [&](Run run) { return map_halves({x}, bfloat, run); });
}
LUCID_KERNEL(activate_halves, activate_halves);

Result activate_halves_backward(std::string_view name, In<Half> grad, In<Half> x,
                                const std::vector<float>& options, bool bfloat) {
    if (grad.shape != x.shape) return decline;
    return with_loop<Slopes>(name, options,
                             [&](Run run) { return map_halves({x, grad}, bfloat, run); });
}
LUCID_KERNEL(activate_halves_backward, activate_halves_backward);

}  // namespace
}  // namespace lucid
