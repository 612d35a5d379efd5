// The quick way into an elementwise kernel, for short float32 arrays of one shape.
#pragma once

#include "host/python.h"

#include "abi.h"

namespace lucid {

// False if the arguments do not suit the loop. Otherwise sets `result`, to null on an error.
bool try_short_call(const ShortLoop& loop, PyObject* const* arguments, Py_ssize_t count,
                    PyObject*& result);

}  // namespace lucid
