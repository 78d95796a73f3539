/* The GETT kernels that are ever compiled: two for each type. */
#include "contract/gpu/gett/gett.h"
#include "tensor/type.h"

#include <stdio.h>

extern const char gett_source[]; /* see build.cmake */

const char *gett_kernel_entry(brim_type type, char entry[KERNEL_ENTRY_CAPACITY]) {
    snprintf(entry, KERNEL_ENTRY_CAPACITY, "gett<%s>", type_cuda_name(type));
    return gett_source;
}

const char *gett_sum_kernel_entry(brim_type type, char entry[KERNEL_ENTRY_CAPACITY]) {
    snprintf(entry, KERNEL_ENTRY_CAPACITY, "gett_sum<%s>", type_cuda_name(type));
    return gett_source;
}
