/* Python's arrays as the named tensors that a program takes. */
#ifndef BRIM_PYTHON_NAMED_ARRAYS_H
#define BRIM_PYTHON_NAMED_ARRAYS_H

#include "array.h"

/* The three lists run in parallel. An entry that was not read is as array_clear() leaves it. */
typedef struct named_arrays {
    int count;
    array *arrays;
    brim_named_tensor *tensors;
    brim_scalar *numbers; /* the element of an entry that is a Python number */
} named_arrays;

/* Whatever the result, named_arrays_end() follows. */
bool named_arrays_begin(named_arrays *self, Py_ssize_t count);
void named_arrays_end(named_arrays *self);

/* Fills an entry, but for its name. The caller keeps the object alive. */
outcome named_arrays_read(named_arrays *self, int index, PyObject *object, bool for_writing);

/* Fills every entry from a tuple of as many arrays, and raises if one is not usable. */
bool named_arrays_read_all(named_arrays *self, PyObject *objects);

/* Names `count` entries from `first` on. The names are borrowed. */
void named_arrays_name(named_arrays *self, int first, int count, const char *const *names);

#endif
