/* The repack kernels that are ever compiled, for each 16-bit type. */
#include "base/integer.h"
#include "contract/gpu/repack/repack.h"
#include "tensor/type.h"

#include <stdio.h>

extern const char repack_source[], repack_pack_source[]; /* see build.cmake */

static const repack_kernel KERNELS[] = {
    {32, REPACK_MAX_UNITS}, {64, REPACK_MAX_UNITS}, {128, 4}, {192, 2}, {REPACK_MAX_COLUMNS, 2}};

const repack_kernel *repack_kernel_for(int columns) {
    for (int i = 0; i < COUNT_OF(KERNELS); i++)
        if (KERNELS[i].columns >= columns)
            return &KERNELS[i];
    return NULL;
}

const char *repack_kernel_entry(brim_type type, const repack_kernel *kernel,
                                char entry[KERNEL_ENTRY_CAPACITY]) {
    snprintf(entry, KERNEL_ENTRY_CAPACITY, "repack<%s, %d, %d>", type_cuda_name(type),
             kernel->columns, kernel->units / 2);
    return repack_source;
}

const char *repack_pack_entry(char entry[KERNEL_ENTRY_CAPACITY]) {
    snprintf(entry, KERNEL_ENTRY_CAPACITY, "repack_pack");
    return repack_pack_source;
}
