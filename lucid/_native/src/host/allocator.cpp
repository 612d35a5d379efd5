// Freed blocks wait in one list for each size class. The cache is bounded twice: by a fixed
// limit, and so that live and cached memory together stay near the most that was ever live.
// The blocks that have waited longest go first.
#include "host/allocator.h"

#include <algorithm>
#include <bit>
#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <mutex>
#include <new>

#include "host/arena.h"
#include "host/platform.h"
#include "host/pool.h"

namespace lucid::allocator {
namespace {

using std::size_t;

constexpr size_t alignment = 64, megabyte = 1 << 20;
constexpr size_t largest_request = size_t(1) << 56;
constexpr int classes_per_doubling = 8, class_count = 64 * classes_per_doubling;

// Sanitized builds neither round sizes up nor reuse blocks, so that every stray access is seen.
#ifdef LUCID_SANITIZE
constexpr bool exact = true;
#else
constexpr bool exact = false;
#endif

struct Block;
struct Links {
    Block *newer, *older;
};

// The header that lies just before a buffer.
struct alignas(alignment) Block {
    void* allocation;  // null if the block lies in the arena
    size_t capacity;
    int size_class;
    Links in_class, in_cache;
};

template <Links Block::* links>
struct List {
    Block *newest = nullptr, *oldest = nullptr;

    void push(Block* block) {
        block->*links = {nullptr, newest};
        (newest ? (newest->*links).newer : oldest) = block;
        newest = block;
    }
    void remove(Block* block) {
        const auto [newer, older] = block->*links;
        (newer ? (newer->*links).older : newest) = older;
        (older ? (older->*links).newer : oldest) = newer;
    }
};

std::mutex mutex;
List<&Block::in_class> by_class[class_count];
List<&Block::in_cache> by_age;
size_t live = 0, most_live = 0, cached = 0;

size_t cache_limit_for(size_t memory) {
    if (exact) return 0;
    return std::min(std::clamp(memory / 16, 128 * megabyte, 2048 * megabyte), memory / 8);
}

size_t cache_limit = [] {
    platform::on_fork([] { mutex.lock(); }, [] { mutex.unlock(); }, [] { mutex.unlock(); });
    return cache_limit_for(platform::physical_memory());
}();

void free_block(Block* block) {
    if (exact) return operator delete(block->allocation, std::align_val_t(alignment));
    if (!block->allocation) return arena::give_back(block, sizeof(Block) + block->capacity);
    std::free(block->allocation);
}

void uncache(Block* block) {
    by_class[block->size_class].remove(block);
    by_age.remove(block);
    cached -= block->capacity;
}

void shrink_cache_to(size_t bytes) {
    while (cached > bytes) {
        Block* block = by_age.oldest;
        uncache(block);
        free_block(block);
    }
}

Block* new_block(size_t capacity, int size_class, bool zeroed) {
    if (!exact && capacity >= arena::smallest && capacity < arena::largest) {
        if (void* shared = arena::take(sizeof(Block) + capacity))
            return new (shared) Block{nullptr, capacity, size_class};
    }
    void* allocation = nullptr;
    if (exact) {
        allocation = operator new(sizeof(Block) + capacity, std::align_val_t(alignment),
                                  std::nothrow);
        if (!allocation) return nullptr;
        std::memset(allocation, zeroed ? 0 : 0xff, sizeof(Block) + capacity);  // 0xff reads as NaN
    } else {
        const size_t total = alignment + sizeof(Block) + capacity;
        allocation = zeroed ? std::calloc(total, 1) : std::malloc(total);
        if (!allocation) return nullptr;
        if (total >= 4 * megabyte) platform::ask_for_huge_pages(allocation, total);
    }
    const size_t padding = -reinterpret_cast<std::uintptr_t>(allocation) % alignment;
    return new (static_cast<char*>(allocation) + padding) Block{allocation, capacity, size_class};
}

void clear(void* data, size_t bytes) {
    static constexpr size_t piece = 128 << 10;
    struct Span {
        char* data;
        size_t bytes;
    } span = {static_cast<char*>(data), bytes};
    const auto clear_piece = [](void* context, Index i) {
        const auto [data, bytes] = *static_cast<Span*>(context);
        std::memset(data + i * piece, 0, std::min<size_t>(piece, bytes - i * piece));
    };
    pool::run(Index((bytes + piece - 1) / piece), clear_piece, &span);
}

void* obtain(size_t bytes, bool zeroed) {
    if (bytes > largest_request) return nullptr;
    const size_t last = std::max(bytes, alignment) - 1;
    const int shift = std::bit_width(last / (2 * classes_per_doubling));
    const int size_class = shift * classes_per_doubling + int(last >> shift);
    const size_t capacity = exact ? std::max<size_t>(bytes, 1) : ((last >> shift) + 1) << shift;

    std::unique_lock lock(mutex);
    Block* block = by_class[size_class].newest;
    const bool reused = block != nullptr;
    if (reused) {
        uncache(block);
    } else {
        const size_t needed = live + capacity, peak = std::max(most_live, needed);
        shrink_cache_to(peak + peak / 2 + 16 * megabyte - needed);
        block = new_block(capacity, size_class, zeroed);
        if (!block) {
            shrink_cache_to(0);
            block = new_block(capacity, size_class, zeroed);
        }
        if (!block) return nullptr;
    }
    live += capacity;
    most_live = std::max(most_live, live);
    lock.unlock();
    if (zeroed && (reused || !block->allocation)) clear(block + 1, bytes);
    return block + 1;
}

Block* block_of(void* data) { return static_cast<Block*>(data) - 1; }

}  // namespace

void* allocate(size_t bytes) { return obtain(bytes, false); }

void* allocate_zeroed(size_t bytes) { return obtain(bytes, true); }

void* reallocate(void* data, size_t bytes) {
    void* moved = allocate(bytes);
    if (moved && data) {
        std::memcpy(moved, data, std::min(bytes, block_of(data)->capacity));
        release(data);
    }
    return moved;
}

void release(void* data) {
    if (!data) return;
    Block* block = block_of(data);
    std::lock_guard lock(mutex);
    live -= block->capacity;
    if (block->capacity > cache_limit / 2) return free_block(block);
    by_class[block->size_class].push(block);
    by_age.push(block);
    cached += block->capacity;
    shrink_cache_to(cache_limit);
}

void set_memory_limit(size_t bytes) {
    std::lock_guard lock(mutex);
    cache_limit = cache_limit_for(std::min(bytes, platform::physical_memory()));
    shrink_cache_to(cache_limit);
}

Usage usage() {
    std::lock_guard lock(mutex);
    return {live, cached, cache_limit};
}

void empty_cache() {
    std::lock_guard lock(mutex);
    shrink_cache_to(0);
    most_live = live;
}

}  // namespace lucid::allocator
