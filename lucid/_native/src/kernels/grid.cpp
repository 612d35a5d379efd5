// Sampling images at the points of a grid. Each lane holds a point, and a block of points serves
// one channel after another.
#include "core/kernel.h"

namespace lucid {
namespace {

constexpr int most_taps = 16, block_vectors = 8;

template <class T>
LUCID_INLINE Vec<T> gathered(const T* plane, Mask<T> places) {
    const Mask<T> safe = max(places, Mask<T>{});
    const Vec<T> values = [&]<int... l>(std::integer_sequence<int, l...>) {
        return Vec<T>{plane[safe[l]]...};
    }(std::make_integer_sequence<int, lanes<T>>());
    return places < 0 ? Vec<T>{} : values;
}

// What `count` points read of a channel. A place of -1 is none.
template <class T>
struct Taps {
    Index count;
    Mask<T> places[most_taps];
    Vec<T> weights[most_taps], slopes[3][most_taps];
};

template <class T>
struct Sampler {
    using V = Vec<T>;
    static constexpr Index block = block_vectors * lanes<T>;

    Dims size;
    Index batch, channels, area, points, blocks;
    int per_axis, taps = 1;
    bool clamps, reflects, aligned;
    const T* grid;

    static bool fits(const Layout& x, const Layout& grid, std::string_view mode) {
        const int rank = x.ndim() - 2;
        return (rank == 2 || (rank == 3 && mode != "bicubic")) && grid.ndim() == x.ndim() &&
               grid.shape[-1] == rank && grid.shape[0] == x.shape[0] && x.size() && grid.size() &&
               x.shape.slice(2, x.ndim()).product() < Index(1) << 31;
    }

    Sampler(const Layout& x, const In<T>& at, std::string_view mode, std::string_view padding,
            bool aligned)
        : size(x.shape.slice(2, x.ndim())),
          batch(x.shape[0]),
          channels(x.shape[1]),
          area(size.product()),
          points(at.size() / batch / size.size()),
          blocks(ceil_div(points, block)),
          per_axis(mode == "nearest"    ? 1
                   : mode == "bilinear" ? 2
                                        : 4),
          clamps(padding != "zeros"),
          reflects(padding == "reflection"),
          aligned(aligned),
          grid(contiguous(at).data) {
        for (int axis = 0; axis < size.size(); ++axis) taps *= per_axis;
    }

    V brought_inside(V x, T length, V& slope) const {
        if (!clamps) return x;
        if (reflects && length > 1) {
            const T low = aligned ? 0 : T(-0.5), period = 2 * (length - aligned);
            x -= low;
            x -= unfused(period * rounded(x / period));
            slope = x < 0 ? -slope : slope, x = abs(x) + low;
        }
        slope = ((x > 0) & (x < length - 1)) ? slope : V{};
        return min(splat(length - 1), max(V{}, x));
    }

    void along(V at, Index count, Mask<T>* places, V* weights, V* slopes) const {
        const T length = T(count);
        // Another rounding would move points across a pixel's edge.
        V x = aligned ? unfused((at + 1) / 2 * (length - 1)) : (unfused((at + 1) * length) - 1) / 2;
        V gain = splat((length - aligned) / 2);
        if (per_axis < 4) x = brought_inside(x, length, gain);
        const V left = per_axis == 1 ? rounded(x) : rounded_down(x);
        const V t = abs(left) == infinity<T> ? V{} : x - left;
        if (per_axis == 1) weights[0] = splat<T>(1), slopes[0] = V{};
        if (per_axis == 2) weights[0] = 1 - t, weights[1] = t, slopes[0] = -gain, slopes[1] = gain;
        for (int k = 0; k < per_axis; ++k) {
            V place = left + T(k - (per_axis == 4));
            if (V unused = {}; per_axis == 4) {
                constexpr T a = T(-0.75);
                const V d = k < 2 ? t + T(1 - k) : T(k - 1) - t;
                const bool near = k == 1 || k == 2;
                weights[k] =
                    near ? ((a + 2) * d - (a + 3)) * d * d + 1 : a * (((d - 5) * d + 8) * d - 4);
                slopes[k] = near ? (3 * (a + 2) * d - 2 * (a + 3)) * d : a * ((3 * d - 10) * d + 8);
                slopes[k] *= k < 2 ? gain : -gain;
                place = brought_inside(place, length, unused);
            }
            place = ((place >= 0) & (place < length)) ? place : splat<T>(-1);
            const Mask<T> whole = convert<Bits<T>>(convert<std::int32_t>(place));
            places[k] = whole < Bits<T>(count) ? whole : splat<Bits<T>>(-1);
        }
    }

