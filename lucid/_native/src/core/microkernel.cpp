// The register tile under every matrix product, compiled for each height and width it can have.
#include <algorithm>

#include "core/gemm.h"

namespace lucid {
namespace {

// A row of `count` tiles, each `columns` wide.
template <class T>
struct Tiles {
    Index count, columns, depth;
    const T* a;
    Index a_row_step, a_step;
    const T* b;
    Index panel_step, b_step;
    T* c;
    Index c_step;
    Epilogue<T> epilogue;
};

// Stores the last tile, whose rows end in part of a vector.
template <class T>
[[gnu::noinline]] void store_ragged(const Vec<T>* values, int rows, const Tiles<T>& tiles) {
    const Epilogue<T> epilogue = tiles.epilogue;
    const Vec<T> floor = splat<T>(epilogue.relu ? 0 : -infinity<T>);
    for (int r = 0; r < rows; ++r) {
        T* row = tiles.c + r * tiles.c_step;
        vector_loop<T>(tiles.columns, [&](auto at) {
            Vec<T> value = *values++ * epilogue.scale;
            if (epilogue.bias) value += at.load(epilogue.bias);
            at.store(row, max(floor, epilogue.accumulate ? value + at.load(row) : value));
        });
    }
}

template <class T, int rows, int vectors>
[[gnu::flatten]] void multiply_tiles(const Tiles<T>& tiles) {
    const auto each = [](auto f) {
        LUCID_UNROLL
        for (int r = 0; r < rows; ++r) {
            LUCID_UNROLL
            for (int v = 0; v < vectors; ++v) f(r, v);
        }
    };
    const Index a_step = tiles.a_step, b_step = tiles.b_step;
    const T* a[rows];
    LUCID_UNROLL
    for (int r = 0; r < rows; ++r) a[r] = tiles.a + r * tiles.a_row_step;

    for (Index tile = 0; tile < tiles.count; ++tile) {
        Vec<T> sums[rows][vectors] = {};
        // Fresh rows of c are seldom in the cache, and can arrive while the sums are made.
        each([&](int r, int v) {
            if (v * vector_bytes % 64 != 0) return;
            __builtin_prefetch(tiles.c + (tile * vectors + v) * lanes<T> + r * tiles.c_step, 1);
        });
        const T* b = tiles.b + tile * tiles.panel_step;
        for (Index left = tiles.depth, k = 0; left > 0; --left, k += a_step, b += b_step) {
            Vec<T> b_row[vectors];
            LUCID_UNROLL
            for (int v = 0; v < vectors; ++v) b_row[v] = load(b + v * lanes<T>);
            each([&](int r, int v) { sums[r][v] += splat(a[r][k]) * b_row[v]; });
        }

        // Only AVX-512 stores part of a vector as quickly as the whole.
        constexpr bool masked = vector_bytes == 64;
        const Index last_count = tiles.columns - (vectors - 1) * lanes<T>;
        if (!masked && last_count != lanes<T>) {
            Vec<T> values[rows * vectors];
            each([&](int r, int v) { values[r * vectors + v] = sums[r][v]; });
            return store_ragged<T>(values, rows, tiles);
        }
        const auto step = [&](int v) {
            return Step<T, !masked>{(tile * vectors + v) * lanes<T>,
                                    v + 1 == vectors ? last_count : lanes<T>};
        };
        const T *bias = tiles.epilogue.bias, scale = tiles.epilogue.scale;
        const bool accumulate = tiles.epilogue.accumulate, relu = tiles.epilogue.relu;
        T* const c = tiles.c;
        const Index c_step = tiles.c_step;
        if (scale != 1) each([&](int r, int v) { sums[r][v] *= scale; });
        if (bias) each([&](int r, int v) { sums[r][v] += step(v).load(bias); });
        if (accumulate) each([&](int r, int v) { sums[r][v] += step(v).load(c + r * c_step); });
        if (relu) each([&](int r, int v) { sums[r][v] = max(Vec<T>{}, sums[r][v]); });
        each([&](int r, int v) { step(v).store(c + r * c_step, sums[r][v]); });
    }
}

template <class T, int... i>
constexpr void (*all_tiles[])(const Tiles<T>&) = {
    multiply_tiles<T, i / tile_vectors + 1, i % tile_vectors + 1>...};

template <class T>
LUCID_INLINE void run(Index rows, const Tiles<T>& tiles) {
    [&]<int... i>(std::integer_sequence<int, i...>) {
        all_tiles<T, i...>[(rows - 1) * tile_vectors + (tiles.columns - 1) / lanes<T>](tiles);
    }(std::make_integer_sequence<int, tile_rows * tile_vectors>());
}

}  // namespace

template <class T>
void gemm_tiles(Operand<T> a, const Panels<T>& b, Matrix<T> c, const Epilogue<T>& epilogue) {
    const Index panels = c.columns / panel_width<T>, whole = panels * panel_width<T>;
    Tiles<T> wide = {panels, panel_width<T>, a.columns,  nullptr, a.row_step, a.column_step,
                     b.data, b.panel_step,   b.row_step, nullptr, c.row_step, epilogue};
    Tiles<T> narrow = wide;
    narrow.count = 1, narrow.columns = c.columns - whole;
    narrow.b = b.last, narrow.b_step = b.last_row_step;
    if (epilogue.bias) narrow.epilogue.bias += whole;
    for (Index i = 0, rows; i < c.rows; i += rows) {
        // Two tiles of middling height are faster than a full one and a sliver.
        const Index left = c.rows - i;
        rows = left <= tile_rows ? left : left < tile_rows + 4 ? (left + 1) / 2 : tile_rows;
        wide.a = narrow.a = a.data + i * a.row_step;
        wide.c = c.data + i * c.row_step, narrow.c = wide.c + whole;
        if (panels > 0) run(rows, wide);
        if (narrow.columns > 0) run(rows, narrow);
    }
}

template void gemm_tiles(Operand<float>, const Panels<float>&, Matrix<float>,
                         const Epilogue<float>&);
template void gemm_tiles(Operand<double>, const Panels<double>&, Matrix<double>,
                         const Epilogue<double>&);

}  // namespace lucid
