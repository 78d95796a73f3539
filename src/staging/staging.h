/* *Staging* computes a problem whose operands are not all on the device that computes. An operand's
 * *home* is the device that holds it. Tiles stream through slots on the computing device, and each
 * shape of tile is planned again as a problem of its own. A small contraction is one tile. */
#ifndef BRIM_STAGING_STAGING_H
#define BRIM_STAGING_STAGING_H

#include "contract/accumulator.h"
#include "staging/tiling.h"
#include "staging/transfer.h"

/* Bit R of a shape's number is set where the ragged mode of role R is at its last, short tile. */
typedef struct tile_shape {
    planned compute;
    accumulator sums;                   /* unused if a tile of D holds its own sums */
    transfer *transfers[OPERAND_COUNT]; /* see staging_transfer() */
} tile_shape;

typedef struct staging {
    brim_device *device;
    planner *planner;                 /* while it is being made */
    brim_device *home[OPERAND_COUNT]; /* NULL unless the operand is staged */
    problem p;                        /* canonical */
    int64_t shift[OPERAND_COUNT];     /* from problem_normalize() */
    bool addend_shares_slots;
    slot_order order;
    tiling tiling;
    unsigned ragged_roles[OPERAND_COUNT]; /* the bits of a shape that change the operand's tile */
    tile_shape shapes[TILING_MAX_SHAPES];
    size_t peak_bytes; /* of the slots and the largest scratch */
} staging;

/* `home` has each operand's device, or NULL for one that is not read. The request's limit on
 * scratch covers the slots too. It compiles nothing. */
brim_status staging_create(const planning *request, brim_device *const home[OPERAND_COUNT],
                           const problem *p, staging **out);
brim_status staging_prepare(staging *self);

/* The stream is on the GPU that computes, whose context is current, or else on an operand's. It
 * returns when D is complete. `committed` is for budget_commit(). */
brim_status staging_run(const staging *plan, const run_arguments *arguments, bool *committed);

/* An estimate of its host memory. */
size_t staging_host_bytes(const staging *self);

/* Appends whole lines. */
void staging_describe(const staging *self, text *out);
/* Accepts NULL. */
void staging_destroy(staging *self);

static inline const transfer *staging_transfer(const staging *self, int operand, unsigned shape) {
    return self->shapes[shape & self->ragged_roles[operand]].transfers[operand];
}

#endif
