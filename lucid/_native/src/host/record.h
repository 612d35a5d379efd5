// The native twins of `record` in _tensor/recording.py, and of leaving a grad mode.
#pragma once

#include "host/python.h"

namespace lucid {

// Returns the twins of `record` and `run`, given the Python objects that `Core` lists.
PyObject* recorder(PyObject* module, PyObject* parts);

// Returns an `__exit__` method that puts back the last of `state.outer_modes`.
PyObject* mode_restorer(PyObject* module, PyObject* state);

}  // namespace lucid
