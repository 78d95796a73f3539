/* The box kernels' argument. The host and the kernels both read this; box.h defines the words.
 *
 * Every address is a sum over the digits of some index. Each block builds small tables of addresses
 * in shared memory from the digits here, so a plan keeps nothing in device memory. A field named
 * `table` or `buffer` is a byte offset in shared memory.
 *
 * An *edge word* tests an element against the tensor's bounds with one addition. For each mode
 * whose last box is ragged, it has the element's coordinate under a guard bit. The last box adds
 * just enough that the coordinates past the tensor's end carry into that bit.
 *
 * In a shifted thread map, the lowest field of the edge word is instead a position in the run, and
 * a ragged box adds the number of elements that its runs lack. */
#ifndef BRIM_CONTRACT_GPU_BOX_KERNEL_PARAMETERS_H
#define BRIM_CONTRACT_GPU_BOX_KERNEL_PARAMETERS_H

#include "contract/gpu/device/epilogue_parameters.h"
#include "contract/gpu/device/parameters.h"

enum {
    BOX_MAX_DIGITS = 64,
    BOX_MAX_GRID_MODES = 24,
    BOX_MAX_JOBS = 64, /* of one block */
    BOX_JOB_BYTES = 64,
    BOX_COPIES_AT_ONCE = 4,   /* an input's table is padded to a multiple of this */
    BOX_MAX_ELEMENTS = 65535, /* of one operand in shared memory, padding included */
    BOX_MAX_THREADS = CONSUMER_THREADS,
    BOX_OUTPUTS_AT_ONCE = 4, /* for each thread */
    BOX_EDGE_BITS = 30,      /* bits 30 and 31 mark the rows and columns that pad a fragment */
};

/* One digit of an index under 2^16, with its strides. */
typedef struct box_digit {
    long long global; /* bytes */
    long long addend; /* bytes in C */
    unsigned shared;  /* elements; where it serves both inputs, B's are in the upper half */
    unsigned edge;
    unsigned extent, reciprocal; /* 2^32 / extent, rounded up */
} box_digit;

/* An element's position is its thread's, which is in registers, plus its iteration's. */
typedef struct box_thread_map {
    digit_range thread_index, iteration_index;
    unsigned threads, iterations;
    /* Threads from `tail_threads` on stop after `short_iterations`. */
    unsigned tail_threads, short_iterations;
    unsigned edge_mask;              /* the guard bits */
    unsigned run_mask, run_elements; /* run_mask is 0 unless the map is shifted */
    unsigned table;                  /* of the iterations' positions */
} box_thread_map;

/* A mode with more than one box. */
typedef struct box_grid_mode {
    long long stride[4]; /* bytes from box to box, in A, B, C and D */
    fast_divisor count;
    unsigned last_edge[3]; /* what the last box adds to the edge words of A, B and D */
} box_grid_mode;

typedef struct box_scheduler_parameters {
    /* The first `full_blocks` blocks do `jobs_per_block` jobs, and the rest do `short_jobs`. */
    unsigned jobs_per_block, full_blocks, short_jobs;
    unsigned block_stride, job_stride; /* job j of block b is b * block_stride + j * job_stride */
    unsigned job_table;
    fast_divisor output_boxes;
    unsigned k_steps, k_steps_per_split;
    long long split_stride; /* bytes from one split's partial sums to the next */
    int output_grid_modes, grid_modes;
    box_grid_mode grid[BOX_MAX_GRID_MODES]; /* D's, then the summed ones */
} box_scheduler_parameters;

typedef struct box_input {
    const char *data;
    /* A shifted box that starts before this offset can read whole chunks within the tensor. */
    long long whole_chunks_end;
    box_thread_map map;
    unsigned prefetches; /* whole cache lines */
    unsigned copy_bytes; /* of each copy; 0 to convert single elements from `type` */
    int type;
    unsigned buffer, stage_bytes; /* stage_bytes is 0 for an input that is loaded only once */
} box_input;

/* If D's box has fewer elements than the block has threads, `sum_threads` of them share each sum:
 * `inner_threads` along the box's first summed mode, times `outer_threads` along the others. */
typedef struct box_elementwise_parameters {
    fast_divisor output_threads, inner_threads;
    unsigned sum_threads, outer_threads;
    unsigned inner_terms, inner_stride[2]; /* bytes in the boxes of A and B */
    unsigned join_buffer;                  /* where those threads add up their sums */
} box_elementwise_parameters;

typedef struct box_main_loop_parameters {
    box_input input[2];
    unsigned stages;
    /* The terms of one k step. The elementwise kernel leaves the first summed mode out of these. */
    digit_range term_index;
    unsigned terms, term_table;
    unsigned conjugate_b;
    unsigned paired_terms[2]; /* an input's 16-bit terms 2k and 2k + 1 are one aligned word */
    box_elementwise_parameters elementwise;
} box_main_loop_parameters;

/* How the mma kernels divide D's box into warp tiles. The main loop and the store both need it. */
typedef struct box_warp_tiles {
    digit_range row_index, column_index, batch_index;
    unsigned rows, columns, batches;
    fast_divisor along_rows, along_columns;
    unsigned count;
    unsigned row_table, column_table, batch_table;
    unsigned paired_columns; /* columns 2j and 2j + 1 are one aligned vector in D */
} box_warp_tiles;

typedef struct box_store_parameters {
    box_thread_map map;    /* over D's box */
    unsigned addend_table; /* the offsets in C of the map's iterations; 0 if they are D's */
    /* Where an mma kernel collects D's box, or 0 for direct stores. If it is set, the `global`
     * strides of the warp tiles' digits count bytes in this buffer. */
    unsigned output_buffer;
    unsigned packed; /* the buffer holds rounded results, and the map is shifted */
} box_store_parameters;

typedef struct box_parameters {
    epilogue_parameters epilogue;
    box_store_parameters store;
    box_warp_tiles warp_tiles;
    box_main_loop_parameters main_loop;
    box_scheduler_parameters scheduler;
    box_digit digits[BOX_MAX_DIGITS];
} box_parameters;

#endif
