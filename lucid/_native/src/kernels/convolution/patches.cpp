#include "kernels/convolution/patches.h"

#include <numeric>

#include "core/simd.h"

namespace lucid::conv {

bool Geometry::is_supported(int rank) const {
    const auto within = [rank](const Dims& values, Index least) {
        const auto fits = [least](Index value) { return value >= least && value <= 1 << 30; };
        return values.size() == rank && std::all_of(values.begin(), values.end(), fits);
    };
    return within(stride, 1) && within(padding, 0) && within(dilation, 1) && groups >= 1 &&
           groups <= 1 << 30;
}

bool read(const Value*& next, Geometry& out) {
    if (next->kind != Value::tuple || next->integer != 4) return false;
    ++next;
    return lucid::read(next, out.stride) && lucid::read(next, out.padding) &&
           lucid::read(next, out.dilation) && lucid::read(next, out.groups);
}

Stencil::Stencil(const Dims& kernel, const Geometry& geometry)
    : taps(to_point(1, kernel, 1)),
      stride(to_point(1, geometry.stride, 1)),
      dilation(to_point(1, geometry.dilation, 1)),
      padding(to_point(0, geometry.padding, 0)) {}

Blocks::Blocks(const Point& size, Index most_pixels) : size_(size) {
    Index room = most_pixels;
    for (int axis = 3; axis >= 0; --axis) {
        // A block of several short rows has less border than a block of one long row.
        const Index longest = axis == 3 && size[2] > 1 ? std::min<Index>(room, 64) : room;
        counts_[axis] = ceil_div(size[axis], longest);
        room /= ceil_div(size[axis], counts_[axis]);
    }
}

Box Blocks::operator[](Index i) const {
    const Point at = unravel(i, counts_);
    Box box;
    for (int axis = 0; axis < 4; ++axis) {
        box.first[axis] = at[axis] * size_[axis] / counts_[axis];
        box.size[axis] = (at[axis] + 1) * size_[axis] / counts_[axis] - box.first[axis];
    }
    return box;
}

Index pixels_per_block(Index channels, const Stencil& stencil) {
    Index pixels = (1 << 16) / channels;
    for (int axis = 1; axis < 4; ++axis)
        pixels /= std::min(stencil.stride[axis], stencil.taps[axis]);
    return std::clamp<Index>(pixels, 128, 512);
}

Index tasks_for(double work) {
    const int threads = thread_count();
    return threads == 1 ? 1 : Index(std::clamp(work / (1 << 18), 1.0, 4.0 * threads));
}

Patches::Plan Patches::plan(const Images<const float>& x, const Stencil& stencil, const Box& box,
                            bool whole_vectors) {
    Plan plan;
    plan.pitch = whole_vectors || x.channels > 16 ? round_up(x.channels, lanes<float>) : x.channels;
    plan.in_place = !whole_vectors || plan.pitch == x.channels;
    // Pixels a large power of two apart would compete for the same few sets of the cache.
    if (plan.pitch % 64 == 0) plan.pitch += 16;
    for (int axis = 0; axis < 4; ++axis) {
        const Index taps = stencil.taps[axis], stride = stencil.stride[axis];
        const Index dilation = taps > 1 ? stencil.dilation[axis] : 0;
        const Index start = box.first[axis] * stride - stencil.padding[axis];
        const Index span = (box.size[axis] - 1) * stride + (taps - 1) * dilation;
        plan.in_place &= start >= 0 && start + span < x.size[axis];
        // Windows share their slots, unless they lie so far apart that one each takes fewer.
        const Index unit = std::gcd(stride, dilation);
        const bool shared = span / unit + 1 <= box.size[axis] * taps;
        plan.slots[axis] = shared ? span / unit + 1 : box.size[axis] * taps;
        plan.per_pixel[axis] = shared ? stride / unit : taps;
        plan.per_tap[axis] = shared ? dilation / unit : 1;
    }
    return plan;
}

Patches::Patches(const Images<const float>& x, const Stencil& stencil, const Box& box,
                 bool whole_vectors)
    : plan_(plan(x, stencil, box, whole_vectors)),
      tap_count_(volume(stencil.taps)),
      copy_(plan_.in_place ? 0 : volume(plan_.slots) * plan_.pitch + lanes<float>),
      pixels_(volume(box.size)),
      taps_(tap_count_),
      data_(plan_.in_place ? x.data : copy_.data()) {
    Point per_pixel, per_tap;
    Index slot = plan_.pitch;
    for (int axis = 3; axis >= 0; slot *= plan_.slots[axis--]) {
        const Index unit = plan_.in_place ? x.strides[axis] : slot;
        const Point& pixel_step = plan_.in_place ? stencil.stride : plan_.per_pixel;
        const Point& tap_step = plan_.in_place ? stencil.dilation : plan_.per_tap;
        per_pixel[axis] = box.size[axis] > 1 ? unit * pixel_step[axis] : 0;
        per_tap[axis] = stencil.taps[axis] > 1 ? unit * tap_step[axis] : 0;
        if (plan_.in_place) {
            data_ += unit * (box.first[axis] * stencil.stride[axis] - stencil.padding[axis]);
        }
    }
    fill_offsets(pixels_.data(), box.size, per_pixel);
    fill_offsets(taps_.data(), stencil.taps, per_tap);
    if (!plan_.in_place) copy(x, stencil, box);
}

void Patches::copy(const Images<const float>& x, const Stencil& stencil, const Box& box) {
    // Along each axis, the input position that each slot holds, or -1 for padding.
    const Point& slots = plan_.slots;
    const Scratch<Index> table(slots[0] + slots[1] + slots[2] + slots[3]);
    std::array<Index*, 4> sources;
    for (int axis = 0; axis < 4; ++axis) {
        sources[axis] = axis ? sources[axis - 1] + slots[axis - 1] : table.data();
        std::fill_n(sources[axis], slots[axis], -1);
        for (Index t = 0; t < stencil.taps[axis]; ++t) {
            Index at = box.first[axis] * stencil.stride[axis] + t * stencil.dilation[axis] -
                       stencil.padding[axis];
            for (Index o = 0; o < box.size[axis]; ++o, at += stencil.stride[axis]) {
                if (at < 0 || at >= x.size[axis]) continue;
                sources[axis][o * plan_.per_pixel[axis] + t * plan_.per_tap[axis]] = at;
            }
        }
    }

    // Whole vectors are stored. What runs past one slot is overwritten by the next.
    float* to = copy_.data();
    const Index channels = x.channels, pitch = plan_.pitch, step = x.strides[3], count = slots[3];
    const Index* const columns = sources[3];
    for_each_point({slots[0], slots[1], slots[2], 1}, [&](const Point& slot) {
        const Point at = {sources[0][slot[0]], sources[1][slot[1]], sources[2][slot[2]], 0};
        const bool inside = at[0] >= 0 && at[1] >= 0 && at[2] >= 0;
        const float* row = inside ? x.data + x.offset(at) : nullptr;
        for (Index w = 0; w < count; ++w, to += pitch) {
            if (inside && columns[w] >= 0) {
                const float* from = row + columns[w] * step;
                vector_loop<float>(channels, [=](auto c) { store(to + c.index, c.load(from)); });
            } else {
                for (Index c = 0; c < channels; c += lanes<float>) store(to + c, Vec<float>{});
            }
        }
    });
}

void Patches::fill_steps(Index* steps, Index channels) const {
    const Index count = tap_count_;
    for (Index c = 0; c < channels; ++c) {
        for (Index t = 0; t < count; ++t) *steps++ = taps_[t] + c;
    }
}

}  // namespace lucid::conv
