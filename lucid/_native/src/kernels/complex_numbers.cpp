// Making and multiplying complex numbers.
#include "kernels/complex_numbers.h"

#include "core/walk.h"

namespace lucid {
namespace {

template <int part>
constexpr int part_lane(int i) {
    return (i & ~1) + part;
}

template <class T>
Result complex_product(In<T> a, In<T> b) {
    const auto left = without_parts(a), right = without_parts(b);
    if (Dims shape = a.shape; !left || !right || !broadcast_shapes(shape, b.shape)) return decline;
    const Layout* const operands[] = {&*left, &*right};
    Layout target = result_layout(operands, 2).compacted();
    const Array<T> out = empty_parts<T>(target, 2);
    if (out.size() == 0) return out;
    const Walk walk = {target, left->broadcast_to(target.shape), right->broadcast_to(target.shape)};
    const Vec<T> signs = (iota<Bits<T>>() & 1) != 0 ? splat<T>(1) : splat<T>(-1);
    const auto pairs = [](const T* from, Index step, Index count) {
        if (step == 2) return count == lanes<T> / 2 ? load(from) : load(from, 2 * count);
        Vec<T> v = {};
        for (int l = 0; l < 2 * count; ++l) v[l] = from[l / 2 * step + l % 2];
        return v;
    };
    parallel_for(walk.size(), elements_per_task / 2, [&](Index begin, Index end) {
        walk.visit(begin, end, [&](const Index* at, Index length) {
            const Index a_step = walk.step(1), b_step = walk.step(2);
            const T *const p = a.data + at[1], *const q = b.data + at[2];
            T* const to = out.data + at[0];
            vector_loop<T>(2 * length, [&](auto part) {
                const Index i = part.index / 2, count = part.count / 2;
                const Vec<T> u = pairs(p + i * a_step, a_step, count);
                const Vec<T> v = pairs(q + i * b_step, b_step, count);
                const Vec<T> crossed = shuffle<part_lane<1>>(u, u) * shuffle<partner_lane<1>>(v, v);
                part.store(to, shuffle<part_lane<0>>(u, u) * v + signs * crossed);
            });
        });
    });
    return out;
}

template <class T>
Result paired_parts(In<T> real, In<T> imaginary) {
    if (real.shape != imaginary.shape || real.ndim() == max_dims) return decline;
    Layout layout = real.compacted();
    const T *const re = laid_out_like(real, layout).data, *const im =
                                                              laid_out_like(imaginary, layout).data;
    const Array<T> out = empty_parts<T>(layout, 2);
    parallel_for(real.size(), elements_per_task, [&](Index i, Index end) {
        T* const to = out.data;
        for (; i + lanes<T> <= end; i += lanes<T>) {
            const Vec<T> a = load(re + i), b = load(im + i);
            store(to + 2 * i, shuffle<interleaved_lane<lanes<T>, 0>>(a, b));
            store(to + 2 * i + lanes<T>, shuffle<interleaved_lane<lanes<T>, 1>>(a, b));
        }
        for (; i < end; ++i) to[2 * i] = re[i], to[2 * i + 1] = im[i];
    });
    return out;
}

template <class T>
Result real_blocks(In<T> z) {
    const auto source = without_parts(z);
    if (!source || source->ndim() < 2) return decline;
    Dims shape = source->shape;
    const Index width = shape[-1], step = source->strides[-1];
    shape[-2] *= 2, shape[-1] *= 2;
    const auto out = empty<T>(shape);
    if (out.size() == 0) return out;
    Layout starts = *source;
    starts.shape[-1] = 1;
    const Walk rows = {Layout::c_order(starts.shape), starts};
    parallel_for(rows.size(), grain_for(4 * width), [&](Index begin, Index end) {
        rows.visit(begin, end, [&](const Index* at, Index count) {
            for (Index i = 0; i < count; ++i) {
                const T* from = z.data + at[1] + i * rows.step(1);
                T *const top = out.data + (at[0] + i) * 4 * width, *const bottom = top + 2 * width;
                for (Index j = 0; j < width; ++j) {
                    const T re = from[j * step], im = from[j * step + 1];
                    top[2 * j] = bottom[2 * j + 1] = re;
                    top[2 * j + 1] = im, bottom[2 * j] = -im;
                }
            }
        });
    });
    return out;
}

LUCID_KERNEL(complex_product, complex_product<float>, complex_product<double>);
LUCID_KERNEL(paired_parts, paired_parts<float>, paired_parts<double>);
LUCID_KERNEL(real_blocks, real_blocks<float>, real_blocks<double>);

}  // namespace
}  // namespace lucid
