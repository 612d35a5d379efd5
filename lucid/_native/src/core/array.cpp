#include "core/array.h"

#include <cstdlib>
#include <utility>

#include "core/parallel.h"

namespace lucid {

bool Layout::is_contiguous() const {
    Index expected = 1;
    for (int d = ndim() - 1; d >= 0; expected *= shape[d--]) {
        if (shape[d] != 1 && strides[d] != expected) return size() == 0;
    }
    return true;
}

bool Layout::is_dense() const { return is_contiguous() || same_layout(compacted()); }

bool Layout::same_layout(const Layout& other) const {
    if (shape != other.shape) return false;
    for (int d = 0; d < ndim(); ++d) {
        if (shape[d] != 1 && strides[d] != other.strides[d]) return size() == 0;
    }
    return true;
}

bool Layout::may_overlap_itself() const {
    if (is_contiguous()) return false;
    const Dims order = memory_order();
    Index reach = 0;
    for (int i = ndim() - 1; i >= 0; --i) {
        const Index length = shape[int(order[i])], stride = std::abs(strides[int(order[i])]);
        if (length > 1 && stride <= reach) return true;
        reach += (length - 1) * stride;
    }
    return false;
}

Layout Layout::c_order(const Dims& shape) {
    Layout layout = {shape, shape};
    Index stride = 1;
    for (int d = shape.size() - 1; d >= 0; --d) {
        layout.strides[d] = stride;
        if (shape[d] > 1) stride *= shape[d];
    }
    return layout;
}

// Dimensions that are broadcast or of length 1 say nothing about order, and stay where they are.
Dims Layout::memory_order() const {
    const auto telling = [&](Index d) { return shape[int(d)] > 1 && strides[int(d)] != 0; };
    const auto step = [&](Index d) { return std::abs(strides[int(d)]); };
    Dims order;
    for (int d = 0; d < ndim(); ++d) order.push_back(d);
    for (int i = 0; i < ndim(); ++i) {
        for (int j = i + 1; j < ndim() && telling(order[i]); ++j) {
            if (telling(order[j]) && step(order[j]) > step(order[i])) std::swap(order[i], order[j]);
        }
    }
    return order;
}

Layout Layout::compacted() const {
    if (is_contiguous()) return c_order(shape);
    const Dims order = memory_order();
    const Layout sorted = c_order(permuted(order).shape);
    Layout layout = *this;
    for (int i = 0; i < ndim(); ++i) layout.strides[int(order[i])] = sorted.strides[i];
    return layout;
}

Layout Layout::permuted(const Dims& order) const {
    require(order.size() == ndim(), "the array has the wrong number of dimensions");
    Layout layout;
    for (Index d : order) {
        layout.shape.push_back(shape[int(d)]);
        layout.strides.push_back(strides[int(d)]);
    }
    return layout;
}

Layout Layout::broadcast_to(const Dims& target) const {
    require(ndim() <= target.size(), "the shapes do not broadcast");
    Layout layout = {target, Dims::filled(target.size(), 0)};
    for (int d = -ndim(); d < 0; ++d) {
        require(shape[d] == target[d] || shape[d] == 1, "the shapes do not broadcast");
        if (shape[d] == target[d]) layout.strides[d] = strides[d];
    }
    return layout;
}

bool broadcast_shapes(Dims& shape, const Dims& other) {
    const bool longer = other.size() > shape.size();
    const Dims shorter = longer ? shape : other;
    if (longer) shape = other;
    for (int d = -shorter.size(); d < 0; ++d) {
        if (shape[d] == 1) shape[d] = shorter[d];
        if (shorter[d] != 1 && shorter[d] != shape[d]) return false;
    }
    return true;
}

bool may_overlap(const void* a, const Layout& a_layout, std::size_t a_size, const void* b,
                 const Layout& b_layout, std::size_t b_size) {
    const auto extent = [](const void* data, const Layout& layout, std::size_t item_size) {
        std::uintptr_t low = std::uintptr_t(data), high = low + item_size;
        for (int d = 0; d < layout.ndim(); ++d) {
            const Index reach = (layout.shape[d] - 1) * layout.strides[d] * Index(item_size);
            (reach < 0 ? low : high) += reach;
        }
        return std::pair(low, high);
    };
    if (a_layout.size() == 0 || b_layout.size() == 0) return false;
    const auto [a_low, a_high] = extent(a, a_layout, a_size);
    const auto [b_low, b_high] = extent(b, b_layout, b_size);
    return a_low < b_high && b_low < a_high;
}

void* allocate_array(const Dims& shape, std::size_t item_size) {
    Index bytes = Index(item_size);
    bool is_empty = false;
    for (Index length : shape) {
        require(length >= 0, "an array cannot have a negative length");
        is_empty |= length == 0;
        require(length == 0 || !__builtin_mul_overflow(bytes, length, &bytes), "array is too big");
    }
    void* data = host->allocate_for_call(is_empty ? 0 : bytes);
    if (!data) fail(Status::memory_error, "cannot allocate %zu bytes", std::size_t(bytes));
    return data;
}

void zero_bytes(void* data, std::size_t bytes) {
    parallel_for(Index(bytes), 1 << 17, [&](Index begin, Index end) {
        std::memset(static_cast<char*>(data) + begin, 0, end - begin);
    });
}

}  // namespace lucid
