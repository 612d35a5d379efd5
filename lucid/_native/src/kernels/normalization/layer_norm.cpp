// Layer and RMS normalization of rows.
#include "core/halves.h"
#include "kernels/normalization/statistics.h"

namespace lucid {
namespace {

template <class T>
struct Normalizer {
    Index width;
    const T *weight, *bias;
    T eps;
    bool center;

    // Each stage waits for the one before, so several rows go through a stage together.
    Index group() const { return std::clamp<Index>(2048 / width, 1, 8); }

    // Calls body(first, count) on each group of rows.
    void for_each_group(Index rows, Callback<Index, Index> body) const {
        parallel_for(rows, grain_for(width + 32), [&](Index begin, Index end) {
            const Index step = group();
            for (Index i = begin; i < end; i += step) body(i, std::min(step, end - i));
        });
    }

    void run(const T* all, T* out, T* known, Index rows) const {
        const Row<T> row = {0, width};
        const double share = 1.0 / double(width);
        for (Index i = 0; i < rows; ++i) {
            const T* x = all + i * width;  // about its first value, a constant row is exact
            const auto value = [x, origin = *x](auto at) { return at.load(x) - origin; };
            known[2 * i] = center ? T(*x + row.total(value) * share) : 0;
        }
        for (Index i = 0; i < rows; ++i) {
            const auto square = [x = all + i * width, mean = known[2 * i]](auto at) {
                const Vec<T> centered = at.load(x) - mean;
                return centered * centered;
            };
            const T variance = T(row.total(square) * share) + eps;
            known[2 * i + 1] = 1 / std::sqrt(variance);
            if (is_in_range(variance)) continue;
            statistics_in_double(known + 2 * i, all + i * width, 1, 0, width, 1, eps, center);
        }
        for (Index i = 0; i < rows; ++i) {
            const T *x = all + i * width, mean = known[2 * i], scale = known[2 * i + 1];
            row.each([x, mean, scale, y = out + i * width, w = weight, b = bias](auto at) {
                Vec<T> value = (at.load(x) - mean) * scale;
                if (w) value *= at.load(w);
                at.store(y, b ? value + at.load(b) : value);
            });
        }
    }
};

template <class T>
Result layer_norm(In<T> input, std::optional<In<T>> weight, std::optional<In<T>> bias, T eps,
                  bool center) {
    if (input.ndim() != 2 || input.shape[1] == 0) return decline;
    const Index rows = input.shape[0], width = input.shape[1];
    if (!absent_or_vector(weight, width) || !absent_or_vector(bias, width)) return decline;
    const Normalizer<T> normalizer = {width, data_or_null(weight), data_or_null(bias), eps, center};
    const T* all = contiguous(input).data;
    const auto out = empty<T>(input.shape), statistics = empty<T>({rows, 2});
    normalizer.for_each_group(rows, [&](Index i, Index count) {
        normalizer.run(all + i * width, out.data + i * width, statistics.data + 2 * i, count);
    });
    return {out, statistics};
}
LUCID_KERNEL(layer_norm, layer_norm<float>, layer_norm<double>);

Result layer_norm_halves(In<Half> input, Index width, std::optional<In<Half>> weight,
                         std::optional<In<Half>> bias, float eps, bool center, bool bfloat) {
    if (width <= 0 || input.size() % width != 0) return decline;
    if ((weight && weight->shape != Dims{width}) || (bias && bias->shape != Dims{width}))
        return decline;
    const auto wide = [&](const std::optional<In<Half>>& x) {
        return x ? widened(contiguous(*x), bfloat).data : nullptr;
    };
    const Normalizer<float> normalizer = {width, wide(weight), wide(bias), eps, center};
    const Index rows = input.size() / width;
    const Half* all = contiguous(input).data;
    const auto out = empty<Half>(input.shape);
    const auto statistics = empty<float>({rows, 2});
    normalizer.for_each_group(rows, [&](Index i, Index count) {
        const Scratch<float> block(count * width);
        widen(block.data(), all + i * width, count * width, bfloat);
        normalizer.run(block.data(), block.data(), statistics.data + 2 * i, count);
        narrow(out.data + i * width, block.data(), count * width, bfloat);
    });
    return {out, statistics};
}
LUCID_KERNEL(layer_norm_halves, layer_norm_halves);

template <class T>
Result layer_norm_backward(In<T> grad, In<T> input, std::optional<In<T>> weight, In<T> statistics,
                           bool center) {
    if (input.ndim() != 2 || input.shape[1] == 0 || grad.shape != input.shape) return decline;
    const Index rows = input.shape[0], width = input.shape[1];
    if (!absent_or_vector(weight, width) || statistics.shape != Dims{rows, 2}) return decline;
    const T *all_x = contiguous(input).data, *all_g = contiguous(grad).data;
    const T *w = data_or_null(weight), *known = contiguous(statistics).data;
    const auto result = empty<T>(input.shape);
    const Row<T> row = {0, width};
    const double share = 1.0 / double(width);

    // `sums` holds the gradient of the weight, then that of the bias.
    const auto do_row = [=, all_dx = result.data](Index i, T* sums) {
        const T *x = all_x + i * width, *g = all_g + i * width;
        const T mean = known[2 * i], scale = known[2 * i + 1];
        const auto unit = [=](auto at) { return (at.load(x) - mean) * scale; };
        const auto weighted = [=](auto at) { return w ? at.load(g) * at.load(w) : at.load(g); };
        const T shift = center ? T(row.total(weighted) * share) : 0;
        const T tilt = T(row.total([=](auto at) { return weighted(at) * unit(at); }) * share);
        row.each([=, dx = all_dx + i * width](auto at) {
            const Vec<T> u = unit(at), given = at.load(g);
            at.store(dx, (weighted(at) - u * tilt - shift) * scale);
            at.store(sums, at.load(sums) + given * u);
            at.store(sums + width, at.load(sums + width) + given);
        });
    };
    const Scratch<T> sums(2 * width);
    sum_columns_in_parallel(sums.data(), 2 * width, rows, grain_for(width + 32), do_row);
    const auto weight_grad = empty<T>({width}), bias_grad = empty<T>({width});
    std::copy_n(sums.data(), width, weight_grad.data);
    std::copy_n(sums.data() + width, width, bias_grad.data);
    return {result, weight_grad, bias_grad};
}
LUCID_KERNEL(layer_norm_backward, layer_norm_backward<float>, layer_norm_backward<double>);

}  // namespace
}  // namespace lucid
