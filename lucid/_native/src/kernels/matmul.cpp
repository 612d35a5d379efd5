// NumPy's matmul, and the linear layer.
#include "core/gemm.h"
#include "core/kernel.h"
#include "core/walk.h"

namespace lucid {
namespace {

// On macOS, NumPy's products run on the matrix unit, which vector code cannot match.
#if defined(__APPLE__)
constexpr bool numpy_is_faster = true;
#else
constexpr bool numpy_is_faster = false;
#endif

Layout leading(const Layout& x, int trailing) {
    return {x.shape.slice(0, x.ndim() - trailing), x.strides.slice(0, x.ndim() - trailing)};
}

// All of x as one matrix with the last dimension for columns, if strides can express that.
template <class T>
std::optional<Matrix<const T>> folded(const In<T>& x) {
    const Layout rows = leading(x, 1);
    const Walk walk = {Layout::c_order(rows.shape), rows};
    if (walk.shape.size() > 1 && rows.size() > 0) return none;
    return Matrix<const T>{x.data, rows.size(), x.shape[-1], walk.step(1), x.strides[-1]};
}

template <class T>
Matrix<const T> as_rows(const In<T>& x) {
    const auto matrix = folded(x);
    return matrix ? *matrix : *folded(contiguous(x));
}

template <class T>
void multiply_batches(const In<T>& a, const In<T>& b, const Array<T>& out) {
    const Layout batches = leading(out, 2);
    const Walk walk = {batches, leading(a, 2).broadcast_to(batches.shape),
                       leading(b, 2).broadcast_to(batches.shape)};
    const auto multiply = [&](Index begin, Index end, bool threaded) {
        walk.visit(begin, end, [&](const Index* at, Index length) {
            for (Index i = 0; i < length; ++i) {
                const auto c = matrix_of(out, at[0] + i * walk.step(0));
                const auto x = matrix_of(a, at[1] + i * walk.step(1));
                const auto y = matrix_of(b, at[2] + i * walk.step(2));
                threaded ? gemm(x, y, c) : gemm_serial(x, y, c);
            }
        });
    };
    const Index count = walk.size(), threads = thread_count();
    if (count < 4 * threads && count % threads != 0) return multiply(0, count, true);
    const Index work = 64 + out.shape[-2] * ceil_div(out.shape[-1], lanes<T>) *
                                std::min<Index>(a.shape[-1], 1 << 14);
    parallel_for(count, grain_for(work),
                 [&](Index begin, Index end) { multiply(begin, end, false); });
}

template <class T>
Result matmul(In<T> a, In<T> b) {
    if (numpy_is_faster || a.ndim() == 0 || b.ndim() == 0) return decline;
    const bool a_is_vector = a.ndim() == 1, b_is_vector = b.ndim() == 1;
    if (a_is_vector) a = {a.data, {{1, a.shape[0]}, {0, a.strides[0]}}};
    if (b_is_vector) b = {b.data, {{b.shape[0], 1}, {b.strides[0], 0}}};
    Dims shape = leading(a, 2).shape;
    if (a.shape[-1] != b.shape[-2] || !broadcast_shapes(shape, leading(b, 2).shape)) return decline;

    Dims visible = shape;
    if (!a_is_vector) visible.push_back(a.shape[-2]);
    if (!b_is_vector) visible.push_back(b.shape[-1]);
    shape.push_back(a.shape[-2]);
    shape.push_back(b.shape[-1]);
    const Array<T> out = empty<T>(shape);
    if (out.size() == 0) return out.reshaped(visible);

    if (shape.size() == 2) {
        gemm(matrix_of(a), matrix_of(b), matrix_of(out));
    } else if (const auto rows = leading(b, 2).size() == 1 ? folded(a) : none) {
        gemm<T>(*rows, matrix_of(b), {out.data, rows->rows, shape[-1], shape[-1]});
    } else {
        multiply_batches(a, b, out);
    }
    return out.reshaped(visible);
}

template <class T>
Result linear(In<T> x, In<T> weight, std::optional<In<T>> bias) {
    if (numpy_is_faster || x.ndim() == 0 || weight.ndim() != 2) return decline;
    const Index outputs = weight.shape[0];
    if (x.shape[-1] != weight.shape[1] || (bias && bias->shape != Dims{outputs})) return decline;
    Dims shape = x.shape;
    shape[-1] = outputs;
    const Array<T> out = empty<T>(shape);
    const Matrix<const T> rows = as_rows(x);
    gemm<T>(rows, matrix_of(weight).transposed(), {out.data, rows.rows, outputs, outputs},
            {.bias = bias ? contiguous(*bias).data : nullptr});
    return out;
}

// The sum over all rows of the outer product of a row of `a` with the same row of `b`.
template <class T>
Result sum_of_outer_products(In<T> a, In<T> b) {
    if (numpy_is_faster || a.ndim() == 0 || b.ndim() == 0) return decline;
    if (leading(a, 1).shape != leading(b, 1).shape) return decline;
    const Array<T> out = empty<T>({a.shape[-1], b.shape[-1]});
    gemm(as_rows(a).transposed(), as_rows(b), matrix_of(out));
    return out;
}

}  // namespace

LUCID_KERNEL(matmul, matmul<float>, matmul<double>);
LUCID_KERNEL(linear, linear<float>, linear<double>);
LUCID_KERNEL(sum_of_outer_products, sum_of_outer_products<float>, sum_of_outer_products<double>);

}  // namespace lucid
