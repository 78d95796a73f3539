/* The variants that are ever compiled. No shape gets one of its own. */
#include "base/integer.h"
#include "contract/gpu/box.h"
#include "contract/gpu/strategies.h"
#include "tensor/type.h"

#include <stdio.h>

enum {
    HALF = 1 << BRIM_F16 | 1 << BRIM_BF16,
    REAL = 1 << BRIM_F32 | 1 << BRIM_F64,
    COMPLEX = 1 << BRIM_C64 | 1 << BRIM_C128,
};

const box_kernel box_kernels[] = {
    {BOX_LANES, HALF | REAL | COMPLEX, 1, 1, 4},
    {BOX_LANES, HALF | 1 << BRIM_F32, BOX_OUTPUTS_AT_ONCE, 1, 3},
    {BOX_LANES, 1 << BRIM_F64 | 1 << BRIM_C64, BOX_OUTPUTS_AT_ONCE, 1, 3},
    {BOX_LANES, 1 << BRIM_C128, BOX_OUTPUTS_AT_ONCE, 1, 2},
    {BOX_MMA, HALF | REAL | COMPLEX, 1, 1, 3},
    {BOX_MMA, REAL, 1, 3, 3},
    {BOX_MMA, HALF | REAL, 2, 2, 3},
    {BOX_MMA, HALF | REAL, 2, 4, 2},
    {BOX_MMA, COMPLEX, 1, 2, 2},
    {BOX_MMA, COMPLEX, 2, 2, 2},
    {BOX_FED, REAL, 1, 3, 1},
    {BOX_FED, HALF | COMPLEX, 2, 2, 1},
    {BOX_FED, REAL | COMPLEX, 2, 4, 1},
    {BOX_FED, REAL, 3, 3, 1},
    {BOX_FED, HALF | REAL, 4, 4, 1},
    {BOX_FED, REAL, 4, 5, 1},
    {BOX_FED, HALF, 4, 8, 1},
};

const int box_kernel_count = COUNT_OF(box_kernels);

const char *box_kernel_entry(const box_kernel *kernel, brim_type stored, int input_count,
                             char entry[KERNEL_ENTRY_CAPACITY]) {
    const char *type = type_cuda_name(stored);
    if (kernel->family == BOX_LANES)
        snprintf(entry, KERNEL_ENTRY_CAPACITY, "box_lanes<%s, %d, %d, %d>", type, input_count,
                 kernel->rows, kernel->blocks);
    else if (kernel->family == BOX_MMA)
        snprintf(entry, KERNEL_ENTRY_CAPACITY, "box_mma<%s, %d, %d, %d>", type, kernel->rows,
                 kernel->columns, kernel->blocks);
    else
        snprintf(entry, KERNEL_ENTRY_CAPACITY, "box_mma_fed<%s, %d, %d>", type, kernel->rows,
                 kernel->columns);
    return kernel->family == BOX_LANES ? box_lanes_source : box_mma_source;
}
