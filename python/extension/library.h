/* What a run asks of the library that its arrays belong to. */
#ifndef BRIM_PYTHON_LIBRARY_H
#define BRIM_PYTHON_LIBRARY_H

#include "array.h"

/* DECLINED if the call may not run as it is. `guards` is a dict by the array's exact type, and the
 * first array that has one speaks for the whole call. `operands` is a tuple. */
outcome ask_guard(PyObject *guards, PyObject *operands, PyObject *out);

/* `getter` gives a CUstream as an int. If it is None, *stream stays as it is. */
bool read_current_stream(PyObject *getter, void **stream);

/* Calls `note_write`, unless it is None, with an output that is about to be written. */
bool announce_write(PyObject *note_write, PyObject *output);

/* output[()], which is what NumPy gives at rank 0. */
PyObject *scalar_of(PyObject *output);

#endif
