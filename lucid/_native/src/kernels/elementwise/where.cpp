// Chooses between two float32 operands by a boolean mask.
#include "core/kernel.h"

namespace lucid {
namespace {

// The mask as ones and zeros, which `map` can take.
In<float> as_numbers(In<bool> mask) {
    if (!mask.is_dense()) mask = contiguous(mask);
    const Array<float> numbers = empty_like<float>(mask);
    const auto* bytes = reinterpret_cast<const std::uint8_t*>(mask.data);
    parallel_for(mask.size(), 2 * elements_per_task, [&](Index begin, Index end) {
        Index i = begin;
        for (; i + lanes<float> <= end; i += lanes<float>) {
            Vec<std::uint8_t, lanes<float>> flags;
            std::memcpy(&flags, bytes + i, sizeof flags);
            store(numbers.data + i,
                  convert<float>(convert<std::int32_t>(convert<std::int16_t>(flags))));
        }
        for (; i < end; ++i) numbers.data[i] = bytes[i];
    });
    return numbers;
}

In<float> as_array(const In<float>& array) { return array; }
In<float> as_array(const float& number) { return {&number, {}}; }

template <class A, class B>
Result where(In<bool> mask, A if_true, B if_false) {
    const In<float> a = as_array(if_true), b = as_array(if_false);
    Dims shape = mask.shape;
    if (!broadcast_shapes(shape, a.shape) || !broadcast_shapes(shape, b.shape)) return decline;
    return map([](Floats x, Floats y, Floats flag) { return flag != 0.0f ? x : y; }, a, b,
               as_numbers(mask));
}

LUCID_KERNEL(elementwise_where, where<In<float>, In<float>>, where<In<float>, float>,
             where<float, In<float>>);

}  // namespace
}  // namespace lucid
