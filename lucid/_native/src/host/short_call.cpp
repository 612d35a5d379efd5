#include "host/short_call.h"

#include <algorithm>

#include "host/allocator.h"
#include "host/call.h"

namespace lucid {
namespace {

// Longer arrays may be shared among threads, and are worth releasing the GIL for.
constexpr Index longest = 1 << 14;

bool same_shape(PyArrayObject* a, PyArrayObject* b) {
    bool same = PyArray_NDIM(a) == PyArray_NDIM(b);
    for (int d = 0; same && d < PyArray_NDIM(a); ++d) same = PyArray_DIM(a, d) == PyArray_DIM(b, d);
    return same;
}

}  // namespace

bool try_short_call(const ShortLoop& loop, PyObject* const* arguments, Py_ssize_t count,
                    PyObject*& result) {
    static PyArray_Descr* const float32 = PyArray_DescrFromType(NPY_FLOAT32);
    if (count != loop.inputs) return false;
    alignas(64) float numbers[ShortLoop::most_inputs][ShortLoop::copies];
    const float* inputs[ShortLoop::most_inputs];
    Index masks[ShortLoop::most_inputs];
    PyArrayObject* like = nullptr;
    for (int k = 0; k < count; ++k) {
        float number;
        if (PyFloat_CheckExact(arguments[k])) {
            number = float(PyFloat_AS_DOUBLE(arguments[k]));
        } else if (PyArray_CheckExact(arguments[k])) {
            auto* array = reinterpret_cast<PyArrayObject*>(arguments[k]);
            if (PyArray_DESCR(array) != float32 || !PyArray_CHKFLAGS(array, NPY_ARRAY_CARRAY_RO))
                return false;
            if (!like || PyArray_NDIM(like) == 0) like = array;
            inputs[k] = static_cast<const float*>(PyArray_DATA(array));
            masks[k] = -1;
            if (PyArray_NDIM(array) > 0) {
                if (!same_shape(array, like)) return false;
                continue;
            }
            number = *inputs[k];
        } else {
            return false;
        }
        std::fill_n(numbers[k], ShortLoop::copies, number);
        inputs[k] = numbers[k];
        masks[k] = 0;
    }
    if (!like) return false;
    Index size = 1;
    for (int d = 0; d < PyArray_NDIM(like); ++d) size *= PyArray_DIM(like, d);
    void* out = size <= longest ? allocator::allocate(size * sizeof(float)) : nullptr;
    if (!out) return false;

    loop.run(static_cast<float*>(out), inputs, masks, size);
    Py_INCREF(float32);
    result = PyArray_NewFromDescr(&PyArray_Type, float32, PyArray_NDIM(like), PyArray_DIMS(like),
                                  nullptr, out, NPY_ARRAY_WRITEABLE, nullptr);
    if (result) {
        make_owner(reinterpret_cast<PyArrayObject*>(result), size * sizeof(float));
    } else {
        allocator::release(out);
    }
    return true;
}

}  // namespace lucid
