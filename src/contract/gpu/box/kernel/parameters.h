/* The box kernels' argument. C and the kernels both read this file.
 *
 * A box has an extent in every mode, and so cuts a box out of each operand. Every address is a sum
 * over the digits of some index, so a block builds its own small tables from the digits here, and a
 * plan keeps nothing in device memory.
 *
 * An "edge" word packs an element's coordinates in the modes whose last box is ragged, each under a
 * guard bit. A box adds what makes the coordinates past the tensor's end carry into those bits.
 *
 * A "shifted" walk moves aligned 16-byte chunks although the operand's contiguous runs are not
 * aligned: each run lies in shared memory just as far past a multiple of 16 as in global memory.
 * The lowest field of its edge word is a position in the run, to which a ragged box adds what it
 * lacks. */
#ifndef BRIM_CONTRACT_GPU_BOX_KERNEL_PARAMETERS_H
#define BRIM_CONTRACT_GPU_BOX_KERNEL_PARAMETERS_H

#include "contract/gpu/device/epilogue_parameters.h"
#include "contract/gpu/device/parameters.h"

enum {
    BOX_MAX_DIGITS = 64,
    BOX_MAX_GRID_MODES = 24,
    BOX_MAX_JOBS = 64, /* of one block */
    BOX_JOB_BYTES = 64,
    BOX_COPIES_AT_ONCE = 4,   /* a walk's table has room for a multiple of this */
    BOX_MAX_ELEMENTS = 65535, /* of one operand in shared memory, padding included */
    BOX_MAX_THREADS = CONSUMER_THREADS,
    BOX_OUTPUTS_AT_ONCE = 4, /* for each thread */
    BOX_EDGE_BITS = 30,      /* the two above mark the rows and columns that pad a fragment */
};

/* One digit of an index under 2^16, and what a step in it adds. */
typedef struct box_digit {
    long long global; /* bytes */
    long long addend; /* bytes in C */
    unsigned shared;  /* elements; where it serves both inputs, B's are in the upper half */
    unsigned edge;
    unsigned extent, reciprocal; /* 2^32 / extent, rounded up */
} box_digit;

/* How a block visits one operand's box: each element is a thread's place plus an iteration's. */
typedef struct box_walk {
    digit_range thread_index, iteration_index;
    unsigned threads, iterations;
    /* Threads from `tail_threads` on stop after `short_iterations`. */
    unsigned tail_threads, short_iterations;
    unsigned edge_mask;
    unsigned run_mask, run_elements; /* 0 unless shifted */
    unsigned table;                  /* where the iterations' places are in shared memory */
} box_walk;

typedef struct box_input {
    const char *data;
    /* A shifted box that starts before this offset stays in the tensor with whole chunks. */
    long long inner_end;
    box_walk walk;
    unsigned copy_bytes; /* for each element of the walk; 0 to convert from `type` */
    int type;
    unsigned buffer, stage_bytes; /* stage_bytes is 0 for an input that is copied only once */
} box_input;

/* A mode with more than one box. */
typedef struct box_grid_mode {
    long long stride[4]; /* bytes from box to box, in A, B, C and D */
    fast_divisor count;
    unsigned last_edge[3]; /* what the last box adds, in A, B and D */
} box_grid_mode;

/* Threads each sum whole elements of D, or share a few. */
typedef struct box_elementwise_parameters {
    fast_divisor output_threads, run_threads;
    unsigned sum_threads, runs_at_once; /* sum_threads is run_threads * runs_at_once */
    unsigned run_length, run_stride[2]; /* the sum's first digit; strides in bytes */
    unsigned scratch;                   /* shared memory for joining threads' sums */
} box_elementwise_parameters;

/* Warps each multiply "units": a few fragments' worth of rows and columns, in one batch entry. */
typedef struct box_mma_parameters {
    digit_range row_index, column_index, batch_index;
    unsigned rows, columns, batches;
    fast_divisor row_units, column_units;
    unsigned units;
    unsigned row_table, column_table, batch_table;
    /* Where D's box is gathered before it is written, or 0 to store from registers. With staging,
     * the rows', columns' and batches' `global` counts bytes there. */
    unsigned staging;
    unsigned packed;          /* staging holds finished elements, for a shifted walk */
    unsigned paired_columns;  /* columns 2j and 2j + 1 are one aligned vector in D */
    unsigned paired_terms[2]; /* 16-bit terms 2k and 2k + 1 are one aligned word */
} box_mma_parameters;

typedef struct box_parameters {
    epilogue_parameters output;
    box_input input[2];
    box_walk output_walk;
    unsigned addend_table; /* C's offsets for output_walk's iterations; 0 if they are D's */

    /* The terms within a box; for lanes, without the first digit. */
    digit_range term_index;
    unsigned terms, term_table;

    /* A job is one box of D, for one split of the sum. Its steps go through the sum's boxes. */
    unsigned jobs_per_block, full_blocks, short_jobs; /* the blocks after the full ones do fewer */
    unsigned job_table;
    unsigned block_stride, job_stride; /* a block starts at its number times block_stride */
    fast_divisor output_boxes;
    unsigned steps, k_steps_per_split;
    long long split_stride; /* bytes in D */
    int output_grid_modes, grid_modes;
    unsigned stages;

    box_elementwise_parameters lanes;
    box_mma_parameters mma;
    box_grid_mode grid[BOX_MAX_GRID_MODES]; /* D's, then the summed ones */
    box_digit digits[BOX_MAX_DIGITS];
} box_parameters;

#endif
