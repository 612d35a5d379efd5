// Attention's backward pass, which computes each tile of weights again.
#include <numeric>

#include "core/walk.h"
#include "kernels/attention/tiles.h"

namespace lucid::attention {
namespace {

template <class T>
struct Saved {
    In<T> grad, out, shift, norm;
};

// A compact copy of a block's rows, padded to whole vectors for the microkernel.
template <class T>
class PaddedRows {
  public:
    explicit PaddedRows(ConstRows<T> from)
        : memory_(from.rows * round_up(from.columns, lanes<T>)),
          rows_{memory_.data(), from.rows, from.columns, round_up(from.columns, lanes<T>)} {
        for (Index i = 0; i < from.rows; ++i) {
            T* to = &rows_(i, 0);
            if (from.column_step == 1) {
                vector_loop<T>(from.columns,
                               [&](auto at) { store(to + at.index, at.load(&from(i, 0))); });
            } else {
                for (Index j = 0; j < rows_.row_step; ++j)
                    to[j] = j < from.columns ? from(i, j) : 0;
            }
        }
    }

    ConstRows<T> from(Index first) const { return rows_.row_range(first, rows_.rows - first); }

  private:
    const Scratch<T> memory_;
    const Rows<T> rows_;
};

// Rows of the mask that the queries share, and columns that the keys share, receive their sum.
template <class T>
void add_mask_gradient(ConstRows<T> d_scores, Rows<T> d_mask) {
    if (d_mask.row_step != 0 && d_mask.column_step == 1) {
        const Scratch<T> rows(tile_size);
        transpose_block(rows.data(), key_block, d_scores.data, query_block, d_scores.rows,
                        d_scores.columns);
        for (Index i = 0; i < d_mask.rows; ++i) {
            T* to = &d_mask(i, 0);
            vector_loop<T>(d_mask.columns, [&](auto at) {
                at.store(to, at.load(to) + at.load(&rows[i * key_block]));
            });
        }
        return;
    }
    for (Index i = 0; i < d_mask.rows; ++i) {
        for (Index j = 0; j < d_mask.columns; ++j) d_mask(i, j) += d_scores(j, i);
    }
}

// Writes the block's d_query, and adds to the other three.
template <class T>
void differentiate(const Problem<T>& problem, const Saved<T>& saved, const QueryBlock<T>& block,
                   Index first_row, Rows<T> d_query, Rows<T> d_key, Rows<T> d_value,
                   std::optional<Rows<T>> d_mask) {
    const Index width = d_key.columns, value_width = d_value.columns;
    const PaddedRows<T> queries(block.rows_of(problem.query)), d_out(block.rows_of(saved.grad));
    const Scratch<T> d_out_lanes(value_width * query_block), d_query_lanes(width * query_block);
    const Scratch<T> d_scores(tile_size), factors(tile_size);
    to_lanes(d_out.from(0), d_out_lanes.data());
    std::fill_n(d_query_lanes.data(), width * query_block, T(0));

    // For each query, the weights' gradients averaged under the weights.
    T means[query_block] = {}, shifts[query_block] = {}, norms[query_block] = {};
    std::copy_n(saved.shift.data + first_row, block.count, shifts);
    std::copy_n(saved.norm.data + first_row, block.count, norms);
    const ConstRows<T> out = block.rows_of(saved.out), grad = d_out.from(0);
    for (Index i = 0; i < block.count; ++i) {
        Vec<T> sum = {};
        vector_loop<T>(value_width,
                       [&](auto at) { sum += at.load(&out(i, 0)) * at.load(&grad(i, 0)); });
        means[i] = reduce_sum(sum);
    }

    block.for_each_span([&](const Span& span, T* weights) {
        const Index first = span.first_key, keys = span.keys;
        multiply(block.values.row_range(first, keys), span.of(d_out_lanes.data(), value_width),
                 span.of(d_scores.data()));
        const bool drops = problem.dropout > 0;
        if (drops) block.dropout_factors(span, factors.data());
        for (Index i = span.first_lane; i < span.last_lane; i += lanes<T>) {
            const Vec<T> shift = load(shifts + i), norm = load(norms + i), mean = load(means + i);
            for (Index at = i; at < keys * query_block; at += query_block) {
                const Vec<T> weight = weight_of(load(weights + at) - shift) * norm;
                const Vec<T> factor = drops ? load(&factors[at]) : splat(T(1));
                store(&d_scores[at], weight * (load(&d_scores[at]) * factor - mean));
                store(weights + at, weight * factor);
            }
        }
        const Index real = block.count - span.first_lane;  // the lanes that hold a query
        const ConstRows<T> d_real = span.of(d_scores.data()).column_range(0, real);
        const Epilogue<T> scaled = {.scale = problem.scale, .accumulate = true};
        multiply(span.of(weights).column_range(0, real), d_out.from(span.first_lane),
                 d_value.row_range(first, keys), {.accumulate = true});
        multiply(d_real, queries.from(span.first_lane), d_key.row_range(first, keys), scaled);
        multiply(block.keys.row_range(first, keys).transposed(), span.of(d_scores.data()),
                 span.of(d_query_lanes.data(), width), scaled);
        if (d_mask)
            add_mask_gradient(d_real,
                              d_mask->row_range(span.first_lane, real).column_range(first, keys));
    });
    transpose_block(d_query.data, d_query.row_step, d_query_lanes.data(), query_block, width,
                    block.count);
}

template <class T>
void clear(Rows<T> rows) {
    for (Index i = 0; i < rows.rows; ++i) {
        vector_loop<T>(rows.columns, [&](auto at) { at.store(&rows(i, 0), Vec<T>{}); });
    }
}

// Adds all the dense `parts` into the first.
template <class T>
void add_up(const std::vector<Array<T>>& parts) {
    if (parts.size() == 1) return;
    parallel_for(parts[0].size(), elements_per_task, [&](Index begin, Index end) {
        T* sum = parts[0].data + begin;
        for (std::size_t p = 1; p < parts.size(); ++p) {
            vector_loop<T>(end - begin, [&](auto at) {
                at.store(sum, at.load(sum) + at.load(parts[p].data + begin));
            });
        }
    });
}

// No two tasks may add to the same gradient. So a task takes whole groups of heads, and all
// that share a learned mask. If those are too few for the threads, the blocks of queries are dealt
// into parts, each with its own gradient of the keys and values.
template <class T>
Result run(const Problem<T>& problem, const Saved<T>& saved, std::optional<Array<T>> d_mask) {
    constexpr Index most_parts = 8;
    const auto apart = [&](int axis) { return !d_mask || d_mask->shape[axis] > 1; };
    const Index batch_run = apart(0) ? 1 : problem.batches,
                group_run = apart(1) ? 1 : problem.groups;
    const Index across = apart(1) ? problem.groups : 1,
                units = (apart(0) ? problem.batches : 1) * across;
    const Index blocks = ceil_div(problem.length, query_block), threads = thread_count();
    Index parts = 1;
    if (apart(2) && units < 2 * threads && units % threads != 0) {
        parts =
            std::max<Index>(1, std::min({threads / std::gcd(units, threads), blocks, most_parts}));
    }

    const Array<T> d_query = empty_by_position<T>(problem.query.shape);
    std::vector<Array<T>> d_keys, d_values;
    for (Index part = 0; part < parts; ++part) {
        d_keys.push_back(empty_by_position<T>(problem.key.shape));
        d_values.push_back(empty_by_position<T>(problem.value.shape));
    }
    std::optional<Array<T>> d_scores;
    if (d_mask)
        d_scores =
            d_mask->broadcast_to({problem.batches, problem.heads, problem.length, problem.keys});

    const auto run_group = [&](Index batch, Index group, Index part) {
        const Rows<T> d_key = head_of(d_keys[part], batch, group),
                      d_value = head_of(d_values[part], batch, group);
        clear(d_key), clear(d_value);
        const Index shared = problem.heads / problem.groups;
        for (Index head = group * shared; head < (group + 1) * shared; ++head) {
            for (Index index = part; index < blocks; index += parts) {
                const QueryBlock<T> block(problem, batch, head, index);
                const Index first_row =
                    (batch * problem.heads + head) * problem.length + block.first;
                differentiate(problem, saved, block, first_row, block.rows_of(d_query), d_key,
                              d_value, d_scores ? std::optional(block.rows_of(*d_scores)) : none);
            }
        }
    };
    const Chunks chunks(units * parts, ceil_div(problem.grain(), 2 * blocks + 1), 16);
    parallel_tasks(chunks.count, [&](Index chunk) {
        for (Index task = chunks.begin(chunk); task < chunks.end(chunk); ++task) {
            const Index unit = task / parts;
            for (Index i = 0; i < batch_run * group_run; ++i) {
                run_group(unit / across + i / group_run, unit % across + i % group_run,
                          task % parts);
            }
        }
    });
    add_up(d_keys), add_up(d_values);
    return {d_query, d_keys[0], d_values[0], d_mask};
}

template <class T, class M>
Result backward(In<T> grad, In<T> query, In<T> key, In<T> value, std::optional<In<M>> mask,
                In<T> out, In<T> shift, In<T> norm, T scale, bool causal, double dropout,
                std::uint64_t seed, bool needs_mask_grad) {
    const Problem<T> problem(query, key, value, mask, scale, causal, dropout, seed);
    const Dims shape = problem.output_shape();
    require(grad.shape == shape && out.shape == shape && shift.shape == shape.slice(0, 3) &&
                norm.shape == shift.shape,
            "the saved values do not match the inputs");
    if (out.strides[3] != 1) out = contiguous(out);
    std::optional<Array<T>> d_mask;
    if (mask && needs_mask_grad) d_mask = zeros<T>(mask->shape);
    return run(problem, {grad, out, contiguous(shift), contiguous(norm)}, d_mask);
}

}  // namespace

LUCID_KERNEL(attention_backward, backward<float, float>, backward<float, bool>,
             backward<double, double>, backward<double, bool>);

}  // namespace lucid::attention
