// Convolution down to a few channels, such as an image's. A vector of outputs would be mostly
// empty, so the vectors run over input channels instead, and are summed across at the end.
#include "core/simd.h"
#include "kernels/convolution/correlate.h"

namespace lucid::conv {
namespace {

constexpr int width = lanes<float>, most_outputs = 4, height = vector_registers == 32 ? 6 : 2;

// Row k of `weights` has one vector for each output, to multiply the input at `steps[k]`.
struct Dots {
    Index pixels, depth;
    const float* x;
    const Index *sources, *steps;
    const float *weights, *bias;
    float* out;
    const Index* targets;
};

template <int outputs>
void take_dots(const Dots& p) {
    for (Index first = 0; first < p.pixels; first += height) {
        Vec<float> sums[height][outputs] = {};
        const float* windows[height];
        LUCID_UNROLL
        for (int i = 0; i < height; ++i)
            windows[i] = p.x + p.sources[std::min(first + i, p.pixels - 1)];
        for (Index k = 0; k < p.depth; ++k) {
            LUCID_UNROLL
            for (int i = 0; i < height; ++i) {
                const Vec<float> values = load(windows[i] + p.steps[k]);
                LUCID_UNROLL
                for (int j = 0; j < outputs; ++j)
                    sums[i][j] += values * load(p.weights + (k * outputs + j) * width);
            }
        }
        LUCID_UNROLL
        for (int i = 0; i < height; ++i) {
            if (first + i == p.pixels) break;
            float* pixel = p.out + p.targets[first + i];
            LUCID_UNROLL
            for (int j = 0; j < outputs; ++j)
                pixel[j] = reduce_sum(sums[i][j]) + (p.bias ? p.bias[j] : 0);
        }
    }
}

}  // namespace

bool correlate_few_outputs(const Correlation& problem) {
    const Images<const float>& x = problem.x;
    const Images<float>& out = problem.out;
    const Filters& filters = problem.filters;
    const Index taps = volume(problem.stencil.taps), vectors = ceil_div(x.channels, width);
    const Index depth = taps * vectors, summing_cost = 8;
    if (filters.groups > 1 || out.channels > most_outputs ||
        (depth + summing_cost) * out.channels >= taps * x.channels) {
        return false;
    }

    const Scratch<Index> tap_sources(taps);
    fill_offsets(tap_sources.data(), problem.stencil.taps, filters.per_tap);
    const Scratch<float> weights(depth * out.channels * width);
    float* next = weights.data();
    for_each_point({taps, vectors, out.channels, width}, [&](const Point& at) {
        const Index c = at[1] * width + at[3],
                    rest = tap_sources[at[0]] + at[2] * filters.per_output;
        *next++ = c < x.channels ? filters.data[c * filters.per_input + rest] : 0;
    });

    const Panels panels(x.channels, out.channels, 1, problem.stencil);
    const Schedule schedule(out.size, panels, pixels_per_block(x.channels, problem.stencil));
    schedule.run([&](const Box& box, Index, Index) {
        const Patches patches(x, problem.stencil, box, true);
        const Scratch<Index> steps(depth), targets(volume(box.size));
        for (Index k = 0; k < depth; ++k)
            steps[k] = patches.taps()[k / vectors] + k % vectors * width;
        fill_offsets(targets.data(), box.size, out.strides, out.offset(box.first));
        constexpr std::array kernels = {take_dots<1>, take_dots<2>, take_dots<3>, take_dots<4>};
        kernels[out.channels - 1]({volume(box.size), depth, patches.data(), patches.pixels(),
                                   steps.data(), weights.data(), problem.bias, out.data,
                                   targets.data()});
    });
    return true;
}

}  // namespace lucid::conv
