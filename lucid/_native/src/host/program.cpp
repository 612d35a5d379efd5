// `lucid/_compile/planning.py` describes the steps. Memory lies in numbered spaces, whose arrays
// come with each run.
#include "host/program.h"

#include <chrono>
#include <cstring>
#include <utility>
#include <variant>
#include <vector>

#include "host/allocator.h"
#include "host/call.h"
#include "host/loops.h"
#include "host/objects.h"

namespace lucid {
namespace {

using Clock = std::chrono::steady_clock;

// Work counts elements, and this much for each call.
constexpr Index work_of_call = 256, work_worth_releasing_gil = 1 << 14,
                work_between_looks = 1 << 20;
constexpr auto time_between_signals = std::chrono::milliseconds(50);

struct Failed {};  // a Python error is set

template <class T>
T* checked(T* pointer) {
    return pointer ? pointer : throw Failed();
}

PyObject* item(PyObject* tuple, Py_ssize_t i) { return checked(PyTuple_GetItem(tuple, i)); }

Index integer(PyObject* tuple, Py_ssize_t i) {
    const Index value = PyLong_AsLongLong(item(tuple, i));
    return PyErr_Occurred() ? throw Failed() : value;
}

Dims dims(PyObject* tuple) {
    Dims values;
    for (Py_ssize_t i = 0; i < PyTuple_Size(tuple); ++i) values.push_back(integer(tuple, i));
    return values;
}

const KernelEntry& kernel_named(PyObject* name) {
    const KernelEntry* kernel = find_kernel(checked(PyUnicode_AsUTF8(name)));
    if (!kernel) PyErr_Format(PyExc_ValueError, "no kernel is named %R", name);
    return *checked(kernel);
}

// An array in a space: Python's tuple (space, offset, dtype, shape, strides, writable), in bytes.
struct Place {
    explicit Place(PyObject* tuple)
        : space(integer(tuple, 0)),
          offset(integer(tuple, 1)),
          dtype(reinterpret_cast<PyArray_Descr*>(item(tuple, 2))),
          writable(item(tuple, 5) == Py_True) {
        for (Py_ssize_t d = 0; d < PyTuple_Size(item(tuple, 3)); ++d) {
            shape.push_back(npy_intp(integer(item(tuple, 3), d)));
            strides.push_back(npy_intp(integer(item(tuple, 4), d)));
        }
    }

    PyObject* array(void* data) const {
        Py_INCREF(dtype);
        return checked(PyArray_NewFromDescr(&PyArray_Type, dtype, int(shape.size()), shape.data(),
                                            strides.data(), data,
                                            writable ? NPY_ARRAY_WRITEABLE : 0, nullptr));
    }

    Value value() const {
        alignas(64) static char nowhere;
        Value value;
        read_value(Owned(array(&nowhere)).get(), value);
        return value;
    }

    Index space, offset;
    PyArray_Descr* dtype;
    bool writable;
    std::vector<npy_intp> shape, strides;
};

struct Address {
    Index space, offset;
    char* in(char* const* spaces) const { return spaces[space] + offset; }
};

struct KernelStep {
    // A result lies `skip` bytes into an allocation of `bytes`, which belongs at `buffer`.
    struct Output {
        Address buffer;
        Index bytes, skip;
        Dims shape, strides;
        int allocation = -1;  // which of the kernel's allocations it was last time
    };
    const KernelEntry* kernel;
    int count;
    Index work = work_of_call;
    std::vector<Value> values;
    std::vector<std::pair<std::size_t, Address>> arrays;
    std::vector<Output> outputs;
};

struct PythonStep {
    PyObject* function;
    std::vector<std::variant<PyObject*, Place>> arguments;
};

struct Program {
    Owned description;  // which keeps its objects alive
    PyObject* place_type;
    Index spaces = 0;
    bool is_running = false;
    std::vector<std::variant<KernelStep, Loops, PythonStep>> steps;

    bool is_place(PyObject* x) const {
        return reinterpret_cast<PyObject*>(Py_TYPE(x)) == place_type;
    }
    Index space(Index number) {
        spaces = std::max(spaces, number + 1);
        return number;
    }

    void read_argument(PyObject* x, KernelStep& step) {
        if (is_place(x)) {
            const Place place(x);
            step.arrays.push_back({step.values.size(), {space(place.space), place.offset}});
            step.work += step.values.emplace_back(place.value()).shape.product();
        } else if (PyTuple_Check(x)) {
            step.values.push_back({Value::tuple, Py_SIZE(x)});
            for (Py_ssize_t i = 0; i < Py_SIZE(x); ++i) read_argument(item(x, i), step);
        } else {
            read_value(x, step.values.emplace_back());
        }
    }

