/* What other libraries' allocators call: see brim/allocator. */
#ifndef BRIM_PYTHON_ALLOCATOR_H
#define BRIM_PYTHON_ALLOCATOR_H

#include "errors.h"

bool allocator_add_to(PyObject *module);

#endif
