/* The wgmma kernels that are ever compiled: four widths for each of three types, and one that adds
 * its sums outside the tensor cores. */
#include "contract/gpu/wgmma/wgmma.h"
#include "tensor/type.h"

#include <stdio.h>

extern const char wgmma_source[]; /* see build.cmake */

const char *wgmma_kernel_entry(brim_type type, int columns, bool adds_outside,
                               char entry[KERNEL_ENTRY_CAPACITY]) {
    snprintf(entry, KERNEL_ENTRY_CAPACITY, "wgmma<%s, %d, %s>", type_cuda_name(type), columns,
             adds_outside ? "true" : "false");
    return wgmma_source;
}
