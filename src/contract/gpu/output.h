/* Filling in how a kernel finishes the elements of D. */
#ifndef BRIM_CONTRACT_GPU_OUTPUT_H
#define BRIM_CONTRACT_GPU_OUTPUT_H

#include "contract/gpu/output_parameters.h"
#include "contract/strategy.h"

enum { KERNEL_ENTRY_CAPACITY = 64 };

/* What the kernels call a type. */
const char *kernel_type_name(brim_type type);

/* The part that a problem fixes. */
output_parameters output_for_problem(const problem *p);

/* The part that each run brings. */
void output_set_arguments(output_parameters *out, const step_arguments *arguments);

#endif
