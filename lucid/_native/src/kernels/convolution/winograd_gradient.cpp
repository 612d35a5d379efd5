// The weight gradient by Winograd's method, in which outputs and taps change places:
//
//     taps = collect(weigh(sum over tiles of evaluate(grad) * spread(inputs)))
#include <atomic>
#include <mutex>

#include "kernels/convolution/gathered.h"
#include "kernels/convolution/weight_gradient.h"
#include "kernels/convolution/winograd.h"

namespace lucid::conv {
namespace {

using namespace winograd;

// Fills `to` with one panel of a block, and adds the sum of `grad` to `bias`.
template <class S>
[[gnu::flatten]] void transform_gradient(const Transformed& to, const Tiling& tiling,
                                         const Box& block, Images<const float> grad,
                                         const Panels::Panel& panel, float* bias) {
    static constexpr float padding[panel_width] = {};
    grad.data += panel.output;
    const Index plane = to.plane;
    Vec<float> totals[panel_width / lanes<float>] = {};
    tiling.for_each_tile(block, [&](Index tile, const Point& corner) {
        const auto pixels = tiling.square_at<S::side>(grad, corner, padding);
        float* const row = to.at(0) + to.rows[tile];
        vector_loop<float>(panel.columns, [&](auto at) {
            tiling.prefetch_below<S::side>(grad, corner, S::side, at.index);
            Vec<float> total = {};
            both_ways<S::points, S::side>(
                [&](int i) {
                    const Vec<float> value = at.load(pixels[i]);
                    total += value;
                    return value;
                },
                [](const Line<S::side>& g) { return evaluate<S::points, S::side>(g); },
                [&](int i, Vec<float> v) { store(row + i * plane + at.index, v); });
            totals[at.index / lanes<float>] += total;
        });
    });
    vector_loop<float>(panel.columns, [&](auto at) {
        at.store(bias, at.load(bias) + totals[at.index / lanes<float>]);
    });
}

template <class S>
void add_share(const WeightGradient& problem, const Tiling& tiling,
               const PartialSums::Share& share) {
    const auto& [block, begin, end, accumulate, packed, bias] = share;
    const Panels& panels = tiling.panels;
    const TransformedInput input(tiling, block, panels.inputs_of(problem.x, begin, end));
    const Transformed grad(tiling, block, panels[0].stride);
    const Scratch<Index> targets(tiling.rows());
    for (Index i = begin; i < end; ++i) {
        const Panels::Panel panel = panels[i];
        transform_gradient<S>(grad, tiling, block, problem.grad, panel, bias + panel.output);
        fill_offsets(targets.data(), {1, 1, 1, tiling.rows()}, {0, 0, 0, panel.stride});
        for (int point = 0; point < S::points * S::points; ++point) {
            multiply({.rows = tiling.rows(),
                      .depth = block.size[3],
                      .columns = panel.stride,
                      .a = input.at(point) + (panel.input - panels[begin].input),
                      .a_rows = input.columns.data(),
                      .a_steps = input.rows.data(),
                      .b = grad.at(point),
                      .b_stride = grad.pitch,
                      .c = packed + tiling.weight_offset(i) + point * tiling.weight_plane,
                      .c_rows = targets.data(),
                      .accumulate = accumulate});
        }
    }
}

// The largest magnitudes among the sums over tiles, and in each tap made from them.
template <int taps>
struct Sizes {
    Vec<float> sums = {}, results[taps] = {}, poison = {};

