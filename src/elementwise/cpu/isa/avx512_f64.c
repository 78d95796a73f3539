/* The AVX-512 kernels of a pass in double precision. */
#define REAL_BYTES 8
#define VECTOR_BYTES 64

#include "elementwise/cpu/kernels/all.h"

const pass_kernels avx512_pass_f64 = PASS_KERNELS;
