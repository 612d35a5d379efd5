// Sums, products and extremes over any axes. Short stretches are combined in vectors, and their
// results in double.
#include <atomic>
#include <limits>

#include "kernels/reduce/axes.h"

namespace lucid {
namespace {

// The sum keeps GCC from merging this test with the comparison that made `value`, which is slower.
LUCID_INLINE auto unless_nan(auto x, auto value) { return x != x ? x + value : value; }

// Each of these combines two numbers or two vectors. The extremes give NaN if either is.
struct Sum {
    static constexpr double identity = 0;
    LUCID_INLINE static auto of(auto a, auto b) { return a + b; }
};
struct SumOfNumbers : Sum {};
struct Product {
    static constexpr double identity = 1;
    LUCID_INLINE static auto of(auto a, auto b) { return a * b; }
};
struct Greatest {
    static constexpr double identity = -infinity<double>;
    LUCID_INLINE static auto of(auto a, auto b) { return unless_nan(b, b > a ? b : a); }
};
struct Least {
    static constexpr double identity = infinity<double>;
    LUCID_INLINE static auto of(auto a, auto b) { return unless_nan(b, b < a ? b : a); }
};

// What an element brings to its total.
template <class Op, class V>
LUCID_INLINE V term(V x) {
    if constexpr (std::is_same_v<Op, SumOfNumbers>) return x == x ? x : V{};
    return x;
}

// How many values go into one lane before it joins a double.
constexpr Index stretch = 16;

template <class Op, class T>
LUCID_INLINE T combine_lanes(Vec<T> v, const T* rest, Index count) {
    vector_loop<T>(count,
                   [&](auto at) { v = Op::of(v, term<Op>(at.load(rest, T(Op::identity)))); });
    return reduce(v, [](Vec<T> a, Vec<T> b) { return Op::of(a, b); });
}

template <class Op, class T>
LUCID_INLINE double combine_run(double total, const T* x, Index step, Index length) {
    if (step != 1 || length < 4) {
        for (Index i = 0; i < length; ++i) total = Op::of(total, double(term<Op>(x[i * step])));
        return total;
    }
    constexpr Index group = 4 * lanes<T>;
    const Vec<T> start = splat(T(Op::identity));
    if (length < group) return Op::of(total, double(combine_lanes<Op>(start, x, length)));
    for (Index first = 0; first < length; first += stretch * group) {
        const Index last = std::min(length, first + stretch * group);
        Vec<T> parts[4] = {start, start, start, start};
        Index i = first;
        for (; i + group <= last; i += group) {
            LUCID_UNROLL
            for (int v = 0; v < 4; ++v)
                parts[v] = Op::of(parts[v], term<Op>(load(x + i + v * lanes<T>)));
        }
        const Vec<T> all = Op::of(Op::of(parts[0], parts[1]), Op::of(parts[2], parts[3]));
        total = Op::of(total, double(combine_lanes<Op>(all, x + i, last - i)));
    }
    return total;
}

// Joins `rows` contiguous rows to `totals`, which has room for a whole last vector.
template <class Op, class T>
[[gnu::noinline]] void combine_rows(const T* x, Index row_step, Index rows, Index width,
                                    double* totals) {
    for (Index first = 0; first < rows; first += stretch) {
        const Index last = std::min(rows, first + stretch);
        vector_loop<T>(width, [&](auto at) {
            Vec<T> part = splat(T(Op::identity));
            for (Index r = first; r < last; ++r)
                part = Op::of(part, term<Op>(at.load(x + r * row_step, T(Op::identity))));
            Vec<T, lanes<double>> pieces[lanes<T> / lanes<double>];
            std::memcpy(pieces, &part, sizeof part);
            double* total = totals + at.index;
            LUCID_UNROLL
            for (const auto& piece : pieces) {
                store(total, Op::of(load(total), convert<double>(piece)));
                total += lanes<double>;
            }
        });
    }
}

// Joins x[i * output_step + k * term_step] to totals[i], for i below `width` and k below `terms`.
template <class Op, class T>
void combine_block(const T* x, Index output_step, Index width, Index term_step, Index terms,
                   double* totals) {
    if (output_step != 1 || width == 1) {
        for (Index i = 0; i < width; ++i)
            totals[i] = combine_run<Op>(totals[i], x + i * output_step, term_step, terms);
        return;
    }
    Index done = 0;
    if (term_step == width && width < lanes<T> && terms >= stretch * lanes<T>) {
        // Narrow rows that touch are read several at a time, to fill the vectors.
        const Index wide = width * lanes<T>;
        double folded[lanes<T> * lanes<T>];
        std::fill_n(folded, wide, Op::identity);
        combine_rows<Op>(x, wide, terms / lanes<T>, wide, folded);
        for (Index i = 0; i < wide; ++i) totals[i % width] = Op::of(totals[i % width], folded[i]);
        done = terms - terms % lanes<T>;
    }
    combine_rows<Op>(x + done * term_step, term_step, terms - done, width, totals);
}

// One of the operations, as data, so that what follows is compiled once for all of them.
template <class T>
struct Combiner {
    double identity;
    decltype(&combine_block<Sum, T>) block;
    decltype(&combine_block<Sum, double>) partial_results;
};
template <class Op, class T>
constexpr Combiner<T> combiner = {Op::identity, combine_block<Op, T>, combine_block<Op, double>};
template <class T>
constexpr Combiner<T> combiner<SumOfNumbers, T> = {0, combine_block<SumOfNumbers, T>,
                                                   combine_block<Sum, double>};

template <class T>
struct Reduction {
    Combiner<T> op;
    const T* data;
    Walk kept, reduced;
    double divisor;

