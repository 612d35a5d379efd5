// Attention's forward pass, with a softmax that is corrected as each tile of keys arrives.
#include "core/halves.h"
#include "core/walk.h"
#include "kernels/attention/tiles.h"

namespace lucid::attention {
namespace {

// The shift of a query that has seen no key is 0, which keeps its weights at 0 and not NaN.
template <Vector V>
LUCID_INLINE V shift_for(V peak) {
    return peak == -infinity<Element<V>> ? V{} : peak;
}
template <Vector V>
LUCID_INLINE V norm_for(V total) {
    return total == 0 ? V{} : 1 / total;
}

// Four chains, so that each comparison need not wait for the last.
template <class T>
LUCID_INLINE Vec<T> column_peak(const T* column, Index rows, Vec<T> peak) {
    Vec<T> peaks[4] = {peak, peak, peak, peak};
    Index j = 0;
    for (; j + 4 <= rows; j += 4) {
        LUCID_UNROLL
        for (int k = 0; k < 4; ++k) peaks[k] = max(load(column + (j + k) * query_block), peaks[k]);
    }
    for (; j < rows; ++j) peaks[0] = max(load(column + j * query_block), peaks[0]);
    return max(max(peaks[0], peaks[1]), max(peaks[2], peaks[3]));
}

template <class T>
LUCID_INLINE void scale_column(T* column, Index rows, Vec<T> factor) {
    for (Index j = 0; j < rows; ++j)
        store(column + j * query_block, load(column + j * query_block) * factor);
}

template <class T>
void attend(const Problem<T>& problem, const QueryBlock<T>& block, Rows<T> out, T* shift, T* norm) {
    const Index width = out.columns;
    const Scratch<T> sums(width * query_block), factors(tile_size);
    std::fill_n(sums.data(), width * query_block, T(0));
    Vec<T> peaks[query_block / lanes<T>], totals[query_block / lanes<T>] = {};
    for (Vec<T>& peak : peaks) peak = splat(-infinity<T>);

    block.for_each_span([&](const Span& span, T* scores) {
        const Index keys = span.keys;
        if (problem.dropout > 0) block.dropout_factors(span, factors.data());
        for (Index i = span.first_lane; i < span.last_lane; i += lanes<T>) {
            const Vec<T> before = peaks[i / lanes<T>], peak = column_peak(scores + i, keys, before);
            const Vec<T> offset = shift_for(peak), decay = weight_of(before - offset);
            Vec<T> total = {};
            for (T* at = scores + i; at < scores + keys * query_block; at += query_block) {
                const Vec<T> weight = weight_of(load(at) - offset);
                total += weight;
                store(at, weight);
            }
            for (Index at = i; problem.dropout > 0 && at < keys * query_block; at += query_block) {
                store(scores + at, load(scores + at) * load(&factors[at]));
            }
            peaks[i / lanes<T>] = peak;
            totals[i / lanes<T>] = totals[i / lanes<T>] * decay + total;
            if (span.first_key > 0) scale_column(&sums[i], width, decay);
        }
        multiply(block.values.row_range(span.first_key, keys).transposed(), span.of(scores),
                 span.of(sums.data(), width), {.accumulate = true});
    });

    vector_loop<T>(block.count, [&](auto at) {
        const Vec<T> factor = norm_for(totals[at.index / lanes<T>]);
        at.store(shift, shift_for(peaks[at.index / lanes<T>]));
        at.store(norm, factor);
        scale_column(&sums[at.index], width, factor);
    });
    transpose_block(out.data, out.row_step, sums.data(), query_block, width, block.count);
}

// One query a head, as in generation, would fill one lane. So here the keys run along the lanes,
// and the heads of a group share one pass over its keys and values.
template <class T>
void attend_once(ConstRows<T> queries, ConstRows<T> all_keys, ConstRows<T> values, T scale,
                 Rows<T> out, T* shift, T* norm) {
    const Index heads = queries.rows, keys = all_keys.rows;
    const Scratch<T> memory(heads * keys);
    const Rows<T> scores = {memory.data(), heads, keys, keys};
    gemm_serial(queries, all_keys.transposed(), scores, {.scale = scale});
    for (Index h = 0; h < heads; ++h) {
        T* row = &scores(h, 0);
        Vec<T> peak = splat(-infinity<T>), total = {};
        vector_loop<T>(keys, [&](auto at) { peak = max(at.load(row, -infinity<T>), peak); });
        const Vec<T> offset = shift_for(splat(reduce_max(peak)));
        vector_loop<T>(keys, [&](auto at) {
            const Vec<T> weight = weight_of(at.load(row, -infinity<T>) - offset);
            total += weight;
            at.store(row, weight);
        });
        const Vec<T> factor = norm_for(splat(reduce_sum(total)));
        vector_loop<T>(keys, [&](auto at) { at.store(row, at.load(row) * factor); });
        shift[h] = offset[0], norm[h] = factor[0];
    }
    gemm_serial(scores, values, out);
}

// Calls body(batch, group, by_head, first) for each group. by_head(x) is the group's rows of a
// (B, H, 1, E) array, and `first` counts the heads before them.
template <class Body>
void for_each_group(const Dims& query, const Dims& value, Body body) {
    const Index groups = value[1], heads = query[1] / groups;
    const Index work = std::min<Index>(value[2], 1 << 14) * (query[3] + value[3] + 16);
    parallel_for(query[0] * groups, grain_for(work), [&](Index begin, Index end) {
        for (Index i = begin; i < end; ++i) {
            const Index batch = i / groups, group = i % groups;
            const auto by_head = [&](const auto& x) {
                return head_of(x.permuted({0, 2, 1, 3}), batch, 0).row_range(group * heads, heads);
            };
            body(batch, group, by_head, i * heads);
        }
    });
}

template <class T>
Result run(const Problem<T>& problem) {
    const Index heads = problem.heads, length = problem.length;
    const Array<T> out = empty_by_position<T>(problem.output_shape());
    const auto shift = empty<T>({problem.batches, heads, length}), norm = empty<T>(shift.shape);
    const bool plain = !(problem.bias || problem.visible || problem.causal || problem.dropout > 0);
    if (length == 1 && plain && problem.keys > 0 && out.size() > 0) {
        const auto attend_group = [&](Index batch, Index group, auto by_head, Index first) {
            attend_once(by_head(problem.query), head_of(problem.key, batch, group),
                        head_of(problem.value, batch, group), problem.scale, by_head(out),
                        shift.data + first, norm.data + first);
        };
        for_each_group(problem.query.shape, problem.value.shape, attend_group);
        return {out, shift, norm};
    }
    const Index blocks = ceil_div(length, query_block);
    const Chunks chunks(problem.batches * heads * blocks, problem.grain(), 16);
    parallel_tasks(chunks.count, [&](Index chunk) {
        for (Index i = chunks.begin(chunk); i < chunks.end(chunk); ++i) {
            const QueryBlock<T> block(problem, i / blocks / heads, i / blocks % heads, i % blocks);
            const Index row = i / blocks * length + block.first;
            attend(problem, block, block.rows_of(out), shift.data + row, norm.data + row);
        }
    });
    return {out, shift, norm};
}

template <class T, class M>
Result forward(In<T> query, In<T> key, In<T> value, std::optional<In<M>> mask, T scale, bool causal,
               double dropout, std::uint64_t seed) {
    return run(Problem<T>(query, key, value, mask, scale, causal, dropout, seed));
}

ConstRows<float> widened_rows(Matrix<const Half> x, bool bfloat, float* memory) {
    const bool joined = x.row_step == x.columns;
    for (Index i = 0; i < (joined ? 1 : x.rows); ++i)
        widen(memory + i * x.columns, &x(i, 0), x.columns * (joined ? x.rows : 1), bfloat);
    return {memory, x.rows, x.columns, x.columns};
}

// A step of generation on 16-bit floats. Keys and values are widened a group at a time.
Result attend_once_halves(In<Half> query, In<Half> key, In<Half> value, float scale, bool bfloat) {
    const Dims &q = query.shape, &k = key.shape, &v = value.shape;
    if (q.size() != 4 || k.size() != 4 || v.size() != 4 || q[2] != 1) return decline;
    if (query.size() == 0 || key.size() == 0 || value.size() == 0) return decline;
    if (k != Dims{q[0], v[1], v[2], q[3]} || v[0] != q[0] || q[1] % k[1] != 0) return decline;
    if (key.strides[3] != 1) key = contiguous(key);
    if (value.strides[3] != 1) value = contiguous(value);
    const In<float> queries = widened(query, bfloat);
    const Array<float> out = empty_by_position<float>({q[0], q[1], 1, v[3]});
    const auto shift = empty<float>({q[0], q[1], 1}), norm = empty<float>(shift.shape);
    for_each_group(q, v, [&](Index batch, Index group, auto by_head, Index first) {
        const Scratch<float> keys(k[2] * k[3]), values(v[2] * v[3]);
        attend_once(by_head(queries), widened_rows(head_of(key, batch, group), bfloat, keys.data()),
                    widened_rows(head_of(value, batch, group), bfloat, values.data()), scale,
                    by_head(out), shift.data + first, norm.data + first);
    });
    return {narrowed(out, bfloat), shift, norm};
}

}  // namespace

LUCID_KERNEL(attention, forward<float, float>, forward<float, bool>, forward<double, double>,
             forward<double, bool>);
LUCID_KERNEL(attend_once_halves, attend_once_halves);

}  // namespace lucid::attention
