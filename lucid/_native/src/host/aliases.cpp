// The native twins of taking a view, and of writing in place.
#include <vector>

#include "host/core.h"

namespace lucid {
namespace {

// As `_LONG` in aliasing.py, at which Python shortens a run of views.
constexpr Py_ssize_t long_run = 16;

PyObject* new_alias(PyObject* memory, PyObject* steps, PyObject* past, PyObject* path,
                    bool untracked) {
    PyObject* made = memory && steps && past && path ? instance(the.alias) : nullptr;
    if (!made) return nullptr;
    alias.storage(made) = Py_NewRef(memory), alias.history(made) = Py_NewRef(past);
    alias.steps(made) = Py_NewRef(steps), alias.path(made) = Py_NewRef(path);
    alias.stamp(made) = Py_NewRef(storage.stamp(memory));
    alias.origin(made) = Py_NewRef(history.node(past));
    alias.untracked(made) = PyBool_FromLong(untracked);
    return made;
}

// Returns the alias record of a tensor that is ready, which the tensor keeps alive.
PyObject* alias_of(PyObject* object) {
    if (tensor.alias(object) != Py_None) return tensor.alias(object);
    const Owned memory(instance(the.storage)), past(instance(the.history)), none(PyTuple_New(0));
    PyObject* written = memory && past && none ? PyObject_GetAttr(object, NAME(_written)) : nullptr;
    if (!written) return nullptr;
    storage.array(memory.get()) = Py_NewRef(tensor.data(object));
    storage.written(memory.get()) = written;
    storage.stamp(memory.get()) = PyLong_FromLong(0);
    storage.pinned(memory.get()) = Py_NewRef(Py_False);
    history.node(past.get()) = Py_NewRef(tensor.node(object));
    history.steps(past.get()) = Py_NewRef(none.get());
    Owned made(new_alias(memory.get(), none.get(), past.get(), none.get(), false));
    if (!made) return nullptr;
    if (tensor.alias(object) == Py_None) Py_SETREF(tensor.alias(object), made.release());
    return tensor.alias(object);
}

PyObject* extended(PyObject* steps, PyObject* step) {
    const Py_ssize_t count = PyTuple_GET_SIZE(steps);
    PyObject* longer = PyTuple_New(count + 1);
    for (Py_ssize_t i = 0; longer && i <= count; ++i)
        PyTuple_SET_ITEM(longer, i, Py_NewRef(i < count ? PyTuple_GET_ITEM(steps, i) : step));
    return longer;
}

bool is_only_holder(PyObject* array, Py_ssize_t references) {
    PyObject* base = PyArray_BASE(as_array(array));
    const bool owns = !base || (Py_REFCNT(base) == 1 && PyArray_CheckExact(base) &&
                                !PyArray_BASE(as_array(base)));
    return owns && Py_REFCNT(array) == references;
}

enum class Target { needs_python, unseen, logged };

// `unseen` means that nothing else can reach the memory, so that the write needs no log.
Target classify(PyObject* target, bool claims) {
    PyObject *data = tensor.data(target), *own = tensor.alias(target);
    if (!PyArray_ISWRITEABLE(as_array(data))) return Target::needs_python;
    bool alone = true, sole = own == Py_None && is_only_holder(data, 1);
    if (own != Py_None) {
        PyObject *steps = alias.steps(own), *memory = alias.storage(own);
        for (Py_ssize_t i = 0; i < PyTuple_GET_SIZE(steps); ++i) {
            if (peek(PyTuple_GET_ITEM(steps, i), NAME(_may_overlap)) != Py_False)
                return Target::needs_python;
        }
        alone = Py_REFCNT(memory) == 1 && storage.pinned(memory) == Py_False;
        sole = alone && storage.array(memory) == data && is_only_holder(data, 2);
    }
    return sole ? Target::unseen : alone && claims ? Target::needs_python : Target::logged;
}

// A region that is one of the `unseen` arrays is left out.
bool log_regions(PyObject* const* call, Py_ssize_t count, PyObject* const* unseen,
                 Py_ssize_t targets) {
    const Owned found(PyObject_VectorcallMethod(NAME(regions), call, count, nullptr));
    const Owned regions(found ? PySequence_Tuple(found.get()) : nullptr);
    const Owned name(regions ? PyObject_GetAttr(call[0], NAME(call)) : nullptr);
    for (Py_ssize_t i = 0; name && i < PyTuple_GET_SIZE(regions.get()); ++i) {
        PyObject* pair[] = {PyTuple_GET_ITEM(regions.get(), i), name.get()};
        if (i < targets && pair[0] == unseen[i]) continue;
        if (!Owned(PyObject_Vectorcall(the.log_write, pair, 2, nullptr))) return false;
    }
    return bool(name);
}

}  // namespace

bool tie_view(PyObject* view, PyObject* source, PyObject* step, PyObject* array, bool recording) {
    const bool is_plain = is_ready(source, true) && tensor.data(source) == array;
    const Owned base(is_plain ? Py_XNewRef(alias_of(source)) : nullptr);
    if (is_plain && !base) return false;
    if (!base || Py_SIZE(alias.steps(base.get())) + 1 >= long_run ||
        Py_SIZE(alias.path(base.get())) + 1 >= long_run) {
        PyObject* all[] = {view, source, step, array};
        return bool(Owned(PyObject_Vectorcall(the.tie_view, all, 4, nullptr)));
    }
    PyObject *steps = alias.steps(base.get()), *path = alias.path(base.get());
    const Owned longer(extended(steps, step));
    const Owned further(Py_SIZE(path) == Py_SIZE(steps) && (path == steps || !Py_SIZE(path))
                            ? Py_XNewRef(longer.get())
                            : extended(path, step));
    const bool untracked =
        alias.untracked(base.get()) == Py_True || (tensor.node(source) != Py_None && !recording);
    PyObject* made = new_alias(alias.storage(base.get()), longer.get(), alias.history(base.get()),
                               further.get(), untracked);
    if (made) Py_SETREF(tensor.alias(view), made);
    return made;
}

PyObject* overwrite(PyObject* op, PyObject* const* arguments, Py_ssize_t count) {
    const Py_ssize_t targets = PyLong_AsSsize_t(peek(op, NAME(_targets)));
    const bool claims = peek(op, NAME(claims)) == Py_True;
    if (peek(op, NAME(in_place)) != Py_True) Py_RETURN_NOTIMPLEMENTED;
    bool logged = false;
    Arguments unseen(targets);
    for (Py_ssize_t i = 0; i < targets; ++i) {
        const Target kind = classify(arguments[i], claims);
        if (kind == Target::needs_python) Py_RETURN_NOTIMPLEMENTED;
        logged |= kind == Target::logged;
        unseen[i] = kind == Target::unseen ? tensor.data(arguments[i]) : nullptr;
    }
    // While this holds a storage, other threads count it as an alias, and do not move the memory.
    std::vector<Owned> held;
    held.reserve(count + targets);
    Arguments call(count + 1);
    call[0] = op;
    for (Py_ssize_t i = 0; i < count; ++i) {
        call[i + 1] = arguments[i] == Py_None ? Py_None : tensor.data(arguments[i]);
        held.emplace_back(Py_NewRef(call[i + 1]));
    }
    for (Py_ssize_t i = 0; claims && i < targets; ++i) {
        PyObject* own = alias_of(arguments[i]);
        if (!own) return nullptr;
        held.emplace_back(Py_NewRef(alias.storage(own)));
    }
    if (logged && !log_regions(call.data(), count + 1, unseen.data(), targets)) return nullptr;
    const Owned now(PyObject_CallNoArgs(the.tick));
    for (Py_ssize_t i = 0; i < targets; ++i) {
        if (!now || PyObject_SetAttr(arguments[i], NAME(_written), now.get()) < 0) return nullptr;
        if (PyObject* own = tensor.alias(arguments[i]); own != Py_None)
            Py_SETREF(storage.written(alias.storage(own)), Py_NewRef(now.get()));
    }
    return Owned(call_in_context(NAME(overwrite), call.data(), count + 1)) ? Py_NewRef(Py_None)
                                                                           : nullptr;
}

}  // namespace lucid
