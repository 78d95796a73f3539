/* The portable kernels in single precision. */
#define REAL_BYTES 4
#define VECTOR_BYTES 16
#ifdef __aarch64__
#define TILE_VECTORS 4
#else
#define TILE_VECTORS 2
#endif

#include "contract/cpu/kernels/arithmetic.h"
#include "contract/cpu/kernels/moves.h"

const arithmetic_kernels portable_f32 = ARITHMETIC_KERNELS;
const move_kernels portable_moves = MOVE_KERNELS;
