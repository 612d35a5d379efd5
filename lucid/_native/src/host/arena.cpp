#include "host/arena.h"

#include <cstdint>
#include <map>
#include <new>

#include "host/platform.h"

namespace lucid::arena {
namespace {

using Address = std::uintptr_t;
constexpr Address page = platform::huge_page, growth = 4 * largest;

// The start and end of each unused range. Never destroyed: arrays may outlive `main`.
auto& gaps = *new std::map<Address, Address>;

// If there is no memory to note a gap in, it is only lost.
void note_gap(Address start, Address end) try {
    if (start < end) gaps.emplace(start, end);
} catch (const std::bad_alloc&) {
}

}  // namespace

void* take(std::size_t bytes) {
    Address start = 0, end = 0;
    for (const auto& [first, last] : gaps) {
        if (last - first >= bytes && (!start || last - first < end - start))
            start = first, end = last;
    }
    if (start) {
        gaps.erase(start);
    } else {
        start = reinterpret_cast<Address>(platform::map_huge_pages(growth)), end = start + growth;
        if (!start) return nullptr;
    }
    note_gap(start + bytes, end);
    return reinterpret_cast<void*>(start);
}

void give_back(void* data, std::size_t bytes) {
    Address start = reinterpret_cast<Address>(data), end = start + bytes;
    auto next = gaps.lower_bound(start);
    if (next != gaps.end() && next->first == end) end = next->second, next = gaps.erase(next);
    if (next != gaps.begin() && (--next)->second == start) start = next->first, gaps.erase(next);
    const Address first = (start + page - 1) / page * page, last = end / page * page;
    if (first < last && platform::unmap(reinterpret_cast<void*>(first), last - first)) {
        note_gap(start, first), note_gap(last, end);
    } else {
        note_gap(start, end);
    }
}

}  // namespace lucid::arena
