// Copies between layouts, for elements of any common dtype.
#include "core/kernel.h"

namespace lucid {
namespace {

template <class T>
Result copy_array(In<T> x, bool c_order) {
    const Array<T> out = c_order ? empty<T>(x.shape) : empty_like<T>(x);
    copy_into(out, x);
    return out;
}

template <class T>
Result assign(Array<T> to, In<T> from) {
    Dims shape = to.shape;
    if (may_overlap(to, from)) return decline;
    if (!broadcast_shapes(shape, from.shape) || shape != to.shape) return decline;
    copy_into(to, from);
    return none;
}

LUCID_KERNEL(copy_array, copy_array<float>, copy_array<double>, copy_array<std::int64_t>,
             copy_array<std::int32_t>);
LUCID_KERNEL(assign, assign<float>, assign<double>, assign<std::int64_t>, assign<std::int32_t>);

}  // namespace
}  // namespace lucid
