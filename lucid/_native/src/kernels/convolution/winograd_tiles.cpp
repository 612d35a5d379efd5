#include "kernels/convolution/winograd.h"

namespace lucid::conv::winograd {
namespace {

constexpr Index width = lanes<float>;

// A distance between runs of this size that keeps them out of each other's sets of the cache.
Index apart(Index size) { return round_up(size, 32) + 16; }

Index count_tiles(Index size, Index side, Index gap) {
    return size / (side * gap) * gap + std::min(size % (side * gap), gap);
}

Stencil with_window(Stencil stencil, Index points) {
    stencil.taps[2] = stencil.taps[3] = points;
    return stencil;
}

template <int n>
[[gnu::flatten]] void transform_input(const Transformed& to, const Tiling& tiling, const Box& block,
                                      const Images<const float> x) {
    const Stencil& stencil = tiling.stencil;
    const Scratch<float> padding(x.channels);
    std::fill_n(padding.data(), x.channels, 0.0f);
    const Index plane = to.plane;
    tiling.for_each_tile(block, [&](Index tile, Point corner) {
        for (int axis = 1; axis < 4; ++axis) {
            corner[axis] = corner[axis] * stencil.stride[axis] - stencil.padding[axis];
        }
        for (Index slice = 0; slice < tiling.slices; ++slice, corner[1] += stencil.dilation[1]) {
            const auto pixels = tiling.square_at<n, const float>(x, corner, padding.data());
            float* const row = to.at(0) + to.rows[tile] + slice * round_up(x.channels, width);
            vector_loop<float>(x.channels, [&](auto at) {
                tiling.prefetch_below<n - 2>(x, corner, n, at.index + tiling.step(x, 3));
                both_ways<n, n>([&](int i) { return at.load(pixels[i]); },
                                [](const Line<n>& line) { return spread(line); },
                                [&](int i, Vec<float> v) { store(row + i * plane + at.index, v); });
            });
        }
    });
}

}  // namespace

bool has_fraction(const Images<const float>& x) {
    for (Index i = 0; i < x.pixels(); ++i) {
        const float* pixel = x.data + x.offset(unravel(i, x.size));
        if (std::any_of(pixel, pixel + x.channels, is_fraction)) return true;
    }
    return false;
}

Tiling::Tiling(Index points, const Stencil& stencil, Index inputs, Index groups,
               const Images<const float>& out)
    : points(points),
      side(points - stencil.taps[3] + 1),
      counts{out.size[0], out.size[1], count_tiles(out.size[2], side, stencil.dilation[2]),
             count_tiles(out.size[3], side, stencil.dilation[3])},
      channels(inputs / groups),
      slices(stencil.taps[1]),
      stencil(stencil),
      panels(inputs, out.channels, groups, with_window(stencil, points)),
      weight_plane(apart(rows() * panels[0].stride)) {}

// In multiply-adds of vectors. Transforming a vector of weights costs as much as many of those,
// and more if the weights do not stay in cache.
double Tiling::cost(Index pixels) const {
    if (panels.packed_size() > 1 << 24) return infinity<double>;  // too much working memory
    const double outputs = double(panels.padded_outputs / width), products = rows() * outputs;
    const double transforms = 14 * (double(slices * ceil_div(channels, width)) + outputs);
    const double per_weight = panels.packed_size() > 1 << 21 ? 60 : 30;
    const double per_point =
        double(volume(counts)) * (products + transforms) + per_weight * products;
    return per_point * double(points * points) /
           (double(pixels) * products * double(stencil.taps[2] * stencil.taps[3]));
}

Transformed::Transformed(const Tiling& tiling, const Box& block, Index columns)
    : pitch(columns % 256 == 0 ? apart(columns) : columns),
      plane(apart(block.size[3] * pitch)),
      values(tiling.points * tiling.points * plane),
      rows(block.size[3]) {
    fill_offsets(rows.data(), block.size, {0, 0, 0, pitch});
}

TransformedInput::TransformedInput(const Tiling& tiling, const Box& block,
                                   const Images<const float>& x)
    : Transformed(tiling, block, tiling.slices * round_up(x.channels, width)),
      columns(tiling.rows()) {
    fill_offsets(columns.data(), {1, 1, tiling.channels, tiling.slices},
                 {0, 0, 1, round_up(x.channels, width)});
    (tiling.points == 4 ? transform_input<4> : transform_input<6>)(*this, tiling, block, x);
}

}  // namespace lucid::conv::winograd
