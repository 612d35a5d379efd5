// Winograd's F(2x2, 3x3): a 2x2 tile of outputs from 16 products a channel pair, in place of 36.
//
//     out = A' [(G weight G') * (B' input B)] A
//
// Larger tiles would save more, but this one rounds no worse than the direct sum, is exact on
// small integers, and computes each output from its own window alone. It can turn an infinity into
// NaN, so a result that is not finite is thrown away and computed directly.
#pragma once

#include "core/simd.h"
#include "kernels/conv/panels.h"

namespace lucid::conv::winograd {

constexpr int points = 16;
constexpr Index tiles_per_block = 128;

// Whether the method applies to a convolution with this output size, and is the faster one.
bool suits(const Stencil& stencil, Index groups, Index inputs, Index outputs, const Point& size);

// The number of tiles along each axis, and the 4x4 window that each reads.
Point tile_counts(const Point& size);
Stencil tile_stencil(const Stencil& stencil);

// A matrix of `tiles` rows for each point.
struct Transformed {
    Index pitch, plane;
    Scratch<float> values;
    Scratch<Index> rows;  // the offset of each row

    Transformed(Index tiles, Index channels);
    float* at(int point) const { return &values[point * plane]; }
};

// Fills `to` with B' input B, for each tile of a block.
void transform_input(const Transformed& to, const Images<const float>& x, const Stencil& tiles,
                     const Box& box);

// The pixels of one tile that lie inside an image.
struct Tile {
    Index offset;
    bool has_second_row, has_second_column;
};

template <class T, class Body>
void for_each_tile(const Images<T>& images, const Box& box, Body body) {
    Index index = 0;
    for_each_point(box.size, [&](const Point& at) {
        const Point pixel = {box.first[0] + at[0], box.first[1] + at[1], 2 * (box.first[2] + at[2]),
                             2 * (box.first[3] + at[3])};
        body(index++, Tile{images.offset(pixel), pixel[2] + 1 < images.size[2],
                           pixel[3] + 1 < images.size[3]});
    });
}

template <int n>
using Line = std::array<Vec<float>, n>;
template <int n>
using Square = std::array<Line<n>, n>;

// M x M', where `map` multiplies a line by M.
template <int to, int from, class Map>
LUCID_INLINE Square<to> both_ways(const Square<from>& x, Map map) {
    std::array<Line<from>, to> columns;
    LUCID_UNROLL
    for (int i = 0; i < from; ++i) {
        const Line<to> row = map(x[i]);
        LUCID_UNROLL
        for (int j = 0; j < to; ++j) columns[j][i] = row[j];
    }
    Square<to> result;
    LUCID_UNROLL
    for (int j = 0; j < to; ++j) {
        const Line<to> column = map(columns[j]);
        LUCID_UNROLL
        for (int i = 0; i < to; ++i) result[i][j] = column[i];
    }
    return result;
}

// A square whose elements, in C order, lie `step` apart.
template <int n>
LUCID_INLINE Square<n> load_square(const float* from, Index step) {
    Square<n> square;
    LUCID_UNROLL
    for (int i = 0; i < n * n; ++i) square[i / n][i % n] = load(from + i * step);
    return square;
}

template <int n>
LUCID_INLINE void store_square(float* to, Index step, const Square<n>& square) {
    LUCID_UNROLL
    for (int i = 0; i < n * n; ++i) store(to + i * step, square[i / n][i % n]);
}

}  // namespace lucid::conv::winograd
