/* The portable kernels that copy. */
#define REAL_BYTES 4
#define VECTOR_BYTES 16

#include "contract/cpu/kernels/moves.h"

const move_kernels portable_moves = MOVE_KERNELS;
