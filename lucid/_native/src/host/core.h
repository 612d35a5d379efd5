// The objects of the Python core that its native twins work with.
#pragma once

#include "host/wrapped.h"

namespace lucid {

// These are set by `recorder`, and kept alive by the functions that it returns.
struct Core {
    PyObject *record, *run, *as_tensors, *explain, *tie_view, *log_write, *tensor_base, *node,
        *alias, *storage, *history, *state, *context, *tick, *numpy_kind, *xp, *as_given, *match,
        *boundary, *run_wrapped;
};
inline Core the;

inline struct TensorSlots {
    Slot data, node, alias;
} tensor;
inline struct NodeSlots {
    Slot op, parents, saved, shape, dtype, complex, tick, watch;
} node;
inline struct AliasSlots {
    Slot history, origin, path, stamp, steps, storage, untracked;
} alias;
inline struct StorageSlots {
    Slot array, pinned, stamp, written;
} storage;
inline struct HistorySlots {
    Slot node, steps;
} history;

inline bool is_tensor(PyObject* object) {
    return PyObject_TypeCheck(object, reinterpret_cast<PyTypeObject*>(the.tensor_base));
}

// Tells whether an object is a tensor of a NumPy array that no write has outdated.
inline bool is_ready(PyObject* object, bool or_wrapped = false) {
    if (!is_tensor(object)) return false;
    PyObject *data = tensor.data(object), *own = tensor.alias(object);
    if (!data || !own || !tensor.node(object)) return false;
    if (!PyArray_CheckExact(data) && !(or_wrapped && wraps_numpy(data))) return false;
    if (own == Py_None) return true;
    PyObject *seen = alias.stamp(own), *latest = storage.stamp(alias.storage(own));
    return seen == latest || PyObject_RichCompareBool(seen, latest, Py_EQ) == 1;
}

inline PyObject* instance(PyObject* type) {
    auto* as_type = reinterpret_cast<PyTypeObject*>(type);
    return type ? as_type->tp_alloc(as_type, 0) : nullptr;
}

// The attributes of `state` in this thread.
PyObject* thread_settings();

inline PyObject* setting(PyObject* name) { return PyDict_GetItem(thread_settings(), name); }

// The twin of `run` in _tensor/recording.py.
PyObject* run_operation(PyObject* op, PyObject* const* arguments, Py_ssize_t count);

// The twin of `tie_view` in _tensor/aliasing.py. False, with an error set, if it fails.
bool tie_view(PyObject* view, PyObject* source, PyObject* step, PyObject* array, bool recording);

// The twin of `overwrite` in _tensor/overwriting.py, which may return NotImplemented.
PyObject* overwrite(PyObject* op, PyObject* const* arguments, Py_ssize_t count);

// Calls a function, or the method of that name, in the context for kernels.
PyObject* call_in_context(PyObject* what, PyObject* const* arguments, Py_ssize_t count);

// Room for the arguments of a call, which are mostly few.
class Arguments {
  public:
    explicit Arguments(Py_ssize_t count) : many_(count > 12 ? new PyObject*[count] : nullptr) {}
    PyObject** data() { return many_ ? many_.get() : few_; }
    PyObject*& operator[](Py_ssize_t i) { return data()[i]; }

  private:
    PyObject* few_[12];
    std::unique_ptr<PyObject*[]> many_;
};

}  // namespace lucid
