/* The GETT kernel's argument. C and the kernel both read this file.
 *
 * The modes of each role are flattened into one index, and the kernel works as a GEMM does on tiles
 * of rows, columns and terms. An element's offset is a sum over the digits of those indices.
 * Offsets are in elements, and fit an int. */
#ifndef BRIM_CONTRACT_GPU_GETT_KERNEL_PARAMETERS_H
#define BRIM_CONTRACT_GPU_GETT_KERNEL_PARAMETERS_H

#include "contract/gpu/device/epilogue_parameters.h"
#include "contract/gpu/device/parameters.h"

enum {
    GETT_MAX_DIGITS = 48,
    GETT_COPIES_AT_ONCE = 4,
    GETT_K_STEP_TERMS = 16,
};

/* A warp's fragments of 16 x 8 sums, at most: what its registers hold. */
#define GETT_ROW_FRAGMENTS(is_complex) ((is_complex) ? 2 : 4)
#define GETT_COLUMN_FRAGMENTS(is_complex) ((is_complex) ? 4 : 5)

/* In shared memory, 4 terms of 16 rows or columns make a slice, and a step's slices make a panel. A
 * slice runs along the terms or along the lines, as its input does. Its size is the same for both,
 * so that the kernel's offsets are constants, and spreads a line's terms over the banks. */
#define GETT_K_GROUP_BYTES(element_size)                                                           \
    ((element_size) * ((element_size) == 4 ? 104 : (element_size) == 8 ? 84 : 76))
#define GETT_PANEL_BYTES(element_size) (GETT_K_STEP_TERMS / 4 * GETT_K_GROUP_BYTES(element_size))

typedef struct gett_digit {
    fast_divisor extent;
    int stride[3]; /* in A, B and D */
} gett_digit;

/* A with the rows, or B with the columns: both are called lines here. */
typedef struct gett_side {
    const char *data;
    digit_range index;
    unsigned lines, tile_lines;
    /* A tile's fragments are shared among the warps, and the first few get one more. */
    unsigned warp_shift, warp_mask, fragments_each, warps_with_more;

    /* A copy moves 2^vector_log elements along the lines or along the terms. A copying thread's
     * number has `early_term_bits` of its term, then `early_line_bits` of its first line, then the
     * term's other bits and the line's. */
    unsigned copy_bytes, line_vector_log, term_vector_log;
    unsigned early_term_bits, early_line_bits, term_bits;

    /* In shared memory, in bytes; the pitches are within a slice. There are two tables of the
     * lines' offsets, used in turn. */
    unsigned line_pitch, term_pitch, buffer, table, table_entries;
} gett_side;

typedef struct gett_parameters {
    epilogue_parameters output;
    gett_side side[2];
    digit_range term_index, batch_index;
    unsigned terms, terms_per_split;
    unsigned stages, stage_bytes;
    unsigned shifts_stores;

    /* A job is one tile of D, for one split of the sum. From the fastest, its number has the near
     * batch entries, the columns within a strip, the rows, the strips, the far batch entries and
     * the splits. */
    unsigned jobs;
    fast_divisor inner_batches, tiles, outer_batches, strip_tiles, strip_width, last_strip_width;
    unsigned last_strip;
    long long split_stride; /* bytes in D */

    gett_digit digits[GETT_MAX_DIGITS];
} gett_parameters;

#endif
