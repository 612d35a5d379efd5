// Cumulative sums along an axis, kept in double.
#include "core/kernel.h"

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

template <class T>
Result running_sum(In<T> x, int axis) {
    if (axis < -x.ndim() || axis >= x.ndim()) return decline;
    if (axis < 0) axis += x.ndim();
    const Array<T> out = empty<T>(x.shape);
    if (out.size() == 0) return out;
    const T* from = contiguous(x).data;
    const Index length = x.shape[axis], inner = x.shape.slice(axis + 1, x.ndim()).product();
    const Index strips = ceil_div(inner, most_columns), outer = x.size() / (length * inner);
    const Index grain = grain_for(length * std::min(inner, most_columns));
    parallel_for(outer * strips, grain, [&](Index begin, Index end) {
        for (Index i = begin; i < end; ++i) {
            const Index column = i % strips * most_columns;
            const Index at = i / strips * length * inner + column;
            const Index columns = std::min(most_columns, inner - column);
            inner == 1 ? sum_line(from + at, out.data + at, length)
                       : sum_columns(from + at, out.data + at, length, inner, columns);
        }
    });
    return out;
}

LUCID_KERNEL(running_sum, running_sum<float>, running_sum<double>);

}  // namespace
}  // namespace lucid
