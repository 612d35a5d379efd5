// All that the extension asks of the operating system and the processor.
#pragma once

#include <cstddef>
#include <functional>
#include <string>
#include <vector>

namespace lucid::platform {

// The instruction sets that this processor can run, fastest first.
std::vector<std::string> instruction_sets();

// Libraries lie beside the extension, and are named without their suffix.
bool has_library(const std::string& name);
// Loads a library for good. Throws std::runtime_error if that fails.
void* load_symbol(const std::string& library, const char* symbol);

std::size_t physical_memory();
void ask_for_huge_pages(void* data, std::size_t bytes);
constexpr std::size_t huge_page = 2 << 20;
// Fresh memory that starts on a huge page, or null. Any whole huge pages of it may be unmapped.
void* map_huge_pages(std::size_t bytes);
bool unmap(void* data, std::size_t bytes);

// Any of the three may be null.
void on_fork(void (*before)(), void (*in_parent)(), void (*in_child)());
// Threads that `body` starts inherit its blocked signals. It must not throw.
void with_signals_blocked(const std::function<void()>& body);
void name_this_thread(const char* name);

// These two matter only on Linux. Elsewhere the processor is -1, and the thread stays.
int current_cpu();
// Moves this thread to another processor, and leaves its affinity as it was.
void move_off(int cpu);

// What a spinning thread does between looks.
inline void relax() {
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    asm volatile("isb");
#endif
}

}  // namespace lucid::platform
