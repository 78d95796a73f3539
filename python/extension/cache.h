/* The type _core.PlanCache, through which every contraction runs. */
#ifndef BRIM_PYTHON_CACHE_H
#define BRIM_PYTHON_CACHE_H

#include <Python.h>
#include <stdbool.h>

bool caches_add_to(PyObject *module);

#endif