    // (name, arguments, ((place, bytes, skip), ...))
    void add_kernel(PyObject* name, PyObject* arguments, PyObject* outputs) {
        KernelStep step = {&kernel_named(name), int(PyTuple_Size(arguments))};
        for (int i = 0; i < step.count; ++i) read_argument(item(arguments, i), step);
        for (Py_ssize_t i = 0; i < PyTuple_Size(outputs); ++i) {
            PyObject* output = item(outputs, i);
            const Place place(item(output, 0));
            const Value value = place.value();
            const Index skip = integer(output, 2);
            step.outputs.push_back({{space(place.space), place.offset - skip},
                                    integer(output, 1),
                                    skip,
                                    value.shape,
                                    value.strides});
        }
        steps.push_back(std::move(step));
    }

    // (size, ((name, None or (shape, strides, scatters), result, input, ...), ...))
    void add_loops(Index size, PyObject* rows) {
        Loops loops = {size};
        for (Py_ssize_t i = 0; i < PyTuple_Size(rows); ++i) {
            PyObject *row = item(rows, i), *what = item(row, 0);
            const auto operand = [&](int k) {
                PyObject* x = item(row, k);
                return Loops::Operand{int(space(integer(x, 0))), std::int32_t(integer(x, 2)),
                                      integer(x, 1)};
            };
            Loops::Step step = {nullptr, int(Py_SIZE(row)) - 2, -1};
            if (PyUnicode_Check(what)) {
                step.run = kernel_named(what).short_loop.run;
            } else if (what != Py_None) {
                step.pattern = int(loops.patterns.size());
                loops.patterns.push_back({dims(item(what, 0)), dims(item(what, 1))});
                step.scatters = item(what, 2) == Py_True;
            }
            step.out = operand(1);
            for (int k = 0; k < step.count; ++k) step.inputs[k] = operand(k + 2);
            loops.steps.push_back(step);
        }
        steps.push_back(std::move(loops));
    }

    // (function, arguments)
    void add_python(PyObject* function, PyObject* arguments) {
        PythonStep step = {function};
        for (Py_ssize_t i = 0; i < PyTuple_Size(arguments); ++i) {
            PyObject* x = item(arguments, i);
            if (is_place(x)) space(integer(x, 0));
            is_place(x) ? step.arguments.emplace_back(Place(x)) : step.arguments.emplace_back(x);
        }
        steps.push_back(std::move(step));
    }
};

// One run of a program. Each `take` tells whether its step went as it did when it was recorded.
class Replay final : public Caller {
  public:
    explicit Replay(char* const* spaces) : spaces_(spaces) {}
    Replay(const Replay&) = delete;
    ~Replay() {
        release_allocations();
        acquire_gil();
    }

    bool take(KernelStep& step) {
        count_work(step.work);
        for (const auto& [index, address] : step.arrays)
            step.values[index].data = address.in(spaces_);
        step_ = &step, fits_ = false;
        const Status status = enter(*step.kernel, step.values.data(), step.count);
        release_allocations();
        if (status != Status::done && status != Status::declined) throw Failed();
        return fits_;
    }

    bool take(const Loops& loops) {
        count_work(loops.work() + work_of_call);
        loops.run(spaces_);
        return true;
    }

    bool take(const PythonStep& step) {
        acquire_gil();
        held_work_ = 0;
        const Owned arguments(checked(PyTuple_New(Py_ssize_t(step.arguments.size()))));
        for (std::size_t i = 0; i < step.arguments.size(); ++i) {
            const Place* place = std::get_if<Place>(&step.arguments[i]);
            PyTuple_SET_ITEM(arguments.get(), i,
                             place ? place->array(spaces_[place->space] + place->offset)
                                   : Py_NewRef(std::get<PyObject*>(step.arguments[i])));
        }
        return Owned(checked(PyObject_Call(step.function, arguments.get(), nullptr))).get() !=
               Py_False;
    }

    void* allocate(std::size_t bytes) override {
        for (const KernelStep::Output& output : step_->outputs) {
            if (output.allocation == int(allocations_.size()) && output.bytes == Index(bytes))
                return allocations_.emplace_back(output.buffer.in(spaces_), false).first;
        }
        return temporary(bytes);
    }

