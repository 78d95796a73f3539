/* The AVX-512 kernels in double precision. */
#define REAL_BYTES 8
#define VECTOR_BYTES 64

#include "contract/cpu/kernels/arithmetic.h"

const arithmetic_kernels avx512_f64 = ARITHMETIC_KERNELS;
