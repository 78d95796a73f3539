/* The portable kernels of a pass in double precision. */
#define REAL_BYTES 8
#define VECTOR_BYTES 16

#include "elementwise/cpu/kernels/all.h"

const pass_kernels portable_pass_f64 = PASS_KERNELS;
