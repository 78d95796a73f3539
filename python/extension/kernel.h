/* The user's kernels, as capsules, and their launches. */
#ifndef BRIM_PYTHON_KERNEL_H
#define BRIM_PYTHON_KERNEL_H

#include <Python.h>
#include <stdbool.h>

bool kernels_add_to(PyObject *module);

#endif
