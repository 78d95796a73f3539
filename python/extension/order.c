#include "order.h"

#include "interrupt.h"

static PyObject *network_order(PyObject *Py_UNUSED(module), PyObject *args) {
    const int *ranks;
    const int64_t *labels, *extents;
    Py_ssize_t ranks_size, labels_size, extents_size, search_effort;
    if (!PyArg_ParseTuple(args, "y#y#y#n", &ranks, &ranks_size, &labels, &labels_size, &extents,
                          &extents_size, &search_effort))
        return NULL;
    int count = (int)(ranks_size / (Py_ssize_t)sizeof *ranks) - 1;
    Py_ssize_t modes = 0;
    for (int i = 0; i <= count; i++)
        modes += (unsigned)ranks[i];
    if (count < 1 || labels_size != extents_size || labels_size != modes * (int)sizeof *labels)
        return PyErr_Format(PyExc_ValueError, "the ranks, labels and extents do not agree");

    brim_operand *operands = PyMem_New(brim_operand, count + 1);
    int *order = PyMem_New(int, (size_t)count * 2);
    PyObject *result = NULL;
    if (operands && order) {
        for (int i = 0; i <= count; labels += ranks[i], extents += ranks[i], i++)
            operands[i] = (brim_operand){{BRIM_F64, ranks[i], extents, NULL}, labels, false};
        brim_status status;
        brim_plan_options options = {.size = sizeof options, .search_effort = search_effort};
        INTERRUPTIBLY(options, status = brim_network_order(count, operands, &operands[count],
                                                           &options, order));
        if (succeeded(status))
            result = PyBytes_FromStringAndSize((char *)order,
                                               (Py_ssize_t)sizeof *order * 2 * (count - 1));
    } else {
        PyErr_NoMemory();
    }
    PyMem_Free(operands);
    PyMem_Free(order);
    return result;
}

bool orders_add_to(PyObject *module) {
    static PyMethodDef functions[] = {{"network_order", network_order, METH_VARARGS, NULL}, {0}};
    return PyModule_AddFunctions(module, functions) == 0;
}
