#include "scope.h"

#include "buffer.h"
#include "device.h"
#include "errors.h"

static const char OPEN[] = "brim.scope", ENDED[] = "brim.ended_scope";

static int scope_from_capsule(PyObject *capsule, void *result) {
    brim_scope **scope = result;
    *scope = capsule == Py_None ? NULL : PyCapsule_GetPointer(capsule, OPEN);
    return *scope || capsule == Py_None;
}

static PyObject *begin(PyObject *Py_UNUSED(module), PyObject *args) {
    brim_scope_options options = {.size = sizeof options};
    int exclusive;
    if (!PyArg_ParseTuple(args, "zpO&:Scope", &options.device, &exclusive, scope_from_capsule,
                          &options.parent))
        return NULL;
    options.exclusive = exclusive;
    brim_scope *scope;
    brim_status status;
    WITHOUT_GIL(status = brim_scope_begin(&options, &scope));
    if (!succeeded(status))
        return NULL;
    PyObject *name = name_of_device(brim_scope_device(scope));
    PyObject *result = name ? Py_BuildValue("NO", PyCapsule_New(scope, OPEN, NULL), name) : NULL;
    Py_XDECREF(name);
    if (!result)
        WITHOUT_GIL(brim_scope_end(scope, BRIM_OK));
    return result;
}

static PyObject *new_buffer(PyObject *Py_UNUSED(module), PyObject *args) {
    brim_scope *scope;
    Py_ssize_t bytes;
    if (!PyArg_ParseTuple(args, "O&n", scope_from_capsule, &scope, &bytes))
        return NULL;
    brim_buffer buffer;
    brim_status status;
    WITHOUT_GIL(status = brim_scope_buffer(scope, bytes, &buffer));
    return succeeded(status) ? buffer_to_capsule(buffer) : NULL;
}

static PyObject *output(PyObject *Py_UNUSED(module), PyObject *args) {
    brim_scope *scope;
    brim_buffer buffer;
    if (!PyArg_ParseTuple(args, "O&O&", scope_from_capsule, &scope, buffer_from_capsule, &buffer))
        return NULL;
    brim_status status;
    WITHOUT_GIL(status = brim_scope_output(scope, buffer));
    return none_or_raise(status);
}

static PyObject *end(PyObject *Py_UNUSED(module), PyObject *capsule) {
    brim_scope *scope = PyCapsule_GetPointer(capsule, OPEN);
    if (!scope || PyCapsule_SetName(capsule, ENDED) < 0)
        return NULL;
    /* Python queues its work on buffers there, and not on the scope's own stream. */
    brim_stream *stream = brim_stream_default(brim_scope_device(scope));
    brim_status status;
    WITHOUT_GIL(status = brim_scope_end(scope, brim_stream_synchronize(stream)));
    return none_or_raise(status);
}

bool scopes_add_to(PyObject *module) {
    static PyMethodDef functions[] = {{"scope_begin", begin, METH_VARARGS, NULL},
                                      {"scope_buffer", new_buffer, METH_VARARGS, NULL},
                                      {"scope_output", output, METH_VARARGS, NULL},
                                      {"scope_end", end, METH_O, NULL},
                                      {0}};
    return PyModule_AddFunctions(module, functions) == 0;
}
