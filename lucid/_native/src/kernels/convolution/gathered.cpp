#include "kernels/convolution/gathered.h"

#include <algorithm>

#include "core/runtime.h"

namespace lucid::conv {
namespace {

constexpr int width = lanes<float>;

// The first lanes of `v` as a vector of another length, with zeros in any further lanes.
template <int count, Vector V>
LUCID_INLINE Vec<float, count> resized(V v) {
    if constexpr (sizeof v == count * sizeof(float)) return v;
#if defined(__AVX512F__)
    else if constexpr (count == 8)
        return _mm512_maskz_extractf32x8_ps(0xff, v, 0);
    else
        return _mm512_maskz_insertf32x8(0xffff, _mm512_setzero_ps(), v, 0);
#endif
}

// Computes `height` rows from `first` in registers. Rows past the end repeat the last one.
// Only the first `used` lanes of each vector are computed.
template <int height, int vectors, bool lanewise, int used>
[[gnu::noinline]] void multiply_tile(const GatheredProduct& p, Index first) {
    const Index last = std::min<Index>(p.rows - first, height) - 1;
    const Index tail = p.columns - (vectors - 1) * width;
    const auto load_columns = [tail](const float* row, int v) {
        const bool whole = v + 1 < vectors || (vector_bytes < 64 && tail == width);
        return whole ? load(row + v * width) : load(row + v * width, tail);
    };

    Vec<float, used> start[vectors], sums[height][vectors];
    LUCID_UNROLL
    for (int v = 0; v < vectors; ++v) {
        start[v] = resized<used>(p.bias ? load_columns(p.bias, v) : Vec<float>{});
    }
    const float* a[height];
    LUCID_UNROLL
    for (int i = 0; i < height; ++i) {
        a[i] = p.a + p.a_rows[first + std::min<Index>(i, last)];
        LUCID_UNROLL
        for (int v = 0; v < vectors; ++v) sums[i][v] = start[v];
    }

    const float* b = p.b;
    const Index b_stride = p.b_stride;
    for (const Index *step = p.a_steps, *end = step + p.depth; step != end; ++step, b += b_stride) {
        Vec<float, used> right[vectors];
        LUCID_UNROLL
        for (int v = 0; v < vectors; ++v) std::memcpy(&right[v], b + v * width, sizeof right[v]);
        LUCID_UNROLL
        for (int i = 0; i < height; ++i) {
            const float* left = a[i] + *step;
            LUCID_UNROLL
            for (int v = 0; v < vectors; ++v) {
                if constexpr (lanewise) {
                    sums[i][v] += load(left + v * width) * right[v];
                } else {
                    sums[i][v] += *left * right[v];
                }
            }
        }
    }

    const bool accumulate = p.accumulate;
    float* const c = p.c;
    const Index* const c_rows = p.c_rows + first;
    LUCID_UNROLL
    for (int i = 0; i < height; ++i) {
        if (i > last) break;
        float* row = c + c_rows[i];
        LUCID_UNROLL
        for (int v = 0; v < vectors; ++v) {
            Vec<float> sum = resized<width>(sums[i][v]);
            if (accumulate) sum += load_columns(row, v);
            if (v + 1 < vectors || tail == width) {
                store(row + v * width, sum);
            } else {
                store(row + v * width, sum, tail);
            }
        }
    }
}

template <int vectors, bool lanewise, int used = width>
void multiply_rows(const GatheredProduct& p) {
    // Three quarters of the vector registers hold sums, and each row takes a general register.
    constexpr int tall = lanewise ? 3 : std::min(12, vector_registers * 3 / 4 / vectors);
    constexpr int low = lanewise ? tall : (tall + 2) / 3;
    Index row = 0;
    for (; p.rows - row > 2 * low; row += tall)
        multiply_tile<tall, vectors, lanewise, used>(p, row);
    for (; row < p.rows; row += low) multiply_tile<low, vectors, lanewise, used>(p, row);
}

template <int vectors>
void multiply_within(const GatheredProduct& p) {
    if constexpr (vectors > 1) {
        if (p.columns <= (vectors - 1) * width) return multiply_within<vectors - 1>(p);
    } else if constexpr (narrow_width < width) {
        if (p.columns <= narrow_width && !p.lanewise)
            return multiply_rows<1, false, narrow_width>(p);
    }
    p.lanewise ? multiply_rows<vectors, true>(p) : multiply_rows<vectors, false>(p);
}

}  // namespace

void multiply(const GatheredProduct& product) { multiply_within<panel_width / width>(product); }

}  // namespace lucid::conv
