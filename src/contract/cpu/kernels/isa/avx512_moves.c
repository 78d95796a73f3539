/* The AVX-512 kernels that copy. */
#define REAL_BYTES 4
#define VECTOR_BYTES 64

#include "contract/cpu/kernels/moves.h"

const move_kernels avx512_moves = MOVE_KERNELS;
