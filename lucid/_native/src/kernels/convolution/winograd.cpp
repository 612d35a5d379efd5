#include "kernels/convolution/winograd.h"

#include "kernels/convolution/correlate.h"
#include "kernels/convolution/gathered.h"

namespace lucid::conv {
namespace {

using namespace winograd;

// An output under this part of the summed sizes of its tile's products may be mostly rounding
// error.
constexpr float noise_floor = 0x1p-19f;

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

// The weight as the direct sum takes it, for the pixels that the tiles get wrong.
struct PlainWeight {
    Panels panels;
    Scratch<float> packed;

    explicit PlainWeight(const Correlation& problem)
        : panels(problem.x.channels, problem.out.channels, problem.filters.groups, problem.stencil),
          packed(panels.packed_size()) {}
};

template <class S>
void transform_weight(float* transformed, const PlainWeight& plain, const Correlation& problem,
                      const Tiling& tiling) {
    constexpr Index area = S::taps * S::taps, batch = 16;
    const Index rows = tiling.rows(), pieces = ceil_div(rows, batch);
    const Panels& panels = plain.panels;
    const Packer packer(problem.filters, panels, problem.stencil);
    const auto transform = [&](Index begin, Index end) __attribute__((flatten)) {
        for (Index piece = begin; piece < end; ++piece) {
            const Panels::Panel panel = panels[piece / pieces];
            const Index first = piece % pieces * batch, count = std::min(batch, rows - first);
            float* const packed = &plain.packed[panel.offset + first * area * panel.stride];
            packer.pack(packed, panel, first * area, count * area);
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

// Writes one panel of the pixel at `at` by the direct sum.
[[gnu::noinline]] void sum_directly(const Correlation& problem, const PlainWeight& plain,
                                    Index index, const Point& at) {
    const Panels::Panel panel = plain.panels[index];
    const Index inputs = plain.panels.group_inputs,
                step = volume(problem.stencil.taps) * panel.stride;
    vector_loop<float>(panel.columns, [&](auto column) {
        const float* weight = &plain.packed[panel.offset + column.index];
        Vec<float> sums[4] = {};
        for_each_point(problem.stencil.taps, [&](const Point& tap) {
            static constexpr float padding = 0;
            const float* pixel = pixel_under(problem.x, problem.stencil, at, tap);
            const Index gap = pixel != nullptr;
            pixel = pixel ? pixel + panel.input : &padding;
            Index c = 0;
            for (; c + 4 <= inputs; c += 4) {
                LUCID_UNROLL
                for (int i = 0; i < 4; ++i) {
                    sums[i] += pixel[(c + i) * gap] * load(weight + (c + i) * step);
                }
            }
            for (; c < inputs; ++c) sums[0] += pixel[c * gap] * load(weight + c * step);
            weight += panel.stride;
        });
        Vec<float> total = (sums[0] + sums[1]) + (sums[2] + sums[3]);
        if (problem.bias) total += column.load(problem.bias + panel.output);
        column.store(problem.out.data + problem.out.offset(at) + panel.output, total);
    });
}

// Writes one panel of a tile. Returns a bit for each pixel that rounding errors may have swamped.
template <class S, class Pixels>
LUCID_INLINE int transform_tile(const Pixels& pixels, const float* row, Index plane, Index columns,
                                const float* bias, auto prefetch) {
    constexpr int area = S::side * S::side;
    Vec<float> sizes[area] = {};
    Mask<float> swamped = {};
    vector_loop<float>(columns, [&](auto at) {
        prefetch(at.index);
        const Vec<float> shift = bias ? at.load(bias) : Vec<float>{};
        Vec<float> terms[2] = {};
        both_ways<S::side, S::points>(
            [&](int i) {
                const Vec<float> product = load(row + i * plane + at.index);
                terms[i % 2] += abs(product);
                return product;
            },
            [](const Line<S::points>& m) { return collect<S::side, S::points>(m); },
            [&](int i, Vec<float> v) {
                sizes[i] += abs(v);
                swamped |= (abs(v) < (terms[0] + terms[1]) * noise_floor) & (1 << i);
                at.store(pixels[i], v + shift);
            });
    });
    Vec<float> total = sizes[0];
    LUCID_UNROLL
    for (int i = 1; i < area; ++i) total += sizes[i];
    const float largest = reduce_max(total);
    if (!(largest < infinity<float>)) return -1;
    // Each pixel must also have a channel that is a fair part of its tile's largest. Among a few
    // channels there may be none by chance, so a narrow last panel is excused.
    Mask<float> faint = Mask<float>{} - 1;
    if (S::is_local || columns < 8) {
        faint = Mask<float>{};
    } else {
        LUCID_UNROLL
        for (int i = 0; i < area; ++i) faint &= ~((sizes[i] >= largest / (16 * area)) & (1 << i));
    }
    return reduce(swamped, [](auto a, auto b) { return a | b; }) |
           reduce(faint, [](auto a, auto b) { return a & b; });
}

// Writes one panel of a block.
template <class S>
[[gnu::flatten]] void transform_output(const Correlation& problem, const PlainWeight& plain,
                                       const Tiling& tiling, const Box& block,
                                       const Transformed& products, Index index) {
    const Panels::Panel panel = tiling.panels[index];
    const float* const bias = problem.bias ? problem.bias + panel.output : nullptr;
    Images<float> out = problem.out;
    out.data += panel.output;
    float unused[panel_width];
    tiling.for_each_tile(block, [&](Index tile, const Point& corner) {
        const auto pixels = tiling.square_at<S::side>(out, corner, unused);
        const int doubts = transform_tile<S>(
            pixels, products.at(0) + products.rows[tile], products.plane, panel.columns, bias,
            [&](Index channel) { tiling.prefetch_below<S::side>(out, corner, S::side, channel); });
        if ((doubts & ((1 << S::side * S::side) - 1)) == 0) return;
        for (int i = 0; i < S::side * S::side; ++i) {
            if (!(doubts >> i & 1) || pixels[i] == unused) continue;
            Point at = corner;
            at[2] += i / S::side * problem.stencil.dilation[2];
            at[3] += i % S::side * problem.stencil.dilation[3];
            sum_directly(problem, plain, index, at);
        }
    });
}

template <class S>
bool correlate_tiles(const Correlation& problem, const Tiling& tiling) {
    // A masked kernel must hide its input entirely, which cancelling terms would not.
    if (count_taps(problem, [](float w) { return w != 0; }) < volume(problem.stencil.taps)) {
        return false;
    }
    if (!S::is_exact && count_taps(problem, is_fraction) == 0) return false;
    const Panels& panels = tiling.panels;
    const Scratch<float> weight(tiling.weight_offset(panels.count()));
    const PlainWeight plain(problem);
    transform_weight<S>(weight.data(), plain, problem, tiling);

    // Six points magnify the rounding errors of a running sum, so those are kept short.
    const Index rows = tiling.rows();
    const Index depth = ceil_div(rows, ceil_div(rows, S::points == 6 ? 48 : 256));
    const Schedule schedule(tiling.size(), panels, tiles_per_block);
    schedule.run([&](const Box& block, Index begin, Index end) {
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
            transform_output<S>(problem, plain, tiling, block, products, i);
        }
    });
    return true;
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
