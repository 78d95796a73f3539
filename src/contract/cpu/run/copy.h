/* Copying a block between any two layouts and types: packing, unpacking and permuting. */
#ifndef BRIM_CONTRACT_CPU_RUN_COPY_H
#define BRIM_CONTRACT_CPU_RUN_COPY_H

#include "contract/cpu/machine.h"

enum { ONE_PHASE = -1, COPY_LIST_LIMIT = 256 };

typedef struct copy_request {
    const instruction_set *isa;
    conversion types;
    /* SIDE_FROM or SIDE_TO allows a copy in two phases: one converts that side without reordering
     * it, and the other changes the layout. ONE_PHASE forbids that. */
    int converted_side;
    loop_nest shape; /* by rising stride on SIDE_TO, where all are positive */
} copy_request;

typedef enum copy_method { COPY_RUNS, COPY_TRANSPOSED, COPY_INTERLEAVED, COPY_UNITS } copy_method;

/* The offsets of the points of some axes. The last axis may be listed only in part. The list is
 * then used repeatedly, `shift` bytes further on each time, until `total` points are done. */
typedef struct repeating_list {
    int64_t count, total;
    int64_t shift[2];
    int64_t offset[2][COPY_LIST_LIMIT];
} repeating_list;

/* One phase of a copy, ready to run on any number of blocks. */
typedef struct copy_phase {
    const move_kernels *moves;
    conversion types;
    copy_method method;
    int64_t run; /* elements that are contiguous on both sides: they move as a unit */
    axis repeat; /* of runs, from each start */
    interleaving interleaved;
    repeating_list list;          /* where each run, unit or transpose starts */
    repeating_list rows, columns; /* of a transpose */
    loop_nest outer;
} copy_phase;

/* Fills in one phase, or two if the request allows, and counts them. Between two lies a dense array
 * of the block's elements, in the type of the side that is not converted. */
int copy_prepare(const copy_request *request, copy_phase *phases);

void copy_run(const copy_phase *self, const char *from, char *to, background_io *background);

/* Completes the background's writes, and queues those of another copy, which bypass the cache. The
 * first axis of `runs` counts contiguous bytes. `listed` has room for an entry for each run, and
 * `from` must stay as it is until they are written. */
void copy_in_background(const loop_nest *runs, const char *from, char *to, line_run *listed,
                        background_io *background);

/* The cycles of a copy when both sides are in L1. */
double copy_cycles(const copy_request *request, const blocking_weights *weights);

#endif
