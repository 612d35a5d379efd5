#include "kernels/convolution/winograd.h"

#include <atomic>

#include "kernels/convolution/correlate.h"
#include "kernels/convolution/gathered.h"

namespace lucid::conv {
namespace {

using namespace winograd;

// Counts the taps in which some weight passes `test`.
template <class Test>
Index count_taps(const Correlation& problem, Test test) {
    const Filters& filters = problem.filters;
    const Index inputs = problem.x.channels / filters.groups;
    const Index outputs = problem.out.channels / filters.groups;
    const auto passes = [&](const float* tap) {
        for (Index o = 0; o < problem.out.channels; ++o) {
            const Index row = o / outputs * filters.per_group + o % outputs * filters.per_output;
            for (Index c = 0; c < inputs; ++c) {
                if (test(tap[row + c * filters.per_input])) return true;
            }
        }
        return false;
    };
    const Images<const float> taps = {filters.data, 1, problem.stencil.taps, filters.per_tap};
    Index count = 0;
    for_each_point(taps.size,
                   [&](const Point& at) { count += passes(taps.data + taps.offset(at)); });
    return count;
}

template <class S>
void transform_weight(float* transformed, const Correlation& problem, const Tiling& tiling) {
    constexpr Index area = S::taps * S::taps, batch = 16;
    const Index rows = tiling.rows(), pieces = ceil_div(rows, batch);
    const Panels panels(problem.x.channels, problem.out.channels, problem.filters.groups,
                        problem.stencil);
    const Packer packer(problem.filters, panels, problem.stencil);
    const auto transform = [&](Index begin, Index end) __attribute__((flatten)) {
        const Scratch<float> packed(batch * area * panel_width);
        for (Index piece = begin; piece < end; ++piece) {
            const Panels::Panel panel = panels[piece / pieces];
            const Index first = piece % pieces * batch, count = std::min(batch, rows - first);
            packer.pack(packed.data(), panel, first * area, count * area);
            const Index stride = panel.stride, plane = tiling.weight_plane;
            float* const start =
                transformed + tiling.weight_offset(piece / pieces) + first * stride;
            for (Index row = 0; row < count; ++row) {
                for (Index j = 0; j < stride; j += lanes<float>) {
                    const float* from = &packed[row * area * stride + j];
                    float* to = start + row * stride + j;
                    both_ways<S::points, S::taps>(
                        [&](int i) { return load(from + i * stride); },
                        [](const Line<S::taps>& g) {
                            return weigh(evaluate<S::points, S::taps>(g));
                        },
                        [&](int i, Vec<float> v) { store(to + i * plane, v); });
                }
            }
        }
    };
    parallel_for(panels.count() * pieces, grain_for(batch * area * panels[0].stride), transform);
}

// Writes one panel of a block, and returns whether it can be trusted.
template <class S>
[[gnu::flatten]] bool transform_output(Images<float> out, const Tiling& tiling, const Box& block,
                                       const Transformed& products, const Panels::Panel& panel,
                                       const float* bias) {
    constexpr int area = S::side * S::side;
    // Each pixel must have a channel that is at least this part of its tile's largest. Among a
    // few channels there may be none by chance, so a narrow last panel relies on the others.
    const float least = S::is_local || panel.columns < 8 ? 0 : 1.0f / (16 * area);
    out.data += panel.output;
    const Index plane = products.plane;
    float unused[panel_width];
    bool trusted = true;
    tiling.for_each_tile(block, [&](Index tile, const Point& corner) {
        const auto pixels = tiling.square_at<S::side>(out, corner, unused);
        const float* const row = products.at(0) + products.rows[tile];
        Vec<float> sizes[area] = {};
        vector_loop<float>(panel.columns, [&](auto at) {
            tiling.prefetch_below<S::side>(out, corner, S::side, at.index);
            const Vec<float> shift = bias ? at.load(bias + panel.output) : Vec<float>{};
            both_ways<S::side, S::points>(
                [&](int i) { return load(row + i * plane + at.index); },
                [](const Line<S::points>& m) { return collect<S::side, S::points>(m); },
                [&](int i, Vec<float> v) {
                    sizes[i] += abs(v);
                    at.store(pixels[i], v + shift);
                });
        });
        Vec<float> total = sizes[0];
        LUCID_UNROLL
        for (int i = 1; i < area; ++i) total += sizes[i];
        const float largest = reduce_max(total);
        trusted &= largest < infinity<float>;
        if constexpr (!S::is_local) {
            Mask<float> large = {};
            int excused = 0;
            LUCID_UNROLL
            for (int i = 0; i < area; ++i) {
                large |= (sizes[i] >= largest * least) & (1 << i);
                excused |= (pixels[i] == unused) << i;
            }
            const int found = reduce(large, [](auto a, auto b) { return a | b; });
            trusted &= (found | excused) == (1 << area) - 1;
        }
    });
    return trusted;
}

template <class S>
bool correlate_tiles(const Correlation& problem, const Tiling& tiling) {
    // A masked kernel must hide its input entirely, which cancelling terms would not.
    if (count_taps(problem, [](float w) { return w != 0; }) < volume(problem.stencil.taps)) {
        return false;
    }
    if (!S::is_exact && count_taps(problem, is_fraction) == 0 && !has_fraction(problem.x)) {
        return false;
    }
    const Panels& panels = tiling.panels;
    const Scratch<float> weight(tiling.weight_offset(panels.count()));
    transform_weight<S>(weight.data(), problem, tiling);

    // Six points magnify the rounding errors of a running sum, so those are kept short.
    const Index rows = tiling.rows();
    const Index depth = ceil_div(rows, ceil_div(rows, S::points == 6 ? 48 : 256));
    std::atomic<bool> trusted = true;
    const Schedule schedule(tiling.size(), panels, tiles_per_block);
    schedule.run([&](const Box& block, Index begin, Index end) {
        if (!trusted) return;
        const TransformedInput input(tiling, block, panels.inputs_of(problem.x, begin, end));
        const Transformed products(tiling, block, panels[0].stride);
        for (Index i = begin; i < end; ++i) {
            const Panels::Panel panel = panels[i];
            for (int point = 0; point < S::points * S::points; ++point) {
                const float* matrix =
                    &weight[tiling.weight_offset(i) + point * tiling.weight_plane];
                for (Index k = 0; k < rows; k += depth) {
                    multiply({.rows = block.size[3],
                              .depth = std::min(depth, rows - k),
                              .columns = panel.stride,
                              .a = input.at(point) + (panel.input - panels[begin].input),
                              .a_rows = input.rows.data(),
                              .a_steps = &input.columns[k],
                              .b = matrix + k * panel.stride,
                              .b_stride = panel.stride,
                              .c = products.at(point),
                              .c_rows = products.rows.data(),
                              .accumulate = k > 0});
                }
            }
            if (!transform_output<S>(problem.out, tiling, block, products, panel, problem.bias)) {
                trusted = false;
            }
        }
    });
    return trusted;
}

}  // namespace

bool correlate_by_winograd(const Correlation& problem) {
    const auto& [data, channels, size, strides] = problem.out;
    return try_schemes(problem.stencil, problem.x.channels, problem.filters.groups,
                       {data, channels, size, strides}, [&](auto scheme, const Tiling& tiling) {
                           return correlate_tiles<decltype(scheme)>(problem, tiling);
                       });
}

}  // namespace lucid::conv
