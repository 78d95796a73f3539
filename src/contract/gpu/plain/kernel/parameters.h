/* The plain kernel's argument. The host and the kernel both read this.
 *
 * The first summed mode holds the *inner* terms, and the other summed modes the *outer* terms. */
#ifndef BRIM_CONTRACT_GPU_PLAIN_KERNEL_PARAMETERS_H
#define BRIM_CONTRACT_GPU_PLAIN_KERNEL_PARAMETERS_H

#include "contract/gpu/device/epilogue_parameters.h"

enum { PLAIN_THREADS = 128, PLAIN_FEW_MODES = 8, PLAIN_MAX_MODES = 64 };

typedef struct plain_mode {
    unsigned long long extent;
    long long stride[4]; /* in bytes, for A, B, C and D */
} plain_mode;

typedef struct plain_scheduler_parameters {
    unsigned long long outputs; /* the elements of D */
    int output_modes;
    int log_lanes; /* 2^log_lanes lanes of a warp share each element */
} plain_scheduler_parameters;

typedef struct plain_main_loop_parameters {
    const char *input[2]; /* null where absent */
    unsigned long long outer_terms;
    int input_type[2];
    int summed_modes;
    short log_inner_lanes; /* so many of an element's lanes share the inner terms */
    short conjugate_b;
} plain_main_loop_parameters;

/* The argument is this, followed by PLAIN_FEW_MODES or PLAIN_MAX_MODES modes: D's, then at least
 * one that is summed. A short argument launches faster. */
typedef struct plain_header {
    plain_scheduler_parameters scheduler;
    plain_main_loop_parameters main_loop;
    epilogue_parameters epilogue;
} plain_header;

#endif
