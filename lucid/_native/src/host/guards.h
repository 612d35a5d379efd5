// The checks that come before each replay. `lucid/_compile/guards.py` says what they are given.
#pragma once

#include "host/python.h"

namespace lucid {

PyObject* bound_tensors(PyObject*, PyObject* parts);
PyObject* fitting_arrays(PyObject*, PyObject* parts);

}  // namespace lucid
