// Triangular matrices and their systems.
#include "kernels/linalg/blocks.h"

#include "core/walk.h"

namespace lucid {
namespace {

constexpr int leaf_rows = 16, strip_vectors = 4;

Index grain_of(double work) { return grain_for(Index(std::min(32 + work / 4, 1e9))); }

template <class T>
void subtract(Matrix<const T> a, Matrix<const T> b, Matrix<T> c, bool threaded) {
    if (c.rows * c.columns * a.columns > 128) {
        const Epilogue<T> minus = {.scale = -1, .accumulate = true};
        return threaded ? gemm(a, b, c, minus) : gemm_serial(a, b, c, minus);
    }
    for (Index i = 0; i < c.rows; ++i) {
        for (Index j = 0; j < c.columns; ++j) {
            T value = c(i, j);
            for (Index k = 0; k < a.columns; ++k) value -= a(i, k) * b(k, j);
            c(i, j) = value;
        }
    }
}

// Forward substitution on rows that each hold `count` numbers or vectors.
template <class T, class V, int count>
LUCID_INLINE void forward(Matrix<const T> a, bool unit, V (&x)[leaf_rows][count]) {
    for (Index i = 0; i < a.rows; ++i) {
        V row[count];
        LUCID_UNROLL
        for (int v = 0; v < count; ++v) row[v] = x[i][v];
        for (Index j = 0; j < i; ++j) {
            LUCID_UNROLL
            for (int v = 0; v < count; ++v) row[v] -= a(i, j) * x[j][v];
        }
        LUCID_UNROLL
        for (int v = 0; v < count; ++v) x[i][v] = unit ? row[v] : row[v] / a(i, i);
    }
}

template <class T>
void substitute_leaf(Matrix<const T> a, Triangle triangle, Matrix<T> x) {
    const Index n = a.rows, strip = strip_vectors * lanes<T>;
    if (triangle.upper) {  // reversed, it is a lower one
        a = {&a(n - 1, n - 1), n, n, -a.row_step, -a.column_step};
        x = {&x(n - 1, 0), n, x.columns, -x.row_step};
    }
    Index j = 0;
    for (Vec<T> rows[leaf_rows][strip_vectors]; j + strip <= x.columns; j += strip) {
        for (Index i = 0; i < n; ++i) std::memcpy(rows[i], &x(i, j), sizeof rows[i]);
        forward(a, triangle.unit, rows);
        for (Index i = 0; i < n; ++i) std::memcpy(&x(i, j), rows[i], sizeof rows[i]);
    }
    for (Vec<T> rows[leaf_rows][1]; j + 1 < x.columns; j += lanes<T>) {
        const Index count = std::min<Index>(lanes<T>, x.columns - j);
        for (Index i = 0; i < n; ++i) rows[i][0] = load(&x(i, j), count);
        forward(a, triangle.unit, rows);
        for (Index i = 0; i < n; ++i)
            count == lanes<T> ? store(&x(i, j), rows[i][0]) : store(&x(i, j), rows[i][0], count);
    }
    if (T rows[leaf_rows][1]; j < x.columns) {
        for (Index i = 0; i < n; ++i) rows[i][0] = x(i, j);
        forward(a, triangle.unit, rows);
        for (Index i = 0; i < n; ++i) x(i, j) = rows[i][0];
    }
}

template <class T>
void substitute_halves(Matrix<const T> a, Triangle triangle, Matrix<T> x, bool threaded) {
    if (a.rows <= leaf_rows) return substitute_leaf(a, triangle, x);
    struct Part {
        Index start, size;
    };
    const Index half = first_half(a.rows);
    Part first = {0, half}, second = {half, a.rows - half};
    if (triangle.upper) std::swap(first, second);
    const auto rows = [&](Part p) { return x.row_range(p.start, p.size); };
    const auto part = [&](Part p, Part q) { return block(a, p.start, p.size, q.start, q.size); };
    substitute_halves(part(first, first), triangle, rows(first), threaded);
    subtract<T>(part(second, first), rows(first), rows(second), threaded);
    substitute_halves(part(second, second), triangle, rows(second), threaded);
}

}  // namespace

void for_each_matrix(std::initializer_list<Layout> stacks, double work,
                     Callback<const Index*> body) {
    if (stacks.begin()->size() == 0) return;
    const Walk walk = stacks;
    const auto run = [&](Index begin, Index end) {
        walk.visit(begin, end, [&](const Index* first, Index length) {
            for (Index i = 0, at[Walk::max_operands]; i < length; ++i) {
                for (int k = 0; k < walk.operands; ++k) at[k] = first[k] + i * walk.step(k);
                body(at);
            }
        });
    };
    const Index count = walk.size();
    count < thread_count() ? run(0, count) : parallel_for(count, grain_of(work), run);
}

std::optional<Dims> solution_shape(const Layout& a, const Layout& b) {
    if (!is_square(a) || b.ndim() < 2 || b.shape[-2] != a.shape[-1]) return none;
    Dims shape = stack_of(a).shape;
    if (!broadcast_shapes(shape, stack_of(b).shape)) return none;
    shape.push_back(b.shape[-2]);
    shape.push_back(b.shape[-1]);
    return shape;
}

template <class T>
void subtract_product(Operand<T> a, Operand<T> b, Matrix<T> c) {
    subtract(a, b, c, true);
}

template <class T>
void substitute(Operand<T> a, Triangle triangle, Matrix<T> x) {
    if (x.rows == 0 || x.columns == 0) return;
    constexpr Index strip = strip_vectors * lanes<T>;
    const Index strips = ceil_div(x.columns, strip);
    if (strips == 1 || a.rows * a.rows * strips < 4096)
        return substitute_halves(a, triangle, x, true);
    const Chunks chunks(strips, 1, strips < 32 ? 1 : 2);
    parallel_tasks(chunks.count, [&](Index i) {
        const Index first = chunks.begin(i) * strip;
        const Index last = std::min(chunks.end(i) * strip, x.columns);
        substitute_halves(a, triangle, x.column_range(first, last - first), false);
    });
}

template void subtract_product(Operand<float>, Operand<float>, Matrix<float>);
template void subtract_product(Operand<double>, Operand<double>, Matrix<double>);
template void substitute(Operand<float>, Triangle, Matrix<float>);
template void substitute(Operand<double>, Triangle, Matrix<double>);

namespace {

template <class T>
Result solve_triangular(In<T> a, In<T> b, bool upper, bool unit) {
    const auto shape = solution_shape(a, b);
    if (!shape) return decline;
    const auto x = empty<T>(*shape);
    if (x.size() == 0) return x;
    copy_into(x, b);
    const Layout stack = stack_of(x);
    const double work = double(a.shape[-1]) * double(b.shape[-2] * b.shape[-1]);
    for_each_matrix({stack, stack_of(a).broadcast_to(stack.shape)}, work, [&](const Index* at) {
        substitute<T>(matrix_of(a, at[1]), {upper, unit}, matrix_of(x, at[0]));
    });
    return x;
}

template <class T>
Result triangle_of(In<T> a, bool upper, Index diagonal) {
    if (a.ndim() < 2) return decline;
    const bool flipped = a.strides[-2] == 1 && a.strides[-1] != 1;  // it keeps its layout
    diagonal = std::clamp(diagonal, -a.shape[-2], a.shape[-1]);
    if (flipped) a = transposed(a), upper = !upper, diagonal = -diagonal;
    const T* from = contiguous(a).data;
    const auto out = empty<T>(a.shape);
    const Index rows = a.shape[-2], width = a.shape[-1];
    parallel_for(width ? out.size() / width : 0, grain_for(width), [&](Index begin, Index end) {
        for (Index i = begin; i < end; ++i) {
            const Index edge = std::clamp<Index>(i % rows + diagonal + !upper, 0, width);
            const Index kept = i * width + (upper ? edge : 0);
            const Index count = upper ? width - edge : edge;
            std::memset(out.data + i * width + (upper ? 0 : edge), 0, (width - count) * sizeof(T));
            std::memcpy(out.data + kept, from + kept, count * sizeof(T));
        }
    });
    return flipped ? transposed(out) : out;
}

Result require_success(In<std::int32_t> info) {
    const std::int32_t* codes = contiguous(info).data;
    for (Index i = 0; i < info.size(); ++i) require(!codes[i], "a factorization failed");
    return none;
}

LUCID_KERNEL(solve_triangular, solve_triangular<float>, solve_triangular<double>);
LUCID_KERNEL(triangle_of, triangle_of<float>, triangle_of<double>, triangle_of<std::int64_t>,
             triangle_of<bool>);
LUCID_KERNEL(require_success, require_success);

}  // namespace
}  // namespace lucid
