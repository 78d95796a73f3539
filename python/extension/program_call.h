/* One call of a program: its arrays, and the recipe that serves their layouts. */
#ifndef BRIM_PYTHON_PROGRAM_CALL_H
#define BRIM_PYTHON_PROGRAM_CALL_H

#include <Python.h>
#include <stdbool.h>

bool program_calls_add_to(PyObject *module);

#endif
