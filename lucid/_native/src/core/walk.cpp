// Walks, and the strided copy that is built on them.
#include "core/walk.h"

#include "core/parallel.h"
#include "core/simd.h"

namespace lucid {

Walk::Walk(const Layout* layouts, int count) : operands(count) {
    for (Index d : layouts[0].memory_order()) {
        const Index length = layouts[0].shape[int(d)];
        if (length == 1) continue;
        bool merges = shape.size() > 0;
        for (int k = 0; merges && k < count; ++k) {
            merges = strides[k][-1] == layouts[k].strides[int(d)] * length;
        }
        if (!merges) {
            shape.push_back(1);
            for (int k = 0; k < count; ++k) strides[k].push_back(0);
        }
        shape[-1] *= length;
        for (int k = 0; k < count; ++k) strides[k][-1] = layouts[k].strides[int(d)];
    }
    if (shape.size() == 0) {
        shape = {1};
        for (int k = 0; k < count; ++k) strides[k] = {1};
    }
}

Walk Walk::without(int dim) const {
    Walk rest = *this;
    rest.shape[dim] = 1;
    Layout layouts[max_operands];
    for (int k = 0; k < operands; ++k) layouts[k] = {rest.shape, strides[k]};
    return Walk(layouts, operands);
}

namespace {

template <class T>
LUCID_INLINE void transpose_square(T* to, Index to_step, const T* from, Index from_step) {
    Vec<T> block[lanes<T>];
    LUCID_UNROLL
    for (Index r = 0; r < lanes<T>; ++r) block[r] = load(from + r * from_step);
    transpose(block);
    LUCID_UNROLL
    for (Index r = 0; r < lanes<T>; ++r) store(to + r * to_step, block[r]);
}

#if defined(__AVX2__) && !defined(__AVX512F__)
// AVX2 is slow to move lanes between the halves of a vector, so the loads do that part.
LUCID_INLINE void transpose_square(float* to, Index to_step, const float* from, Index from_step) {
    LUCID_UNROLL
    for (int half = 0; half < 2; ++half, from += 4, to += 4 * to_step) {
        __m256 x[4];
        LUCID_UNROLL
        for (int r = 0; r < 4; ++r)
            x[r] = _mm256_loadu2_m128(from + (r + 4) * from_step, from + r * from_step);
        const __m256 a = _mm256_unpacklo_ps(x[0], x[1]), b = _mm256_unpacklo_ps(x[2], x[3]);
        const __m256 c = _mm256_unpackhi_ps(x[0], x[1]), d = _mm256_unpackhi_ps(x[2], x[3]);
        _mm256_storeu_ps(to, _mm256_shuffle_ps(a, b, 0x44));
        _mm256_storeu_ps(to + to_step, _mm256_shuffle_ps(a, b, 0xee));
        _mm256_storeu_ps(to + 2 * to_step, _mm256_shuffle_ps(c, d, 0x44));
        _mm256_storeu_ps(to + 3 * to_step, _mm256_shuffle_ps(c, d, 0xee));
    }
}
#endif

}  // namespace

template <class T>
void transpose_block(T* to, Index to_step, const T* from, Index from_step, Index rows,
                     Index columns) {
    constexpr Index side = lanes<T>;
    for (Index i = 0; i < rows; i += side) {
        for (Index j = 0; j < columns; j += side) {
            const T* source = from + i * from_step + j;
            T* target = to + j * to_step + i;
            const Index height = std::min(side, rows - i), width = std::min(side, columns - j);
            if (height == side && width == side) {
                transpose_square(target, to_step, source, from_step);
            } else if (height * width >= 4 * side && side > 4) {
                Vec<T> block[side];
                for (Index r = 0; r < side; ++r) {
                    block[r] = r < height ? load(source + r * from_step, width) : Vec<T>{};
                }
                transpose(block);
                for (Index r = 0; r < width; ++r) store(target + r * to_step, block[r], height);
            } else {
                for (Index r = 0; r < height; ++r) {
                    for (Index c = 0; c < width; ++c)
                        target[c * to_step + r] = source[r * from_step + c];
                }
            }
        }
    }
}

template void transpose_block(float*, Index, const float*, Index, Index, Index);
template void transpose_block(double*, Index, const double*, Index, Index, Index);

namespace {

// The target is contiguous along the last dimension, and the source along `across`.
template <class T>
void copy_transposed(T* to, const T* from, const Walk& walk, int across) {
    const Index rows = walk.shape[-1], columns = walk.shape[across];
    const Index to_step = walk.strides[0][across], from_step = walk.step(1);
    const Index height = columns < 16 ? 512 : 64, width = rows < 16 ? 512 : 64;
    const Index down = ceil_div(rows, height), tiles = down * ceil_div(columns, width);
    Walk planes = walk;
    planes.shape[-1] = 1;
    planes = planes.without(across);
    const Index grain = grain_for(std::min(rows, height) * std::min(columns, width));
    parallel_for(planes.size() * tiles, grain, [&](Index begin, Index end) {
        for (Index t = begin; t < end; ++t) {
            const Index i = t % tiles % down * height, j = t % tiles / down * width;
            planes.visit(t / tiles, t / tiles + 1, [&](const Index* at, Index) {
                transpose_block(to + at[0] + j * to_step + i, to_step,
                                from + at[1] + i * from_step + j, from_step,
                                std::min(height, rows - i), std::min(width, columns - j));
            });
        }
    });
}

// Elements are only moved, so T is any type of their size.
template <class T>
void copy_as(void* target, const void* source, const Walk& walk) {
    T* to = static_cast<T*>(target);
    const T* from = static_cast<const T*>(source);
    if constexpr (sizeof(T) >= 4) {
        for (int d = 0; d < walk.shape.size() - 1 && walk.step(0) == 1; ++d) {
            if (walk.strides[1][d] != 1 || walk.step(1) <= 1) continue;
            using Real = std::conditional_t<sizeof(T) == 4, float, double>;
            return copy_transposed(static_cast<Real*>(target), static_cast<const Real*>(source),
                                   walk, d);
        }
    }
    parallel_for(walk.size(), elements_per_task, [&](Index begin, Index end) {
        walk.visit(begin, end, [&](const Index* at, Index length) {
            T* y = to + at[0];
            const T* x = from + at[1];
            const Index to_step = walk.step(0), from_step = walk.step(1);
            Index i = 0;
            if (to_step == 1 && from_step == 1) {
                // The C library's memcpy is slow to start on rows, and best only on long runs.
                if (sizeof(T) < 4 || length > elements_per_task)
                    return void(std::memcpy(y, x, length * sizeof(T)));
            }
            if constexpr (sizeof(T) >= 4) {
                if (to_step == 1 && from_step == 1) {
                    return vector_loop<T>(length, [&](auto at) { at.store(y, at.load(x)); });
                } else if (to_step == 1 && from_step == 0) {
                    const Vec<T> value = splat(*x);
                    for (; i + lanes<T> <= length; i += lanes<T>) store(y + i, value);
                } else if (to_step == 1 && from_step == -1) {
                    for (; i + lanes<T> <= length; i += lanes<T>) {
                        const Vec<T> values = load(x - i - (lanes<T> - 1));
                        store(y + i, shuffle<partner_lane<lanes<T> - 1>>(values, values));
                    }
                }
            }
            for (; i < length; ++i) y[i * to_step] = x[i * from_step];
        });
    });
}

}  // namespace

void copy_elements(void* to, const Layout& to_layout, const void* from, const Layout& from_layout,
                   std::size_t item_size) {
    if (to_layout.size() == 0) return;
    const Walk walk = {to_layout, from_layout};
    switch (item_size) {
        case 1:
            return copy_as<std::uint8_t>(to, from, walk);
        case 2:
            return copy_as<std::uint16_t>(to, from, walk);
        case 4:
            return copy_as<std::int32_t>(to, from, walk);
        default:
            return copy_as<std::int64_t>(to, from, walk);
    }
}

}  // namespace lucid
