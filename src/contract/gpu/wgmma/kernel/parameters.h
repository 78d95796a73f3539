/* The wgmma kernel's argument. The host and the kernel both read this; wgmma.h defines the words.
 * Arrays of two are for the two sides. */
#ifndef BRIM_CONTRACT_GPU_WGMMA_KERNEL_PARAMETERS_H
#define BRIM_CONTRACT_GPU_WGMMA_KERNEL_PARAMETERS_H

#include "contract/gpu/device/epilogue_parameters.h"
#include "contract/gpu/device/scheduler_parameters.h"

enum {
    WGMMA_MAX_DIGITS = 24,
    WGMMA_GROUP_ROWS = 64, /* of one consumer warpgroup */
    WGMMA_MAX_ROWS = 128,
    WGMMA_MAX_COLUMNS = 256,
    WGMMA_MAX_PANELS = 32,    /* of both sides: a lane of the loader copies each */
    WGMMA_PRODUCT_BYTES = 32, /* of one line's terms, in one instruction */
    WGMMA_MAX_STEP_PRODUCTS = 4,
    WGMMA_OFFSET_BYTES = 16, /* the unit of offsets in the inputs */
    WGMMA_STORE_THREADS = PRODUCER_THREADS - 32,
    WGMMA_SWIZZLE_PERIOD = 1024, /* in bytes; the stages are aligned to it */
    WGMMA_BUFFER_RING = 1,
    WGMMA_JOB_RING = 2,
    /* The headers of three rings, and then two tables of offsets in D: see store.cuh. */
    WGMMA_TABLES_AT = 3 * RING_MAX_STAGES * RING_STAGE_BYTES,
    WGMMA_TABLE_BYTES = 8 * (WGMMA_MAX_ROWS + WGMMA_MAX_COLUMNS + 2),
    WGMMA_HEADER_BYTES = WGMMA_TABLES_AT + 2 * WGMMA_TABLE_BYTES,
};

/* The pieces that a store thread has registers for. */
#define WGMMA_PIECES_AT_ONCE(piece_bytes, are_sums)                                                \
    (((piece_bytes) > 4 ? 4 : 8) / ((are_sums) ? 2 : 1))

typedef struct wgmma_digit {
    fast_divisor extent;
    unsigned input_stride[2]; /* in units of WGMMA_OFFSET_BYTES; 0 in a lead */
    long long output_stride;  /* in bytes; C is laid out as D */
} wgmma_digit;

typedef struct wgmma_lines {
    digit_range lead, outer;
    unsigned lead_extent, panel_lines;
    fast_divisor lead_panels; /* the fastest digit of a panel's number; `outer` has the rest */
    fast_divisor panel_slots;
} wgmma_lines;

typedef struct wgmma_indices {
    wgmma_lines lines[2];
    digit_range outer_terms, batch;
    fast_divisor lead_k_steps; /* the fastest digit of a k step's number */
    /* A job has up to `entries` values of the mode `entry`, which come in `entry_groups` groups. */
    unsigned entries;
    fast_divisor entry_groups;
    wgmma_digit entry;
    wgmma_digit digits[WGMMA_MAX_DIGITS];
} wgmma_indices;

typedef struct wgmma_input {
    unsigned long long descriptor; /* for an address of 0 */
    unsigned along_lines;
    unsigned at;                      /* in a stage */
    unsigned panel_bytes, copy_bytes; /* the room that a panel takes, and what fills it */
    unsigned product_stride;          /* bytes from one instruction's terms to the next's */
} wgmma_input;

typedef struct wgmma_main_loop_parameters {
    wgmma_input input[2];
    unsigned stages, stage_bytes;
    unsigned step_terms, step_products;
} wgmma_main_loop_parameters;

/* The output buffers follow the stages. */
typedef struct wgmma_buffer_parameters {
    unsigned at, count, bytes_each;
    unsigned holds_sums; /* in f32, or else finished elements of D */
    unsigned row_pitch, entry_pitch;
} wgmma_buffer_parameters;

/* From its fastest digit, a store thread's number has its entry, its first piece along
 * `fast_side`, and its first along the other. */
typedef struct wgmma_store_parameters {
    unsigned width;               /* the columns in a piece */
    unsigned shifted, transposed; /* see store_shifted.cuh and store_transposed.cuh */
    unsigned fast_side, held_side;
    fast_divisor entries, fast_pieces;
    unsigned slow_pieces;
} wgmma_store_parameters;

/* The scheduler counts lines in panels, terms in k steps, and batch entries in groups. */
typedef struct wgmma_parameters {
    epilogue_parameters epilogue;
    wgmma_store_parameters store;
    wgmma_buffer_parameters buffer;
    wgmma_main_loop_parameters main_loop;
    scheduler_parameters scheduler;
    unsigned *job_counter; /* see device/job_queue.cuh */
    wgmma_indices indices;
} wgmma_parameters;

/* Each map is a CUtensorMap. It holds its input's address, so every run makes its own. */
typedef struct __attribute__((aligned(64))) wgmma_argument {
    unsigned long long maps[2][16];
    wgmma_parameters rest;
} wgmma_argument;

#endif
