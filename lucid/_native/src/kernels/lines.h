// Ways to run along one axis of an array, with sums that do not drift however long it is.
#pragma once

#include "core/kernel.h"

namespace lucid {

// Each lane adds this many terms before its sum moves into a wider or outer total.
constexpr Index terms_per_block = 128;

// The same step, `offset` elements further on.
template <class T, bool whole>
LUCID_INLINE Step<T, whole> moved(Step<T, whole> at, Index offset) {
    return {at.index + offset, at.count};
}

// For a function whose loop has several long chains of arithmetic, such as `exp`. AVX2 processors
// look too few instructions ahead to overlap those, unless the compiler interleaves them.
#if defined(__AVX2__) && !defined(__AVX512F__) && !defined(__clang__) && !defined(LUCID_SANITIZE)
#define LUCID_INTERLEAVED [[gnu::flatten, gnu::optimize("schedule-insns", "sched-pressure")]]
constexpr int interleaved_steps = 3;
#else
#define LUCID_INTERLEAVED [[gnu::flatten]]
constexpr int interleaved_steps = 1;
#endif

// Runs a costly f(at) over `count` elements from `start`. It stores the values unless `out` is
// nullptr, and returns each lane's sum of them.
template <class T, class Out, class F>
LUCID_INTERLEAVED Vec<T> compute_run(Index start, Index count, Out out, const F given) {
    constexpr int steps = sizeof(T) == 4 ? interleaved_steps : 1;
    const F f = given;
    Vec<T> sum = {};
    const auto use = [&](auto at, Vec<T> value) {
        if constexpr (!std::is_null_pointer_v<Out>) at.store(out, value);
        sum += at.keep(value);
    };
    if constexpr (steps > 1) {
        for (; count >= steps * lanes<T>; count -= steps * lanes<T>, start += steps * lanes<T>) {
            const auto at = [start](int k) {
                return Step<T, true>{start + k * lanes<T>, lanes<T>};
            };
            Vec<T> values[steps];
            LUCID_UNROLL
            for (int k = 0; k < steps; ++k) values[k] = f(at(k));
            LUCID_UNROLL
            for (int k = 0; k < steps; ++k) use(at(k), values[k]);
        }
    }
    vector_loop<T>(count, [&](auto at) { use(moved(at, start), f(moved(at, start))); });
    return sum;
}

// `length` consecutive elements. Its reductions give one number, repeated in every lane.
template <class T>
struct Row {
    Index start, length;

    template <class F>
    LUCID_INLINE void each(F f) const {
        vector_loop<T>(length, [&, start = start](auto at) { f(moved(at, start)); });
    }
    template <class F>
    LUCID_INLINE double total(F f) const {
        constexpr Index block = terms_per_block * lanes<T>;
        double sum = 0;
        for (Index done = 0; done < length; done += block) {
            Vec<T> partial = {};
            Row{start + done, std::min(block, length - done)}.each(
                [&](auto at) { partial += at.keep(f(at)); });
            sum += reduce_sum(partial);
        }
        return sum;
    }
    template <class F>
    LUCID_INLINE Vec<T> sum(F f) const {
        return splat(T(total(f)));
    }
    // The sum of a costly f, whose values also go to `out` unless that is nullptr.
    template <class Out, class F>
    LUCID_INLINE Vec<T> compute(Out out, F f) const {
        constexpr Index block = terms_per_block * lanes<T>;
        if (length < 32 * lanes<T>) {  // not worth a call
            return this->sum([=](auto at) {
                const Vec<T> value = f(at);
                if constexpr (!std::is_null_pointer_v<Out>) at.store(out, value);
                return value;
            });
        }
        double sum = 0;
        for (Index done = 0; done < length; done += block)
            sum += reduce_sum(compute_run<T>(start + done, std::min(block, length - done), out, f));
        return splat(T(sum));
    }
    // Passes over NaN.
    LUCID_INLINE Vec<T> top(const T* x) const {
        Vec<T> best = splat(-infinity<T>), other = best;
        each([&](auto at) { best = max(at.load(x, -infinity<T>), std::exchange(other, best)); });
        best = max(best, other);
        return splat(reduce(best, [](Vec<T> a, Vec<T> b) { return max(a, b); }));
    }
};

// Up to one vector of neighbouring columns, `length` deep. Its reductions give a number a lane.
template <class T>
struct Columns {
    Index start, length, stride, count;

    template <class F>
    [[gnu::flatten]] LUCID_INLINE void each(F f) const {
        for (Index i = 0; i < length; ++i) f(Step<T, false>{start + i * stride, count});
    }
    template <class F>
    LUCID_INLINE Vec<T> sum(F f) const {
        constexpr Index block = 8 * terms_per_block;
        Vec<T> sum = {};
        for (Index done = 0; done < length; done += block) {
            Vec<T> partial = {};
            Columns{start + done * stride, std::min(block, length - done), stride, count}.each(
                [&](auto at) { partial += f(at); });
            sum += partial;
        }
        return sum;
    }
    template <class F>
    LUCID_INLINE Vec<T> compute(T* out, F f) const {
        return sum([=](auto at) {
            const Vec<T> value = f(at);
            return at.store(out, value), value;
        });
    }
    LUCID_INLINE Vec<T> top(const T* x) const {
        Vec<T> best = splat(-infinity<T>);
        each([&](auto at) { best = max(at.load(x), best); });
        return best;
    }
};

// Sets totals[0] to totals[width - 1] to the sums over rows [begin, end). add_row(i, partial) adds
// row i to `partial`, which is as wide.
template <class T, class AddRow>
void sum_columns(double* totals, Index width, Index begin, Index end, AddRow add_row) {
    const Scratch<T> partial(width);
    std::fill_n(totals, width, 0.0);
    for (Index first = begin; first < end; first += terms_per_block) {
        std::fill_n(partial.data(), width, T(0));
        for (Index i = first; i < std::min(end, first + terms_per_block); ++i) {
            add_row(i, partial.data());
        }
        for (Index j = 0; j < width; ++j) totals[j] += partial[j];
    }
}

// The same over all `rows`, on the thread pool.
template <class T>
void sum_columns_in_parallel(T* sums, Index width, Index rows, Index grain,
                             std::type_identity_t<Callback<Index, T*>> add_row) {
    const Chunks chunks(rows, grain, 2);
    const Scratch<double> totals(chunks.count * width);
    parallel_tasks(chunks.count, [&](Index k) {
        sum_columns<T>(&totals[k * width], width, chunks.begin(k), chunks.end(k), add_row);
    });
    for (Index k = 1; k < chunks.count; ++k) {
        for (Index j = 0; j < width; ++j) totals[j] += totals[k * width + j];
    }
    std::copy_n(totals.data(), width, sums);
}

// Whether an optional array is absent or a vector of this length.
template <class T>
bool absent_or_vector(const std::optional<In<T>>& vector, Index length) {
    return !vector || vector->shape == Dims{length};
}

// The contiguous elements of an optional array, or null.
template <class T>
const T* data_or_null(const std::optional<In<T>>& array) {
    return array ? contiguous(*array).data : nullptr;
}

}  // namespace lucid
