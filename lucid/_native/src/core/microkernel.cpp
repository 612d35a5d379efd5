// The register tile under every matrix product, compiled for each height and width it can have.
#include <algorithm>

#include "core/gemm.h"

namespace lucid {
namespace {

// Stores a tile whose rows end in part of a vector.
template <class T>
[[gnu::noinline]] void store_ragged(const Vec<T>* values, const Tile<T>& tile, bool accumulate,
                                    Vec<T> floor) {
    for (int r = 0; r < tile.rows; ++r) {
        T* row = tile.c + r * tile.c_step;
        vector_loop<T>(tile.columns, [&](auto at) {
            const Vec<T> value = *values++;
            at.store(row, max(floor, accumulate ? value + at.load(row) : value));
        });
    }
}

template <class T, int rows, int vectors>
void multiply_tile(const Tile<T>& tile, const Epilogue<T>& epilogue) {
    Vec<T> sums[rows][vectors] = {};
    const Index a_step = tile.a_step, b_step = tile.b_step;
    const T* b = tile.b;
    // Fresh rows of c are seldom in the cache, and can arrive while the sums are made.
    LUCID_UNROLL
    for (int r = 0; r < rows; ++r) {
        LUCID_UNROLL
        for (int j = 0; j < vectors * lanes<T>; j += 64 / sizeof(T))
            __builtin_prefetch(tile.c + r * tile.c_step + j, 1);
    }
    for (Index t = 0; t < tile.taps; ++t) {
        const T* a[rows];
        LUCID_UNROLL
        for (int r = 0; r < rows; ++r) a[r] = tile.a[r * tile.taps + t];
        for (Index left = tile.depth, k = 0; left > 0; --left, k += a_step, b += b_step) {
            Vec<T> b_row[vectors];
            LUCID_UNROLL
            for (int v = 0; v < vectors; ++v) b_row[v] = load(b + v * lanes<T>);
            LUCID_UNROLL
            for (int r = 0; r < rows; ++r) {
                const Vec<T> a_value = splat(a[r][k]);
                LUCID_UNROLL
                for (int v = 0; v < vectors; ++v) sums[r][v] += a_value * b_row[v];
            }
        }
    }

    const auto [bias, scale, accumulate, relu] = epilogue;
    T* const c = tile.c;
    const Index c_step = tile.c_step, last_count = tile.columns - (vectors - 1) * lanes<T>;
    const Vec<T> floor = splat<T>(relu ? 0 : -infinity<T>);
    Vec<T> offsets[vectors] = {};
    if (bias) {
        LUCID_UNROLL
        for (int v = 0; v < vectors; ++v) {
            const T* from = bias + v * lanes<T>;
            offsets[v] = v + 1 < vectors ? load(from) : load(from, last_count);
        }
    }
    // Only AVX-512 stores part of a vector as quickly as the whole.
    constexpr bool masked = vector_bytes == 64;
    if (masked || last_count == lanes<T>) {
        LUCID_UNROLL
        for (int r = 0; r < rows; ++r) {
            LUCID_UNROLL
            for (int v = 0; v < vectors; ++v) {
                T* to = c + r * c_step + v * lanes<T>;
                Vec<T> value = sums[r][v] * scale + offsets[v];
                const bool part = masked && v + 1 == vectors;
                if (accumulate) value += part ? load(to, last_count) : load(to);
                part ? store(to, max(floor, value), last_count) : store(to, max(floor, value));
            }
        }
        return;
    }
    Vec<T> values[rows * vectors];
    LUCID_UNROLL
    for (int r = 0; r < rows; ++r) {
        LUCID_UNROLL
        for (int v = 0; v < vectors; ++v) values[r * vectors + v] = sums[r][v] * scale + offsets[v];
    }
    store_ragged<T>(values, tile, accumulate, floor);
}

template <class T, int... i>
constexpr void (*all_tiles[])(const Tile<T>&, const Epilogue<T>&) = {
    multiply_tile<T, i / tile_vectors + 1, i % tile_vectors + 1>...};

}  // namespace

template <class T>
void gemm_tile(const Tile<T>& tile, const Epilogue<T>& epilogue) {
    [&]<int... i>(std::integer_sequence<int, i...>) {
        all_tiles<T, i...>[(tile.rows - 1) * tile_vectors + (tile.columns - 1) / lanes<T>](
            tile, epilogue);
    }(std::make_integer_sequence<int, tile_rows * tile_vectors>());
}

template void gemm_tile(const Tile<float>&, const Epilogue<float>&);
template void gemm_tile(const Tile<double>&, const Epilogue<double>&);

}  // namespace lucid
