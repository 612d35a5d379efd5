#include "kernels/convolution/images.h"

namespace lucid::conv {

Point to_point(Index sample, const Dims& spatial, Index fill) {
    require(spatial.size() <= 3, "too many spatial dimensions");
    Point point = {sample, fill, fill, fill};
    for (int d = 1; d <= spatial.size(); ++d) point[4 - d] = spatial[-d];
    return point;
}

bool is_supported(const Dims& shape) {
    bool supported = shape.size() >= 3 && shape.size() <= 5;
    for (Index length : shape) supported &= length >= 1 && length <= 1 << 30;
    return supported;
}

Layout channels_last(const Dims& shape) {
    Layout layout = {shape, shape};
    Index stride = shape[1];
    for (int d = shape.size() - 1; d >= 2; stride *= shape[d--]) layout.strides[d] = stride;
    layout.strides[0] = stride;
    layout.strides[1] = 1;
    return layout;
}

In<float> with_adjacent_channels(const In<float>& x) {
    if (x.shape[1] == 1 || x.strides[1] == 1) return x;
    const auto copy = empty_channels_last<float>(x.shape[0], x.shape[1], spatial(x.shape));
    copy_into(copy, x);
    return copy;
}

Point unravel(Index index, const Point& size) {
    Point at;
    for (int axis = 3; axis >= 0; index /= size[axis--]) at[axis] = index % size[axis];
    return at;
}

void fill_offsets(Index* table, const Point& size, const Point& strides, Index base) {
    const Index count = size[3], step = strides[3];
    for_each_point({size[0], size[1], size[2], 1}, [&](const Point& at) {
        const Index start = base + at[0] * strides[0] + at[1] * strides[1] + at[2] * strides[2];
        for (Index i = 0; i < count; ++i) *table++ = start + i * step;
    });
}

}  // namespace lucid::conv
