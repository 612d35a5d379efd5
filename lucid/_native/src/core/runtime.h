// The extension's services, and the errors that a kernel can raise.
#pragma once

#include "abi.h"

namespace lucid {

extern const Host* host;

// Stops the kernel and raises the matching Python exception. The message is a printf format.
[[noreturn, gnu::format(printf, 2, 3)]] void fail(Status status, const char* format, ...);

// Raises ValueError unless `condition` holds.
inline void require(bool condition, const char* message) {
    if (!condition) [[unlikely]]
        fail(Status::value_error, "%s", message);
}

// Raises IndexError unless 0 <= index < size.
inline void require_index(Index index, Index size) {
    if (index < 0 || index >= size) [[unlikely]] {
        fail(Status::index_error, "index %lld is out of range for size %lld",
             static_cast<long long>(index), static_cast<long long>(size));
    }
}

constexpr Index ceil_div(Index a, Index b) { return (a + b - 1) / b; }
constexpr Index round_up(Index a, Index multiple) { return ceil_div(a, multiple) * multiple; }

// A reference to a lambda, for passing it to code that is compiled only once.
template <class... Args>
class Callback {
  public:
    template <class F>
    Callback(const F& f)
        : target_(&f), call_([](const void* target, Args... args) {
              (*static_cast<const F*>(target))(args...);
          }) {}

    void operator()(Args... args) const { call_(target_, args...); }

  private:
    const void* target_;
    void (*call_)(const void*, Args...);
};

}  // namespace lucid
