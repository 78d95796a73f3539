/* The AVX2 kernels of a pass in double precision. */
#define REAL_BYTES 8
#define VECTOR_BYTES 32

#include "elementwise/cpu/kernels/all.h"

const pass_kernels avx2_pass_f64 = PASS_KERNELS;
