/* The order in which Brim would contract many operands, for callers that take the steps. */
#ifndef BRIM_PYTHON_ORDER_H
#define BRIM_PYTHON_ORDER_H

#include "errors.h"

bool orders_add_to(PyObject *module);

#endif
