#include "host/record.h"

#include "host/objects.h"

namespace lucid {
namespace {

// The arguments of `recorder`, in order. The function that it returns keeps them alive.
struct {
    PyObject *in_python, *as_tensors, *explain, *tie_view, *tensor_base, *node, *state, *context,
        *tick, *numpy_kind, *xp, *as_given, *match;
} the;
struct {
    Slot data, node, alias;
} tensor;
struct {
    Slot op, parents, saved, shape, dtype, complex, tick, watch;
} node;

bool is_tensor(PyObject* object) {
    return PyObject_TypeCheck(object, reinterpret_cast<PyTypeObject*>(the.tensor_base));
}

bool is_wide_float(int type) { return type == NPY_FLOAT32 || type == NPY_FLOAT64; }

bool is_whole(PyArrayObject* array) { return PyArray_ISINTEGER(array) || PyArray_ISBOOL(array); }

// Tells whether no write has outdated the array and node of a tensor.
bool is_current(PyObject* argument) {
    PyObject* alias = tensor.alias(argument);
    if (alias == Py_None) return true;
    PyObject* storage = alias ? peek(alias, NAME(storage)) : nullptr;
    PyObject* stamp = storage ? peek(storage, NAME(stamp)) : nullptr;
    PyObject* own = stamp ? peek(alias, NAME(stamp)) : nullptr;
    return own && PyObject_RichCompareBool(own, stamp, Py_EQ) == 1;
}

// The conditions of `_is_plain` in promotion.py, for a fresh operation of Lucid's with no observer.
bool is_plain(PyObject* op, PyObject* const* arguments, Py_ssize_t count) {
    if (peek(reinterpret_cast<PyObject*>(Py_TYPE(op)), NAME(_builtin)) != Py_True) return false;
    for (PyObject* unset : {peek(the.state, NAME(observers)), peek(op, NAME(needs_input_grad)),
                            peek(op, NAME(_targets))}) {
        if (!unset || PyObject_IsTrue(unset) != 0) return false;
    }
    PyObject *kind = peek(op, NAME(_kind)), *policy = peek(op, NAME(_dtypes));
    if (kind != Py_None && kind != the.numpy_kind) return false;
    int floats = NPY_NOTYPE;
    for (Py_ssize_t i = 0; i < count; ++i) {
        if (arguments[i] == Py_None) continue;
        if (!is_tensor(arguments[i]) || !is_current(arguments[i])) return false;
        PyObject* data = tensor.data(arguments[i]);
        if (!data || !tensor.node(arguments[i]) || !PyArray_CheckExact(data)) return false;
        const int type = PyArray_TYPE(as_array(data));
        if (PyTypeNum_ISCOMPLEX(type)) return false;
        if (policy == the.as_given) continue;
        if (is_wide_float(type) && (floats == NPY_NOTYPE || floats == type)) {
            floats = type;
        } else if (policy != the.match || !(PyTypeNum_ISSIGNED(type) || type == NPY_BOOL)) {
            return false;
        }
    }
    return true;
}

PyObject* forward(PyObject* op, PyObject* inputs) {
    const Py_ssize_t count = PyTuple_GET_SIZE(inputs);
    const bool has_cpu = peek(op, NAME(_has_cpu)) == Py_True;
    PyObject* few[10];
    const std::unique_ptr<PyObject*[]> many(count > 8 ? new PyObject*[count + 2] : nullptr);
    PyObject **arguments = many ? many.get() : few, **next = arguments;
    *next++ = op;
    if (!has_cpu) *next++ = the.xp;
    for (Py_ssize_t i = 0; i < count; ++i) *next++ = PyTuple_GET_ITEM(inputs, i);

    const Owned context(PyContext_Copy(the.context));
    if (!context || PyContext_Enter(context.get()) < 0) return nullptr;
    Owned out(PyObject_VectorcallMethod(has_cpu ? NAME(cpu) : NAME(forward), arguments,
                                        next - arguments, nullptr));
    if (PyContext_Exit(context.get()) < 0) return nullptr;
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
        if (input != Py_None && (!owner(input) || owner(input) == root)) return false;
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

PyObject* instance(PyObject* type) {
    auto* as_type = reinterpret_cast<PyTypeObject*>(type);
    return type ? as_type->tp_alloc(as_type, 0) : nullptr;
}

PyObject* link(PyObject* op, PyObject* parents, PyObject* inputs, PyObject* out) {
    Owned made(instance(the.node));
    if (!made) return nullptr;
    PyObject* self = made.get();
    node.op(self) = Py_NewRef(op);
    node.parents(self) = Py_NewRef(parents);
    node.dtype(self) = Py_NewRef(reinterpret_cast<PyObject*>(PyArray_DESCR(as_array(out))));
    node.complex(self) = Py_NewRef(Py_False);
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

PyObject* record(PyObject*, PyObject* const* all, Py_ssize_t all_count) {
    PyObject* const* arguments = all + 1;
    const Py_ssize_t count = all_count - 1;
    if (count < 0 || !is_plain(all[0], arguments, count)) {
        return PyErr_Occurred() ? nullptr
                                : PyObject_Vectorcall(the.in_python, all, all_count, nullptr);
    }
    PyObject* op = all[0];
    const bool recording = peek(the.state, NAME(recording)) == Py_True;
    const Owned inputs(PyTuple_New(count)), parents(PyTuple_New(count)), needs(PyTuple_New(count));
    if (!inputs || !parents || !needs) return nullptr;
    bool tracked = false;
    for (Py_ssize_t i = 0; i < count; ++i) {
        const bool given = arguments[i] != Py_None;
        PyObject* parent = given && recording ? tensor.node(arguments[i]) : Py_None;
        PyTuple_SET_ITEM(inputs.get(), i, Py_NewRef(given ? tensor.data(arguments[i]) : Py_None));
        PyTuple_SET_ITEM(parents.get(), i, Py_NewRef(parent));
        PyTuple_SET_ITEM(needs.get(), i, PyBool_FromLong(parent != Py_None));
        tracked |= parent != Py_None;
    }
    if (PyObject_SetAttr(op, NAME(needs_input_grad), needs.get()) < 0) return nullptr;
    const Owned out(forward(op, inputs.get()));
    if (!out) return nullptr;

    const bool is_view = peek(op, NAME(_is_view)) == Py_True;
    PyArrayObject* array = PyArray_CheckExact(out.get()) ? as_array(out.get()) : nullptr;
    const bool is_float = array && is_wide_float(PyArray_TYPE(array));
    if (!array || (tracked && !is_float && !is_whole(array)) ||
        !(is_view || is_unshared(out.get(), inputs.get()))) {
        return in_python(op, arguments, inputs.get(), parents.get(), out.get());
    }
    Owned result(instance(peek(the.tensor_base, NAME(_public))));
    if (!result) return nullptr;
    tensor.data(result.get()) = Py_NewRef(out.get());
    tensor.alias(result.get()) = Py_NewRef(Py_None);
    tensor.node(result.get()) =
        tracked && is_float ? link(op, parents.get(), inputs.get(), out.get()) : Py_NewRef(Py_None);
    if (!tensor.node(result.get())) return nullptr;
    if (is_view) {
        PyObject* tie[] = {result.get(), arguments[0], op, PyTuple_GET_ITEM(inputs.get(), 0)};
        if (!Owned(PyObject_Vectorcall(the.tie_view, tie, 4, nullptr))) return nullptr;
    }
    return result.release();
}

PyObject* restore_mode(PyObject* state, PyObject*) {
    PyObject* modes = peek(state, NAME(outer_modes));
    const Owned mode(modes ? PyObject_CallMethodNoArgs(modes, NAME(pop)) : nullptr);
    if (!mode || PyObject_SetAttr(state, NAME(recording), mode.get()) < 0) return nullptr;
    Py_RETURN_NONE;
}

}  // namespace

PyObject* recorder(PyObject*, PyObject* parts) {
    static PyMethodDef definition = {
        "record", reinterpret_cast<PyCFunction>(reinterpret_cast<void*>(record)), METH_FASTCALL};
    if (!PyArg_UnpackTuple(parts, "recorder", 13, 13, &the.in_python, &the.as_tensors, &the.explain,
                           &the.tie_view, &the.tensor_base, &the.node, &the.state, &the.context,
                           &the.tick, &the.numpy_kind, &the.xp, &the.as_given, &the.match)) {
        return nullptr;
    }
    const bool found =
        tensor.data.find(the.tensor_base, "_data") && tensor.node.find(the.tensor_base, "_node") &&
        tensor.alias.find(the.tensor_base, "_alias") && node.op.find(the.node, "op") &&
        node.parents.find(the.node, "parents") && node.saved.find(the.node, "saved") &&
        node.shape.find(the.node, "shape") && node.dtype.find(the.node, "dtype") &&
        node.complex.find(the.node, "complex") && node.tick.find(the.node, "tick") &&
        node.watch.find(the.node, "watch");
    if (!found) return PyErr_Format(PyExc_ImportError, "the extension is stale; rebuild it");
    return PyCFunction_New(&definition, parts);
}

PyObject* mode_restorer(PyObject*, PyObject* state) {
    static PyMethodDef definition = {"__exit__", restore_mode, METH_VARARGS};
    return PyCFunction_New(&definition, state);
}

}  // namespace lucid
