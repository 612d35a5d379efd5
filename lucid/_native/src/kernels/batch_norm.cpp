// The passes of batch and instance normalisation, over channels-last or C-ordered memory.
#include "core/bind.h"
#include "core/parallel.h"
#include "core/simd.h"
#include "kernels/convolution/images.h"

namespace lucid::conv {
namespace {

// Sums run in the elements' type over stretches that fit the level-1 cache, and in float64 between
// them.
constexpr Index elements_per_stretch = 1 << 12;

// A dense (N, C, *) as `sets` of samples that share their statistics, each of `count` values a
// channel. Long runs of one channel are read where they lie; all else is made channels-last.
struct Grouping {
    Index channels, area, sets, count;
    bool planar;
    Layout layout;

    Grouping(const Layout& x, bool per_sample)
        : channels(x.shape[1]),
          area(spatial(x.shape).product()),
          sets(per_sample ? x.shape[0] : 1),
          count(x.shape[0] / sets * area),
          planar(x.is_contiguous() && area >= 8),
          layout(planar ? Layout::c_order(x.shape) : channels_last(x.shape)) {}

    template <class T>
    const T* dense(const In<T>& x) const {
        require(x.shape == layout.shape, "the arrays differ in shape");
        return laid_out_like(x, layout).data;
    }
    template <class T>
    const T* coefficients(const In<T>& values) const {
        require(values.shape == Dims{sets, channels}, "coefficients must be (1, C) or (N, C)");
        return contiguous(values).data;
    }
};

// `length` values of each channel from `offset` on; of one channel, if planar. `slot` is the place
// of its first channel among the coefficients.
struct Stretch {
    Index offset, length, slot;
};

// Tasks take whole sets (planar: channels of sets), or one of `parts` of them if those are few.
struct Sweep {
    const Grouping& grouping;
    Index units, unit_width, parts;

    explicit Sweep(const Grouping& g)
        : grouping(g),
          units(g.planar ? g.sets * g.channels : g.sets),
          unit_width(g.planar ? 1 : g.channels),
          parts(ceil_div(Chunks(units * g.count, grain_for(unit_width)).count, units)) {}

    // Calls body(stretch, part).
    void run(Callback<const Stretch&, Index> body) const {
        const Grouping& g = grouping;
        const Index longest = std::max<Index>(elements_per_stretch / unit_width, 32);
        const Index grain = grain_for(g.count * unit_width / parts);
        parallel_for(units * parts, grain, [&](Index begin, Index end) {
            for (Index task = begin; task < end; ++task) {
                const Index unit = task / parts, part = task % parts;
                const Index stop = (part + 1) * g.count / parts;
                for (Index i = part * g.count / parts, length; i < stop; i += length) {
                    length = std::min(longest, stop - i);
                    Index offset = (unit * g.count + i) * g.channels;
                    if (g.planar) {
                        length = std::min(length, g.area - i % g.area);
                        offset = (i / g.area * g.channels + unit) * g.area + i % g.area;
                    }
                    body({offset, length, unit * unit_width}, part);
                }
            }
        });
    }
};

template <class T>
struct Pair {
    Vec<T> first = {}, second = {};

    void operator+=(const Pair& other) { first += other.first, second += other.second; }
};

// Sums term(i) for i below `count`, in two chains so that neither waits for its last addition.
template <class T, class Term>
LUCID_INLINE Pair<T> sum_pairs(Index count, Term term) {
    Pair<T> even, odd;
    Index i = 0;
    for (; i + 1 < count; i += 2) even += term(i), odd += term(i + 1);
    if (i < count) even += term(i);
    even += odd;
    return even;
}

// Sets first[c] and second[c] to the sums of term(values, x - centre[c]) over a stretch.
template <class T, class Term>
[[gnu::flatten]] void sum_stretch(const Grouping& g, Index length, const T* values, const T* x,
                                  const T* centre, T* first, T* second, Term term) {
    if (!g.planar) {
        const Index channels = g.channels;
        return vector_loop<T>(channels, [&](auto at) {
            const Vec<T> middle = at.load(centre);
            const Pair<T> sums = sum_pairs<T>(length, [&](Index i) {
                // The processor's own prefetching stops while a stretch is read a second time.
                prefetch(values, (i + length) * channels + at.index);
                prefetch(x, (i + length) * channels + at.index);
                return term(at.load(values + i * channels), at.load(x + i * channels) - middle);
            });
            at.store(first, sums.first);
            at.store(second, sums.second);
        });
    }
    const T middle = *centre;
    const Index tail = length % lanes<T>, whole = length - tail;
    Pair<T> sums = sum_pairs<T>(whole / lanes<T>, [&](Index i) {
        return term(load(values + i * lanes<T>), load(x + i * lanes<T>) - middle);
    });
    const Step<T, false> rest = {whole, tail};
    if (tail) sums += term(rest.load(values), rest.keep(rest.load(x) - middle));
    *first = reduce_sum(sums.first);
    *second = reduce_sum(sums.second);
}

// Two float64 totals for each coefficient and each part of a sweep.
class Totals {
  public:
    explicit Totals(const Sweep& sweep)
        : parts_(sweep.parts),
          pitch_(round_up(sweep.units * sweep.unit_width, 8)),
          data_(zeros<double>({2 * parts_, pitch_}).data) {}

