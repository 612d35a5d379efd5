// The passes of batch and instance normalisation, over channels-last or C-ordered memory.
#include "core/bind.h"
#include "core/parallel.h"
#include "core/simd.h"
#include "kernels/convolution/images.h"

namespace lucid::conv {
namespace {

// Sums run in float32 over stretches that fit the level-1 cache, and in float64 between them.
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

    const float* dense(const In<float>& x) const {
        require(x.shape == layout.shape, "the arrays differ in shape");
        return laid_out_like(x, layout).data;
    }
    const float* coefficients(const In<float>& values) const {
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

struct Pair {
    Vec<float> first = {}, second = {};

    void operator+=(const Pair& other) { first += other.first, second += other.second; }
};

// Sums term(i) for i below `count`, in two chains so that neither waits for its last addition.
template <class Term>
LUCID_INLINE Pair sum_pairs(Index count, Term term) {
    Pair even, odd;
    Index i = 0;
    for (; i + 1 < count; i += 2) even += term(i), odd += term(i + 1);
    if (i < count) even += term(i);
    even += odd;
    return even;
}

// Sets first[c] and second[c] to the sums of term(values, x - centre[c]) over a stretch.
template <class Term>
[[gnu::flatten]] void sum_stretch(const Grouping& g, Index length, const float* values,
                                  const float* x, const float* centre, float* first, float* second,
                                  Term term) {
    if (!g.planar) {
        const Index channels = g.channels;
        return vector_loop<float>(channels, [&](auto at) {
            const Vec<float> middle = at.load(centre);
            const Pair sums = sum_pairs(length, [&](Index i) {
                // The processor's own prefetching stops while a stretch is read a second time.
                prefetch(values, (i + length) * channels + at.index);
                prefetch(x, (i + length) * channels + at.index);
                return term(at.load(values + i * channels), at.load(x + i * channels) - middle);
            });
            at.store(first, sums.first);
            at.store(second, sums.second);
        });
    }
    const float middle = *centre;
    const Index tail = length % lanes<float>, whole = length - tail;
    Pair sums = sum_pairs(whole / lanes<float>, [&](Index i) {
        return term(load(values + i * lanes<float>), load(x + i * lanes<float>) - middle);
    });
    const Step<float, false> rest = {whole, tail};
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
// sums are then moved, in float64, to a centre that all share: the channel's first value.
Result channel_moments(In<float> x, bool per_sample) {
    if (x.ndim() < 2 || x.size() == 0) return decline;
    const Grouping g(x, per_sample);
    const Sweep sweep(g);
    const Totals totals(sweep);
    const float* const data = g.dense(x);
    const auto mean = empty<float>({g.sets, g.channels}), variance = empty<float>(mean.shape);
    float* const origin = mean.data;
    for_each_point({1, 1, g.sets, g.channels}, [&](const Point& at) {
        const Index first = at[2] * g.layout.strides[0] + at[3] * g.layout.strides[1];
        origin[at[2] * g.channels + at[3]] = std::isfinite(data[first]) ? data[first] : 0;
    });

    const auto powers = [](Vec<float>, Vec<float> centred) {
        return Pair{centred, centred * centred};
    };
    sweep.run([&](const Stretch& stretch, Index part) {
        const auto [offset, length, slot] = stretch;
        const Index width = sweep.unit_width;
        const Scratch<float> scratch(3 * width);
        float *centre = &scratch[0], *sums = &scratch[width], *squares = &scratch[2 * width];
        const float* from = data + offset;
        sum_stretch(g, length, from, from, origin + slot, sums, squares, powers);
        for (Index c = 0; c < width; ++c) {
            centre[c] = origin[slot + c] + (std::isfinite(sums[c]) ? sums[c] / float(length) : 0);
        }
        sum_stretch(g, length, from, from, centre, sums, squares, powers);
        double *first = totals.row(0, part) + slot, *second = totals.row(1, part) + slot;
        for (Index c = 0; c < width; ++c) {
            const double shift = double(centre[c]) - origin[slot + c], n = double(length);
            first[c] += sums[c] + n * shift;
            second[c] += squares[c] + shift * (2.0 * sums[c] + n * shift);
        }
    });
    for (Index slot = 0; slot < mean.size(); ++slot) {
        const double shift = totals.sum(0, slot) / double(g.count);
        const double spread = totals.sum(1, slot) / double(g.count) - shift * shift;
        variance.data[slot] = spread < 0 ? 0.0f : float(spread);
        mean.data[slot] = float(origin[slot] + shift);
    }
    return {mean, variance};
}

bool fits(const Layout& x, const Layout& mean) {
    return x.ndim() >= 2 && x.size() > 0 && mean.ndim() == 2;
}

std::array<Array<float>, 2> sums_of(In<float> grad, In<float> x, In<float> mean) {
    const Grouping g(x, mean.shape[0] != 1);
    const Sweep sweep(g);
    const Totals totals(sweep);
    const float *values = g.dense(grad), *data = g.dense(x), *centre = g.coefficients(mean);

    sweep.run([&](const Stretch& stretch, Index part) {
        const auto [offset, length, slot] = stretch;
        const Index width = sweep.unit_width;
        const Scratch<float> sums(2 * width);
        sum_stretch(
            g, length, values + offset, data + offset, centre + slot, &sums[0], &sums[width],
            [](Vec<float> value, Vec<float> centred) { return Pair{value, value * centred}; });
        double *first = totals.row(0, part) + slot, *second = totals.row(1, part) + slot;
        for (Index c = 0; c < width; ++c) first[c] += sums[c], second[c] += sums[width + c];
    });
    const auto plain = empty<float>(mean.shape), centred = empty<float>(mean.shape);
    for (Index slot = 0; slot < mean.size(); ++slot) {
        plain.data[slot] = float(totals.sum(0, slot));
        centred.data[slot] = float(totals.sum(1, slot));
    }
    return {plain, centred};
}

using Optional = std::optional<In<float>>;

Array<float> affine(In<float> x, In<float> mean, In<float> scale, In<float> shift,
                    Optional other = none, Optional other_scale = none) {
    const Grouping g(x, mean.shape[0] != 1);
    const Array<float> out = {empty<float>(x.shape).data, g.layout};
    const bool two = other && other_scale;
    const float *data = g.dense(x), *extra = two ? g.dense(*other) : data;
    const std::array<const float*, 4> rows = {g.coefficients(mean), g.coefficients(scale),
                                              g.coefficients(shift),
                                              g.coefficients(two ? *other_scale : scale)};

    Sweep(g).run([&](const Stretch& stretch, Index) {
        const auto apply = [two, data, extra, to = out.data](auto at, Index offset,
                                                             auto coefficient) {
            Vec<float> y =
                (at.load(data + offset) - coefficient(0)) * coefficient(1) + coefficient(2);
            if (two) y += at.load(extra + offset) * coefficient(3);
            at.store(to + offset, y);
        };
        const Index start = stretch.offset, channels = g.channels;
        const float* const own[] = {rows[0] + stretch.slot, rows[1] + stretch.slot,
                                    rows[2] + stretch.slot, rows[3] + stretch.slot};
        if (g.planar) {
            const float values[] = {*own[0], *own[1], *own[2], *own[3]};
            return vector_loop<float>(stretch.length, [&](auto at) {
                apply(at, start, [&](int i) { return values[i]; });
            });
        }
        for (Index p = start, end = p + stretch.length * channels; p < end; p += channels) {
            vector_loop<float>(
                channels, [&](auto at) { apply(at, p, [&](int i) { return at.load(own[i]); }); });
        }
    });
    return out;
}

Result channel_sums(In<float> grad, In<float> x, In<float> mean) {
    if (!fits(x, mean)) return decline;
    const auto sums = sums_of(grad, x, mean);
    return {sums[0], sums[1]};
}

Result channel_affine(In<float> x, In<float> mean, In<float> scale, In<float> shift, Optional other,
                      Optional other_scale) {
    if (!fits(x, mean)) return decline;
    return affine(x, mean, scale, shift, other, other_scale);
}

struct Scales {
    Array<float> inverse_std, scale;

    // None if the shapes differ, or if the twin must work in float64.
    static std::optional<Scales> of(const Layout& x, const Layout& mean, In<float> variance,
                                    const Optional& weight, float eps, bool own_statistics) {
        if (!fits(x, mean) || variance.shape != mean.shape) return none;
        const Index channels = mean.shape[1];
        if (weight && weight->shape != Dims{channels}) return none;
        const Scales scales = {empty<float>(mean.shape), empty<float>(mean.shape)};
        const float *v = contiguous(variance).data,
                    *w = weight ? contiguous(*weight).data : nullptr;
        for (Index row = 0, i = 0; row < mean.shape[0]; ++row) {
            for (Index c = 0; c < channels; ++c, ++i) {
                if (own_statistics && !(v[i] < 1e24f)) return none;
                const float inverse = scales.inverse_std.data[i] = 1 / std::sqrt(v[i] + eps);
                scales.scale.data[i] = w ? inverse * w[c] : inverse;
            }
        }
        return scales;
    }
};

Result batch_norm(In<float> x, In<float> mean, In<float> variance, Optional weight, Optional bias,
                  float eps, bool own_statistics) {
    const auto scales = Scales::of(x, mean, variance, weight, eps, own_statistics);
    if (!scales || (bias && bias->shape != Dims{mean.shape[1]})) return decline;
    if (!bias) bias = zeros<float>({mean.shape[1]});
    return affine(x, mean, scales->scale, bias->broadcast_to(mean.shape));
}

Result batch_norm_backward(In<float> grad, In<float> x, In<float> mean, In<float> variance,
                           Optional weight, float eps, bool own_statistics, bool needs_x,
                           bool needs_sums) {
    const auto scales = Scales::of(x, mean, variance, weight, eps, own_statistics);
    if (!scales) return decline;
    const Index channels = mean.shape[1];
    const auto slope = zeros<float>(mean.shape), shift = zeros<float>(mean.shape);
    std::optional<Array<float>> grad_x, grad_weight, grad_bias;
    if (own_statistics || needs_sums) {
        require(grad.shape == x.shape, "the arrays differ in shape");
        if (own_statistics && needs_x) grad = laid_out_like(grad, Grouping(x, false).layout);
        const auto [plain, centred] = sums_of(grad, x, mean);
        grad_weight = zeros<float>({channels}), grad_bias = zeros<float>({channels});
        const float portion = float(-double(mean.size()) / double(x.size()));
        for (Index row = 0, i = 0; row < mean.shape[0]; ++row) {
            for (Index c = 0; c < channels; ++c, ++i) {
                const float inverse = scales->inverse_std.data[i];
                const float normalised = centred.data[i] * inverse;
                const float share = scales->scale.data[i] * portion;
                grad_weight->data[c] += normalised, grad_bias->data[c] += plain.data[i];
                if (!own_statistics) continue;
                slope.data[i] = share * normalised * inverse, shift.data[i] = share * plain.data[i];
            }
        }
    }
    if (needs_x) {
        grad_x = own_statistics ? affine(x, mean, slope, shift, grad, scales->scale)
                                : affine(grad, shift, scales->scale, shift);
    }
    return {grad_x, grad_weight, grad_bias};
}

Result follow_statistic(In<float> running, In<float> rows, double fraction, double correction) {
    if (rows.ndim() != 2 || rows.size() == 0 || running.shape != Dims{rows.shape[1]})
        return decline;
    const float kept = float(1 - fraction), gain = float(fraction * correction / rows.shape[0]);
    const Array<float> out = empty<float>(running.shape);
    for (Index c = 0; c < out.size(); ++c) {
        float total = 0;
        for (Index row = 0; row < rows.shape[0]; ++row)
            total += rows.data[row * rows.strides[0] + c * rows.strides[1]];
        out.data[c] = running.data[c * running.strides[0]] * kept + total * gain;
    }
    return out;
}

LUCID_KERNEL(batch_norm, batch_norm);
LUCID_KERNEL(batch_norm_backward, batch_norm_backward);
LUCID_KERNEL(follow_statistic, follow_statistic);
LUCID_KERNEL(channel_moments, channel_moments);
LUCID_KERNEL(channel_sums, channel_sums);
LUCID_KERNEL(channel_affine, channel_affine);

}  // namespace
}  // namespace lucid::conv
