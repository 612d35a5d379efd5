// Dropout, with a mask that is a hash of each element's position in C order.
#include "core/kernel.h"
#include "core/walk.h"

namespace lucid {
namespace {

using Word = std::uint32_t;

// MurmurHash3's 32-bit finalizer.
template <Vector Words>
LUCID_INLINE Words mix(Words bits) {
    bits = (bits ^ (bits >> 16)) * 0x85ebca6bu;
    bits = (bits ^ (bits >> 13)) * 0xc2b2ae35u;
    return bits ^ (bits >> 16);
}

template <class T>
Result dropout(In<T> input, std::uint64_t cutoff, T scale, std::uint64_t low, std::uint64_t high) {
    if ((cutoff | low | high) >> 32) return decline;
    const auto out = empty_like<T>(input);
    if (out.size() == 0) return out;
    const T* all = laid_out_like(input, out).data;
    const Walk walk = {out, Layout::c_order(out.shape)};
    const Word step = Word(walk.step(1));
    parallel_for(walk.size(), elements_per_task, [&](Index begin, Index end) {
        walk.visit(begin, end, [&](const Index* offsets, Index length) {
            const auto first =
                convert<Word>(iota<Bits<T>>()) * step + (Word(offsets[1]) + Word(low));
            const T* x = all + offsets[0];
            vector_loop<T>(length, [=, y = out.data + offsets[0]](auto at) {
                const auto bits = mix(mix(first + Word(at.index) * step) ^ Word(high));
                at.store(y, convert<Bits<T>>(bits < Word(cutoff)) ? Vec<T>{} : at.load(x) * scale);
            });
        });
    });
    return out;
}
LUCID_KERNEL(dropout, dropout<float>, dropout<double>);

}  // namespace
}  // namespace lucid
