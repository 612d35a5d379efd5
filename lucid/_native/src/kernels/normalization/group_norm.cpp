// Group normalization of (N, C, S), with either S or C innermost in memory.
//
// The work is cut into slabs of whole groups. A slab calls f(at, of) for all its elements, where
// of(values) gives the entries of a per-channel array that belong to the elements at `at`.
#include "kernels/normalization/statistics.h"

namespace lucid {
namespace {

// One group, a channel after another.
template <class T>
struct Planes {
    Index start, channels, size;

    template <class F>
    void each(F f) const {
        for (Index c = 0; c < channels; ++c) {
            const auto of = [c](const T* values) { return splat(values[c]); };
            Row<T>{start + c * size, size}.each([=](auto at) { f(at, of); });
        }
    }
    template <class F>
    void sum_each_channel(double* totals, F f) const {
        for (Index c = 0; c < channels; ++c) {
            const auto of = [c](const T* values) { return splat(values[c]); };
            totals[c] = Row<T>{start + c * size, size}.total([=](auto at) { return f(at, of); });
        }
    }
};

// One sample, a position after another.
template <class T>
struct Pixels {
    Index start, channels, size;

    template <class F>
    void each(F f) const {
        for (Index s = 0; s < size; ++s) {
            vector_loop<T>(channels, [=, offset = start + s * channels](auto at) {
                f(moved(at, offset), [at](const T* values) { return at.load(values); });
            });
        }
    }
    template <class F>
    void sum_each_channel(double* totals, F f) const {
        sum_columns<T>(totals, channels, 0, size, [&](Index s, T* sums) {
            vector_loop<T>(channels, [=, offset = start + s * channels](auto at) {
                const auto of = [at](const T* values) { return at.load(values); };
                at.store(sums, at.load(sums) + f(moved(at, offset), of));
            });
        });
    }
};

template <class T>
struct Groups {
    Layout layout;  // dense, and shared by the input, the output and their gradients
    Index batch, channels, size, count, members;
    bool channels_last;

    static bool fits(const Layout& x, Index count) {
        return x.ndim() == 3 && x.size() > 0 && count > 0 && x.shape[1] % count == 0;
    }

    Groups(const Layout& x, Index count)
        : batch(x.shape[0]),
          channels(x.shape[1]),
          size(x.shape[2]),
          count(count),
          members(channels / count),
          channels_last(channels > 1 && x.permuted({0, 2, 1}).is_contiguous()) {
        layout = channels_last ? x.compacted() : Layout::c_order(x.shape);
    }

    // Calls body(slab, first), where `first` counts channels from the start of the batch.
    template <class Body>
    void for_each_slab(Body body) const {
        const Index wide = channels_last ? channels : members;
        parallel_for(batch * channels / wide, grain_for(wide * size), [&](Index begin, Index end) {
            for (Index first = begin * wide; first < end * wide; first += wide) {
                channels_last ? body(Pixels<T>{first * size, wide, size}, first)
                              : body(Planes<T>{first * size, wide, size}, first);
            }
        });
    }

