// Products on one thread. A block of b, packed, stays in the L2 cache while tiles of a's rows,
// read where they lie, pass over it from L1.
#include "core/gemm.h"

#include "core/gemm_dots.h"
#include "core/parallel.h"
#include "core/walk.h"

namespace lucid {
namespace {

// The processor's own prefetcher does not follow rows that are far apart.
constexpr Index rows_ahead = 16;

template <class T>
LUCID_INLINE void prefetch(const T* data, Index count) {
    for (Index i = 0; i < count; i += 64 / sizeof(T)) __builtin_prefetch(data + i);
}

// The epilogue for rows [first, first + count) of b out of `depth`, from column `column` on.
template <class T>
Epilogue<T> partial(Epilogue<T> epilogue, Index first, Index count, Index depth, Index column) {
    const bool last = first + count == depth;
    epilogue.bias = epilogue.bias && last ? epilogue.bias + column : nullptr;
    epilogue.accumulate |= first > 0;
    epilogue.relu &= last;
    return epilogue;
}

// The size of nearly equal blocks that are each at most about `most`.
Index even_block(Index size, Index most, Index multiple) {
    if (size <= most) return std::max<Index>(size, 1);
    return round_up(ceil_div(size, ceil_div(size, most)), multiple);
}

template <class T>
void pack_panel(Matrix<const T> b, T* to) {
    const Index width = round_up(b.columns, lanes<T>);
    if (b.column_step == 1) {
        for (Index k = 0; k < b.rows; ++k) {
            const T* from = b.data + k * b.row_step;
            prefetch(from + rows_ahead * b.row_step, panel_width<T>);
            vector_loop<T>(b.columns,
                           [&](auto at) { store(to + k * width + at.index, at.load(from)); });
        }
        return;
    }
    for (Index k = 1; k <= b.rows && width > b.columns; ++k)
        store(to + k * width - lanes<T>, Vec<T>{});
    if (b.row_step == 1)
        return transpose_block(to, width, b.data, b.column_step, b.columns, b.rows);
    for (Index k = 0; k < b.rows; ++k) {
        for (Index j = 0; j < b.columns; ++j) to[k * width + j] = b(k, j);
    }
}

template <class T>
void multiply_block(Matrix<const T> a, const Panels<T>& b, Matrix<T> c,
                    const Epilogue<T>& epilogue) {
    // Far-apart columns of a compete for a few cache sets, so that each panel would fetch them
    // again. If there are many panels, or the sets are very few, copy each tile's rows together.
    const Index gap = a.column_step * Index(sizeof(T));
    const bool scattered = gap >= 4096 || (gap >= 256 && c.columns > 4 * panel_width<T>);
    if (a.row_step != 1 || !scattered || a.columns <= 32) return gemm_tiles(a, b, c, epilogue);
    constexpr Index most_tiles = 8;
    const Index tile_size = round_up(tile_rows * a.columns, 128 / sizeof(T)) + 64 / sizeof(T);
    const Scratch<T> copy(most_tiles * tile_size);
    Index i = 0;
    while (const Index tiles = std::min(most_tiles, (a.rows - i) / tile_rows)) {
        for (Index k = 0; k < a.columns; ++k) {
            const T* from = &a(i, k);
            prefetch(from + rows_ahead * a.column_step, tiles * tile_rows + 64 / sizeof(T));
            T* to = &copy[k * tile_rows];
            for (Index t = 0; t < tiles; ++t)
                std::memcpy(to + t * tile_size, from + t * tile_rows, tile_rows * sizeof(T));
        }
        for (Index t = 0; t < tiles; ++t, i += tile_rows) {
            gemm_tiles<T>({&copy[t * tile_size], tile_rows, a.columns, 1, tile_rows}, b,
                          c.row_range(i, tile_rows), epilogue);
        }
    }
    gemm_tiles(a.row_range(i, a.rows - i), b, c.row_range(i, a.rows - i), epilogue);
}

// Calls block(k, depth, j, width) for each block of a b with this shape.
template <class T, class Block>
void for_each_block(Index rows, Index columns, Index deepest, Block block) {
    const Index depth = even_block(rows, deepest, lanes<T>);
    const Index width = even_block(columns, block_width<T>(depth), panel_width<T>);
    for (Index j = 0; j < columns; j += width) {
        for (Index k = 0; k < rows || k == 0; k += depth) {
            block(k, std::min(depth, rows - k), j, std::min(width, columns - j));
        }
    }
}

// Computes the transpose of c, so that b's columns are read where they lie, and only a is packed.
template <class T>
void multiply_transposed(Matrix<const T> a, Matrix<const T> b, Matrix<T> c,
                         const Epilogue<T>& epilogue) {
    constexpr Index strip = 8 * tile_rows;
    const Scratch<T> memory(Packed<T>::size_for(a.columns, a.rows));
    const Scratch<T> sums(strip * c.rows), rows(c.rows * strip);
    const Packed<T> packed = pack<T>(a.transposed(), memory.data());
    for (Index j = 0; j < c.columns; j += strip) {
        const Index width = std::min(strip, c.columns - j);
        gemm_serial(b.column_range(j, width).transposed(), packed,
                    Matrix<T>{sums.data(), width, c.rows, c.rows});
        transpose_block(rows.data(), strip, sums.data(), c.rows, width, c.rows);
        for (Index i = 0; i < c.rows; ++i) epilogue.finish(&c(i, 0), &rows[i * strip], j, width);
    }
}

}  // namespace

template <class T>
Packed<T> pack(Operand<T> b, T* memory) {
    const Index panels = ceil_div(b.columns, panel_width<T>);
    parallel_for(panels, grain_for(b.rows * panel_width<T> / 2), [&](Index begin, Index end) {
        for (Index j = begin * panel_width<T>; j < end * panel_width<T>; j += panel_width<T>) {
            const Index width = std::min<Index>(panel_width<T>, b.columns - j);
            pack_panel(b.column_range(j, width), memory + j * b.rows);
        }
    });
    return {memory, b.rows, b.columns};
}

template <class T>
void gemm_serial(Operand<T> a, Packed<T> b, Matrix<T> c, const Epilogue<T>& epilogue) {
    require_product(a, b.rows, b.columns, c);
    for_each_block<T>(
        b.rows, b.columns, block_depth(a), [&](Index k, Index depth, Index j, Index width) {
            multiply_block(a.column_range(k, depth), Panels<T>::of(b.column_range(j, width), k),
                           c.column_range(j, width), partial(epilogue, k, depth, b.rows, j));
        });
}

template <class T>
void gemm_serial(Operand<T> a, Operand<T> b, Matrix<T> c, const Epilogue<T>& epilogue) {
    require_product(a, b.rows, b.columns, c);
    if (c.rows == 0 || c.columns == 0) return;
    if (a.column_step == 1 && b.row_step == 1 && b.rows >= 2 * lanes<T>) {
        const bool fills_lanes = vector_bytes == 32 && c.rows % lanes<T> == 0 && c.rows <= 32;
        if (fills_lanes && std::min(c.columns, b.rows) >= 4 * c.rows)
            return multiply_transposed(a, b, c, epilogue);
        const bool few_rows = c.rows <= (b.rows >= 256 ? 8 : 2);
        const bool few_columns = c.columns <= (b.rows >= 128 ? lanes<T> / 2 : 1);
        if ((few_rows || few_columns) && c.rows > c.columns)
            return multiply_by_dots(b.transposed(), a, c.transposed(), epilogue, true);
        if (few_rows || few_columns) return multiply_by_dots(a, b.transposed(), c, epilogue, false);
    }
    if (c.columns == 1 && c.rows > 1 && c.row_step == 1 && a.row_step == 1 && !epilogue.bias) {
        return gemm_serial<T>(b.transposed(), a.transposed(), {c.data, 1, c.rows, c.rows},
                              epilogue);
    }

    // Packing pays only if b is read several times, and is not already compact.
    const bool rarely_read = c.rows <= 2 * tile_rows;
    const bool compact = std::abs(b.row_step) <= 2 * panel_width<T> && b.rows <= 256;
    const bool in_place = b.column_step == 1 && (rarely_read || compact);
    const Index deepest = in_place && !compact ? 32 : block_depth(a);
    for_each_block<T>(b.rows, b.columns, deepest, [&](Index k, Index depth, Index j, Index width) {
        const Matrix<const T> block = b.row_range(k, depth).column_range(j, width);
        const Index whole = width / panel_width<T> * panel_width<T>;
        const Index kept = !in_place ? 0 : width % lanes<T> == 0 ? width : whole;
        const Scratch<T> memory(Packed<T>::size_for(depth, width - kept));
        for (Index p = kept; p < width; p += panel_width<T>) {
            const Index count = std::min<Index>(panel_width<T>, width - p);
            pack_panel(block.column_range(p, count), &memory[(p - kept) * depth]);
        }
        Panels<T> panels = Panels<T>::of({memory.data(), depth, width - kept}, 0);
        if (in_place)
            panels = {block.data, panel_width<T>, b.row_step, panels.last, panels.last_row_step};
        if (kept == width) panels = Panels<T>::in_place(block);
        multiply_block(a.column_range(k, depth), panels, c.column_range(j, width),
                       partial(epilogue, k, depth, b.rows, j));
    });
}

#define INSTANTIATE(T)                                                                \
    template Packed<T> pack(Operand<T>, T*);                                          \
    template void gemm_serial(Operand<T>, Operand<T>, Matrix<T>, const Epilogue<T>&); \
    template void gemm_serial(Operand<T>, Packed<T>, Matrix<T>, const Epilogue<T>&)
INSTANTIATE(float);
INSTANTIATE(double);

}  // namespace lucid
