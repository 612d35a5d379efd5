#include "core/bind.h"

#include <cstdarg>
#include <cstdio>
#include <new>

namespace lucid {
namespace {

const KernelEntry* all_kernels = nullptr;

struct Failure {
    Status status;
    char message[256];
};

bool is_integer(const Value& value) {
    return value.kind == Value::integral || value.kind == Value::boolean;
}

}  // namespace

const Host* host = nullptr;

#if defined(_WIN32)
#define LUCID_EXPORT __declspec(dllexport)
#else
#define LUCID_EXPORT [[gnu::visibility("default")]]
#endif

extern "C" LUCID_EXPORT const KernelEntry* lucid_kernels(const Host* services) {
    host = services;
    return all_kernels;
}

Registration::Registration(const char* name, Status (*call)(const Value*, int),
                           ShortLoop short_loop)
    : KernelEntry{name, call, short_loop, all_kernels} {
    all_kernels = this;
}

void fail(Status status, const char* format, ...) {
    Failure failure = {status, {}};
    va_list arguments;
    va_start(arguments, format);
    std::vsnprintf(failure.message, sizeof failure.message, format, arguments);
    va_end(arguments);
    throw failure;
}

Status report_exception() {
    const auto report = [](Status status, const char* message) {
        host->set_error(status, message);
        return status;
    };
    try {
        throw;
    } catch (const Failure& failure) {
        return report(failure.status, failure.message);
    } catch (const std::bad_alloc&) {
        return report(Status::memory_error, "out of memory");
    } catch (const std::length_error& error) {
        return report(Status::value_error, error.what());
    } catch (const std::exception& error) {
        return report(Status::bug, error.what());
    }
}

Result::Result(Decline) {}
Result::Result(std::nullopt_t) : first_{Value::none} {}
Result::Result(bool value) : first_{Value::boolean, value} {}
Result::Result(int value) : first_{Value::integral, value} {}
Result::Result(Index value) : first_{Value::integral, value} {}
Result::Result(double value) : first_{Value::real, 0, value} {}
Result::Result(const Result& other) = default;
Result::~Result() = default;

Result::Result(const void* data, DType dtype, const Layout& layout)
    : first_{Value::array,  0, 0, const_cast<void*>(data), dtype, true, layout.shape,
             layout.strides} {}

Result::Result(std::initializer_list<Result> items) : first_{Value::tuple} {
    all_.reserve(items.size() + 1);
    all_.push_back(first_);
    for (const Result& item : items) append(item);
}

void Result::append(const Result& item) {
    ++all_.front().integer;
    if (item.all_.empty()) all_.push_back(item.first_);
    all_.insert(all_.end(), item.all_.begin(), item.all_.end());
}

Status Result::deliver() const {
    if (first_.kind == Value::other) return Status::declined;
    host->set_result(all_.empty() ? &first_ : all_.data());
    return Status::done;
}

bool read(const Value*& next, bool& out) {
    out = next->integer != 0;
    return is_integer(*next++);
}

bool read(const Value*& next, Index& out) {
    out = next->integer;
    return is_integer(*next++);
}

bool read(const Value*& next, int& out) {
    Index wide = 0;
    return read(next, wide) && (out = int(wide)) == wide;
}

bool read(const Value*& next, std::uint64_t& out) {
    const Value& value = *next++;
    out = std::uint64_t(value.integer);
    if (value.kind == Value::array && value.dtype == dtype_of<std::uint64_t> && !value.shape.size())
        return out = *static_cast<const std::uint64_t*>(value.data), true;  // a replay's seed
    return value.kind == Value::large_unsigned || (is_integer(value) && value.integer >= 0);
}

bool read(const Value*& next, double& out) {
    const Value& value = *next++;
    out = value.number;
    return value.kind == Value::real || value.kind == Value::large_unsigned || is_integer(value);
}

bool read(const Value*& next, float& out) {
    double wide = 0;
    const bool fits = read(next, wide);
    out = float(wide);
    return fits;
}

bool read(const Value*& next, std::string_view& out) {
    if (next->kind != Value::text) return false;
    out = {static_cast<const char*>(next->data), std::size_t(next->integer)};
    ++next;
    return true;
}

bool read(const Value*& next, Dims& out) {
    if (next->kind != Value::tuple || next->integer > max_dims) return false;
    out = Dims::filled(int(next++->integer), 0);
    for (int i = 0; i < out.size(); ++i) {
        if (!read(next, out[i])) return false;
    }
    return true;
}

bool read_array(const Value& value, DType dtype, bool written, Layout& out) {
    if (value.kind != Value::array || value.dtype != dtype) return false;
    out = {value.shape, value.strides};
    value.written |= written;
    return !written || (value.writable && !out.may_overlap_itself());
}

}  // namespace lucid
