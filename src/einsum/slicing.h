/* Cutting labels into equal parts until a tree's intermediates fit a limit. The whole tree then
 * runs once for each combination of parts. */
#ifndef BRIM_EINSUM_SLICING_H
#define BRIM_EINSUM_SLICING_H

#include "contract/long_sum.h"
#include "einsum/tree.h"

/* Each cut at least doubles the count of slices, so this bounds the count of cuts too. */
enum { SLICING_MAX_CUTS = 40 };

typedef struct cut {
    int label;
    int input, mode;      /* where the caller first has it */
    int64_t parts, width; /* their product is the label's extent */
} cut;

typedef struct slicing {
    int cut_count;
    cut cuts[SLICING_MAX_CUTS]; /* of summed labels first */
    int64_t slices;
    /* How many slices add to each block of the output. With more than one, the block is summed in
     * an intermediate, so that it is still rounded once. */
    int64_t terms;
    double peak_bytes;
} slicing;

/* Leaves the tree following `order`, with the extents of one slice. A limit of 0 is none. */
brim_status slicing_choose(tree *nodes, const int *order, int element_size, size_t limit,
                           slicing *out);

/* What intermediates aim to take of a limit. The rest is for the steps' tiles and scratch, unless
 * it would be too little to serve for them. */
static inline size_t slicing_share(size_t limit) {
    return limit < 2048 ? limit : limit - limit / 4;
}

/* The extent of a label within one slice. */
int64_t slicing_width(const slicing *self, const graph *network, int label);

#endif
