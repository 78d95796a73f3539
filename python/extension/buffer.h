/* Buffers, as capsules. No pointer into one reaches Python, and a stale handle is only an error. */
#ifndef BRIM_PYTHON_BUFFER_H
#define BRIM_PYTHON_BUFFER_H

#include <Python.h>
#include <brim.h>

/* The capsule destroys the buffer, and so does a failure here. */
PyObject *buffer_to_capsule(brim_buffer buffer);

/* A converter for PyArg_ParseTuple's "O&", to a brim_buffer. */
int buffer_from_capsule(PyObject *capsule, void *buffer);

bool buffers_add_to(PyObject *module);

#endif
