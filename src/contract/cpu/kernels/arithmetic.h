/* Every arithmetic kernel. The including file defines REAL_BYTES and VECTOR_BYTES. */
#ifndef BRIM_CONTRACT_CPU_KERNELS_ARITHMETIC_H
#define BRIM_CONTRACT_CPU_KERNELS_ARITHMETIC_H

#include "contract/cpu/kernels/outer.h"
#include "contract/cpu/kernels/products.h"
#include "contract/cpu/kernels/tiny.h"

#define ARITHMETIC_KERNELS                                                                         \
    {                                                                                              \
        TILE_VECTORS, outer_kernel, elementwise_kernel, dot_kernel, tiny_kernel, add_kernel,       \
            carry_kernel                                                                           \
    }

#endif
