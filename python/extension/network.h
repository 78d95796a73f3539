/* What Brim makes of a contraction before it plans: an equation's labels, and the order of steps.
 */
#ifndef BRIM_PYTHON_NETWORK_H
#define BRIM_PYTHON_NETWORK_H

#include "errors.h"

bool networks_add_to(PyObject *module);

#endif
