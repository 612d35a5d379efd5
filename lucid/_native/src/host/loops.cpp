#include "host/loops.h"

#include <algorithm>
#include <cstring>

#include "host/pool.h"

namespace lucid {
namespace {

constexpr Index work_per_task = 1 << 15;

void copy_row(float* to, Index to_step, const float* from, Index from_step, Index length) {
    if (to_step == 1 && from_step == 1 && length >= 32) {
        std::memmove(to, from, length * sizeof(float));
        return;
    }
    Index i = 0;
    if (to_step == 1 && from_step == 0) {
        const float four[4] = {*from, *from, *from, *from};
        for (; i + 4 <= length; i += 4) std::memcpy(to + i, four, sizeof four);
    } else if (to_step == 1 && from_step == 1) {
        for (; i + 4 <= length; i += 4) std::memmove(to + i, from + i, 4 * sizeof(float));
    }
    for (; i < length; ++i) to[i * to_step] = from[i * from_step];
}

// Moves elements `begin` to `begin + count` of a strided array to or from contiguous memory.
void transfer(const Loops::Pattern& pattern, float* strided, float* flat, Index begin, Index count,
              bool scatters) {
    const int last = std::max(pattern.shape.size() - 1, 0);
    const Index length = pattern.shape[last], step = pattern.strides[last];
    Index place[max_dims] = {}, offset = 0;
    for (int d = last; d >= 0 && begin; --d) {
        place[d] = begin % pattern.shape[d], begin /= pattern.shape[d];
        offset += place[d] * pattern.strides[d];
    }
    for (;;) {
        const Index row = std::min(count, length - place[last]);
        if (scatters) {
            copy_row(strided + offset, step, flat, 1, row);
        } else {
            copy_row(flat, 1, strided + offset, step, row);
        }
        if (!(count -= row)) return;
        flat += row, offset -= place[last] * step, place[last] = 0;
        for (int d = last - 1; d >= 0; --d) {
            offset += pattern.strides[d];
            if (++place[d] < pattern.shape[d]) break;
            offset -= place[d] * pattern.strides[d], place[d] = 0;
        }
    }
}

void run_range(const Loops& loops, char* const* spaces, Index first, Index end) {
    alignas(64) float registers[Loops::registers][Loops::block + 16];  // staggered in the cache
    for (Index begin = first; begin < end; begin += Loops::block) {
        const Index count = std::min(Loops::block, end - begin);
        const auto at = [&](const Loops::Operand& x) {
            return x.space < 0
                       ? registers[x.offset]
                       : reinterpret_cast<float*>(spaces[x.space]) + (x.offset + (begin & x.mask));
        };
        for (const Loops::Step& step : loops.steps) {
            float *out = at(step.out), *inputs[ShortLoop::most_inputs] = {at(step.inputs[0])};
            if (!step.run && step.pattern < 0) {
                std::memmove(out, inputs[0], count * sizeof(float));
                continue;
            }
            if (!step.run) {
                transfer(loops.patterns[step.pattern], step.scatters ? out : inputs[0],
                         step.scatters ? inputs[0] : out, begin, count, step.scatters);
                continue;
            }
            Index masks[ShortLoop::most_inputs] = {step.inputs[0].mask};
            for (int k = 1; k < step.count; ++k)
                inputs[k] = at(step.inputs[k]), masks[k] = step.inputs[k].mask;
            step.run(out, inputs, masks, count);
        }
    }
}

}  // namespace

void Loops::run(char* const* spaces) const {
    if (work() < 2 * work_per_task || size <= block) return run_range(*this, spaces, 0, size);
    struct Job {
        const Loops& loops;
        char* const* spaces;
        Index chunk;
    } job = {*this, spaces, (work_per_task / Index(steps.size()) / block + 1) * block};
    pool::run((size + job.chunk - 1) / job.chunk,
              [](void* context, Index i) {
                  const auto& [loops, spaces, chunk] = *static_cast<Job*>(context);
                  run_range(loops, spaces, i * chunk, std::min(loops.size, (i + 1) * chunk));
              },
              &job);
}

}  // namespace lucid
