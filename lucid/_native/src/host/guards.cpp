#include "host/guards.h"

#include <algorithm>

#include "host/core.h"

namespace lucid {
namespace {

// The answer when a check fails, unless that was for an error which no reader is meant to raise.
PyObject* misfit() {
    for (PyObject* kind : {PyExc_LookupError, PyExc_AttributeError, PyExc_ValueError}) {
        if (PyErr_Occurred() && PyErr_ExceptionMatches(kind)) PyErr_Clear();
    }
    return PyErr_Occurred() ? nullptr : Py_NewRef(Py_None);
}

// Tells whether `agrees(found, expected)` for each (reader, expected) in a tuple.
template <class Agrees>
bool all_read(PyObject* checks, Agrees agrees) {
    for (Py_ssize_t i = 0; i < PyTuple_GET_SIZE(checks); ++i) {
        PyObject* check = PyTuple_GET_ITEM(checks, i);
        const Owned found(PyObject_CallNoArgs(PyTuple_GET_ITEM(check, 0)));
        if (!found || !agrees(found.get(), PyTuple_GET_ITEM(check, 1))) return false;
    }
    return true;
}

// Counts the object's own attributes that have one of these names.
Py_ssize_t count_named(PyObject* object, PyObject* names) {
    const Owned own(PyObject_GenericGetDict(object, nullptr));
    PyObject *key, *value;
    Py_ssize_t count = 0;
    for (Py_ssize_t at = 0; own && PyDict_Next(own.get(), &at, &key, &value);)
        count += PySet_Contains(names, key);
    return count;
}

bool are_distinct(PyObject* list) {
    Arguments sorted(PyList_GET_SIZE(list));
    PyObject** end = std::copy_n(PySequence_Fast_ITEMS(list), PyList_GET_SIZE(list), sorted.data());
    std::sort(sorted.data(), end);
    return std::adjacent_find(sorted.data(), end) == end;
}

bool equals(PyObject* numbers, const npy_intp* values, int count) {
    bool same = PyTuple_GET_SIZE(numbers) == count;
    for (int d = 0; same && d < count; ++d)
        same = PyLong_AsSsize_t(PyTuple_GET_ITEM(numbers, d)) == values[d];
    return same;
}

bool is_of(PyObject* object, PyObject* type) {
    return object && reinterpret_cast<PyObject*>(Py_TYPE(object)) == type;
}

// The twin of `_is_in_order` in replay.py.
bool is_in_order(PyObject* object) {
    PyObject* own = tensor.alias(object);
    if (own != Py_None && storage.pinned(alias.storage(own)) == Py_True) return true;
    PyObject* root = own == Py_None ? tensor.data(object) : storage.array(alias.storage(own));
    return PyArray_Check(root) && PyArray_IS_C_CONTIGUOUS(as_array(root));
}

// Tells whether a leaf has no hooks, also if it is frozen for now.
bool is_unwatched(PyObject* object) {
    PyObject* leaf = tensor.node(object);
    if (leaf == Py_None) leaf = peek(object, NAME(_frozen_leaf));
    if (!leaf || leaf == Py_None || node.watch(leaf) == Py_None) return leaf;
    for (PyObject* name : {NAME(hooks), NAME(after)}) {
        PyObject* table = peek(node.watch(leaf), name);
        if (!table || PyObject_IsTrue(table)) return false;
    }
    return true;
}

// A form is (class, dtype, shape, strides, the node's class, the gradient's class, is in order).
bool has_form(PyObject* object, PyObject* form) {
    const auto part = [form](int i) { return PyTuple_GET_ITEM(form, i); };
    if (!is_of(object, part(0))) return false;
    if (!is_ready(object) && !(peek(object, NAME(_current)) && is_ready(object))) return false;
    PyArrayObject* array = as_array(tensor.data(object));
    auto* dtype = reinterpret_cast<PyObject*>(PyArray_DESCR(array));
    return PyArray_ISALIGNED(array) && equals(part(2), PyArray_DIMS(array), PyArray_NDIM(array)) &&
           equals(part(3), PyArray_STRIDES(array), PyArray_NDIM(array)) &&
           PyObject_RichCompareBool(dtype, part(1), Py_EQ) == 1 &&
           is_of(tensor.node(object), part(4)) && is_of(peek(object, NAME(_grad)), part(5)) &&
           is_in_order(object) == (part(6) == Py_True);
}

}  // namespace

PyObject* bound_tensors(PyObject*, PyObject* parts) try {
    PyObject *arguments, *checks, *is_same, *same, *equal, *slots, *names, *having, *with_grads;
    if (!PyArg_UnpackTuple(parts, "bound_tensors", 2, 2, &checks, &arguments) ||
        !PyArg_UnpackTuple(checks, "bound_tensors", 7, 7, &is_same, &same, &equal, &slots, &names,
                           &having, &with_grads))
        return nullptr;
    Owned found(PySequence_List(arguments));
    PyObject* tensors = found.get();
    const auto is_the_same = [&](PyObject* a, PyObject* b) {
        return a == b ||
               Owned(PyObject_CallFunctionObjArgs(is_same, a, b, nullptr)).get() == Py_True;
    };
    const auto is_equal = [](PyObject* a, PyObject* b) {
        return PyObject_RichCompareBool(a, b, Py_EQ) == 1;
    };
    const auto is_bound = [&](PyObject* a, PyObject* place) {
        const Py_ssize_t number = PyLong_AsSsize_t(place);
        if (number < PyList_GET_SIZE(tensors)) return a == PyList_GET_ITEM(tensors, number);
        return is_tensor(a) && PyList_Append(tensors, a) == 0;
    };
    bool fits = tensors && all_read(same, is_the_same) && all_read(equal, is_equal) &&
                all_read(slots, is_bound) && PyList_GET_SIZE(tensors) == PyTuple_GET_SIZE(having);
    for (Py_ssize_t i = 0; fits && i < PyTuple_GET_SIZE(having); ++i) {
        const Py_ssize_t had = PyLong_AsSsize_t(PyTuple_GET_ITEM(having, i));
        fits = count_named(PyList_GET_ITEM(tensors, i), names) == had && !PyErr_Occurred();
    }
    for (Py_ssize_t i = 0; fits && i < PyTuple_GET_SIZE(with_grads); ++i) {
        PyObject* owner =
            PyList_GetItem(tensors, PyLong_AsSsize_t(PyTuple_GET_ITEM(with_grads, i)));
        PyObject* grad = owner ? peek(owner, NAME(_grad)) : nullptr;
        fits = grad && is_tensor(grad) && PyList_Append(tensors, grad) == 0;
    }
    return fits && are_distinct(tensors) ? found.release() : misfit();
} catch (const std::bad_alloc&) {
    return PyErr_NoMemory();
}

PyObject* fitting_arrays(PyObject*, PyObject* parts) {
    PyObject *tensors, *forms, *unwatched;
    if (!PyArg_UnpackTuple(parts, "fitting_arrays", 3, 3, &tensors, &forms, &unwatched))
        return nullptr;
    Owned arrays(PyList_New(0));
    bool fits = arrays && PyList_Size(tensors) == PyTuple_Size(forms);
    for (Py_ssize_t i = 0; fits && i < PyTuple_GET_SIZE(forms); ++i) {
        PyObject* object = PyList_GET_ITEM(tensors, i);
        fits = has_form(object, PyTuple_GET_ITEM(forms, i)) &&
               (unwatched != Py_True || is_unwatched(object)) &&
               PyList_Append(arrays.get(), tensor.data(object)) == 0;
    }
    return fits ? arrays.release() : misfit();
}

}  // namespace lucid
