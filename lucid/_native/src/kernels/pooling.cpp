// Maxima and sums over windows, a vector of channels at a time.
#include "core/bind.h"
#include "core/parallel.h"
#include "core/simd.h"
#include "kernels/convolution/images.h"

namespace lucid::conv {
namespace {

using Position = std::int32_t;
using Tables = std::vector<In<Index>>;

// One row of a table: the positions that a window takes along one axis.
struct Run {
    Index first, count, step;

    bool operator==(const Run&) const = default;
};

struct Windows {
    Dims outputs;
    std::array<const Run*, 4> runs;
    bool partition = true;  // whether each position lies in exactly one window

    // Raises unless every run lies inside `size`.
    Windows(const Tables& tables, const Dims& size, Index least_count) {
        static constexpr Run only = {0, 1, 1};
        runs.fill(&only);
        require(int(tables.size()) == size.size(), "there must be one table for each axis");
        for (int axis = 0; axis < size.size(); ++axis) {
            const In<Index> table = contiguous(tables[axis]);
            require(table.ndim() == 2 && table.shape[1] == 3, "a table must have three columns");
            const Run* rows = reinterpret_cast<const Run*>(table.data);
            Index covered = 0;
            for (Index i = 0; i < table.shape[0]; ++i) {
                const auto [first, count, step] = rows[i];
                require(first >= 0 && first < size[axis] && step >= 1 && count >= least_count &&
                            count <= (size[axis] - 1 - first) / step + 1,
                        "a window lies outside the input");
                partition &= first == covered && step == 1;
                covered = first + count;
            }
            partition &= covered == size[axis];
            outputs.push_back(table.shape[0]);
            runs[4 - size.size() + axis] = rows;
        }
    }
};

// The taps of the windows of one row of outputs, for a dense input.
struct Row {
    Run depth, height;
    const Run* columns;
    Index input_height, input_width;

    Row(const Windows& windows, const Point& at, const Point& input)
        : depth(windows.runs[1][at[1]]),
          height(windows.runs[2][at[2]]),
          columns(windows.runs[3]),
          input_height(input[2]),
          input_width(input[3]) {}

    // Calls body(position) with each flat position of the window of output `w`, in order.
    template <class Body>
    LUCID_INLINE void for_each_tap(Index w, Body body) const {
        const Run width = columns[w];
        if (depth.count == 1 && height.count == width.count) {
            if (width.count == 2) return for_each_in_square<2>(w, body);
            if (width.count == 3) return for_each_in_square<3>(w, body);
        }
        for (Index i = 0; i < depth.count; ++i) {
            const Index plane = (depth.first + i * depth.step) * input_height + height.first;
            for (Index j = 0; j < height.count; ++j) {
                const Index start = (plane + j * height.step) * input_width + width.first;
                for (Index k = 0; k < width.count; ++k) body(start + k * width.step);
            }
        }
    }
    template <int side, class Body>
    LUCID_INLINE void for_each_in_square(Index w, Body body) const {
        const Index first = first_tap(w), down = height.step * input_width;
        LUCID_UNROLL
        for (int i = 0; i < side * side; ++i)
            body(first + i / side * down + i % side * columns[w].step);
    }
    // How many windows from `w` on are each the one before, moved by one position. In memory they
    // are like one window with that many times the channels.
    Index count_sliding(Index w, Index end) const {
        const Run& run = columns[w];
        Index n = 1;
        while (w + n < end && columns[w + n] == Run{run.first + n, run.count, run.step}) ++n;
        return n;
    }
    Index first_tap(Index w) const {
        return (depth.first * input_height + height.first) * input_width + columns[w].first;
    }
};

// A dense batch as samples of pixels of channels. Few channels in C order are not worth moving
// to the end, so there each channel counts as a sample.
struct Batch {
    bool planar;
    Index samples, channels;
    Dims leading;

    explicit Batch(const Layout& x)
        : planar(x.shape[1] < 4 && x.is_contiguous()),
          samples(planar ? x.shape[0] * x.shape[1] : x.shape[0]),
          channels(planar ? 1 : x.shape[1]),
          leading(x.shape.slice(0, 2)) {}

