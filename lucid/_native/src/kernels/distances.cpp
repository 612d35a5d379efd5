// The distances between all rows of two matrices, from their differences, so that nothing cancels.
// Vectors run along the rows of the second matrix, which is therefore transposed.
#include "core/kernel.h"

namespace lucid {
namespace {

constexpr int together = 4;

template <class T>
struct Rows {
    Index batch, count, others, width;
    const T *a, *b;

    static bool fit(const Layout& a, const Layout& b, Index order) {
        return a.ndim() == 3 && b.ndim() == 3 && a.shape[0] == b.shape[0] &&
               a.shape[2] == b.shape[2] && (order == 1 || order == 2);
    }
    Rows(const In<T>& a, const In<T>& b)
        : batch(a.shape[0]),
          count(a.shape[1]),
          others(b.shape[1]),
          width(a.shape[2]),
          a(contiguous(a).data),
          b(contiguous(b.permuted({0, 2, 1})).data) {}

    // A Euclidean distance whose squares may be out of range.
    [[gnu::noinline]] T scaled_distance(const T* row, const T* other) const {
        T peak = 0, total = 0;
        for (Index k = 0; k < width; ++k)
            peak = std::max(peak, std::abs(row[k] - other[k * others]));
        if (peak == 0 || peak == infinity<T>) return peak;
        for (Index k = 0; k < width; ++k) {
            const T part = (row[k] - other[k * others]) / peak;
            total += part * part;
        }
        return peak * std::sqrt(total);
    }
};

// Writes the distances of up to `together` rows from `first` to the others in [begin, end).
// `out` is the first of those rows of the result.
template <class T, int order>
void measure(const Rows<T>& r, Index matrix, Index first, Index begin, Index end, T* out) {
    const Index rows = std::min<Index>(together, r.count - first);
    const T* const b = r.b + matrix * r.width * r.others + begin;
    const T* a[together];
    for (int i = 0; i < together; ++i) a[i] = r.a + (matrix * r.count + first + i % rows) * r.width;
    vector_loop<T>(end - begin, [&](auto at) {
        Vec<T> totals[together] = {};
        for (Index start = 0; start < r.width; start += 256) {
            Vec<T> sums[together] = {};
            for (Index k = start; k < std::min(r.width, start + 256); ++k) {
                const Vec<T> other = at.load(b + k * r.others);
                LUCID_UNROLL
                for (int i = 0; i < together; ++i) {
                    const Vec<T> gap = a[i][k] - other;
                    sums[i] += order == 1 ? abs(gap) : gap * gap;
                }
            }
            for (int i = 0; i < together; ++i) totals[i] += sums[i];
        }
        for (Index i = 0; i < rows; ++i) {
            T* const to = out + i * r.others + begin;
            at.store(to, order == 1 ? totals[i] : sqrt(totals[i]));
            constexpr T least = std::numeric_limits<T>::min() * T(1e9);
            const Mask<T> doubtful = (totals[i] < least) | (totals[i] == infinity<T>);
            if (order == 1 || !any(doubtful)) continue;
            for (Index j = 0; j < at.count; ++j) {
                if (doubtful[j]) to[at.index + j] = r.scaled_distance(a[i], b + at.index + j);
            }
        }
    });
}

template <class T>
Result row_distances(In<T> a, In<T> b, Index order) {
    if (!Rows<T>::fit(a, b, order)) return decline;
    const Rows<T> r(a, b);
    const auto out = empty<T>({r.batch, r.count, r.others});
    // A task keeps one strip of the second matrix in the cache.
    const Index strip = std::max<Index>(32768 / (r.width + 1) / 16 * 16, 16);
    const Index groups = ceil_div(r.count, together), strips = ceil_div(r.others, strip);
    const Index grain = grain_for(std::min(strip, r.others) * r.width);
    parallel_for(r.batch * strips * groups, grain, [&](Index begin, Index end) {
        for (Index task = begin; task < end; ++task) {
            const Index from = task / groups % strips * strip;
            const Index matrix = task / groups / strips, first = task % groups * together;
            (order == 1 ? measure<T, 1>
                        : measure<T, 2>)(r, matrix, first, from, std::min(r.others, from + strip),
                                         out.data + (matrix * r.count + first) * r.others);
        }
    });
    return out;
}
LUCID_KERNEL(row_distances, row_distances<float>, row_distances<double>);

template <class T>
Result pair_distances(In<T> x, Index order) {
    if (x.ndim() != 2 || (order != 1 && order != 2)) return decline;
    const Index n = x.shape[0], groups = ceil_div(n, together);
    const In<T> stack = x.broadcast_to({1, n, x.shape[1]});
    const Rows<T> r(stack, stack);
    const auto out = empty<T>({n * (n - 1) / 2});
    parallel_for(groups, grain_for(n * r.width), [&](Index begin, Index end) {
        const Scratch<T> found(together * n);
        for (Index task = begin; task < end; ++task) {
            // Long and short rows take turns, so that the threads' shares are even.
            const Index first = (task % 2 ? groups - 1 - task / 2 : task / 2) * together;
            (order == 1 ? measure<T, 1> : measure<T, 2>)(r, 0, first, first + 1, n, found.data());
            for (Index i = first; i < std::min<Index>(n, first + together); ++i) {
                std::copy_n(found.data() + (i - first) * n + i + 1, n - i - 1,
                            out.data + i * (2 * n - i - 1) / 2);
            }
        }
    });
    return out;
}
LUCID_KERNEL(pair_distances, pair_distances<float>, pair_distances<double>);

// Writes the gradient of one row, given the weight of each of its differences.
template <class T, int order>
void pull(const Rows<T>& r, const T* row, const T* b, const T* weights, T* out) {
    for (Index first = 0; first < r.width; first += together) {
        const Index count = std::min<Index>(together, r.width - first);
        Vec<T> sums[together] = {};
        const T* columns[together];
        T own[together];
        for (int k = 0; k < together; ++k) {
            columns[k] = b + (first + k % count) * r.others, own[k] = row[first + k % count];
        }
        vector_loop<T>(r.others, [&](auto at) {
            const Vec<T> weight = at.load(weights), zero = {};
            LUCID_UNROLL
            for (int k = 0; k < together; ++k) {
                const Vec<T> gap = at.keep(own[k] - at.load(columns[k]));
                sums[k] += order == 2 ? weight * gap : gap > 0 ? weight : gap < 0 ? -weight : zero;
            }
        });
        for (Index k = 0; k < count; ++k) out[first + k] = reduce_sum(sums[k]);
    }
}

template <class T>
Result row_distances_backward(In<T> grad, In<T> distances, In<T> a, In<T> b, Index order) {
    if (!Rows<T>::fit(a, b, order)) return decline;
    const Rows<T> r(a, b);
    if (grad.shape != Dims{r.batch, r.count, r.others} || distances.shape != grad.shape)
        return decline;
    const auto out = empty<T>(a.shape);
    parallel_for(r.batch * r.count, grain_for(r.others * r.width / 4), [&](Index begin, Index end) {
        const Scratch<T> weights(r.others);
        for (Index i = begin; i < end; ++i) {
            const auto line = [&](const In<T>& x) {
                return x.data + i / r.count * x.strides[0] + i % r.count * x.strides[1];
            };
            const T *g = line(grad), *d = line(distances);
            for (Index j = 0; j < r.others; ++j) {
                const T length = d[j * distances.strides[2]], share = g[j * grad.strides[2]];
                weights[j] = order == 1 ? share : share / (length == 0 ? infinity<T> : length);
            }
            (order == 1 ? pull<T, 1> : pull<T, 2>)(r, r.a + i * r.width,
                                                   r.b + i / r.count * r.width * r.others,
                                                   weights.data(), out.data + i * r.width);
        }
    });
    return out;
}
LUCID_KERNEL(row_distances_backward, row_distances_backward<float>, row_distances_backward<double>);

}  // namespace
}  // namespace lucid
