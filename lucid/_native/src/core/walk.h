// Visits several arrays of one shape together, in the memory order of the first.
#pragma once

#include <algorithm>

#include "core/array.h"

namespace lucid {

struct Walk {
    static constexpr int max_operands = 6;

    // Dimensions of length 1 are dropped, and neighbours merged where every operand allows it.
    // At least one dimension is left.
    int operands;
    Dims shape, strides[max_operands];

    Walk(const Layout* layouts, int count);
    Walk(std::initializer_list<Layout> layouts) : Walk(layouts.begin(), int(layouts.size())) {}

    Index size() const { return shape.product(); }
    // Each operand's stride along a run.
    Index step(int operand) const { return strides[operand][-1]; }
    // The walk over the other dimensions.
    Walk without(int dim) const;

    // Calls run(offsets, length) for each run along the last dimension in [begin, end).
    template <class Run>
    void visit(Index begin, Index end, Run run) const {
        if (begin >= end) return;
        const int last = shape.size() - 1;
        Index position[max_dims], offsets[max_operands] = {};
        const auto move = [&](int d, Index by) {
            position[d] += by;
            for (int k = 0; k < operands; ++k) offsets[k] += by * strides[k].begin()[d];
        };
        Index rest = begin;
        for (int d = last; d >= 0; --d) {
            position[d] = 0;
            if (rest == 0) continue;
            move(d, rest % shape[d]);
            rest /= shape[d];
        }
        for (;;) {
            const Index length = std::min(end - begin, shape[last] - position[last]);
            run(static_cast<const Index*>(offsets), length);
            if ((begin += length) == end) return;
            if (position[last] != 0) move(last, -position[last]);
            int d = last - 1;
            for (; position[d] + 1 == shape[d]; --d) move(d, -position[d]);
            move(d, 1);
        }
    }
};

// to[j * to_step + i] = from[i * from_step + j], for i below `rows` and j below `columns`.
// T is float or double.
template <class T>
void transpose_block(T* to, Index to_step, const T* from, Index from_step, Index rows,
                     Index columns);

}  // namespace lucid
