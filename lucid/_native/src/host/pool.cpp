// Each thread starts on its own share of a job's tasks, so that it meets the same data from one
// kernel to the next, and then takes tasks from the ends of other shares. The caller works too,
// and waits only for tasks that have begun: a worker that is asleep or descheduled delays nobody.
#include "host/pool.h"

#include <algorithm>
#include <atomic>
#include <chrono>
#include <condition_variable>
#include <mutex>
#include <thread>

#include "host/platform.h"

namespace lucid::pool {
namespace {

using namespace std::chrono_literals;

using Clock = std::chrono::steady_clock;

// Waking a thread can take longer than the kernel it is woken for, so a waiting thread stays awake
// through the Python of a training step. At first it only spins, because a yield can hand a whole
// time slice to a spinning BLAS thread. Then it offers its processor to others between looks.
constexpr auto spin_time = 200us, awake_time = 4000us;
// A yield this long means that another thread wanted the processor. Waits then end in sleep after
// `spin_time`, for a while: the scheduler favours a thread that wakes over one that has yielded.
constexpr auto taken_yield = 200us, crowded_time = 50000us;

// A place to wait for a condition on atomics: by spinning at first, then asleep.
class Signal {
  public:
    template <class Ready>
    void wait(Ready ready) {
        if (stay_awake(ready)) return;
        std::unique_lock lock(mutex_);
        ++sleepers_;
        wake_.wait(lock, ready);
        --sleepers_;
    }

    void notify() {
        if (sleepers_ == 0) return;
        {
            std::lock_guard lock(mutex_);
        }
        wake_.notify_all();
    }

  private:
    template <class Ready>
    static bool stay_awake(Ready ready) {
        if (ready()) return true;
        static thread_local Clock::time_point crowded_until;
        for (const auto start = Clock::now();;) {
            for (int i = 0; i < 32; ++i, platform::relax()) {
                if (ready()) return true;
            }
            const auto now = Clock::now();
            if (now - start < spin_time) continue;
            if (now - start > awake_time || now < crowded_until) return false;
            std::this_thread::yield();
            if (const auto after = Clock::now(); after - now > taken_yield)
                crowded_until = after + crowded_time;
        }
    }

    std::atomic<int> sleepers_ = 0;
    std::mutex mutex_;
    std::condition_variable wake_;
};

// A range of unclaimed tasks, with both ends in one atomic word.
class alignas(128) Share {
  public:
    void assign(Index first, Index last) {
        range_.store(std::uint64_t(last) << 32 | first, std::memory_order_release);
    }

    // Returns the first or the last task, or -1 if there is none.
    Index claim(bool from_front) {
        std::uint64_t range = range_.load(std::memory_order_relaxed);
        for (;;) {
            const Index first = range & 0xffffffff, last = range >> 32;
            if (first == last) return -1;
            const std::uint64_t rest = from_front ? range + 1 : range - (1ull << 32);
            if (range_.compare_exchange_weak(range, rest)) return from_front ? first : last - 1;
        }
    }

  private:
    std::atomic<std::uint64_t> range_ = 0;
};

std::atomic<int> wanted_threads = 1;

class Pool {
  public:
    bool try_run(Index count, void (*task)(void*, Index), void* context) {
        if (in_use_.exchange(true, std::memory_order_acquire)) return false;
        if (wanted_threads != sized_for_) resize(wanted_threads);
        const int threads = threads_;
        caller_cpu_.store(platform::current_cpu(), std::memory_order_relaxed);
        task_ = task;
        context_ = context;
        unfinished_.store(count, std::memory_order_relaxed);
        for (int t = 0; t < threads; ++t) {
            shares_[t].assign((count * t + threads - 1) / threads,
                              (count * (t + 1) + threads - 1) / threads);
        }
        ++generation_;
        started_.notify();
        work(0);
        finished_.wait([&] { return unfinished_ == 0; });
        in_use_.store(false, std::memory_order_release);
        return true;
    }

  private:
    // A claimed task keeps its job alive, so `task_` and `context_` are read only after a claim.
    void work(int self) {
        const int threads = threads_;
        Index done = 0;
        for (int offset = 0; offset < threads; ++offset) {
            Share& share = shares_[(self + offset) % threads];
            for (Index i; (i = share.claim(offset == 0)) >= 0; ++done) task_(context_, i);
        }
        if (done > 0 && unfinished_.fetch_sub(done) == done) finished_.notify();
    }

    void serve(int self, std::uint64_t seen) {
        platform::name_this_thread("lucid-worker");
        for (;;) {
            started_.wait([&] { return generation_ != seen; });
            seen = generation_;
            if (self >= threads_) return;
            // BLAS threads that spin after a NumPy call make every processor look busy, and the
            // scheduler may then put a worker beside its caller, where it is of no use.
            if (const int cpu = platform::current_cpu(); cpu == caller_cpu_)
                platform::move_off(cpu);
            work(self);
        }
    }

    void resize(int threads) {
        sized_for_ = threads;
        if (const int before = threads_; threads < before) {
            threads_ = threads;
            ++generation_;
            started_.notify();
            for (int t = threads; t < before; ++t) workers_[t].join();
        }
        // Signals are left to Python's threads.
        platform::with_signals_blocked([&] {
            try {
                while (threads_ < threads) {
                    const int self = threads_++;
                    workers_[self] = std::thread(&Pool::serve, this, self, generation_.load());
                }
            } catch (const std::exception&) {
                --threads_;  // The system has no more threads to give: carry on with fewer.
            }
        });
    }

    Share shares_[max_threads];
    std::thread workers_[max_threads];
    alignas(128) std::atomic<std::uint64_t> generation_ = 0;
    std::atomic<int> threads_ = 1, caller_cpu_ = -1;
    void (*task_)(void*, Index) = nullptr;
    void* context_ = nullptr;
    alignas(128) std::atomic<Index> unfinished_ = 0;
    alignas(128) std::atomic<bool> in_use_ = false;
    int sized_for_ = 1;
    Signal started_, finished_;
};

// Never destroyed: workers may outlive `main`. A forked child has none of its parent's workers,
// so it abandons that pool and starts another.
Pool* the_pool = [] {
    platform::on_fork(nullptr, nullptr, [] { the_pool = new Pool; });
    return new Pool;
}();

}  // namespace

int thread_count() { return wanted_threads.load(std::memory_order_relaxed); }

void set_thread_count(int count) { wanted_threads = std::clamp(count, 1, max_threads); }

void run(Index count, void (*task)(void*, Index), void* context) {
    const bool shareable = count > 1 && count <= INT32_MAX && thread_count() > 1;
    if (shareable && the_pool->try_run(count, task, context)) return;
    for (Index i = 0; i < count; ++i) task(context, i);
}

}  // namespace lucid::pool
