#include "core/halves.h"

#include "core/map.h"
#include "core/parallel.h"
#include "core/walk.h"

namespace lucid {
namespace {

template <class Stored>
void widen_from(float* to, const Half* from, Index count) {
    const auto* stored = reinterpret_cast<const Stored*>(from);
    vector_loop<float>(count, [=](auto at) { at.store(to, load_wide(at, stored)); });
}

template <auto rounded>
void narrow_by(Half* to, const float* from, Index count) {
    vector_loop<float>(count, [=](auto at) {
        const halves::Halves bits = rounded(at.load(from));
        std::memcpy(to + at.index, &bits, at.count * sizeof(Half));
    });
}

template <class To, class From>
Array<To> converted(In<From> x, bool bfloat, void (*convert)(To*, const From*, Index, bool)) {
    if (!x.is_dense()) x = contiguous(x);
    const Array<To> out = empty_like<To>(x);
    constexpr Index line = 64;
    const Index size = x.size();
    parallel_for(ceil_div(size, line), elements_per_task / line, [&](Index begin, Index end) {
        const Index first = begin * line;
        convert(out.data + first, x.data + first, std::min(end * line, size) - first, bfloat);
    });
    return out;
}

}  // namespace

void widen(float* to, const Half* from, Index count, bool bfloat) {
    (bfloat ? widen_from<BFloat16> : widen_from<Float16>)(to, from, count);
}

void narrow(Half* to, const float* from, Index count, bool bfloat) {
    bfloat ? narrow_by<halves::to_bfloat16>(to, from, count)
           : narrow_by<halves::to_float16>(to, from, count);
}

Array<float> widened(In<Half> x, bool bfloat) { return converted(x, bfloat, widen); }
Array<Half> narrowed(In<float> x, bool bfloat) { return converted(x, bfloat, narrow); }

Array<Half> map_halves(std::initializer_list<In<Half>> given, bool bfloat,
                       Callback<float*, const float* const*, Index> run) {
    constexpr Index block = 512;
    const int count = int(given.size());
    require(count == 1 || count == 2, "one or two inputs are needed");
    const In<Half>* inputs = given.begin();
    const Layout* const operands[] = {inputs, inputs + count - 1};
    const Array<Half> out = empty_like<Half>(result_layout(operands, count));
    if (out.size() == 0) return out;
    Layout layouts[3] = {out};
    for (int k = 0; k < count; ++k) layouts[k + 1] = inputs[k].Layout::broadcast_to(out.shape);
    const Walk walk(layouts, count + 1);
    // The result is dense and is visited in order, so short runs can share a block.
    parallel_for(walk.size(), elements_per_task, [&](Index begin, Index end) {
        alignas(64) float wide[3][block];
        const float* const from[] = {wide[1], wide[2]};
        for (Index first = begin; first < end; first += block) {
            const Index size = std::min(block, end - first);
            Half gathered[2][block];
            const Half* sources[] = {gathered[0], gathered[1]};
            Index filled = 0;
            walk.visit(first, first + size, [&](const Index* at, Index length) {
                for (int k = 0; k < count; ++k) {
                    const Half* x = inputs[k].data + at[k + 1];
                    const Index step = walk.step(k + 1);
                    Half* to = gathered[k] + filled;
                    if (step == 1 && length == size) {
                        sources[k] = x;
                    } else if (step == 1) {
                        std::memcpy(to, x, length * sizeof(Half));
                    } else if (step == 0) {
                        const Vec<Half> copies = splat(*x);
                        Index i = 0;
                        for (; i + lanes<Half> <= length; i += lanes<Half>) store(to + i, copies);
                        std::fill(to + i, to + length, *x);
                    } else {
                        for (Index i = 0; i < length; ++i) to[i] = x[i * step];
                    }
                }
                filled += length;
            });
            for (int k = 0; k < count; ++k) widen(wide[k + 1], sources[k], size, bfloat);
            run(wide[0], from, size);
            narrow(out.data + first, wide[0], size, bfloat);
        }
    });
    return out;
}

}  // namespace lucid
