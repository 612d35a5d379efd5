// Winograd's convolution, for square kernels of stride 1: a 4x4 tile of outputs of a 3x3 kernel
// takes 36 products a channel pair, in place of 144. Taps along the depth count as more channels.
//
// Its sums hold terms that cancel. They can turn an infinity into NaN, and in a tile wider than 2
// they bring rounding errors from beside an output's own window. So every result is checked, and
// is summed directly unless it is finite and far larger than those errors. In a convolution that
// is decided pixel by pixel, so that no sample's result depends on what the others hold.
#pragma once

#include "kernels/convolution/panels.h"
#include "kernels/convolution/winograd_transforms.h"

namespace lucid::conv::winograd {

// Along each of two axes, `points` inputs and `taps` taps give `side` outputs.
template <int points_, int taps_>
struct Scheme {
    static constexpr int points = points_, taps = taps_, side = points - taps + 1;
    static constexpr bool is_local = side == 2;    // each output is made from its own window alone
    static constexpr bool is_exact = points == 4;  // on small integers, which people count with
};

inline bool is_fraction(float value) { return value != std::trunc(value); }
bool has_fraction(const Images<const float>& x);

// The pixel that a tap meets in the window of the output at `at`, or null in the padding.
inline const float* pixel_under(const Images<const float>& x, const Stencil& stencil, Point at,
                                const Point& tap) {
    for (int axis = 1; axis < 4; ++axis) {
        at[axis] = at[axis] * stencil.stride[axis] - stencil.padding[axis] +
                   tap[axis] * stencil.dilation[axis];
        if (at[axis] < 0 || at[axis] >= x.size[axis]) return nullptr;
    }
    return x.data + x.offset(at);
}

constexpr Index tiles_per_block = 48;

// The outputs of a problem, cut into tiles that are numbered in C order. A tile's pixels lie as far
// apart as the taps do, so the tiles of a dilated kernel interleave.
struct Tiling {
    Index points, side;
    Point counts;
    Index channels, slices;  // of the input: a group's channels, and the taps along the depth
    Stencil stencil;
    Panels panels;       // with one matrix for each point, whose rows are channels and slices
    Index weight_plane;  // the distance between those matrices

    Tiling(Index points, const Stencil& stencil, Index inputs, Index groups,
           const Images<const float>& out);
    Index rows() const { return channels * slices; }
    Point size() const { return {1, 1, 1, volume(counts)}; }
    // Where a panel's matrices start in a transformed weight.
    Index weight_offset(Index panel) const { return panel * points * points * weight_plane; }
    // An estimate of the time taken, over that of the direct sum for `pixels` outputs.
    double cost(Index pixels) const;

    // Calls body(index in the block, first pixel) for each tile of a block of `size()`.
    template <class Body>
    void for_each_tile(const Box& block, Body body) const {
        Point at = unravel(block.first[3], counts);
        for (Index i = 0; i < block.size[3]; ++i) {
            body(i, Point{at[0], at[1], start(2, at[2]), start(3, at[3])});
            for (int axis = 3; axis >= 0 && ++at[axis] == counts[axis]; --axis) at[axis] = 0;
        }
    }
    Index start(int axis, Index tile) const {
        const Index gap = stencil.dilation[axis];
        return gap == 1 ? tile * side : tile / gap * gap * side + tile % gap;
    }

    // The n x n pixels from `corner`, in C order, with `outside` for those past an edge.
    template <int n, class T>
    LUCID_INLINE auto square_at(const Images<T>& x, const Point& corner, T* outside) const {
        const auto inside = [&](int axis, Index i) {
            return std::size_t(corner[axis] + i * stencil.dilation[axis]) <
                   std::size_t(x.size[axis]);
        };
        const Index first = x.offset(corner), down = step(x, 2), across = step(x, 3);
        std::array<T*, n * n> pixels;
        for (int i = 0; i < n; ++i) {
            const bool has_row = inside(1, 0) && inside(2, i);
            LUCID_UNROLL
            for (int j = 0; j < n; ++j) {
                const Index offset = first + i * down + j * across;
                pixels[i * n + j] = (has_row & inside(3, j)) ? x.data + offset : outside;
            }
        }
        return pixels;
    }

    // Asks early for a vector of each of the n x n pixels that lie `rows` below `corner`. The
    // processor cannot foresee a walk along several short rows at once.
    template <int n, class T>
    LUCID_INLINE void prefetch_below(const Images<T>& x, const Point& corner, Index rows,
                                     Index channel) const {
        const Index down = step(x, 2), across = step(x, 3);
        const Index first = x.offset(corner) + rows * down + channel;
        for (int i = 0; i < n; ++i) {
            LUCID_UNROLL
            for (int j = 0; j < n; ++j) prefetch(x.data, first + i * down + j * across);
        }
    }

    template <class T>
    Index step(const Images<T>& x, int axis) const {
        return x.strides[axis] * stencil.dilation[axis];
    }
};

// Calls attempt(scheme, tiling) with each scheme that beats the direct sum, the fastest first,
// until one returns true.
template <class Attempt>
bool try_schemes(const Stencil& stencil, Index inputs, Index groups, const Images<const float>& out,
                 Attempt attempt) {
    if (stencil.stride[2] != 1 || stencil.stride[3] != 1) return false;
    if (std::min(inputs * stencil.taps[1], out.channels) < 16 * groups) return false;
    const auto run = [&](auto scheme, double limit = 1) {
        if (stencil.taps[2] != scheme.taps || stencil.taps[3] != scheme.taps) return false;
        const Tiling tiling(scheme.points, stencil, inputs, groups, out);
        return tiling.cost(out.pixels()) < std::min(limit, 0.9) && attempt(scheme, tiling);
    };
    if (stencil.taps[3] != 3) return run(Scheme<6, 5>()) || run(Scheme<4, 2>());
    const double small_tiles = Tiling(4, stencil, inputs, groups, out).cost(out.pixels());
    return run(Scheme<6, 3>(), small_tiles) || run(Scheme<4, 3>());
}

// For each point, a matrix with a row for each tile of a block.
struct Transformed {
    Index pitch, plane;
    Scratch<float> values;
    Scratch<Index> rows;  // the offset of each row

    Transformed(const Tiling& tiling, const Box& block, Index columns);
    float* at(Index point) const { return &values[point * plane]; }
};

// The input of a block, for the channels of `x`. Row i of a weight meets column `columns[i]`.
struct TransformedInput : Transformed {
    Scratch<Index> columns;

    TransformedInput(const Tiling& tiling, const Box& block, const Images<const float>& x);
};

}  // namespace lucid::conv::winograd
