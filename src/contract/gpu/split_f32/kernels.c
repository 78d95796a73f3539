/* The kernels that are ever compiled: three for each of f32 and c64. */
#include "contract/gpu/split_f32/split_f32.h"
#include "tensor/type.h"

#include <stdio.h>

extern const char split_f32_source[]; /* see build.cmake */

const char *split_f32_kernel_entry(split_f32_kernel kernel, brim_type type,
                                   char entry[KERNEL_ENTRY_CAPACITY]) {
    static const char *const names[] = {"find_ranges", "split_inputs", "finish"};
    snprintf(entry, KERNEL_ENTRY_CAPACITY, "%s<%s>", names[kernel], type_cuda_name(type));
    return split_f32_source;
}
