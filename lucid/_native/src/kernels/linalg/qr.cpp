// Householder's QR factorization, with LAPACK's signs. It works on transposes, whose rows are the
// matrix's columns.
#include "kernels/linalg/blocks.h"

namespace lucid {
namespace {

constexpr Index panel_rows = 16;

template <class T>
T dot(const T* x, const T* y, Index count) {
    Vec<T> sums[4] = {};
    Index i = 0;
    for (; i + 4 * lanes<T> <= count; i += 4 * lanes<T>) {
        LUCID_UNROLL
        for (int v = 0; v < 4; ++v)
            sums[v] += load(x + i + v * lanes<T>) * load(y + i + v * lanes<T>);
    }
    for (; i + lanes<T> <= count; i += lanes<T>) sums[0] += load(x + i) * load(y + i);
    T total = i ? reduce_sum(sums[0] + sums[1] + (sums[2] + sums[3])) : 0;
    for (; i < count; ++i) total += x[i] * y[i];
    return total;
}

template <class T>
T norm(const T* x, Index count) {
    const T squares = dot(x, x, count);
    constexpr T least = std::numeric_limits<T>::min() / std::numeric_limits<T>::epsilon();
    if (squares > least && squares < infinity<T>) return std::sqrt(squares);
    T total = 0;
    for (Index i = 0; i < count; ++i) total = std::hypot(total, x[i]);
    return total;
}

// Reflects each row of `rows` in the vector (1, v[1], v[2], ...).
template <class T>
void reflect(const T* v, T scale, Matrix<T> rows) {
    for (Index r = 0; r < rows.rows && scale != 0; ++r) {
        T* const x = &rows(r, 0);
        const T share = scale * (x[0] + dot(v + 1, x + 1, rows.columns - 1));
        x[0] -= share;
        Index i = 1;
        for (; i + lanes<T> <= rows.columns; i += lanes<T>)
            store(x + i, load(x + i) - share * load(v + i));
        for (; i < rows.columns; ++i) x[i] -= share * v[i];
    }
}

// Does `reflect` for each vector of a panel, first to last or `backwards`, by matrix products.
template <class T>
void reflect_all(Matrix<const T> panel, const T* scales, bool backwards, Matrix<T> rows) {
    if (rows.rows == 0) return;
    const Index count = panel.rows, length = panel.columns;
    const Scratch<T> memory(count * (length + count + rows.rows));
    const Matrix<T> v = {memory.data(), count, length, length};
    const Matrix<T> overlaps = {v.data + count * length, count, count, count};
    const Matrix<T> shares = {overlaps.data + count * count, count, rows.rows, rows.rows};
    for (Index i = 0; i < count; ++i) {
        std::fill_n(&v(i, 0), length, T(0));
        if (scales[i] == 0) continue;
        v(i, i) = 1;
        std::copy_n(&panel(i, 0) + i + 1, length - i - 1, &v(i, 0) + i + 1);
    }
    // The share of each vector depends on those before it, through a triangular system.
    gemm<T>(v, v.transposed(), overlaps);
    for (Index i = 0; i < count; ++i) overlaps(i, i) = scales[i] == 0 ? 1 : 1 / scales[i];
    gemm<T>(v, rows.transposed(), shares);
    substitute<T>(overlaps, {.upper = backwards}, shares);
    subtract_product<T>(shares.transposed(), v, rows);
}

template <class T>
Matrix<T> corner(Matrix<T> a, Index row, Index end, Index column) {
    return block(a, std::min(row, a.rows - 1), end - row, column, a.columns - column);
}

// Leaves R on and before the diagonal, and the vectors after it.
template <class T>
void factor(Matrix<T> a, T* scales, Index steps) {
    for (Index first = 0; first < steps; first += panel_rows) {
        const Index end = std::min(first + panel_rows, steps);
        for (Index j = first; j < end; ++j) {
            T* const v = &a(j, j);
            const Index length = a.columns - j;
            const T head = v[0], rest = norm(v + 1, length - 1);
            scales[j] = 0;
            if (rest == 0) continue;
            v[0] = -std::copysign(std::hypot(head, rest), head);
            scales[j] = (v[0] - head) / v[0];
            const T gap = head - v[0];
            Index i = 1;
            for (; i + lanes<T> <= length; i += lanes<T>) store(v + i, load(v + i) / gap);
            for (; i < length; ++i) v[i] /= gap;
            reflect(v, scales[j], corner(a, j + 1, end, j));
        }
        reflect_all<T>(corner(a, first, end, first), scales + first, false,
                       corner(a, end, a.rows, first));
    }
}

// Turns zeros into the first rows of the transpose of Q.
template <class T>
void expand(Matrix<const T> a, const T* scales, Index steps, Matrix<T> q) {
    for (Index i = 0; i < q.rows; ++i) q(i, i) = 1;
    for (Index first = round_up(steps, panel_rows); (first -= panel_rows) >= 0;) {
        const Index end = std::min(first + panel_rows, steps);
        reflect_all(corner(a, first, end, first), scales + first, true,
                    corner(q, end, q.rows, first));
        for (Index j = end - 1; j >= first; --j) reflect(&a(j, j), scales[j], corner(q, j, end, j));
    }
}

template <class T>
Result qr(In<T> a, bool complete) {
    if (a.ndim() < 2 || a.size() == 0) return decline;
    const Index rows = a.shape[-2], columns = a.shape[-1], steps = std::min(rows, columns);
    const auto work = empty<T>(transposed(a).shape);
    copy_into(work, transposed(a));
    Dims q_shape = work.shape, r_shape = work.shape;
    q_shape[-2] = r_shape[-1] = complete ? rows : steps;
    const auto q = zeros<T>(q_shape), r = zeros<T>(r_shape);
    const double cost = double(rows * columns) * double(4 * steps + 32);
    for_each_matrix({stack_of(work), stack_of(q), stack_of(r)}, cost, [&](const Index* at) {
        const Scratch<T> scales(steps);
        const Matrix<T> m = matrix_of(work, at[0]);
        factor(m, scales.data(), steps);
        expand<T>(m, scales.data(), steps, matrix_of(q, at[1]));
        for (Index j = 0; j < columns; ++j)
            std::copy_n(&m(j, 0), std::min(j + 1, steps), &matrix_of(r, at[2])(j, 0));
    });
    return {transposed(q), transposed(r)};
}

LUCID_KERNEL(qr, qr<float>, qr<double>);

}  // namespace
}  // namespace lucid
