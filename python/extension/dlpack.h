/* Reads the capsules of DLPack. */
#ifndef BRIM_PYTHON_DLPACK_H
#define BRIM_PYTHON_DLPACK_H

#include <Python.h>
#include <stdbool.h>

bool dlpack_add_to(PyObject *module);

#endif
