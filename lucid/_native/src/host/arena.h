// Memory for blocks too small to have huge pages of their own, which share some instead. With small
// pages, a training step spends up to a tenth of its time translating addresses. Callers lock.
#pragma once

#include <cstddef>

namespace lucid::arena {

constexpr std::size_t smallest = 64 << 10, largest = 4 << 20;

// Sizes are multiples of 64, up to `largest`. Null if the system has no such memory to give.
void* take(std::size_t bytes);
// Pages that hold nothing any more go back to the system.
void give_back(void* data, std::size_t bytes);

}  // namespace lucid::arena
