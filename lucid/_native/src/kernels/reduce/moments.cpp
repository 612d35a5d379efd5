// Norms and variances over any axes. All arithmetic is in double, which holds any float32's square.
#include "kernels/reduce/axes.h"

namespace lucid {
namespace {

template <class T>
LUCID_INLINE Doubles load_wide(const T* x) {
    Vec<T, lanes<double>> values;
    std::memcpy(&values, x, sizeof values);
    return convert<double>(values);
}

// For some outputs, the sums of the distances of their terms from a centre, and of their squares.
struct Sums {
    double *plain, *squares;
};

template <class T>
void add_run(const T* x, Index step, Index length, double centre, double& plain, double& squares) {
    constexpr Index width = lanes<double>;
    Index i = 0;
    if (step == 1 && length >= 4 * width) {
        Doubles first[4] = {}, second[4] = {};
        for (; i + 4 * width <= length; i += 4 * width) {
            LUCID_UNROLL
            for (int v = 0; v < 4; ++v) {
                const Doubles d = load_wide(x + i + v * width) - centre;
                first[v] += d, second[v] += d * d;
            }
        }
        plain += reduce_sum((first[0] + first[1]) + (first[2] + first[3]));
        squares += reduce_sum((second[0] + second[1]) + (second[2] + second[3]));
    }
    double first = 0, second = 0;
    for (; i < length; ++i) {
        const double d = x[i * step] - centre;
        first += d, second += d * d;
    }
    plain += first, squares += second;
}

// Adds x[i * output_step + k * term_step] to output i, for i below `width` and k below `terms`.
template <class T>
void add_block(const T* x, Index output_step, Index width, Index term_step, Index terms,
               const double* centres, Sums sums) {
    const Index whole = output_step == 1 ? width - width % lanes<double> : 0;
    for (Index first = 0; whole && first < terms; first += 8) {
        for (Index i = 0; i < whole; i += lanes<double>) {
            Doubles plain = {}, squares = {};
            for (Index k = first; k < std::min(terms, first + 8); ++k) {
                const Doubles d = load_wide(x + i + k * term_step) - load(centres + i);
                plain += d, squares += d * d;
            }
            store(sums.plain + i, load(sums.plain + i) + plain);
            store(sums.squares + i, load(sums.squares + i) + squares);
        }
    }
    for (Index i = whole; i < width; ++i) {
        add_run(x + i * output_step, term_step, terms, centres[i], sums.plain[i], sums.squares[i]);
    }
}

template <class T>
struct Moments {
    const T* data;
    Walk kept, reduced;
    bool centred;  // on the mean, rather than on zero

    Moments(const T* data, const Split& split, bool centred)
        : data(data), kept{split.kept}, reduced{split.reduced}, centred(centred) {}

    // Calls finish(output, sum, sum of squares).
    void run(Callback<Index, double, double> finish) const {
        if (threads_share_terms(kept, reduced)) return run(0, kept.size(), true, finish);
        parallel_for(kept.size(), grain_for(reduced.size()), [&](Index begin, Index end) {
            for (Index i = begin; i < end; i += outputs_per_block) {
                run(i, std::min(end, i + outputs_per_block), false, finish);
            }
        });
    }

    void run(Index begin, Index end, bool threaded, Callback<Index, double, double> finish) const {
        const Index count = end - begin, terms = reduced.size(), room = round_up(count, 8);
        const Chunks chunks(terms, threaded ? grain_for(count) : terms, 2);
        const Scratch<double> centres(count), parts(2 * room * chunks.count);
        const Sums all = {parts.data(), parts.data() + room};
        // About the first term, equal terms give exactly 0. Doubles need a second, central pass.
        double* centre = centres.data();
        kept.visit(begin, end, [&](const Index* output, Index width) {
            for (Index i = 0; i < width; ++i)
                *centre++ = centred ? data[*output + i * kept.step(0)] : 0;
        });
        for (int passes = centred && sizeof(T) == 8 ? 2 : 1; passes--;) {
            parallel_tasks(chunks.count, [&](Index c) {
                std::fill_n(&parts[2 * room * c], 2 * room, 0.0);
                Index done = 0;
                kept.visit(begin, end, [&](const Index* output, Index width) {
                    double* const plain = &parts[2 * room * c + done];
                    reduced.visit(
                        chunks.begin(c), chunks.end(c), [&](const Index* term, Index length) {
                            add_block(data + *output + *term, kept.step(0), width, reduced.step(0),
                                      length, &centres[done], {plain, plain + room});
                        });
                    done += width;
                });
            });
            for (Index c = 1; c < chunks.count; ++c) {
                for (Index i = 0; i < 2 * room; ++i) parts[i] += parts[2 * room * c + i];
            }
            for (Index i = 0; passes && i < count; ++i) centres[i] += all.plain[i] / double(terms);
        }
        for (Index i = 0; i < count; ++i) {
            const double excess = centred ? all.plain[i] * (all.plain[i] / double(terms)) : 0;
            finish(begin + i, all.plain[i], std::max(all.squares[i] - excess, 0.0));
        }
    }
};

template <class T>
Result squares_over(In<T> x, Axes axes, bool keepdims, bool centred, double divisor, bool root) {
    const auto split = Split::of(x, axes, keepdims);
    if (!split) return decline;
    const Array<T> out = empty_like<T>(split->kept);
    Moments<T>(x.data, *split, centred).run([&](Index i, double, double squares) {
        out.data[i] = T(root ? std::sqrt(squares / divisor) : squares / divisor);
    });
    // The square of a double may be out of range.
    const auto is_safe = [root](T value) {
        return value > (root ? 1e-140 : 1e-280) && value < infinity<T>;
    };
    if (sizeof(T) == 8 && !std::all_of(out.data, out.data + out.size(), is_safe)) return decline;
    return out;
}

LUCID_KERNEL(squares_over, squares_over<float>, squares_over<double>);

}  // namespace

void sum_in_double(float* out, const float* x, const Split& split, double divisor) {
    Moments<float>(x, split, false).run([&](Index i, double sum, double) {
        out[i] = float(sum / divisor);
    });
}

}  // namespace lucid
