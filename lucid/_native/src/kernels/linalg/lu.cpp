// Gaussian elimination with row swaps, and the systems and determinants that it gives.
#include "core/walk.h"
#include "kernels/linalg/blocks.h"

namespace lucid {
namespace {

using Pivot = std::int32_t;  // a row, counted from 1
constexpr Index leaf_columns = 8;

template <class T>
void swap_rows(Matrix<T> a, Index i, Index k) {
    if (i == k) return;
    T *const x = &a(i, 0), *const y = &a(k, 0);
    Index j = 0;
    for (; j + lanes<T> <= a.columns; j += lanes<T>) {
        const Vec<T> kept = load(x + j);
        store(x + j, load(y + j));
        store(y + j, kept);
    }
    std::swap_ranges(x + j, x + a.columns, y + j);
}

// The place of the first NaN, or else of the first number of the greatest size.
template <class T>
Index largest(const T* x, Index count) {
    Index best = 0;
    T size = std::abs(x[0]);
    for (Index i = 1; i < count; ++i) {
        if (!(std::abs(x[i]) <= size) && size == size) size = std::abs(x[best = i]);
    }
    return best;
}

// A few columns are factored in a copy, where each is contiguous and is followed by spare room.
template <class T>
void eliminate_leaf(Matrix<T> a, Index start, Index width, Pivot* pivots, bool swaps) {
    const Index height = a.rows - start, step = round_up(height, lanes<T>) + lanes<T>;
    const Scratch<T> memory(width * step);
    const Matrix<T> panel = {memory.data(), width, height, step};
    for (Index j = 0; j < width; ++j) store(&panel(j, height), Vec<T>{});
    transpose_block<T>(panel.data, step, &a(start, start), a.row_step, height, width);
    for (Index j = 0; j < width; ++j) {
        T* const column = &panel(j, 0);
        const Index best = j + (swaps ? largest(column + j, height - j) : 0);
        pivots[start + j] = Pivot(start + best + 1);
        if (width < a.columns) swap_rows(a, start + j, start + best);
        for (Index k = 0; k < width; ++k) std::swap(panel(k, j), panel(k, best));
        for (Index i = j + 1; i < height; i += lanes<T>) {
            const Vec<T> below = load(column + i), ratio = below != 0 ? below / column[j] : below;
            store(column + i, ratio);
            for (Index k = j + 1; k < width; ++k)
                store(&panel(k, i), load(&panel(k, i)) - ratio * panel(k, j));
        }
    }
    transpose_block<T>(&a(start, start), a.row_step, panel.data, step, width, height);
}

// Factors `width` columns from `start`, and brings the `further` ones after them up to date.
template <class T>
void eliminate(Matrix<T> a, Index start, Index width, Index further, Pivot* pivots, bool swaps) {
    if (width <= leaf_columns) {
        eliminate_leaf(a, start, width, pivots, swaps);
    } else {
        const Index half = round_up(width / 2, leaf_columns);
        eliminate(a, start, half, width - half, pivots, swaps);
        eliminate(a, start + half, width - half, 0, pivots, swaps);
    }
    if (further == 0) return;
    const Index end = start + width, below = a.rows - end;
    const Matrix<T> top = block(a, start, width, end, further);
    substitute<T>(block(a, start, width, start, width), {.upper = false, .unit = true}, top);
    if (below == 0) return;
    subtract_product<T>(block(a, end, below, start, width), top,
                        block(a, end, below, end, further));
}

template <class T>
struct Factors {
    Array<T> packed;
    Array<Pivot> pivots, info;

    Factors(const In<T>& a, bool swaps) : packed(empty<T>(a.shape)) {
        const Index steps = std::min(a.shape[-2], a.shape[-1]);
        Dims shape = stack_of(a).shape;
        info = zeros<Pivot>(shape);
        shape.push_back(steps);
        pivots = empty<Pivot>(shape);
        if (steps == 0) return;
        copy_into(packed, a);
        const double work = double(a.shape[-2] * a.shape[-1]) * double(steps + 32);
        for_each_matrix({info}, work, [&](const Index* at) {
            const Matrix<T> m = matrix(*at);
            eliminate(m, 0, steps, m.columns - steps, pivots.data + *at * steps, swaps);
            for (Index i = steps - 1; i >= 0; --i) {
                if (m(i, i) == 0) info.data[*at] = Pivot(i + 1);
            }
        });
    }

