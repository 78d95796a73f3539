/* The tile scheduler's part of a kernel's argument. The host and the kernels both read this.
 *
 * A *side* is 0 for A and the rows of D, and 1 for B and the columns. A *line* is a row or a
 * column. A *job* is one tile of D, summed over one split (see split_k.h). A *strip* is a few
 * columns of tiles, whose jobs run together so that they share inputs in L2. */
#ifndef BRIM_CONTRACT_GPU_DEVICE_SCHEDULER_PARAMETERS_H
#define BRIM_CONTRACT_GPU_DEVICE_SCHEDULER_PARAMETERS_H

#include "contract/gpu/device/parameters.h"

/* From its fastest digit, a job's number has: the inner batch entry, the tile's column within its
 * strip, its row, the strip, the outer batch entry, and the split. A kernel may count lines and
 * terms in units of its own. */
typedef struct scheduler_parameters {
    unsigned jobs;
    unsigned lines[2], tile_lines[2];
    unsigned terms, terms_per_split;
    fast_divisor inner_batches, tiles, outer_batches, strip_tiles, strip_width, last_strip_width;
    unsigned last_strip;
    long long split_stride; /* bytes from one split's partial sums to the next */
} scheduler_parameters;

#endif
