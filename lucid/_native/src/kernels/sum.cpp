// Sums over any axes. Short stretches are added in vectors, and their totals in double.
#include "core/kernel.h"
#include "core/walk.h"

namespace lucid {
namespace {

constexpr Index outputs_per_block = 1024;
// How many values go into one lane before it is added to a double.
constexpr Index stretch = 16;

template <class T>
double sum_run(const T* x, Index step, Index length) {
    double total = 0;
    if (step != 1 || length < 4) {
        for (Index i = 0; i < length; ++i) total += x[i * step];
        return total;
    }
    constexpr Index group = 4 * lanes<T>;
    for (Index first = 0; first < length; first += stretch * group) {
        const Index last = std::min(length, first + stretch * group);
        Vec<T> sums[4] = {};
        Index i = first;
        for (; i + group <= last; i += group) {
            LUCID_UNROLL
            for (int v = 0; v < 4; ++v) sums[v] += load(x + i + v * lanes<T>);
        }
        vector_loop<T>(last - i, [&](auto at) { sums[0] += at.load(x + i); });
        total += reduce_sum((sums[0] + sums[1]) + (sums[2] + sums[3]));
    }
    return total;
}

// Adds `rows` contiguous rows to `totals`, which has room for a whole last vector.
template <class T>
void add_rows(const T* x, Index row_step, Index rows, Index width, double* totals) {
    using Wide = Vec<double, lanes<T>>;
    for (Index first = 0; first < rows; first += stretch) {
        const Index last = std::min(rows, first + stretch);
        vector_loop<T>(width, [&](auto at) {
            Vec<T> sum = {};
            for (Index r = first; r < last; ++r) sum += at.load(x + r * row_step);
            Wide total;
            std::memcpy(&total, totals + at.index, sizeof total);
            total += __builtin_convertvector(sum, Wide);
            std::memcpy(totals + at.index, &total, sizeof total);
        });
    }
}

template <class T>
struct Summation {
    const T* data;
    Walk kept, summed;

    // Sets `totals` to outputs [begin, end), summed over terms [first, last).
    void run(Index begin, Index end, Index first, Index last, double* totals) const {
        std::fill_n(totals, end - begin + lanes<T>, 0.0);
        const Index output_step = kept.step(0), term_step = summed.step(0);
        kept.visit(begin, end, [&](const Index* output, Index width) {
            summed.visit(first, last, [&](const Index* term, Index length) {
                const T* x = data + *output + *term;
                if (output_step == 1 && width > 1)
                    return add_rows(x, term_step, length, width, totals);
                for (Index i = 0; i < width; ++i)
                    totals[i] += sum_run(x + i * output_step, term_step, length);
            });
            totals += width;
        });
    }

    // Threads share the outputs.
    void by_outputs(T* out) const {
        const Index terms = summed.size();
        parallel_for(kept.size(), grain_for(terms / 2), [&](Index begin, Index end) {
            double totals[outputs_per_block + lanes<T>];
            for (Index i = begin; i < end; i += outputs_per_block) {
                const Index count = std::min(outputs_per_block, end - i);
                run(i, i + count, 0, terms, totals);
                for (Index j = 0; j < count; ++j) out[i + j] = T(totals[j]);
            }
        });
    }

    // Threads share the terms.
    void by_terms(T* out) const {
        const Index outputs = kept.size(), room = round_up(outputs + lanes<T>, 16);
        const Chunks chunks(summed.size(), grain_for(outputs / 2), 2);
        const Scratch<double> parts(chunks.count * room);
        parallel_tasks(chunks.count, [&](Index c) {
            run(0, outputs, chunks.begin(c), chunks.end(c), &parts[c * room]);
        });
        for (Index j = 0; j < outputs; ++j) {
            double total = 0;
            for (Index c = 0; c < chunks.count; ++c) total += parts[c * room + j];
            out[j] = T(total);
        }
    }
};

// Bit d is set if axis d is summed. Nothing if an axis is out of range or repeated.
std::optional<unsigned> axis_bits(const std::optional<Dims>& axes, int ndim) {
    if (!axes) return ~0u;
    unsigned bits = 0;
    for (Index axis : *axes) {
        if (axis < -ndim || axis >= ndim) return none;
        const unsigned bit = 1u << (axis < 0 ? axis + ndim : axis);
        if (bits & bit) return none;
        bits |= bit;
    }
    return bits;
}

void append(Layout& layout, Index length, Index stride) {
    layout.shape.push_back(length);
    layout.strides.push_back(stride);
}

template <class T>
Result sum_over_axes(In<T> x, std::optional<Dims> axes, bool keepdims) {
    const auto bits = axis_bits(axes, x.ndim());
    if (!bits) return decline;
    Layout kept, summed;
    for (int d = 0; d < x.ndim(); ++d) {
        const bool is_summed = *bits >> d & 1;
        if (is_summed) append(summed, x.shape[d], x.strides[d]);
        if (!is_summed || keepdims) append(kept, is_summed ? 1 : x.shape[d], x.strides[d]);
    }
    if (x.size() == 0) return zeros<T>(kept.shape);
    const Array<T> out = empty_like<T>(kept);
    const Summation<T> summation = {x.data, {kept}, {summed}};
    // Each thread should read memory of its own, so they share whichever is outermost.
    const Index outputs = out.size();
    const bool terms_outermost =
        std::abs(summation.summed.strides[0][0]) > std::abs(summation.kept.strides[0][0]);
    const bool few_outputs = outputs < thread_count() || (terms_outermost && outputs <= 4096);
    few_outputs ? summation.by_terms(out.data) : summation.by_outputs(out.data);
    return out;
}

template <class T>
Result sum_over_axis(In<T> x, Index axis, bool keepdims) {
    return sum_over_axes(x, Dims{axis}, keepdims);
}

LUCID_KERNEL(sum_over, sum_over_axes<float>, sum_over_axis<float>, sum_over_axes<double>,
             sum_over_axis<double>);

}  // namespace
}  // namespace lucid
