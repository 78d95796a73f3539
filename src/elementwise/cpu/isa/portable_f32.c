/* The portable kernels of a pass in single precision. */
#define REAL_BYTES 4
#define VECTOR_BYTES 16

#include "elementwise/cpu/kernels/all.h"

const pass_kernels portable_pass_f32 = PASS_KERNELS;
