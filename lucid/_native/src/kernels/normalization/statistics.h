// The mean and the reciprocal deviation of values whose squares float32 cannot hold.
#pragma once

#include "kernels/lines.h"

namespace lucid {

// Whether a variance that was summed in float32, with eps added, can be relied on.
inline bool is_in_range(float variance) { return variance > 1e-30f && variance < infinity<float>; }
inline bool is_in_range(double) { return true; }  // there is no wider type to turn to

// Sets known[0] and known[1] from x[i * row_step + j * step], for i below `rows` and j below
// `width`.
template <class T>
[[gnu::noinline]] void statistics_in_double(T* known, const T* x, Index rows, Index row_step,
                                            Index width, Index step, T eps, bool center) {
    const auto average = [&](auto term) {
        double total = 0;
        for (Index i = 0; i < rows; ++i) {
            for (Index j = 0; j < width; ++j) total += term(double(x[i * row_step + j * step]));
        }
        return total / double(rows * width);
    };
    const double mean = center ? average([](double value) { return value; }) : 0;
    const double variance =
        average([mean](double value) { return (value - mean) * (value - mean); });
    known[0] = T(mean), known[1] = T(1 / std::sqrt(variance + eps));
}

}  // namespace lucid
