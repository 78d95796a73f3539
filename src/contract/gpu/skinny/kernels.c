/* The skinny kernels that are ever compiled. */
#include "base/integer.h"
#include "contract/gpu/skinny/skinny.h"
#include "tensor/type.h"

#include <stdio.h>

extern const char skinny_source[]; /* see build.cmake */

const skinny_kernel skinny_kernels[] = {{{2, 2}, 16}, {{4, 2}, 16}, {{4, 4}, 8},
                                        {{12, 2}, 8}, {{8, 4}, 8},  {{8, 8}, 4}};

const int skinny_kernel_count = COUNT_OF(skinny_kernels);

int skinny_resident_blocks(const skinny_kernel *kernel, brim_type type) {
    int words = (int)ceil_div(type_size(type), 4), lines = kernel->lines[0] + kernel->lines[1];
    int registers = 16 + kernel->lines[0] * kernel->lines[1] * words + lines * (1 + words * 3 / 2);
    return (int)max_i64(1,
                        min_i64(kernel->lines[0] > 2 ? 4 : 6, 65536 / SKINNY_THREADS / registers));
}

const char *skinny_kernel_entry(const skinny_kernel *kernel, brim_type type,
                                char entry[KERNEL_ENTRY_CAPACITY]) {
    snprintf(entry, KERNEL_ENTRY_CAPACITY, "skinny<%s, %d, %d, %d>", type_cuda_name(type),
             kernel->lines[0], kernel->lines[1], skinny_resident_blocks(kernel, type));
    return skinny_source;
}
