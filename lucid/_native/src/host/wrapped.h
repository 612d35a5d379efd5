// The native twins of the most used functions of _backend/wrapped.py.
#pragma once

#include "host/objects.h"

namespace lucid {

// These are set by `wrapped_twins`, and kept alive by the functions that it returns.
inline struct Wrapping {
    PyObject *type, *kinds, *numpy_kind, *kind_for, *layered, *make, *run, *run_gradient_rule;
} wrapping;
inline struct WrappedSlots {
    Slot dtype, level, ndim, parts, shape;
} wrapped;

inline bool is_wrapper(PyObject* value) {
    return PyObject_TypeCheck(value, reinterpret_cast<PyTypeObject*>(wrapping.type));
}

// Tells whether an array is one of `vmap` or forward mode, around NumPy's.
inline bool wraps_numpy(PyObject* array) {
    return is_wrapper(array) && PyArray_DescrCheck(wrapped.dtype(array));
}

// The dtype of a NumPy array, wrapped or not.
inline PyArray_Descr* descriptor(PyObject* array) {
    if (PyArray_CheckExact(array)) return PyArray_DESCR(as_array(array));
    return reinterpret_cast<PyArray_Descr*>(wrapped.dtype(array));
}

// Returns the twins of `Wrapped.__new__`, `outermost`, `taken_apart`, `run` and
// `run_gradient_rule`.
PyObject* wrapped_twins(PyObject* module, PyObject* parts);

}  // namespace lucid
