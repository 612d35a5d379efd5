#include "host/shortcut.h"

#include <cstring>
#include <string>
#include <string_view>
#include <unordered_map>
#include <utility>
#include <vector>

#include "host/core.h"

namespace lucid {
namespace {

constexpr std::size_t most_plans = 512, most_steps = 128, most_tensors = 64;

// All that a function may depend on in its arguments, as bytes.
class Key {
  public:
    PyObject* tensors[most_tensors];
    std::size_t count = 0;

    std::string_view text() const { return {reinterpret_cast<const char*>(words_), 8 * size_}; }
    bool put(std::uint64_t word) { return size_ < room && (words_[size_++] = word, true); }
    bool put(const void* address) { return put(reinterpret_cast<std::uintptr_t>(address)); }

    // False if there is no telling what the function might read of this argument.
    bool add(PyObject* x, int depth = 0) {
        if (!put(Py_TYPE(x))) return false;
        if (is_tensor(x)) return is_ready(x) && add_tensor(x);
        if (x == Py_None || x == Py_Ellipsis || PyBool_Check(x)) return put(x);
        if (PyLong_CheckExact(x)) {
            int overflow = 0;
            return put(std::uint64_t(PyLong_AsLongLongAndOverflow(x, &overflow))) && !overflow;
        }
        if (PyFloat_CheckExact(x)) {
            const double value = PyFloat_AS_DOUBLE(x);
            std::uint64_t bits;
            std::memcpy(&bits, &value, 8);
            return put(bits);
        }
        if (PyUnicode_CheckExact(x)) return add_text(x);
        if (depth > 2) return false;
        if (PySlice_Check(x)) {
            const auto* span = reinterpret_cast<PySliceObject*>(x);
            return add(span->start, depth + 1) && add(span->stop, depth + 1) &&
                   add(span->step, depth + 1);
        }
        if (PyTuple_CheckExact(x) || PyList_CheckExact(x) || Py_TYPE(x) == size_type) {
            bool fits = put(Py_SIZE(x));
            for (Py_ssize_t i = 0; fits && i < Py_SIZE(x); ++i)
                fits = add(PySequence_Fast_ITEMS(x)[i], depth + 1);
            return fits;
        }
        return Py_TYPE(x) == dtype_type && put(x);
    }

    static inline PyTypeObject *size_type, *dtype_type;

  private:
    bool add_text(PyObject* x) {
        if (!PyUnicode_IS_COMPACT_ASCII(x)) return false;
        const Py_ssize_t length = PyUnicode_GET_LENGTH(x);
        bool fits = put(length);
        for (Py_ssize_t i = 0; fits && i < length; i += 8) {
            std::uint64_t word = 0;
            std::memcpy(&word, PyUnicode_1BYTE_DATA(x) + i, std::min<Py_ssize_t>(8, length - i));
            fits = put(word);
        }
        return fits;
    }

    bool add_tensor(PyObject* x) {
        std::size_t first = 0;
        while (first < count && tensors[first] != x) ++first;
        if (first < count) return put(~first);
        if (count == most_tensors) return false;
        tensors[count++] = x;
        PyArrayObject* array = as_array(tensor.data(x));
        std::uint64_t flags = PyArray_NDIM(array) << 8 | (tensor.node(x) != Py_None);
        if (PyObject* own = tensor.alias(x); own != Py_None) {
            PyObject *memory = alias.storage(own), *root = storage.array(memory);
            if (!PyArray_CheckExact(root)) return false;
            flags |= 2 | (Py_SIZE(alias.steps(own)) > 0) << 2 |
                     (storage.pinned(memory) == Py_True) << 3 |
                     PyArray_IS_C_CONTIGUOUS(as_array(root)) << 4 |
                     (history.node(alias.history(own)) != Py_None) << 5;
        }
        bool fits = put(flags | std::uint64_t(PyArray_TYPE(array)) << 16);
        for (int d = 0; fits && d < PyArray_NDIM(array); ++d)
            fits = put(PyArray_DIM(array, d)) && put(PyArray_STRIDE(array, d));
        return fits;
    }

