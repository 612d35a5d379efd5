// The module `lucid._native._C`. It loads the fastest library of kernels that the processor can
// run, and gives Python one function for each kernel in it.
#define LUCID_IMPORTS_NUMPY
#include "host/python.h"

#include <cstring>
#include <deque>
#include <string>
#include <vector>

#include "host/allocator.h"
#include "host/backward.h"
#include "host/call.h"
#include "host/guards.h"
#include "host/platform.h"
#include "host/pool.h"
#include "host/program.h"
#include "host/record.h"
#include "host/shortcut.h"
#include "host/totals.h"
#include "host/ufuncs.h"
#include "host/wrapped.h"

namespace lucid {
namespace {

struct Function {
    PyMethodDef definition;
    const KernelEntry* kernel;  // null while the NumPy twins are selected
};

std::deque<Function> functions;
std::string selected_name = "numpy";

// The libraries that were built and that this processor can run, fastest first.
std::vector<std::string> usable_libraries() {
    std::vector<std::string> names = platform::instruction_sets();
    std::erase_if(names, [](auto& name) { return !platform::has_library("_kernels_" + name); });
    return names;
}

// Returns the library's kernels, or null with an ImportError set.
const KernelEntry* load(const std::string& name) {
    try {
        void* entry = platform::load_symbol("_kernels_" + name, "lucid_kernels");
        return reinterpret_cast<LibraryEntry>(entry)(&host_services);
    } catch (const std::runtime_error& error) {
        PyErr_Format(PyExc_ImportError, "%s", error.what());
        return nullptr;
    }
}

template <class F>
PyCFunction as_method(F* function) {
    return reinterpret_cast<PyCFunction>(reinterpret_cast<void*>(function));
}

PyObject* call(PyObject* self, PyObject* const* arguments, Py_ssize_t count) {
    const auto& [definition, kernel] = *static_cast<Function*>(PyCapsule_GetPointer(self, nullptr));
    if (kernel_hook) return call_hook(definition.ml_name, arguments, count);
    return kernel ? call_kernel(*kernel, arguments, count) : Py_NewRef(Py_NotImplemented);
}

// `self` is the pair (kernel, fallback). NumPy's own scalars take part in type promotion, which
// kernels know nothing of, so those go to the fallback too.
PyObject* call_or_fall_back(PyObject* self, PyObject* const* arguments, Py_ssize_t count,
                            PyObject* keywords) {
    bool plain = keywords == nullptr;
    for (Py_ssize_t i = 0; plain && i < count; ++i)
        plain = PyArray_CheckExact(arguments[i]) || PyFloat_CheckExact(arguments[i]) ||
                !PyArray_IsScalar(arguments[i], Generic);
    if (plain) {
        PyObject* result =
            PyObject_Vectorcall(PyTuple_GET_ITEM(self, 0), arguments, count, nullptr);
        if (result != Py_NotImplemented) return result;
        Py_DECREF(result);
    }
    return PyObject_Vectorcall(PyTuple_GET_ITEM(self, 1), arguments, count, keywords);
}

PyObject* with_fallback(PyObject*, PyObject* pair) {
    static PyMethodDef definition = {"kernel", as_method(call_or_fall_back),
                                     METH_FASTCALL | METH_KEYWORDS};
    PyObject *kernel, *fallback;
    return PyArg_ParseTuple(pair, "OO", &kernel, &fallback) ? PyCFunction_New(&definition, pair)
                                                            : nullptr;
}

bool add_function(PyObject* module, const KernelEntry* kernel) {
    if (PyObject_HasAttrString(module, kernel->name)) {
        PyErr_Format(PyExc_ImportError, "two native functions are named %s", kernel->name);
        return false;
    }
    Function& function =
        functions.emplace_back(Function{{kernel->name, as_method(call), METH_FASTCALL}, kernel});
    PyObject* self = PyCapsule_New(&function, nullptr, nullptr);
    PyObject* callable = self ? PyCFunction_New(&function.definition, self) : nullptr;
    const bool added = PyModule_AddObjectRef(module, kernel->name, callable) == 0;
    Py_XDECREF(callable);
    Py_XDECREF(self);
    return added;
}

PyObject* instruction_sets(PyObject*, PyObject*) {
    const std::vector<std::string> names = usable_libraries();
    PyObject* tuple = PyTuple_New(Py_ssize_t(names.size()));
    for (std::size_t i = 0; tuple && i < names.size(); ++i) {
        PyObject* name = PyUnicode_FromString(names[i].c_str());
        PyTuple_SET_ITEM(tuple, i, name);
        if (!name) Py_CLEAR(tuple);
    }
    return tuple;
}

PyObject* select(PyObject*, PyObject* argument) {
    const char* name = PyUnicode_AsUTF8(argument);
    if (!name) return nullptr;
    const KernelEntry* kernels = nullptr;
    if (std::strcmp(name, "numpy") != 0) {
        bool usable = false;
        for (const std::string& library : usable_libraries()) usable |= library == name;
        if (!usable) return PyErr_Format(PyExc_ValueError, "cannot run %R kernels", argument);
        if (!(kernels = load(name))) return nullptr;
    }
    for (Function& function : functions) {
        const KernelEntry* kernel = kernels;
        while (kernel && std::strcmp(kernel->name, function.definition.ml_name))
            kernel = kernel->next;
        function.kernel = kernel;
    }
    selected_name = name;
    Py_RETURN_NONE;
}

PyObject* selected(PyObject*, PyObject*) { return PyUnicode_FromString(selected_name.c_str()); }

PyObject* get_num_threads(PyObject*, PyObject*) { return PyLong_FromLong(pool::thread_count()); }

PyObject* set_num_threads(PyObject*, PyObject* argument) {
    int count = 0;
    if (!PyArg_Parse(argument, "i", &count)) return nullptr;
    pool::set_thread_count(count);
    Py_RETURN_NONE;
}

// np.broadcast_to, without its microseconds of Python. Errors are left to that function.
PyObject* broadcast_view(PyObject*, PyObject* const* arguments, Py_ssize_t count) {
    if (count != 2 || !PyArray_CheckExact(arguments[0]) || !PyTuple_Check(arguments[1]))
        Py_RETURN_NOTIMPLEMENTED;
    auto* array = reinterpret_cast<PyArrayObject*>(arguments[0]);
    const Py_ssize_t ndim = PyTuple_GET_SIZE(arguments[1]), added = ndim - PyArray_NDIM(array);
    if (added < 0 || ndim > max_dims) Py_RETURN_NOTIMPLEMENTED;
    npy_intp shape[max_dims], strides[max_dims];
    for (int d = 0; d < ndim; ++d) {
        PyObject* length = PyTuple_GET_ITEM(arguments[1], d);
        shape[d] = PyLong_CheckExact(length) ? PyLong_AsSsize_t(length) : -1;
        const npy_intp own = d < added ? 1 : PyArray_DIM(array, d - added);
        if (shape[d] < 0 || (own != 1 && own != shape[d])) {
            PyErr_Clear();
            Py_RETURN_NOTIMPLEMENTED;
        }
        strides[d] = own == 1 ? 0 : PyArray_STRIDE(array, d - added);
    }
    Py_INCREF(PyArray_DESCR(array));
    PyObject* view = PyArray_NewFromDescr(&PyArray_Type, PyArray_DESCR(array), int(ndim), shape,
                                          strides, PyArray_DATA(array), 0, nullptr);
    if (view &&
        PyArray_SetBaseObject(reinterpret_cast<PyArrayObject*>(view), Py_NewRef(arguments[0])) < 0)
        Py_CLEAR(view);
    return view;
}

PyObject* address_of(PyObject*, PyObject* array) {
    if (!PyArray_Check(array)) Py_RETURN_NOTIMPLEMENTED;
    return PyLong_FromVoidPtr(PyArray_DATA(reinterpret_cast<PyArrayObject*>(array)));
}

PyObject* use_allocator(PyObject*, PyObject*) {
    PyObject* previous = PyDataMem_SetHandler(memory_handler());
    if (!previous) return nullptr;
    Py_DECREF(previous);
    Py_RETURN_NONE;
}

PyObject* memory_usage(PyObject*, PyObject*) {
    const auto [live, cached, limit] = allocator::usage();
    return Py_BuildValue("{snsnsn}", "live", Py_ssize_t(live), "cached", Py_ssize_t(cached),
                         "cache_limit", Py_ssize_t(limit));
}

PyObject* set_memory_limit(PyObject*, PyObject* argument) {
    const std::size_t bytes = PyLong_AsSize_t(argument);
    if (PyErr_Occurred()) return nullptr;
    allocator::set_memory_limit(bytes);
    Py_RETURN_NONE;
}

PyObject* empty_cache(PyObject*, PyObject*) {
    allocator::empty_cache();
    Py_RETURN_NONE;
}

PyMethodDef methods[] = {
    {"instruction_sets", instruction_sets, METH_NOARGS, "Name the usable builds, fastest first."},
    {"select", select, METH_O, "Run kernels on one instruction set, or decline all for 'numpy'."},
    {"selected", selected, METH_NOARGS, "Name the instruction set in use."},
    {"with_fallback", with_fallback, METH_VARARGS, "Join a kernel to what runs if it declines."},
    {"recorder", recorder, METH_VARARGS, "Return the native twins of `record` and `run`."},
    {"shortcut", shortcut, METH_VARARGS, "Return a function that learns what another records."},
    {"watch_patches", watch_patches, METH_VARARGS, "Take no shortcut while a class is patched."},
    {"forget_shortcuts", forget_shortcuts, METH_NOARGS, "Make every shortcut learn afresh."},
    {"hook_kernels", hook_kernels, METH_O, "Divert this thread's kernel calls; give the old hook."},
    {"try_kernel", try_kernel, METH_VARARGS, "Return a kernel's result, and what it wrote to."},
    {"loop_inputs", loop_inputs, METH_O, "Count the inputs of a kernel's short loop, if any."},
    {"bound_tensors", bound_tensors, METH_VARARGS, "Check guards, and return the tensors found."},
    {"fitting_arrays", fitting_arrays, METH_VARARGS, "Return tensors' arrays, if they have forms."},
    {"are_apart", are_apart, METH_VARARGS, "Tell whether some arrays can be written safely."},
    {"views", views, METH_VARARGS, "Return the arrays at some places."},
    {"program", program, METH_VARARGS, "Return a function that replays a list of steps."},
    {"address_of", address_of, METH_O, "Return the address of an array's first element."},
    {"wrapped_twins", wrapped_twins, METH_VARARGS, "Return the native twins for wrapped arrays."},
    {"add_ancestors", add_ancestors, METH_VARARGS, "Extend a list of nodes by their ancestors."},
    {"rule_runner", rule_runner, METH_VARARGS, "Return the native twin of `run_rule`."},
    {"totals_adder", totals_adder, METH_VARARGS, "Return the native twin of `Totals.add`."},
    {"mode_restorer", mode_restorer, METH_O, "Return the native twin of a grad mode's __exit__."},
    {"get_num_threads", get_num_threads, METH_NOARGS, "Return the size of the thread pool."},
    {"set_num_threads", set_num_threads, METH_O, "Resize the thread pool."},
    {"broadcast_view", as_method(broadcast_view), METH_FASTCALL, "Broadcast an array, read-only."},
    {"spread_ufunc", as_method(spread_ufunc), METH_FASTCALL, "Run a ufunc on the thread pool."},
    {"use_allocator", use_allocator, METH_NOARGS, "Give NumPy our allocator in this context."},
    {"memory_usage", memory_usage, METH_NOARGS, "Return the allocator's byte counts."},
    {"set_memory_limit", set_memory_limit, METH_O, "Size the cache for so many bytes of memory."},
    {"empty_cache", empty_cache, METH_NOARGS, "Give cached buffers back to the system."},
    {},
};

PyModuleDef definition = {PyModuleDef_HEAD_INIT, "_C", "Lucid's CPU kernels.", -1, methods};

PyObject* create_module() {
    if (PyArray_ImportNumPyAPI() < 0 || !memory_handler()) return nullptr;
    const std::vector<std::string> names = usable_libraries();
    if (names.empty()) return PyErr_Format(PyExc_ImportError, "no library of kernels was found");
    const KernelEntry* kernel = load(selected_name = names.front());
    PyObject* module = kernel ? PyModule_Create(&definition) : nullptr;
    for (; module && kernel; kernel = kernel->next) {
        if (!add_function(module, kernel)) Py_CLEAR(module);
    }
    return module;
}

}  // namespace

const KernelEntry* find_kernel(const char* name) {
    for (const Function& function : functions) {
        if (std::strcmp(function.definition.ml_name, name) == 0) return function.kernel;
    }
    return nullptr;
}

}  // namespace lucid

PyMODINIT_FUNC PyInit__C() { return lucid::create_module(); }
