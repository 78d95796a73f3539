#include "errors.h"

#include <stdio.h>
#include <stdlib.h>

static PyObject *exception_for(brim_status status) {
    switch (status) {
    case BRIM_ERROR_ARGUMENT:
    case BRIM_ERROR_SHAPE:
    case BRIM_ERROR_OVERLAP:
    case BRIM_ERROR_TOO_LARGE:
    case BRIM_ERROR_LAUNCH:
        return PyExc_ValueError;
    case BRIM_ERROR_OUT_OF_MEMORY:
        return PyExc_MemoryError;
    case BRIM_ERROR_IO:
        return PyExc_OSError;
    default:
        return PyExc_RuntimeError;
    }
}

/* Gives the exception the fields of brim_error_details as attributes, with None for what is absent.
 */
static bool add_details(PyObject *error, const brim_error_details *details) {
    int operands = (details->operands[0] >= 0) + (details->operands[1] >= 0);
    const struct {
        const char *name;
        PyObject *value;
    } fields[] = {
        {"reason", PyUnicode_FromFormat("%s", details->reason)},
        {"label", Py_BuildValue(details->has_label ? "L" : "", (long long)details->label)},
        {"operands", Py_BuildValue(operands == 2 ? "(ii)"
                                   : operands    ? "(i)"
                                                 : "()",
                                   details->operands[0], details->operands[1])},
        {"extents", Py_BuildValue(operands == 2 ? "(LL)" : "()", (long long)details->extents[0],
                                  (long long)details->extents[1])},
        {"position", Py_BuildValue(details->position ? "i" : "", details->position)}};
    bool is_whole = true;
    for (size_t i = 0; i < sizeof fields / sizeof *fields; i++) {
        is_whole = is_whole && fields[i].value &&
                   PyObject_SetAttrString(error, fields[i].name, fields[i].value) == 0;
        Py_XDECREF(fields[i].value);
    }
    return is_whole;
}

static void raise_last_error(brim_status status) {
    /* Making an exception may collect garbage, and so call Brim, which replaces the last error. */
    char reason[256];
    brim_error_details details = {.size = sizeof details};
    bool has_details = brim_last_error_details(&details);
    if (has_details) {
        snprintf(reason, sizeof reason, "%s", details.reason);
        details.reason = reason;
    }
    /* "%s" survives a message that was cut inside a character. */
    PyObject *kind = exception_for(status),
             *message = PyUnicode_FromFormat("%s", brim_last_error());
    PyObject *error = message ? PyObject_CallFunctionObjArgs(kind, message, NULL) : NULL;
    if (error && (!has_details || add_details(error, &details)))
        PyErr_SetObject(kind, error);
    Py_XDECREF(error);
    Py_XDECREF(message);
}

bool succeeded(brim_status status) {
    if (status != BRIM_OK && !PyErr_Occurred())
        raise_last_error(status);
    return status == BRIM_OK;
}

PyObject *none_or_raise(brim_status status) {
    return succeeded(status) ? Py_NewRef(Py_None) : NULL;
}

PyObject *take_text(char *text) {
    PyObject *result = PyUnicode_FromFormat("%s", text);
    free(text);
    return result;
}
