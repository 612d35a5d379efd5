// The native twins of `ancestors` in autograd/_plan.py, and of `run_rule` in autograd/_rules.py.
#pragma once

#include "host/python.h"

namespace lucid {

// Given a list of distinct nodes and a time, extends it by their ancestors from that time on.
PyObject* add_ancestors(PyObject* module, PyObject* parts);

// Returns the twin, given the one in Python and the module `write_log`.
PyObject* rule_runner(PyObject* module, PyObject* parts);

}  // namespace lucid
