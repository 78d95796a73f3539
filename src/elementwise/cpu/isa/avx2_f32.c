/* The AVX2 kernels of a pass in single precision. */
#define REAL_BYTES 4
#define VECTOR_BYTES 32

#include "elementwise/cpu/kernels/all.h"

const pass_kernels avx2_pass_f32 = PASS_KERNELS;
