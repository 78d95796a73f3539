#include "network.h"

#include "array.h"
#include "device.h"
#include "interrupt.h"

static PyObject *labels_as_bytes(const char *equation, int count, const brim_layout *layouts,
                                 unsigned flags) {
    int modes = 0, output_rank;
    for (int i = 0; i < count; i++)
        modes += layouts[i].rank;
    int64_t *labels = PyMem_New(int64_t, 2 * (size_t)modes);
    if (!labels)
        return PyErr_NoMemory();
    PyObject *result = NULL;
    if (succeeded(
            brim_einsum_labels(equation, count, layouts, flags, 2 * modes, &output_rank, labels)))
        result = PyBytes_FromStringAndSize((char *)labels,
                                           (Py_ssize_t)sizeof *labels * (modes + output_rank));
    PyMem_Free(labels);
    return result;
}

static PyObject *einsum_labels(PyObject *Py_UNUSED(module), PyObject *args) {
    const char *equation;
    PyObject *shapes, *result = NULL;
    int sums_ellipsis;
    if (!PyArg_ParseTuple(args, "sO!p", &equation, &PyTuple_Type, &shapes, &sums_ellipsis))
        return NULL;
    int count = (int)PyTuple_Size(shapes);
    brim_layout *layouts = PyMem_Calloc(count, sizeof *layouts);
    int64_t(*extents)[ARRAY_MAX_RANK] = PyMem_Calloc(count, sizeof *extents);
    bool valid = layouts && extents;
    if (!valid)
        PyErr_NoMemory();
    for (int i = 0; valid && i < count; i++) {
        int rank = read_integers(PyTuple_GetItem(shapes, i), extents[i]);
        layouts[i] = (brim_layout){BRIM_F64, rank, extents[i], NULL};
        valid = rank >= 0;
    }
    if (valid)
        result =
            labels_as_bytes(equation, count, layouts, sums_ellipsis ? BRIM_EINSUM_SUM_ELLIPSIS : 0);
    PyMem_Free(layouts);
    PyMem_Free(extents);
    return result;
}

static PyObject *find_path(int count, const brim_operand *operands, brim_plan_options options,
                           int *order) {
    brim_cut cuts[BRIM_PATH_MAX_CUTS];
    brim_path_info info = {.size = sizeof info};
    brim_status status;
    INTERRUPTIBLY(options, status = brim_network_path(count, operands, &operands[count], &options,
                                                      order, cuts, &info));
    if (!succeeded(status))
        return NULL;
    return Py_BuildValue("y#y#ddd", (char *)order, (Py_ssize_t)sizeof *order * 2 * (count - 1),
                         (char *)cuts, (Py_ssize_t)(sizeof *cuts * info.cut_count), info.flops,
                         info.multiply_adds, info.peak_memory);
}

static PyObject *network_path(PyObject *Py_UNUSED(module), PyObject *args) {
    const int *ranks;
    const int64_t *labels, *extents;
    PyObject *device;
    int type;
    Py_ssize_t ranks_size, labels_size, extents_size, order_size, cuts_size, limit, effort;
    brim_plan_options options = {.size = sizeof options};
    if (!PyArg_ParseTuple(args, "y#y#y#iz#y#Onn", &ranks, &ranks_size, &labels, &labels_size,
                          &extents, &extents_size, &type, &options.order, &order_size,
                          &options.cuts, &cuts_size, &device, &limit, &effort) ||
        (device != Py_None && !device_from_name(device, &options.device)))
        return NULL;
    options.cut_count = cuts_size / sizeof *options.cuts;
    options.memory_limit = limit;
    options.search_effort = effort;
    int count = (int)(ranks_size / (Py_ssize_t)sizeof *ranks) - 1;
    Py_ssize_t modes = 0;
    for (int i = 0; i <= count; i++)
        modes += (unsigned)ranks[i];
    if (count < 1 || labels_size != extents_size || labels_size != modes * (int)sizeof *labels ||
        (options.order && order_size != (count - 1) * (Py_ssize_t)sizeof(int[2])))
        return PyErr_Format(PyExc_ValueError, "the ranks, labels, extents and order do not agree");

    brim_operand *operands = PyMem_New(brim_operand, count + 1);
    int *order = PyMem_New(int, (size_t)count * 2);
    for (int i = 0; operands && i <= count; labels += ranks[i], extents += ranks[i], i++)
        operands[i] = (brim_operand){{(brim_type)type, ranks[i], extents, NULL}, labels, false};
    PyObject *result =
        operands && order ? find_path(count, operands, options, order) : PyErr_NoMemory();
    PyMem_Free(operands);
    PyMem_Free(order);
    return result;
}

bool networks_add_to(PyObject *module) {
    static PyMethodDef functions[] = {{"einsum_labels", einsum_labels, METH_VARARGS, NULL},
                                      {"network_path", network_path, METH_VARARGS, NULL},
                                      {0}};
    return PyModule_AddFunctions(module, functions) == 0;
}
