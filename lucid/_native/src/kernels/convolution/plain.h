// Small convolutions in float64 and int64, term by term. Larger ones are left to the twins, whose
// matrix products then outweigh their Python.
#pragma once

#include "kernels/convolution/patches.h"

namespace lucid::conv {

template <class T>
using Sum = std::conditional_t<std::is_integral_v<T>, std::uint64_t, T>;  // integers wrap

// Calls term(offset in x or none for padding, offset in y, offset in the weight) for each product
// in y = convolution(x, weight). False if the channels do not fit.
template <class Term>
bool for_each_term(const Layout& x, const Layout& y, const Layout& weight, const Geometry& geometry,
                   Term term) {
    const Index inputs = weight.shape[1], outputs = weight.shape[0] / geometry.groups;
    if (x.shape[0] != y.shape[0] || x.shape[1] != inputs * geometry.groups ||
        y.shape[1] != outputs * geometry.groups || y.shape[1] != weight.shape[0])
        return false;
    const Stencil s(spatial(weight.shape), geometry);
    const Point size = to_point(x.shape[0], spatial(x.shape), 1);
    const Point x_steps = to_point(x.strides[0], spatial(x.strides), 0);
    const Point y_steps = to_point(y.strides[0], spatial(y.strides), 0);
    const Point tap_steps = to_point(0, spatial(weight.strides), 0);
    for_each_point(to_point(y.shape[0], spatial(y.shape), 1), [&](const Point& at) {
        for_each_point(s.taps, [&](const Point& tap) {
            Index from = 0, to = 0, by = 0;
            bool inside = true;
            for (int d = 0; d < 4; ++d) {
                const Index place = at[d] * s.stride[d] + tap[d] * s.dilation[d] - s.padding[d];
                inside &= place >= 0 && place < size[d];
                from += inside ? place * x_steps[d] : 0;
                to += at[d] * y_steps[d], by += tap[d] * tap_steps[d];
            }
            for (Index g = 0; g < geometry.groups; ++g) {
                for (Index c = 0; c < inputs; ++c) {
                    const Index source = from + (g * inputs + c) * x.strides[1];
                    for (Index o = g * outputs; o < (g + 1) * outputs; ++o) {
                        term(inside ? std::optional(source) : none, to + o * y.strides[1],
                             by + o * weight.strides[0] + c * weight.strides[1]);
                    }
                }
            }
        });
    });
    return true;
}

// Whether these are the shapes of a convolution's input, result and weight, and a small one's.
inline bool is_small(const Dims& x, const Dims& y, const Dims& weight, const Geometry& geometry) {
    if (!is_supported(x) || !is_supported(y) || !is_supported(weight)) return false;
    double terms = double(y[0]) * (double(weight[0]) * double(weight[1]) + 8);
    for (int d = 2; d < std::min(y.size(), weight.size()); ++d) terms *= double(y[d] * weight[d]);
    return x.size() == y.size() && x.size() == weight.size() &&
           geometry.is_supported(x.size() - 2) && terms <= 1 << 15;
}

inline Dims joined(Index first, Index second, const Dims& rest) {
    Dims shape = {first, second};
    for (Index length : rest) shape.push_back(length);
    return shape;
}

template <class T, bool transposed>
Result convolve_plainly(In<T> given, In<T> weight, std::optional<In<T>> bias, Dims size,
                        Geometry geometry) {
    if (!is_supported(given.shape) || !is_supported(weight.shape) || size.size() > 3 ||
        !geometry.is_supported(size.size()))
        return decline;
    const Index channels = transposed ? weight.shape[1] * geometry.groups : weight.shape[0];
    const Dims shape = joined(given.shape[0], channels, size);
    const Dims &x = transposed ? shape : given.shape, &y = transposed ? given.shape : shape;
    if (!is_small(x, y, weight.shape, geometry) || (bias && bias->shape != Dims{channels}))
        return decline;
    const auto out = empty_channels_last<T>(shape[0], channels, size);
    for (Index i = 0, count = out.size(); i < count; i += channels) {
        for (Index c = 0; c < channels; ++c)
            out.data[i + c] = bias ? bias->data[c * bias->strides[0]] : 0;
    }
    const auto add = [&](Index to, Sum<T> value, Index by) {
        out.data[to] = T(Sum<T>(out.data[to]) + value * Sum<T>(weight.data[by]));
    };
    const Layout &from = given, &to = out;
    const bool fits = for_each_term(transposed ? to : from, transposed ? from : to, weight,
                                    geometry, [&](std::optional<Index> i, Index j, Index k) {
                                        if (!transposed) add(j, i ? given.data[*i] : 0, k);
                                        if (transposed && i) add(*i, given.data[j], k);
                                    });
    return fits ? Result(out) : Result(decline);
}

inline Result differentiate_plainly(In<double> x, In<double> grad, Dims kernel, Geometry geometry,
                                    bool with_bias) {
    if (!is_supported(x.shape) || !is_supported(grad.shape) || kernel.size() > 3 ||
        !geometry.is_supported(kernel.size()))
        return decline;
    const Dims shape = joined(grad.shape[1], x.shape[1] / geometry.groups, kernel);
    if (!is_small(x.shape, grad.shape, shape, geometry)) return decline;
    const auto weight = zeros<double>(shape), bias = zeros<double>({shape[0]});
    const auto add = [&](std::optional<Index> i, Index j, Index k) {
        weight.data[k] += (i ? x.data[*i] : 0) * grad.data[j];
    };
    if (!for_each_term(x, grad, weight, geometry, add)) return decline;
    if (!with_bias) return {weight, none};
    const double* const values = contiguous(grad).data;
    const Index area = spatial(grad.shape).product();
    for (Index i = 0, count = grad.size(); i < count; ++i)
        bias.data[i / area % shape[0]] += values[i];
    return {weight, bias};
}

}  // namespace lucid::conv