    void merge(const Sizes& other) {
        sums = max(sums, other.sums), poison += other.poison;
        for (int i = 0; i < taps; ++i) results[i] = max(results[i], other.results[i]);
    }
    // On ordinary data the sums are about 20 times the results.
    bool is_trusted(bool local) const {
        const float least = local ? 0 : reduce_max(sums) / 1024;
        bool trusted = reduce_sum(poison) == 0;
        for (const Vec<float>& result : results) trusted &= reduce_max(result) >= least;
        return trusted;
    }
};

// A tap under this part of the summed sizes of its sums may be mostly rounding error.
constexpr float noise_floor = 0x1p-14f;

// Sums one element of the gradient directly, unless its terms turn out to have both signs. Then the
// direct sum would cancel too. Adds the number of terms that it has looked at to `effort`.
[[gnu::noinline]] void sum_if_one_signed(float& result, const WeightGradient& problem, Index output,
                                         Index input, const Point& tap,
                                         std::atomic<Index>& effort) {
    const Images<const float>& grad = problem.grad;
    double total = 0;
    Point at = {};
    for (Index i = 0; i < grad.pixels(); ++i) {
        const float* pixel = pixel_under(problem.x, problem.stencil, at, tap);
        const double term = pixel ? double(pixel[input]) * grad.data[grad.offset(at) + output] : 0;
        if (term * total < 0) return void(effort += i);
        total += term;
        for (int axis = 3; axis >= 0 && ++at[axis] == grad.size[axis]; --axis) at[axis] = 0;
    }
    effort += grad.pixels();
    result = float(total);
}

// Turns the parts into a packed weight, and returns whether it can be trusted.
template <class S>
bool transform_sums(float* packed, const WeightGradient& problem, const Panels& panels,
                    const PartialSums& sums, const Tiling& tiling) {
    constexpr int area = S::taps * S::taps, points = S::points * S::points;
    const Index rows = tiling.rows(), part_size = sums.part_size();
    Sizes<area> all;
    std::mutex mutex;
    // Beyond this many single terms, the direct sum of everything is quicker.
    const Index most_effort = (problem.grad.pixels() / 256 + 1) * panels.packed_size();
    std::atomic<Index> effort = 0;
    const auto transform = [&](Index begin, Index end) __attribute__((flatten)) {
        Sizes<area> sizes;
        for (Index k = begin; k < end; ++k) {
            const Panels::Panel panel = panels[k / rows];
            const Index stride = panel.stride, plane = tiling.weight_plane;
            const float* from = sums.packed() + tiling.weight_offset(k / rows) + k % rows * stride;
            float* to = packed + panel.offset + k % rows * area * stride;
            for (Index j = 0; j < stride; j += lanes<float>) {
                Vec<float> totals[points];
                for (int i = 0; i < points; ++i) totals[i] = load(from + i * plane + j);
                for (Index part = 1; part < sums.parts(); ++part) {
                    const float* more = from + part * part_size + j;
                    for (int i = 0; i < points; ++i) totals[i] += load(more + i * plane);
                }
                Vec<float> terms = {};
                Mask<float> swamped = {};
                both_ways<S::taps, S::points>(
                    [&](int i) {
                        terms += abs(totals[i]);
                        sizes.sums = max(sizes.sums, abs(totals[i]));
                        return totals[i];
                    },
                    [](const Line<S::points>& m) { return collect<S::taps, S::points>(weigh(m)); },
                    [&](int i, Vec<float> v) {
                        sizes.results[i] = max(sizes.results[i], abs(v));
                        sizes.poison += v * 0.0f;
                        swamped |= (abs(v) < terms * noise_floor) & (1 << i);
                        store(to + i * stride + j, v);
                    });
                if (!any(swamped)) continue;
                const Index input = panel.input + k % rows / tiling.slices;
                for (Index lane = 0; lane < std::min<Index>(lanes<float>, panel.columns - j);
                     ++lane) {
                    for (int bits = swamped[lane]; bits && effort <= most_effort;
                         bits &= bits - 1) {
                        const int i = __builtin_ctz(bits);
                        sum_if_one_signed(
                            to[i * stride + j + lane], problem, panel.output + j + lane, input,
                            {0, k % rows % tiling.slices, i / S::taps, i % S::taps}, effort);
                    }
                }
            }
        }
        const std::lock_guard lock(mutex);
        all.merge(sizes);
    };
    parallel_for(panels.count() * rows, grain_for(sums.parts() * points * panel_width), transform);
    return effort <= most_effort && all.is_trusted(S::is_local);
}

template <class S>
bool differentiate_tiles(const WeightGradient& problem, const Tiling& tiling) {
    if (!S::is_exact && !has_fraction(problem.x) && !has_fraction(problem.grad)) return false;
    const PartialSums sums(tiling.size(), tiling.panels, tiles_per_block,
                           tiling.weight_offset(tiling.panels.count()));
    sums.run([&](const PartialSums::Share& share) { add_share<S>(problem, tiling, share); },
             problem.bias);
    const Panels panels(problem.x.channels, problem.grad.channels, problem.groups, problem.stencil);
    const Scratch<float> packed(panels.packed_size());
    if (!transform_sums<S>(packed.data(), problem, panels, sums, tiling)) return false;
    unpack(problem.weight, packed.data(), 1, panels);
    return true;
}

}  // namespace

bool differentiate_by_winograd(const WeightGradient& problem) {
    // After a ReLU or a pooling, many sums over one small image have no term, and each would be
    // done again directly.
    if (problem.grad.size[0] == 1 && problem.grad.pixels() <= 4096) return false;
    return try_schemes(problem.stencil, problem.x.channels, problem.groups, problem.grad,
                       [&](auto scheme, const Tiling& tiling) {
                           return differentiate_tiles<decltype(scheme)>(problem, tiling);
                       });
}

}  // namespace lucid::conv
