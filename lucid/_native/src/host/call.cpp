#include "host/call.h"

#include <chrono>
#include <thread>
#include <utility>
#include <vector>

#include "host/allocator.h"
#include "host/pool.h"
#include "host/short_call.h"

namespace lucid {
namespace {

// Below this many input elements, a kernel ends sooner than another thread could start.
constexpr Index elements_worth_releasing_gil = 1 << 14;
constexpr int max_nesting = 3;
constexpr unsigned numpy_tracemalloc_domain = 389047;

int type_number(DType dtype) {
    const int width = __builtin_ctz(dtype.size);
    constexpr int signed_types[] = {NPY_INT8, NPY_INT16, NPY_INT32, NPY_INT64};
    constexpr int unsigned_types[] = {NPY_UINT8, NPY_UINT16, NPY_UINT32, NPY_UINT64};
    if (dtype.kind == 'f') return dtype.size == 4 ? NPY_FLOAT32 : NPY_FLOAT64;
    if (dtype.kind == 'b') return NPY_BOOL;
    return dtype.kind == 'i' ? signed_types[width] : unsigned_types[width];
}

// Leaves `value` as "other", which no kernel takes, unless plain C++ can index the array.
void read_array(PyArrayObject* array, Value& value) {
    const int type = PyArray_TYPE(array), size = int(PyArray_ITEMSIZE(array));
    const bool plain =
        type <= NPY_DOUBLE && PyArray_ISALIGNED(array) && PyArray_ISNOTSWAPPED(array);
    if (!plain || PyArray_NDIM(array) > max_dims) return;
    for (int d = 0; d < PyArray_NDIM(array); ++d) {
        const Index length = PyArray_DIM(array, d), stride = PyArray_STRIDE(array, d);
        if (length > 1 && (stride & (size - 1))) return;
        value.shape.push_back(length);
        value.strides.push_back(stride >> __builtin_ctz(size));
    }
    value.kind = Value::array;
    value.data = PyArray_DATA(array);
    value.dtype = {PyArray_DESCR(array)->kind, size};
    value.writable = PyArray_ISWRITEABLE(array);
}

void read_integer(PyObject* object, Value& value) {
    PyObject* integer = PyNumber_Index(object);
    if (integer) {
        int overflow = 0;
        value.integer = PyLong_AsLongLongAndOverflow(integer, &overflow);
        if (overflow) value.integer = Index(PyLong_AsUnsignedLongLong(integer));
        value.kind = overflow ? Value::large_unsigned : Value::integral;
        value.number = overflow ? double(std::uint64_t(value.integer)) : double(value.integer);
        Py_DECREF(integer);
    }
}

void read_scalar(PyObject* object, Value& value) {
    if (object == Py_None) {
        value.kind = Value::none;
        return;
    }
    if (PyFloat_Check(object) || PyArray_IsScalar(object, Float)) {
        value.kind = Value::real;
        value.number = PyFloat_AsDouble(object);
    } else if (PyBool_Check(object) || PyArray_IsScalar(object, Bool)) {
        value.kind = Value::boolean;
        value.number = double(value.integer = PyObject_IsTrue(object));
    } else if (PyLong_Check(object) || PyArray_IsScalar(object, Integer)) {
        read_integer(object, value);
    } else if (PyUnicode_Check(object)) {
        Py_ssize_t length = 0;
        value.kind = Value::text;
        value.data = const_cast<char*>(PyUnicode_AsUTF8AndSize(object, &length));
        value.integer = length;
    }
    if (PyErr_Occurred()) {
        PyErr_Clear();
        value.kind = Value::other;
    }
}

// At exit, Python before 3.14 ends a daemon thread that asks for the GIL by unwinding its stack,
// which neither a kernel's handlers nor our destructors survive. Such a thread sleeps here instead.
void take_gil(PyThreadState* thread) {
    struct Stop {
        bool unwinding = true;
        ~Stop() {
            while (unwinding) std::this_thread::sleep_for(std::chrono::hours(1));
        }
    } stop;
    PyEval_RestoreThread(thread);
    stop.unwinding = false;
}

class Call final : public Caller {
  public:
    Call() {
        values_.swap(spare_values);
        buffers_.swap(spare_buffers);
    }
    Call(const Call&) = delete;

    ~Call() {
        for (const Buffer& buffer : buffers_) {
            if (!buffer.owner) allocator::release(buffer.data);
            Py_XDECREF(buffer.owner);
        }
        for (PyObject* object : held_) Py_DECREF(object);
        values_.clear();
        buffers_.clear();
        values_.swap(spare_values);
        buffers_.swap(spare_buffers);
    }