    static constexpr std::size_t room = 640;
    std::uint64_t words_[room];
    std::size_t size_ = 0;
};

// What later steps assume of a result.
std::uint64_t layout_of(PyObject* result) {
    std::uint64_t hash = 1;
    if (PyTuple_CheckExact(result)) {
        for (Py_ssize_t i = 0; i < Py_SIZE(result); ++i)
            hash = hash * 1000037 + layout_of(PyTuple_GET_ITEM(result, i));
        return hash;
    }
    if (!is_ready(result)) return 0;
    PyArrayObject* array = as_array(tensor.data(result));
    for (int d = 0; d < PyArray_NDIM(array); ++d)
        hash = (hash * 1000003 + PyArray_DIM(array, d)) * 1000033 + PyArray_STRIDE(array, d);
    return hash;
}

PyObject* copy_of(PyObject* op) {
    Owned made(instance(reinterpret_cast<PyObject*>(Py_TYPE(op))));
    const Owned options(made ? PyObject_GenericGetDict(op, nullptr) : nullptr);
    const Owned own(options ? PyDict_Copy(options.get()) : nullptr);
    return own && PyObject_GenericSetDict(made.get(), own.get(), nullptr) == 0 ? made.release()
                                                                               : nullptr;
}

// Values live in numbered places: the tensors among the arguments, then constants and results.
struct Plan {
    struct Step {
        Owned op;
        std::vector<int> inputs, last_used;  // -1 stands for None
        int output, parts = 0;               // the parts of a tuple take a place each
        std::uint64_t layout;
    };
    std::vector<Step> steps;
    std::vector<std::pair<int, Owned>> constants;
    std::vector<int> results;
    Owned form;  // the type of a tuple of results, or null for a single one
    int places = 0;

    // Returns NotImplemented if a step gave another layout than it did the first time.
    PyObject* run(const Key& key) const {
        Arguments values(places);
        std::fill_n(values.data(), places, nullptr);
        for (std::size_t i = 0; i < key.count; ++i) values[i] = Py_NewRef(key.tensors[i]);
        for (const auto& [place, constant] : constants) values[place] = Py_NewRef(constant.get());
        PyObject* result = run_steps(values);
        for (int i = 0; i < places; ++i) Owned{values[i]};
        return result;
    }

    PyObject* run_steps(Arguments& values) const {
        const auto at = [&](int place) { return place < 0 ? Py_None : values[place]; };
        bool has_written = false;
        for (const Step& step : steps) {
            const Py_ssize_t count = Py_ssize_t(step.inputs.size());
            Arguments inputs(count);
            for (Py_ssize_t i = 0; i < count; ++i) inputs[i] = at(step.inputs[i]);
            const Owned op(copy_of(step.op.get()));
            PyObject* out = values[step.output] =
                op ? run_operation(op.get(), inputs.data(), count) : nullptr;
            if (!out) return nullptr;
            has_written |= out == Py_None;
            if (&step != &steps.back() && !has_written && layout_of(out) != step.layout)
                Py_RETURN_NOTIMPLEMENTED;
            if (step.parts) {
                if (!PyTuple_CheckExact(out) || Py_SIZE(out) != step.parts)
                    Py_RETURN_NOTIMPLEMENTED;
                const Owned whole(out);
                for (int i = 0; i < step.parts; ++i)
                    values[step.output + i] = Py_NewRef(PyTuple_GET_ITEM(out, i));
            }
            for (int place : step.last_used) Py_CLEAR(values[place]);
        }
        if (!form) return Py_NewRef(at(results[0]));
        auto* type = reinterpret_cast<PyTypeObject*>(form.get());
        const Py_ssize_t count = Py_ssize_t(results.size());
        PyObject* tuple = type == &PyTuple_Type ? PyTuple_New(count) : type->tp_alloc(type, count);
        for (Py_ssize_t i = 0; tuple && i < count; ++i)
            PyTuple_SET_ITEM(tuple, i, Py_NewRef(at(results[i])));
        return tuple;
    }
};

struct TextHash {
    using is_transparent = void;
    std::size_t operator()(std::string_view text) const {
        std::uint64_t hash = 0, word;
        for (std::size_t i = 0; i < text.size(); i += 8) {
            std::memcpy(&word, text.data() + i, 8);
            hash = (hash ^ word) * 0x9e3779b97f4a7c15 + (hash >> 29);
        }
        return std::size_t(hash ^ hash >> 32);
    }
};

// A null plan stands for arguments with which the function must always run.
struct Memory {
    std::unordered_map<std::string, std::shared_ptr<const Plan>, TextHash, std::equal_to<>> plans;
    std::uint32_t seen[256] = {};  // arguments that never come twice are not worth learning
    std::uint64_t epoch = 0;
};
std::uint64_t current_epoch = 0;

struct Shortcut {
    PyObject_HEAD vectorcallfunc vectorcall;
    PyObject *function, *dict, *weak_references;
    Memory* memory;
};

bool has_looked() { return setting(NAME(looked)) != Py_False; }
void set_looked(bool looked) {
    PyDict_SetItem(thread_settings(), NAME(looked), looked ? Py_True : Py_False);
}

}  // namespace

thread_local Trace* current_trace = nullptr;

class Trace {
  public:
    explicit Trace(const Key& key) {
        for (std::size_t i = 0; i < key.count; ++i) note(key.tensors[i]);
    }

