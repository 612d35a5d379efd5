// Running sums, products, extremes and log-sum-exps along an axis. Floats are combined in double.
#include "kernels/lines.h"

namespace lucid {
namespace {

template <class T>
void sum_line(const T* x, T* y, Index length) {
    double total = 0;
    Index i = 0;
    // Only one addition in four waits for the total.
    for (; i + 4 <= length; i += 4) {
        const double one = x[i], two = one + x[i + 1], three = two + x[i + 2];
        y[i] = T(total + one);
        y[i + 1] = T(total + two);
        y[i + 2] = T(total + three);
        y[i + 3] = T(total += three + x[i + 3]);
    }
    for (; i < length; ++i) y[i] = T(total += x[i]);
}

constexpr Index most_columns = 512;

template <class T>
void sum_columns(const T* x, T* y, Index rows, Index row_step, Index columns) {
    double totals[most_columns];
    std::fill_n(totals, columns, 0.0);
    for (Index r = 0; r < rows; ++r, x += row_step, y += row_step) {
        Index j = 0;
        for (; j + lanes<double> <= columns; j += lanes<double>) {
            Vec<T, lanes<double>> values;
            std::memcpy(&values, x + j, sizeof values);
            const Doubles total = load(totals + j) + convert<double>(values);
            store(totals + j, total);
            values = convert<T>(total);
            std::memcpy(y + j, &values, sizeof values);
        }
        for (; j < columns; ++j) y[j] = T(totals[j] += x[j]);
    }
}

// Calls strip(at, length, inner, columns) for columns that start `at` elements into an array in C
// order, and whose rows are `inner` apart.
void for_each_strip(const Dims& shape, int axis, Callback<Index, Index, Index, Index> strip) {
    if (shape.product() == 0) return;
    if (axis < 0) axis += shape.size();
    const Index length = shape[axis], inner = shape.slice(axis + 1, shape.size()).product();
    const Index width = std::min(most_columns, round_up(ceil_div(inner, thread_count()), 64));
    const Index strips = ceil_div(inner, width), outer = shape.slice(0, axis).product();
    const Index grain = grain_for(length * std::min(inner, width));
    parallel_for(outer * strips, grain, [&](Index begin, Index end) {
        for (Index i = begin; i < end; ++i) {
            const Index column = strips == 1 ? 0 : i % strips * width;
            const Index plane = strips == 1 ? i : i / strips;
            strip(plane * length * inner + column, length, inner, std::min(width, inner - column));
        }
    });
}

template <class T>
Result running_sum(In<T> x, int axis) {
    if (axis < -x.ndim() || axis >= x.ndim()) return decline;
    const Array<T> out = empty<T>(x.shape);
    const T* from = contiguous(x).data;
    for_each_strip(x.shape, axis, [&](Index at, Index length, Index inner, Index columns) {
        inner == 1 ? sum_line(from + at, out.data + at, length)
                   : sum_columns(from + at, out.data + at, length, inner, columns);
    });
    return out;
}

// Each line has a State, whose next(element, place) gives the result there.
template <class State, class T>
Result scan(In<T> x, int axis) {
    if (axis < -x.ndim() || axis >= x.ndim()) return decline;
    const auto out = empty<decltype(State().next(T(), 0))>(x.shape);
    const T* const all = contiguous(x).data;
    if (const Index length = x.shape[axis]; length && out.strides[axis] == 1) {
        parallel_for(x.size() / length, grain_for(length), [=](Index begin, Index end) {
            for (Index at = begin * length; at < end * length; at += length) {
                State state;
                for (Index i = 0; i < length; ++i) out.data[at + i] = state.next(all[at + i], i);
            }
        });
        return out;
    }
    for_each_strip(x.shape, axis, [&](Index at, Index length, Index inner, Index columns) {
        const T* const from = all + at;
        auto* const to = out.data + at;
        const Scratch<State> states(columns);
        std::fill_n(states.data(), columns, State());
        for (Index i = 0; i < length; ++i) {
            for (Index j = 0; j < columns; ++j)
                to[i * inner + j] = states[j].next(from[i * inner + j], i);
        }
    });
    return out;
}

struct WholeSum {
    std::uint64_t total = 0;  // which wraps
    Index next(Index x, Index) { return Index(total += std::uint64_t(x)); }
};

template <class T>
struct Product {
    using Wide = std::conditional_t<std::is_integral_v<T>, std::uint64_t, double>;  // which wraps
    Wide total = 1;
    T next(T x, Index) { return T(total *= Wide(x)); }
};

// The place of the last extreme so far. A NaN beats any number.
template <class T, bool greatest>
struct Leader {
    T best = 0;
    Index place = 0;
    Index next(T x, Index i) {
        if (i == 0 || x != x || (greatest ? x >= best : x <= best)) best = x, place = i;
        return place;
    }
};

// The sum is kept as 1 + rest times its greatest term.
template <class T>
struct LogSum {
    double peak = -infinity<double>, rest = 0;
    T next(T x, Index) {
        const double ratio = x == peak ? 1 : std::exp(-std::abs(x - peak));
        const bool leads = x > peak;
        rest = leads ? (1 + rest) * ratio : rest + ratio;
        if (leads) peak = x;
        return T(peak + std::log1p(rest));
    }
};

template <class T>
Result running_product(In<T> x, int axis) {
    return scan<Product<T>>(x, axis);
}

template <class T>
Result running_leader(In<T> x, int axis, bool greatest) {
    return greatest ? scan<Leader<T, true>>(x, axis) : scan<Leader<T, false>>(x, axis);
}

template <class T>
Result running_log_sum(In<T> x, int axis) {
    return scan<LogSum<T>>(x, axis);
}

// The product before each element, times the discounted sum from it on, for `width` lines at once.
// They lie side by side if they are `columns`, and otherwise end to end.
template <class T, Index width, bool columns>
void product_slopes(const T* grad, const T* x, T* __restrict out, Index length, Index step,
                    double* __restrict tails) {
    const auto at = [=](Index i, Index j) { return columns ? i * step + j : j * length + i; };
    double carried[width];
    std::fill_n(carried, width, grad ? 0.0 : 1.0);
    for (Index i = length - 1; i >= 0; --i) {
        LUCID_UNROLL
        for (Index j = 0; j < width; ++j) {
            const double tail = grad ? carried[j] + grad[at(i, j)] : carried[j];
            tails[i * width + j] = tail, carried[j] = tail * x[at(i, j)];
        }
    }
    std::fill_n(carried, width, 1.0);
    for (Index i = 0; i < length; ++i) {
        LUCID_UNROLL
        for (Index j = 0; j < width; ++j) {
            out[at(i, j)] = T(carried[j] * tails[i * width + j]);
            carried[j] *= x[at(i, j)];
        }
    }
}

template <class T, Index width, bool columns>
void slopes_of_lines(const T* grad, const T* x, T* out, Index at, Index count, Index length,
                     Index step) {
    const Scratch<double> tails(length * (count < width ? 1 : width));
    for (Index done; count > 0; count -= done, at += columns ? done : done * length) {
        done = count < width ? 1 : width;
        (count < width ? product_slopes<T, 1, columns> : product_slopes<T, width, columns>)(
            grad ? grad + at : nullptr, x + at, out + at, length, step, tails.data());
    }
}

template <class T>
Result running_product_backward(std::optional<In<T>> grad, In<T> x, int axis) {
    if (axis < -x.ndim() || axis >= x.ndim() || (grad && grad->shape != x.shape)) return decline;
    const Array<T> out = empty<T>(x.shape);
    const T *const factors = contiguous(x).data, *const seeds = data_or_null(grad);
    if (const Index length = x.shape[axis]; length && out.strides[axis] == 1) {
        parallel_for(x.size() / length, grain_for(2 * length), [&](Index begin, Index end) {
            slopes_of_lines<T, 4, false>(seeds, factors, out.data, begin * length, end - begin,
                                         length, 1);
        });
        return out;
    }
    for_each_strip(x.shape, axis, [&](Index at, Index length, Index inner, Index columns) {
        slopes_of_lines<T, 16, true>(seeds, factors, out.data, at, columns, length, inner);
    });
    return out;
}

LUCID_KERNEL(running_product_backward, running_product_backward<float>,
             running_product_backward<double>);
LUCID_KERNEL(running_sum, running_sum<float>, running_sum<double>, scan<WholeSum, Index>);
LUCID_KERNEL(running_product, running_product<float>, running_product<double>,
             running_product<Index>);
LUCID_KERNEL(running_leader, running_leader<float>, running_leader<double>, running_leader<Index>);
LUCID_KERNEL(running_log_sum, running_log_sum<float>, running_log_sum<double>);

}  // namespace
}  // namespace lucid
