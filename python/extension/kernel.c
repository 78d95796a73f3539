#include "kernel.h"

#include "array.h"
#include "device.h"
#include "errors.h"

static const char CAPSULE_NAME[] = "brim.kernel";

static void destroy(PyObject *capsule) {
    brim_kernel *kernel = PyCapsule_GetPointer(capsule, CAPSULE_NAME);
    WITHOUT_GIL(brim_kernel_destroy(kernel));
}

/* The strings are borrowed from the tuple, and NULL follows them. */
static const char **read_strings(PyObject *tuple) {
    Py_ssize_t count = PyTuple_Size(tuple);
    const char **strings = PyMem_Calloc(count + 1, sizeof *strings);
    if (!strings)
        PyErr_NoMemory();
    for (Py_ssize_t i = 0; strings && i < count; i++) {
        if (!PyArg_Parse(PyTuple_GetItem(tuple, i), "s;each option must be a str", &strings[i])) {
            PyMem_Free(strings);
            strings = NULL;
        }
    }
    return strings;
}

static PyObject *create(PyObject *Py_UNUSED(module), PyObject *args) {
    brim_kernel_options options = {.size = sizeof options};
    const char *source, *name;
    brim_device *device;
    PyObject *flags;
    if (!PyArg_ParseTuple(args, "sszO!O&:Kernel", &source, &name, &options.signature, &PyTuple_Type,
                          &flags, device_from_name, &device))
        return NULL;
    const char **strings = read_strings(flags);
    if (!strings)
        return NULL;
    options.compiler_options = strings;
    brim_kernel *kernel;
    brim_status status;
    WITHOUT_GIL(status = brim_kernel_create(device, source, name, &options, &kernel));
    PyMem_Free(strings);
    if (!succeeded(status))
        return NULL;
    PyObject *capsule = PyCapsule_New(kernel, CAPSULE_NAME, destroy);
    if (!capsule) {
        WITHOUT_GIL(brim_kernel_destroy(kernel));
        return NULL;
    }
    PyCapsule_SetContext(capsule, device);
    return Py_BuildValue("NN", capsule, name_of_device(device));
}

/* What an argument that is an array refers to during the launch. */
typedef struct holder {
    array array;
    brim_tensor tensor;
} holder;

static bool read_array(PyObject *object, bool as_view, holder *held, brim_arg *arg) {
    array *read = &held->array;
    outcome result = array_read(object, false, read);
    if (result == DONE)
        array_release(read);
    if (result == FAILED)
        return false;
    if (result == DECLINED || read->conjugate || read->negate)
        return PyErr_Format(PyExc_ValueError,
                            "a kernel cannot take an array that has no memory of its own, a lazy "
                            "conjugate or sign, or strides that split its elements");
    held->tensor = (brim_tensor){array_layout(read), read->data};
    if (as_view)
        *arg = brim_arg_tensor(&held->tensor);
    else if (read->data.buffer.record)
        *arg = brim_arg_buffer(read->type, read->data.buffer, BRIM_READ_WRITE);
    else
        *arg = brim_arg_pointer(read->type, read->data.pointer);
    return true;
}

/* An argument is (array, as_view), or (bytes, brim_arg_type) for a number or a struct. */
static bool read_argument(PyObject *pair, holder *held, brim_arg *arg) {
    PyObject *object;
    int how;
    if (!PyArg_ParseTuple(pair, "Oi", &object, &how))
        return false;
    if (!PyBytes_Check(object))
        return read_array(object, how, held, arg);
    const char *bytes = PyBytes_AsString(object);
    *arg = how == BRIM_ARG_OPAQUE ? brim_arg_struct(bytes, PyBytes_Size(object))
                                  : brim_arg_value(how, bytes);
    return true;
}

static int dimensions_from_tuple(PyObject *tuple, void *result) {
    brim_dimensions *dimensions = result;
    int64_t *sizes = dimensions->sizes;
    if (!PyArg_ParseTuple(tuple, "|lll", &sizes[0], &sizes[1], &sizes[2]))
        return false;
    dimensions->count = (int)PyTuple_Size(tuple);
    return true;
}

typedef struct launch_request {
    brim_kernel *kernel;
    brim_device *device;
    brim_launch_config config; /* with no block, the grid's size is a count of threads */
    void *cuda_stream;
    brim_arg *args;
    int count;
} launch_request;

static brim_status queue(const launch_request *self, brim_stream *stream) {
    if (self->config.block.count == 0)
        return brim_forall(self->kernel, self->config.grid.sizes[0], self->count, self->args,
                           stream);
    return brim_launch(self->kernel, &self->config, self->count, self->args, stream);
}

static bool launch_on_stream(const launch_request *self) {
    brim_stream *stream = NULL;
    brim_status status = BRIM_OK;
    if (self->cuda_stream)
        WITHOUT_GIL(status = brim_stream_wrap(self->device, self->cuda_stream, &stream));
    if (!succeeded(status))
        return false;
    WITHOUT_GIL(status = queue(self, stream));
    if (status == BRIM_ERROR_ARGUMENT)
        PyErr_Format(PyExc_TypeError, "%s", brim_last_error());
    bool launched = succeeded(status);
    WITHOUT_GIL(status = brim_stream_destroy(stream));
    return succeeded(status) && launched;
}

static PyObject *launch(PyObject *Py_UNUSED(module), PyObject *args) {
    launch_request request = {0};
    PyObject *capsule, *pairs;
    unsigned long stream;
    Py_ssize_t shared_bytes;
    if (!PyArg_ParseTuple(args, "OO&O&nkO!", &capsule, dimensions_from_tuple, &request.config.grid,
                          dimensions_from_tuple, &request.config.block, &shared_bytes, &stream,
                          &PyTuple_Type, &pairs))
        return NULL;
    request.kernel = PyCapsule_GetPointer(capsule, CAPSULE_NAME);
    if (!request.kernel)
        return NULL;
    request.device = PyCapsule_GetContext(capsule);
    request.config.shared_bytes = shared_bytes;
    request.cuda_stream = (void *)stream;
    request.count = (int)PyTuple_Size(pairs);
    request.args = PyMem_New(brim_arg, request.count);
    holder *holders = PyMem_New(holder, request.count);
    bool done = request.args && holders;
    if (!done)
        PyErr_NoMemory();
    for (int i = 0; done && i < request.count; i++)
        done = read_argument(PyTuple_GetItem(pairs, i), &holders[i], &request.args[i]);
    done = done && launch_on_stream(&request);
    PyMem_Free(request.args);
    PyMem_Free(holders);
    return done ? Py_NewRef(Py_None) : NULL;
}

bool kernels_add_to(PyObject *module) {
    static PyMethodDef functions[] = {
        {"kernel_create", create, METH_VARARGS, NULL}, {"launch", launch, METH_VARARGS, NULL}, {0}};
    return PyModule_AddFunctions(module, functions) == 0;
}
