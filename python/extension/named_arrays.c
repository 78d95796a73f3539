#include "named_arrays.h"

#include <limits.h>

bool named_arrays_begin(named_arrays *self, Py_ssize_t count) {
    *self = (named_arrays){0};
    if (count < 0 || count > INT_MAX)
        return PyErr_Format(PyExc_ValueError, "a program cannot take %zd arrays", count);
    self->arrays = PyMem_New(array, count);
    self->tensors = PyMem_New(brim_named_tensor, count);
    self->numbers = PyMem_New(brim_scalar, count);
    if (!self->arrays || !self->tensors || !self->numbers)
        return PyErr_NoMemory();
    self->count = (int)count;
    for (int i = 0; i < count; i++)
        array_clear(&self->arrays[i]);
    return true;
}

void named_arrays_end(named_arrays *self) {
    for (int i = 0; i < self->count; i++)
        array_release(&self->arrays[i]);
    PyMem_Free(self->arrays);
    PyMem_Free(self->tensors);
    PyMem_Free(self->numbers);
}

/* It reads as the NumPy array of rank 0 that it would become, which for an int is of f64. */
static outcome read_number(PyObject *object, brim_scalar *element, array *out) {
    *element = (brim_scalar){PyComplex_RealAsDouble(object), PyComplex_ImagAsDouble(object)};
    out->type = PyComplex_Check(object) ? BRIM_ARG_C128 : BRIM_ARG_F64;
    out->data = (brim_data){.pointer = element, .place = BRIM_PLACE_HOST};
    return PyErr_Occurred() ? FAILED : DONE;
}

outcome named_arrays_read(named_arrays *self, int index, PyObject *object, bool for_writing) {
    array *read = &self->arrays[index];
    bool is_number = PyFloat_Check(object) || PyComplex_Check(object) || PyLong_CheckExact(object);
    outcome result = is_number && !for_writing ? read_number(object, &self->numbers[index], read)
                                               : array_read(object, for_writing, read);
    if (result != DONE)
        return result;
    self->tensors[index].tensor = (brim_tensor){array_layout(read), read->data};
    return array_is_computed(read) && !read->conjugate && !read->negate ? DONE : DECLINED;
}

bool named_arrays_read_all(named_arrays *self, PyObject *objects) {
    for (int i = 0; i < self->count; i++) {
        PyObject *object = PyTuple_GetItem(objects, i);
        outcome result = object ? named_arrays_read(self, i, object, false) : FAILED;
        if (result == DECLINED)
            PyErr_Format(PyExc_TypeError, "a %R has no memory that Brim can read", Py_TYPE(object));
        if (result != DONE)
            return false;
    }
    return true;
}

void named_arrays_name(named_arrays *self, int first, int count, const char *const *names) {
    for (int i = 0; i < count; i++)
        self->tensors[first + i].name = names[i];
}
