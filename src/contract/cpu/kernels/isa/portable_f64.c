/* The portable kernels in double precision. */
#define REAL_BYTES 8
#define VECTOR_BYTES 16

#include "contract/cpu/kernels/arithmetic.h"

const arithmetic_kernels portable_f64 = ARITHMETIC_KERNELS;
