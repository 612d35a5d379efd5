#include "core/parallel.h"

#include <atomic>
#include <exception>
#include <vector>

namespace lucid {

void parallel_tasks(Index count, Callback<Index> task) {
    if (count == 1) return task(0);
    struct Job {
        Callback<Index> task;
        std::atomic<bool> failed = false;
        std::exception_ptr error = nullptr;
    } job = {task};
    const auto run_one = [](void* context, Index i) {
        Job& job = *static_cast<Job*>(context);
        try {
            job.task(i);
        } catch (...) {
            if (!job.failed.exchange(true)) job.error = std::current_exception();
        }
    };
    host->run_tasks(count, run_one, &job);
    if (job.error) std::rethrow_exception(job.error);
}

Chunks::Chunks(Index size, Index grain, Index most_per_thread) : size(size), count(1) {
    grain = std::max<Index>(grain, 1);
    if (size / 2 < grain) return;
    const Index threads = thread_count();
    if (threads > 1) count = std::min(size / grain, threads * most_per_thread);
    if (count > threads) count -= count % threads;
}

void parallel_for(Index size, Index grain, Callback<Index, Index> body) {
    if (size <= 0) return;
    const Chunks chunks(size, grain);
    if (chunks.count == 1) return body(0, size);
    parallel_tasks(chunks.count, [&](Index i) { body(chunks.begin(i), chunks.end(i)); });
}

namespace {

// Scratch objects nest, so each thread keeps one block for each depth of nesting.
struct ScratchStack {
    struct Block {
        void* data = nullptr;
        std::size_t bytes = 0;

        void clear() {
            host->release(data);
            *this = {};
        }
    };
    std::vector<Block> blocks;
    std::size_t depth = 0;

    ~ScratchStack() {
        for (Block& block : blocks) block.clear();
    }
};

thread_local ScratchStack scratch;

#ifdef LUCID_SANITIZE
constexpr std::size_t largest_kept_block = 0;
#else
constexpr std::size_t largest_kept_block = 2 << 20;
#endif

}  // namespace

void* push_scratch(Index count, std::size_t item_size) {
    std::size_t bytes = 0;
    require(count >= 0 && !__builtin_mul_overflow(count, item_size, &bytes), "array is too big");
    ScratchStack& stack = scratch;
    if (stack.depth == stack.blocks.size()) stack.blocks.emplace_back();
    ScratchStack::Block& block = stack.blocks[stack.depth];
    if (!block.data || block.bytes < bytes) {
        block.clear();
        block.data = host->allocate(bytes);
        if (!block.data) fail(Status::memory_error, "cannot allocate %zu bytes", bytes);
        block.bytes = bytes;
    }
    ++stack.depth;
    return block.data;
}

void pop_scratch() {
    ScratchStack& stack = scratch;
    ScratchStack::Block& block = stack.blocks[--stack.depth];
    if (block.bytes > largest_kept_block) block.clear();
}

}  // namespace lucid
