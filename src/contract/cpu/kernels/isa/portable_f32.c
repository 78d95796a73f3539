/* The portable kernels in single precision. */
#define REAL_BYTES 4
#define VECTOR_BYTES 16

#include "contract/cpu/kernels/arithmetic.h"

const arithmetic_kernels portable_f32 = ARITHMETIC_KERNELS;
