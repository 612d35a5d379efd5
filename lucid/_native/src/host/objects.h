// Reading Python objects, for the native twins of the core.
#pragma once

#include "host/python.h"

#include <structmember.h>

#include <memory>

namespace lucid {

// At exit, Python may end a daemon thread by unwinding its stack, which then lacks the GIL.
struct Release {
    void operator()(PyObject* object) const {
        if (!Py_IsFinalizing()) Py_DECREF(object);
    }
};
using Owned = std::unique_ptr<PyObject, Release>;

#define NAME(name)                                                       \
    [] {                                                                 \
        static PyObject* const text = PyUnicode_InternFromString(#name); \
        return text;                                                     \
    }()

// One of a Python class's `__slots__`.
struct Slot {
    Py_ssize_t offset = 0;

    bool find(PyObject* type, const char* name) {
        const Owned member(PyObject_GetAttrString(type, name));
        if (!member || !Py_IS_TYPE(member.get(), &PyMemberDescr_Type)) return false;
        offset = reinterpret_cast<PyMemberDescrObject*>(member.get())->d_member->offset;
        return true;
    }
    PyObject*& operator()(PyObject* object) const {
        return *reinterpret_cast<PyObject**>(reinterpret_cast<char*>(object) + offset);
    }
};

// Returns an attribute that its object keeps alive, or null.
inline PyObject* peek(PyObject* object, PyObject* name) {
    PyObject* value = PyObject_GetAttr(object, name);
    Py_XDECREF(value);
    return value;
}

inline PyArrayObject* as_array(PyObject* object) {
    return reinterpret_cast<PyArrayObject*>(object);
}

}  // namespace lucid
