// Python's and NumPy's C APIs. Only module.cpp owns NumPy's table of functions.
#pragma once

// Python before 3.13 declares this one without C linkage.
#define PyTraceMalloc_Track PyTraceMalloc_Track_with_wrong_linkage
#define PY_SSIZE_T_CLEAN
#include <Python.h>
#undef PyTraceMalloc_Track
extern "C" int PyTraceMalloc_Track(unsigned int domain, uintptr_t pointer, size_t size);

#if PY_VERSION_HEX < 0x030d0000
#define Py_IsFinalizing _Py_IsFinalizing
#endif

#define NPY_NO_DEPRECATED_API NPY_2_0_API_VERSION
#define NPY_TARGET_VERSION NPY_2_0_API_VERSION
#define PY_ARRAY_UNIQUE_SYMBOL lucid_numpy_api
#ifndef LUCID_IMPORTS_NUMPY
#define NO_IMPORT_ARRAY
#endif
#include <numpy/arrayobject.h>
