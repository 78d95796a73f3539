/* The AVX2 kernels in double precision. */
#define REAL_BYTES 8
#define VECTOR_BYTES 32

#include "contract/cpu/kernels/arithmetic.h"

const arithmetic_kernels avx2_f64 = ARITHMETIC_KERNELS;
