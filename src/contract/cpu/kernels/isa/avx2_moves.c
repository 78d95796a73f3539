/* The AVX2 kernels that copy. */
#define REAL_BYTES 4
#define VECTOR_BYTES 32

#include "contract/cpu/kernels/moves.h"

const move_kernels avx2_moves = MOVE_KERNELS;
