/* A capsule is only looked into, never consumed, so its own destructor releases the array. */
#include "dlpack.h"

#include "array.h"

#include <stdint.h>

enum { DLPACK_MAJOR = 1, DLPACK_READ_ONLY = 1, DLPACK_IS_COPIED = 2 };

/* The capsule "dltensor" starts with this. */
typedef struct dlpack_tensor {
    char *data;
    int32_t device_type, device_id, rank;
    uint8_t kind, bits;
    uint16_t lanes;
    const int64_t *extents, *strides;
    uint64_t byte_offset;
} dlpack_tensor;

typedef struct dlpack_versioned {
    uint32_t major, minor;
    void *manager;
    void (*deleter)(struct dlpack_versioned *);
    uint64_t flags;
    dlpack_tensor tensor;
} dlpack_versioned;

static PyObject *describe(const dlpack_tensor *tensor, bool writable) {
    return Py_BuildValue("K(iii)NNO", (uintptr_t)tensor->data + tensor->byte_offset, tensor->kind,
                         tensor->bits, tensor->lanes, tuple_of(tensor->rank, tensor->extents),
                         tuple_of(tensor->strides ? tensor->rank : 0, tensor->strides),
                         writable ? Py_True : Py_False);
}

static PyObject *read_dlpack(PyObject *Py_UNUSED(module), PyObject *capsule) {
    if (PyCapsule_IsValid(capsule, "dltensor"))
        return describe(PyCapsule_GetPointer(capsule, "dltensor"), false);
    if (!PyCapsule_IsValid(capsule, "dltensor_versioned"))
        return PyErr_Format(PyExc_TypeError, "__dlpack__ gave %R, not a new DLPack capsule",
                            capsule);
    const dlpack_versioned *given = PyCapsule_GetPointer(capsule, "dltensor_versioned");
    if (given->major != DLPACK_MAJOR)
        return PyErr_Format(PyExc_TypeError, "__dlpack__ gave version %u of DLPack, not %d",
                            given->major, DLPACK_MAJOR);
    return describe(&given->tensor, !(given->flags & (DLPACK_READ_ONLY | DLPACK_IS_COPIED)));
}

bool dlpack_add_to(PyObject *module) {
    static PyMethodDef functions[] = {{"read_dlpack", read_dlpack, METH_O, NULL}, {0}};
    return PyModule_AddFunctions(module, functions) == 0;
}
