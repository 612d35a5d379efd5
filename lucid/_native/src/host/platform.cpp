#include "host/platform.h"

#if defined(_WIN32)
#include <windows.h>
#else
#include <dlfcn.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <sys/mman.h>
#include <unistd.h>
#endif

#include <cstdint>
#include <stdexcept>

namespace lucid::platform {
namespace {

const char inside_the_extension = 0;

#if defined(_WIN32)
std::wstring library_path(const std::string& name) {
    HMODULE self = nullptr;
    GetModuleHandleExA(
        GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS | GET_MODULE_HANDLE_EX_FLAG_UNCHANGED_REFCOUNT,
        &inside_the_extension, &self);
    std::wstring path(UNICODE_STRING_MAX_CHARS, 0);
    path.resize(GetModuleFileNameW(self, path.data(), DWORD(path.size())));
    path.resize(path.find_last_of(L"\\/") + 1);
    return path.append(name.begin(), name.end()) + L".dll";
}
#else
std::string library_path(const std::string& name) {
    Dl_info info;
    const std::string self = dladdr(&inside_the_extension, &info) ? info.dli_fname : "";
    return self.substr(0, self.rfind('/') + 1) + name + ".so";
}
#endif

#if defined(__x86_64__)
// `__builtin_cpu_supports` needs a run-time library that Clang does not link beside Microsoft's.
struct CpuId {
    unsigned a, b, c, d;
    explicit CpuId(unsigned leaf) {
        asm("cpuid" : "=a"(a), "=b"(b), "=c"(c), "=d"(d) : "a"(leaf), "c"(0));
    }
};

// Tells whether all the numbered bits are set.
template <int... bits>
bool has(unsigned word) {
    return ((word >> bits & 1) && ...);
}
#endif

}  // namespace

std::vector<std::string> instruction_sets() {
#if defined(__x86_64__)
    enum { fma = 12, xgetbv = 27, avx = 28, f16c = 29 };
    enum { avx2 = 5, avx512f = 16, avx512dq = 17, avx512bw = 30, avx512vl = 31 };
    enum { xmm = 1, ymm = 2, masks = 5, zmm_halves = 6, more_zmm = 7 };
    if (CpuId(0).a >= 7 && has<fma, xgetbv, avx, f16c>(CpuId(1).c)) {
        const unsigned features = CpuId(7).b;
        unsigned saved;  // the registers that the operating system keeps for each thread
        asm volatile("xgetbv" : "=a"(saved) : "c"(0) : "edx");
        if (has<avx2, avx512f, avx512dq, avx512bw, avx512vl>(features) &&
            has<xmm, ymm, masks, zmm_halves, more_zmm>(saved)) {
            return {"avx512", "avx2", "baseline"};
        }
        if (has<avx2>(features) && has<xmm, ymm>(saved)) return {"avx2", "baseline"};
    }
#endif
    return {"baseline"};
}

#if defined(_WIN32)

bool has_library(const std::string& name) {
    return GetFileAttributesW(library_path(name).c_str()) != INVALID_FILE_ATTRIBUTES;
}

void* load_symbol(const std::string& library, const char* symbol) {
    const HMODULE module = LoadLibraryW(library_path(library).c_str());
    if (const FARPROC found = module ? GetProcAddress(module, symbol) : nullptr)
        return reinterpret_cast<void*>(found);
    const DWORD error = GetLastError();
    throw std::runtime_error(library + ".dll: Windows error " + std::to_string(error));
}

std::size_t physical_memory() {
    MEMORYSTATUSEX status = {sizeof status};
    return GlobalMemoryStatusEx(&status) ? status.ullTotalPhys : SIZE_MAX;
}

void on_fork(void (*)(), void (*)(), void (*)()) {}

void with_signals_blocked(const std::function<void()>& body) { body(); }

#else

bool has_library(const std::string& name) { return access(library_path(name).c_str(), R_OK) == 0; }

void* load_symbol(const std::string& library, const char* symbol) {
    void* handle = dlopen(library_path(library).c_str(), RTLD_NOW | RTLD_LOCAL);
    if (void* found = handle ? dlsym(handle, symbol) : nullptr) return found;
    throw std::runtime_error(dlerror());
}

std::size_t physical_memory() {
    return std::size_t(sysconf(_SC_PHYS_PAGES)) * std::size_t(sysconf(_SC_PAGESIZE));
}

void on_fork(void (*before)(), void (*in_parent)(), void (*in_child)()) {
    pthread_atfork(before, in_parent, in_child);
}

void with_signals_blocked(const std::function<void()>& body) {
    sigset_t all, previous;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &previous);
    body();
    pthread_sigmask(SIG_SETMASK, &previous, nullptr);
}

#endif

#if defined(__linux__)

void ask_for_huge_pages(void* data, std::size_t bytes) {
    const std::size_t skipped = -reinterpret_cast<std::uintptr_t>(data) % 4096;
    madvise(static_cast<char*>(data) + skipped, bytes - skipped, MADV_HUGEPAGE);
}

void* map_huge_pages(std::size_t bytes) {
    void* mapped = mmap(nullptr, bytes + huge_page, PROT_READ | PROT_WRITE,
                        MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (mapped == MAP_FAILED) return nullptr;
    const std::size_t skipped = -reinterpret_cast<std::uintptr_t>(mapped) % huge_page;
    char* data = static_cast<char*>(mapped) + skipped;
    if (skipped) munmap(mapped, skipped);
    munmap(data + bytes, huge_page - skipped);
    ask_for_huge_pages(data, bytes);
    return data;
}

bool unmap(void* data, std::size_t bytes) { return munmap(data, bytes) == 0; }

void name_this_thread(const char* name) { pthread_setname_np(pthread_self(), name); }

int current_cpu() { return sched_getcpu(); }

void move_off(int cpu) {
    cpu_set_t allowed;
    if (cpu < 0 || sched_getaffinity(0, sizeof allowed, &allowed) != 0) return;
    cpu_set_t others = allowed;
    CPU_CLR(cpu, &others);
    if (sched_setaffinity(0, sizeof others, &others) == 0)
        sched_setaffinity(0, sizeof allowed, &allowed);
}

#else

void ask_for_huge_pages(void*, std::size_t) {}
void* map_huge_pages(std::size_t) { return nullptr; }
bool unmap(void*, std::size_t) { return false; }
void name_this_thread(const char*) {}
int current_cpu() { return -1; }
void move_off(int) {}

#endif

}  // namespace lucid::platform
