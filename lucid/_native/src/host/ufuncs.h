// Running another library's ufunc on the thread pool.
#pragma once

#include "host/python.h"

namespace lucid {

// spread_ufunc(ufunc, *inputs, *outputs), for C-order arrays of one shape and dtype. The ufunc's
// loop must need no GIL. Returns NotImplemented for anything else.
PyObject* spread_ufunc(PyObject*, PyObject* const* arguments, Py_ssize_t count);

}  // namespace lucid
