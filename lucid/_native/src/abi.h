// What passes between the Python extension (host/) and a library of kernels. No Python here.
#pragma once

#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <stdexcept>

namespace lucid {

using Index = std::int64_t;

// Arrays with more dimensions than this are left to the NumPy twins.
constexpr int max_dims = 8;

// A shape, strides, or any other short tuple of integers. Negative positions count from the end.
class Dims {
  public:
    Dims() = default;
    Dims(std::initializer_list<Index> values) {
        for (Index value : values) push_back(value);
    }
    static Dims filled(int size, Index value) {
        Dims dims;
        while (dims.size() < size) dims.push_back(value);
        return dims;
    }

    int size() const { return size_; }
    Index& operator[](int i) { return values_[i < 0 ? i + size_ : i]; }
    Index operator[](int i) const { return values_[i < 0 ? i + size_ : i]; }
    const Index* begin() const { return values_; }
    const Index* end() const { return values_ + size_; }

    void push_back(Index value) {
        if (size_ == max_dims) throw std::length_error("too many dimensions");
        values_[size_++] = value;
    }
    // The entries from `first` up to, not including, `last`.
    Dims slice(int first, int last) const {
        Dims dims;
        for (int i = first; i < last; ++i) dims.push_back(values_[i]);
        return dims;
    }
    Index product() const {
        Index total = 1;
        for (Index value : *this) total *= value;
        return total;
    }
    bool operator==(const Dims& other) const {
        bool same = size_ == other.size_;
        for (int i = 0; same && i < size_; ++i) same = values_[i] == other.values_[i];
        return same;
    }

  private:
    int size_ = 0;
    Index values_[max_dims] = {};
};

// An element type in NumPy's terms: kind 'b', 'i', 'u' or 'f', and a size in bytes.
struct DType {
    char kind;
    int size;
    bool operator==(const DType&) const = default;
};

// One argument or result. A tuple is followed directly by its `integer` items.
struct Value {
    enum Kind { other, none, boolean, integral, large_unsigned, real, text, array, tuple };
    Kind kind = other;
    Index integer = 0;  // also the length of a text or tuple
    double number = 0;
    void* data = nullptr;
    DType dtype = {};
    bool writable = false;
    Dims shape, strides;           // strides count elements
    mutable bool written = false;  // set when a kernel takes the array for writing
};

enum class Status { done, declined, value_error, index_error, memory_error, type_error, bug };

// The services that the extension gives to kernels.
struct Host {
    int (*thread_count)();
    void (*run_tasks)(Index count, void (*task)(void* context, Index i), void* context);
    void* (*allocate)(std::size_t bytes);  // null if there is no memory
    void (*release)(void* data);
    // Memory that is freed when the call ends, unless it is returned.
    void* (*allocate_for_call)(std::size_t bytes);
    void (*set_result)(const Value* values);
    void (*set_error)(Status status, const char* message);
};

// An elementwise float32 kernel's bare loop, for short arrays, where reading layouts would take
// longer than the arithmetic. Element i of input k is inputs[k][i & masks[k]]: a mask of -1 goes
// with a contiguous array, and a mask of 0 with `copies` copies of a number.
struct ShortLoop {
    static constexpr int most_inputs = 4, copies = 16;
    int inputs = 0;
    void (*run)(float* out, const float* const* inputs, const Index* masks, Index size) = nullptr;
};

// The kernels of a library form a linked list.
struct KernelEntry {
    const char* name;
    Status (*call)(const Value* arguments, int count);
    ShortLoop short_loop;
    const KernelEntry* next;
};

// The type of `lucid_kernels`, the one symbol that a library exports.
using LibraryEntry = const KernelEntry* (*)(const Host* host);

}  // namespace lucid
