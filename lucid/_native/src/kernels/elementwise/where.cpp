// Chooses between two operands by a boolean mask.
#include "core/kernel.h"

namespace lucid {
namespace {

template <class T>
LUCID_INLINE Mask<T> load_flags(const std::uint8_t* bytes) {
#if defined(__AVX2__) && !defined(__AVX512F__)
    std::int64_t word = 0;
    std::memcpy(&word, bytes, lanes<T>);
    const __m128i flags = _mm_cvtsi64_si128(word);
    return (Mask<T>)(sizeof(T) == 4 ? _mm256_cvtepu8_epi32(flags) : _mm256_cvtepu8_epi64(flags));
#else
    Vec<std::uint8_t, lanes<T>> flags;
    std::memcpy(&flags, bytes, sizeof flags);
    return convert<Bits<T>>(convert<std::int32_t>(convert<std::int16_t>(flags)));
#endif
}

// The mask as ones and zeros, which `map` can take.
template <class T>
In<T> as_numbers(In<bool> mask) {
    if (!mask.is_dense()) mask = contiguous(mask);
    const Array<T> numbers = empty_like<T>(mask);
    const auto* bytes = reinterpret_cast<const std::uint8_t*>(mask.data);
    parallel_for(mask.size(), 2 * elements_per_task, [&](Index begin, Index end) {
        Index i = begin;
        for (; i + lanes<T> <= end; i += lanes<T>)
            store(numbers.data + i, load_flags<T>(bytes + i) != 0 ? splat<T>(1) : Vec<T>{});
        for (; i < end; ++i) numbers.data[i] = bytes[i];
    });
    return numbers;
}

// For a dense mask, and operands that each have its layout or one value.
template <class T>
Array<T> choose_flat(const In<bool>& mask, const In<T>& a, const In<T>& b) {
    const Array<T> out = empty_like<T>(mask);
    const auto* bytes = reinterpret_cast<const std::uint8_t*>(mask.data);
    parallel_for(mask.size(), 2 * elements_per_task, [&](Index begin, Index end) {
        const auto repeated = [](const In<T>& x) { return x.ndim() ? Vec<T>{} : splat(*x.data); };
        const Vec<T> one_a = repeated(a), one_b = repeated(b);
        const T* const p = a.ndim() ? a.data : reinterpret_cast<const T*>(&one_a);
        const T* const q = b.ndim() ? b.data : reinterpret_cast<const T*>(&one_b);
        const Index p_step = a.ndim() > 0, q_step = b.ndim() > 0;
        T* const to = out.data;
        Index i = begin;
        for (; i + lanes<T> <= end; i += lanes<T>) {
            const Vec<T> x = load(p + i * p_step), y = load(q + i * q_step);
            store(to + i, load_flags<T>(bytes + i) != 0 ? x : y);
        }
        for (; i < end; ++i) to[i] = bytes[i] ? p[i * p_step] : q[i * q_step];
    });
    return out;
}

template <class T>
In<T> as_array(const In<T>& array) {
    return array;
}
template <class T>
In<T> as_array(const T& number) {
    return {&number, {}};
}

template <class T, class A, class B>
Result where(In<bool> mask, A if_true, B if_false) {
    const In<T> a = as_array<T>(if_true), b = as_array<T>(if_false);
    Dims shape = mask.shape;
    if (!broadcast_shapes(shape, a.shape) || !broadcast_shapes(shape, b.shape)) return decline;
    const auto is_flat = [&](const In<T>& x) { return x.ndim() == 0 || x.same_layout(mask); };
    if (mask.is_dense() && is_flat(a) && is_flat(b)) return choose_flat(mask, a, b);
    if constexpr (std::is_integral_v<T>) {
        const auto spread = [&](const auto& x) { return contiguous(x.broadcast_to(shape)); };
        return choose_flat(spread(mask), a.ndim() ? spread(a) : a, b.ndim() ? spread(b) : b);
    } else {
        return map([](Vec<T> x, Vec<T> y, Vec<T> flag) { return flag != 0 ? x : y; }, a, b,
                   as_numbers<T>(mask));
    }
}

#define OVERLOADS(T) where<T, In<T>, In<T>>, where<T, In<T>, T>, where<T, T, In<T>>
LUCID_KERNEL(elementwise_where, OVERLOADS(float), OVERLOADS(double), OVERLOADS(Index));

}  // namespace
}  // namespace lucid
