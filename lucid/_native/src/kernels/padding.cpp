// Extending an array with its own entries, and the transpose of that, in its own memory order.
#include "core/kernel.h"

namespace lucid {
namespace {

// Copies from the narrow array to the wide one or, going `back`, adds from the wide to the narrow.
template <class T, bool back>
struct Extension {
    using Narrow = std::conditional_t<back, T, const T>;
    using Wide = std::conditional_t<back, const T, T>;

    Layout narrow, wide;
    Dims before;
    int last;  // the last axis that grows
    bool reflects, wraps;

    Index source(int axis, Index place) const {
        const Index i = place - before[axis], size = narrow.shape[axis];
        if (i < 0) return reflects ? -i : wraps ? i + size : 0;
        if (i < size) return i;
        return reflects ? 2 * (size - 1) - i : wraps ? i - size : size - 1;
    }

    LUCID_INLINE static void move(Narrow* x, Wide* y, Index count) {
        Index i = 0;
        for (; i + lanes<T> <= count; i += lanes<T>) {
            if constexpr (back) store(x + i, load(x + i) + load(y + i));
            if constexpr (!back) store(y + i, load(x + i));
        }
        for (int k = 0; k < lanes<T> - 1 && i < count; ++k, ++i) {
            if constexpr (back) x[i] += y[i];
            if constexpr (!back) y[i] = x[i];
        }
    }

    void run(int axis, Narrow* x, Wide* y) const {
        const Index step = narrow.strides[axis], length = wide.shape[axis];
        if (axis < last) {
            for (Index i = 0; i < length; ++i)
                run(axis + 1, x + source(axis, i) * step, y + i * wide.strides[axis]);
            return;
        }
        const Index start = before[axis], end = start + narrow.shape[axis];
        for (Index i = 0; i < start; ++i) move(x + source(axis, i) * step, y + i * step, step);
        move(x, y + start * step, (end - start) * step);
        for (Index i = end; i < length; ++i) move(x + source(axis, i) * step, y + i * step, step);
    }
};

template <class T, bool back>
Result extend(In<T> x, const std::vector<Dims>& widths, std::string_view mode) {
    if (int(widths.size()) != x.ndim() || x.size() == 0) return decline;
    const bool reflects = mode == "reflect", wraps = mode == "circular";
    const Dims order = x.memory_order();
    const In<T> given = contiguous(x.permuted(order));
    Dims shape = given.shape, before = order, restore = order;
    int first = -1, last = -1;
    for (int d = 0; d < x.ndim(); ++d) {
        const Dims& pair = widths[order[d]];
        if (pair.size() != 2) return decline;
        const Index most = std::max(pair[0], pair[1]);
        if (std::min(pair[0], pair[1]) < 0 || most > Index(1) << 40) return decline;
        shape[d] += back ? -pair[0] - pair[1] : pair[0] + pair[1];
        const Index size = std::min(shape[d], given.shape[d]);
        if (size < 1 || ((reflects || wraps) && most > size - reflects)) return decline;
        before[d] = pair[0], restore[int(order[d])] = d;
        if (most) last = d, first = first < 0 ? d : first;
    }
    if (last < 0) return decline;

    const auto out = empty<T>(shape);
    const Layout &from = given, &to = out;
    const Extension<T, back> e = {
        back ? to : from, back ? from : to, before, last, reflects, wraps};
    const Index outer = shape.slice(0, first).product();
    const Index read = given.size() / outer, written = out.size() / outer;
    parallel_for(outer, grain_for(read + written), [&](Index begin, Index end) {
        for (Index i = begin; i < end; ++i) {
            if constexpr (back) {
                std::fill_n(out.data + i * written, written, T(0));
                e.run(first, out.data + i * written, given.data + i * read);
            } else {
                e.run(first, given.data + i * read, out.data + i * written);
            }
        }
    });
    return out.permuted(restore);
}

LUCID_KERNEL(extend, extend<float, false>, extend<double, false>, extend<Index, false>);
LUCID_KERNEL(extend_backward, extend<float, true>, extend<double, true>);

}  // namespace
}  // namespace lucid
