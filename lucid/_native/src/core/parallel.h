// Loops on the thread pool, and working memory for them.
//
// Which thread runs a task varies, so a task writes only memory that belongs to its index. Results
// are then the same from run to run. A loop inside a task runs on that task's thread.
#pragma once

#include <algorithm>
#include <type_traits>

#include "core/runtime.h"

namespace lucid {

inline int thread_count() { return host->thread_count(); }

// About the fewest elements of cheap arithmetic that are worth handing to another thread.
constexpr Index elements_per_task = 1 << 14;

// The grain for a loop whose every iteration touches this many elements.
constexpr Index grain_for(Index elements) {
    return ceil_div(elements_per_task, std::max<Index>(elements, 1));
}

// Calls task(i) for each i below `count`. An exception in a task is raised from here.
void parallel_tasks(Index count, Callback<Index> task);

// [0, size) cut into `count` nearly equal pieces, each of at least `grain`. For a reduction, give
// each piece a partial result and combine those in order.
struct Chunks {
    Index size, count;

    Chunks(Index size, Index grain, Index most_per_thread = 4);
    Index begin(Index i) const { return i * (size / count) + std::min(i, size % count); }
    Index end(Index i) const { return begin(i + 1); }
};

// Calls body(begin, end) on pieces of [0, size).
void parallel_for(Index size, Index grain, Callback<Index, Index> body);

void* push_scratch(Index count, std::size_t item_size);
void pop_scratch();

// Uninitialised, 64-byte aligned memory that its thread reuses. Keep it as a local variable.
template <class T>
class Scratch {
    static_assert(std::is_trivially_destructible_v<T>);

  public:
    explicit Scratch(Index count) : data_(static_cast<T*>(push_scratch(count, sizeof(T)))) {}
    Scratch(const Scratch&) = delete;
    ~Scratch() { pop_scratch(); }

    T* data() const { return data_; }
    T& operator[](Index i) const { return data_[i]; }

  private:
    T* data_;
};

}  // namespace lucid
