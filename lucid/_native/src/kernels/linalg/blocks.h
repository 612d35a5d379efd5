// What the factorizations share. Each halves its matrix, so that products do most of the work.
#pragma once

#include "core/gemm.h"
#include "core/kernel.h"

namespace lucid {

// The dimensions in front of the last two, or of the last `trailing`.
inline Layout stack_of(const Layout& x, int trailing = 2) {
    return {x.shape.slice(0, x.ndim() - trailing), x.strides.slice(0, x.ndim() - trailing)};
}

inline bool is_square(const Layout& x) { return x.ndim() >= 2 && x.shape[-1] == x.shape[-2]; }

template <class T>
Array<T> transposed(Array<T> x) {
    std::swap(x.shape[-1], x.shape[-2]);
    std::swap(x.strides[-1], x.strides[-2]);
    return x;
}

template <class T>
Matrix<T> block(Matrix<T> a, Index row, Index rows, Index column, Index columns) {
    return a.row_range(row, rows).column_range(column, columns);
}

// About half of `size`, in whole vectors if it is large enough.
constexpr Index first_half(Index size) { return size < 32 ? size / 2 : (size + 16) / 32 * 16; }

// Calls body(offsets) for each place in stacks of one shape. One matrix takes `work` multiply-adds.
void for_each_matrix(std::initializer_list<Layout> stacks, double work,
                     Callback<const Index*> body);

// The shape of the x in a @ x = b, if `a` is square and the two fit.
std::optional<Dims> solution_shape(const Layout& a, const Layout& b);

// c -= a @ b.
template <class T>
void subtract_product(Operand<T> a, Operand<T> b, Matrix<T> c);

// Which part of a matrix is read. With `unit`, its diagonal counts as ones.
struct Triangle {
    bool upper, unit = false;
};

// Replaces x, whose rows are contiguous, with inverse(a) @ x.
template <class T>
void substitute(Operand<T> a, Triangle triangle, Matrix<T> x);

}  // namespace lucid
