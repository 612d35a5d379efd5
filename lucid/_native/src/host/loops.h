// A run of elementwise float32 steps, taken block by block so that what passes between them stays
// in the cache. `lucid/_compile/fusing.py` forms the runs.
#pragma once

#include <vector>

#include "abi.h"

namespace lucid {

struct Loops {
    static constexpr Index block = 1024;
    static constexpr int registers = 16;

    // Counted in floats from the start of a space, or a register's number if `space` is negative.
    struct Operand {
        int space;
        std::int32_t mask;  // as in ShortLoop
        Index offset;
    };
    // Without `run` it copies. Any `pattern` lays out its input or, if it `scatters`, its result,
    // whose mask is then 0.
    struct Step {
        decltype(ShortLoop::run) run;
        int count, pattern;
        bool scatters;
        Operand out, inputs[ShortLoop::most_inputs];
    };
    struct Pattern {
        Dims shape, strides;
    };

    Index size = 0;
    std::vector<Step> steps;
    std::vector<Pattern> patterns;

    Index work() const { return size * Index(steps.size()); }
    void run(char* const* spaces) const;
};

}  // namespace lucid