    // A result that is not in its place is copied there, and is made there next time.
    void set_result(const Value* values) override {
        std::vector<std::pair<KernelStep::Output*, char*>> moves;
        auto output = step_->outputs.begin();
        for (Index left = 1; left--; ++values) {
            if (values->kind == Value::tuple) left += values->integer;
            if (values->kind != Value::array) continue;
            if (output == step_->outputs.end() || !has_layout(*values, *output)) return;
            char* start = static_cast<char*>(values->data) - output->skip;
            if (start != output->buffer.in(spaces_) && output->bytes) {
                output->allocation = -1;
                for (int i = 0; i < int(allocations_.size()); ++i) {
                    if (allocations_[i].first == start) output->allocation = i;
                }
                if (output->allocation < 0) return;
                if (!allocations_[output->allocation]
                         .second) {  // another's place, soon overwritten
                    void* copy = temporary(output->bytes);
                    if (!copy) return;
                    start = static_cast<char*>(std::memcpy(copy, start, output->bytes));
                }
                moves.emplace_back(&*output, start);
            }
            ++output;
        }
        for (const auto& [to, from] : moves) std::memcpy(to->buffer.in(spaces_), from, to->bytes);
        fits_ = output == step_->outputs.end();
    }

  private:
    static bool has_layout(const Value& value, const KernelStep::Output& output) {
        bool same = value.shape == output.shape;
        for (int d = 0; same && output.bytes && d < value.shape.size(); ++d)
            same = value.shape[d] == 1 || value.strides[d] == output.strides[d];
        return same;
    }

    void* temporary(std::size_t bytes) {
        allocations_.emplace_back(nullptr, true);
        return allocations_.back().first = allocator::allocate(bytes);
    }

    void release_allocations() {
        for (const auto& [data, is_ours] : allocations_) {
            if (is_ours && data) allocator::release(data);
        }
        allocations_.clear();
    }

    // Lets other threads run once that is worth it, and now and then lets Ctrl-C in.
    void count_work(Index work) {
        if ((unseen_work_ += work) >= work_between_looks) {
            unseen_work_ = 0;
            if (const auto now = Clock::now(); now - last_signals_ > time_between_signals) {
                last_signals_ = now;
                acquire_gil();
                if (PyErr_CheckSignals() < 0) throw Failed();
            }
        }
        if ((held_work_ += work) >= work_worth_releasing_gil) release_gil();
    }

