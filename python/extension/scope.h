/* Scopes, as capsules. The Python class keeps each to one thread, and ends nested ones first. */
#ifndef BRIM_PYTHON_SCOPE_H
#define BRIM_PYTHON_SCOPE_H

#include <Python.h>
#include <stdbool.h>

bool scopes_add_to(PyObject *module);

#endif
