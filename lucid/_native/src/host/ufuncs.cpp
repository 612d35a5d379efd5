#include "host/ufuncs.h"

#define NO_IMPORT_UFUNC
#include <numpy/ufuncobject.h>

#include <algorithm>
#include <cstring>

#include "host/objects.h"
#include "host/pool.h"

namespace lucid {
namespace {

constexpr int most_arrays = 8;
constexpr npy_intp chunk = 1024;

struct Job {
    PyUFuncGenericFunction loop = nullptr;
    void* extra = nullptr;
    npy_intp count = 0, size = 0, item_size = 0;
    char* arrays[most_arrays];

    void run(Index task) const {
        char* starts[most_arrays];
        npy_intp steps[most_arrays], length = std::min<npy_intp>(chunk, size - task * chunk);
        for (int k = 0; k < count; ++k)
            steps[k] = item_size, starts[k] = arrays[k] + task * chunk * item_size;
        loop(starts, &length, steps, extra);
    }
};

}  // namespace

PyObject* spread_ufunc(PyObject*, PyObject* const* arguments, Py_ssize_t count) {
    if (count < 2 || std::strcmp(Py_TYPE(arguments[0])->tp_name, "numpy.ufunc") != 0 ||
        !PyArray_CheckExact(arguments[1]))
        Py_RETURN_NOTIMPLEMENTED;
    const auto* ufunc = reinterpret_cast<PyUFuncObject*>(arguments[0]);
    PyArrayObject* const first = as_array(arguments[1]);
    const int type = PyArray_TYPE(first);
    Job job = {nullptr, nullptr, count - 1, PyArray_SIZE(first), PyArray_ITEMSIZE(first)};
    if (!PyTypeNum_ISNUMBER(type)) Py_RETURN_NOTIMPLEMENTED;
    if (ufunc->core_enabled || job.count != ufunc->nargs || job.count > most_arrays)
        Py_RETURN_NOTIMPLEMENTED;
    for (int i = 0; i < ufunc->ntypes; ++i) {
        const char* types = ufunc->types + i * job.count;
        if (std::count(types, types + job.count, type) == job.count)
            job.loop = ufunc->functions[i], job.extra = ufunc->data ? ufunc->data[i] : nullptr;
    }
    for (int k = 0; k < job.count; ++k) {
        if (!job.loop || !PyArray_CheckExact(arguments[k + 1])) Py_RETURN_NOTIMPLEMENTED;
        PyArrayObject* array = as_array(arguments[k + 1]);
        const bool fits = k < ufunc->nin ? PyArray_ISCARRAY_RO(array) : PyArray_ISCARRAY(array);
        if (!fits || PyArray_TYPE(array) != type || !PyArray_SAMESHAPE(array, first))
            Py_RETURN_NOTIMPLEMENTED;
        job.arrays[k] = PyArray_BYTES(array);
    }
    PyThreadState* const thread = PyEval_SaveThread();
    pool::run((job.size + chunk - 1) / chunk,
              [](void* context, Index task) { static_cast<Job*>(context)->run(task); }, &job);
    PyEval_RestoreThread(thread);
    return PyErr_Occurred() ? nullptr : Py_NewRef(Py_None);
}

}  // namespace lucid
