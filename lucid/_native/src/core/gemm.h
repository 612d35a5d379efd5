// Matrix products for float and double, from a threaded whole down to one register tile.
#pragma once

#include <algorithm>

#include "core/array.h"
#include "core/simd.h"

namespace lucid {

// A view with any strides.
template <class T>
struct Matrix {
    T* data;
    Index rows, columns, row_step, column_step = 1;

    T& operator()(Index i, Index j) const { return data[i * row_step + j * column_step]; }
    operator Matrix<const T>() const
        requires(!std::is_const_v<T>)
    {
        return {data, rows, columns, row_step, column_step};
    }
    Matrix transposed() const { return {data, columns, rows, column_step, row_step}; }
    Matrix row_range(Index first, Index count) const {
        return {data + first * row_step, count, columns, row_step, column_step};
    }
    Matrix column_range(Index first, Index count) const {
        return {data + first * column_step, rows, count, row_step, column_step};
    }
};

// The last two dimensions of `x`, starting `offset` elements in.
template <class T>
Matrix<T> matrix_of(const Array<T>& x, Index offset = 0) {
    require(x.ndim() >= 2, "a matrix needs two dimensions");
    return {x.data + offset, x.shape[-2], x.shape[-1], x.strides[-2], x.strides[-1]};
}

// What is stored: c = scale * (a @ b) + bias + (accumulate ? c : 0), then ReLU if asked.
template <class T>
struct Epilogue {
    const T* bias = nullptr;  // contiguous, one value a column
    T scale = 1;
    bool accumulate = false;
    bool relu = false;

    // Stores `count` sums to a row of c, from column `first` on.
    void finish(T* row, const T* sums, Index first, Index count) const {
        vector_loop<T>(count, [&](auto at) {
            Vec<T> value = at.load(sums) * scale;
            if (bias) value += at.load(bias + first);
            if (accumulate) value += at.load(row + first);
            at.store(row + first, relu ? max(Vec<T>{}, value) : value);
        });
    }
};

// The register tile is tile_rows by panel_width<T>.
constexpr int tile_rows = 6, tile_vectors = vector_registers / 8;
template <class T>
constexpr int panel_width = tile_vectors * lanes<T>;

// The right-hand matrix, laid out for the microkernel: panels of `panel_width` columns, one after
// another, each in C order. The last panel is as narrow as whole vectors allow, padded with zeros.
template <class T>
struct Packed {
    const T* data;
    Index rows, columns;

    static Index size_for(Index rows, Index columns) { return rows * round_up(columns, lanes<T>); }
    // `first` is a multiple of panel_width<T>. So is `count`, unless the range runs to the end.
    Packed column_range(Index first, Index count) const {
        return {data + first * rows, rows, count};
    }
};

// A product goes by blocks of b that fit in the L2 cache. A tile of a's rows must fit in L1.
template <class T>
constexpr Index block_depth(const Matrix<T>& a) {
    return (a.column_step == 1 ? 4096 : 1024) / sizeof(T);
}
template <class T>
constexpr Index block_width(Index depth) {
    constexpr Index elements = (vector_bytes == 64 ? 384 : 192) * 1024 / sizeof(T);
    return std::max<Index>(elements / (depth + !depth) / panel_width<T>, 1) * panel_width<T>;
}

// T is deduced from the output alone, so that a Matrix<T> passes for an input.
template <class T>
using Operand = std::type_identity_t<Matrix<const T>>;

// Packs `b` into `memory`, which holds Packed<T>::size_for(b.rows, b.columns) elements.
// Threaded when large.
template <class T>
Packed<T> pack(Operand<T> b, T* memory);

// In all that follows, c has column_step 1 and overlaps no input.

template <class T>
void require_product(Operand<T> a, Index b_rows, Index b_columns, Matrix<T> c) {
    require(a.columns == b_rows && a.rows == c.rows && b_columns == c.columns,
            "the matrices do not match");
    require(c.column_step == 1 || c.columns <= 1 || c.rows == 0,
            "the product's rows must be contiguous");
}

// On the thread pool.
template <class T>
void gemm(Operand<T> a, Operand<T> b, Matrix<T> c, const Epilogue<T>& epilogue = {});
template <class T>
void gemm(Operand<T> a, Packed<T> b, Matrix<T> c, const Epilogue<T>& epilogue = {});

// On this thread, for use inside a task. Apply any other activation to `c` while it is in cache.
template <class T>
void gemm_serial(Operand<T> a, Operand<T> b, Matrix<T> c, const Epilogue<T>& epilogue = {});
template <class T>
void gemm_serial(Operand<T> a, Packed<T> b, Matrix<T> c, const Epilogue<T>& epilogue = {});

// Where the microkernel finds each panel of b: in place, or packed. It reads rows in whole vectors.
template <class T>
struct Panels {
    const T* data;
    Index panel_step, row_step;
    const T* last;  // the final panel, if it is narrower than the others
    Index last_row_step;

    static Panels in_place(Matrix<const T> b) {
        const Index whole = b.columns / panel_width<T> * panel_width<T>;
        return {b.data, panel_width<T>, b.row_step, b.data + whole, b.row_step};
    }
    static Panels of(Packed<T> b, Index first_row) {
        const Index whole = b.columns / panel_width<T> * panel_width<T>;
        const Index narrow = round_up(b.columns - whole, lanes<T>);
        return {b.data + first_row * panel_width<T>, b.rows * panel_width<T>, panel_width<T>,
                b.data + whole * b.rows + first_row * narrow, narrow};
    }
};

// The product straight from the microkernel, with no checks, blocks or copies.
template <class T>
void gemm_tiles(Operand<T> a, const Panels<T>& b, Matrix<T> c, const Epilogue<T>& epilogue = {});

}  // namespace lucid