    // Sets each of `wide` channels to the mean over its group's elements, given term(channel),
    // which sums their distances from `origin` if there is one.
    template <class Term>
    void average(T* means, Index wide, Term term, const T* origin = nullptr) const {
        for (Index first = 0; first < wide; first += members) {
            double total = 0;
            for (Index c = first; c < first + members; ++c) total += term(c);
            const double mean = total / double(members * size);
            std::fill_n(means + first, members, T(origin ? origin[first] + mean : mean));
        }
    }
};

template <class T>
Result group_norm(In<T> input, std::optional<In<T>> weight, std::optional<In<T>> bias, Index count,
                  T eps) {
    if (!Groups<T>::fits(input, count)) return decline;
    const Groups<T> groups(input, count);
    if (!absent_or_vector(weight, groups.channels) || !absent_or_vector(bias, groups.channels))
        return decline;
    const auto out = empty_like<T>(groups.layout);
    const auto statistics = empty<T>({groups.batch, count, 2});
    const T* x = laid_out_like(input, out).data;
    const T *w = data_or_null(weight), *b = data_or_null(bias);
    groups.for_each_slab([&](auto slab, Index first) {
        const Index wide = slab.channels, channel = first % groups.channels;
        const Scratch<double> totals(wide);
        const Scratch<T> memory(3 * wide);
        T *mean = memory.data(), *gain = mean + wide, *shift = gain + wide;
        const auto total = [&](Index c) { return totals[c]; };
        const Index channel_step = groups.channels_last ? 1 : groups.size;
        const auto group_of = [&](Index c) {
            return x + slab.start + (c - c % groups.members) * channel_step;
        };
        for (Index c = 0; c < wide; ++c)
            shift[c] = *group_of(c);  // so that a constant group is exact
        slab.sum_each_channel(totals.data(),
                              [=](auto at, auto of) { return at.load(x) - of(shift); });
        groups.average(mean, wide, total, shift);
        slab.sum_each_channel(totals.data(), [=](auto at, auto of) {
            const Vec<T> centered = at.load(x) - of(mean);
            return centered * centered;
        });
        groups.average(gain, wide, total);
        for (Index c = 0; c < wide; ++c) {
            T* known = statistics.data + (first + c) / groups.members * 2;
            if (c % groups.members == 0) {
                known[0] = mean[c], known[1] = 1 / std::sqrt(gain[c] + eps);
                if (!is_in_range(gain[c] + eps)) {
                    statistics_in_double(known, group_of(c), groups.members, channel_step,
                                         groups.size, groups.channels_last ? groups.channels : 1,
                                         eps, true);
                }
            }
            mean[c] = known[0];
            gain[c] = w ? known[1] * w[channel + c] : known[1];
            shift[c] = b ? b[channel + c] : 0;
        }
        slab.each([=, y = out.data](auto at, auto of) {
            at.store(y, (at.load(x) - of(mean)) * of(gain) + of(shift));
        });
    });
    return {out, statistics};
}
LUCID_KERNEL(group_norm, group_norm<float>, group_norm<double>);

template <class T>
Result group_norm_backward(In<T> grad, In<T> input, std::optional<In<T>> weight, In<T> statistics) {
    if (statistics.ndim() != 3 || !Groups<T>::fits(input, statistics.shape[1])) return decline;
    const Groups<T> groups(input, statistics.shape[1]);
    if (grad.shape != input.shape || !absent_or_vector(weight, groups.channels) ||
        statistics.shape != Dims{groups.batch, groups.count, 2})
        return decline;
    const auto result = empty_like<T>(groups.layout);
    const T *x = laid_out_like(input, result).data, *g = laid_out_like(grad, result).data;
    const T *w = data_or_null(weight), *known = contiguous(statistics).data;
    const Index planes = groups.batch * groups.channels;
    const Scratch<double> grad_sums(planes), product_sums(planes);
    groups.for_each_slab([&](auto slab, Index first) {
        const Index wide = slab.channels, channel = first % groups.channels;
        const Scratch<T> memory(5 * wide);
        T *mean = memory.data(), *scale = mean + wide, *gain = scale + wide;
        T *shift = gain + wide, *tilt = shift + wide;
        for (Index c = 0; c < wide; ++c) {
            mean[c] = known[(first + c) / groups.members * 2];
            scale[c] = known[(first + c) / groups.members * 2 + 1];
            gain[c] = w ? w[channel + c] : 1;
        }
        const auto unit = [=](auto at, auto of) { return (at.load(x) - of(mean)) * of(scale); };
        slab.sum_each_channel(&grad_sums[first], [=](auto at, auto) { return at.load(g); });
        slab.sum_each_channel(&product_sums[first],
                              [=](auto at, auto of) { return at.load(g) * unit(at, of); });
        groups.average(shift, wide, [&](Index c) { return gain[c] * grad_sums[first + c]; });
        groups.average(tilt, wide, [&](Index c) { return gain[c] * product_sums[first + c]; });
        slab.each([=, dx = result.data](auto at, auto of) {
            at.store(dx, (at.load(g) * of(gain) - unit(at, of) * of(tilt) - of(shift)) * of(scale));
        });
    });
    const auto over_batch = [&](const Scratch<double>& sums) {
        const auto totals = empty<T>({groups.channels});
        for (Index c = 0; c < groups.channels; ++c) {
            double total = 0;
            for (Index i = c; i < planes; i += groups.channels) total += sums[i];
            totals.data[c] = T(total);
        }
        return totals;
    };
    return {result, over_batch(product_sums), over_batch(grad_sums)};
}
LUCID_KERNEL(group_norm_backward, group_norm_backward<float>, group_norm_backward<double>);

}  // namespace
}  // namespace lucid