    // Sets `totals` to outputs [begin, end), over terms [first, last).
    void run(Index begin, Index end, Index first, Index last, double* totals) const {
        std::fill_n(totals, end - begin + lanes<T>, op.identity);
        kept.visit(begin, end, [&](const Index* output, Index width) {
            reduced.visit(first, last, [&](const Index* term, Index length) {
                op.block(data + *output + *term, kept.step(0), width, reduced.step(0), length,
                         totals);
            });
            totals += width;
        });
    }

    // Threads share the outputs.
    void by_outputs(T* out) const {
        const Index terms = reduced.size();
        parallel_for(kept.size(), grain_for(terms / 2), [&](Index begin, Index end) {
            double totals[outputs_per_block + lanes<T>];
            for (Index i = begin; i < end; i += outputs_per_block) {
                const Index count = std::min(outputs_per_block, end - i);
                run(i, i + count, 0, terms, totals);
                for (Index j = 0; j < count; ++j)
                    out[i + j] = T(divisor == 1 ? totals[j] : totals[j] / divisor);
            }
        });
    }

    // Threads share the terms.
    void by_terms(T* out) const {
        const Index outputs = kept.size(), room = round_up(outputs + lanes<T>, 16);
        const Chunks chunks(reduced.size(), grain_for(outputs / 2), 2);
        const Scratch<double> parts(chunks.count * room);
        parallel_tasks(chunks.count, [&](Index c) {
            run(0, outputs, chunks.begin(c), chunks.end(c), &parts[c * room]);
        });
        if (chunks.count > 1)
            op.partial_results(&parts[room], 1, outputs, room, chunks.count - 1, parts.data());
        for (Index j = 0; j < outputs; ++j) out[j] = T(parts[j] / divisor);
    }
};

template <class Op, class T, bool average = false>
Result over_axes(In<T> x, Axes axes, bool keepdims) {
    const auto split = Split::of(x, axes, keepdims);
    if (!split) return decline;
    const Array<T> out = empty_like<T>(split->kept);
    const double divisor = average ? double(split->reduced.size()) : 1;
    const Reduction<T> all = {combiner<Op, T>, x.data, {split->kept}, {split->reduced}, divisor};
    threads_share_terms(all.kept, all.reduced) ? all.by_terms(out.data) : all.by_outputs(out.data);
    if constexpr (std::is_base_of_v<Sum, Op> && sizeof(T) == 4) {
        Vec<T> poison = {};
        vector_loop<T>(out.size(), [&](auto at) { poison += at.load(out.data) * 0.0f; });
        if (!any(poison != 0)) return out;
        if (std::is_same_v<Op, SumOfNumbers>) return decline;
        sum_in_double(out.data, x.data, *split, divisor);
    }
    return out;
}

// Integers and booleans. Sums and products wrap, and any byte but 0 is true.
template <class Op, class T>
struct Exact {
    static constexpr bool orders = std::is_same_v<Op, Greatest> || std::is_same_v<Op, Least>;
    static constexpr bool is_mask = std::is_same_v<T, bool>;
    using Stored = std::conditional_t<is_mask, std::uint8_t, T>;
    using Total = std::conditional_t<orders, Stored, std::uint64_t>;
    using Part = std::conditional_t<is_mask, std::uint8_t, Total>;
    static constexpr bool is_max = std::is_same_v<Op, Greatest>;
    static constexpr Total start = !orders  ? Total(orders ? 0 : Op::identity)
                                   : is_max ? Total(std::numeric_limits<T>::min())
                                            : Total(std::numeric_limits<T>::max());