    // Fills in the taps of a sample's block, and returns how many vectors they make.
    Index locate(Index sample, Index index, bool with_slopes, Taps<T>* found) const {
        const int rank = size.size();
        const Index count = std::min(block, points - index * block);
        for (Index done = 0; done < count; done += lanes<T>, ++found) {
            const T* from = grid + (sample * points + index * block + done) * rank;
            Taps<T>& t = *found;
            t.count = std::min<Index>(lanes<T>, count - done);
            t.places[0] = Mask<T>{}, t.weights[0] = splat<T>(1);
            for (int axis = 0, known = 1; axis < rank; ++axis, known *= per_axis) {
                const Mask<T> lane = min(iota<Bits<T>>(), splat(Bits<T>(t.count - 1)));
                Mask<T> places[4];
                V weights[4], slopes[4];
                along(gathered(from + rank - 1 - axis, lane * rank), size[axis], places, weights,
                      slopes);
                for (int i = known - 1; i >= 0; --i) {
                    for (int k = per_axis - 1, to = i * per_axis + k; k >= 0; --k, --to) {
                        const Mask<T> joined = t.places[i] * Bits<T>(size[axis]) + places[k];
                        t.places[to] = (t.places[i] | places[k]) < 0 ? splat<Bits<T>>(-1) : joined;
                        for (int by = 0; with_slopes && by < axis; ++by)
                            t.slopes[by][to] = t.slopes[by][i] * weights[k];
                        if (with_slopes) t.slopes[axis][to] = t.weights[i] * slopes[k];
                        t.weights[to] = t.weights[i] * weights[k];
                    }
                }
            }
        }
        return ceil_div(count, lanes<T>);
    }

