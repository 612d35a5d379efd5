// Blocks of output pixels, and the input that a block reads.
#pragma once

#include "core/bind.h"
#include "core/parallel.h"
#include "kernels/convolution/images.h"

namespace lucid::conv {

// The `Geometry` tuple of the twins.
struct Geometry {
    Dims stride, padding, dilation;
    Index groups;

    bool is_supported(int rank) const;
};
bool read(const Value*& next, Geometry& out);

// Along each axis, output o and tap t read the input at o * stride + t * dilation - padding.
// The sample axis is one more axis, with a single tap.
struct Stencil {
    Point taps, stride, dilation, padding;

    Stencil(const Dims& kernel, const Geometry& geometry);
    bool is_pointwise() const {
        return volume(taps) == 1 && stride == Point{1, 1, 1, 1} && padding == Point{};
    }
};

struct Box {
    Point first, size;
};

// Cuts the pixels of a batch into boxes of at most `most_pixels`.
class Blocks {
  public:
    Blocks(const Point& size, Index most_pixels);
    Index count() const { return volume(counts_); }
    Box operator[](Index i) const;

  private:
    Point size_, counts_;
};

// How many output pixels a block may have for the input they read to stay in cache.
Index pixels_per_block(Index channels, const Stencil& stencil);

// How many tasks to make of this many multiply-adds.
Index tasks_for(double work);

// The input of one block: channel c under tap t of pixel i is at data[pixels[i] + taps[t] + c].
// It is read where it lies if it can be, or else copied with its padding.
class Patches {
  public:
    // With `whole_vectors`, each pixel's channels can be read up to a whole number of vectors.
    Patches(const Images<const float>& x, const Stencil& stencil, const Box& box,
            bool whole_vectors);

    const float* data() const { return data_; }
    const Index* pixels() const { return pixels_.data(); }
    const Index* taps() const { return taps_.data(); }
    // The offset of each tap of each of the first `channels`, in the order of a weight.
    void fill_steps(Index* steps, Index channels) const;

  private:
    // The copy has `slots` along each axis, and pixel o reads slot o * per_pixel + t * per_tap.
    struct Plan {
        bool in_place;
        Index pitch;
        Point slots, per_pixel, per_tap;
    };
    static Plan plan(const Images<const float>& x, const Stencil& stencil, const Box& box,
                     bool whole_vectors);
    void copy(const Images<const float>& x, const Stencil& stencil, const Box& box);

    Plan plan_;
    Index tap_count_;
    Scratch<float> copy_;
    Scratch<Index> pixels_, taps_;
    const float* data_;
};

}  // namespace lucid::conv