    static Part read(Stored x) { return is_mask ? Part(x != 0) : Part(x); }
    template <class U>
    static U of(U a, U b) {
        if constexpr (orders) return is_max ? std::max(a, b) : std::min(a, b);
        return U(Op::of(a, b));
    }

    // Loops of this fixed length become vector code.
    static constexpr Index group = is_mask ? 32 : 8;
    template <class U>
    LUCID_INLINE static void join(U* __restrict totals, const Stored* __restrict x) {
        for (Index i = 0; i < group; ++i) totals[i] = of<U>(totals[i], read(x[i]));
    }

    LUCID_INLINE static Total line(Total total, const Stored* x, Index step, Index length) {
        Index k = 0;
        while (step == 1 && k + group <= length) {
            if (is_mask && orders && total != start) return total;
            Part parts[group];
            for (Part& part : parts) part = Part(start);
            for (const Index last = std::min(length, k + 255 * group); k + group <= last;
                 k += group)
                join(parts, x + k);
            for (Part part : parts) total = of<Total>(total, part);
        }
        for (; k < length; ++k) total = of<Total>(total, read(x[k * step]));
        return total;
    }

    // Joins x[i * output_step + k * term_step] to totals[i].
    static void block(const Stored* x, Index output_step, Index width, Index term_step, Index terms,
                      Total* totals) {
        const Index whole = output_step == 1 ? width - width % group : 0;
        for (Index k = 0; whole && k < terms; ++k) {
            for (Index i = 0; i < whole; i += group) join(totals + i, x + k * term_step + i);
        }
        for (Index i = whole; i < width; ++i)
            totals[i] = line(totals[i], x + i * output_step, term_step, terms);
    }

