/* What the two forms of the outer-product kernel share. */
#ifndef BRIM_CONTRACT_CPU_KERNELS_TILE_H
#define BRIM_CONTRACT_CPU_KERNELS_TILE_H

#include "contract/cpu/kernels/vector.h"

/* The tile's height, for 32 vector registers or for 16. */
#if VECTOR_BYTES == 64 || defined(__aarch64__)
#define TILE_VECTORS 4
#else
#define TILE_VECTORS 2
#endif

/* Writing a tile takes as long as this many terms. */
enum { TERMS_OF_WRITING = 4 };

/* Stops the compiler from splitting a pointer into its terms, which would take two registers. */
SPECIALIZED const char *opaque(const char *pointer) {
    __asm__("" : "+r"(pointer));
    return pointer;
}

/* Where a tile's rows lie within a term of A, and where its columns start in B. */
typedef struct tile_inputs {
    int64_t row[TILE_VECTORS];
    int lanes[TILE_VECTORS]; /* only for a scattered panel */
    const char *b[TILE_COLUMNS];
} tile_inputs;

SPECIALIZED void add_term(vector sums[][TILE_VECTORS], const tile_inputs *from, const char *a,
                          int64_t in_b, int height, int width, bool scattered) {
    vector left[TILE_VECTORS];
    UNROLLED for (int i = 0; i < height; i++) {
        left[i] = scattered ? load_part(a + from->row[i], from->lanes[i]) : load(a + from->row[i]);
    }
    UNROLLED for (int j = 0; j < width; j++) {
        vector right = splat(*(const real *)(from->b[j] + in_b));
        UNROLLED for (int i = 0; i < height; i++) {
            sums[j][i] = multiply_add(sums[j][i], left[i], right);
        }
    }
}

/* The compiler would otherwise step a pointer for each column. */
SPECIALIZED void step_to_next_term(const char **a, int64_t a_stride, int64_t *in_b,
                                   int64_t b_stride) {
    const char *next_a = *a + a_stride;
    int64_t next_b = *in_b + b_stride;
    __asm__("" : "+r"(next_a), "+r"(next_b));
    *a = next_a;
    *in_b = next_b;
}

#endif
