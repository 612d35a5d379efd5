// The gradient of a convolution's weight: the forward product, with pixels and taps exchanged.
#pragma once

#include "kernels/convolution/panels.h"

namespace lucid::conv {

// `weight` is to be written in C order, and `bias` too unless it is null.
struct WeightGradient {
    Images<const float> x, grad;
    Stencil stencil;
    Index groups;
    float *weight, *bias;
};

// Returns false if the method does not suit the problem, and leaves the results to be overwritten.
bool differentiate_by_winograd(const WeightGradient& problem);

// Tasks take different output channels where they can, and otherwise different pixels, each such
// part summing into a gradient of its own.
class PartialSums {
  public:
    // One block's share of the panels from `begin` up to `end`. It is added to `bias`, and to
    // `packed` if `accumulate`; otherwise it replaces what `packed` holds.
    struct Share {
        Box box;
        Index begin, end;
        bool accumulate;
        float *packed, *bias;
    };

    PartialSums(const Point& size, const Panels& panels, Index most_pixels, Index part_size);
    // Calls `add` with every share, on the thread pool, and writes the total to `bias`.
    void run(Callback<const Share&> add, float* bias) const;
    Index parts() const { return parts_; }
    Index part_size() const { return part_size_; }
    const float* packed() const { return packed_.data(); }

  private:
    const Panels& panels_;
    Index part_size_, outputs_, wanted_, splits_;
    Blocks blocks_;
    Index parts_;
    Scratch<float> packed_;
};

}  // namespace lucid::conv