    // Calls body(sample, first point, taps, vectors) for each block, on the thread pool.
    void for_each_block(bool with_slopes,
                        Callback<Index, Index, const Taps<T>*, Index> body) const {
        const Index work = std::min(block, points) * taps * (channels + 4);
        parallel_for(batch * blocks, grain_for(work), [&](Index begin, Index end) {
            const Scratch<Taps<T>> found(block_vectors);
            for (Index i = begin; i < end; ++i) {
                const Index vectors = locate(i / blocks, i % blocks, with_slopes, found.data());
                body(i / blocks, i % blocks * block, found.data(), vectors);
            }
        });
    }
};

Dims sampled_shape(const Layout& x, const Layout& grid) {
    Dims shape = x.shape;
    for (int d = 2; d < x.ndim(); ++d) shape[d] = grid.shape[d - 1];
    return shape;
}

template <class T>
Result grid_sample(In<T> x, In<T> grid, std::string_view mode, std::string_view padding,
                   bool aligned) {
    if (!Sampler<T>::fits(x, grid, mode)) return decline;
    const Sampler<T> s(x, grid, mode, padding, aligned);
    const T* const planes = contiguous(x).data;
    const auto out = empty<T>(sampled_shape(x, grid));
    s.for_each_block(false, [&](Index sample, Index first, const Taps<T>* taps, Index vectors) {
        for (Index c = sample * s.channels; c < (sample + 1) * s.channels; ++c) {
            const T* const plane = planes + c * s.area;
            T* to = out.data + c * s.points + first;
            for (const Taps<T>* t = taps; t < taps + vectors; ++t, to += lanes<T>) {
                Vec<T> sum = {};
                for (int k = 0; k < s.taps; ++k) {
                    const Vec<T> weight = t->places[k] < 0 ? Vec<T>{} : t->weights[k];
                    sum += gathered(plane, t->places[k]) * weight;
                }
                t->count == lanes<T> ? store(to, sum) : store(to, sum, t->count);
            }
        }
    });
    return out;
}
LUCID_KERNEL(grid_sample, grid_sample<float>, grid_sample<double>);

// A task owns whole planes, since any point may reach any pixel.
template <class T>
void spread(const Sampler<T>& s, const T* grad, T* planes) {
    struct Share {
        std::int32_t place, point;
        T weight;
    };
    const Chunks chunks(s.batch * s.channels, grain_for(s.points * s.taps + s.area), 1);
    parallel_tasks(chunks.count, [&](Index chunk) {
        const Scratch<Taps<T>> taps(block_vectors);
        const Scratch<Share> shares(s.block * s.taps);
        for (Index begin = chunks.begin(chunk), end; begin < chunks.end(chunk); begin = end) {
            const Index sample = begin / s.channels;
            end = std::min(chunks.end(chunk), (sample + 1) * s.channels);
            std::fill(planes + begin * s.area, planes + end * s.area, T(0));
            for (Index index = 0; index < s.blocks; ++index) {
                const Index vectors = s.locate(sample, index, false, taps.data());
                Share* last = shares.data();
                for (Index v = 0; v < vectors; ++v) {
                    for (int k = 0; k < s.taps; ++k) {
                        for (int l = 0; l < taps[v].count; ++l) {
                            const auto place = std::int32_t(taps[v].places[k][l]);
                            *last = {place, std::int32_t(v * lanes<T> + l), taps[v].weights[k][l]};
                            last += place >= 0;
                        }
                    }
                }
                for (Index c = begin; c < end; ++c) {
                    T* const plane = planes + c * s.area;
                    const T* const from = grad + c * s.points + index * s.block;
                    for (const Share* share = shares.data(); share < last; ++share)
                        plane[share->place] += from[share->point] * share->weight;
                }
            }
        }
    });
}

template <class T>
void pull(const Sampler<T>& s, const T* grad, const T* planes, T* by_grid) {
    const int rank = s.size.size();
    s.for_each_block(true, [&](Index sample, Index first, const Taps<T>* taps, Index vectors) {
        Vec<T> shares[block_vectors][most_taps];
        for (Index v = 0; v < vectors; ++v) std::fill_n(shares[v], s.taps, Vec<T>{});
        for (Index c = sample * s.channels; c < (sample + 1) * s.channels; ++c) {
            for (Index v = 0; v < vectors; ++v) {
                const Vec<T> given =
                    load(grad + c * s.points + first + v * lanes<T>, taps[v].count);
                for (int k = 0; k < s.taps; ++k)
                    shares[v][k] += gathered(planes + c * s.area, taps[v].places[k]) * given;
            }
        }
        for (Index v = 0; v < vectors; ++v) {
            T* const to = by_grid + (sample * s.points + first + v * lanes<T>)*rank;
            for (int axis = 0; axis < rank; ++axis) {
                Vec<T> sum = {};
                for (int k = 0; k < s.taps; ++k) sum += shares[v][k] * taps[v].slopes[axis][k];
                for (Index l = 0; l < taps[v].count; ++l) to[l * rank + rank - 1 - axis] = sum[l];
            }
        }
    });
}

template <class T>
Result grid_sample_backward(In<T> grad, In<T> x, In<T> grid, std::string_view mode,
                            std::string_view padding, bool aligned, bool needs_x, bool needs_grid) {
    if (!Sampler<T>::fits(x, grid, mode) || grad.shape != sampled_shape(x, grid)) return decline;
    const Sampler<T> s(x, grid, mode, padding, aligned);
    const T* const given = contiguous(grad).data;
    std::optional<Array<T>> by_x, by_grid;
    if (needs_x) spread(s, given, by_x.emplace(empty<T>(x.shape)).data);
    if (needs_grid) pull(s, given, contiguous(x).data, by_grid.emplace(empty<T>(grid.shape)).data);
    return {by_x, by_grid};
}
LUCID_KERNEL(grid_sample_backward, grid_sample_backward<float>, grid_sample_backward<double>);

}  // namespace
}  // namespace lucid
