// Threaded elementwise functions of arrays with any strides, which broadcast as in NumPy.
//
//     return map([](auto x, auto y) { return x * y + 1; }, a, b);
#pragma once

#include "core/array.h"
#include "core/simd.h"

namespace lucid {

// The dense layout for the result of these operands: that of the first one not broadcast.
Layout result_layout(const Layout* const* operands, int count);

// Calls run(out, inputs, length) on contiguous runs, gathering and scattering where it must.
template <class T>
void map_runs(const Array<T>& out, const In<T>* inputs, int count,
              Callback<T*, const T* const*, Index> run);

// Writes f(inputs...) to `out`, which may be one of the inputs but must not otherwise overlap any.
// `f` takes and returns Vec<T>. T is float or double, and there are at most five inputs.
template <class T, class F, class... Inputs>
void map_into(const Array<T>& out, F f, const Inputs&... inputs) {
    static_assert(sizeof...(inputs) <= 5);
    const auto run = [&f](T* y, const T* const* x, Index length) {
        [&]<std::size_t... k>(std::index_sequence<k...>) {
            const T* const from[] = {x[k]...};
            vector_loop<T>(length, [&, f](auto at) { at.store(y, f(at.load(from[k])...)); });
        }(std::index_sequence_for<Inputs...>());
    };
    const In<T> views[] = {inputs...};
    map_runs<T>(out, views, sizeof...(inputs), run);
}

template <class F, class T, class... Rest>
Array<std::remove_const_t<T>> map(F f, const Array<T>& first, const Rest&... rest) {
    const Layout* const operands[] = {&first, &rest...};
    const auto out =
        empty_like<std::remove_const_t<T>>(result_layout(operands, 1 + sizeof...(rest)));
    map_into(out, f, first, rest...);
    return out;
}

}  // namespace lucid
