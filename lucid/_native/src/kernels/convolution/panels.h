// Weights in the layout of the gathered product: for each panel of output channels, a row for
// each input channel and tap.
#pragma once

#include "kernels/convolution/patches.h"

namespace lucid::conv {

// The output channels, cut into runs that one GatheredProduct can compute.
struct Panels {
    struct Panel {
        Index group, first, columns, stride;  // `first` counts within the group
        Index output, input;                  // the first channel written, and the first read
        Index offset;                         // in a packed weight
    };

    Panels(Index inputs, Index outputs, Index groups, const Stencil& stencil);
    Index count() const { return groups * per_group; }
    Index packed_size() const { return groups * depth * padded_outputs; }
    Panel operator[](Index i) const;
    // The channels of `x` that the panels from `begin` up to `end` read.
    Images<const float> inputs_of(Images<const float> x, Index begin, Index end) const;

    bool depthwise;  // then it is one group, whose every output has an input of its own
    Index groups, group_inputs, group_outputs, padded_outputs, per_group;
    Index depth;  // the products summed into each output
};

// A view of a weight: one stride for each way of moving through it.
struct Filters {
    const float* data;
    Index groups;
    Index per_group, per_output, per_input;
    Point per_tap;
};

class Packer {
  public:
    Packer(const Filters& filters, const Panels& panels, const Stencil& stencil);

    // Writes `count` rows of a panel, from row `first`, padded with zeros to whole vectors.
    void pack(float* to, const Panels::Panel& panel, Index first, Index count) const;
    // Writes all of every panel, on the thread pool.
    void pack_all(float* packed) const;

  private:
    const Filters& filters_;
    const Panels& panels_;
    Scratch<Index> steps_;
};

// Sums `parts` packed weights, in order, into a weight in C order.
void unpack(float* weight, const float* packed, Index parts, const Panels& panels);

}  // namespace lucid::conv
