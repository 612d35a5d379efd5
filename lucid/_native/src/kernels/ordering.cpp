// Ranking, searching and counting. A NaN is the greatest value.
#include <algorithm>

#include "kernels/lines.h"

namespace lucid {
namespace {

constexpr Index short_line = 256;

// An integer in the order of the values.
template <class T>
LUCID_INLINE Bits<T> key_of(T x) {
    if constexpr (std::is_integral_v<T>) return x;
    constexpr Bits<T> most = std::numeric_limits<Bits<T>>::max();
    Bits<T> bits;
    std::memcpy(&bits, &x, sizeof bits);
    return x != x ? most : bits < 0 ? -(bits & most) : bits;
}

// Ranks each element of a short line by counting those ahead of it, which takes no branches.
template <class T, bool descending>
void first_of_short_line(const T* x, Index size, Index* best, Index count) {
    using Key = Bits<T>;
    Key keys[short_line];
    for (Index i = 0; i < size; ++i) keys[i] = descending ? ~key_of(x[i]) : key_of(x[i]);
    for (Index start = 0; start < size; start += lanes<T>) {
        const Index end = std::min(start + lanes<T>, size);
        Mask<T> own = {}, ranks = {};
        for (Index j = start; j < end; ++j)
            own = iota<Key>() == Key(j - start) ? splat(keys[j]) : own;
        for (Index j = 0; j < start; ++j) ranks -= keys[j] <= own;
        for (Index j = start; j < end; ++j)
            ranks -= (keys[j] < own) | ((keys[j] == own) & (iota<Key>() > Key(j - start)));
        for (Index j = end; j < size; ++j) ranks -= keys[j] < own;
        for (Index j = start; j < end; ++j) {
            if (ranks[j - start] < count) best[ranks[j - start]] = j;
        }
    }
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
    const bool is_short = size <= short_line && (count > 8 || count >= size / 4);
    // NumPy's vectorised sort is faster for much of a long line.
    if (!is_short && count > 8 && count > size / 32) return decline;
    Dims shape = x.shape;
    shape[x.ndim() - 1] = count;
    const T* lines = contiguous(x).data;
    const auto out = empty<Index>(shape);
    auto rank = descending ? first_of_line<T, true> : first_of_line<T, false>;
    if (is_short) rank = descending ? first_of_short_line<T, true> : first_of_short_line<T, false>;
    const Index grain = grain_for(is_short ? 8 * size : size);
    parallel_for(x.size() / size, grain, [&](Index begin, Index end) {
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

// `find(line, size, copy)` gives a line's place, with room for a copy of it.
template <class T, class F>
Result place_in_each_line(const In<T>& x, Index cost, F find) {
    if (x.ndim() == 0 || x.shape[-1] == 0) return decline;
    const Index size = x.shape[-1];
    const T* lines = contiguous(x).data;
    const auto out = empty<Index>(x.shape.slice(0, x.ndim() - 1));
    parallel_for(out.size(), grain_for(cost * size), [&](Index begin, Index end) {
        const Scratch<T> copy(size);
        for (Index i = begin; i < end; ++i) out.data[i] = find(lines + i * size, size, copy.data());
    });
    return out;
}

template <class T>
Result place_of_middle(In<T> x, bool skips_nan) {
    return place_in_each_line(x, 8, [skips_nan](const T* line, Index size, T* copy) {
        const Index numbers = std::count_if(line, line + size, [](T v) { return v == v; });
        const Index rank = numbers < size && !skips_nan ? numbers : (numbers - 1) / 2;
        return place_in_line(line, size, rank, copy);
    });
}

// The last place of the least of the most frequent numbers, or 0 if there is only NaN.
template <class T>
Result place_of_mode(In<T> x) {
    return place_in_each_line(x, 16, [](const T* line, Index size, T* copy) {
        Index numbers = 0, best = 0, place = 0;
        for (Index j = 0; j < size; ++j) copy[numbers] = line[j], numbers += line[j] == line[j];
        std::sort(copy, copy + numbers);
        for (Index j = 1, run = 1, longest = 1; j < numbers; ++j) {
            run = copy[j] == copy[j - 1] ? run + 1 : 1;
            if (run > longest) longest = run, best = j;
        }
        for (Index j = 0; j < size && numbers; ++j) place = line[j] == copy[best] ? j : place;
        return place;
    });
}

// Bisects for several values at once, so that their loads overlap.
template <class T, bool right>
void search_line(const T* ordered, Index size, const T* values, Index count, Index* out) {
    constexpr Index group = 8;
    const auto passes = [](T probe, T v) -> Index {
        return right ? (probe <= v) | (v != v) : !(probe >= v) & (probe == probe);
    };
    for (Index first = 0; first < count; first += group) {
        const Index used = std::min(group, count - first);
        T wanted[group];
        Index found[group] = {};
        for (Index k = 0; k < group; ++k) wanted[k] = values[first + std::min(k, used - 1)];
        for (Index span = size; span > 0;) {
            const Index half = std::max<Index>(span / 2, 1);
            LUCID_UNROLL
            for (Index k = 0; k < group; ++k)
                found[k] += half & -passes(ordered[found[k] + half - 1], wanted[k]);
            span -= half;
        }
        std::copy_n(found, used, out + first);
    }
}

template <class T>
Result search_sorted(In<T> ordered, In<T> values, bool right) {
    if (ordered.ndim() == 0 || values.size() == 0) return decline;
    const Dims batch = ordered.shape.slice(0, ordered.ndim() - 1);
    if (values.ndim() < batch.size() || values.shape.slice(0, batch.size()) != batch)
        return decline;
    const Index size = ordered.shape[-1], each = values.size() / batch.product();
    const T *lines = contiguous(ordered).data, *wanted = contiguous(values).data;
    const auto out = empty<Index>(values.shape);
    const auto search = right ? search_line<T, true> : search_line<T, false>;
    parallel_for(out.size(), grain_for(8), [&](Index begin, Index end) {
        for (Index row = begin / each, stop; begin < end; ++row, begin = stop) {
            stop = std::min(end, (row + 1) * each);
            search(lines + row * size, size, wanted + begin, stop - begin, out.data + begin);
        }
    });
    return out;
}

// find(first, count, slots) gives each value its bin plus one, and 0 or bins + 1 if it has none.
Result tally(Index size, Index bins, Callback<Index, Index, Index*> find) {
    const auto out = zeros<Index>({bins});
    const Index room = round_up(bins + 2, 8);
    const Chunks chunks(size, std::max(grain_for(4), room), 1);
    const Scratch<Index> counts(chunks.count * room);
    parallel_tasks(chunks.count, [&](Index c) {
        constexpr Index batch = 256;
        Index *const own = &counts[c * room], slots[batch];
        std::fill_n(own, room, 0);
        for (Index first = chunks.begin(c), end = chunks.end(c); first < end; first += batch) {
            const Index count = std::min(batch, end - first);
            find(first, count, slots);
            for (Index i = 0; i < count; ++i) ++own[slots[i]];
        }
    });
    for (Index c = 0; c < chunks.count; ++c) {
        for (Index i = 0; i < bins; ++i) out.data[i] += counts[c * room + i + 1];
    }
    return out;
}

Result count_each(In<Index> values, Index least) {
    if (values.ndim() != 1 || values.size() == 0) return decline;
    const Index* const x = contiguous(values).data;
    Vec<Index> lowest = {}, highest = {};
    vector_loop<Index>(values.size(), [&](auto at) {
        lowest |= at.load(x), highest = max(highest, at.load(x));
    });
    const Index top = std::max(reduce_max(highest), least - 1);
    if (any(lowest < 0) || top > values.size() + 1024) return decline;  // scratch would be large
    return tally(values.size(), top + 1, [=](Index first, Index count, Index* slots) {
        for (Index i = 0; i < count; ++i)
            slots[i] = Index(std::min<std::uint64_t>(x[first + i], top)) + 1;
    });
}

template <class T>
Result count_between(In<T> values, In<T> edges) {
    if (edges.ndim() != 1 || edges.size() < 2 || values.size() == 0) return decline;
    const T *x = contiguous(values).data, *sides = contiguous(edges).data;
    const Index bins = edges.size() - 1;
    return tally(values.size(), bins, [=](Index first, Index count, Index* slots) {
        search_line<T, true>(sides, bins, x + first, count, slots);
        for (Index i = 0; i < count; ++i) slots[i] = x[first + i] <= sides[bins] ? slots[i] : 0;
    });
}

template <class T>
Result count_evenly(In<T> values, Index bins, double low, double high) {
    if (bins < 1 || bins > 1 << 24 || values.size() == 0) return decline;
    const T *x = contiguous(values).data, least = T(low), most = T(high), span = T(high - low);
    return tally(values.size(), bins, [=](Index first, Index count, Index* slots) {
        for (Index i = 0; i < count; ++i) {
            const T v = x[first + i], place = (v - least) * T(bins) / span;
            const bool inside = v >= least && v <= most;
            slots[i] = !inside ? 0 : place >= 0 && place < T(bins) ? Index(place) + 1 : bins;
        }
    });
}

template <class T>
Result runs_of(In<T> x, std::optional<In<Index>> order, bool with_groups, bool with_counts) {
    if (x.ndim() != 1 || x.size() == 0 || x.size() > 1 << 30) return decline;
    if (order && order->shape != x.shape) return decline;
    const Index size = x.size(), *const places = data_or_null(order);
    const T* const values = contiguous(x).data;
    const auto is_outside = [size](Index i) { return i < 0 || i >= size; };
    if (places && std::any_of(places, places + size, is_outside)) return decline;
    const T* items = values;
    if (places) {
        T* const ordered = empty<T>(x.shape).data;
        for (Index i = 0; i < size; ++i) ordered[i] = values[places[i]];
        items = ordered;
    }
    const auto place = [places](Index i) { return places ? places[i] : i; };
    const auto ends = [=](Index i) { return i + 1 == size || items[i] != items[i + 1]; };
    // Each piece counts the runs that start after one of its elements, and then lists them.
    const Chunks chunks(size - 1, 2 * elements_per_task);
    const Scratch<Index> before(chunks.count + 1);
    parallel_tasks(chunks.count, [&](Index c) {
        const T* const from = items + chunks.begin(c);
        Mask<T> changes = {};
        vector_loop<T>(chunks.end(c) - chunks.begin(c),
                       [&](auto at) { changes -= at.load(from) != at.load(from + 1); });
        before[c + 1] = reduce_sum(changes);
    });
    before[0] = 1;
    for (Index c = 0; c < chunks.count; ++c) before[c + 1] += before[c];
    const Index runs = before[chunks.count], last = runs - 1;
    const auto firsts = empty<Index>({runs});
    std::vector<Array<Index>> results = {firsts};
    firsts.data[0] = place(0);
    parallel_tasks(chunks.count, [&, items, place](Index c) {
        Index *to = firsts.data + before[c], *const stop = firsts.data + before[c + 1];
        for (Index i = chunks.begin(c) + 1; i < size && to < stop; ++i)
            *to = place(i), to += items[i] != items[i - 1];
    });
    if (with_groups) {
        Index* const groups = results.emplace_back(empty<Index>({size})).data;
        for (Index i = 0, run = 0; i < size; run += ends(i++)) groups[place(i)] = run;
    }
    if (with_counts) {
        Index* const counts = results.emplace_back(zeros<Index>({runs})).data;
        for (Index i = 0, run = 0; i < size; run += ends(i++)) ++counts[std::min(run, last)];
    }
    return results;
}

#define OVERLOADS(name) name<float>, name<double>, name<Index>
LUCID_KERNEL(first_in_order, OVERLOADS(first_in_order));
LUCID_KERNEL(place_of_middle, OVERLOADS(place_of_middle));
LUCID_KERNEL(place_of_mode, OVERLOADS(place_of_mode));
LUCID_KERNEL(search_sorted, OVERLOADS(search_sorted));
LUCID_KERNEL(runs_of, OVERLOADS(runs_of));
LUCID_KERNEL(count_each, count_each);
LUCID_KERNEL(count_between, count_between<float>, count_between<double>);
LUCID_KERNEL(count_evenly, count_evenly<float>, count_evenly<double>);

}  // namespace
}  // namespace lucid
