/* The AVX2 kernels in single precision. */
#define REAL_BYTES 4
#define VECTOR_BYTES 32

#include "contract/cpu/kernels/arithmetic.h"

const arithmetic_kernels avx2_f32 = ARITHMETIC_KERNELS;
