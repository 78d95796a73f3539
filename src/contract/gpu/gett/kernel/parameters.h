/* The GETT kernel's argument. The host and the kernel both read this; gett.h defines the words.
 * Offsets in the tensors are in elements, and fit an int. Arrays of two are for the two sides. */
#ifndef BRIM_CONTRACT_GPU_GETT_KERNEL_PARAMETERS_H
#define BRIM_CONTRACT_GPU_GETT_KERNEL_PARAMETERS_H

#include "contract/gpu/device/epilogue_parameters.h"
#include "contract/gpu/device/scheduler_parameters.h"

enum {
    GETT_MAX_DIGITS = 48,
    GETT_MAX_SEGMENTS = 8,
    GETT_COPIES_AT_ONCE = 4,
    GETT_K_STEP_TERMS = 16,
    GETT_PANEL_LINES = 16,
    /* Two tables of so many terms' offsets in each input follow the ring's headers. */
    GETT_TABLE_TERMS = 128,
    GETT_TERM_TABLES = RING_MAX_STAGES * RING_STAGE_BYTES,
};

/* The most fragments of 16 x 8 sums that a warp's registers hold. */
#define GETT_ROW_FRAGMENTS(is_complex) ((is_complex) ? 2 : 4)
#define GETT_COLUMN_FRAGMENTS(is_complex) ((is_complex) ? 4 : 5)

/* The doubles that hold those. */
#define GETT_WARP_SUMS(is_complex)                                                                 \
    (((is_complex) ? 256 : 128) * GETT_ROW_FRAGMENTS(is_complex) *                                 \
     GETT_COLUMN_FRAGMENTS(is_complex))

/* In shared memory, 4 terms of 16 lines make a *k group*, and the k groups of one k step make a
 * *panel*. A k group is contiguous along the terms or along the lines, as its input is. Its size is
 * the same either way, so the kernel's offsets are constants, and is padded against bank conflicts.
 */
#define GETT_K_GROUP_BYTES(element_size)                                                           \
    ((element_size) * ((element_size) == 4 ? 104 : (element_size) == 8 ? 84 : 76))
#define GETT_PANEL_BYTES(element_size) (GETT_K_STEP_TERMS / 4 * GETT_K_GROUP_BYTES(element_size))

typedef struct gett_digit {
    fast_divisor extent;
    int stride[3]; /* in A, B and D; C is laid out as D */
} gett_digit;

/* The flat index of each role. */
typedef struct gett_ranges {
    digit_range line[2], term, batch;
} gett_ranges;

typedef struct gett_indices {
    gett_ranges ranges;
    gett_digit digits[GETT_MAX_DIGITS];
} gett_indices;

/* How the consumer warps divide a tile's fragments along one side. It has 2^count_log of them, and
 * a warp's number along it starts at bit `shift` of its own. */
typedef struct gett_warp_layout {
    unsigned shift, count_log;
} gett_warp_layout;

typedef struct gett_input {
    const char *data;
    unsigned through_l1; /* even if a copy has 16 bytes */
    /* A copy moves 2^line_vector_log lines or 2^term_vector_log terms. */
    unsigned copy_bytes, line_vector_log, term_vector_log;
    /* From its lowest bit, a producer's thread number has `early_term_bits` of its term,
     * `early_line_bits` of its first line, the rest of the term's `term_bits`, and the rest of the
     * line. */
    unsigned early_term_bits, early_line_bits, term_bits;
    unsigned line_pitch, term_pitch; /* bytes within a k group */
    /* Byte offsets in shared memory: of the first stage's panels, and of two tables of the lines'
     * offsets, which jobs use in turn. */
    unsigned buffer, table, table_entries;
} gett_input;

typedef struct gett_main_loop_parameters {
    gett_input input[2];
    unsigned stages, stage_bytes;
    unsigned conjugate_b, prefetches;
} gett_main_loop_parameters;

typedef struct gett_store_parameters {
    unsigned aligns_to_sectors; /* see store_column() */
} gett_store_parameters;

/* The jobs from `first_job` on are the tail: see scheduler.cuh. Its pieces are numbered by their
 * job, and then by their place in it. The first `heads` have `head_terms` each. */
typedef struct gett_tail_parameters {
    unsigned first_job, end; /* the second is first_job plus the pieces */
    fast_divisor jobs;
    unsigned heads, head_terms, pieces_per_job;
    /* For each consumer warp: its sums of each piece, and its finished pieces of each job. */
    double *sums;
    unsigned *finished;
} gett_tail_parameters;

typedef struct gett_parameters {
    epilogue_parameters epilogue;
    gett_store_parameters store;
    gett_warp_layout warps[2];
    gett_main_loop_parameters main_loop;
    scheduler_parameters scheduler;
    unsigned rotation; /* see scheduler.cuh; it is under the number of blocks */
    gett_tail_parameters tail;
    gett_indices indices;
} gett_parameters;

/* One of several products that share their rows and columns. Its digits are among the whole's. */
typedef struct gett_segment {
    gett_main_loop_parameters main_loop;
    gett_ranges ranges;
    unsigned terms;
    double rescale; /* multiplies the sums of the segments before it */
} gett_segment;

/* Of `whole`, the main loop is not used, and a job has no terms of its own. */
typedef struct gett_sum_parameters {
    gett_parameters whole;
    int segment_count;
    gett_segment segments[GETT_MAX_SEGMENTS];
} gett_sum_parameters;

#endif
