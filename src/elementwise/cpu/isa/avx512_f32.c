/* The AVX-512 kernels of a pass in single precision. */
#define REAL_BYTES 4
#define VECTOR_BYTES 64

#include "elementwise/cpu/kernels/all.h"

const pass_kernels avx512_pass_f32 = PASS_KERNELS;
