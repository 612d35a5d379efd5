// The native twin of `Totals.add` in autograd/_totals.py.
#pragma once

#include "host/python.h"

namespace lucid {

// Returns the twin, as a method, given the one in Python and the classes Node and TensorBase.
PyObject* totals_adder(PyObject* module, PyObject* parts);

}  // namespace lucid
