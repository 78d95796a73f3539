/* The box kernels that are ever compiled. A shape gets one of its own only by specializing. */
#include "base/integer.h"
#include "contract/gpu/box/box.h"
#include "tensor/type.h"

#include <stdio.h>

extern const char box_elementwise_source[], box_mma_source[]; /* see build.cmake */

/* Sets of stored types. */
enum {
    HALF = 1 << BRIM_F16 | 1 << BRIM_BF16,
    F32 = 1 << BRIM_F32,
    F64 = 1 << BRIM_F64,
    C64 = 1 << BRIM_C64,
    C128 = 1 << BRIM_C128,
    REAL = F32 | F64,
    COMPLEX = C64 | C128,
};

const box_kernel box_kernels[] = {
    {.kind = BOX_ELEMENTWISE, .types = HALF | REAL | COMPLEX, .rows = 1, .columns = 1, .blocks = 4},
    {.kind = BOX_ELEMENTWISE,
     .types = HALF | F32,
     .rows = BOX_OUTPUTS_AT_ONCE,
     .columns = 1,
     .blocks = 3},
    {.kind = BOX_ELEMENTWISE,
     .types = F64 | C64,
     .rows = BOX_OUTPUTS_AT_ONCE,
     .columns = 1,
     .blocks = 3},
    {.kind = BOX_ELEMENTWISE,
     .types = C128,
     .rows = BOX_OUTPUTS_AT_ONCE,
     .columns = 1,
     .blocks = 2},
    {.kind = BOX_MMA, .types = HALF | REAL | COMPLEX, .rows = 1, .columns = 1, .blocks = 3},
    {.kind = BOX_MMA, .types = REAL, .rows = 1, .columns = 3, .blocks = 3},
    {.kind = BOX_MMA, .types = HALF | REAL, .rows = 2, .columns = 2, .blocks = 3},
    {.kind = BOX_MMA, .types = HALF | REAL, .rows = 2, .columns = 4, .blocks = 2},
    {.kind = BOX_MMA, .types = COMPLEX, .rows = 1, .columns = 2, .blocks = 2},
    {.kind = BOX_MMA, .types = COMPLEX, .rows = 2, .columns = 2, .blocks = 2},
    {.kind = BOX_MMA_WS, .types = REAL, .rows = 1, .columns = 3, .blocks = 1},
    {.kind = BOX_MMA_WS, .types = HALF | COMPLEX, .rows = 2, .columns = 2, .blocks = 1},
    {.kind = BOX_MMA_WS, .types = REAL | COMPLEX, .rows = 2, .columns = 4, .blocks = 1},
    {.kind = BOX_MMA_WS, .types = REAL, .rows = 3, .columns = 3, .blocks = 1},
    {.kind = BOX_MMA_WS, .types = HALF | REAL, .rows = 4, .columns = 4, .blocks = 1},
    {.kind = BOX_MMA_WS, .types = REAL, .rows = 4, .columns = 5, .blocks = 1},
    {.kind = BOX_MMA_WS, .types = HALF, .rows = 4, .columns = 8, .blocks = 1},
};

const int box_kernel_count = COUNT_OF(box_kernels);

const char *box_kernel_entry(const box_kernel *kernel, brim_type stored, int input_count,
                             char entry[KERNEL_ENTRY_CAPACITY]) {
    const char *type = type_cuda_name(stored);
    if (kernel->kind == BOX_ELEMENTWISE)
        snprintf(entry, KERNEL_ENTRY_CAPACITY, "box_elementwise<%s, %d, %d, %d>", type, input_count,
                 kernel->rows, kernel->blocks);
    else if (kernel->kind == BOX_MMA)
        snprintf(entry, KERNEL_ENTRY_CAPACITY, "box_mma<%s, %d, %d, %d>", type, kernel->rows,
                 kernel->columns, kernel->blocks);
    else
        snprintf(entry, KERNEL_ENTRY_CAPACITY, "box_mma_ws<%s, %d, %d>", type, kernel->rows,
                 kernel->columns);
    return kernel->kind == BOX_ELEMENTWISE ? box_elementwise_source : box_mma_source;
}
