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
    npy_intp size = 0, count = 0;
    char* arrays[most_arrays];

    void run(Index task) const {
        char* starts[most_arrays];
        npy_intp steps[most_arrays], length = std::min<npy_intp>(chunk, size - task * chunk);
        for (int k = 0; k < count; ++k)
            steps[k] = sizeof(double), starts[k] = arrays[k] + task * chunk * sizeof(double);
        loop(starts, &length, steps, extra);
    }
};

}  // namespace

PyObject* spread_ufunc(PyObject*, PyObject* const* arguments, Py_ssize_t count) {
    if (count < 1 || std::strcmp(Py_TYPE(arguments[0])->tp_name, "numpy.ufunc") != 0)
        Py_RETURN_NOTIMPLEMENTED;
    const auto* ufunc = reinterpret_cast<PyUFuncObject*>(arguments[0]);
    Job job = {.count = count - 1};
    if (ufunc->core_enabled || job.count != ufunc->nargs || job.count > most_arrays)
        Py_RETURN_NOTIMPLEMENTED;
    for (int i = 0; i < ufunc->ntypes; ++i) {
        const char* types = ufunc->types + i * job.count;
        if (std::count(types, types + job.count, NPY_FLOAT64) == job.count)
            job.loop = ufunc->functions[i], job.extra = ufunc->data ? ufunc->data[i] : nullptr;
    }
    for (int k = 0; k < job.count; ++k) {
        if (!job.loop || !PyArray_CheckExact(arguments[k + 1])) Py_RETURN_NOTIMPLEMENTED;
        PyArrayObject* array = as_array(arguments[k + 1]);
        const bool fits = k < ufunc->nin ? PyArray_ISCARRAY_RO(array) : PyArray_ISCARRAY(array);
        if (!fits || PyArray_TYPE(array) != NPY_FLOAT64 || (k && PyArray_SIZE(array) != job.size))
            Py_RETURN_NOTIMPLEMENTED;
        job.size = PyArray_SIZE(array), job.arrays[k] = PyArray_BYTES(array);
    }
    PyThreadState* const thread = PyEval_SaveThread();
    pool::run((job.size + chunk - 1) / chunk,
              [](void* context, Index task) { static_cast<Job*>(context)->run(task); }, &job);
    PyEval_RestoreThread(thread);
    return PyErr_Occurred() ? nullptr : Py_NewRef(Py_None);
}

}  // namespace lucid
