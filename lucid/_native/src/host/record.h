// The native twins of `record` in _tensor/recording.py, and of leaving a grad mode.
#pragma once

#include "host/python.h"

namespace lucid {

// Returns the twin of `record`, given the Python objects that it works with.
PyObject* recorder(PyObject* module, PyObject* parts);

// Returns an `__exit__` method that puts back the last of `state.outer_modes`.
PyObject* mode_restorer(PyObject* module, PyObject* state);

}  // namespace lucid
