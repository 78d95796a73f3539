/* The repack kernels' argument. The host and the kernels both read this; repack.h defines the
 * words. Arrays of two are for the inputs, and arrays of three also have D.
 *
 * A field named `table` or `at` is a byte offset in shared memory. An *edge word* has a bit for
 * each mode. A box sets those in which it is the last, and an element those in which it would then
 * repeat an element of the box before. So the element counts only if the two words share no bit. */
#ifndef BRIM_CONTRACT_GPU_REPACK_KERNEL_PARAMETERS_H
#define BRIM_CONTRACT_GPU_REPACK_KERNEL_PARAMETERS_H

#include "contract/gpu/device/epilogue_parameters.h"
#include "contract/gpu/device/parameters.h"

enum {
    REPACK_D = 2,
    REPACK_MAX_MODES = 24,
    REPACK_PADDING_BIT = 30, /* of an edge word: every box sets it, and so do the empty slots */
    REPACK_FRAGMENT = 16,    /* lines, and terms */
    REPACK_SLOT_BYTES = 2 * REPACK_FRAGMENT, /* in one group */
    REPACK_UNIT_ROWS = 64,
    REPACK_CHUNK = 16,
    REPACK_MAX_UNITS = 8,
    REPACK_IMAGE_RING = 1,
    REPACK_BUFFER_RING = 2, /* of repacked boxes of B */
    REPACK_JOB_RING = 3,
    REPACK_HEADER_BYTES = 4 * RING_MAX_STAGES * RING_STAGE_BYTES,
    /* A warp's direct stores pass through 16 x 16 sums in shared memory, with padded rows. */
    REPACK_DIRECT_PITCH = 4 * (REPACK_FRAGMENT + 2),
    REPACK_DIRECT_BYTES = REPACK_FRAGMENT * REPACK_DIRECT_PITCH,
    REPACK_PACK_THREADS = 256,
    REPACK_PACK_GROUPS = 4, /* that one warp packs at a time */
};

/* The pack kernel's tables are of the terms, of their edge words, and then of the lines. */
#define REPACK_PACK_TABLE(number, groups) ((number)*4 * REPACK_FRAGMENT * (groups))

typedef struct repack_mode {
    fast_divisor tile, boxes;
    unsigned overlap; /* by which the last box is moved back, so that it is whole */
    unsigned is_summed;
    /* The mode's place value in the number of a box of D, or else in that of a k step. */
    fast_divisor place;
    fast_divisor packed_place[2]; /* in the number of a packed box; 0 if the input lacks it */
    unsigned global[3];           /* strides, in elements */
    unsigned shared[3];           /* those of a raw box and of the image, in bytes */
} repack_mode;

/* Some of a box's modes as one flat index, fastest first. */
typedef struct repack_index {
    unsigned values, count;
    unsigned char modes[REPACK_MAX_MODES];
} repack_index;

/* How a raw box or the image moves: as runs, in aligned chunks. */
typedef struct repack_runs {
    repack_index index;
    unsigned bytes;
    unsigned alignment;  /* of a run's first chunk in global memory, so that warps fill sectors */
    fast_divisor chunks; /* that cover a run from there */
    unsigned table;
    unsigned are_bulk; /* each is one bulk copy, in place of its chunks */
} repack_runs;

typedef struct repack_input {
    const char *data;
    char *packed;                    /* null if the main kernel reads `data` */
    unsigned box_bytes, group_bytes; /* once it is packed */
    unsigned packed_boxes, packing_blocks;
    unsigned safe_origins; /* a box that starts before this element ends well within the tensor */
    repack_runs runs;
    unsigned at, stage_bytes;                    /* stage_bytes is 0 for a B that is held */
    unsigned line_table, term_table, edge_table; /* the last is of the terms */
} repack_input;

typedef struct repack_output {
    unsigned images; /* 0 for direct stores */
    unsigned at, image_bytes;
    unsigned is_aligned; /* every run is made of whole chunks */
    unsigned is_paired;  /* columns 2j and 2j + 1 are one aligned word of the image */
    unsigned along_rows; /* direct stores put neighbouring lanes on neighbouring rows */
    repack_runs runs;
    unsigned line_table[2], edge_table[2];
    long long split_stride; /* bytes from one split's partial sums to the next */
} repack_output;

typedef struct repack_unit {
    unsigned warps; /* that have rows; 0 past the last unit */
    unsigned first_slot;
    unsigned b_offset; /* of its entry's columns in a packed box, in units of 16 bytes */
} repack_unit;

typedef struct repack_parameters {
    epilogue_parameters epilogue;
    repack_input input[2];
    repack_output output;
    unsigned jobs, k_steps, k_steps_per_split;
    unsigned *job_counter; /* see device/job_queue.cuh */
    fast_divisor output_boxes;
    unsigned stages, holds_b, prefetches;
    unsigned loader_threads, repacker_warps; /* the other producers store */
    fast_divisor slots[2];                   /* of one entry */
    repack_unit units[REPACK_MAX_UNITS];
    unsigned groups;
    unsigned ragged_terms; /* the edge word of the summed modes that overlap */
    unsigned repacked_at;  /* one or two boxes of a raw B, as wgmma reads them */
    repack_index lines[2], terms, entries;
    repack_mode modes[REPACK_MAX_MODES + 1]; /* those past the problem's have one box */
} repack_parameters;

#endif
