// Turns plain C++ functions into functions of the extension. See docs/native.md.
#pragma once

#include <optional>
#include <string_view>
#include <tuple>
#include <vector>

#include "core/array.h"

// Registers a kernel under `name`. The first function whose parameters fit the arguments runs;
// if none does, Python gets NotImplemented and runs the twin.
#define LUCID_KERNEL(name, ...)                                      \
    static const ::lucid::Registration registration_of_##name(#name, \
                                                              ::lucid::call_first<__VA_ARGS__>)

namespace lucid {

template <class T>
constexpr DType dtype_of = {std::is_same_v<T, bool>       ? 'b'
                            : std::is_floating_point_v<T> ? 'f'
                            : std::is_signed_v<T>         ? 'i'
                                                          : 'u',
                            sizeof(T)};

// `return decline;` hands the call to the twin. Decline before writing to any argument.
constexpr struct Decline {
} decline;
// `return none;` gives Python's None.
constexpr std::nullopt_t none = std::nullopt;

// What a kernel returns: a new array, a number, `none`, an optional, `decline`, or a tuple of
// those, written {a, b} or as a std::vector.
class Result {
  public:
    Result(Decline);
    Result(std::nullopt_t);
    Result(bool value);
    Result(int value);
    Result(Index value);
    Result(double value);
    Result(std::initializer_list<Result> items);
    Result(const Result& other);
    ~Result();
    template <class T>
    Result(const Array<T>& array) : Result(array.data, dtype_of<std::remove_const_t<T>>, array) {}
    template <class T>
    Result(const std::optional<T>& value) : Result(value ? Result(*value) : Result(none)) {}
    template <class T>
    Result(const std::vector<T>& items) : Result(std::initializer_list<Result>()) {
        for (const T& item : items) append(item);
    }

    // Sends this to Python.
    Status deliver() const;

  private:
    Result(const void* data, DType dtype, const Layout& layout);
    void append(const Result& item);

    Value first_;
    std::vector<Value> all_;  // for a tuple: itself, then its items
};

// Each `read` takes one argument from `next`, and says whether it fits the parameter's type.
bool read(const Value*& next, bool& out);
bool read(const Value*& next, int& out);
bool read(const Value*& next, Index& out);
bool read(const Value*& next, std::uint64_t& out);
bool read(const Value*& next, float& out);
bool read(const Value*& next, double& out);
bool read(const Value*& next, std::string_view& out);
bool read(const Value*& next, Dims& out);
bool read_array(const Value& value, DType dtype, bool written, Layout& out);
template <class T>
bool read(const Value*& next, std::vector<T>& out);

template <class T>
bool read(const Value*& next, Array<T>& out) {
    out.data = static_cast<T*>(next->data);
    return read_array(*next++, dtype_of<std::remove_const_t<T>>, !std::is_const_v<T>, out);
}

template <class T>
bool read(const Value*& next, std::optional<T>& out) {
    if (next->kind != Value::none) return read(next, out.emplace());
    ++next;
    return true;
}

template <class T>
bool read(const Value*& next, std::vector<T>& out) {
    if (next->kind != Value::tuple) return false;
    out.resize(next++->integer);
    for (T& item : out) {
        if (!read(next, item)) return false;
    }
    return true;
}

template <class... Parameters>
Status try_call(Result (*kernel)(Parameters...), const Value* next, int count) {
    if (count != sizeof...(Parameters)) return Status::type_error;
    std::tuple<std::remove_cvref_t<Parameters>...> arguments;
    const auto call = [&](auto&... argument) {
        return (read(next, argument) && ...) ? kernel(argument...).deliver() : Status::declined;
    };
    return std::apply(call, arguments);
}

// Gives Python the exception being handled.
Status report_exception();

template <auto... kernels>
Status call_first(const Value* arguments, int count) {
    try {
        bool counted = false;
        const auto attempt = [&](auto kernel) {
            const Status status = try_call(kernel, arguments, count);
            counted |= status != Status::type_error;
            return status == Status::done;
        };
        if ((attempt(kernels) || ...)) return Status::done;
        if (!counted) fail(Status::type_error, "%d is the wrong number of arguments", count);
        return Status::declined;
    } catch (...) {
        return report_exception();
    }
}

struct Registration : KernelEntry {
    Registration(const char* name, Status (*call)(const Value*, int), ShortLoop short_loop = {});
};

}  // namespace lucid
