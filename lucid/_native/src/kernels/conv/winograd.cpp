#include "kernels/conv/winograd.h"

#include <atomic>

#include "kernels/conv/correlate.h"
#include "kernels/conv/gathered.h"

namespace lucid::conv {
namespace winograd {

constexpr Index width = lanes<float>;

bool suits(const Stencil& stencil, Index groups, Index inputs, Index outputs, const Point& size) {
    const Point ones = {1, 1, 1, 1};
    const Index tiles = volume(tile_counts(size));
    return stencil.taps == Point{1, 1, 3, 3} && stencil.stride == ones &&
           stencil.dilation == ones && groups == 1 && std::min(inputs, outputs) >= 16 &&
           tiles >= 96 && volume(size) >= 2.5 * tiles;
}

Point tile_counts(const Point& size) {
    return {size[0], size[1], ceil_div(size[2], 2), ceil_div(size[3], 2)};
}

Stencil tile_stencil(const Stencil& stencil) {
    Stencil tiles = stencil;
    tiles.taps = {1, 1, 4, 4};
    tiles.stride = {1, 1, 2, 2};
    return tiles;
}

// The paddings keep rows, and planes, from competing for the same sets of the cache.
Transformed::Transformed(Index tiles, Index channels)
    : pitch(round_up(channels, width) + (channels % 256 == 0 ? 16 : 0)),
      plane(round_up(tiles * pitch, 128) + 80),
      values(points * plane),
      rows(tiles) {
    fill_offsets(rows.data(), {1, 1, 1, tiles}, {0, 0, 0, pitch});
}

[[gnu::flatten]] void transform_input(const Transformed& to, const Images<const float>& x,
                                      const Stencil& tiles, const Box& box) {
    const Patches patches(x, tiles, box, true);
    const Index down = patches.taps()[4], across = patches.taps()[1];
    const Index channels = x.channels, plane = to.plane;
    for (Index tile = 0, count = volume(box.size); tile < count; ++tile) {
        const float* from = patches.data() + patches.pixels()[tile];
        float* row = to.at(0) + to.rows[tile];
        for (Index c = 0; c < channels; c += width) {
            Square<4> input;
            LUCID_UNROLL
            for (int i = 0; i < points; ++i)
                input[i / 4][i % 4] = load(from + c + i / 4 * down + i % 4 * across);
            store_square<4>(row + c, plane, both_ways<4, 4>(input, [](const Line<4>& d) {
                                return Line<4>{d[0] - d[2], d[1] + d[2], d[2] - d[1], d[1] - d[3]};
                            }));
        }
    }
}

namespace {

// Each panel becomes one matrix for each point, with a row for each input channel.
void transform_weight(float* transformed, const Correlation& problem, const Panels& tiled) {
    const Index inputs = problem.x.channels, batch = 16, pieces = ceil_div(inputs, batch);
    const Panels panels(inputs, problem.out.channels, 1, problem.stencil);
    const Packer packer(problem.filters, panels, problem.stencil);
    const Index grain = grain_for(batch * points * panels[0].stride);
    parallel_for(
        panels.count() * pieces, grain, [&](Index begin, Index end) __attribute__((flatten)) {
            const Scratch<float> packed(batch * 9 * panel_width);
            for (Index i = begin; i < end; ++i) {
                const Panels::Panel panel = panels[i / pieces];
                const Index first = i % pieces * batch, count = std::min(batch, inputs - first);
                packer.pack(packed.data(), panel, first * 9, count * 9);
                const Index stride = panel.stride;
                float* to = transformed + tiled[i / pieces].offset + first * stride;
                for (Index c = 0; c < count; ++c) {
                    for (Index j = 0; j < stride; j += width) {
                        const Square<3> taps = load_square<3>(&packed[c * 9 * stride + j], stride);
                        store_square<4>(to + c * stride + j, inputs * stride,
                                        both_ways<4, 3>(taps, [](const Line<3>& g) {
                                            const Vec<float> ends = g[0] + g[2];
                                            return Line<4>{g[0], (ends + g[1]) * 0.5f,
                                                           (ends - g[1]) * 0.5f, g[2]};
                                        }));
                    }
                }
            }
        });
}

// Writes A' products A, and returns whether all of it is finite.
[[gnu::flatten]] bool transform_output(const Images<float>& out, const Box& box,
                                       const Transformed& products, const Panels::Panel& panel,
                                       const float* bias) {
    const Index down = out.strides[2], across = out.strides[3], plane = products.plane;
    Vec<float> poison = {};
    for_each_tile(out, box, [&](Index index, const Tile& tile) {
        const float* from = products.at(0) + products.rows[index];
        float* to = out.data + tile.offset + panel.output;
        vector_loop<float>(panel.columns, [&](auto at) {
            const Square<2> y = both_ways<2, 4>(
                load_square<4>(from + at.index, plane),
                [](const Line<4>& m) { return Line<2>{m[0] + m[1] + m[2], m[1] - m[2] - m[3]}; });
            poison += (y[0][0] + y[0][1] + y[1][0] + y[1][1]) * 0.0f;
            const Vec<float> shift = bias ? at.load(bias + panel.output) : Vec<float>{};
            at.store(to, y[0][0] + shift);
            if (tile.has_second_column) at.store(to + across, y[0][1] + shift);
            if (!tile.has_second_row) return;
            at.store(to + down, y[1][0] + shift);
            if (tile.has_second_column) at.store(to + down + across, y[1][1] + shift);
        });
    });
    return reduce_sum(poison) == 0;
}

}  // namespace
}  // namespace winograd

bool correlate_by_winograd(const Correlation& problem) {
    using namespace winograd;
    const Index inputs = problem.x.channels, outputs = problem.out.channels;
    if (!suits(problem.stencil, problem.filters.groups, inputs, outputs, problem.out.size))
        return false;
    const Stencil tiles = tile_stencil(problem.stencil);
    const Panels panels(inputs, outputs, 1, tiles);
    const Scratch<float> weight(panels.packed_size());
    transform_weight(weight.data(), problem, panels);
    const Scratch<Index> channels(inputs);
    fill_offsets(channels.data(), {1, 1, 1, inputs}, {0, 0, 0, 1});

    std::atomic<bool> finite = true;
    const Schedule schedule(tile_counts(problem.out.size), panels, tiles_per_block);
    schedule.run([&](const Box& box, Index begin, Index end) {
        const Index count = volume(box.size);
        const Transformed input(count, inputs), products(count, panels[0].stride);
        transform_input(input, problem.x, tiles, box);
        for (Index i = begin; i < end; ++i) {
            const Panels::Panel panel = panels[i];
            for (int point = 0; point < points; ++point) {
                multiply({.rows = count,
                          .depth = inputs,
                          .columns = panel.stride,
                          .a = input.at(point),
                          .a_rows = input.rows.data(),
                          .a_steps = channels.data(),
                          .b = &weight[panel.offset + point * inputs * panel.stride],
                          .b_stride = panel.stride,
                          .c = products.at(point),
                          .c_rows = products.rows.data()});
            }
            if (!transform_output(problem.out, box, products, panel, problem.bias)) finite = false;
        }
    });
    return finite;
}

}  // namespace lucid::conv
