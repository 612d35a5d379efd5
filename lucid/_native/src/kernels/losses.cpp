// Losses that compare two arrays element by element.
#include "core/kernel.h"

namespace lucid {
namespace {

template <class T>
Result binary_log_loss(In<T> x, In<T> y) {
    if (x.shape != y.shape) return decline;
    const auto loss = [](Vec<T> p, Vec<T> target) {
        const Vec<T> least = splat<T>(-100);
        return (target - 1) * max(least, log1p(-p)) - target * max(least, log(p));
    };
    return map(loss, x, y);
}
LUCID_KERNEL(binary_log_loss, binary_log_loss<float>, binary_log_loss<double>);

template <class T>
Result require_within(In<T> x, T low, T high) {
    const T* const values = laid_out_like(x, x.compacted()).data;
    parallel_for(x.size(), 4 * elements_per_task, [&](Index begin, Index end) {
        Mask<T> outside = {};
        vector_loop<T>(end - begin, [&](auto at) {
            const Vec<T> value = at.load(values + begin, low);
            outside |= (value < low) | (value > high);
        });
        require(!any(outside), "a value is out of range");
    });
    return none;
}
LUCID_KERNEL(require_within, require_within<float>, require_within<double>);

}  // namespace
}  // namespace lucid