    void read(PyObject* object, int depth = 0) {
        Value& value = values_.emplace_back();
        if ((PyTuple_Check(object) || PyList_Check(object)) && depth < max_nesting) {
            // Another thread may change a list while the GIL is released; a tuple keeps its items.
            PyObject* items = PySequence_Tuple(object);
            if (!items) return PyErr_Clear();
            held_.push_back(items);
            const Index count = PyTuple_GET_SIZE(items);
            value.kind = Value::tuple;
            value.integer = count;
            for (Index i = 0; i < count; ++i) read(PyTuple_GET_ITEM(items, i), depth + 1);
        } else {
            read_value(object, value);
            if (value.kind == Value::array) elements_ += double(value.shape.product());
        }
    }

    const std::vector<Value>& values() const { return values_; }

    PyObject* run(const KernelEntry& kernel, int count) {
        if (elements_ >= elements_worth_releasing_gil) release_gil();
        const Status status = enter(kernel, values_.data(), count);
        acquire_gil();
        return status == Status::declined ? Py_NewRef(Py_NotImplemented) : result_;
    }

    void* allocate(std::size_t bytes) override {
        buffers_.push_back({nullptr, bytes, nullptr});
        return buffers_.back().data = static_cast<char*>(allocator::allocate(bytes));
    }

    void set_result(const Value* values) override {
        acquire_gil();
        result_ = to_python(values);
    }

  private:
    struct Buffer {
        char* data;
        std::size_t bytes;
        PyObject* owner;  // the array that will free it
    };

    PyObject* to_python(const Value*& next) {
        const Value& value = *next++;
        switch (value.kind) {
            case Value::boolean:
                return PyBool_FromLong(long(value.integer));
            case Value::integral:
                return PyLong_FromLongLong(value.integer);
            case Value::real:
                return PyFloat_FromDouble(value.number);
            case Value::array:
                return to_array(value);
            case Value::tuple:
                break;
            default:
                Py_RETURN_NONE;
        }
        PyObject* tuple = PyTuple_New(value.integer);
        for (Index i = 0; tuple && i < value.integer; ++i) {
            PyObject* item = to_python(next);
            PyTuple_SET_ITEM(tuple, i, item);
            if (!item) Py_CLEAR(tuple);
        }
        return tuple;
    }

    static PyArrayObject* wrap(const Value& value) {
        npy_intp shape[max_dims], strides[max_dims];
        for (int d = 0; d < value.shape.size(); ++d) {
            shape[d] = value.shape[d];
            strides[d] = value.strides[d] * value.dtype.size;
        }
        return reinterpret_cast<PyArrayObject*>(PyArray_NewFromDescr(
            &PyArray_Type, PyArray_DescrFromType(type_number(value.dtype)), value.shape.size(),
            shape, strides, value.data, NPY_ARRAY_WRITEABLE, nullptr));
    }

    static void hand_over(Buffer& buffer, PyArrayObject* array) {
        make_owner(array, buffer.bytes);
        buffer.owner = Py_NewRef(reinterpret_cast<PyObject*>(array));
    }

    Buffer* buffer_holding(const void* data) {
        for (Buffer& buffer : buffers_) {
            if (uintptr_t(data) - uintptr_t(buffer.data) <= buffer.bytes) return &buffer;
        }
        return nullptr;
    }

    PyObject* to_array(const Value& value) {
        Buffer* buffer = buffer_holding(value.data);
        if (!buffer) {
            return PyErr_Format(PyExc_SystemError, "%s returned an array that it did not make",
                                name_);
        }
        PyArrayObject* array = wrap(value);
        if (!array) return nullptr;
        const bool whole =
            value.data == buffer->data && std::size_t(PyArray_NBYTES(array)) == buffer->bytes;
        if (whole && !buffer->owner) {
            hand_over(*buffer, array);
            return reinterpret_cast<PyObject*>(array);
        }
        if (!buffer->owner) {
            Value all = value;
            all.data = buffer->data;
            all.shape = {Index(buffer->bytes) / value.dtype.size};
            all.strides = {1};
            if (PyArrayObject* owner = wrap(all)) {
                hand_over(*buffer, owner);
                Py_DECREF(owner);
            }
        }
        if (!buffer->owner || PyArray_SetBaseObject(array, Py_NewRef(buffer->owner)) < 0) {
            Py_CLEAR(array);
        }
        return reinterpret_cast<PyObject*>(array);
    }

