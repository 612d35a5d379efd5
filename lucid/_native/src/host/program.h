// The native half of `lucid.compile`: seeing kernel calls, and making them again from a flat list.
#pragma once

#include "host/python.h"

namespace lucid {

// While it is set, this thread's kernel calls go to `hook(name, arguments)` instead.
inline thread_local PyObject* kernel_hook = nullptr;
PyObject* call_hook(const char* name, PyObject* const* arguments, Py_ssize_t count);

PyObject* hook_kernels(PyObject*, PyObject* hook);
PyObject* try_kernel(PyObject*, PyObject* name_and_arguments);
PyObject* loop_inputs(PyObject*, PyObject* name);
PyObject* are_apart(PyObject*, PyObject* arrays_and_groups);
PyObject* views(PyObject*, PyObject* spaces_and_places);
PyObject* program(PyObject*, PyObject* steps_and_type);

}  // namespace lucid
