// Dropout in float32, with a mask that is a hash of each element's position in C order.
#include "core/kernel.h"
#include "core/walk.h"

namespace lucid {
namespace {

using Word = std::uint32_t;
using Words = Vec<Word>;

// MurmurHash3's 32-bit finalizer.
LUCID_INLINE Words mix(Words bits) {
    bits = (bits ^ (bits >> 16)) * 0x85ebca6bu;
    bits = (bits ^ (bits >> 13)) * 0xc2b2ae35u;
    return bits ^ (bits >> 16);
}

Result dropout(In<float> input, std::uint64_t cutoff, float scale, std::uint64_t low,
               std::uint64_t high) {
    if ((cutoff | low | high) >> 32) return decline;
    const auto out = empty_like<float>(input);
    if (out.size() == 0) return out;
    const float* all = laid_out_like(input, out).data;
    const Walk walk = {out, Layout::c_order(out.shape)};
    const Word step = Word(walk.step(1));
    parallel_for(walk.size(), elements_per_task, [&](Index begin, Index end) {
        walk.visit(begin, end, [&](const Index* offsets, Index length) {
            const Words first = iota<Word>() * step + (Word(offsets[1]) + Word(low));
            const float* x = all + offsets[0];
            vector_loop<float>(length, [=, y = out.data + offsets[0]](auto at) {
                const Words bits = mix(mix(first + Word(at.index) * step) ^ Word(high));
                at.store(y, bits < Word(cutoff) ? Floats{} : at.load(x) * scale);
            });
        });
    });
    return out;
}
LUCID_KERNEL(dropout, dropout);

}  // namespace
}  // namespace lucid