    PyObject* run(PyObject* op, PyObject* const* arguments, Py_ssize_t count) {
        Plan::Step step;
        fails_ |= has_looked() || plan_->steps.size() == most_steps ||
                  peek(op, NAME(_repeats)) != Py_True;
        for (Py_ssize_t i = 0; !fails_ && i < count; ++i)
            step.inputs.push_back(place_of(arguments[i], true));
        if (!fails_) step.op.reset(copy_of(op));
        if (PyErr_Occurred()) return nullptr;
        current_trace = nullptr;
        PyObject* out = run_operation(op, arguments, count);
        current_trace = this;
        if (!out) return nullptr;
        step.parts = PyTuple_CheckExact(out) ? int(Py_SIZE(out)) : 0;
        step.output = int(known_.size()), step.layout = layout_of(out);
        for (int i = 0; i < std::max(step.parts, 1); ++i) {
            PyObject* part = step.parts ? PyTuple_GET_ITEM(out, i) : out;
            if ((fails_ |= part != Py_None && !is_ready(part))) return out;
            note(part);
        }
        set_looked(false);
        plan_->steps.push_back(std::move(step));
        return out;
    }

    std::shared_ptr<const Plan> finish(PyObject* result) {
        if (PyTuple_Check(result) && !Py_TYPE(result)->tp_dictoffset) {
            plan_->form.reset(Py_NewRef(Py_TYPE(result)));
            for (Py_ssize_t i = 0; i < Py_SIZE(result); ++i)
                plan_->results.push_back(place_of(PyTuple_GET_ITEM(result, i), false));
        } else {
            plan_->results.push_back(place_of(result, false));
        }
        if (fails_ || has_looked()) return nullptr;
        plan_->places = int(known_.size());
        std::vector<bool> needed(known_.size());
        for (int place : plan_->results) {
            if (place >= 0) needed[place] = true;
        }
        for (auto step = plan_->steps.rbegin(); step != plan_->steps.rend(); ++step) {
            for (int place : step->inputs) {
                if (place >= 0 && !needed[place])
                    needed[place] = true, step->last_used.push_back(place);
            }
        }
        return plan_;
    }

  private:
    // It holds no tensor, which would change who shares its memory.
    struct Known {
        Owned weak;
        const void *object, *data, *node;
    };

    int note(PyObject* x) {
        Known known = {};
        if (x != Py_None)
            known = {Owned(PyWeakref_NewRef(x, nullptr)), x, tensor.data(x), tensor.node(x)};
        if (x != Py_None && !known.weak) fails_ = true, PyErr_Clear();
        known_.push_back(std::move(known));
        return int(known_.size()) - 1;
    }

