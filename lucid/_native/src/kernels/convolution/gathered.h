// A matrix product whose left operand is read through two tables of offsets. With pixels in one
// table and taps in the other that operand is the unfolded input, which is never built.
#pragma once

#include <algorithm>

#include "core/simd.h"

namespace lucid::conv {

// The most columns that one product can have.
constexpr Index panel_width = lanes<float> * (vector_registers == 32 ? 4 : 2);
// No more columns than this take shorter vectors, which many processors run twice as fast.
constexpr int narrow_width = std::min(lanes<float>, 8);

// c[c_rows[i] + j] = start + sum over k of a[a_rows[i] + a_steps[k]] * b[k * b_stride + j]
struct GatheredProduct {
    Index rows, depth, columns;
    const float* a;
    const Index* a_rows;
    const Index* a_steps;
    const float* b;  // each row can be read up to a whole number of vectors
    Index b_stride;
    float* c;
    const Index* c_rows;
    // The start is what c holds if `accumulate`, or else bias[j], or else zero.
    bool accumulate = false;
    const float* bias = nullptr;
    // Column j reads `a` j elements further on, in whole vectors: a depthwise convolution.
    bool lanewise = false;
};

void multiply(const GatheredProduct& product);

}  // namespace lucid::conv
