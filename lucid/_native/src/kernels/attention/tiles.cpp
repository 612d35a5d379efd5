// Tiles of attention scores: their product, masks and dropout.
#include "kernels/attention/tiles.h"
#include "core/walk.h"

namespace lucid::attention {
namespace {

constexpr Index vector = lanes<float>;
constexpr float hidden = -infinity<float>;

using Words = Vec<std::uint32_t>;

template <class Word>
Word scramble(Word bits) {
    bits = (bits ^ (bits >> 16)) * 0x21F0AAADu;
    bits = (bits ^ (bits >> 15)) * 0x735A2D97u;
    return bits ^ (bits >> 15);
}

float as_bias(float term) { return term; }
float as_bias(bool visible) { return visible ? 0 : hidden; }

void bias_to_lanes(ConstRows mask, float* tile) { to_lanes(mask, tile); }

void bias_to_lanes(Matrix<const bool> mask, float* tile) {
    const Scratch<float> rows(tile_size);
    for (Index i = 0; i < mask.rows; ++i) {
        float* row = &rows[i * key_block];
        Index j = 0;
        for (; mask.column_step == 1 && j + vector <= mask.columns; j += vector) {
            Vec<std::int8_t, vector> bytes;
            std::memcpy(&bytes, &mask(i, j), vector);
            const auto words = convert<std::int32_t>(convert<std::int16_t>(bytes));
            store(row + j, words != 0 ? Floats{} : splat(hidden));
        }
        for (; j < mask.columns; ++j) row[j] = as_bias(mask(i, j));
    }
    to_lanes({rows.data(), mask.rows, mask.columns, key_block}, tile);
}

// Writes the term that the mask adds to each score. False if that hides them all.
template <class M>
bool read_bias(Matrix<const M> mask, const Span& span, float* tile) {
    mask = mask.column_range(span.first_key, span.keys);
    if (mask.row_step == 0) {
        for (Index j = 0; j < span.keys; ++j) {
            const Floats term = splat(as_bias(mask(0, j)));
            for (Index i = 0; i < span.last_lane; i += vector)
                store(tile + j * query_block + i, term);
        }
    } else {
        bias_to_lanes(mask, tile);
    }
    for (Index i = span.first_lane; i < span.last_lane; i += vector) {
        Mask<float> seen = {};
        for (Index j = 0; j < span.keys; ++j) seen |= load(tile + j * query_block + i) != hidden;
        if (any(seen & first_lanes<float>(mask.rows - i))) return true;
    }
    return false;
}

}  // namespace

Array<float> empty_by_position(const Dims& shape) {
    return empty<float>({shape[0], shape[2], shape[1], shape[3]}).permuted({0, 2, 1, 3});
}

void Problem::measure() {
    require(query.ndim() == 4 && key.ndim() == 4 && value.ndim() == 4,
            "the inputs need four dimensions");
    batches = query.shape[0], heads = query.shape[1], length = query.shape[2];
    groups = key.shape[1], keys = key.shape[2];
    require(key.shape == Dims{batches, groups, keys, query.shape[3]} &&
                value.shape == Dims{batches, groups, keys, value.shape[3]},
            "the query, key and value do not match");
    require(groups > 0 ? heads % groups == 0 : heads == 0,
            "the key heads must divide the query heads");
    require(dropout >= 0 && dropout <= 1, "dropout must be between 0 and 1");
}

Index Problem::grain() const {
    const Index vectors = ceil_div(std::min(length, query_block), vector);
    return grain_for(vectors * std::min<Index>(keys, 1 << 14) *
                     (query.shape[3] + value.shape[3] + 16));
}

QueryBlock::QueryBlock(const Problem& problem, Index batch, Index head, Index block)
    : first(block * query_block),
      count(std::min(query_block, problem.length - first)),
      padded_count(round_up(count, vector)),
      keys(head_of(problem.key, batch, problem.group_of(head))),
      values(head_of(problem.value, batch, problem.group_of(head))),
      problem_(problem),
      batch_(batch),
      head_(head),
      queries_(keys.columns * query_block) {
    to_lanes(rows_of(problem.query), queries_.data());
}

bool QueryBlock::read_mask(const Span& span, float* bias) const {
    if (problem_.bias) return read_bias(rows_of(*problem_.bias), span, bias);
    return read_bias(rows_of(*problem_.visible), span, bias);
}

void QueryBlock::for_each_span(Callback<const Span&, float*> visit) const {
    const Scratch<float> scores(tile_size);
    const bool masked = problem_.bias || problem_.visible;
    const Index end = problem_.causal ? std::min(keys.rows, first + count) : keys.rows;
    for (Index key = 0, step; key < end; key += step) {
        const bool diagonal = problem_.causal && key >= first;
        step = diagonal ? key_block / 2 : key_block;
        const Span span = {key, std::min(step, end - key), diagonal ? key - first : 0,
                           padded_count};
        if (masked && !read_mask(span, scores.data())) continue;
        multiply(keys.row_range(key, span.keys), span.of(queries_.data(), keys.columns),
                 span.of(scores.data()), {.scale = problem_.scale, .accumulate = masked});
        for (Index j = 0; diagonal && j < span.keys; ++j) {
            const Index earlier = key + j - first;  // these queries come before the key
            for (Index i = span.first_lane; i < earlier; i += vector) {
                float* at = &scores[j * query_block + i];
                store(at, first_lanes<float>(earlier - i) ? splat(hidden) : load(at));
            }
        }
        visit(span, scores.data());
    }
}

void QueryBlock::dropout_factors(const Span& span, float* tile) const {
    const double dropout = problem_.dropout;
    const Floats gain = splat(float(dropout < 1 ? 1 / (1 - dropout) : 0));
    const auto threshold = std::int32_t(dropout * (1 << 24));
    const auto row = std::uint32_t((batch_ * problem_.heads + head_) * problem_.length + first);
    const auto row_seed = std::uint32_t(problem_.seed & 0x7FFFFFFF);
    std::uint32_t column_keys[key_block];
    for (Index j = 0; j < span.keys; ++j) {
        column_keys[j] = scramble(std::uint32_t(span.first_key + j + (problem_.seed >> 33)));
    }
    for (Index i = span.first_lane; i < span.last_lane; i += vector) {
        const Words row_keys =
            scramble(scramble(iota<std::uint32_t>() + std::uint32_t(row + i)) ^ row_seed);
        for (Index j = 0; j < span.keys; ++j) {
            const auto draw = (Mask<float>)(scramble(row_keys + column_keys[j]) >> 8);
            store(tile + j * query_block + i, draw >= threshold ? gain : Floats{});
        }
    }
}

void to_lanes(ConstRows rows, float* tile) {
    for (Index j = 0; rows.rows % vector != 0 && j < rows.columns; ++j) {
        store(tile + j * query_block + rows.rows / vector * vector, Floats{});
    }
    if (rows.column_step == 1) {
        return transpose_block(tile, query_block, rows.data, rows.row_step, rows.rows,
                               rows.columns);
    }
    for (Index j = 0; j < rows.columns; ++j) {
        for (Index i = 0; i < rows.rows; ++i) tile[j * query_block + i] = rows(i, j);
    }
}

}  // namespace lucid::attention
