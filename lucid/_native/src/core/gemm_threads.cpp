// Shares a product among threads. Each task packs its own part of b, so that no task waits for
// another and no packed data crosses between cores.
#include "core/gemm.h"
#include "core/parallel.h"

namespace lucid {
namespace {

// The work that is worth a task, counted in multiply-adds of whole vectors.
constexpr double work_per_task = 1 << 14;

// How many threads the product can keep busy.
template <class T>
Index useful_threads(Index rows, Index depth, Index columns) {
    if (rows == 0) return 1;
    // Reading b costs about as much as a few rows of arithmetic.
    const double work = double(rows + 4) * double(depth + 8) * double(ceil_div(columns, lanes<T>));
    if (work < 2 * work_per_task) return 1;
    return Index(std::min<double>(thread_count(), work / work_per_task));
}

// A way to cut c into blocks, and the time it takes in vector multiply-adds for each row of b.
struct Grid {
    Index down = 1, across = 1;
    double cost = infinity<double>;
};

// `packing` is the cost of preparing one element of b.
template <class T>
Grid cheapest_grid(Matrix<T> c, Index depth, Index threads, Index tasks, double packing) {
    const Index tiles = ceil_div(c.rows, tile_rows), panels = ceil_div(c.columns, panel_width<T>);
    Grid best;
    for (Index across = 1; across <= std::min(tasks, panels); ++across) {
        const Index down = std::min(tasks / across, tiles);
        const double rows = double(ceil_div(tiles, down) * tile_rows);
        const double columns =
            double(std::min(c.columns, ceil_div(panels, across) * panel_width<T>));
        const double each = rows * columns / lanes<T> + rows + packing * columns;
        // Other kernels cut arrays by rows, and memory is slow to move between cores' caches.
        const double moved = across > 1 ? 0.5 * rows * columns / double(depth + 1) : 0;
        const double cost = (each + moved) * double(ceil_div(across * down, threads));
        if (cost < best.cost) best = {down, across, cost};
    }
    return best;
}

// Cuts c into a grid, and calls block(i, rows, j, columns) on each block.
template <class T>
void for_each_block(Matrix<T> c, Index depth, Index threads, double packing,
                    Callback<Index, Index, Index, Index> block) {
    // More tasks than threads let the others make up for a slow core, but read a and b more often.
    Grid grid = cheapest_grid(c, depth, threads, threads, packing);
    const double affordable = grid.cost * (threads > 4 ? 1.1 : 1.02);
    for (Index each : {2, 4}) {
        const Grid finer = cheapest_grid(c, depth, threads, threads * each, packing);
        if (finer.cost <= affordable) grid = finer;
    }
    const auto cut = [](Index part, Index parts, Index unit, Index size) {
        return std::min(size, part * ceil_div(size, unit) / parts * unit);
    };
    parallel_tasks(grid.down * grid.across, [&](Index task) {
        const Index y = task / grid.across, x = task % grid.across;
        const Index i = cut(y, grid.down, tile_rows, c.rows);
        const Index j = cut(x, grid.across, panel_width<T>, c.columns);
        block(i, cut(y + 1, grid.down, tile_rows, c.rows) - i, j,
              cut(x + 1, grid.across, panel_width<T>, c.columns) - j);
    });
}

template <class T>
Epilogue<T> from_column(Epilogue<T> epilogue, Index column) {
    if (epilogue.bias) epilogue.bias += column;
    return epilogue;
}

// For a small product with a long sum: each task takes a part of the sum.
template <class T>
void gemm_by_depth(Matrix<const T> a, Matrix<const T> b, Matrix<T> c, const Epilogue<T>& epilogue,
                   Index tasks) {
    const Index size = round_up(c.rows * c.columns, 64 / sizeof(T));
    const Scratch<T> parts(tasks * size);
    parallel_tasks(tasks, [&](Index t) {
        const Index first = t * b.rows / tasks, count = (t + 1) * b.rows / tasks - first;
        gemm_serial<T>(a.column_range(first, count), b.row_range(first, count),
                       {&parts[t * size], c.rows, c.columns, c.columns});
    });
    parallel_for(c.rows, grain_for(c.columns * tasks), [&](Index begin, Index end) {
        for (Index i = begin; i < end; ++i) {
            vector_loop<T>(c.columns, [&](auto at) {
                Vec<T> sum = {};
                for (Index t = 0; t < tasks; ++t) sum += at.load(&parts[t * size + i * c.columns]);
                sum *= epilogue.scale;
                if (epilogue.bias) sum += at.load(epilogue.bias);
                if (epilogue.accumulate) sum += at.load(&c(i, 0));
                at.store(&c(i, 0), epilogue.relu ? max(Vec<T>{}, sum) : sum);
            });
        }
    });
}

}  // namespace

template <class T>
void gemm(Operand<T> a, Operand<T> b, Matrix<T> c, const Epilogue<T>& epilogue) {
    require_product(a, b.rows, b.columns, c);
    const Index threads = useful_threads<T>(c.rows, b.rows, c.columns);
    if (threads == 1) return gemm_serial(a, b, c, epilogue);
    if (b.rows >= threads * std::max({c.rows, c.columns, Index(64)}) &&
        c.rows * c.columns <= 1 << 17) {
        return gemm_by_depth(a, b, c, epilogue, threads);
    }
    for_each_block<T>(c, b.rows, threads, 1.5, [&](Index i, Index rows, Index j, Index columns) {
        gemm_serial(a.row_range(i, rows), b.column_range(j, columns),
                    c.row_range(i, rows).column_range(j, columns), from_column(epilogue, j));
    });
}

template <class T>
void gemm(Operand<T> a, Packed<T> b, Matrix<T> c, const Epilogue<T>& epilogue) {
    require_product(a, b.rows, b.columns, c);
    const Index threads = useful_threads<T>(c.rows, b.rows, c.columns);
    if (threads == 1) return gemm_serial(a, b, c, epilogue);
    for_each_block<T>(c, b.rows, threads, 0.5, [&](Index i, Index rows, Index j, Index columns) {
        gemm_serial(a.row_range(i, rows), b.column_range(j, columns),
                    c.row_range(i, rows).column_range(j, columns), from_column(epilogue, j));
    });
}

template void gemm(Operand<float>, Operand<float>, Matrix<float>, const Epilogue<float>&);
template void gemm(Operand<float>, Packed<float>, Matrix<float>, const Epilogue<float>&);
template void gemm(Operand<double>, Operand<double>, Matrix<double>, const Epilogue<double>&);
template void gemm(Operand<double>, Packed<double>, Matrix<double>, const Epilogue<double>&);

}  // namespace lucid
