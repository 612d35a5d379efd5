// What attention's forward and backward share. lucid/_backend/twins/attention.py defines both.
//
// Scores are held one tile at a time, a row for each key and a lane for each query. Softmax over
// keys then needs no sum across lanes, and keys and values are read wherever they lie.
#pragma once

#include "core/gemm.h"
#include "core/kernel.h"

namespace lucid::attention {

constexpr Index query_block = 64, key_block = 64, tile_size = query_block * key_block;

template <class T>
using Rows = Matrix<T>;
template <class T>
using ConstRows = Operand<T>;

// One head of a (B, H, L, E) array.
template <class T>
Matrix<T> head_of(const Array<T>& x, Index batch, Index head) {
    return matrix_of(x, batch * x.strides[0] + head * x.strides[1]);
}

// A (B, H, L, E) array that lies in memory as (B, L, H, E), so that merging heads is free.
template <class T>
Array<T> empty_by_position(const Dims& shape) {
    return empty<T>({shape[0], shape[2], shape[1], shape[3]}).permuted({0, 2, 1, 3});
}

// The arguments, checked, with the mask broadcast to (B, H, L, S).
template <class T>
struct Problem {
    In<T> query, key, value;
    std::optional<In<T>> bias;
    std::optional<In<bool>> visible;
    T scale;
    bool causal;
    double dropout;
    std::uint64_t seed;
    Index batches, heads, groups, length, keys;

    template <class M>
    Problem(const In<T>& query, const In<T>& key, const In<T>& value,
            const std::optional<In<M>>& mask, T scale, bool causal, double dropout,
            std::uint64_t seed)
        : query(query),
          key(key),
          value(value),
          scale(scale),
          causal(causal),
          dropout(dropout),
          seed(seed) {
        measure();
        if (!mask) return;
        require(mask->ndim() == 4, "the mask needs four dimensions");
        const In<M> whole = mask->broadcast_to({batches, heads, length, keys});
        if constexpr (std::is_same_v<M, bool>) {
            visible = whole;
        } else {
            bias = whole;
        }
    }

    Dims output_shape() const { return {batches, heads, length, value.shape[3]}; }
    Index group_of(Index head) const { return head / (heads / groups); }
    // The fewest blocks of queries that are worth a task.
    Index grain() const;

  private:
    void measure();
};

// A run of keys against a block of queries. Only lanes from `first_lane` up to `last_lane`, both
// multiples of the vector's length, are computed: causality hides these keys from those before.
struct Span {
    Index first_key, keys, first_lane, last_lane;

    template <class T>
    Rows<T> of(T* tile, Index rows) const {
        return {tile + first_lane, rows, last_lane - first_lane, query_block};
    }
    template <class T>
    Rows<T> of(T* tile) const {
        return of(tile, keys);
    }
};

// Up to `query_block` consecutive queries of one head.
template <class T>
class QueryBlock {
  public:
    QueryBlock(const Problem<T>& problem, Index batch, Index head, Index block);

    const Index first, count, padded_count;
    const ConstRows<T> keys, values;

    // Calls visit(span, scores) with the masked scores of each span that is not wholly hidden.
    void for_each_span(Callback<const Span&, T*> visit) const;
    // Writes 0 where dropout removes a weight, and elsewhere the gain on those that it keeps.
    void dropout_factors(const Span& span, T* tile) const;

    // This block's rows of a (B, H, L, E) array.
    template <class U>
    Matrix<U> rows_of(const Array<U>& x) const {
        return head_of(x, batch_, head_).row_range(first, count);
    }

  private:
    bool read_mask(const Span& span, T* bias) const;

    const Problem<T>& problem_;
    const Index batch_, head_;
    const Scratch<T> queries_;  // a row for each feature
};

// Writes the transpose of `rows` to a tile with a lane for each row, and zeros up to a whole
// vector.
template <class T>
void to_lanes(ConstRows<T> rows, T* tile);

// The product on this thread, straight from the microkernel. It reads b's rows in whole vectors.
template <class T>
void multiply(ConstRows<T> a, ConstRows<T> b, Rows<T> c, const Epilogue<T>& epilogue = {}) {
    gemm_tiles(a, Panels<T>::in_place(b.column_range(0, c.columns)), c, epilogue);
}

// exp(x) for x <= 0, in half the steps that any x would need. Tiny weights become 0: they could not
// change a sum, and subnormal ones would slow the next product.
LUCID_INLINE Floats weight_of(Floats x) {
    constexpr float log2_e = 1.44269504f;
    constexpr float rounder = 0x1.8p23f + 127;  // leaves a biased exponent in the lowest bits
    const Floats rounded = x * log2_e + rounder, rest = x * log2_e - (rounded - rounder);
    const Floats power = polynomial(rest, 1.0f, 0.693146978f, 0.240222421f, 0.0555073375f,
                                    0.00967151305f, 0.00132647273f);
    return x < -80.0f ? Floats{} : power * (Floats)((Vec<std::uint32_t>)rounded << 23);
}
LUCID_INLINE Doubles weight_of(Doubles x) { return x < -700.0 ? Doubles{} : exp(x); }

}  // namespace lucid::attention
