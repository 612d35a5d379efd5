// One call of a kernel from Python: arguments in, the GIL released, results out.
#pragma once

#include "host/python.h"

#include <vector>

#include "abi.h"

namespace lucid {

// Whoever is running a kernel on this thread, and so serves it.
class Caller {
  public:
    virtual void* allocate(std::size_t bytes) = 0;
    virtual void set_result(const Value* values) = 0;
    void set_error(Status status, const char* message);
    void release_gil();

    // Null inside the pool's tasks.
    static inline thread_local Caller* current = nullptr;

  protected:
    ~Caller() = default;
    Status enter(const KernelEntry& kernel, const Value* arguments, int count);
    void acquire_gil();

    const char* name_ = "";
    PyThreadState* released_ = nullptr;
};

extern const Host host_services;

// The capsule through which NumPy frees, and may allocate, the allocator's buffers.
PyObject* memory_handler();

// Makes `array` the owner of the allocator's buffer that it starts at, as if NumPy had made it.
void make_owner(PyArrayObject* array, std::size_t bytes);

// Reads anything but a tuple or a list.
void read_value(PyObject* object, Value& value);

PyObject* call_kernel(const KernelEntry& kernel, PyObject* const* arguments, Py_ssize_t count);

// Also notes, for each array among the arguments, whether the kernel took it for writing.
PyObject* call_kernel(const KernelEntry& kernel, PyObject* const* arguments, Py_ssize_t count,
                      std::vector<bool>& written);

// The selected library's kernel of this name, or null.
const KernelEntry* find_kernel(const char* name);

}  // namespace lucid
