// Softmax and log-softmax along any axis, and cross-entropy of rows.
#include <atomic>

#include "kernels/lines.h"

namespace lucid {
namespace {

// Calls body(line) for Row or Columns that together cover `axis` of a dense, non-empty array.
template <class T, class Body>
void for_each_line(const Layout& dense, int axis, Body body) {
    const Index length = dense.shape[axis], inner = length == 1 ? 1 : dense.strides[axis];
    const Index outer = dense.size() / (length * inner), across = ceil_div(inner, lanes<T>);
    if (inner == 1) {
        return parallel_for(outer, grain_for(2 * length + 32), [&](Index begin, Index end) {
            for (Index i = begin; i < end; ++i) body(Row<T>{i * length, length});
        });
    }
    parallel_for(outer * across, grain_for(2 * length * lanes<T>), [&](Index begin, Index end) {
        for (Index i = begin; i < end; ++i) {
            const Index column = i % across * lanes<T>;
            const Index count = std::min<Index>(lanes<T>, inner - column);
            body(Columns<T>{i / across * length * inner + column, length, inner, count});
        }
    });
}

template <class T>
Result softmax(In<T> input, int axis, bool logarithm) {
    if (axis < 0 || axis >= input.ndim()) return decline;
    const auto out = empty_like<T>(input);
    if (out.size() == 0) return out;
    const T* x = laid_out_like(input, out).data;
    T* y = out.data;
    for_each_line<T>(out, axis, [=](auto line) {
        const Vec<T> top = line.top(x);
        const Vec<T> total = line.compute(y, [=](auto at) { return exp(at.load(x) - top); });
        if (logarithm) {
            const Vec<T> log_total = log(total);
            line.each([=](auto at) { at.store(y, at.load(x) - top - log_total); });
        } else {
            const Vec<T> share = 1 / total;
            line.each([=](auto at) { at.store(y, at.load(y) * share); });
        }
    });
    return out;
}
LUCID_KERNEL(softmax, softmax<float>, softmax<double>);

// Calls rule(line, grad, out, result) on the elements of three arrays that are laid out alike.
template <class T, class Rule>
Result along_lines(const In<T>& grad, const In<T>& out, int axis, Rule rule) {
    if (axis < 0 || axis >= out.ndim() || grad.shape != out.shape) return decline;
    const auto result = empty_like<T>(out);
    if (result.size() == 0) return result;
    const T *g = laid_out_like(grad, result).data, *y = laid_out_like(out, result).data;
    for_each_line<T>(result, axis, [=, dx = result.data](auto line) { rule(line, g, y, dx); });
    return result;
}

template <class T>
Result softmax_backward(In<T> grad, In<T> out, int axis, bool logarithm) {
    return along_lines(grad, out, axis, [=](auto line, const T* g, const T* y, T* dx) {
        if (logarithm) {
            const Vec<T> total = line.sum([=](auto at) { return at.load(g); });
            line.each([=](auto at) { at.store(dx, at.load(g) - exp(at.load(y)) * total); });
        } else {
            const Vec<T> total = line.sum([=](auto at) { return at.load(g) * at.load(y); });
            line.each([=](auto at) { at.store(dx, at.load(y) * (at.load(g) - total)); });
        }
    });
}
LUCID_KERNEL(softmax_backward, softmax_backward<float>, softmax_backward<double>);

template <class T>
Result log_of_softmax_backward(In<T> grad, In<T> out, int axis) {
    return along_lines(grad, out, axis, [](auto line, const T* g, const T* y, T* dx) {
        const Vec<T> total = line.sum([=](auto at) { return at.load(g); });
        line.each([=](auto at) { at.store(dx, at.load(g) - at.load(y) * total); });
    });
}
LUCID_KERNEL(log_of_softmax_backward, log_of_softmax_backward<float>,
             log_of_softmax_backward<double>);

// The arguments that cross-entropy's two directions share.
template <class T>
struct Classification {
    Index rows, classes, ignored;
    const T *logits, *weight;
    const Index* target;
    T on_class, spread;  // the target's mass on its class, and on every class

