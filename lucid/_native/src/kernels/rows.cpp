// Gathering, summing and taking the maximum of whole rows by index. A negative index is no row.
//
// Every index is read once and checked. One that is too large is declined, and the twin raises.
#include <atomic>

#include "kernels/lines.h"

namespace lucid {
namespace {

// `table` itself if each of its rows is contiguous, or else a copy.
template <class T>
In<T> with_whole_rows(const In<T>& table) {
    return table.shape[1] == 1 || table.strides[1] == 1 ? table : contiguous(table);
}

template <class T>
LUCID_INLINE void prefetch_row(const T* row, Index width) {
    for (Index j = 0; j < std::min<Index>(width, 256 / sizeof(T)); j += 64 / sizeof(T)) {
        __builtin_prefetch(row + j);
    }
}

template <class T, bool negative_is_zeros>
Result gather_rows(In<T> table, In<Index> indices) {
    if (table.ndim() != 2 || indices.ndim() != 1) return decline;
    const Index size = indices.shape[0], count = table.shape[0], width = table.shape[1];
    // Copying a whole table is worth it only if much of it is read.
    if (width > 1 && table.strides[1] != 1 && size < count / 8) return decline;
    const In<T> rows = with_whole_rows(table);
    const Index* index = contiguous(indices).data;
    const auto out = empty<T>({size, width});
    std::atomic<bool> valid = true;
    parallel_for(size, grain_for(width + 8), [&](Index begin, Index end) {
        for (Index i = begin; i < end; ++i) {
            const Index row = index[i], soon = index[std::min(i + 8, end - 1)];
            if (soon >= 0 && soon < count) prefetch_row(rows.data + soon * rows.strides[0], width);
            T* to = out.data + i * width;
            if (row >= 0 && row < count) {
                const T* from = rows.data + row * rows.strides[0];
                vector_loop<T>(width, [=](auto at) { at.store(to, at.load(from)); });
            } else if (row < 0 && negative_is_zeros) {
                std::fill_n(to, width, T(0));
            } else {
                valid = false;
            }
        }
    });
    return valid ? Result(out) : Result(decline);
}
LUCID_KERNEL(embedding, gather_rows<float, false>, gather_rows<double, false>,
             gather_rows<Index, false>);
LUCID_KERNEL(take_rows, gather_rows<float, true>, gather_rows<double, true>);

// The entries (source row, target row), grouped by target in their given order. One thread then
// writes each target once, so results do not depend on the number of threads.
class Routes {
  public:
    struct Entry {
        Index position, source;
    };
    bool valid = true;

    // A null `source` is 0, 1, 2, ...
    Routes(const Index* source, const Index* target, Index size, Index sources, Index targets)
        : targets_(targets), starts_(targets + 2), entries_(size) {
        const Scratch<Index> checked(size);
        std::fill_n(starts_.data(), targets + 2, 0);
        for (Index i = 0; i < size; ++i) {
            const Index row = checked[i] = target[i];
            if (row >= targets) {
                valid = false;
                return;
            }
            if (row >= 0) ++starts_[row + 2];
        }
        Index total = 0;
        for (Index t = 2; t < targets + 2; ++t) starts_[t] = total += starts_[t];
        for (Index i = 0; i < size; ++i) {
            if (checked[i] < 0) continue;
            const Index row = source ? source[i] : i;
            valid &= row < sources;
            entries_[starts_[checked[i] + 1]++] = {i, row};
        }
    }

    const Entry* begin(Index target) const { return &entries_[starts_[target]]; }
    const Entry* end(Index target) const { return begin(target + 1); }
    Index grain(Index width) const {
        return grain_for((width + 8) * (1 + starts_[targets_] / std::max<Index>(targets_, 1)));
    }

