/* Runs a plan without the GIL, and lets Python's signal handlers stop it. */
#ifndef BRIM_PYTHON_INTERRUPT_H
#define BRIM_PYTHON_INTERRUPT_H

#include <Python.h>
#include <brim.h>

/* After BRIM_ERROR_CANCELLED, the exception that a handler raised is pending. */
brim_status run_interruptibly(brim_plan *plan, const brim_data *inputs, brim_data output,
                              brim_run_options options);

#endif