    int place_of(PyObject* x, bool may_be_constant) {
        if (x == Py_None) return -1;
        if ((fails_ |= !is_ready(x))) return -1;
        for (int place = int(known_.size()); place--;) {
            const Known& known = known_[place];
            if (known.object != x || Owned(PyObject_CallNoArgs(known.weak.get())).get() != x)
                continue;
            fails_ |= known.data != tensor.data(x) || known.node != tensor.node(x);
            return place;
        }
        PyArrayObject* array = as_array(tensor.data(x));  // promotion makes numbers read-only
        fails_ |= !may_be_constant || PyArray_NDIM(array) || PyArray_ISWRITEABLE(array) ||
                  PyArray_BASE(array) || tensor.node(x) != Py_None || tensor.alias(x) != Py_None;
        plan_->constants.emplace_back(note(x), Py_NewRef(x));
        return plan_->constants.back().first;
    }

    std::shared_ptr<Plan> plan_ = std::make_shared<Plan>();
    std::vector<Known> known_;
    bool fails_ = false;
};

PyObject* run_traced(PyObject* op, PyObject* const* arguments, Py_ssize_t count) {
    return current_trace->run(op, arguments, count);
}

namespace {

PyObject *public_tensor = nullptr, *has_patches = nullptr;

// Asks `has_patches` only when the class has changed. A tag of zero stands for no version.
bool is_patched() {
    static unsigned version = 0;
    static bool answer = false;
    const auto* type = reinterpret_cast<PyTypeObject*>(public_tensor);
    if (!type || (version && version == type->tp_version_tag)) return answer;
    const unsigned asked = type->tp_version_tag;
    const Owned found(PyObject_CallOneArg(has_patches, public_tensor));
    answer = found.get() != Py_False, version = found ? asked : 0;
    return answer;
}

bool describe(Key& key, PyObject* const* arguments, Py_ssize_t count, PyObject* keywords) {
    for (PyObject* name : {NAME(observers), NAME(levels)}) {
        if (Py_SIZE(setting(name))) return false;
    }
    bool fits =
        key.put(setting(NAME(recording))) && key.put(count) && (!keywords || key.add(keywords));
    count += keywords ? Py_SIZE(keywords) : 0;
    for (Py_ssize_t i = 0; fits && i < count; ++i) fits = key.add(arguments[i]);
    return fits;
}

PyObject* call(PyObject* callable, PyObject* const* arguments, std::size_t flags,
               PyObject* keywords) try {
    const auto* self = reinterpret_cast<Shortcut*>(callable);
    const auto in_python = [&] {
        return PyObject_Vectorcall(self->function, arguments, flags, keywords);
    };
    if (is_patched()) return PyErr_Occurred() ? nullptr : in_python();
    Key key;
    if (current_trace || !describe(key, arguments, PyVectorcall_NARGS(flags), keywords))
        return in_python();
    Memory& memory = *self->memory;
    if (std::exchange(memory.epoch, current_epoch) != current_epoch) memory.plans.clear();
    if (const auto found = memory.plans.find(key.text()); found != memory.plans.end()) {
        const std::shared_ptr<const Plan> plan = found->second;
        if (!plan) return in_python();
        PyObject* result = plan->run(key);
        if (result != Py_NotImplemented) return result;
        Py_DECREF(result);
        return in_python();
    }
    const std::uint64_t hash = TextHash()(key.text()), epoch = current_epoch;
    const auto mark = std::uint32_t(hash >> 8);
    if (std::exchange(memory.seen[hash & 255], mark) != mark) return in_python();

    Trace trace(key);
    set_looked(false);
    current_trace = &trace;
    PyObject* result = in_python();
    current_trace = nullptr;
    if (!result || epoch != current_epoch) return result;
    if (memory.plans.size() == most_plans) memory.plans.clear();
    memory.plans.emplace(key.text(), trace.finish(result));
    return result;
} catch (const std::bad_alloc&) {
    current_trace = nullptr;
    return PyErr_NoMemory();
}

PyObject* bind(PyObject* self, PyObject* object, PyObject*) {
    return object && object != Py_None ? PyMethod_New(self, object) : Py_NewRef(self);
}

int traverse(PyObject* object, visitproc visit, void* arg) {
    const auto* self = reinterpret_cast<Shortcut*>(object);
    Py_VISIT(self->function);
    Py_VISIT(self->dict);
    return 0;
}

void destroy(PyObject* object) {
    auto* self = reinterpret_cast<Shortcut*>(object);
    PyObject_GC_UnTrack(object);
    if (self->weak_references) PyObject_ClearWeakRefs(object);
    Py_XDECREF(self->function);
    Py_XDECREF(self->dict);
    delete self->memory;
    PyObject_GC_Del(object);
}

PyTypeObject* shortcut_type() {
    static PyMethodDef methods[] = {
        {"__reduce__",
         [](PyObject* self, PyObject*) { return PyObject_GetAttr(self, NAME(__qualname__)); },
         METH_NOARGS},
        {},
    };
    static PyGetSetDef attributes[] = {
        {"__dict__", PyObject_GenericGetDict, PyObject_GenericSetDict}, {}};
    static PyTypeObject type = {PyVarObject_HEAD_INIT(nullptr, 0)};
    if (type.tp_name) return &type;
    type.tp_name = "lucid.function", type.tp_basicsize = sizeof(Shortcut);
    type.tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_HAVE_GC | Py_TPFLAGS_HAVE_VECTORCALL |
                    Py_TPFLAGS_METHOD_DESCRIPTOR;
    type.tp_vectorcall_offset = offsetof(Shortcut, vectorcall), type.tp_call = PyVectorcall_Call;
    type.tp_dictoffset = offsetof(Shortcut, dict),
    type.tp_weaklistoffset = offsetof(Shortcut, weak_references);
    type.tp_descr_get = bind, type.tp_traverse = traverse, type.tp_dealloc = destroy;
    type.tp_methods = methods, type.tp_getset = attributes;
    type.tp_repr = [](PyObject* self) {
        return PyObject_Repr(reinterpret_cast<Shortcut*>(self)->function);
    };
    // What it lacks itself, such as `__code__`, is the function's.
    type.tp_getattro = [](PyObject* self, PyObject* name) {
        PyObject* found = PyObject_GenericGetAttr(self, name);
        if (found || !PyErr_ExceptionMatches(PyExc_AttributeError)) return found;
        PyErr_Clear();
        return PyObject_GetAttr(reinterpret_cast<Shortcut*>(self)->function, name);
    };
    return PyType_Ready(&type) < 0 ? nullptr : &type;
}

}  // namespace

PyObject* shortcut(PyObject*, PyObject* parts) {
    PyObject* function;
    if (!PyArg_ParseTuple(parts, "OO!O!", &function, &PyType_Type, &Key::size_type, &PyType_Type,
                          &Key::dtype_type))
        return nullptr;
    auto* self =
        reinterpret_cast<Shortcut*>(instance(reinterpret_cast<PyObject*>(shortcut_type())));
    if (!self) return nullptr;
    self->vectorcall = call, self->function = Py_NewRef(function);
    self->memory = new (std::nothrow) Memory();
    if (self->memory) return reinterpret_cast<PyObject*>(self);
    Py_DECREF(self);
    return PyErr_NoMemory();
}

PyObject* watch_patches(PyObject*, PyObject* parts) {
    PyObject *type, *function;
    if (!PyArg_ParseTuple(parts, "O!O", &PyType_Type, &type, &function)) return nullptr;
    public_tensor = Py_NewRef(type), has_patches = Py_NewRef(function);
    Py_RETURN_NONE;
}

PyObject* forget_shortcuts(PyObject*, PyObject*) {
    ++current_epoch;
    Py_RETURN_NONE;
}

}  // namespace lucid
