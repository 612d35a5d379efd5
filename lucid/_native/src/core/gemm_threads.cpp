// Shares a product among threads. Each thread gets one cell of a grid over c, as a run of tasks,
// so that a faster core can take over the end of a slower one's. Threads pack b for themselves:
// no task waits for another, and no packed data crosses between cores.
#include <atomic>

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

// The sum is cut into `parts`, and c into `down` by `across` cells. A cell's columns are cut into
// `groups`, and its rows into `pieces`.
struct Plan {
    Index parts = 1, down = 1, across = 1, groups = 1, pieces = 1;
};

// Costs are in vector multiply-adds for each row of b. `packing` is that of one element of b.
template <class T>
Plan cheapest_grid(Matrix<T> c, Index depth, Index threads, double packing) {
    const Index tiles = ceil_div(c.rows, tile_rows), panels = ceil_div(c.columns, panel_width<T>);
    Plan best;
    double least = infinity<double>;
    for (Index across = 1; across <= std::min(threads, panels); ++across) {
        const Index down = std::min(threads / across, tiles);
        const double rows = double(ceil_div(tiles, down) * tile_rows);
        const double columns =
            double(std::min(c.columns, ceil_div(panels, across) * panel_width<T>));
        // Other kernels cut arrays by rows, and memory is slow to move between cores' caches.
        const double moving = across > 1 ? 0.5 * rows * columns / double(depth + 1) : 0;
        const double cost = rows * columns / lanes<T> + rows + packing * columns + moving;
        if (cost < least) least = cost, best = {.down = down, .across = across};
    }
    return best;
}

template <class T>
Plan with_tasks(Plan plan, Matrix<const T> a, Index columns) {
    constexpr Index tasks_per_cell = 16, least_rows = 4 * tile_rows;
    const Index rows = a.rows / plan.down, depth = a.columns / plan.parts;
    const Index panels = ceil_div(columns, panel_width<T>) / plan.across;
    const double work = double(rows + 4) * double(depth + 8) * double(panels * tile_vectors);
    const Index tasks = Index(std::clamp<double>(work / work_per_task, 1, tasks_per_cell));
    const Index widest = block_width<T>(std::min(depth, block_depth(a))) / panel_width<T>;
    plan.groups = ceil_div(panels, widest);
    plan.pieces = std::clamp<Index>(rows / least_rows, 1, ceil_div(tasks, plan.groups));
    return plan;
}

struct Range {
    Index first, count;

    // One of `parts` nearly equal runs of whole units.
    static Range cut(Index size, Index unit, Index part, Index parts) {
        const auto start = [&](Index p) {
            return std::min(size, p * ceil_div(size, unit) / parts * unit);
        };
        return {start(part), start(part + 1) - start(part)};
    }
};

// Calls task(part, rows, columns) on each block of c. Neighbouring tasks share their columns.
template <class T>
void run_plan(const Plan& plan, Matrix<T> c, Callback<Index, Range, Range> task) {
    const Index strips = plan.across * plan.groups;
    parallel_tasks(plan.parts * plan.down * strips * plan.pieces, [&](Index t) {
        const Index piece = t % plan.pieces, strip = t / plan.pieces % strips;
        const Index band = t / plan.pieces / strips;
        const Index row_part = band % plan.down * plan.pieces + piece;
        task(band / plan.down, Range::cut(c.rows, tile_rows, row_part, plan.down * plan.pieces),
             Range::cut(c.columns, panel_width<T>, strip, strips));
    });
}

// The block of b that a thread packed last, which its next task is likely to need as well.
class LastPacked {
  public:
    static constexpr std::size_t most_bytes = 2 << 20;
    struct Name {
        std::uint64_t product;
        Index part, column;
        bool operator==(const Name&) const = default;
    };

    ~LastPacked() { host->release(memory_); }

    template <class T>
    Packed<T> get(const Name& name, Matrix<const T> b) {
        if (name == name_) return {static_cast<const T*>(memory_), b.rows, b.columns};
        name_ = {};
        if (!memory_ && !(memory_ = host->allocate(most_bytes))) throw std::bad_alloc();
        const Packed<T> packed = pack<T>(b, static_cast<T*>(memory_));
        name_ = name;
        return packed;
    }

  private:
    void* memory_ = nullptr;
    Name name_ = {};
};

thread_local LastPacked last_packed;
std::atomic<std::uint64_t> products_begun = 0;

template <class T>
Epilogue<T> from_column(Epilogue<T> epilogue, Index column) {
    if (epilogue.bias) epilogue.bias += column;
    return epilogue;
}