    char* const* spaces_;
    KernelStep* step_ = nullptr;
    bool fits_ = false;
    std::vector<std::pair<void*, bool>> allocations_;
    Index held_work_ = 0, unseen_work_ = 0;
    Clock::time_point last_signals_ = Clock::now();
};

template <class Work>
PyObject* reporting(Work work) {
    try {
        return work();
    } catch (const Failed&) {
        return nullptr;
    } catch (const std::bad_alloc&) {
        return PyErr_NoMemory();
    } catch (const std::length_error& error) {
        return PyErr_Format(PyExc_ValueError, "%s", error.what());
    }
}

PyArrayObject* array_at(PyObject* list, Py_ssize_t i) {
    PyObject* x = checked(PyList_GetItem(list, i));
    if (!PyArray_Check(x)) PyErr_Format(PyExc_TypeError, "expected a list of arrays");
    return PyErr_Occurred() ? throw Failed() : as_array(x);
}

PyObject* run(PyObject* self, PyObject* arrays) {
    Program& program = *static_cast<Program*>(PyCapsule_GetPointer(self, nullptr));
    if (program.is_running) return PyErr_Format(PyExc_SystemError, "the program is running");
    program.is_running = true;
    PyObject* result = reporting([&] {
        std::vector<char*> spaces;
        for (Index i = 0; i < program.spaces; ++i)
            spaces.push_back(PyArray_BYTES(array_at(arrays, i)));
        bool fits = true;
        {
            Replay replay(spaces.data());
            for (auto step = program.steps.begin(); fits && step != program.steps.end(); ++step)
                fits = std::visit([&](auto& one) { return replay.take(one); }, *step);
        }
        return PyBool_FromLong(fits);
    });
    program.is_running = false;
    return result;
}

}  // namespace

PyObject* call_hook(const char* name, PyObject* const* arguments, Py_ssize_t count) {
    const Owned tuple(PyTuple_New(count));
    if (!tuple) return nullptr;
    for (Py_ssize_t i = 0; i < count; ++i)
        PyTuple_SET_ITEM(tuple.get(), i, Py_NewRef(arguments[i]));
    PyObject* hook = std::exchange(kernel_hook, nullptr);
    PyObject* result = PyObject_CallFunction(hook, "sO", name, tuple.get());
    Py_XSETREF(kernel_hook, hook);
    return result;
}

PyObject* hook_kernels(PyObject*, PyObject* hook) {
    PyObject* old = std::exchange(kernel_hook, hook == Py_None ? nullptr : Py_NewRef(hook));
    return old ? old : Py_NewRef(Py_None);
}

PyObject* try_kernel(PyObject*, PyObject* parts) {
    const char* name;
    PyObject* arguments;
    if (!PyArg_ParseTuple(parts, "sO!", &name, &PyTuple_Type, &arguments)) return nullptr;
    return reporting([&] {
        const KernelEntry* kernel = find_kernel(name);
        std::vector<bool> written;
        const Owned result(checked(kernel ? call_kernel(*kernel, PySequence_Fast_ITEMS(arguments),
                                                        Py_SIZE(arguments), written)
                                          : Py_NewRef(Py_NotImplemented)));
        const Owned flags(checked(PyTuple_New(Py_ssize_t(written.size()))));
        for (std::size_t i = 0; i < written.size(); ++i)
            PyTuple_SET_ITEM(flags.get(), i, PyBool_FromLong(written[i]));
        return PyTuple_Pack(2, result.get(), flags.get());
    });
}

PyObject* loop_inputs(PyObject*, PyObject* name) {
    return reporting([&] { return PyLong_FromLong(kernel_named(name).short_loop.inputs); });
}

PyObject* are_apart(PyObject*, PyObject* parts) {
    PyObject *arrays, *groups, *written;
    if (!PyArg_ParseTuple(parts, "O!O!O!", &PyList_Type, &arrays, &PyTuple_Type, &groups,
                          &PyTuple_Type, &written))
        return nullptr;
    return reporting([&] {
        struct Span {
            Index low, high, group;
        };
        std::vector<Span> spans;
        bool apart = true;
        for (Py_ssize_t i = 0; i < Py_SIZE(arrays); ++i) {
            PyArrayObject* array = array_at(arrays, i);
            const auto start = Index(reinterpret_cast<std::intptr_t>(PyArray_DATA(array)));
            Span span = {start, start + Index(PyArray_ITEMSIZE(array)), integer(groups, i)};
            for (int d = 0; d < PyArray_NDIM(array); ++d) {
                const Index reach = (PyArray_DIM(array, d) - 1) * PyArray_STRIDE(array, d);
                (reach < 0 ? span.low : span.high) += reach;
            }
            if (!PyArray_SIZE(array)) span.low = span.high = 0;
            spans.push_back(span);
        }
        for (Py_ssize_t w = 0; w < Py_SIZE(written); ++w) {
            const Span& a = spans.at(integer(written, w));
            apart &= bool(PyArray_ISWRITEABLE(array_at(arrays, integer(written, w))));
            for (const Span& b : spans)
                apart &= a.group == b.group || a.high <= b.low || b.high <= a.low;
        }
        return PyBool_FromLong(apart);
    });
}

PyObject* views(PyObject*, PyObject* parts) {
    PyObject *arrays, *places;
    if (!PyArg_ParseTuple(parts, "O!O!", &PyList_Type, &arrays, &PyTuple_Type, &places))
        return nullptr;
    return reporting([&] {
        Owned found(checked(PyList_New(Py_SIZE(places))));
        for (Py_ssize_t i = 0; i < Py_SIZE(places); ++i) {
            const Place place(item(places, i));
            PyArrayObject* base = array_at(arrays, place.space);
            PyObject* view = place.array(PyArray_BYTES(base) + place.offset);
            PyList_SET_ITEM(found.get(), i, view);
            if (PyArray_SetBaseObject(as_array(view), Py_NewRef(base)) < 0) throw Failed();
        }
        return found.release();
    });
}

PyObject* program(PyObject*, PyObject* parts) {
    static PyMethodDef definition = {"replay", run, METH_O};
    PyObject *steps, *place_type;
    if (!PyArg_ParseTuple(parts, "O!O!", &PyTuple_Type, &steps, &PyType_Type, &place_type))
        return nullptr;
    return reporting([&] {
        auto made = std::make_unique<Program>(Program{Owned(Py_NewRef(parts)), place_type});
        for (Py_ssize_t i = 0; i < Py_SIZE(steps); ++i) {
            PyObject *step = item(steps, i), *first = item(step, 0);
            if (PyUnicode_Check(first)) {
                made->add_kernel(first, item(step, 1), item(step, 2));
            } else if (PyLong_Check(first)) {
                made->add_loops(integer(step, 0), item(step, 1));
            } else {
                made->add_python(first, item(step, 1));
            }
        }
        const Owned capsule(checked(PyCapsule_New(made.get(), nullptr, [](PyObject* self) {
            delete static_cast<Program*>(PyCapsule_GetPointer(self, nullptr));
        })));
        made.release();
        return PyCFunction_New(&definition, capsule.get());
    });
}

}  // namespace lucid
