/* The plain kernel, which does every problem straight from global memory. */
#ifndef BRIM_CONTRACT_GPU_PLAIN_PLAIN_H
#define BRIM_CONTRACT_GPU_PLAIN_PLAIN_H

#include "contract/gpu/encode.h"
#include "contract/gpu/plain/kernel/parameters.h"

/* Writes the kernel's entry, and returns its source. `modes` is PLAIN_FEW_MODES or
 * PLAIN_MAX_MODES. */
const char *plain_kernel_entry(brim_type compute, int modes, char entry[KERNEL_ENTRY_CAPACITY]);

#endif
