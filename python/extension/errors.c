#include "errors.h"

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

bool succeeded(brim_status status) {
    /* "%s" survives a message that was cut inside a character. */
    if (status != BRIM_OK && !PyErr_Occurred())
        PyErr_Format(exception_for(status), "%s", brim_last_error());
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
