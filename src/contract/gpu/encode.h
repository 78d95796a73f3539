/* Filling in what every kernel's argument has. */
#ifndef BRIM_CONTRACT_GPU_ENCODE_H
#define BRIM_CONTRACT_GPU_ENCODE_H

#include "contract/gpu/device/epilogue_parameters.h"
#include "contract/gpu/device/parameters.h"
#include "contract/strategy.h"

enum { KERNEL_ENTRY_CAPACITY = 64 };

/* For a value from 1 to 2^31. */
fast_divisor divisor_of(int64_t value);

/* The part that a problem fixes. */
epilogue_parameters epilogue_for_problem(const problem *p);

/* The part that each run brings. */
void epilogue_set_arguments(epilogue_parameters *out, const run_arguments *arguments);

#endif