  private:
    Index targets_;
    Scratch<Index> starts_;
    Scratch<Entry> entries_;
};

template <class T>
Result sum_rows(In<T> table, std::optional<In<Index>> source, In<Index> target,
                std::optional<In<T>> scale, Index count) {
    if (table.ndim() != 2 || target.ndim() != 1 || count < 0) return decline;
    const Index size = target.shape[0], width = table.shape[1];
    if (!absent_or_vector(source, size) || !absent_or_vector(scale, size)) return decline;
    const auto out = empty<T>({count, width});
    if (out.size() == 0) return out;
    const In<T> rows = with_whole_rows(table);
    const T* factor = data_or_null(scale);
    const Routes routes(data_or_null(source), contiguous(target).data, size, table.shape[0], count);
    if (!routes.valid) return decline;

    const auto add = [=, stop = routes.begin(count)](const Routes::Entry* entry, T* sums) {
        const Index soon = entry[stop - entry > 4 ? 4 : 0].source;
        if (soon >= 0) prefetch_row(rows.data + soon * rows.strides[0], width);
        if (entry->source < 0) return;
        const T* from = rows.data + entry->source * rows.strides[0];
        const T times = factor ? factor[entry->position] : 1;
        vector_loop<T>(width,
                       [=](auto at) { at.store(sums, at.load(sums) + at.load(from) * times); });
    };
    parallel_for(count, routes.grain(width), [&](Index begin, Index end) {
        const Index block = ceil_div(2048, width);  // rows to zero at once, and find still in cache
        for (Index t = begin, zeroed = begin; t < end; ++t) {
            T* to = out.data + t * width;
            if (t == zeroed) {
                zeroed = std::min(end, t + block);
                std::memset(to, 0, (zeroed - t) * width * sizeof(T));
            }
            const Routes::Entry* first = routes.begin(t);
            const Index terms = routes.end(t) - first;
            if (terms <= terms_per_block) {
                for (Index i = 0; i < terms; ++i) add(first + i, to);
                continue;
            }
            const Scratch<double> totals(width);
            sum_columns<T>(totals.data(), width, 0, terms,
                           [&](Index i, T* sums) { add(first + i, sums); });
            std::copy_n(totals.data(), width, to);
        }
    });
    return out;
}
LUCID_KERNEL(sum_rows, sum_rows<float>, sum_rows<double>);

Result max_rows(In<float> table, In<Index> target, Index count) {
    if (table.ndim() != 2 || target.shape != Dims{table.shape[0]} || count < 0) return decline;
    const Index size = table.shape[0], width = table.shape[1];
    if (size > std::numeric_limits<std::int32_t>::max()) return decline;
    const auto out = empty<float>({count, width});
    const auto winners = empty<Index>({count, width});
    if (out.size() == 0) return {out, winners};
    const In<float> rows = with_whole_rows(table);
    const Routes routes(nullptr, contiguous(target).data, size, size, count);
    if (!routes.valid) return decline;
    parallel_for(count, routes.grain(width), [&](Index begin, Index end) {
        const Scratch<std::int32_t> memory(width);
        for (Index t = begin; t < end; ++t) {
            float* best = out.data + t * width;
            std::int32_t* leader = memory.data();
            std::fill_n(best, width, 0.0f);
            std::fill_n(leader, width, -1);
            for (auto entry = routes.begin(t); entry != routes.end(t); ++entry) {
                const float* row = rows.data + entry->source * rows.strides[0];
                const auto challenger = splat(std::int32_t(entry->source));
                vector_loop<float>(width, [=, first = entry == routes.begin(t)](auto at) {
                    const Floats value = at.load(row), held = at.load(best);
                    const auto holder = at.load(leader);
                    // A NaN wins against anything but an earlier NaN.
                    const auto winner = first           ? challenger
                                        : value <= held ? holder
                                        : held == held  ? challenger
                                                        : holder;
                    at.store(best, winner == challenger ? value : held);
                    at.store(leader, winner);
                });
            }
            std::copy_n(leader, width, winners.data + t * width);
        }
    });
    return {out, winners};
}
LUCID_KERNEL(max_rows, max_rows);

// An index out of range is declined, so that the twin words the error.
Result one_hot(In<Index> indices, Index size) {
    if (size < 1 || indices.ndim() == max_dims) return decline;
    Dims shape = indices.shape;
    shape.push_back(size);
    const Index* places = contiguous(indices).data;
    const auto out = zeros<Index>(shape);
    for (Index i = 0, count = indices.size(); i < count; ++i) {
        if (places[i] < 0 || places[i] >= size) return decline;
        out.data[i * size + places[i]] = 1;
    }
    return out;
}
LUCID_KERNEL(one_hot, one_hot);

}  // namespace
}  // namespace lucid