    template <class T>
    Array<T> empty(const Dims& size) const {
        const Array<T> array = empty_channels_last<T>(leading[0], leading[1], size);
        return {array.data, planar ? Layout::c_order(array.shape) : Layout(array)};
    }
    template <class T>
    const T* dense(const In<T>& x) const {
        return laid_out_like(x, planar ? Layout::c_order(x.shape) : channels_last(x.shape)).data;
    }
};

bool is_poolable(const Dims& shape) {
    return is_supported(shape) && spatial(shape).product() <= std::numeric_limits<Position>::max();
}

// Calls body(row, offset of its sample in the input, offset of the row in the output).
template <class Body>
void for_each_row(const Batch& batch, const Windows& windows, const Dims& size, Body body) {
    const Point input = to_point(1, size, 1), outputs = to_point(batch.samples, windows.outputs, 1);
    if (volume(outputs) == 0) return;
    const Point rows = {outputs[0], outputs[1], outputs[2], 1};
    const Index sample_size = volume(input) * batch.channels,
                row_size = outputs[3] * batch.channels;
    const Index grain = grain_for(std::max(row_size, sample_size / (rows[1] * rows[2])));
    parallel_for(volume(rows), grain, [&](Index begin, Index end) {
        for (Index i = begin; i < end; ++i) {
            const Point at = unravel(i, rows);
            body(Row(windows, at, input), at[0] * sample_size, i * row_size);
        }
    });
}

// In registers, positions are as wide as the values that they belong to.
template <class T, bool whole>
LUCID_INLINE Mask<T> load_positions(Step<T, whole> at, const Position* from) {
    if constexpr (sizeof(T) == sizeof(Position)) {
        return at.load(from);
    } else {
        Vec<Position, lanes<T>> narrow = {};
        std::memcpy(&narrow, from + at.index, whole ? sizeof narrow : at.count * sizeof(Position));
        return convert<Bits<T>>(narrow);
    }
}

template <class T, bool whole>
LUCID_INLINE void store_positions(Step<T, whole> at, Position* to, Mask<T> positions) {
    if constexpr (sizeof(T) == sizeof(Position)) {
        at.store(to, positions);
    } else {
        const auto narrow = convert<Position>(positions);
        std::memcpy(to + at.index, &narrow, whole ? sizeof narrow : at.count * sizeof(Position));
    }
}

template <class T>
constexpr T least = std::is_integral_v<T> ? std::numeric_limits<T>::lowest() : -infinity<T>;

template <class T>
Result max_pool(In<T> x, Tables tables, bool locate) {
    if (!is_poolable(x.shape)) return decline;
    const Windows windows(tables, spatial(x.shape), 1);
    const Batch batch(x);
    const auto values = batch.empty<T>(windows.outputs);
    std::optional<Array<Position>> positions;
    if (locate) positions = batch.empty<Position>(windows.outputs);

    const T* const from = batch.dense(x);
    T* const to = values.data;
    Position* const where = locate ? positions->data : nullptr;
    const Index channels = batch.channels, count = windows.outputs[-1];
    for_each_row(batch, windows, spatial(x.shape), [=](Row row, Index sample, Index target) {
        for (Index w = 0; w < count; ++w, target += channels) {
            vector_loop<T>(channels, [&](auto at) {
                Vec<T> best = splat(least<T>);
                Mask<T> winner = splat(Bits<T>(row.first_tap(w)));
                row.for_each_tap(w, [&](Index position) {
                    const Vec<T> value = at.load(from + sample + position * channels);
                    const Mask<T> here = splat(Bits<T>(position));
                    winner = value > best ? here : winner;
                    if constexpr (!std::is_integral_v<T>) winner = value != value ? here : winner;
                    best = maximum(value, best);
                });
                at.store(to + target, best);
                if (where) store_positions(at, where + target, winner);
            });
        }
    });
    return {values, positions};
}

// Calls put(at, offset in the sample, gradient or zero) for each tap of window `w`. Each tap is
// compared with the winning position, which is therefore never used as an address.
template <class T, class Put>
LUCID_INLINE void share_out(const Row& row, Index w, Index channels, const T* grad,
                            const Position* positions, Put put) {
    vector_loop<T>(channels, [&](auto at) {
        const Vec<T> value = at.load(grad);
        const Mask<T> winner = load_positions(at, positions);
        row.for_each_tap(w, [&](Index position) {
            put(at, position * channels, winner == Bits<T>(position) ? value : Vec<T>{});
        });
    });
}

template <class T>
Result max_pool_backward(In<T> grad, In<Position> positions, Tables tables, Dims size) {
    if (!is_supported(grad.shape) || size.size() != grad.ndim() - 2) return decline;
    const Windows windows(tables, size, 1);
    require(grad.shape == positions.shape && spatial(grad.shape) == windows.outputs,
            "the gradient and the positions must have one element for each window");
    const Batch batch(positions);
    const auto out = batch.empty<T>(size);
    if (!is_poolable(out.shape)) return decline;

    const T* const from = batch.dense(grad);
    const Position* const where = batch.dense(positions);
    const Index channels = batch.channels;
    const Point input = to_point(1, size, 1), outputs = to_point(1, windows.outputs, 1);
    const Index sample_size = volume(input) * channels;
    if (windows.partition) {
        T* const to = out.data;
        const Index count = outputs[3];
        for_each_row(batch, windows, size, [=](Row row, Index sample, Index source) {
            for (Index w = 0; w < count; ++w, source += channels) {
                share_out(row, w, channels, from + source, where + source,
                          [&](auto at, Index offset, Vec<T> share) {
                              at.store(to + sample + offset, share);
                          });
            }
        });
        return out;
    }
    parallel_for(batch.samples, grain_for(sample_size), [&, channels](Index begin, Index end) {
        Index source = begin * volume(outputs) * channels;
        for (Index n = begin; n < end; ++n) {
            T* const to = out.data + n * sample_size;
            std::fill_n(to, sample_size, T(0));
            for_each_point({1, outputs[1], outputs[2], 1}, [&](const Point& first) {
                const Row row(windows, first, input);
                for (Index w = 0, count = outputs[3]; w < count; ++w, source += channels) {
                    share_out(row, w, channels, from + source, where + source,
                              [&](auto at, Index offset, Vec<T> share) {
                                  at.store(to + offset, at.load(to + offset) + share);
                              });
                }
            });
        }
    });
    return out;
}

template <class T>
Result window_sum(In<T> x, Tables tables, T divisor) {
    if (!is_poolable(x.shape) || (std::is_integral_v<T> && divisor < 1)) return decline;
    const Windows windows(tables, spatial(x.shape), 0);
    const Batch batch(x);
    const auto out = batch.empty<T>(windows.outputs);

    const T* const from = batch.dense(x);
    T* const to = out.data;
    const Index channels = batch.channels, count = windows.outputs[-1];
    for_each_row(batch, windows, spatial(x.shape), [=](Row row, Index sample, Index target) {
        for (Index w = 0, alike; w < count; w += alike, target += alike * channels) {
            alike = row.count_sliding(w, count);
            vector_loop<T>(alike * channels, [&](auto at) {
                // Sums of at most 256 taps are summed in turn, which keeps large windows accurate.
                Vec<T> total = {}, recent = {};
                unsigned taps = 0;
                row.for_each_tap(w, [&](Index position) {
                    recent += at.load(from + sample + position * channels);
                    if (++taps % 256 == 0) [[unlikely]]
                        total += std::exchange(recent, Vec<T>{});
                });
                at.store(to + target, (total + recent) / divisor);
            });
        }
    });
    return out;
}

LUCID_KERNEL(max_pool, max_pool<float>, max_pool<double>, max_pool<Index>);
LUCID_KERNEL(max_pool_backward, max_pool_backward<float>, max_pool_backward<double>);
LUCID_KERNEL(window_sum, window_sum<float>, window_sum<double>, window_sum<Index>);

}  // namespace
}  // namespace lucid::conv
