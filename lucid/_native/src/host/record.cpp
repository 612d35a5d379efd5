#include "host/record.h"

#include <algorithm>
#include <cstring>

#include "host/core.h"
#include "host/shortcut.h"

namespace lucid {
namespace {

bool is_wide_float(int type) { return type == NPY_FLOAT32 || type == NPY_FLOAT64; }

bool is_whole(PyObject* array) {
    return PyDataType_ISINTEGER(descriptor(array)) || PyDataType_ISBOOL(descriptor(array));
}

bool are_ready(PyObject* const* arguments, Py_ssize_t count, bool or_wrapped) {
    for (Py_ssize_t i = 0; i < count; ++i) {
        if (arguments[i] != Py_None && !is_ready(arguments[i], or_wrapped)) return false;
    }
    return true;
}

// Tells whether `_without_closed_levels` in recording.py would leave a wrapped array alone.
bool keeps_its_levels(PyObject* op, PyObject* array) {
    if (setting(NAME(in_rule)) == Py_True || peek(op, NAME(_is_view)) == Py_True) return true;
    if (PyObject_TypeCheck(op, reinterpret_cast<PyTypeObject*>(the.boundary))) return true;
    PyObject* levels = peek(wrapped.shape(array), NAME(levels));
    const Owned all(levels ? PySequence_Tuple(levels) : nullptr);
    for (Py_ssize_t i = 0; all && i < PyTuple_GET_SIZE(all.get()); ++i) {
        if (peek(PyTuple_GET_ITEM(all.get(), i), NAME(is_open)) != Py_True) return false;
    }
    return bool(all);
}

// The conditions of `_is_plain` in promotion.py, for a fresh operation of Lucid's with no observer.
bool is_plain(PyObject* op, PyObject* const* arguments, Py_ssize_t count) {
    if (peek(reinterpret_cast<PyObject*>(Py_TYPE(op)), NAME(_builtin)) != Py_True) return false;
    if (Py_SIZE(setting(NAME(observers))) || !are_ready(arguments, count, !current_trace))
        return false;
    PyObject *needs = peek(op, NAME(needs_input_grad)), *policy = peek(op, NAME(_dtypes));
    if (!needs || PyObject_IsTrue(needs) != 0) return false;
    int floats = NPY_NOTYPE;
    for (Py_ssize_t i = 0; i < count; ++i) {
        if (arguments[i] == Py_None) continue;
        PyObject* array = tensor.data(arguments[i]);
        if (!PyArray_CheckExact(array) && !keeps_its_levels(op, array)) return false;
        if (policy == the.as_given) continue;
        const int type = descriptor(array)->type_num;
        if (is_wide_float(type) && (floats == NPY_NOTYPE || floats == type)) {
            floats = type;
        } else if (policy != the.match || !(PyTypeNum_ISSIGNED(type) || type == NPY_BOOL)) {
            return false;
        }
    }
    return true;
}

PyObject* forward(PyObject* op, PyObject* inputs, bool any_wrapped) {
    const Py_ssize_t count = PyTuple_GET_SIZE(inputs);
    PyObject* what = any_wrapped                           ? the.run_wrapped
                     : peek(op, NAME(_has_cpu)) == Py_True ? NAME(cpu)
                                                           : NAME(forward);
    Arguments arguments(count + 2);
    PyObject** next = arguments.data();
    *next++ = op;
    if (what == NAME(forward)) *next++ = the.xp;
    for (Py_ssize_t i = 0; i < count; ++i) *next++ = PyTuple_GET_ITEM(inputs, i);
    Owned out(call_in_context(what, arguments.data(), next - arguments.data()));
    if (!out && PyErr_ExceptionMatches(PyExc_ValueError)) {
        PyObject *type, *value, *traceback;
        PyErr_Fetch(&type, &value, &traceback);
        if (Owned(PyObject_CallFunctionObjArgs(the.explain, op, inputs, nullptr))) {
            PyErr_Restore(type, value, traceback);
        } else {
            for (PyObject* part : {type, value, traceback}) Py_XDECREF(part);
        }
    }
    if (out && PyArray_IsScalar(out.get(), Generic)) return PyArray_FromScalar(out.get(), nullptr);
    return out.release();
}

// Returns the array that owns the memory, or null if that is not plain to see.
PyObject* owner(PyObject* array) {
    PyObject* base = PyArray_BASE(as_array(array));
    if (!base) return array;
    return PyArray_CheckExact(base) && !PyArray_BASE(as_array(base)) ? base : nullptr;
}

bool is_unshared(PyObject* out, PyObject* inputs) {
    PyObject* root = owner(out);
    if (!root || !PyArray_ISWRITEABLE(as_array(out))) return false;
    if (root == out && Py_REFCNT(out) == 1) return true;
    for (Py_ssize_t i = 0; i < PyTuple_GET_SIZE(inputs); ++i) {
        PyObject* input = PyTuple_GET_ITEM(inputs, i);
        if (PyArray_CheckExact(input) && (!owner(input) || owner(input) == root)) return false;
    }
    return true;
}

// Returns the item of a tuple at a Python index, or null with an error set.
PyObject* item_at(PyObject* tuple, PyObject* index) {
    return PyTuple_GetItem(tuple, PyLong_AsSsize_t(index));
}

// `saves` and `_serves`, as `link` in node.py reads them.
PyObject* saved_values(PyObject* op, PyObject* parents, PyObject* inputs, PyObject* out) {
    PyObject *saves = peek(op, NAME(saves)), *serves = peek(op, NAME(_serves));
    const Py_ssize_t guards = saves && serves ? PyTuple_Size(serves) : -1;
    if (guards < 0) return nullptr;
    if (saves == Py_None && !guards) return Py_NewRef(inputs);
    const Py_ssize_t count = PyTuple_Size(saves == Py_None ? inputs : saves);
    Owned saved(count < 0 ? nullptr : PyTuple_New(count));
    for (Py_ssize_t i = 0; saved && i < count; ++i) {
        PyObject* key = saves == Py_None ? nullptr : PyTuple_GET_ITEM(saves, i);
        PyObject* value = !key                   ? PyTuple_GET_ITEM(inputs, i)
                          : PyUnicode_Check(key) ? out
                                                 : item_at(inputs, key);
        PyObject* served = i < guards ? PyTuple_GET_ITEM(serves, i) : Py_None;
        PyObject* parent = served == Py_None ? out : item_at(parents, served);
        if (!value || !parent) return nullptr;
        PyTuple_SET_ITEM(saved.get(), i, Py_NewRef(parent == Py_None ? Py_None : value));
    }
    return saved.release();
}

PyObject* link(PyObject* op, PyObject* parents, PyObject* inputs, PyObject* out) {
    Owned made(instance(the.node));
    if (!made) return nullptr;
    PyObject* self = made.get();
    node.op(self) = Py_NewRef(op);
    node.parents(self) = Py_NewRef(parents);
    node.dtype(self) = Py_NewRef(reinterpret_cast<PyObject*>(descriptor(out)));
    bool complex = PyDataType_ISCOMPLEX(descriptor(out));
    for (Py_ssize_t i = 0; i < PyTuple_GET_SIZE(parents); ++i) {
        complex |= PyTuple_GET_ITEM(parents, i) != Py_None &&
                   PyDataType_ISCOMPLEX(descriptor(PyTuple_GET_ITEM(inputs, i)));
    }
    node.complex(self) = PyBool_FromLong(complex);
    node.watch(self) = Py_NewRef(Py_None);
    const bool complete = (node.saved(self) = saved_values(op, parents, inputs, out)) &&
                          (node.shape(self) = PyObject_GetAttr(out, NAME(shape))) &&
                          (node.tick(self) = PyObject_CallNoArgs(the.tick));
    return complete ? made.release() : nullptr;
}

PyObject* in_python(PyObject* op, PyObject* const* arguments, PyObject* inputs, PyObject* parents,
                    PyObject* out) {
    const Owned given(PyTuple_New(PyTuple_GET_SIZE(inputs)));
    if (!given) return nullptr;
    for (Py_ssize_t i = 0; i < PyTuple_GET_SIZE(inputs); ++i)
        PyTuple_SET_ITEM(given.get(), i, Py_NewRef(arguments[i]));
    return PyObject_CallFunctionObjArgs(the.as_tensors, op, given.get(), inputs, parents, out,
                                        nullptr);
}

// Returns a tensor with no node and no alias.
PyObject* untracked(PyObject* array) {
    PyObject* result = instance(peek(the.tensor_base, NAME(_public)));
    if (!result) return nullptr;
    tensor.data(result) = Py_NewRef(array);
    tensor.alias(result) = Py_NewRef(Py_None), tensor.node(result) = Py_NewRef(Py_None);
    return result;
}

// Tells whether this is a tuple of NumPy arrays that each have memory of their own.
bool are_unshared(PyObject* outs, PyObject* inputs) {
    if (!PyTuple_CheckExact(outs)) return false;
    for (Py_ssize_t i = 0; i < Py_SIZE(outs); ++i) {
        PyObject* out = PyTuple_GET_ITEM(outs, i);
        if (!PyArray_CheckExact(out) || !is_unshared(out, inputs)) return false;
        for (Py_ssize_t j = 0; j < i; ++j) {
            if (owner(PyTuple_GET_ITEM(outs, j)) == owner(out)) return false;
        }
    }
    return true;
}

PyObject* each_untracked(PyObject* outs) {
    Owned results(PyTuple_New(Py_SIZE(outs)));
    for (Py_ssize_t i = 0; results && i < Py_SIZE(outs); ++i) {
        PyObject* result = untracked(PyTuple_GET_ITEM(outs, i));
        if (!result) return nullptr;
        PyTuple_SET_ITEM(results.get(), i, result);
    }
    return results.release();
}

PyObject* compute(PyObject* op, PyObject* const* arguments, Py_ssize_t count) {
    const bool recording = setting(NAME(recording)) == Py_True;
    const Owned inputs(PyTuple_New(count)), parents(PyTuple_New(count)), needs(PyTuple_New(count));
    if (!inputs || !parents || !needs) return nullptr;
    bool tracked = false, any_wrapped = false;
    for (Py_ssize_t i = 0; i < count; ++i) {
        const bool given = arguments[i] != Py_None;
        PyObject* parent = given && recording ? tensor.node(arguments[i]) : Py_None;
        PyTuple_SET_ITEM(inputs.get(), i, Py_NewRef(given ? tensor.data(arguments[i]) : Py_None));
        PyTuple_SET_ITEM(parents.get(), i, Py_NewRef(parent));
        PyTuple_SET_ITEM(needs.get(), i, PyBool_FromLong(parent != Py_None));
        tracked |= parent != Py_None;
        any_wrapped |= given && !PyArray_CheckExact(tensor.data(arguments[i]));
    }
    if (PyObject_SetAttr(op, NAME(needs_input_grad), needs.get()) < 0) return nullptr;
    const Owned out(forward(op, inputs.get(), any_wrapped));
    if (!out) return nullptr;
    if (!tracked && are_unshared(out.get(), inputs.get())) return each_untracked(out.get());

    const bool is_view = peek(op, NAME(_is_view)) == Py_True;
    if (PyArray_CheckExact(out.get()) ? !is_view && !is_unshared(out.get(), inputs.get())
                                      : !wraps_numpy(out.get())) {
        return in_python(op, arguments, inputs.get(), parents.get(), out.get());
    }
    Owned result(untracked(out.get()));
    if (!result) return nullptr;
    if (tracked && !is_whole(out.get())) {
        Py_SETREF(tensor.node(result.get()), link(op, parents.get(), inputs.get(), out.get()));
        if (!tensor.node(result.get())) return nullptr;
    }
    if (is_view &&
        !tie_view(result.get(), arguments[0], op, PyTuple_GET_ITEM(inputs.get(), 0), recording))
        return nullptr;
    return result.release();
}

PyObject* run(PyObject*, PyObject* const* all, Py_ssize_t count) {
    if (count < 1) return PyErr_Format(PyExc_TypeError, "expected an operation");
    return (current_trace ? run_traced : run_operation)(all[0], all + 1, count - 1);
}

PyObject* record(PyObject*, PyObject* const* all, Py_ssize_t count) {
    if (count > 0 && is_plain(all[0], all + 1, count - 1)) return run(nullptr, all, count);
    return PyErr_Occurred() ? nullptr : PyObject_Vectorcall(the.record, all, count, nullptr);
}

PyObject* restore_mode(PyObject* state, PyObject*) {
    PyObject* modes = peek(state, NAME(outer_modes));
    const Owned mode(modes ? PyObject_CallMethodNoArgs(modes, NAME(pop)) : nullptr);
    if (!mode || PyObject_SetAttr(state, NAME(recording), mode.get()) < 0) return nullptr;
    Py_RETURN_NONE;
}

}  // namespace

PyObject* thread_settings() {
    static thread_local std::uint64_t thread = 0;
    static thread_local PyObject* settings = nullptr;  // `state` keeps it while the thread lives
    const std::uint64_t id = PyThreadState_GetID(PyThreadState_Get());
    if (id != thread || !settings) thread = id, settings = peek(the.state, NAME(__dict__));
    return settings;
}

PyObject* call_in_context(PyObject* what, PyObject* const* arguments, Py_ssize_t count) {
    const Owned context(PyContext_Copy(the.context));
    if (!context || PyContext_Enter(context.get()) < 0) return nullptr;
    const auto call = PyUnicode_CheckExact(what) ? PyObject_VectorcallMethod : PyObject_Vectorcall;
    Owned out(call(what, arguments, count, nullptr));
    return PyContext_Exit(context.get()) < 0 ? nullptr : out.release();
}

PyObject* run_operation(PyObject* op, PyObject* const* arguments, Py_ssize_t count) {
    PyObject *kind = peek(op, NAME(_kind)), *targets = peek(op, NAME(_targets));
    if (!kind || !targets) return nullptr;
    const bool writes = PyObject_IsTrue(targets);
    if ((kind == Py_None || kind == the.numpy_kind) &&
        are_ready(arguments, count, !writes && !current_trace)) {
        PyObject* result = (writes ? overwrite : compute)(op, arguments, count);
        if (result != Py_NotImplemented) return result;
        Py_DECREF(result);
    }
    Arguments all(count + 1);
    all[0] = op;
    std::copy_n(arguments, count, all.data() + 1);
    return PyObject_Vectorcall(the.run, all.data(), count + 1, nullptr);
}

PyObject* recorder(PyObject*, PyObject* parts) {
    static PyMethodDef definitions[] = {
        {"record", reinterpret_cast<PyCFunction>(reinterpret_cast<void*>(record)), METH_FASTCALL},
        {"run", reinterpret_cast<PyCFunction>(reinterpret_cast<void*>(run)), METH_FASTCALL}};
    bool found = PyTuple_GET_SIZE(parts) == sizeof the / sizeof(PyObject*);
    if (found) std::memcpy(&the, PySequence_Fast_ITEMS(parts), sizeof the);
    const auto find = [&](PyObject* type,
                          std::initializer_list<std::pair<Slot&, const char*>> slots) {
        for (auto [slot, name] : slots) found = found && slot.find(type, name);
    };
    find(the.tensor_base,
         {{tensor.data, "_data"}, {tensor.node, "_node"}, {tensor.alias, "_alias"}});
    find(the.node, {{node.op, "op"},
                    {node.parents, "parents"},
                    {node.saved, "saved"},
                    {node.shape, "shape"},
                    {node.dtype, "dtype"},
                    {node.complex, "complex"},
                    {node.tick, "tick"},
                    {node.watch, "watch"}});
    find(the.alias, {{alias.history, "history"},
                     {alias.origin, "origin"},
                     {alias.path, "path"},
                     {alias.stamp, "stamp"},
                     {alias.steps, "steps"},
                     {alias.storage, "storage"},
                     {alias.untracked, "untracked"}});
    find(the.storage, {{storage.array, "array"},
                       {storage.pinned, "pinned"},
                       {storage.stamp, "stamp"},
                       {storage.written, "written"}});
    find(the.history, {{history.node, "node"}, {history.steps, "steps"}});
    if (!found) return PyErr_Format(PyExc_ImportError, "the extension is stale; rebuild it");
    return Py_BuildValue("NN", PyCFunction_New(&definitions[0], parts),
                         PyCFunction_New(&definitions[1], parts));
}

PyObject* mode_restorer(PyObject*, PyObject* state) {
    static PyMethodDef definition = {"__exit__", restore_mode, METH_VARARGS};
    return PyCFunction_New(&definition, state);
}

}  // namespace lucid
