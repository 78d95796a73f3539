/* The portable kernels in double precision. */
#define REAL_BYTES 8
#define VECTOR_BYTES 16
#ifdef __aarch64__
#define TILE_VECTORS 4
#else
#define TILE_VECTORS 2
#endif

#include "contract/cpu/kernels/arithmetic.h"

const arithmetic_kernels portable_f64 = ARITHMETIC_KERNELS;