    static Result over(In<T> x, Axes axes, bool keepdims) {
        const auto split = Split::of(x, axes, keepdims);
        if (!split) return decline;
        const auto out = empty_like<std::conditional_t<orders, T, Index>>(split->kept);
        const Walk kept = {split->kept}, reduced = {split->reduced};
        const auto* const data = reinterpret_cast<const Stored*>(x.data);
        const auto run = [&](Index begin, Index end, Index first, Index last, Total* totals) {
            std::fill_n(totals, end - begin, start);
            kept.visit(begin, end, [&](const Index* output, Index width) {
                reduced.visit(first, last, [&](const Index* term, Index length) {
                    block(data + *output + *term, kept.step(0), width, reduced.step(0), length,
                          totals);
                });
                totals += width;
            });
        };
        auto* const totals = reinterpret_cast<Total*>(out.data);
        const Index outputs = kept.size(), terms = reduced.size(), cheapness = is_mask ? 8 : 1;
        if (!threads_share_terms(kept, reduced)) {
            parallel_for(outputs, grain_for(4 + terms / cheapness), [&](Index begin, Index end) {
                for (Index i = begin; i < end; i += outputs_per_block)
                    run(i, std::min(end, i + outputs_per_block), 0, terms, totals + i);
            });
            return out;
        }
        const Chunks chunks(terms, cheapness * grain_for(outputs), 2);
        const Index room = round_up(outputs, 64);
        const Scratch<Total> parts(chunks.count * room);
        parallel_tasks(chunks.count, [&](Index c) {
            run(0, outputs, chunks.begin(c), chunks.end(c), &parts[c * room]);
        });
        std::copy_n(parts.data(), outputs, totals);
        for (Index c = 1; c < chunks.count; ++c) {
            for (Index i = 0; i < outputs; ++i) totals[i] = of(totals[i], parts[c * room + i]);
        }
        return out;
    }
};

// True where `v` takes the lead from `best`. The first NaN keeps it.
template <class V>
LUCID_INLINE auto overtakes(V v, V best, bool greatest) {
    return ~(greatest ? v <= best : v >= best) & (best == best);
}

// For lines that lie side by side, which are read a row at a time.
template <class T>
void first_in_columns(const T* x, Index rows, Index step, Index width, bool greatest, Index* out) {
    const Scratch<T> leaders(width);
    const Scratch<Bits<T>> winners(width);
    T* const best = leaders.data();
    Bits<T>* const place = winners.data();
    std::copy_n(x, width, best), std::fill_n(place, width, 0);
    for (Index k = 1; k < rows; ++k) {
        vector_loop<T>(width, [=](auto at) {
            const Vec<T> v = at.load(x + k * step), held = at.load(best);
            const Mask<T> leads = overtakes(v, held, greatest);
            at.store(best, leads ? v : held);
            at.store(place, leads ? splat(Bits<T>(k)) : at.load(place));
        });
    }
    std::copy_n(place, width, out);
}

template <class T>
Result first_extreme(In<T> x, int axis, bool keepdims, bool greatest) {
    const auto split = Split::of(x, {Dims{axis}}, keepdims);
    if (!split || x.shape[axis] > 1 << 30) return decline;
    if (x.strides[axis] == 1 && x.shape[axis] > 16) return decline;  // NumPy has vector code
    const auto out = empty_like<Index>(split->kept);
    const Walk kept = {out, split->kept};
    const Index grain = std::max(grain_for(2 * x.shape[axis]), kept.size() / thread_count());
    parallel_for(kept.size(), grain, [&](Index begin, Index end) {
        const Index terms = x.shape[axis], step = x.strides[axis], line_step = kept.step(1);
        // A vector holds one element from each of several lines.
        kept.visit(begin, end, [&, greatest](const Index* at, Index count) {
            if (line_step == 1 && count >= 4 * lanes<T> && terms > 16)
                return first_in_columns(x.data + at[1], terms, step, count, greatest,
                                        out.data + at[0]);
            for (Index i = 0; i < count; i += lanes<T>) {
                const Index used = std::min<Index>(lanes<T>, count - i);
                const T* lines[lanes<T>];
                for (int l = 0; l < lanes<T>; ++l)
                    lines[l] = x.data + at[1] + (i + std::min<Index>(l, used - 1)) * line_step;
                Vec<T> best = {};
                Mask<T> place = {};
                for (Index k = 0; k < terms; ++k) {
                    Vec<T> v = {};
                    LUCID_UNROLL
                    for (int l = 0; l < lanes<T>; ++l) v[l] = lines[l][k * step];
                    const Mask<T> leads = overtakes(v, best, greatest);
                    best = k == 0 ? v : leads ? v : best;
                    place = leads ? splat(Bits<T>(k)) : place;
                }
                for (int l = 0; l < used; ++l) out.data[at[0] + i + l] = place[l];
            }
        });
    });
    return out;
}

// A difference usually shows early, so the start is read before any thread is woken.
template <class T>
Result all_equal(In<T> a, In<T> b) {
    if (a.shape != b.shape || a.size() == 0) return decline;
    constexpr Index piece = 4096;
    const Walk walk = {a, b};
    std::atomic<bool> differs = false;
    const auto compare = [&](Index begin, Index end) {
        for (const Index s = walk.step(0), t = walk.step(1); begin < end && !differs;
             begin += piece) {
            Mask<T> found = {};
            walk.visit(begin, std::min(end, begin + piece), [&](const Index* at, Index count) {
                const T *x = a.data + at[0], *y = b.data + at[1];
                if (s == 1 && t == 1)
                    return vector_loop<T>(count, [&](auto i) { found |= i.load(x) != i.load(y); });
                for (Index i = 0; i < count; ++i) found[0] |= x[i * s] != y[i * t];
            });
            if (any(found)) differs = true;
        }
    };
    compare(0, std::min<Index>(256, walk.size()));
    if (!differs && walk.size() > 256) parallel_for(walk.size(), 2 * elements_per_task, compare);
    const auto out = empty<bool>(Dims());
    *out.data = !differs;
    return out;
}

LUCID_KERNEL(all_equal, all_equal<float>, all_equal<double>, all_equal<Index>);
LUCID_KERNEL(first_extreme, first_extreme<float>, first_extreme<double>, first_extreme<Index>);

#define OVERLOADS(Op) over_axes<Op, float>, over_axes<Op, double>, Exact<Op, Index>::over
LUCID_KERNEL(sum_over, OVERLOADS(Sum), Exact<Sum, bool>::over);
LUCID_KERNEL(sum_of_numbers, over_axes<SumOfNumbers, float>, over_axes<SumOfNumbers, double>);
LUCID_KERNEL(mean_over, over_axes<Sum, float, true>, over_axes<Sum, double, true>);
LUCID_KERNEL(product_over, OVERLOADS(Product));
LUCID_KERNEL(max_over, OVERLOADS(Greatest), Exact<Greatest, bool>::over);
LUCID_KERNEL(min_over, OVERLOADS(Least), Exact<Least, bool>::over);

}  // namespace
}  // namespace lucid
