// Convolution and its transpose.
#include <numeric>

#include "kernels/convolution/correlate.h"
#include "kernels/convolution/plain.h"

namespace lucid::conv {
namespace {

using Bias = std::optional<In<float>>;

bool is_supported(const Layout& x, const Layout& weight, const Dims& size,
                  const Geometry& geometry) {
    if (size.size() > 3) return false;
    Dims result = {1, 1};
    for (Index length : size) result.push_back(length);
    return conv::is_supported(x.shape) && conv::is_supported(weight.shape) &&
           conv::is_supported(result) && x.ndim() == result.size() && x.ndim() == weight.ndim() &&
           geometry.is_supported(size.size());
}

const float* bias_values(const Bias& bias, Index channels) {
    if (!bias) return nullptr;
    require(bias->shape == Dims{channels}, "the bias must have one value for each output channel");
    return contiguous(*bias).data;
}

Filters filters_of(const In<float>& weight, Index groups) {
    require(weight.shape[0] % groups == 0, "the weight cannot be split into that many groups");
    return {.data = weight.data,
            .groups = groups,
            .per_group = weight.shape[0] / groups * weight.strides[0],
            .per_output = weight.strides[0],
            .per_input = weight.strides[1],
            .per_tap = to_point(0, spatial(weight.strides), 0)};
}

Result convolution(In<float> x, In<float> weight, Bias bias, Dims size, Geometry geometry) {
    if (!is_supported(x, weight, size, geometry)) return decline;
    require(x.shape[1] == weight.shape[1] * geometry.groups, "the weight does not fit the input");
    const Filters filters = filters_of(weight, geometry.groups);
    const auto out = empty_channels_last<float>(x.shape[0], weight.shape[0], size);
    correlate({images(with_adjacent_channels(x)), filters, bias_values(bias, weight.shape[0]),
               Stencil(spatial(weight.shape), geometry), images(out)});
    return out;
}

void fill(const Images<float>& out, const float* bias) {
    const Point rows = {out.size[0], out.size[1], out.size[2], 1};
    parallel_for(volume(rows), grain_for(out.size[3] * out.channels), [&](Index begin, Index end) {
        for (Index i = begin; i < end; ++i) {
            float* pixel = out.data + out.offset(unravel(i, rows));
            for (Index w = 0; w < out.size[3]; ++w) {
                float* to = pixel + w * out.strides[3];
                bias ? std::copy_n(bias, out.channels, to) : std::fill_n(to, out.channels, 0.0f);
            }
        }
    });
}

// The results at phase, phase + stride, ... are all reached by the same taps. They are a
// convolution of stride 1 with those taps in reverse.
void transpose_phase(const Images<const float>& y, Filters filters, const float* bias,
                     Stencil stencil, Images<float> out, const Point& phase) {
    out.data += out.offset(phase);
    bool reached = true;
    for (int axis = 1; axis < 4; ++axis) {
        const Index stride = stencil.stride[axis], dilation = stencil.dilation[axis];
        const Index position = phase[axis] + stencil.padding[axis];
        const Index period = stride / std::gcd(stride, dilation);
        Index last = stencil.taps[axis] - 1;
        while (last >= 0 && (position - last * dilation) % stride != 0) --last;
        out.size[axis] = ceil_div(out.size[axis] - phase[axis], stride);
        out.strides[axis] *= out.size[axis] > 1 ? stride : 0;
        reached &= last >= 0;
        if (last < 0) continue;
        stencil.taps[axis] = last / period + 1;
        stencil.stride[axis] = 1;
        stencil.dilation[axis] = period * dilation / stride;
        stencil.padding[axis] = (last * dilation - position) / stride;
        filters.data += last * filters.per_tap[axis];
        filters.per_tap[axis] *= last >= period ? -period : 0;
    }
    reached ? correlate({y, filters, bias, stencil, out}) : fill(out, bias);
}

bool is_finite(const float* values, Index count) {
    return std::all_of(values, values + count, [](float value) { return std::isfinite(value); });
}

Result convolution_transpose(In<float> y, In<float> weight, Bias bias, Dims size,
                             Geometry geometry) {
    if (!is_supported(y, weight, size, geometry)) return decline;
    require(y.shape[1] == weight.shape[0], "the weight does not fit the input");
    Filters filters = filters_of(weight, geometry.groups);
    std::swap(filters.per_input, filters.per_output);
    const auto out =
        empty_channels_last<float>(y.shape[0], weight.shape[1] * geometry.groups, size);
    const Images<const float> source = images(with_adjacent_channels(y));
    const Images<float> target = images(out);
    const float* offsets = bias_values(bias, target.channels);
    const Stencil stencil(spatial(weight.shape), geometry);

    Point phases;
    for (int axis = 0; axis < 4; ++axis) {
        phases[axis] = std::min(stencil.stride[axis], target.size[axis]);
    }
    bool finite = true;
    for_each_point(phases, [&](const Point& phase) {
        transpose_phase(source, filters, offsets, stencil, target, phase);
        finite &= is_finite(target.data + target.offset(phase), target.channels);
    });
    // A phase multiplies every tap into every pixel, by zero where the transpose has no such term.
    // That is wrong only if the tap is not finite, and then it shows in the phase's first pixel.
    if (!finite && !is_finite(contiguous(weight).data, weight.size())) return decline;
    return out;
}

LUCID_KERNEL(convolution, convolution, convolve_plainly<double, false>,
             convolve_plainly<Index, false>);
LUCID_KERNEL(convolution_transpose, convolution_transpose, convolve_plainly<double, true>,
             convolve_plainly<Index, true>);

}  // namespace
}  // namespace lucid::conv
