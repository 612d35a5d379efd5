// Rotary positions, in float32 and on 16-bit floats.
#include "core/halves.h"
#include "core/kernel.h"
#include "core/walk.h"

namespace lucid {
namespace {

void turn(float* y, const float* x, const float* cos, const float* sin, Index width) {
    const Index half = width / 2;
    vector_loop<float>(half, [=](auto at) {
        const Floats a = at.load(x), b = at.load(x + half);
        at.store(y, a * at.load(cos) + b * at.load(sin));
        at.store(y + half, b * at.load(cos + half) + a * at.load(sin + half));
    });
}

bool fits(const Layout& x, const Layout& cos, const Layout& sin) {
    return x.ndim() >= 2 && x.size() > 0 && x.shape[-1] % 2 == 0 && sin.shape == cos.shape &&
           cos.shape == Dims{x.shape[-2], x.shape[-1]};
}

// Calls row(to, from, cos, sin, memory for two rows) for each row of x.
template <class T, class Row>
Array<T> by_rows(In<T> x, In<float> cos, In<float> sin, Row row) {
    if (x.strides[-1] != 1 || !x.is_dense()) x = contiguous(x);
    const Array<T> out = {empty<T>(x.shape).data, x};
    const Index width = x.shape[-1];
    Layout rows = x, tables = Layout::c_order(cos.shape).broadcast_to(x.shape);
    rows.shape[-1] = tables.shape[-1] = 1;
    const Walk walk = {rows, tables};
    const float *cosines = contiguous(cos).data, *sines = contiguous(sin).data;
    parallel_for(walk.size(), grain_for(width), [&](Index begin, Index end) {
        const Scratch<float> memory(2 * width);
        walk.visit(begin, end, [&](const Index* at, Index count) {
            for (Index i = 0; i < count; ++i) {
                const Index place = at[0] + i * walk.step(0), angle = at[1] + i * walk.step(1);
                row(out.data + place, x.data + place, cosines + angle, sines + angle,
                    memory.data());
            }
        });
    });
    return out;
}

Result rotate(In<float> x, In<float> cos, In<float> sin) {
    if (!fits(x, cos, sin)) return decline;
    const auto row = [width = x.shape[-1]](float* y, const float* from, const float* c,
                                           const float* s, float*) { turn(y, from, c, s, width); };
    return by_rows(x, cos, sin, row);
}
LUCID_KERNEL(rotate, rotate);

Result rotate_halves(In<Half> x, In<Half> cos, In<Half> sin, bool bfloat) {
    if (!fits(x, cos, sin)) return decline;
    const Index width = x.shape[-1];
    const auto row = [=](Half* y, const Half* from, const float* c, const float* s, float* wide) {
        widen(wide, from, width, bfloat);
        turn(wide + width, wide, c, s, width);
        narrow(y, wide + width, width, bfloat);
    };
    return by_rows(x, widened(cos, bfloat), widened(sin, bfloat), row);
}
LUCID_KERNEL(rotate_halves, rotate_halves);

}  // namespace
}  // namespace lucid