    Matrix<T> matrix(Index i) const {
        return matrix_of(packed, i * packed.shape[-2] * packed.shape[-1]);
    }
};

template <class T>
Result lu_factor(In<T> a, bool swaps) {
    if (a.ndim() < 2) return decline;
    const Factors<T> lu(a, swaps);
    return {lu.packed, lu.pivots, lu.info};
}

template <class T>
Result solve(In<T> a, std::optional<In<T>> b) {
    const auto shape = solution_shape(a, b ? *b : a);
    if (!shape) return decline;
    const Factors<T> lu(a, true);
    const auto x = b ? empty<T>(*shape) : zeros<T>(*shape);
    if (x.size() == 0) return {x, lu.info};
    if (b) copy_into(x, *b);
    const Index n = a.shape[-1];
    const Layout stack = stack_of(x), factors = lu.info.broadcast_to(stack.shape);
    for_each_matrix({stack, factors}, double(n * n) * double(x.shape[-1]), [&](const Index* at) {
        const Matrix<T> m = matrix_of(x, at[0]);
        if (lu.info.data[at[1]]) return void(std::fill_n(m.data, n * m.columns, not_a_number<T>));
        for (Index i = 0; i < n && !b; ++i) m(i, i) = 1;
        for (Index i = 0; i < n; ++i) swap_rows(m, i, lu.pivots.data[at[1] * n + i] - 1);
        substitute<T>(lu.matrix(at[1]), {.upper = false, .unit = true}, m);
        substitute<T>(lu.matrix(at[1]), {.upper = true}, m);
    });
    return {x, lu.info};
}

// The product of the pivots is kept as a fraction and a power of two, so that it cannot overflow.
template <class T>
Result determinants(In<T> a) {
    if (!is_square(a)) return decline;
    const Factors<T> lu(a, true);
    const auto value = empty<T>(lu.info.shape), sign = empty<T>(lu.info.shape),
               log = empty<T>(lu.info.shape);
    const Index n = a.shape[-1];
    for_each_matrix({lu.info}, 64 * double(n), [&](const Index* at) {
        double fraction = 1;
        int power = 0;
        for (Index i = 0; i < n; ++i) {
            const double pivot = lu.matrix(*at)(i, i);
            int first = 0, second = 0;
            fraction = std::frexp(fraction * std::frexp(pivot, &first), &second);
            if (lu.pivots.data[*at * n + i] != i + 1) fraction = -fraction;
            if (std::isfinite(fraction)) power += first + second;
        }
        if (fraction == 0)
            fraction = 0;  // not -0
        else if (std::abs(fraction) < 0.7)
            fraction *= 2, --power;  // near 1, nothing may cancel
        value.data[*at] = T(std::ldexp(fraction, power));
        sign.data[*at] = T(fraction > 0 ? 1 : fraction < 0 ? -1 : fraction);
        log.data[*at] = T(std::log(std::abs(fraction)) + power * 0.6931471805599453);
    });
    return {value, sign, log};
}

Result row_order(In<Pivot> pivots, Index rows, bool inverse) {
    if (pivots.ndim() < 1 || rows < pivots.shape[-1]) return decline;
    Dims shape = pivots.shape;
    shape[-1] = rows;
    const auto order = empty<Index>(shape);
    const Index steps = pivots.shape[-1];
    for_each_matrix({stack_of(order, 1), stack_of(pivots, 1)}, double(rows), [&](const Index* at) {
        Index* const line = order.data + at[0];
        for (Index i = 0; i < rows; ++i) line[i] = i;
        for (Index step = 0; step < steps; ++step) {
            const Index i = inverse ? steps - 1 - step : step;
            const Index other = Index(pivots.data[at[1] + i * pivots.strides[-1]]) - 1;
            require_index(other, rows);
            std::swap(line[i], line[other]);
        }
    });
    return order;
}

LUCID_KERNEL(lu_factor, lu_factor<float>, lu_factor<double>);
LUCID_KERNEL(solve, solve<float>, solve<double>);
LUCID_KERNEL(determinants, determinants<float>, determinants<double>);
LUCID_KERNEL(row_order, row_order);

}  // namespace
}  // namespace lucid
