/* The AVX-512 kernels in single precision. */
#define REAL_BYTES 4
#define VECTOR_BYTES 64

#include "contract/cpu/kernels/arithmetic.h"

const arithmetic_kernels avx512_f32 = ARITHMETIC_KERNELS;
