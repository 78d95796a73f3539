/* The plain kernel's argument. C and the kernel both read this file. */
#ifndef BRIM_CONTRACT_GPU_PLAIN_KERNEL_PARAMETERS_H
#define BRIM_CONTRACT_GPU_PLAIN_KERNEL_PARAMETERS_H

#include "contract/gpu/device/epilogue_parameters.h"

enum { PLAIN_THREADS = 128, PLAIN_FEW_MODES = 8, PLAIN_MAX_MODES = 64 };

typedef struct plain_mode {
    unsigned long long extent;
    long long stride[4]; /* in bytes, for A, B, C and D */
} plain_mode;

/* The argument is this, followed by PLAIN_FEW_MODES or PLAIN_MAX_MODES modes: D's, then at least
 * one that is summed. A short argument makes a quicker launch. */
typedef struct plain_header {
    epilogue_parameters output;
    const char *input[2]; /* null where absent */
    unsigned long long outputs;
    unsigned long long runs; /* the product of the summed extents after the first */
    int input_type[2];
    int output_modes, mode_count;
    /* An output's threads, as powers of two: those along the first summed mode, and all. */
    int log_run_lanes, log_lanes;
} plain_header;

#endif
