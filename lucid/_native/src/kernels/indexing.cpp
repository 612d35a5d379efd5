// Reading and writing along one axis. An index out of range declines, so the twin raises.
#include <algorithm>
#include <atomic>
#include <functional>

#include "core/kernel.h"
#include "core/walk.h"

namespace lucid {
namespace {

// One position for each element that is read or written, and how it finds its partner in the array.
struct Places {
    In<Index> index;  // broadcast to the shape of the positions
    Layout lines;     // the start of each position's line along the axis
    Index size, stride, wrap;

    // The entry along the axis, or a negative number if there is none.
    Index entry(Index given) const {
        const Index at = given < 0 ? given + wrap : given;
        return at < size ? at : -1;
    }
};

std::optional<Places> places_in(const Layout& array, int axis, In<Index> index, bool wrap) {
    if (axis < 0 || axis >= array.ndim()) return {};
    if (index.ndim() == 1) {
        Layout spread = array;
        for (int d = 0; d < array.ndim(); ++d) spread.strides[d] = 0;
        spread.shape[axis] = index.shape[0];
        spread.strides[axis] = index.strides[0];
        index = {index.data, spread};
    }
    if (index.ndim() != array.ndim()) return {};
    for (int d = 0; d < array.ndim(); ++d) {
        if (d != axis && index.shape[d] > array.shape[d]) return {};
    }
    if (index.size() == 0) return {};
    Layout lines{index.shape, array.strides};
    lines.strides[axis] = 0;
    const Index size = array.shape[axis];
    return Places{index, lines, size, array.strides[axis], wrap ? size : 0};
}

// For indices that each name a short contiguous row. False if one is out of range.
template <class T>
bool gather_rows(T* out, const T* x, const Places& shared, const Walk& walk) {
    const Index width = walk.shape[-1];
    const Walk rows = walk.without(walk.shape.size() - 1);
    std::atomic<bool> bad = false;
    parallel_for(rows.size(), grain_for(width), [&](Index begin, Index end) {
        const Places places = shared;
        const Index index_step = rows.step(1), line_step = rows.step(2);
        rows.visit(begin, end, [&, width](const Index* offsets, Index length) {
            for (Index i = 0; i < length; ++i) {
                const Index at = places.entry(places.index.data[offsets[1] + i * index_step]);
                if (at < 0) return void(bad = true);
                const T* const from = x + offsets[2] + i * line_step + at * places.stride;
                T* const to = out + offsets[0] + i * width;
                if (width < lanes<T>) {
                    for (Index j = 0; j < width; ++j) to[j] = from[j];
                    continue;
                }
                for (Index j = 0; j + lanes<T> < width; j += lanes<T>)
                    store(to + j, load(from + j));
                store(to + width - lanes<T>, load(from + width - lanes<T>));
            }
        });
    });
    return !bad;
}

template <class T>
Result gather_along(In<T> x, int axis, In<Index> index, bool wrap, std::string_view) {
    const Dims shape = index.shape;
    const bool is_flat = x.ndim() == 1;
    if (is_flat && index.ndim() != 1) index = contiguous(index).reshaped({index.size()});
    const auto found = places_in(x, axis, index, wrap);
    if (!found) return decline;
    const Array<T> out = empty<T>(found->index.shape);
    const Walk walk{out, found->index, found->lines};
    if (walk.step(1) == 0 && walk.step(2) == 1 && walk.shape.size() > 1 && walk.shape[-1] <= 1024)
        return gather_rows(out.data, x.data, *found, walk) ? Result(out) : decline;
    std::atomic<bool> bad = false;
    parallel_for(walk.size(), elements_per_task, [&](Index begin, Index end) {
        const Places places = *found;
        const Index index_step = walk.step(1), line_step = walk.step(2);
        walk.visit(begin, end, [&](const Index* offsets, Index length) {
            T* to = out.data + offsets[0];
            const Index* given = places.index.data + offsets[1];
            const T* from = x.data + offsets[2];
            if (const Index at = places.entry(*given);
                at >= 0 && index_step == 0 && line_step == 1) {
                std::memcpy(to, from + at * places.stride, length * sizeof(T));
                return;
            }
            for (Index j = 0; j < length; ++j) {
                const Index at = places.entry(given[j * index_step]);
                if (at < 0) [[unlikely]] {
                    bad = true;
                    return;
                }
                to[j] = from[at * places.stride + j * line_step];
            }
        });
    });
    if (bad) return decline;
    return is_flat ? out.reshaped(shape) : out;
}

bool all_in_range(In<Index> index, Index size, bool wrap) {
    const Index* given = contiguous(index).data;
    std::atomic<bool> bad = false;
    parallel_for(index.size(), 4 * elements_per_task, [&](Index begin, Index end) {
        Vec<Index> outside = {};
        const Index lowest = wrap ? -size : 0, limit = size;
        vector_loop<Index>(end - begin, [&](auto at) {
            const Vec<Index> v = at.load(given + begin);
            outside |= (v < lowest) | (v >= limit);
        });
        if (any(outside)) bad = true;
    });
    return !bad;
}

// Integers wrap.
template <class T>
LUCID_INLINE T plus(T a, T b) {
    if constexpr (std::is_same_v<T, Index>) {
        return Index(std::uint64_t(a) + std::uint64_t(b));
    } else if constexpr (std::is_same_v<T, Vec<Index>>) {
        return T(Vec<std::uint64_t>(a) + Vec<std::uint64_t>(b));
    } else {
        return a + b;
    }
}

// What a write does to its place. `take` moves the place's value out instead, and leaves zero.
enum class Fold { set, add, maximum, minimum, take };

template <Fold fold, class V>
LUCID_INLINE V folded(V old, V given) {
    if constexpr (fold == Fold::add) return plus(old, given);
    if constexpr (fold == Fold::maximum) return given != given ? given : given > old ? given : old;
    if constexpr (fold == Fold::minimum) return given != given ? given : given < old ? given : old;
    return fold == Fold::set ? given : V{};
}

// `scatter_part` where each index names a contiguous row. Whose rows are whose cannot be foreseen,
// so they are listed first, without a branch, and then fetched ahead of their use.
template <class T, Fold fold>
void scatter_rows(T* out, T* values, const Places places, const Walk& walk, Index begin,
                  Index end, Index first, Index last) {
    constexpr Index batch = 256, ahead = 8, line = 64 / sizeof(T);
    const Index width = walk.shape[-1], fetched = std::min(width, 4 * line);
    const Walk rows = walk.without(walk.shape.size() - 1);
    const Index index_step = rows.step(1), line_step = rows.step(2), value_step = rows.step(3);
    rows.visit(begin / width, end / width, [&](const Index* offsets, Index length) {
        for (Index start = 0; start < length; start += batch) {
            Index targets[batch], sources[batch], count = 0;
            for (Index i = start; i < std::min(start + batch, length); ++i) {
                const Index at = places.entry(places.index.data[offsets[1] + i * index_step]);
                targets[count] = offsets[2] + i * line_step + at * places.stride;
                sources[count] = offsets[3] + i * value_step;
                count += (at >= first) & (at < last);
            }
            for (Index k = 0; k < count; ++k) {
                for (Index j = 0; j < fetched && k + ahead < count; j += line) {
                    __builtin_prefetch(values + sources[k + ahead] + j);
                    __builtin_prefetch(out + targets[k + ahead] + j, 1);
                }
                T* const to = out + targets[k];
                T* const from = values + sources[k];
                vector_loop<T>(width, [&](auto at) {
                    if (fold == Fold::take) at.store(from, at.load(to));
                    at.store(to, folded<fold>(at.load(to), at.load(from)));
                });
            }
        }
    });
}

// Carries out the writes at positions [begin, end) whose entry is in [first, last).
template <class T, Fold fold>
void scatter_part(T* out, T* values, const Places places, const Walk& walk, Index begin,
                  Index end, Index first, Index last) {
    const Index index_step = walk.step(1), line_step = walk.step(2), value_step = walk.step(3);
    if (index_step == 0 && line_step == 1 && value_step == 1 && walk.shape.size() > 1)
        return scatter_rows<T, fold>(out, values, places, walk, begin, end, first, last);
    walk.visit(begin, end, [&](const Index* offsets, Index length) {
        const Index* given = places.index.data + offsets[1];
        T *from = values + offsets[3], *line = out + offsets[2];
        const auto run = [&](Index wrap, Index stride, Index by_index, Index by_line,
                             Index by_value, std::uint64_t lowest, std::uint64_t span) {
            for (Index j = 0; j < length; ++j) {
                Index at = given[j * by_index];
                if (std::uint64_t(at) - lowest >= span) [[unlikely]] {
                    if (at >= 0 || std::uint64_t(at += wrap) - lowest >= span) continue;
                }
                T& to = line[at * stride + j * by_line];
                if (fold == Fold::take) from[j * by_value] = to;
                to = folded<fold>(to, from[j * by_value]);
            }
        };
        places.stride == 1 && index_step == 1 && line_step == 0 && value_step == 1 && first == 0
            ? run(places.wrap, 1, 1, 0, 1, 0, last)
            : run(places.wrap, places.stride, index_step, line_step, value_step, first,
                  last - first);
    });
}

// Threads share the writes so that each place sees its own in order.
template <class T>
void scatter(decltype(&scatter_part<T, Fold::set>) part, T* out, const Array<T>& values,
             const Places& places, int axis) {
    const Dims shape = places.index.shape;
    const Walk walk{Layout::c_order(shape), places.index, places.lines, values};
    const Index blocks = shape.slice(0, axis).product(), block = walk.size() / blocks;
    if (blocks == 1 && walk.step(1) == 0 && walk.size() >= 4 * elements_per_task) {
        // Every task reads all the indices, and writes the slices that are its own.
        const Chunks owned(places.size, 1, 1);
        parallel_tasks(owned.count, [&](Index i) {
            part(out, values.data, places, walk, 0, block, owned.begin(i), owned.end(i));
        });
    } else {
        parallel_for(blocks, grain_for(block), [&](Index begin, Index end) {
            part(out, values.data, places, walk, begin * block, end * block, 0, places.size);
        });
    }
}

template <class T>
Result scatter_along(Array<T> out, int axis, In<Index> index, In<T> values, std::string_view fold,
                     bool wrap, std::string_view) {
    const auto places = places_in(out, axis, index, wrap);
    if (!places || may_overlap(out, values) || may_overlap(out, index)) return decline;
    const Dims shape = places->index.shape;
    Dims common = shape;
    if (!broadcast_shapes(common, values.shape) || common != shape) return decline;
    const auto part = fold == "set"       ? scatter_part<T, Fold::set>
                      : fold == "add"     ? scatter_part<T, Fold::add>
                      : fold == "maximum" ? scatter_part<T, Fold::maximum>
                      : fold == "minimum" ? scatter_part<T, Fold::minimum>
                                          : nullptr;
    if (!part || !all_in_range(index, places->size, wrap)) return decline;
    scatter<T>(part, out.data, {const_cast<T*>(values.data), values.broadcast_to(shape)}, *places,
               axis);
    return none;
}

template <class T>
Array<T> reversed(Array<T> x, int axis) {
    x.data += (x.shape[axis] - 1) * x.strides[axis];
    x.strides[axis] = -x.strides[axis];
    return x;
}

template <class T>
Result scatter_backward(In<T> grad, int axis, In<Index> index) {
    const Array<T> rest = empty<T>(grad.shape);
    auto places = places_in(rest, axis, index, true);
    if (!places || !all_in_range(index, places->size, true)) return decline;
    copy_into(rest, grad);
    const Array<T> taken = empty<T>(places->index.shape);
    places->index = reversed(places->index, axis);
    scatter(scatter_part<T, Fold::take>, rest.data, reversed(taken, axis), *places, axis);
    return {rest, taken};
}

Result check_host_indices(In<Index> index, Index size, std::string_view, bool wrap) {
    return all_in_range(index, size, wrap) ? Result(none) : decline;
}

// Counts each block's true elements, and then lets each block write its own rows.
Result true_places(In<bool> mask) {
    const int ndim = mask.ndim();
    if (ndim == 0 || mask.size() == 0) return decline;
    const auto* bytes = reinterpret_cast<const std::uint8_t*>(contiguous(mask).data);
    const Chunks chunks(mask.size(), 2 * elements_per_task);
    const Scratch<Index> starts(chunks.count + 1);
    parallel_tasks(chunks.count, [&](Index c) {
        starts[c + 1] =
            std::count_if(bytes + chunks.begin(c), bytes + chunks.end(c), std::identity());
    });
    starts[0] = 0;
    for (Index c = 0; c < chunks.count; ++c) starts[c + 1] += starts[c];
    const auto out = empty<Index>({starts[chunks.count], ndim});
    parallel_tasks(chunks.count, [&](Index c) {
        Index *to = out.data + starts[c] * ndim, *const last = out.data + starts[c + 1] * ndim;
        const Index width = mask.shape[-1], end = chunks.end(c);
        for (Index i = chunks.begin(c), place[max_dims]; i < end && to < last;) {
            for (Index d = ndim - 1, rest = i; d >= 0; rest /= mask.shape[int(d--)])
                place[d] = rest % mask.shape[int(d)];
            Index* const first = to;
            for (Index j = place[ndim - 1]; j < width && i < end && to < last; ++i, ++j)
                to[ndim - 1] = j, to += bytes[i] ? ndim : 0;
            for (int d = 0; d < ndim - 1; ++d) {
                for (Index* row = first; row < to; row += ndim) row[d] = place[d];
            }
        }
    });
    return out;
}

LUCID_KERNEL(check_host_indices, check_host_indices);
LUCID_KERNEL(true_places, true_places);
LUCID_KERNEL(gather_along, gather_along<float>, gather_along<double>, gather_along<Index>);
LUCID_KERNEL(scatter_along, scatter_along<float>, scatter_along<double>, scatter_along<Index>);
LUCID_KERNEL(scatter_backward, scatter_backward<float>, scatter_backward<double>);

}  // namespace
}  // namespace lucid
