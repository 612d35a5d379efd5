// Joining arrays along an axis.
#include "core/kernel.h"

namespace lucid {
namespace {

// Copies rows that are contiguous in both arrays, where setting up a walk would take longer.
template <class T>
void copy_rows(T* to, Index to_step, const T* from, Index from_step, Index rows, Index width) {
    for (Index i = 0; i < rows; ++i)
        std::memcpy(to + i * to_step, from + i * from_step, width * sizeof(T));
}

template <class T>
Result join(const std::vector<In<T>>& given, int axis, bool new_axis) {
    if (given.empty()) return decline;
    const int ndim = given[0].ndim() + new_axis;
    if (axis < -ndim || axis >= ndim || ndim > max_dims) return decline;
    if (axis < 0) axis += ndim;
    const auto inserted = [=](const Dims& dims, Index value) {
        Dims longer = dims.slice(0, axis);
        longer.push_back(value);
        for (int d = axis; d < dims.size(); ++d) longer.push_back(dims[d]);
        return longer;
    };
    const auto part = [&](const In<T>& x) -> In<T> {
        return new_axis ? In<T>{x.data, {inserted(x.shape, 1), inserted(x.strides, 0)}} : x;
    };
    Layout like = part(given[0]);
    Index length = 0;
    for (const In<T>& x : given) {
        if (x.ndim() != given[0].ndim()) return decline;
        Dims shape = part(x).shape;
        length += std::exchange(shape[axis], like.shape[axis]);
        if (shape != like.shape) return decline;
    }
    // Strides say nothing about the place of an axis that is broadcast or has one element.
    const bool telling =
        like.shape[axis] > 1 && std::count(like.strides.begin(), like.strides.end(), 0) == 0;
    like.shape[axis] = length;
    const bool large = like.size() >= 2 * elements_per_task;
    const Array<T> out = large && telling ? empty_like<T>(like) : empty<T>(like.shape);
    if (out.size() == 0) return out;
    const Index rows = out.shape.slice(0, axis).product();
    Array<T> target = out;
    for (const In<T>& each : given) {
        const In<T> x = part(each);
        if ((target.shape[axis] = x.shape[axis]) == 0) continue;
        if (!large && x.is_contiguous()) {
            const Index width = x.size() / rows;
            copy_rows(target.data, out.size() / rows, x.data, width, rows, width);
        } else {
            copy_into(target, x);
        }
        if (&each != &given.back()) target.data += x.shape[axis] * out.strides[axis];
    }
    return out;
}

LUCID_KERNEL(join, join<float>, join<double>, join<std::int64_t>);

}  // namespace
}  // namespace lucid
