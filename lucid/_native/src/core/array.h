// Strided views of memory, and new arrays.
#pragma once

#include <cstring>
#include <type_traits>

#include "core/runtime.h"

namespace lucid {

// Strides count elements, and may be zero or negative. Along a length of 1 they mean nothing.
struct Layout {
    Dims shape, strides;

    int ndim() const { return shape.size(); }
    Index size() const { return shape.product(); }
    // In C order, without gaps.
    bool is_contiguous() const;
    // Fills data[0] to data[size() - 1] in some order of dimensions, such as channels-last.
    bool is_dense() const;
    // The same shape, with every element at the same offset.
    bool same_layout(const Layout& other) const;
    // Two elements may share an address.
    bool may_overlap_itself() const;

    static Layout c_order(const Dims& shape);
    // Dense, with dimensions in the same order in memory as here.
    Layout compacted() const;
    // The dimensions from the largest stride to the smallest.
    Dims memory_order() const;
    Layout permuted(const Dims& order) const;
    // Raises ValueError if the shapes do not broadcast.
    Layout broadcast_to(const Dims& target) const;
};

// A view, cheap to copy. It owns nothing: all arrays stay alive until the kernel returns.
template <class T>
struct Array : Layout {
    T* data = nullptr;

    Array() = default;
    Array(T* data, const Layout& layout) : Layout(layout), data(data) {}
    template <class U>
        requires std::is_same_v<const U, T>
    Array(const Array<U>& other) : Layout(other), data(other.data) {}

    Array permuted(const Dims& order) const { return {data, Layout::permuted(order)}; }
    Array broadcast_to(const Dims& target) const { return {data, Layout::broadcast_to(target)}; }
    Array reshaped(const Dims& target) const {
        require(is_contiguous() && target.product() == size(), "cannot reshape without a copy");
        return {data, c_order(target)};
    }
};

// An argument that the kernel only reads.
template <class T>
using In = Array<const T>;

// Sets `shape` to the shape that it and `other` broadcast to. False if there is none.
bool broadcast_shapes(Dims& shape, const Dims& other);

// Whether the address ranges of two arrays meet.
bool may_overlap(const void* a, const Layout& a_layout, std::size_t a_size, const void* b,
                 const Layout& b_layout, std::size_t b_size);
template <class A, class B>
bool may_overlap(const Array<A>& a, const Array<B>& b) {
    return may_overlap(a.data, a, sizeof(A), b.data, b, sizeof(B));
}

void* allocate_array(const Dims& shape, std::size_t item_size);
void zero_bytes(void* data, std::size_t bytes);
void copy_elements(void* to, const Layout& to_layout, const void* from, const Layout& from_layout,
                   std::size_t item_size);

// The functions that make arrays cannot be called inside a parallel task: use Scratch there.
template <class T>
Array<T> empty(const Dims& shape) {
    T* data = static_cast<T*>(allocate_array(shape, sizeof(T)));
    return {data, Layout::c_order(shape)};
}

// Dense, in the memory order of `like`.
template <class T>
Array<T> empty_like(const Layout& like) {
    T* data = static_cast<T*>(allocate_array(like.shape, sizeof(T)));
    return {data, like.compacted()};
}

template <class T>
Array<T> zeros(const Dims& shape) {
    Array<T> array = empty<T>(shape);
    zero_bytes(array.data, array.size() * sizeof(T));
    return array;
}

// A threaded copy between any two layouts. `from` is broadcast, and must not overlap `to`.
template <class T>
void copy_into(const Array<T>& to, const std::type_identity_t<In<T>>& from) {
    copy_elements(to.data, to, from.data, from.broadcast_to(to.shape), sizeof(T));
}

// `x` itself if it is in C order, or else a copy that is.
template <class T>
In<std::remove_const_t<T>> contiguous(const Array<T>& x) {
    if (x.is_contiguous()) return {x.data, Layout::c_order(x.shape)};
    const auto copy = empty<std::remove_const_t<T>>(x.shape);
    copy_into(copy, x);
    return copy;
}

// `x` itself if it is laid out as the dense array `like` is, or else a copy that is.
template <class T>
In<std::remove_const_t<T>> laid_out_like(const Array<T>& x, const Layout& like) {
    if (x.same_layout(like)) return x;
    const auto copy = empty_like<std::remove_const_t<T>>(like);
    copy_into(copy, x);
    return copy;
}

}  // namespace lucid
