// Maxout in float32, and the hash of token ids.
#include <bit>

#include "core/kernel.h"

namespace lucid {
namespace {

Result maxout(In<float> input) {
    if (input.ndim() != 2 || input.shape[1] == 0) return decline;
    const Index rows = input.shape[0], pieces = input.shape[1];
    if (pieces > std::numeric_limits<std::int32_t>::max()) return decline;
    const float* x = contiguous(input).data;
    const auto out = empty<float>({rows});
    const auto winners = empty<Index>({rows});
    parallel_for(rows, grain_for(2 * pieces), [&](Index begin, Index end) {
        // A lane for each row. Lanes past the end repeat the last row.
        for (Index first = begin; first < end; first += lanes<float>) {
            const Index count = std::min<Index>(lanes<float>, end - first);
            const auto column = [&](Index piece) {
                Floats values;
                LUCID_UNROLL
                for (int i = 0; i < lanes<float>; ++i) {
                    values[i] = x[(first + std::min<Index>(i, count - 1)) * pieces + piece];
                }
                return values;
            };
            Floats best = splat(-infinity<float>);
            Mask<float> winner = {};
            for (std::int32_t piece = 0; piece < pieces; ++piece) {
                const Floats values = column(piece);
                // A NaN wins against anything but an earlier NaN.
                winner = values <= best ? winner : best == best ? splat(piece) : winner;
                best = maximum(best, values);
            }
            store(out.data + first, best, count);
            for (int i = 0; i < count; ++i) winners.data[first + i] = winner[i];
        }
    });
    return {out, winners};
}
LUCID_KERNEL(maxout, maxout);

Result maxout_backward(In<float> grad, In<Index> winners, Index pieces) {
    if (grad.ndim() != 1 || winners.shape != grad.shape || pieces < 0) return decline;
    const float* g = contiguous(grad).data;
    const Index* winner = contiguous(winners).data;
    const auto out = empty<float>({grad.shape[0], pieces});
    parallel_for(grad.shape[0], grain_for(pieces), [&](Index begin, Index end) {
        std::fill(out.data + begin * pieces, out.data + end * pieces, 0.0f);
        for (Index i = begin; i < end; ++i) {
            const Index piece = winner[i];
            if (piece >= 0 && piece < pieces) out.data[i * pieces + piece] = g[i];
        }
    });
    return out;
}
LUCID_KERNEL(maxout_backward, maxout_backward);

std::uint64_t finish(std::uint64_t h) {
    h = (h ^ (h >> 33)) * 0xff51afd7ed558ccd;
    h = (h ^ (h >> 33)) * 0xc4ceb9fe1a85ec53;
    return h ^ (h >> 33);
}

// MurmurHash3 x64-128, for a key of 8 bytes.
Result hash_ids(In<Index> ids, std::uint64_t seed) {
    if (ids.ndim() != 1) return decline;
    const Index* id = contiguous(ids).data;
    const auto out = empty<std::uint32_t>({ids.shape[0], 4});
    parallel_for(ids.shape[0], grain_for(16), [&](Index begin, Index end) {
        for (Index i = begin; i < end; ++i) {
            const std::uint64_t k =
                std::rotl(std::uint64_t(id[i]) * 0x87c37b91114253d5, 31) * 0x4cf5ad432745937f;
            const std::uint64_t a = (seed ^ k ^ 8) + (seed ^ 8), b = (seed ^ 8) + a;
            const std::uint64_t first = finish(a) + finish(b), second = finish(b) + first;
            std::uint32_t* words = out.data + 4 * i;
            words[0] = std::uint32_t(first), words[1] = std::uint32_t(first >> 32);
            words[2] = std::uint32_t(second), words[3] = std::uint32_t(second >> 32);
        }
    });
    return out;
}
LUCID_KERNEL(hash_ids, hash_ids);

}  // namespace
}  // namespace lucid
