// The ways of computing a convolution, which also serve each phase of its transpose.
#pragma once

#include "kernels/convolution/panels.h"

namespace lucid::conv {

// Each pixel of `out` is to be the bias, which may be null, plus the filters times its window.
struct Correlation {
    Images<const float> x;
    Filters filters;
    const float* bias;
    Stencil stencil;
    Images<float> out;
};

// Chooses a method and runs it.
void correlate(const Correlation& problem);

// These two return false if they do not suit the problem, and leave `out` to be overwritten.
bool correlate_by_winograd(const Correlation& problem);
bool correlate_few_outputs(const Correlation& problem);

// A task is one block of pixels, for all panels unless there are too few blocks to share out.
struct Schedule {
    Index panels, wanted;
    Blocks blocks;
    Index splits;

    Schedule(const Point& size, const Panels& panels, Index most_pixels);
    // Calls body(box, first panel, end of panels) on the thread pool.
    void run(Callback<const Box&, Index, Index> body) const;
};

}  // namespace lucid::conv
