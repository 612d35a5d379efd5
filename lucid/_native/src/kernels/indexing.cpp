// Reading, writing and ranking along one axis. An index out of range declines, so the twin raises.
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
    return out;
}

bool all_in_range(const Places& places, In<Index> index) {
    const Index* given = contiguous(index).data;
    std::atomic<bool> bad = false;
    parallel_for(index.size(), 4 * elements_per_task, [&](Index begin, Index end) {
        Vec<Index> outside = {};
        const Index lowest = -places.wrap, size = places.size;
        vector_loop<Index>(end - begin, [&](auto at) {
            const Vec<Index> v = at.load(given + begin);
            outside |= (v < lowest) | (v >= size);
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

// `scatter_part` where each index names a contiguous row. Whose rows are whose cannot be foreseen,
// so they are listed first, without a branch, and then fetched ahead of their use.
template <class T, bool add>
void scatter_rows(T* out, const T* values, const Places places, const Walk& walk, Index begin,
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
                const T* const from = values + sources[k];
                vector_loop<T>(width, [&](auto at) {
                    at.store(to, add ? plus(at.load(to), at.load(from)) : at.load(from));
                });
            }
        }
    });
}

// Carries out the writes at positions [begin, end) whose entry is in [first, last).
template <class T, bool add>
void scatter_part(T* out, const T* values, const Places places, const Walk& walk, Index begin,
                  Index end, Index first, Index last) {
    const Index index_step = walk.step(1), line_step = walk.step(2), value_step = walk.step(3);
    if (index_step == 0 && line_step == 1 && value_step == 1 && walk.shape.size() > 1)
        return scatter_rows<T, add>(out, values, places, walk, begin, end, first, last);
    walk.visit(begin, end, [&](const Index* offsets, Index length) {
        const Index* given = places.index.data + offsets[1];
        const T* from = values + offsets[3];
        for (Index j = 0; j < length; ++j) {
            const Index at = places.entry(given[j * index_step]);
            if (at < first || at >= last) [[unlikely]]
                continue;
            T& to = out[offsets[2] + at * places.stride + j * line_step];
            to = add ? plus(to, from[j * value_step]) : from[j * value_step];
        }
    });
}

template <class T>
Result scatter_along(Array<T> out, int axis, In<Index> index, In<T> values, bool add, bool wrap,
                     std::string_view) {
    const auto places = places_in(out, axis, index, wrap);
    if (!places || may_overlap(out, values) || may_overlap(out, index)) return decline;
    const Dims shape = places->index.shape;
    Dims common = shape;
    if (!broadcast_shapes(common, values.shape) || common != shape) return decline;
    if (!all_in_range(*places, index)) return decline;
    const Walk walk{Layout::c_order(shape), places->index, places->lines,
                    values.broadcast_to(shape)};
    const auto part = add ? scatter_part<T, true> : scatter_part<T, false>;
    Index blocks = 1;
    for (int d = 0; d < axis; ++d) blocks *= shape[d];
    const Index block = walk.size() / blocks;
    if (blocks == 1 && walk.step(1) == 0 && walk.size() >= 4 * elements_per_task) {
        // Every task reads all the indices, and writes the slices that are its own.
        const Chunks owned(places->size, 1, 1);
        parallel_tasks(owned.count, [&](Index i) {
            part(out.data, values.data, *places, walk, 0, block, owned.begin(i), owned.end(i));
        });
    } else {
        parallel_for(blocks, grain_for(block), [&](Index begin, Index end) {
            part(out.data, values.data, *places, walk, begin * block, end * block, 0, places->size);
        });
    }
    return none;
}

// Keeps the best few so far in a heap, whose worst member lets most vectors be passed over.
template <class T, bool descending>
void first_of_line(const T* x, Index size, Index* best, Index count) {
    const auto less = [](T a, T b) { return a < b || (b != b && a == a); };
    const auto ahead = [&](T a, T b) { return descending ? less(b, a) : less(a, b); };
    const auto before = [&](Index a, Index b) {
        return ahead(x[a], x[b]) || (!ahead(x[b], x[a]) && a < b);
    };
    for (Index i = 0; i < count; ++i) best[i] = i;
    std::make_heap(best, best + count, before);
    T worst = x[best[0]];
    for (Index start = count; start < size; start += lanes<T>) {
        const Index end = std::min(start + lanes<T>, size);
        const Vec<T> v = load(x + start, end - start, worst);
        if (!any(~(descending ? v <= worst : v >= worst))) continue;
        for (Index i = start; i < end; ++i) {
            if (!ahead(x[i], worst)) continue;
            std::pop_heap(best, best + count, before);
            best[count - 1] = i;
            std::push_heap(best, best + count, before);
            worst = x[best[0]];
        }
    }
    std::sort_heap(best, best + count, before);
}

template <class T>
Result first_in_order(In<T> x, Index count, bool descending) {
    if (x.ndim() == 0 || count < 1 || count > x.shape[-1]) return decline;
    const Index size = x.shape[-1];
    if (count > 8 && count > size / 32) return decline;  // NumPy's vectorised sort is then faster
    Dims shape = x.shape;
    shape[x.ndim() - 1] = count;
    const T* lines = contiguous(x).data;
    const auto out = empty<Index>(shape);
    const auto rank = descending ? first_of_line<T, true> : first_of_line<T, false>;
    parallel_for(x.size() / size, grain_for(size), [&](Index begin, Index end) {
        for (Index i = begin; i < end; ++i)
            rank(lines + i * size, size, out.data + i * count, count);
    });
    return out;
}

// The place of the element that a stable sort would put at `rank`.
template <class T>
Index place_in_line(const T* x, Index size, Index rank, T* copy) {
    Index numbers = 0, before = 0;
    for (Index i = 0; i < size; ++i) copy[numbers] = x[i], numbers += x[i] == x[i];
    const bool is_nan = rank >= numbers;
    // Quickselect, whose partitions move every element so as not to branch on any.
    for (Index end = numbers, round = 0; !is_nan; ++round) {
        if (round == 64) std::sort(copy + before, copy + end);  // which ends a run of poor pivots
        const Index span = end - before;
        const T a = copy[before + span / 4], b = copy[before + span / 2],
                c = copy[end - 1 - span / 4];
        const T pivot = std::max(std::min(a, b), std::min(std::max(a, b), c));
        const auto partition = [&](Index edge, auto goes_first) {
            for (Index i = edge; i < end; ++i) {
                const T value = copy[i];
                copy[i] = copy[edge], copy[edge] = value, edge += goes_first(value);
            }
            return edge;
        };
        const Index less = partition(before, [pivot](T v) { return v < pivot; });
        if (rank < less) {
            end = less;
        } else if (before = partition(less, [pivot](T v) { return v == pivot; }); rank < before) {
            before = less;
            break;
        }
    }
    const T value = is_nan ? T() : copy[rank];
    Index i = 0;
    for (Index skip = rank - (is_nan ? numbers : before);; ++i) {
        if ((is_nan ? x[i] != x[i] : x[i] == value) && skip-- == 0) return i;
    }
}

template <class T>
Result place_of_middle(In<T> x, bool skips_nan) {
    if (x.ndim() == 0 || x.shape[-1] == 0) return decline;
    const Index size = x.shape[-1];
    const T* lines = contiguous(x).data;
    const auto out = empty<Index>(x.shape.slice(0, x.ndim() - 1));
    parallel_for(out.size(), grain_for(8 * size), [&](Index begin, Index end) {
        const Scratch<T> copy(size);
        for (Index i = begin; i < end; ++i) {
            const T* line = lines + i * size;
            const Index numbers = std::count_if(line, line + size, [](T v) { return v == v; });
            const Index rank = numbers < size && !skips_nan ? numbers : (numbers - 1) / 2;
            out.data[i] = place_in_line(line, size, rank, copy.data());
        }
    });
    return out;
}

// The last place of the least of the most frequent numbers, or 0 if there is only NaN.
template <class T>
Result place_of_mode(In<T> x) {
    if (x.ndim() == 0 || x.shape[-1] == 0) return decline;
    const Index size = x.shape[-1];
    const T* lines = contiguous(x).data;
    const auto out = empty<Index>(x.shape.slice(0, x.ndim() - 1));
    parallel_for(out.size(), grain_for(16 * size), [&](Index begin, Index end) {
        const Scratch<T> copy(size);
        for (Index i = begin; i < end; ++i) {
            const T* const line = lines + i * size;
            Index numbers = 0, best = 0, place = 0;
            for (Index j = 0; j < size; ++j) copy[numbers] = line[j], numbers += line[j] == line[j];
            std::sort(copy.data(), copy.data() + numbers);
            for (Index j = 1, run = 1, longest = 1; j < numbers; ++j) {
                run = copy[j] == copy[j - 1] ? run + 1 : 1;
                if (run > longest) longest = run, best = j;
            }
            for (Index j = 0; j < size && numbers; ++j) place = line[j] == copy[best] ? j : place;
            out.data[i] = place;
        }
    });
    return out;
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

LUCID_KERNEL(place_of_middle, place_of_middle<float>, place_of_middle<double>,
             place_of_middle<Index>);
LUCID_KERNEL(place_of_mode, place_of_mode<float>, place_of_mode<double>, place_of_mode<Index>);
LUCID_KERNEL(true_places, true_places);
LUCID_KERNEL(gather_along, gather_along<float>, gather_along<double>, gather_along<Index>);
LUCID_KERNEL(scatter_along, scatter_along<float>, scatter_along<double>, scatter_along<Index>);
LUCID_KERNEL(first_in_order, first_in_order<float>, first_in_order<double>, first_in_order<Index>);

}  // namespace
}  // namespace lucid
