// A sparse linear map along one axis: interpolation, and its gradient.
#include "core/kernel.h"

namespace lucid {
namespace {

template <class T>
Result resample(In<T> x, int axis, In<Index> sources, In<double> weights) {
    if (axis < 0 || axis >= x.ndim() || sources.ndim() != 2 || weights.shape != sources.shape) {
        return decline;
    }
    const Index from_size = x.shape[axis], to_size = sources.shape[0], taps = sources.shape[1];
    const Index* source = contiguous(sources).data;
    const double* weight = contiguous(weights).data;
    for (Index i = 0; i < to_size * taps; ++i) {
        if (source[i] >= from_size) return decline;
    }

    // In its own memory order, so that channels-last stays so, x is (outer, from_size, inner).
    const Dims order = x.memory_order();
    const In<T> input = contiguous(x.permuted(order));
    Dims shape = input.shape, restore = order;
    for (int d = 0; d < x.ndim(); ++d) restore[int(order[d])] = d;
    const int position = int(restore[axis]);
    shape[position] = to_size;
    const Index outer = shape.slice(0, position).product();
    const Index inner = shape.slice(position + 1, shape.size()).product();
    const auto out = empty<T>(shape);
    if (out.size() == 0) return out.permuted(restore);

    parallel_for(outer * to_size, grain_for(inner * (taps + 1)), [&](Index begin, Index end) {
        const T* from = input.data + begin / to_size * from_size * inner;
        for (Index row = begin, i = begin % to_size; row < end; ++row, ++i) {
            if (i == to_size) i = 0, from += from_size * inner;
            const Index* rows = source + i * taps;
            const double* shares = weight + i * taps;
            T* to = out.data + row * inner;
            if (inner == 1) {
                T sum = 0;
                for (Index k = 0; k < taps; ++k) {
                    if (rows[k] >= 0) sum += T(shares[k]) * from[rows[k]];
                }
                *to = sum;
                continue;
            }
            vector_loop<T>(inner, [=](auto at) {
                Vec<T> sum = {};
                for (Index k = 0; k < taps; ++k) {
                    if (rows[k] >= 0) sum += T(shares[k]) * at.load(from + rows[k] * inner);
                }
                at.store(to, sum);
            });
        }
    });
    return out.permuted(restore);
}

LUCID_KERNEL(resample, resample<float>, resample<double>);

}  // namespace
}  // namespace lucid
