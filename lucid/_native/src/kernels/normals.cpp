// NumPy's float32 normal draws, bit for bit: Marsaglia and Tsang's ziggurat, on PCG64. NumPy spends
// most of its time on a mispredicted branch for the sign.
#include <bit>

#include "core/kernel.h"

namespace lucid {
namespace {

using Word = std::uint64_t;
using Wide = unsigned __int128;

// Each step gives two 32-bit words, the low one first.
struct Stream {
    Wide state, increment;
    Word has_spare, spare;

    LUCID_INLINE std::uint32_t next() {
        if (std::exchange(has_spare, !has_spare)) return std::uint32_t(spare);
        state = state * (Wide(0x2360ed051fc65da4) << 64 | 0x4385df649fccf645) + increment;
        const Word bits = std::rotr(Word(state >> 64) ^ Word(state), int(state >> 122));
        spare = bits >> 32;
        return std::uint32_t(bits);
    }
    LUCID_INLINE float uniform() { return float(next() >> 8) * 0x1p-24f; }
};

// 256 layers of one area cover the density. Layer 0 is the base with the tail, and layer 1 the top.
struct Ziggurat {
    static constexpr double edge = 3.654152885361009, area = 0.004928673233974658;
    // For each layer: its width over 2^23, the density there, and the steps wholly under it.
    float step[256], height[256];
    std::uint32_t inside[256];

    Ziggurat() {
        double x = edge, y = std::exp(-x * x / 2);
        step[0] = float(area / y / 0x1p23), height[0] = 1;
        inside[0] = std::uint32_t(std::lround(x * y / area * 0x1p23));
        for (int i = 255; i > 0; --i) {
            step[i] = float(x / 0x1p23), height[i] = float(y);
            y += area / x;
            const double above = i > 1 ? std::sqrt(-2 * std::log(y)) : 0;
            inside[i] = std::uint32_t(std::lround(above / x * 0x1p23));
            x = above;
        }
    }

    LUCID_INLINE float draw(Stream& stream) const {
        const auto signed_by = [](float x, std::uint32_t bit) {
            return std::bit_cast<float>(std::bit_cast<std::uint32_t>(x) | bit << 31);
        };
        for (;;) {
            const std::uint32_t bits = stream.next(), layer = bits & 255, steps = bits >> 9;
            const float x = signed_by(float(steps) * step[layer], bits >> 8);
            if (steps < inside[layer]) [[likely]] return x;
            while (layer == 0) {
                const float beyond = -float(1 / edge) * std::log1p(-stream.uniform());
                if (-2 * std::log1p(-stream.uniform()) > beyond * beyond)
                    return signed_by(float(edge) + unfused(beyond), steps >> 8);
            }
            const float rise = unfused((height[layer - 1] - height[layer]) * stream.uniform());
            if (rise + height[layer] < std::exp(-0.5 * x * x)) return x;
        }
    }
};

Result float32_normals(Array<Word> position, Index count) {
#if !defined(__x86_64__) || defined(__MINGW32__)  // where NumPy's build may round otherwise
    return decline;
#endif
    if (position.shape != Dims{6} || !position.is_contiguous() || count < 0) return decline;
    static const Ziggurat ziggurat;
    Word* const p = position.data;
    Stream stream = {Wide(p[0]) << 64 | p[1], Wide(p[2]) << 64 | p[3], p[4], p[5]};
    const auto out = empty<float>({count});
    for (float *to = out.data, *end = to + count; to < end; ++to) *to = ziggurat.draw(stream);
    p[0] = Word(stream.state >> 64), p[1] = Word(stream.state);
    p[4] = stream.has_spare, p[5] = stream.spare;
    return out;
}

LUCID_KERNEL(float32_normals, float32_normals);

}  // namespace
}  // namespace lucid
