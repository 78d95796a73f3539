#include "buffer.h"

#include "device.h"
#include "errors.h"

#include <string.h>

static const char CAPSULE_NAME[] = "brim.buffer";

/* The buffer may be gone already, and a destructor has nobody to tell. */
static void destroy_capsule(PyObject *capsule) {
    brim_buffer *handle = PyCapsule_GetPointer(capsule, CAPSULE_NAME);
    WITHOUT_GIL(brim_buffer_destroy(*handle));
    PyMem_Free(handle);
}

PyObject *buffer_to_capsule(brim_buffer buffer) {
    brim_buffer *handle = PyMem_New(brim_buffer, 1);
    PyObject *capsule =
        handle ? PyCapsule_New(handle, CAPSULE_NAME, destroy_capsule) : PyErr_NoMemory();
    if (handle && capsule) {
        *handle = buffer;
        return capsule;
    }
    brim_buffer_destroy(buffer);
    PyMem_Free(handle);
    return NULL;
}

int buffer_from_capsule(PyObject *capsule, void *buffer) {
    const brim_buffer *handle = PyCapsule_GetPointer(capsule, CAPSULE_NAME);
    if (handle)
        *(brim_buffer *)buffer = *handle;
    return handle != NULL;
}

static PyObject *create(PyObject *Py_UNUSED(module), PyObject *args) {
    Py_ssize_t bytes;
    if (!PyArg_ParseTuple(args, "n", &bytes))
        return NULL;
    brim_buffer buffer;
    brim_status status;
    WITHOUT_GIL(status = brim_buffer_create(NULL, bytes, &buffer));
    return succeeded(status) ? buffer_to_capsule(buffer) : NULL;
}

static PyObject *duplicate(PyObject *Py_UNUSED(module), PyObject *capsule) {
    brim_buffer from, to;
    if (!buffer_from_capsule(capsule, &from))
        return NULL;
    brim_status status;
    WITHOUT_GIL(status = brim_buffer_duplicate(from, &to));
    return succeeded(status) ? buffer_to_capsule(to) : NULL;
}

static PyObject *apply(brim_status (*function)(brim_buffer), PyObject *capsule) {
    brim_buffer buffer;
    if (!buffer_from_capsule(capsule, &buffer))
        return NULL;
    brim_status status;
    WITHOUT_GIL(status = function(buffer));
    return none_or_raise(status);
}

static brim_status destroy_unless_gone(brim_buffer buffer) {
    brim_status status = brim_buffer_destroy(buffer);
    return status == BRIM_ERROR_ARGUMENT ? BRIM_OK : status;
}

static PyObject *destroy(PyObject *Py_UNUSED(module), PyObject *capsule) {
    return apply(destroy_unless_gone, capsule);
}

static PyObject *demote(PyObject *Py_UNUSED(module), PyObject *capsule) {
    return apply(brim_buffer_demote, capsule);
}

static bool query(brim_buffer buffer, brim_buffer_state *state) {
    *state = (brim_buffer_state){.size = sizeof *state};
    brim_status status;
    WITHOUT_GIL(status = brim_buffer_query(buffer, state));
    return succeeded(status);
}

static brim_status copy_on_host(brim_buffer buffer, brim_access access, const Py_buffer *bytes) {
    void *held;
    brim_status status = brim_buffer_acquire(buffer, access, NULL, &held);
    if (status != BRIM_OK)
        return status;
    if (bytes->len > 0)
        memcpy(access == BRIM_WRITE ? held : bytes->buf, access == BRIM_WRITE ? bytes->buf : held,
               bytes->len);
    return brim_buffer_release(buffer, NULL);
}

static PyObject *transfer(PyObject *args, brim_access access) {
    brim_buffer buffer;
    brim_buffer_state state;
    Py_buffer bytes;
    if (!PyArg_ParseTuple(args, access == BRIM_WRITE ? "O&y*" : "O&w*", buffer_from_capsule,
                          &buffer, &bytes))
        return NULL;
    brim_status status = BRIM_ERROR_ARGUMENT;
    bool exists = query(buffer, &state);
    if (exists && state.bytes == (size_t)bytes.len)
        WITHOUT_GIL(status = copy_on_host(buffer, access, &bytes));
    else if (exists)
        PyErr_Format(PyExc_ValueError, "the buffer has %zu bytes, not %zd", state.bytes, bytes.len);
    PyObject *result = none_or_raise(status);
    PyBuffer_Release(&bytes);
    return result;
}

static PyObject *read_into(PyObject *Py_UNUSED(module), PyObject *args) {
    return transfer(args, BRIM_READ);
}

static PyObject *write_from(PyObject *Py_UNUSED(module), PyObject *args) {
    return transfer(args, BRIM_WRITE);
}

static PyObject *prefetch(PyObject *Py_UNUSED(module), PyObject *args) {
    brim_buffer buffer;
    brim_device *device;
    if (!PyArg_ParseTuple(args, "O&O&", buffer_from_capsule, &buffer, device_from_name, &device))
        return NULL;
    brim_status status;
    WITHOUT_GIL(status = brim_buffer_prefetch(buffer, device));
    return none_or_raise(status);
}

static PyObject *home(PyObject *Py_UNUSED(module), PyObject *capsule) {
    brim_buffer buffer;
    brim_buffer_state state;
    bool found = buffer_from_capsule(capsule, &buffer) && query(buffer, &state);
    return found ? name_of_device(state.device) : NULL;
}

static PyObject *set_host_limit(PyObject *Py_UNUSED(module), PyObject *args) {
    Py_ssize_t bytes;
    PyObject *path;
    const char *directory = NULL;
    if (!PyArg_ParseTuple(args, "nO", &bytes, &path) ||
        (path != Py_None && !PyArg_Parse(path, "y", &directory)))
        return NULL;
    brim_status status;
    WITHOUT_GIL(status = brim_context_set_host_limit(NULL, bytes, directory));
    return none_or_raise(status);
}

bool buffers_add_to(PyObject *module) {
    static PyMethodDef functions[] = {{"buffer_create", create, METH_VARARGS, NULL},
                                      {"buffer_duplicate", duplicate, METH_O, NULL},
                                      {"buffer_destroy", destroy, METH_O, NULL},
                                      {"buffer_demote", demote, METH_O, NULL},
                                      {"buffer_read", read_into, METH_VARARGS, NULL},
                                      {"buffer_write", write_from, METH_VARARGS, NULL},
                                      {"buffer_prefetch", prefetch, METH_VARARGS, NULL},
                                      {"buffer_device", home, METH_O, NULL},
                                      {"set_host_limit", set_host_limit, METH_VARARGS, NULL},
                                      {0}};
    return PyModule_AddFunctions(module, functions) == 0;
}
