// The Cholesky factor and its gradient. Both work on the transpose: an upper triangle, by rows.
#include "core/walk.h"
#include "kernels/linalg/blocks.h"

namespace lucid {
namespace {

// c -= a @ b on and above the diagonal. What lies just below it is spoiled.
template <class T>
void subtract_above(Operand<T> a, Operand<T> b, Matrix<T> c) {
    const Index n = c.rows, strip = std::max<Index>(32, n / 128 * 16);
    if (n <= strip) return subtract_product<T>(a, b, c);
    const Index strips = ceil_div(n, strip);
    parallel_tasks(strips, [&](Index task) {
        const Index j = strip * (task % 2 ? task / 2 : strips - 1 - task / 2);  // long, short, ...
        const Index width = std::min(strip, n - j);
        gemm_serial<T>(a.row_range(0, j + width), b.column_range(j, width),
                       block(c, 0, j + width, j, width), {.scale = -1, .accumulate = true});
    });
}

template <class T>
struct Quarters {
    Matrix<T> first, corner, second;

    explicit Quarters(Matrix<T> a) {
        const Index half = first_half(a.rows), rest = a.rows - half;
        first = block(a, 0, half, 0, half);
        corner = block(a, 0, half, half, rest);
        second = block(a, half, rest, half, rest);
    }
};

// A pivot that is not positive becomes NaN, which spreads to all that follows it.
template <class T>
void factor(Matrix<T> a) {
    if (a.rows <= 8) {
        for (Index i = 0; i < a.rows; ++i) {
            const T pivot = a(i, i) = a(i, i) > 0 ? std::sqrt(a(i, i)) : not_a_number<T>;
            for (Index j = i + 1; j < a.rows; ++j) {
                const T value = a(i, j) /= pivot;
                for (Index k = i + 1; k <= j; ++k) a(k, j) -= a(i, k) * value;
            }
        }
        return;
    }
    const Quarters<T> q(a);
    factor(q.first);
    substitute<T>(q.first.transposed(), {.upper = false}, q.corner);
    subtract_above<T>(q.corner.transposed(), q.corner, q.second);
    factor(q.second);
}

template <class T>
Result cholesky(In<T> a) {
    if (!is_square(a)) return decline;
    const auto u = empty<T>(a.shape);
    const auto info = zeros<std::int32_t>(stack_of(a).shape);
    copy_into(u, transposed(a));
    const Index n = a.shape[-1];
    for_each_matrix({stack_of(u), info}, double(n * n) * double(n), [&](const Index* at) {
        const Matrix<T> m = matrix_of(u, at[0]);
        factor(m);
        for (Index i = n - 1; i >= 0; --i) {
            std::fill_n(&m(i, 0), i, T(0));
            if (m(i, i) != m(i, i)) info.data[at[1]] = std::int32_t(i + 1);
        }
    });
    return {transposed(u), info};
}

// The steps of `factor` in reverse. The upper triangle of `g` holds half of the factor's gradient,
// and all of `g` ends as the matrix's.
template <class T>
void unfactor(Matrix<const T> u, Matrix<T> g) {
    if (u.rows == 1) {
        g(0, 0) /= u(0, 0);
        return;
    }
    const Quarters<const T> p(u);
    const Quarters<T> q(g);
    unfactor(p.second, q.second);
    subtract_product<T>(p.corner, q.second, q.corner);
    substitute<T>(p.first, {.upper = true}, q.corner);
    subtract_above<T>(p.corner, q.corner.transposed(), q.first);
    unfactor(p.first, q.first);
    transpose_block(&g(q.first.rows, 0), g.row_step, q.corner.data, g.row_step, q.corner.rows,
                    q.corner.columns);
}

template <class T>
Result cholesky_backward(In<T> grad, In<T> lower) {
    if (!is_square(lower) || grad.shape != lower.shape) return decline;
    const auto g = empty<T>(grad.shape);
    if (g.size() == 0) return g;
    const In<T> u = contiguous(transposed(lower));
    map_into(g, [](Vec<T> x) { return x * T(0.5); }, transposed(grad));
    const Index n = g.shape[-1];
    for_each_matrix({stack_of(g)}, double(n * n) * double(n + 32),
                    [&](const Index* at) { unfactor(matrix_of(u, *at), matrix_of(g, *at)); });
    return g;
}

LUCID_KERNEL(cholesky, cholesky<float>, cholesky<double>);
LUCID_KERNEL(cholesky_backward, cholesky_backward<float>, cholesky_backward<double>);

}  // namespace
}  // namespace lucid
