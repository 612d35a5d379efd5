// Products with a sparse matrix. One thread writes each result, in the order of the entries, so
// results do not depend on the number of threads.
#include <numeric>

#include "kernels/lines.h"

namespace lucid {
namespace {

// How many entries ahead a row of the dense side is asked for.
constexpr Index ahead = 8;

LUCID_INLINE Index checked(Index index, Index size) {
    require_index(index, size);
    return index;
}

// The address may be anything, since it is never read.
template <class T>
LUCID_INLINE void prefetch(const T* first, Index row, Index width, Index count) {
    const std::uintptr_t start = std::uintptr_t(first) + std::uintptr_t(row) * width * sizeof(T);
    for (std::uintptr_t byte = 0; byte < count * sizeof(T); byte += 64) {
        __builtin_prefetch(reinterpret_cast<const void*>(start + byte));
    }
}

Result group_entries(In<Index> rows, In<Index> columns, Index count) {
    if (rows.ndim() != 1 || columns.shape != rows.shape || count < 0) return decline;
    const Index size = rows.shape[0];
    const Index *row = contiguous(rows).data, *column = contiguous(columns).data;
    const auto starts = zeros<Index>({count + 1});
    const auto sorted = empty<Index>({size}), order = empty<Index>({size});
    // Each row's place runs from its start to its end, which is the start of the next.
    Index* place = starts.data + 1;
    for (Index i = 0; i < size; ++i) ++place[checked(row[i], count)];
    std::exclusive_scan(place, place + count, place, Index(0));
    for (Index i = 0; i < size; ++i) order.data[checked(place[checked(row[i], count)]++, size)] = i;
    parallel_for(size, grain_for(4), [&](Index begin, Index end) {
        for (Index i = begin; i < end; ++i) sorted.data[i] = column[checked(order.data[i], size)];
    });
    return {starts, sorted, order};
}
LUCID_KERNEL(group_entries, group_entries);

template <class T>
struct Product {
    const Index *starts, *columns;
    const T *values, *dense;
    T* out;
    Index entries, depth, width;

    // Fills `vectors` vectors of each row from column `at`, of which the last has `tail` lanes.
    template <int vectors, bool whole>
    void strip(Index begin, Index end, Index at, Index tail) const {
        const Product p = *this;
        const auto step = [=](int v) { return Step<T, whole>{v * lanes<T>, tail}; };
        for (Index row = begin; row < end; ++row) {
            Index k = checked(p.starts[row], p.entries + 1);
            const Index first = k, last = checked(p.starts[row + 1], p.entries + 1);
            T* to = p.out + row * p.width + at;
            do {  // in blocks, so that the sums of a long row do not drift
                const bool is_first = k == first;
                Vec<T> sums[vectors] = {};
                for (const Index stop = std::min(last, k + 2 * terms_per_block); k < stop; ++k) {
                    const Index soon = p.columns[std::min(k + ahead, p.entries - 1)];
                    prefetch(p.dense + at, soon, p.width, vectors * lanes<T>);
                    const T* from = p.dense + checked(p.columns[k], p.depth) * p.width + at;
                    const Vec<T> value = splat(p.values[k]);
                    LUCID_UNROLL
                    for (int v = 0; v < vectors - 1; ++v) {
                        sums[v] += value * load(from + v * lanes<T>);
                    }
                    sums[vectors - 1] += value * step(vectors - 1).load(from);
                }
                LUCID_UNROLL
                for (int v = 0; v < vectors - 1; ++v) {
                    T* part = to + v * lanes<T>;
                    store(part, is_first ? sums[v] : sums[v] + load(part));
                }
                const auto edge = step(vectors - 1);
                edge.store(to, is_first ? sums[vectors - 1] : sums[vectors - 1] + edge.load(to));
            } while (k < last);
        }
    }

    // Covers the columns from `at` with strips whose sums stay in registers.
    template <int vectors = 8>
    void rows(Index begin, Index end, Index at = 0) const {
        for (; width - at > (vectors - 1) * lanes<T>; at += vectors * lanes<T>) {
            const Index tail = width - at - (vectors - 1) * lanes<T>;
            tail >= lanes<T> ? strip<vectors, true>(begin, end, at, lanes<T>)
                             : strip<vectors, false>(begin, end, at, tail);
        }
        if constexpr (vectors > 1) rows<vectors - 1>(begin, end, at);
    }

    // The first row that has this much work before it. An entry and a row count as one each.
    Index row_at(Index work, Index count) const {
        Index low = 0, high = count;
        while (low < high) {
            const Index middle = (low + high) / 2;
            starts[middle] < work - middle ? low = middle + 1 : high = middle;
        }
        return low;
    }
};

template <class T>
Result sparse_product(In<Index> starts, In<Index> columns, std::optional<In<Index>> order,
                      In<T> values, In<T> dense) {
    if (starts.ndim() != 1 || starts.shape[0] < 1 || columns.ndim() != 1) return decline;
    const Index count = starts.shape[0] - 1, entries = columns.shape[0];
    if (values.shape != columns.shape || !absent_or_vector(order, entries)) return decline;
    if (dense.ndim() != 2) return decline;
    const Index* start = contiguous(starts).data;
    if (start[0] != 0 || start[count] != entries || !std::is_sorted(start, start + count + 1)) {
        return decline;
    }
    const auto out = empty<T>({count, dense.shape[1]});
    if (out.size() == 0) return out;
    const T* value = contiguous(values).data;
    if (const Index* place = data_or_null(order)) {
        T* sorted = empty<T>({entries}).data;
        parallel_for(entries, grain_for(2), [&](Index begin, Index end) {
            for (Index k = begin; k < end; ++k) sorted[k] = value[checked(place[k], entries)];
        });
        value = sorted;
    }
    const Product<T> product{
        start,   contiguous(columns).data, value,         contiguous(dense).data, out.data,
        entries, dense.shape[0],           dense.shape[1]};
    const Chunks chunks(entries + count, grain_for(product.width + 8), 8);
    parallel_tasks(chunks.count, [&](Index i) {
        product.rows(product.row_at(chunks.begin(i), count), product.row_at(chunks.end(i), count));
    });
    return out;
}
LUCID_KERNEL(sparse_product, sparse_product<float>, sparse_product<double>);

template <class T>
Result sampled_product(In<Index> rows, In<Index> columns, In<T> left, In<T> right) {
    if (rows.ndim() != 1 || columns.shape != rows.shape) return decline;
    if (left.ndim() != 2 || right.ndim() != 2 || left.shape[1] != right.shape[1]) return decline;
    const Index size = rows.shape[0], width = left.shape[1];
    const Index height = left.shape[0], depth = right.shape[0];
    const Index *row = contiguous(rows).data, *column = contiguous(columns).data;
    const T *a = contiguous(left).data, *b = contiguous(right).data;
    const auto out = empty<T>({size});
    parallel_for(size, grain_for(width + 8), [=, to = out.data](Index begin, Index end) {
        const Index reach = std::min<Index>(width, 512 / sizeof(T));
        for (Index k = begin; k < end; ++k) {
            const Index soon = std::min(k + ahead, end - 1);
            prefetch(b, column[soon], width, reach);
            const T* x = a + checked(row[k], height) * width;
            const T* y = b + checked(column[k], depth) * width;
            to[k] = T(Row<T>{0, width}.total([=](auto at) { return at.load(x) * at.load(y); }));
        }
    });
    return out;
}
LUCID_KERNEL(sampled_product, sampled_product<float>, sampled_product<double>);

}  // namespace
}  // namespace lucid