// The parts of the sum go to copies of c that lie `part_step` elements apart.
template <class T>
void multiply(Plan plan, Matrix<const T> a, Matrix<const T> b, Matrix<T> c, Index part_step,
              const Epilogue<T>& epilogue) {
    plan = with_tasks(plan, a, c.columns);
    const Index panels = ceil_div(ceil_div(c.columns, panel_width<T>), plan.across * plan.groups);
    const Index elements = ceil_div(b.rows, plan.parts) * panels * panel_width<T>;
    if (elements * sizeof(T) > LastPacked::most_bytes) plan.pieces = 1;
    const bool repeats = plan.pieces > 1 && c.columns > lanes<T> / 2;
    const std::uint64_t product = ++products_begun;
    run_plan<T>(plan, c, [&](Index part, Range rows, Range columns) {
        const Range terms = Range::cut(b.rows, 1, part, plan.parts);
        const auto x = a.row_range(rows.first, rows.count).column_range(terms.first, terms.count);
        const auto y =
            b.row_range(terms.first, terms.count).column_range(columns.first, columns.count);
        auto z = c.row_range(rows.first, rows.count).column_range(columns.first, columns.count);
        z.data += part * part_step;
        const Epilogue<T> own = from_column(epilogue, columns.first);
        repeats ? gemm_serial(x, last_packed.get({product, part, columns.first}, y), z, own)
                : gemm_serial(x, y, z, own);
    });
}

// For a small product with a long sum: each thread takes a part of the sum.
template <class T>
void multiply_in_parts(Matrix<const T> a, Matrix<const T> b, Matrix<T> c,
                       const Epilogue<T>& epilogue, Index count) {
    const Index size = round_up(c.rows * c.columns, 64 / sizeof(T));
    const Scratch<T> parts(count * size);
    multiply<T>({.parts = count}, a, b, {parts.data(), c.rows, c.columns, c.columns}, size, {});
    parallel_for(c.rows, grain_for(c.columns * count), [&](Index begin, Index end) {
        for (Index i = begin; i < end; ++i) {
            T* sums = &parts[i * c.columns];
            for (Index t = 1; t < count; ++t) {
                vector_loop<T>(c.columns, [&](auto at) {
                    at.store(sums, at.load(sums) + at.load(sums + t * size));
                });
            }
            epilogue.finish(&c(i, 0), sums, 0, c.columns);
        }
    });
}

}  // namespace

template <class T>
void gemm(Operand<T> a, Operand<T> b, Matrix<T> c, const Epilogue<T>& epilogue) {
    require_product(a, b.rows, b.columns, c);
    const Index threads = useful_threads<T>(c.rows, b.rows, c.columns);
    if (threads == 1) return gemm_serial(a, b, c, epilogue);
    const Index size = c.rows * c.columns;
    const bool long_sum = b.rows >= threads * std::max({c.rows, c.columns, Index(64)});
    // In a weight's gradient, the parts of the sum are the rows that each thread made itself.
    const bool own_rows = threads == 2 && a.row_step == 1 && b.rows >= 1024 && size <= 256 * b.rows;
    if ((long_sum && size <= 1 << 17) || (own_rows && size <= 1 << 18))
        return multiply_in_parts(a, b, c, epilogue, threads);
    multiply(cheapest_grid(c, b.rows, threads, 1.5), a, b, c, 0, epilogue);
}

template <class T>
void gemm(Operand<T> a, Packed<T> b, Matrix<T> c, const Epilogue<T>& epilogue) {
    require_product(a, b.rows, b.columns, c);
    const Index threads = useful_threads<T>(c.rows, b.rows, c.columns);
    if (threads == 1) return gemm_serial(a, b, c, epilogue);
    const Plan plan = with_tasks(cheapest_grid(c, b.rows, threads, 0.5), a, c.columns);
    run_plan<T>(plan, c, [&](Index, Range rows, Range columns) {
        const auto [j, width] = columns;
        gemm_serial(a.row_range(rows.first, rows.count), b.column_range(j, width),
                    c.row_range(rows.first, rows.count).column_range(j, width),
                    from_column(epilogue, j));
    });
}

template void gemm(Operand<float>, Operand<float>, Matrix<float>, const Epilogue<float>&);
template void gemm(Operand<float>, Packed<float>, Matrix<float>, const Epilogue<float>&);
template void gemm(Operand<double>, Operand<double>, Matrix<double>, const Epilogue<double>&);
template void gemm(Operand<double>, Packed<double>, Matrix<double>, const Epilogue<double>&);

}  // namespace lucid
