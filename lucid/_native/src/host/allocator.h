// 64-byte aligned memory that is kept for reuse, because fresh pages fault on first touch.
#pragma once

#include <cstddef>

namespace lucid::allocator {

// These return null if there is no memory, and may be called from any thread.
void* allocate(std::size_t bytes);
void* allocate_zeroed(std::size_t bytes);
void* reallocate(void* data, std::size_t bytes);
void release(void* data);

// Sizes the cache for a process that may use less than all of the machine's memory.
void set_memory_limit(std::size_t bytes);

struct Usage {
    std::size_t live, cached, cache_limit;
};
Usage usage();

// Gives every cached buffer back to the system.
void empty_cache();

}  // namespace lucid::allocator
