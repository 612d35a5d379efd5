// Batches of channels-last volumes. One and two spatial dimensions are three with lengths of 1.
#pragma once

#include <array>
#include <optional>

#include "core/array.h"
#include "core/gemm.h"

namespace lucid::conv {

// A sample and a position in it, or a length or stride along each of those.
using Point = std::array<Index, 4>;

template <class T>
struct Images {
    T* data;
    Index channels;  // adjacent in memory
    Point size, strides;

    Index pixels() const { return size[0] * size[1] * size[2] * size[3]; }
    Index offset(const Point& at) const {
        return at[0] * strides[0] + at[1] * strides[1] + at[2] * strides[2] + at[3] * strides[3];
    }
};

// Pads per-axis values to a Point: (sample, fill..., spatial...).
Point to_point(Index sample, const Dims& spatial, Index fill);

// The dimensions of (N, C, *) or of a weight, after the first two.
inline Dims spatial(const Dims& dims) { return dims.slice(2, dims.size()); }

// Whether (N, C, *) has one to three spatial dimensions, and lengths that are from 1 to 2^30, so
// that sums of products of two cannot overflow.
bool is_supported(const Dims& shape);

// The dense channels-last layout of (N, C, *).
Layout channels_last(const Dims& shape);

template <class T>
Array<T> empty_channels_last(Index samples, Index channels, const Dims& size) {
    Dims shape = {samples, channels};
    for (Index length : size) shape.push_back(length);
    T* data = empty<T>(shape).data;
    return {data, channels_last(shape)};
}

// Views (N, C, *), whose channels must be adjacent.
template <class T>
Images<T> images(const Array<T>& x) {
    return {x.data, x.shape[1], to_point(x.shape[0], spatial(x.shape), 1),
            to_point(x.strides[0], spatial(x.strides), 0)};
}

// `x` itself if its channels are adjacent, or else a channels-last copy.
In<float> with_adjacent_channels(const In<float>& x);

// All pixels as the rows of one matrix, if they are evenly spaced.
template <class T>
std::optional<Matrix<T>> pixel_rows(const Images<T>& x) {
    Index step = 0, count = 1;
    for (int axis = 3; axis >= 0; count *= x.size[axis--]) {
        if (count == 1) step = x.strides[axis];
        if (x.size[axis] > 1 && x.strides[axis] != step * count) return std::nullopt;
    }
    return Matrix<T>{x.data, count, x.channels, step};
}

// Hints that data[offset], which need not exist, will soon be used. GCC would delete a call to it.
template <class T>
LUCID_INLINE void prefetch(const T* data, Index offset) {
    const auto address = reinterpret_cast<std::uintptr_t>(data) + offset * sizeof(T);
    __builtin_prefetch(reinterpret_cast<const void*>(address), 0, 2);
}

// Calls body(at) for each point below `size`, in C order.
template <class Body>
void for_each_point(const Point& size, Body body) {
    for (Index n = 0; n < size[0]; ++n) {
        for (Index d = 0; d < size[1]; ++d) {
            for (Index h = 0; h < size[2]; ++h) {
                for (Index w = 0; w < size[3]; ++w) body(Point{n, d, h, w});
            }
        }
    }
}

inline Index volume(const Point& size) { return size[0] * size[1] * size[2] * size[3]; }

// The point at position `index` in that order.
Point unravel(Index index, const Point& size);

// Writes base + at . strides for each point below `size`, in that order.
void fill_offsets(Index* table, const Point& size, const Point& strides, Index base = 0);

}  // namespace lucid::conv
