// Tiles of attention scores: their product, masks and dropout.
#include "kernels/attention/tiles.h"
#include "core/walk.h"

namespace lucid::attention {
namespace {

template <class T>
constexpr T hidden = -infinity<T>;

template <class Word>
Word scramble(Word bits) {
    bits = (bits ^ (bits >> 16)) * 0x21F0AAADu;
    bits = (bits ^ (bits >> 15)) * 0x735A2D97u;
    return bits ^ (bits >> 15);
}

template <class T, class M>
T as_bias(M term) {
    return std::is_same_v<M, T> ? T(term) : term ? 0 : hidden<T>;
}

template <class T>
void bias_to_lanes(ConstRows<T> mask, T* tile) {
    to_lanes(mask, tile);
}

template <class T>
void bias_to_lanes(Matrix<const bool> mask, T* tile) {
    const Scratch<T> rows(tile_size);
    for (Index i = 0; i < mask.rows; ++i) {
        T* row = &rows[i * key_block];
        Index j = 0;
        for (; mask.column_step == 1 && j + lanes<T> <= mask.columns; j += lanes<T>) {
            Vec<std::int8_t, lanes<T>> bytes;
            std::memcpy(&bytes, &mask(i, j), lanes<T>);
            const auto words = convert<Bits<T>>(convert<std::int16_t>(bytes));
            store(row + j, words != 0 ? Vec<T>{} : splat(hidden<T>));
        }
        for (; j < mask.columns; ++j) row[j] = as_bias<T>(mask(i, j));
    }
    to_lanes({rows.data(), mask.rows, mask.columns, key_block}, tile);
}

// Writes the term that the mask adds to each score. False if that hides them all.
template <class T, class M>
bool read_bias(Matrix<const M> mask, const Span& span, T* tile) {
    mask = mask.column_range(span.first_key, span.keys);
    if (mask.row_step == 0) {
        for (Index j = 0; j < span.keys; ++j) {
            const Vec<T> term = splat(as_bias<T>(mask(0, j)));
            for (Index i = 0; i < span.last_lane; i += lanes<T>)
                store(tile + j * query_block + i, term);
        }
    } else {
        bias_to_lanes(mask, tile);
    }
    for (Index i = span.first_lane; i < span.last_lane; i += lanes<T>) {
        Mask<T> seen = {};
        for (Index j = 0; j < span.keys; ++j) seen |= load(tile + j * query_block + i) != hidden<T>;
        if (any(seen & first_lanes<T>(mask.rows - i))) return true;
    }
    return false;
}

}  // namespace

template <class T>
void Problem<T>::measure() {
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

template <class T>
Index Problem<T>::grain() const {
    const Index vectors = ceil_div(std::min(length, query_block), lanes<T>);
    return grain_for(vectors * std::min<Index>(keys, 1 << 14) *
                     (query.shape[3] + value.shape[3] + 16));
}

template <class T>
QueryBlock<T>::QueryBlock(const Problem<T>& problem, Index batch, Index head, Index block)
    : first(block * query_block),
      count(std::min(query_block, problem.length - first)),
      padded_count(round_up(count, lanes<T>)),
      keys(head_of(problem.key, batch, problem.group_of(head))),
      values(head_of(problem.value, batch, problem.group_of(head))),
      problem_(problem),
      batch_(batch),
      head_(head),
      queries_(keys.columns * query_block) {
    to_lanes(rows_of(problem.query), queries_.data());
}

template <class T>
bool QueryBlock<T>::read_mask(const Span& span, T* bias) const {
    if (problem_.bias) return read_bias(rows_of(*problem_.bias), span, bias);
    return read_bias(rows_of(*problem_.visible), span, bias);
}

template <class T>
void QueryBlock<T>::for_each_span(Callback<const Span&, T*> visit) const {
    const Scratch<T> scores(tile_size);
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
            for (Index i = span.first_lane; i < earlier; i += lanes<T>) {
                T* at = &scores[j * query_block + i];
                store(at, first_lanes<T>(earlier - i) ? splat(hidden<T>) : load(at));
            }
        }
        visit(span, scores.data());
    }
}

template <class T>
void QueryBlock<T>::dropout_factors(const Span& span, T* tile) const {
    const double dropout = problem_.dropout;
    const Vec<T> gain = splat(T(dropout < 1 ? 1 / (1 - dropout) : 0));
    const auto threshold = std::int32_t(dropout * (1 << 24));
    const auto row = std::uint32_t((batch_ * problem_.heads + head_) * problem_.length + first);
    const auto row_seed = std::uint32_t(problem_.seed & 0x7FFFFFFF);
    std::uint32_t column_keys[key_block];
    for (Index j = 0; j < span.keys; ++j) {
        column_keys[j] = scramble(std::uint32_t(span.first_key + j + (problem_.seed >> 33)));
    }
    for (Index i = span.first_lane; i < span.last_lane; i += lanes<T>) {
        const auto rows = convert<std::uint32_t>(iota<Bits<T>>()) + std::uint32_t(row + i);
        const auto row_keys = scramble(scramble(rows) ^ row_seed);
        for (Index j = 0; j < span.keys; ++j) {
            const auto draw = convert<Bits<T>>(scramble(row_keys + column_keys[j]) >> 8);
            store(tile + j * query_block + i, draw >= threshold ? gain : Vec<T>{});
        }
    }
}

template <class T>
void to_lanes(ConstRows<T> rows, T* tile) {
    for (Index j = 0; rows.rows % lanes<T> != 0 && j < rows.columns; ++j) {
        store(tile + j * query_block + rows.rows / lanes<T> * lanes<T>, Vec<T>{});
    }
    if (rows.column_step == 1) {
        return transpose_block(tile, query_block, rows.data, rows.row_step, rows.rows,
                               rows.columns);
    }
    for (Index j = 0; j < rows.columns; ++j) {
        for (Index i = 0; i < rows.rows; ++i) tile[j * query_block + i] = rows(i, j);
    }
}

template struct Problem<float>;
template struct Problem<double>;
template class QueryBlock<float>;
template class QueryBlock<double>;
template void to_lanes(ConstRows<float>, float*);
template void to_lanes(ConstRows<double>, double*);

}  // namespace lucid::attention
