// What the reductions share: an array's axes, split into those that stay and those that go.
#pragma once

#include "core/kernel.h"
#include "core/walk.h"

namespace lucid {

// One axis, several, or None for all.
struct Axes {
    std::optional<Dims> list;
};

inline bool read(const Value*& next, Axes& out) {
    if (next->kind != Value::integral) return read(next, out.list);
    out.list = Dims{next++->integer};
    return true;
}

struct Split {
    Layout kept, reduced;

    // Nothing if the array is empty, or if an axis is out of range or repeated.
    static std::optional<Split> of(const Layout& x, const Axes& axes, bool keepdims) {
        unsigned bits = axes.list ? 0 : ~0u;
        for (Index axis : axes.list.value_or(Dims())) {
            if (axis < -x.ndim() || axis >= x.ndim()) return none;
            const unsigned bit = 1u << (axis < 0 ? axis + x.ndim() : axis);
            if (bits & bit) return none;
            bits |= bit;
        }
        if (x.size() == 0) return none;
        Split split;
        const auto append = [](Layout& layout, Index length, Index stride) {
            layout.shape.push_back(length);
            layout.strides.push_back(stride);
        };
        for (int d = 0; d < x.ndim(); ++d) {
            const bool goes = bits >> d & 1;
            if (goes) append(split.reduced, x.shape[d], x.strides[d]);
            if (!goes || keepdims) append(split.kept, goes ? 1 : x.shape[d], x.strides[d]);
        }
        return split;
    }
};

constexpr Index outputs_per_block = 1024;

// Each thread should read memory of its own, so they share whichever is outermost.
inline bool threads_share_terms(const Walk& kept, const Walk& reduced) {
    const bool outermost = std::abs(reduced.strides[0][0]) > std::abs(kept.strides[0][0]);
    return kept.size() < thread_count() || (outermost && kept.size() <= 4096);
}

// Writes each sum over `divisor`, with no partial sum in float32, which could overflow.
void sum_in_double(float* out, const float* x, const Split& split, double divisor);

}  // namespace lucid
