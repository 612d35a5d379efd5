// Remembers which operations a function ran for one kind of arguments. See _tensor/shortcuts.py.
#pragma once

#include "host/python.h"

namespace lucid {

// Returns a callable that stands in for a function.
PyObject* shortcut(PyObject* module, PyObject* function);

// Takes a class, and a function that tells whether it is patched. While it is, none is taken.
PyObject* watch_patches(PyObject* module, PyObject* parts);

// Makes every shortcut learn afresh.
PyObject* forget_shortcuts(PyObject* module, PyObject*);

class Trace;
// What this thread is learning, or null.
extern thread_local Trace* current_trace;

// Runs an operation as one step of `current_trace`.
PyObject* run_traced(PyObject* op, PyObject* const* arguments, Py_ssize_t count);

}  // namespace lucid