    double* row(int which, Index part) const { return data_ + (2 * part + which) * pitch_; }
    double sum(int which, Index slot) const {
        double total = 0;
        for (Index part = 0; part < parts_; ++part) total += row(which, part)[slot];
        return total;
    }

  private:
    Index parts_, pitch_;
    double* data_;
};

// Each stretch is centred on its own mean, so that a mean far from zero costs no accuracy. Its
// sums are then moved, in float64, to a centre that all share, which `mean` holds at first.
// Returns whether that was so far from a mean that digits cancelled.
template <class T>
bool moments_about(const Grouping& g, const T* data, Array<T> mean, Array<T> variance) {
    const Sweep sweep(g);
    const Totals totals(sweep);
    const T* const origin = mean.data;
    const auto powers = [](Vec<T>, Vec<T> centred) { return Pair<T>{centred, centred * centred}; };
    sweep.run([&](const Stretch& stretch, Index part) {
        const auto [offset, length, slot] = stretch;
        const Index width = sweep.unit_width;
        const Scratch<T> scratch(3 * width);
        T *centre = &scratch[0], *sums = &scratch[width], *squares = &scratch[2 * width];
        const T* from = data + offset;
        sum_stretch(g, length, from, from, origin + slot, sums, squares, powers);
        for (Index c = 0; c < width; ++c) {
            centre[c] = origin[slot + c] + (std::isfinite(sums[c]) ? sums[c] / T(length) : 0);
        }
        sum_stretch(g, length, from, from, centre, sums, squares, powers);
        double *first = totals.row(0, part) + slot, *second = totals.row(1, part) + slot;
        for (Index c = 0; c < width; ++c) {
            const double shift = double(centre[c]) - origin[slot + c], n = double(length);
            first[c] += sums[c] + n * shift;
            second[c] += squares[c] + shift * (2.0 * sums[c] + n * shift);
        }
    });
    bool cancelled = false;
    for (Index slot = 0; slot < mean.size(); ++slot) {
        const double shift = totals.sum(0, slot) / double(g.count);
        const double spread = totals.sum(1, slot) / double(g.count) - shift * shift;
        variance.data[slot] = spread < 0 ? T(0) : T(spread);
        cancelled |= shift * shift > 8 * spread;
        mean.data[slot] = T(origin[slot] + shift);
    }
    return cancelled;
}

template <class T>
Result channel_moments(In<T> x, bool per_sample) {
    if (x.ndim() < 2 || x.size() == 0) return decline;
    const Grouping g(x, per_sample);
    const T* const data = g.dense(x);
    const auto mean = empty<T>({g.sets, g.channels}), variance = empty<T>(mean.shape);
    T* const origin = mean.data;
    for_each_point({1, 1, g.sets, g.channels}, [&](const Point& at) {
        const Index first = at[2] * g.layout.strides[0] + at[3] * g.layout.strides[1];
        origin[at[2] * g.channels + at[3]] = std::isfinite(data[first]) ? data[first] : 0;
    });

    // float64 has no digits to spare, so it starts again from the mean if that was far away.
    // Nor has it range to spare, so what has overflowed is left to the twin.
    const bool cancelled = moments_about(g, data, mean, variance);
    if constexpr (sizeof(T) == 8) {
        const auto is_finite = [](T value) { return std::isfinite(value); };
        if (!std::all_of(variance.data, variance.data + variance.size(), is_finite)) return decline;
        if (cancelled) moments_about(g, data, mean, variance);
    }
    return {mean, variance};
}

bool fits(const Layout& x, const Layout& mean) {
    return x.ndim() >= 2 && x.size() > 0 && mean.ndim() == 2;
}

template <class T>
std::array<Array<T>, 2> sums_of(In<T> grad, In<T> x, In<T> mean) {
    const Grouping g(x, mean.shape[0] != 1);
    const Sweep sweep(g);
    const Totals totals(sweep);
    const T *values = g.dense(grad), *data = g.dense(x), *centre = g.coefficients(mean);

    sweep.run([&](const Stretch& stretch, Index part) {
        const auto [offset, length, slot] = stretch;
        const Index width = sweep.unit_width;
        const Scratch<T> sums(2 * width);
        sum_stretch(g, length, values + offset, data + offset, centre + slot, &sums[0],
                    &sums[width],
                    [](Vec<T> value, Vec<T> centred) { return Pair<T>{value, value * centred}; });
        double *first = totals.row(0, part) + slot, *second = totals.row(1, part) + slot;
        for (Index c = 0; c < width; ++c) first[c] += sums[c], second[c] += sums[width + c];
    });
    const auto plain = empty<T>(mean.shape), centred = empty<T>(mean.shape);
    for (Index slot = 0; slot < mean.size(); ++slot) {
        plain.data[slot] = T(totals.sum(0, slot));
        centred.data[slot] = T(totals.sum(1, slot));
    }
    return {plain, centred};
}

template <class T>
using Optional = std::optional<In<T>>;

template <class T>
Array<T> affine(In<T> x, In<T> mean, In<T> scale, In<T> shift, Optional<T> other = none,
                Optional<T> other_scale = none) {
    const Grouping g(x, mean.shape[0] != 1);
    const Array<T> out = {empty<T>(x.shape).data, g.layout};
    const bool two = other && other_scale;
    const T *data = g.dense(x), *extra = two ? g.dense(*other) : data;
    const std::array<const T*, 4> rows = {g.coefficients(mean), g.coefficients(scale),
                                          g.coefficients(shift),
                                          g.coefficients(two ? *other_scale : scale)};

    Sweep(g).run([&](const Stretch& stretch, Index) {
        const auto apply = [two, data, extra, to = out.data](auto at, Index offset,
                                                             auto coefficient) {
            Vec<T> y = (at.load(data + offset) - coefficient(0)) * coefficient(1) + coefficient(2);
            if (two) y += at.load(extra + offset) * coefficient(3);
            at.store(to + offset, y);
        };
        const Index start = stretch.offset, channels = g.channels;
        const T* const own[] = {rows[0] + stretch.slot, rows[1] + stretch.slot,
                                rows[2] + stretch.slot, rows[3] + stretch.slot};
        if (g.planar) {
            const T values[] = {*own[0], *own[1], *own[2], *own[3]};
            return vector_loop<T>(stretch.length, [&](auto at) {
                apply(at, start, [&](int i) { return values[i]; });
            });
        }
        for (Index p = start, end = p + stretch.length * channels; p < end; p += channels) {
            vector_loop<T>(channels,
                           [&](auto at) { apply(at, p, [&](int i) { return at.load(own[i]); }); });
        }
    });
    return out;
}

template <class T>
Result channel_sums(In<T> grad, In<T> x, In<T> mean) {
    if (!fits(x, mean)) return decline;
    const auto sums = sums_of<T>(grad, x, mean);
    return {sums[0], sums[1]};
}

template <class T>
Result channel_affine(In<T> x, In<T> mean, In<T> scale, In<T> shift, Optional<T> other,
                      Optional<T> other_scale) {
    if (!fits(x, mean)) return decline;
    return affine<T>(x, mean, scale, shift, other, other_scale);
}

template <class T>
struct Scales {
    Array<T> inverse_std, scale;

