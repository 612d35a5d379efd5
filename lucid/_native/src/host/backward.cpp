#include "host/backward.h"

#include <algorithm>

#include "host/core.h"

namespace lucid {
namespace {

bool is_node(PyObject* object) {
    return PyObject_TypeCheck(object, reinterpret_cast<PyTypeObject*>(the.node));
}

// Tells whether a rule gets real NumPy arrays that no write has touched, unseen by any tracer.
bool is_plain(PyObject* own, PyObject* grad, PyObject* step, PyObject* write_log) {
    if (!PyArray_CheckExact(grad) || !is_node(own) || !is_node(step)) return false;
    PyObject *saved = node.saved(step), *tracers = peek(the.numpy_kind, NAME(tracers));
    if (!PyTuple_CheckExact(saved) || !tracers || PyDict_Size(tracers)) return false;
    if (node.complex(own) != Py_False || !PyTuple_CheckExact(node.shape(own))) return false;
    PyObject* latest = Py_SIZE(saved) ? peek(write_log, NAME(latest)) : node.tick(step);
    return latest && PyObject_RichCompareBool(node.tick(step), latest, Py_GE) == 1;
}

PyObject* run_rule(PyObject* parts, PyObject* const* given, Py_ssize_t count) {
    PyObject *in_python = PyTuple_GET_ITEM(parts, 0), *write_log = PyTuple_GET_ITEM(parts, 1);
    if (count != 3 || !is_plain(given[0], given[1], given[2], write_log))
        return PyErr_Occurred() ? nullptr : PyObject_Vectorcall(in_python, given, count, nullptr);
    const Owned op(Py_NewRef(node.op(given[2]))), saved(Py_NewRef(node.saved(given[2])));
    PyObject* has_own = peek(op.get(), NAME(_has_grad_cpu));
    if (!has_own) return nullptr;
    Arguments call(Py_SIZE(saved.get()) + 3);
    PyObject** end = call.data();
    *end++ = op.get();
    if (has_own != Py_True) *end++ = the.xp;
    *end++ = given[1];
    end = std::copy_n(PySequence_Fast_ITEMS(saved.get()), Py_SIZE(saved.get()), end);
    return PyObject_VectorcallMethod(has_own == Py_True ? NAME(__grad_cpu__) : NAME(__grad__),
                                     call.data(), end - call.data(), nullptr);
}

}  // namespace

PyObject* add_ancestors(PyObject*, PyObject* parts) {
    PyObject *nodes, *since;
    if (!PyArg_ParseTuple(parts, "O!O", &PyList_Type, &nodes, &since)) return nullptr;
    const Owned seen(PySet_New(nodes));
    if (!seen) return nullptr;
    for (Py_ssize_t i = 0; i < PyList_GET_SIZE(nodes); ++i) {
        const Owned parents(PyObject_GetAttr(PyList_GET_ITEM(nodes, i), NAME(parents)));
        const Owned items(parents ? PySequence_Tuple(parents.get()) : nullptr);
        if (!items) return nullptr;
        for (Py_ssize_t k = 0; k < Py_SIZE(items.get()); ++k) {
            PyObject* parent = PyTuple_GET_ITEM(items.get(), k);
            const Py_ssize_t before = PySet_GET_SIZE(seen.get());
            if (!is_node(parent)) continue;
            if (PySet_Add(seen.get(), parent) < 0) return nullptr;
            if (PySet_GET_SIZE(seen.get()) == before) continue;
            const int is_new = PyObject_RichCompareBool(node.tick(parent), since, Py_GE);
            if (is_new < 0 || (is_new && PyList_Append(nodes, parent) < 0)) return nullptr;
        }
    }
    Py_RETURN_NONE;
}

PyObject* rule_runner(PyObject*, PyObject* parts) {
    static PyMethodDef definition = {
        "run_rule", reinterpret_cast<PyCFunction>(reinterpret_cast<void*>(run_rule)),
        METH_FASTCALL};
    PyObject *in_python, *write_log;
    if (!PyArg_UnpackTuple(parts, "rule_runner", 2, 2, &in_python, &write_log)) return nullptr;
    return PyCFunction_New(&definition, parts);
}

}  // namespace lucid
