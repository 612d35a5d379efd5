// The weight gradient by Winograd's method: G' [sum over tiles of (B' input B) * (A grad A')] G.
#include <atomic>

#include "kernels/conv/gathered.h"
#include "kernels/conv/weight_gradient.h"
#include "kernels/conv/winograd.h"

namespace lucid::conv {
namespace {

using namespace winograd;

// Fills `to` with A grad A', and adds the sum of `grad` to `bias`.
[[gnu::flatten]] void transform_gradient(const Transformed& to, const Images<const float>& grad,
                                         const Box& box, const Panels::Panel& panel, float* bias) {
    const Index down = grad.strides[2], across = grad.strides[3], plane = to.plane;
    Vec<float> totals[panel_width / lanes<float>] = {};
    for_each_tile(grad, box, [&](Index index, const Tile& tile) {
        const float* from = grad.data + tile.offset + panel.output;
        float* row = to.at(0) + to.rows[index];
        vector_loop<float>(panel.columns, [&](auto at) {
            Square<2> y = {};
            y[0][0] = at.load(from);
            if (tile.has_second_column) y[0][1] = at.load(from + across);
            if (tile.has_second_row) y[1][0] = at.load(from + down);
            if (tile.has_second_row && tile.has_second_column)
                y[1][1] = at.load(from + down + across);
            const Square<4> spread = both_ways<4, 2>(
                y, [](const Line<2>& g) { return Line<4>{g[0], g[0] + g[1], g[0] - g[1], -g[1]}; });
            store_square<4>(row + at.index, plane, spread);
            totals[at.index / lanes<float>] += spread[1][1];
        });
    });
    vector_loop<float>(panel.columns, [&](auto at) {
        at.store(bias, at.load(bias) + totals[at.index / lanes<float>]);
    });
}

void add_share(const WeightGradient& problem, const Panels& panels,
               const PartialSums::Share& share) {
    const Index inputs = problem.x.channels, count = volume(share.box.size);
    const Transformed input(count, inputs), grad(count, panels[0].stride);
    transform_input(input, problem.x, tile_stencil(problem.stencil), share.box);
    const Scratch<Index> channels(inputs), targets(inputs);
    fill_offsets(channels.data(), {1, 1, 1, inputs}, {0, 0, 0, 1});
    for (Index i = share.begin; i < share.end; ++i) {
        const Panels::Panel panel = panels[i];
        transform_gradient(grad, problem.grad, share.box, panel, share.bias + panel.output);
        fill_offsets(targets.data(), {1, 1, 1, inputs}, {0, 0, 0, panel.stride});
        for (int point = 0; point < points; ++point) {
            multiply({.rows = inputs,
                      .depth = count,
                      .columns = panel.stride,
                      .a = input.at(point),
                      .a_rows = channels.data(),
                      .a_steps = input.rows.data(),
                      .b = grad.at(point),
                      .b_stride = grad.pitch,
                      .c = share.packed + panel.offset + point * inputs * panel.stride,
                      .c_rows = targets.data(),
                      .accumulate = share.accumulate});
        }
    }
}

// Sums the parts and applies G, giving a packed 3x3 weight. Returns whether all of it is finite.
bool transform_sums(float* packed, const Panels& panels, const PartialSums& sums,
                    const Panels& tiled) {
    std::atomic<bool> finite = true;
    const Index inputs = panels.group_inputs,
                grain = grain_for(sums.parts() * points * panel_width);
    parallel_for(
        panels.count() * inputs, grain, [&](Index begin, Index end) __attribute__((flatten)) {
            Vec<float> poison = {};
            for (Index i = begin; i < end; ++i) {
                const Index c = i % inputs, stride = panels[i / inputs].stride;
                const float* from = sums.packed() + tiled[i / inputs].offset + c * stride;
                float* to = packed + panels[i / inputs].offset + c * 9 * stride;
                for (Index j = 0; j < stride; j += lanes<float>) {
                    Square<4> total = {};
                    for (Index part = 0; part < sums.parts(); ++part) {
                        const Square<4> more =
                            load_square<4>(from + part * tiled.packed_size() + j, inputs * stride);
                        LUCID_UNROLL
                        for (int k = 0; k < points; ++k) total[k / 4][k % 4] += more[k / 4][k % 4];
                    }
                    const Square<3> taps = both_ways<3, 4>(total, [](const Line<4>& m) {
                        const Vec<float> middle = (m[1] + m[2]) * 0.5f;
                        return Line<3>{m[0] + middle, (m[1] - m[2]) * 0.5f, middle + m[3]};
                    });
                    store_square<3>(to + j, stride, taps);
                    poison += (taps[0][0] + taps[0][2] + taps[2][0] + taps[2][2]) * 0.0f;
                }
            }
            if (reduce_sum(poison) != 0) finite = false;
        });
    return finite;
}

}  // namespace

bool differentiate_by_winograd(const WeightGradient& problem) {
    const Index inputs = problem.x.channels, outputs = problem.grad.channels;
    if (!suits(problem.stencil, problem.groups, inputs, outputs, problem.grad.size)) return false;
    const Panels panels(inputs, outputs, 1, problem.stencil);
    const Panels tiled(inputs, outputs, 1, tile_stencil(problem.stencil));
    const PartialSums sums(tile_counts(problem.grad.size), tiled, tiles_per_block);
    sums.run([&](const PartialSums::Share& share) { add_share(problem, tiled, share); },
             problem.bias);
    const Scratch<float> packed(panels.packed_size());
    if (!transform_sums(packed.data(), panels, sums, tiled)) return false;
    unpack(problem.weight, packed.data(), 1, panels);
    return true;
}

}  // namespace lucid::conv
