/* A pass with operands that live elsewhere. Its index space is cut into tiles, each such operand
 * has one dense slot on the device that computes, and each shape of tile is a pass of its own. The
 * link is far slower than a pass, so the tiles simply take turns. */
#ifndef BRIM_ELEMENTWISE_STAGED_SOLUTION_H
#define BRIM_ELEMENTWISE_STAGED_SOLUTION_H

#include "elementwise/modes.h"
#include "staging/transfer.h"

/* A *ragged* mode has a last tile that is short. Each doubles the number of shapes. */
enum { MOST_RAGGED_MODES = 3, MOST_SHAPES = 1 << MOST_RAGGED_MODES, SLOT_ALIGNMENT = 16 };

typedef struct byte_range {
    int64_t low, high;
} byte_range;

typedef struct staged_cut {
    int64_t parts;
    unsigned shape_bit;                       /* which its last part sets, or 0 */
    int64_t stride[ELEMENTWISE_MAX_OPERANDS]; /* from part to part at home, in bytes */
} staged_cut;

typedef struct staged_shape {
    elementwise_solution *compute; /* NULL if no tile has this shape */
    /* If summed modes are cut, tiles add to sums, and for a long sum those add to a total. */
    elementwise_solution *add_group, *epilogue;
    transfer *transfers; /* of each operand */
} staged_shape;

typedef struct staged_pass {
    elementwise_solution base;
    brim_device *device;
    int operand_count;
    brim_device *home[ELEMENTWISE_MAX_OPERANDS]; /* NULL unless the operand is staged */
    byte_range *reach;                           /* of each operand at home */
    /* Offsets in one block. An addend that is the result shares its slot. */
    size_t slot[ELEMENTWISE_MAX_OPERANDS], sums, total, block_bytes;
    int cut_count;
    staged_cut *cuts; /* innermost first; summed ones lead */
    int64_t terms;    /* the tiles that add to one part of the result */
    staged_shape shapes[MOST_SHAPES];
} staged_pass;

/* Finds widths whose block fits the limit, lays that out, and counts the terms. */
brim_status staged_pass_choose_widths(staged_pass *self, const elementwise_problem *p, size_t limit,
                                      int64_t *width);

brim_status staged_pass_run(const elementwise_solution *base,
                            const elementwise_arguments *arguments);

#endif
