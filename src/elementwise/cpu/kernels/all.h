/* Every kernel of a pass. The including file defines REAL_BYTES and VECTOR_BYTES. */
#ifndef BRIM_ELEMENTWISE_CPU_KERNELS_ALL_H
#define BRIM_ELEMENTWISE_CPU_KERNELS_ALL_H

#include "elementwise/cpu/kernels/moves.h"
#include "elementwise/cpu/kernels/steps.h"
#include "elementwise/cpu/kernels/sums.h"

#define PASS_KERNELS                                                                               \
    { LANES, run_steps_kernel, add_up_kernel, gather_kernel, scatter_kernel }

#endif
