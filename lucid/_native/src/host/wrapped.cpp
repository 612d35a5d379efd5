#include "host/wrapped.h"

#include <algorithm>
#include <cstring>

namespace lucid {
namespace {

PyObject* tuple_of(PyObject* const* items, Py_ssize_t count) {
    PyObject* made = PyTuple_New(count);
    for (Py_ssize_t i = 0; made && i < count; ++i) PyTuple_SET_ITEM(made, i, Py_NewRef(items[i]));
    return made;
}

bool is_plain(PyObject* x) { return PyArray_CheckExact(x) || x == Py_None; }

// It takes `(cls, level, *parts)`, and leaves all but NumPy's arrays to Python.
PyObject* make(PyObject*, PyObject* const* all, Py_ssize_t count) {
    if (count < 3 || all[2] == Py_None || !std::all_of(all + 2, all + count, is_plain))
        return PyObject_Vectorcall(wrapping.make, all, count, nullptr);
    PyObject* types = peek(all[0], NAME(on_device));
    const Owned cls(types ? PyObject_GetItem(types, NAME(cpu)) : nullptr);
    const Owned whole(cls ? PyObject_GetAttr(all[2], NAME(shape)) : nullptr);
    PyObject* key[] = {all[1], whole.get()};
    Owned shape(whole ? PyObject_Vectorcall(wrapping.layered, key, 2, nullptr) : nullptr);
    Owned parts(shape ? tuple_of(all + 2, count - 2) : nullptr);
    auto* type = reinterpret_cast<PyTypeObject*>(cls.get());
    PyObject* self = parts ? type->tp_alloc(type, 0) : nullptr;
    if (!self) return nullptr;
    wrapped.dtype(self) = Py_NewRef(reinterpret_cast<PyObject*>(descriptor(all[2])));
    wrapped.level(self) = Py_NewRef(all[1]);
    wrapped.ndim(self) = PyLong_FromSsize_t(PyTuple_GET_SIZE(shape.get()));
    wrapped.parts(self) = parts.release();
    wrapped.shape(self) = shape.release();
    return self;
}

long long number_of(PyObject* wrapper) {
    return PyLong_AsLongLong(peek(wrapped.level(wrapper), NAME(number)));
}

// Moves `top` to the first of these values that has a newer level. False if that fails.
bool find_newest(PyObject* const* values, Py_ssize_t count, PyObject*& top) {
    for (Py_ssize_t i = 0; i < count; ++i) {
        PyObject* x = values[i];
        if (PyArray_CheckExact(x)) continue;
        if (PyTuple_CheckExact(x) || PyList_CheckExact(x)) {
            if (Py_EnterRecursiveCall(" in a list that holds itself")) return false;
            const bool found = find_newest(PySequence_Fast_ITEMS(x), Py_SIZE(x), top);
            Py_LeaveRecursiveCall();
            if (!found) return false;
        } else if (is_wrapper(x)) {
            const bool differs = top && wrapped.level(x) != wrapped.level(top);
            if (!top || (differs && number_of(x) > number_of(top))) top = x;
        }
    }
    return true;
}

PyObject* outermost(PyObject*, PyObject* values) {
    const Owned all(PySequence_Fast(values, "expected arrays"));
    PyObject* top = nullptr;
    if (!all || !find_newest(PySequence_Fast_ITEMS(all.get()), Py_SIZE(all.get()), top))
        return nullptr;
    return Py_NewRef(top ? top : Py_None);
}

PyObject* taken_apart(PyObject*, PyObject* const* all, Py_ssize_t count) {
    if (count != 2 || !PyTuple_Check(all[1]))
        return PyErr_Format(PyExc_TypeError, "expected a level and a tuple");
    const Owned flags(PyTuple_New(Py_SIZE(all[1]))), parts(PyTuple_New(Py_SIZE(all[1])));
    if (!flags || !parts) return nullptr;
    bool plain = true;
    for (Py_ssize_t i = 0; i < Py_SIZE(all[1]); ++i) {
        PyObject* x = PyTuple_GET_ITEM(all[1], i);
        const bool flag = is_wrapper(x) && wrapped.level(x) == all[0];
        x = flag ? PyTuple_GET_ITEM(wrapped.parts(x), 0) : x;
        plain &= is_plain(x);
        PyTuple_SET_ITEM(flags.get(), i, PyBool_FromLong(flag));
        PyTuple_SET_ITEM(parts.get(), i, Py_NewRef(x));
    }
    const Owned kind(plain ? Py_NewRef(wrapping.numpy_kind)
                           : PyObject_CallOneArg(wrapping.kind_for, parts.get()));
    return kind ? PyTuple_Pack(3, flags.get(), parts.get(), kind.get()) : nullptr;
}

PyObject* kind_of(PyObject* wrapper) {
    return PyObject_GetItem(wrapping.kinds, reinterpret_cast<PyObject*>(Py_TYPE(wrapper)));
}

PyObject* run(PyObject*, PyObject* const* all, Py_ssize_t count) {
    PyObject* top = nullptr;
    if (!find_newest(all + 1, count - 1, top)) return nullptr;
    if (!top) return PyObject_Vectorcall(wrapping.run, all, count, nullptr);
    const Owned kind(kind_of(top)), arrays(kind ? tuple_of(all + 1, count - 1) : nullptr);
    PyObject* call[] = {kind.get(), top, all[0], arrays.get()};
    return arrays ? PyObject_VectorcallMethod(NAME(forward_at), call, 4, nullptr) : nullptr;
}

PyObject* run_gradient_rule(PyObject*, PyObject* const* all, Py_ssize_t count) {
    PyObject* top = nullptr;
    if (count == 3 && !find_newest(all + 1, 2, top)) return nullptr;
    if (!top) return PyObject_Vectorcall(wrapping.run_gradient_rule, all, count, nullptr);
    const Owned kind(kind_of(top));
    PyObject* call[] = {kind.get(), top, all[0], all[1], all[2]};
    return kind ? PyObject_VectorcallMethod(NAME(rule_at), call, 5, nullptr) : nullptr;
}

}  // namespace

PyObject* wrapped_twins(PyObject*, PyObject* parts) {
    const auto fast = [](const char* name, auto* function) {
        void* address = reinterpret_cast<void*>(function);
        return PyMethodDef{name, reinterpret_cast<PyCFunction>(address), METH_FASTCALL};
    };
    static PyMethodDef definitions[] = {fast("make", make),
                                        {"outermost", outermost, METH_O},
                                        fast("taken_apart", taken_apart),
                                        fast("run", run),
                                        fast("run_gradient_rule", run_gradient_rule)};
    bool found = PyTuple_GET_SIZE(parts) == sizeof wrapping / sizeof(PyObject*);
    if (found) std::memcpy(&wrapping, PySequence_Fast_ITEMS(parts), sizeof wrapping);
    const auto find = [&](Slot& slot, const char* name) { return slot.find(wrapping.type, name); };
    found = found && find(wrapped.dtype, "dtype") && find(wrapped.level, "level") &&
            find(wrapped.ndim, "ndim") && find(wrapped.parts, "parts") &&
            find(wrapped.shape, "shape");
    if (!found) return PyErr_Format(PyExc_ImportError, "the extension is stale; rebuild it");
    const auto twin = [&](int i) { return PyCFunction_New(&definitions[i], parts); };
    return Py_BuildValue("NNNNN", twin(0), twin(1), twin(2), twin(3), twin(4));
}

}  // namespace lucid
