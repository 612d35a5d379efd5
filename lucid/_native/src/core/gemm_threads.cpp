// Shares a product among threads. Each task packs its own part of b, so that no task waits for
// another and no packed data crosses between cores.
#include "core/gemm.h"
#include "core/parallel.h"

namespace lucid {
namespace {

// The work that is worth a task, counted in multiply-adds of whole vectors.
constexpr double work_per_task = 1 << 14;

template <class T>
Index task_count(Index rows, Index depth, Index columns) {
    // Reading b costs about as much as a few rows of arithmetic.
    const double work = double(rows + 4) * double(depth + 8) * double(ceil_div(columns, lanes<T>));
    if (work < 2 * work_per_task) return 1;
    const Index threads = thread_count();
    if (threads == 1 || work < work_per_task * double(threads))
        return std::min(threads, Index(work / work_per_task));
    // More tasks than threads let the others make up for a slow core, but pack more often.
    return threads * (work > 512 * work_per_task * double(threads) ? 4
                      : work > 8 * work_per_task * double(threads) ? 2
                                                                   : 1);
}

// Cuts c into a grid of about `tasks` blocks, and calls block(i, rows, j, columns) on each.
// `packing` is the cost of preparing an element of b, relative to reading one of a.
template <class T>
void for_each_block(Matrix<T> c, Index tasks, double packing,
                    Callback<Index, Index, Index, Index> block) {
    const Index tiles = ceil_div(c.rows, tile_rows), panels = ceil_div(c.columns, panel_width<T>);
    const Index threads = std::min<Index>(thread_count(), tasks);
    Index down = 1, across = 1;
    double least = infinity<double>;
    for (Index x = 1; x <= std::min(tasks, panels); ++x) {
        const Index y = std::min(tasks / x, tiles);
        const double rows = double(ceil_div(tiles, y) * tile_rows);
        const double columns = double(std::min(c.columns, ceil_div(panels, x) * panel_width<T>));
        const double each = rows * columns / lanes<T> + rows + packing * columns;
        const double cost = each * double(ceil_div(x * y, threads));
        if (cost < least) least = cost, down = y, across = x;
    }
    parallel_tasks(down * across, [&](Index task) {
        const auto cut = [](Index part, Index parts, Index units, Index unit, Index size) {
            return std::min(size, part * units / parts * unit);
        };
        const Index y = task / across, x = task % across;
        const Index i = cut(y, down, tiles, tile_rows, c.rows);
        const Index j = cut(x, across, panels, panel_width<T>, c.columns);
        block(i, cut(y + 1, down, tiles, tile_rows, c.rows) - i, j,
              cut(x + 1, across, panels, panel_width<T>, c.columns) - j);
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
    const Index tasks = c.rows && c.columns ? task_count<T>(c.rows, b.rows, c.columns) : 1;
    if (tasks == 1) return gemm_serial(a, b, c, epilogue);
    const Index parts = std::min<Index>(tasks, thread_count());
    if (b.rows >= parts * std::max({c.rows, c.columns, Index(64)}) &&
        c.rows * c.columns <= 1 << 17) {
        return gemm_by_depth(a, b, c, epilogue, parts);
    }
    for_each_block<T>(c, tasks, 1, [&](Index i, Index rows, Index j, Index columns) {
        gemm_serial(a.row_range(i, rows), b.column_range(j, columns),
                    c.row_range(i, rows).column_range(j, columns), from_column(epilogue, j));
    });
}

template <class T>
void gemm(Operand<T> a, Packed<T> b, Matrix<T> c, const Epilogue<T>& epilogue) {
    require_product(a, b.rows, b.columns, c);
    const Index tasks = c.rows && c.columns ? task_count<T>(c.rows, b.rows, c.columns) : 1;
    if (tasks == 1) return gemm_serial(a, b, c, epilogue);
    for_each_block<T>(c, tasks, 0.5, [&](Index i, Index rows, Index j, Index columns) {
        gemm_serial(a.row_range(i, rows), b.column_range(j, columns),
                    c.row_range(i, rows).column_range(j, columns), from_column(epilogue, j));
    });
}

template void gemm(Operand<float>, Operand<float>, Matrix<float>, const Epilogue<float>&);
template void gemm(Operand<float>, Packed<float>, Matrix<float>, const Epilogue<float>&);
template void gemm(Operand<double>, Operand<double>, Matrix<double>, const Epilogue<double>&);
template void gemm(Operand<double>, Packed<double>, Matrix<double>, const Epilogue<double>&);

}  // namespace lucid