    // Each call leaves its vectors to the next, to save allocating them. The GIL guards these.
    static inline std::vector<Value> spare_values;
    static inline std::vector<Buffer> spare_buffers;

    std::vector<Value> values_;
    std::vector<Buffer> buffers_;
    std::vector<PyObject*> held_;
    double elements_ = 0;
    PyObject* result_ = nullptr;
};

void run_tasks(Index count, void (*task)(void*, Index), void* context) {
    Caller* call = std::exchange(Caller::current, nullptr);
    if (call) call->release_gil();
    pool::run(count, task, context);
    Caller::current = call;
}

void* allocate_for_call(std::size_t bytes) {
    if (!Caller::current) throw std::logic_error("a task made an array; tasks must use Scratch");
    return Caller::current->allocate(bytes);
}

PyDataMem_Handler numpy_handler = {
    "lucid",
    1,
    {
        nullptr,
        [](void*, size_t bytes) { return allocator::allocate(bytes); },
        [](void*, size_t count, size_t size) {
            size_t bytes = 0;
            const bool overflow = __builtin_mul_overflow(count, size, &bytes);
            return overflow ? nullptr : allocator::allocate_zeroed(bytes);
        },
        [](void*, void* data, size_t bytes) { return allocator::reallocate(data, bytes); },
        [](void*, void* data, size_t) { allocator::release(data); },
    },
};

}  // namespace

Status Caller::enter(const KernelEntry& kernel, const Value* arguments, int count) {
    name_ = kernel.name;
    Caller* outer = std::exchange(current, this);
    const Status status = kernel.call(arguments, count);
    current = outer;
    return status;
}

void Caller::set_error(Status status, const char* message) {
    acquire_gil();
    PyObject* type = status == Status::value_error    ? PyExc_ValueError
                     : status == Status::index_error  ? PyExc_IndexError
                     : status == Status::memory_error ? PyExc_MemoryError
                     : status == Status::type_error   ? PyExc_TypeError
                                                      : PyExc_SystemError;
    PyErr_Format(type, "%s: %s", name_, message);
}

void Caller::release_gil() {
    if (!released_) released_ = PyEval_SaveThread();
}

void Caller::acquire_gil() {
    if (released_) take_gil(std::exchange(released_, nullptr));
}

void read_value(PyObject* object, Value& value) {
    if (!PyArray_CheckExact(object)) return read_scalar(object, value);
    read_array(reinterpret_cast<PyArrayObject*>(object), value);
}

const Host host_services = {
    pool::thread_count,
    run_tasks,
    allocator::allocate,
    allocator::release,
    allocate_for_call,
    [](const Value* values) { Caller::current->set_result(values); },
    [](Status status, const char* message) { Caller::current->set_error(status, message); },
};

PyObject* memory_handler() {
    static PyObject* capsule = PyCapsule_New(&numpy_handler, "mem_handler", nullptr);
    return capsule;
}

void make_owner(PyArrayObject* array, std::size_t bytes) {
    reinterpret_cast<PyArrayObject_fields*>(array)->mem_handler = Py_NewRef(memory_handler());
    PyArray_ENABLEFLAGS(array, NPY_ARRAY_OWNDATA);
    PyTraceMalloc_Track(numpy_tracemalloc_domain, uintptr_t(PyArray_DATA(array)), bytes);
}

PyObject* call_kernel(const KernelEntry& kernel, PyObject* const* arguments, Py_ssize_t count) {
    PyObject* result = nullptr;
    if (try_short_call(kernel.short_loop, arguments, count, result)) return result;
    try {
        Call call;
        for (Py_ssize_t i = 0; i < count; ++i) call.read(arguments[i]);
        return call.run(kernel, int(count));
    } catch (const std::bad_alloc&) {
        return PyErr_NoMemory();
    }
}

PyObject* call_kernel(const KernelEntry& kernel, PyObject* const* arguments, Py_ssize_t count,
                      std::vector<bool>& written) {
    Call call;
    for (Py_ssize_t i = 0; i < count; ++i) call.read(arguments[i]);
    for (const Value& value : call.values()) {
        if (value.kind == Value::array) written.push_back(false);
    }
    PyObject* result = nullptr;
    if (try_short_call(kernel.short_loop, arguments, count, result)) return result;
    result = call.run(kernel, int(count));
    auto flag = written.begin();
    for (const Value& value : call.values()) {
        if (value.kind == Value::array) *flag++ = value.written;
    }
    return result;
}

}  // namespace lucid