    // None if the shapes differ, or if the twin must work in float64.
    static std::optional<Scales> of(const Layout& x, const Layout& mean, In<T> variance,
                                    const Optional<T>& weight, T eps, bool own_statistics) {
        if (!fits(x, mean) || variance.shape != mean.shape) return none;
        const Index channels = mean.shape[1];
        if (weight && weight->shape != Dims{channels}) return none;
        const Scales scales = {empty<T>(mean.shape), empty<T>(mean.shape)};
        const T *v = contiguous(variance).data, *w = weight ? contiguous(*weight).data : nullptr;
        for (Index row = 0, i = 0; row < mean.shape[0]; ++row) {
            for (Index c = 0; c < channels; ++c, ++i) {
                if (own_statistics && !(v[i] < 1e24f)) return none;
                const T inverse = scales.inverse_std.data[i] = 1 / std::sqrt(v[i] + eps);
                scales.scale.data[i] = w ? inverse * w[c] : inverse;
            }
        }
        return scales;
    }
};

template <class T>
Result batch_norm(In<T> x, In<T> mean, In<T> variance, Optional<T> weight, Optional<T> bias, T eps,
                  bool own_statistics) {
    const auto scales = Scales<T>::of(x, mean, variance, weight, eps, own_statistics);
    if (!scales || (bias && bias->shape != Dims{mean.shape[1]})) return decline;
    if (!bias) bias = zeros<T>({mean.shape[1]});
    return affine<T>(x, mean, scales->scale, bias->broadcast_to(mean.shape));
}

template <class T>
Result batch_norm_backward(In<T> grad, In<T> x, In<T> mean, In<T> variance, Optional<T> weight,
                           T eps, bool own_statistics, bool needs_x, bool needs_sums) {
    const auto scales = Scales<T>::of(x, mean, variance, weight, eps, own_statistics);
    if (!scales) return decline;
    const Index channels = mean.shape[1];
    const auto slope = zeros<T>(mean.shape), shift = zeros<T>(mean.shape);
    std::optional<Array<T>> grad_x, grad_weight, grad_bias;
    if (own_statistics || needs_sums) {
        require(grad.shape == x.shape, "the arrays differ in shape");
        if (own_statistics && needs_x) grad = laid_out_like(grad, Grouping(x, false).layout);
        const auto [plain, centred] = sums_of<T>(grad, x, mean);
        grad_weight = zeros<T>({channels}), grad_bias = zeros<T>({channels});
        const T portion = T(-double(mean.size()) / double(x.size()));
        for (Index row = 0, i = 0; row < mean.shape[0]; ++row) {
            for (Index c = 0; c < channels; ++c, ++i) {
                const T inverse = scales->inverse_std.data[i];
                const T normalised = centred.data[i] * inverse;
                const T share = scales->scale.data[i] * portion;
                grad_weight->data[c] += normalised, grad_bias->data[c] += plain.data[i];
                if (!own_statistics) continue;
                slope.data[i] = share * normalised * inverse, shift.data[i] = share * plain.data[i];
            }
        }
    }
    if (needs_x) {
        grad_x = own_statistics ? affine<T>(x, mean, slope, shift, grad, scales->scale)
                                : affine<T>(grad, shift, scales->scale, shift);
    }
    return {grad_x, grad_weight, grad_bias};
}

template <class T>
Result follow_statistic(In<T> running, In<T> rows, double fraction, double correction) {
    if (rows.ndim() != 2 || rows.size() == 0 || running.shape != Dims{rows.shape[1]})
        return decline;
    const T kept = T(1 - fraction), gain = T(fraction * correction / rows.shape[0]);
    const Array<T> out = empty<T>(running.shape);
    for (Index c = 0; c < out.size(); ++c) {
        T total = 0;
        for (Index row = 0; row < rows.shape[0]; ++row)
            total += rows.data[row * rows.strides[0] + c * rows.strides[1]];
        out.data[c] = running.data[c * running.strides[0]] * kept + total * gain;
    }
    return out;
}

LUCID_KERNEL(batch_norm, batch_norm<float>, batch_norm<double>);
LUCID_KERNEL(batch_norm_backward, batch_norm_backward<float>, batch_norm_backward<double>);
LUCID_KERNEL(follow_statistic, follow_statistic<float>, follow_statistic<double>);
LUCID_KERNEL(channel_moments, channel_moments<float>, channel_moments<double>);
LUCID_KERNEL(channel_sums, channel_sums<float>, channel_sums<double>);
LUCID_KERNEL(channel_affine, channel_affine<float>, channel_affine<double>);

}  // namespace
}  // namespace lucid::conv