    static bool fits(const In<T>& logits, const In<Index>& target,
                     const std::optional<In<T>>& weight) {
        return logits.ndim() == 2 && logits.shape[1] > 0 && target.shape == Dims{logits.shape[0]} &&
               absent_or_vector(weight, logits.shape[1]);
    }

    Classification(const In<T>& logits, const In<Index>& target, const std::optional<In<T>>& weight,
                   Index ignored, double smoothing)
        : rows(logits.shape[0]),
          classes(logits.shape[1]),
          ignored(ignored),
          logits(contiguous(logits).data),
          weight(data_or_null(weight)),
          target(contiguous(target).data),
          on_class(T(1 - smoothing)),
          spread(T(smoothing / double(classes))) {}

    T weight_of(Index picked) const { return weight ? weight[picked] : 1; }
    template <class At>
    LUCID_INLINE Vec<T> weights(At at) const {
        return weight ? at.load(weight) : splat<T>(1);
    }

    // Calls body(row, class) with -1 as an ignored row's class. False if one is out of range.
    template <class Body>
    bool for_each_row(Body body) const {
        std::atomic<bool> valid = true;
        parallel_for(rows, grain_for(2 * classes + 32), [&](Index begin, Index end) {
            for (Index i = begin; i < end; ++i) {
                const Index picked = target[i];
                if (picked == ignored || (picked >= 0 && picked < classes)) {
                    body(i, picked == ignored ? -1 : picked);
                } else {
                    valid = false;
                }
            }
        });
        return valid;
    }
};

// A class out of range is declined, so that the twin words the error.
template <class T>
Result cross_entropy(In<T> logits, In<Index> target, std::optional<In<T>> weight, Index ignored,
                     double smoothing) {
    if (!Classification<T>::fits(logits, target, weight)) return decline;
    const Classification<T> c(logits, target, weight, ignored, smoothing);
    const auto losses = empty<T>({c.rows}), statistics = empty<T>({c.rows, 2});
    const Scratch<T> row_weights(c.rows);
    const bool valid = c.for_each_row([&](Index i, Index picked) {
        losses.data[i] = row_weights[i] = statistics.data[2 * i] = statistics.data[2 * i + 1] = 0;
        if (picked < 0) return;
        const T* x = c.logits + i * c.classes;
        const Row<T> row = {0, c.classes};
        const T top = statistics.data[2 * i] = row.top(x)[0];
        const T log_total = statistics.data[2 * i + 1] =
            std::log(row.compute(nullptr, [=](auto at) { return exp(at.load(x) - top); })[0]);
        row_weights[i] = c.weight_of(picked);
        losses.data[i] = c.on_class * row_weights[i] * (log_total - (x[picked] - top));
        if (smoothing == 0) return;
        losses.data[i] +=
            c.spread *
            T(row.total([&](auto at) { return c.weights(at) * (log_total - (at.load(x) - top)); }));
    });
    if (!valid) return decline;
    double total = 0, total_weight = 0;
    for (Index i = 0; i < c.rows; ++i) total += losses.data[i], total_weight += row_weights[i];
    return {losses, statistics, total, total_weight};
}
LUCID_KERNEL(cross_entropy, cross_entropy<float>, cross_entropy<double>);

template <class T>
Result cross_entropy_backward(In<T> grad, In<T> logits, In<Index> target,
                              std::optional<In<T>> weight, In<T> statistics, Index ignored,
                              double smoothing) {
    if (!Classification<T>::fits(logits, target, weight)) return decline;
    const Classification<T> c(logits, target, weight, ignored, smoothing);
    if (statistics.shape != Dims{c.rows, 2} || (grad.ndim() && grad.shape != target.shape))
        return decline;
    const T* known = contiguous(statistics).data;
    const Index grad_step = grad.ndim() ? grad.strides[0] : 0;
    const Row<T> row = {0, c.classes};
    const T all_spread = c.spread * T(row.total([&](auto at) { return c.weights(at); }));
    const auto result = empty<T>(logits.shape);
    const bool valid = c.for_each_row([&](Index i, Index picked) {
        T* dx = result.data + i * c.classes;
        if (picked < 0) return void(std::fill_n(dx, c.classes, T(0)));
        const T* x = c.logits + i * c.classes;
        const T g = grad.data[i * grad_step], top = known[2 * i], log_total = known[2 * i + 1];
        const T on_class = c.on_class * c.weight_of(picked), mass = on_class + all_spread;
        compute_run<T>(0, c.classes, dx, [=, w = c.weight, spread = c.spread](auto at) {
            const Vec<T> probability = exp(at.load(x) - top - log_total);
            return (probability * mass - spread * (w ? at.load(w) : splat<T>(1))) * g;
        });
        const T probability = std::exp(x[picked] - top - log_total);
        dx[picked] = (probability * mass - on_class - c.spread * c.weight_of(picked)) * g;
    });
    return valid ? Result(result) : Result(decline);
}
LUCID_KERNEL(cross_entropy_backward, cross_entropy_backward<float>, cross_entropy_backward<double>);

// Calls body(row, class, weight) for each row that is not ignored, and returns the sum of their
// weights, or none if a class is out of range.
template <class T, class Body>
std::optional<double> for_each_target(In<Index> target, const std::optional<In<T>>& weight,
                                      Index classes, Index ignored, Body body) {
    const T* weights = data_or_null(weight);
    double total = 0;
    for (Index i = 0; i < target.shape[0]; ++i) {
        const Index picked = target.data[i * target.strides[0]];
        if (picked == ignored) continue;
        if (picked < 0 || picked >= classes) return none;
        const T factor = weights ? weights[picked] : 1;
        body(i, picked, factor);
        total += factor;
    }
    return total;
}

template <class T>
Result nll_loss(In<T> scores, In<Index> target, std::optional<In<T>> weight, Index ignored,
                std::string_view reduction) {
    if (scores.ndim() != 2 || target.shape != Dims{scores.shape[0]}) return decline;
    if (!absent_or_vector(weight, scores.shape[1])) return decline;
    const bool each = reduction == "none";
    const auto out = zeros<T>(each ? target.shape : Dims{});
    double total = 0;
    const auto add = [&](Index i, Index picked, T factor) {
        const T loss = -scores.data[i * scores.strides[0] + picked * scores.strides[1]] * factor;
        total += loss;
        if (each) out.data[i] = loss;
    };
    const auto mass = for_each_target(target, weight, scores.shape[1], ignored, add);
    if (!mass) return decline;
    if (!each) *out.data = T(reduction == "mean" ? total / *mass : total);
    return out;
}
LUCID_KERNEL(nll_loss, nll_loss<float>, nll_loss<double>);

template <class T>
Result nll_loss_backward(In<T> grad, In<Index> target, std::optional<In<T>> weight, Index classes,
                         Index ignored, std::string_view reduction) {
    if (target.ndim() != 1 || classes < 0 || !absent_or_vector(weight, classes)) return decline;
    if (grad.ndim() && grad.shape != target.shape) return decline;
    const auto mass = for_each_target(target, weight, classes, ignored, [](Index, Index, T) {});
    if (!mass) return decline;
    const T divisor = reduction == "mean" ? T(*mass) : 1;
    const Index step = grad.ndim() ? grad.strides[0] : 0;
    const auto out = zeros<T>({target.shape[0], classes});
    for_each_target(target, weight, classes, ignored, [&](Index i, Index picked, T factor) {
        out.data[i * classes + picked] = -factor * (grad.data[i * step] / divisor);
    });
    return out;
}
LUCID_KERNEL(nll_loss_backward, nll_loss_backward<float>, nll_loss_backward<double>);

}  // namespace
}  // namespace lucid
