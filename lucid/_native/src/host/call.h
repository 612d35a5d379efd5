// One call of a kernel from Python: arguments in, the GIL released, results out.
#pragma once

#include "host/python.h"

#include "abi.h"

namespace lucid {

extern const Host host_services;

// The capsule through which NumPy frees, and may allocate, the allocator's buffers.
PyObject* memory_handler();

// Makes `array` the owner of the allocator's buffer that it starts at, as if NumPy had made it.
void make_owner(PyArrayObject* array, std::size_t bytes);

PyObject* call_kernel(const KernelEntry& kernel, PyObject* const* arguments, Py_ssize_t count);

}  // namespace lucid
