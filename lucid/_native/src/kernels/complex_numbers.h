// A kernel sees a complex array as a real one with a last dimension of 2.
#pragma once

#include "core/kernel.h"

namespace lucid {

// The layout of complex numbers, with strides that count real ones.
inline std::optional<Layout> without_parts(const Layout& x) {
    const int ndim = x.ndim() - 1;
    if (ndim < 0 || x.shape[-1] != 2 || (x.strides[-1] != 1 && x.size() > 0)) return none;
    return Layout{x.shape.slice(0, ndim), x.strides.slice(0, ndim)};
}

// A new array for elements of `parts` numbers, whose dense `layout` then counts real numbers.
template <class T>
Array<T> empty_parts(Layout& layout, int parts) {
    T* const data = empty<T>({layout.size(), parts}).data;
    for (int d = 0; d < layout.ndim(); ++d) layout.strides[d] *= parts;
    Array<T> out = {data, layout};
    if (parts == 2) out.shape.push_back(2), out.strides.push_back(1);
    return out;
}

}  // namespace lucid
