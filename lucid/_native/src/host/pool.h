// The one thread pool.
#pragma once

#include "abi.h"

namespace lucid::pool {

constexpr int max_threads = 256;

int thread_count();
void set_thread_count(int count);

// Calls task(context, i) once for each i below `count`, and returns when all have finished.
// Tasks must not throw. If the pool is in use, they all run on the calling thread.
void run(Index count, void (*task)(void*, Index), void* context);

}  // namespace lucid::pool
