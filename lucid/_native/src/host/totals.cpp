#include "host/totals.h"

#include "host/core.h"
#include "host/wrapped.h"

namespace lucid {
namespace {

PyObject *in_python, *node_type, *tensor_type;
Slot shape_of, dtype_of, data_of;

bool is_instance(PyObject* object, PyObject* type) {
    return PyObject_TypeCheck(object, reinterpret_cast<PyTypeObject*>(type));
}

// Tells whether a gradient is on the CPU, and has the form, shape and dtype that it should.
bool fits(PyObject* grad, PyObject* node, bool on_tensors) {
    if (on_tensors) grad = is_instance(grad, tensor_type) ? data_of(grad) : nullptr;
    if (!grad || !is_instance(node, node_type)) return false;
    if (!PyArray_CheckExact(grad) && !wraps_numpy(grad)) return false;
    if (reinterpret_cast<PyObject*>(descriptor(grad)) != dtype_of(node)) return false;
    PyObject* shape = shape_of(node);
    if (!PyArray_CheckExact(grad)) return wrapped.shape(grad) == shape;  // with the same levels
    PyArrayObject* array = as_array(grad);
    bool same =
        shape && PyTuple_CheckExact(shape) && PyTuple_GET_SIZE(shape) == PyArray_NDIM(array);
    for (int d = 0; same && d < PyArray_NDIM(array); ++d)
        same = PyLong_AsSsize_t(PyTuple_GET_ITEM(shape, d)) == PyArray_DIM(array, d);
    return same;
}

// The twin of `Totals._sum`, for two NumPy arrays.
PyObject* summed(PyObject* totals, PyObject* parent, PyObject* total, PyObject* grad) {
    PyObject* own = peek(totals, NAME(own));
    const int is_own = own ? PySet_Contains(own, parent) : -1;
    if (is_own < 0 || PySet_Add(own, parent) < 0) return nullptr;
    PyObject* call[] = {the.xp, total, grad};
    PyObject* name = is_own ? NAME(add_into) : NAME(add);
    const Owned sum(PyObject_VectorcallMethod(name, call, 3, nullptr));
    return !sum ? nullptr : is_own ? Py_NewRef(total) : PyArray_FROM_O(sum.get());
}

PyObject* add(PyObject*, PyObject* const* arguments, Py_ssize_t count) {
    if (count != 3 || !PyDict_Check(arguments[0]) || !PyTuple_CheckExact(arguments[1]) ||
        !PyTuple_CheckExact(arguments[2]) || Py_SIZE(arguments[1]) != Py_SIZE(arguments[2])) {
        return PyObject_Vectorcall(in_python, arguments, count, nullptr);
    }
    PyObject *totals = arguments[0], *on_tensors = peek(totals, NAME(on_tensors));
    if (!on_tensors) return nullptr;
    for (Py_ssize_t i = 0; i < Py_SIZE(arguments[1]); ++i) {
        PyObject* parent = PyTuple_GET_ITEM(arguments[1], i);
        Owned grad(Py_NewRef(PyTuple_GET_ITEM(arguments[2], i)));
        if (parent == Py_None || grad.get() == Py_None) continue;
        const auto call = [&](PyObject* method) {
            grad.reset(PyObject_CallMethodObjArgs(totals, method, parent, grad.get(), nullptr));
        };
        if (!fits(grad.get(), parent, on_tensors == Py_True)) call(NAME(_conformed));
        if (const Owned total{grad ? Py_XNewRef(PyDict_GetItem(totals, parent)) : nullptr}) {
            if (PyArray_CheckExact(total.get()) && PyArray_CheckExact(grad.get())) {
                grad.reset(summed(totals, parent, total.get(), grad.get()));
            } else {
                call(NAME(_sum));
            }
        }
        if (!grad || PyDict_SetItem(totals, parent, grad.get()) < 0) return nullptr;
    }
    Py_RETURN_NONE;
}

}  // namespace

PyObject* totals_adder(PyObject*, PyObject* parts) {
    static PyMethodDef definition = {
        "add", reinterpret_cast<PyCFunction>(reinterpret_cast<void*>(add)), METH_FASTCALL};
    if (!PyArg_UnpackTuple(parts, "totals_adder", 3, 3, &in_python, &node_type, &tensor_type))
        return nullptr;
    if (!shape_of.find(node_type, "shape") || !dtype_of.find(node_type, "dtype") ||
        !data_of.find(tensor_type, "_data")) {
        return PyErr_Format(PyExc_ImportError, "the extension is stale; rebuild it");
    }
    const Owned function(PyCFunction_New(&definition, parts));
    return function ? PyInstanceMethod_New(function.get()) : nullptr;
}

}  // namespace lucid
