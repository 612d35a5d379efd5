// Products with very few rows or columns, whose operands both run along the summed dimension.
#pragma once

#include "core/gemm.h"
#include "core/halves.h"

namespace lucid {

// Dot products of `few` rows of x with four rows of y, all contiguous.
template <class T, class Y, int few>
void dot_rows(Matrix<const T> x, const Y* const (&y)[4], T (&dots)[4][4]) {
    Vec<T> sums[few][4] = {};
    vector_loop<T>(x.columns, [&](auto at) {
        LUCID_UNROLL
        for (int j = 0; j < 4; ++j) {
            __builtin_prefetch(y[j] + at.index + 1024 / sizeof(Y));
            const Vec<T> value = load_wide(at, y[j]);
            LUCID_UNROLL
            for (int i = 0; i < few; ++i) sums[i][j] += at.load(x.data + i * x.row_step) * value;
        }
    });
    LUCID_UNROLL
    for (int i = 0; i < few; ++i) {
        LUCID_UNROLL
        for (int j = 0; j < 4; ++j) dots[i][j] = reduce_sum(sums[i][j]);
    }
}

// c(i, j) comes from row i of x and row j of y. The bias goes by i if c is `flipped`, or else by j.
template <class T, class Y>
void multiply_by_dots(Matrix<const T> x, Matrix<const Y> y, Matrix<T> c,
                      const Epilogue<T>& epilogue, bool flipped) {
    constexpr int most = vector_registers / 8;
    const auto finish = [&](Index i, Index j, T dot) {
        T value = dot * epilogue.scale + (epilogue.bias ? epilogue.bias[flipped ? i : j] : 0);
        if (epilogue.accumulate) value += c(i, j);
        c(i, j) = epilogue.relu && value < 0 ? 0 : value;
    };
    // One row from each quarter of y makes four long streams, which memory serves twice as fast as
    // it does four neighbouring rows.
    const Index quarter = ceil_div(y.rows, 4);
    for (Index j = 0; j < quarter; ++j) {
        Index width = 4;
        while (j + (width - 1) * quarter >= y.rows) --width;
        const Y* y_rows[4];
        for (Index r = 0; r < 4; ++r) y_rows[r] = &y(j + std::min(r, width - 1) * quarter, 0);
        for (Index i = 0, few; i < x.rows; i += few) {
            few = x.rows - i >= most ? most : x.rows - i >= 2 ? 2 : 1;
            T dots[4][4];
            const auto kernel = few == most ? dot_rows<T, Y, most>
                                : few == 2  ? dot_rows<T, Y, 2>
                                            : dot_rows<T, Y, 1>;
            kernel(x.row_range(i, few), y_rows, dots);
            for (Index r = 0; r < few; ++r) {
                for (Index s = 0; s < width; ++s) finish(i + r, j + s * quarter, dots[r][s]);
            }
        }
    }
}

}  // namespace lucid
