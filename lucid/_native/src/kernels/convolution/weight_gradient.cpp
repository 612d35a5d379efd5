#include "kernels/convolution/weight_gradient.h"

#include <numeric>

#include "kernels/convolution/gathered.h"
#include "kernels/convolution/plain.h"

namespace lucid::conv {

PartialSums::PartialSums(const Point& size, const Panels& panels, Index most_pixels,
                         Index part_size)
    : panels_(panels),
      part_size_(part_size),
      outputs_(panels.groups * panels.group_outputs),
      // Every part of a large weight is memory to fill and to sum, so then there are fewer.
      wanted_(std::min<Index>(tasks_for(double(volume(size)) * double(panels.packed_size())),
                              thread_count() * (part_size > 1 << 16 ? 1 : 4))),
      splits_(panels.depthwise ? 1 : std::gcd(wanted_, ceil_div(outputs_, panel_width))),
      blocks_(size, std::min(most_pixels, std::max<Index>(64, volume(size) * splits_ / wanted_))),
      parts_(std::min(blocks_.count(), wanted_ / splits_)),
      packed_(parts_ * part_size) {
    splits_ = std::min(panels.count(), ceil_div(wanted_, parts_));
}

void PartialSums::run(Callback<const Share&> add, float* bias) const {
    const Index pitch = round_up(outputs_, 16);
    float* const biases = zeros<float>({parts_, pitch}).data;
    parallel_tasks(parts_ * splits_, [&](Index task) {
        const Index part = task / splits_, split = task % splits_;
        const Index first = part * blocks_.count() / parts_;
        for (Index i = first; i < (part + 1) * blocks_.count() / parts_; ++i) {
            add({blocks_[i], split * panels_.count() / splits_,
                 (split + 1) * panels_.count() / splits_, i > first, &packed_[part * part_size_],
                 biases + part * pitch});
        }
    });
    for (Index c = 0; bias && c < outputs_; ++c) {
        bias[c] = 0;
        for (Index part = 0; part < parts_; ++part) bias[c] += biases[part * pitch + c];
    }
}

namespace {

// The elements of `grad` that are used for every tap before moving on, from the level-1 cache.
constexpr Index elements_per_pass = 1 << 12;

// The input under those pixels must fit there too, and each wide pixel takes a line of its own.
Index pixels_per_pass(const WeightGradient& problem, const Panels::Panel& panel) {
    const Index most = elements_per_pass / panel.stride;
    if (problem.x.channels < 16) return most;
    const Index strided = std::max<Index>(panel_width, 48);  // fewer products hide fewer misses
    return std::min<Index>(most, problem.stencil.stride[3] > 1 ? strided : 128);
}

struct Rows {
    const float* data;
    Index stride;
};

// Returns a panel of `count` pixels as rows of whole vectors: where they lie, if they are close
// and evenly spaced, or else in `copy`.
Rows rows_of(const Images<const float>& grad, const Index* pixels, Index count,
             const Panels::Panel& panel, float* copy) {
    const float* const from = grad.data + panel.output;
    const Index step = grad.channels, stride = panel.stride;
    const auto uneven = [step](Index a, Index b) { return b - a != step; };
    if (panel.columns == stride && step <= 2 * stride &&
        std::adjacent_find(pixels, pixels + count, uneven) == pixels + count) {
        return {from + pixels[0], step};
    }
    for (Index p = 0; p < count; ++p) {
        vector_loop<float>(panel.columns, [&](auto at) {
            store(copy + p * stride + at.index, at.load(from + pixels[p]));
        });
    }
    return {copy, stride};
}

void add_rows(float* total, Rows rows, Index count, const Panels::Panel& panel) {
    vector_loop<float>(panel.columns, [=](auto at) {
        Vec<float> sums[2] = {};
        for (Index p = 0; p < count; ++p) {
            sums[0] += load(rows.data + p * rows.stride + at.index);
            std::swap(sums[0], sums[1]);  // so that no addition waits for the one before
        }
        at.store(total, at.load(total) + (sums[0] + sums[1]));
    });
}

void add_share(const WeightGradient& problem, const Panels& panels,
               const PartialSums::Share& share) {
    const auto& [box, begin, end, accumulate, packed, bias] = share;
    const Images<const float>& grad = problem.grad;
    const Index pixels = volume(box.size);
    const Patches patches(panels.inputs_of(problem.x, begin, end), problem.stencil, box,
                          panels.depthwise);
    const Scratch<Index> steps(panels.depth), targets(panels.depth), sources(pixels);
    patches.fill_steps(steps.data(), panels.group_inputs);
    fill_offsets(sources.data(), box.size, grad.strides, grad.offset(box.first));
    const Scratch<float> copy(elements_per_pass);

    const Index first_input = panels[begin].input;
    for (Index i = begin; i < end; ++i) {
        const Panels::Panel panel = panels[i];
        fill_offsets(targets.data(), {1, 1, 1, panels.depth}, {0, 0, 0, panel.stride});
        const Index passes = ceil_div(pixels, pixels_per_pass(problem, panel));
        for (Index pass = 0; pass < passes; ++pass) {
            const Index first = pass * pixels / passes,
                        count = (pass + 1) * pixels / passes - first;
            const Rows rows = rows_of(grad, &sources[first], count, panel, copy.data());
            multiply({.rows = panels.depth,
                      .depth = count,
                      .columns = panel.columns <= narrow_width ? narrow_width : panel.stride,
                      .a = patches.data() + (panel.input - first_input),
                      .a_rows = steps.data(),
                      .a_steps = patches.pixels() + first,
                      .b = rows.data,
                      .b_stride = rows.stride,
                      .c = packed + panel.offset,
                      .c_rows = targets.data(),
                      .accumulate = accumulate || pass > 0,
                      .lanewise = panels.depthwise});
            if (problem.bias) add_rows(bias + panel.output, rows, count, panel);
        }
    }
}

void differentiate_directly(const WeightGradient& problem) {
    const Panels panels(problem.x.channels, problem.grad.channels, problem.groups, problem.stencil);
    const PartialSums sums(problem.grad.size, panels,
                           pixels_per_block(problem.x.channels, problem.stencil),
                           panels.packed_size());
    sums.run([&](const PartialSums::Share& share) { add_share(problem, panels, share); },
             problem.bias);
    unpack(problem.weight, sums.packed(), sums.parts(), panels);
}

bool differentiate_pointwise(const WeightGradient& problem) {
    const auto x = pixel_rows(problem.x), grad = pixel_rows(problem.grad);
    if (!x || !grad || problem.groups > 1 || problem.x.size != problem.grad.size) return false;
    if (!problem.stencil.is_pointwise() || problem.bias || x->columns < 16) return false;
    gemm(grad->transposed(), *x,
         Matrix<float>{problem.weight, grad->columns, x->columns, x->columns});
    return true;
}

Result convolution_weight_gradient(In<float> x, In<float> grad, Dims kernel, Geometry geometry,
                                   bool with_bias) {
    if (!is_supported(x.shape) || !is_supported(grad.shape) || x.ndim() != grad.ndim() ||
        kernel.size() != x.ndim() - 2 || !geometry.is_supported(kernel.size())) {
        return decline;
    }
    const Index inputs = x.shape[1], outputs = grad.shape[1], groups = geometry.groups;
    require(x.shape[0] == grad.shape[0], "the input and the gradient differ in batch size");
    require(inputs % groups == 0 && outputs % groups == 0, "the channels do not fit the groups");
    Dims shape = {outputs, inputs / groups};
    for (Index length : kernel) shape.push_back(length);
    if (!is_supported(shape)) return decline;

    const auto weight = empty<float>(shape);
    std::optional<Array<float>> bias;
    if (with_bias) bias = empty<float>({outputs});
    const WeightGradient problem = {images(with_adjacent_channels(x)),
                                    images(with_adjacent_channels(grad)),
                                    Stencil(kernel, geometry),
                                    groups,
                                    weight.data,
                                    bias ? bias->data : nullptr};
    if (!differentiate_by_winograd(problem) && !differentiate_pointwise(problem))
        differentiate_directly(problem);
    return {weight, bias};
}

LUCID_KERNEL(convolution_weight_gradient, convolution_weight_gradient, differentiate_plainly);

}  // namespace
}  // namespace lucid::conv
