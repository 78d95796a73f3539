/* A contraction with operands that are not on the device that computes. Their tiles stream through
 * slots there, and each shape of tile is planned again as a problem of its own. A small contraction
 * is one tile. */
#ifndef BRIM_CONTRACT_TILED_TILED_H
#define BRIM_CONTRACT_TILED_TILED_H

#include "contract/tiled/tiling.h"
#include "contract/tiled/transfer.h"

/* Bit R of a shape's number is set where the ragged mode of role R is at its last, short tile. */
typedef struct tile_shape {
    planned compute;
    planned deliver;                 /* from the sums, if they are kept apart */
    planned add_group;               /* from the sums to the total, if the sum is long */
    transfer *routes[OPERAND_COUNT]; /* see tiled_route() */
} tile_shape;

typedef struct tiled {
    brim_device *device;
    brim_device *home[OPERAND_COUNT]; /* NULL unless the operand is staged */
    problem p;                        /* canonical */
    int64_t shift[OPERAND_COUNT];     /* from problem_normalize() */
    bool addend_shares_slots;
    slot_order order;
    tiling tiling;
    unsigned ragged_roles[OPERAND_COUNT]; /* the bits of a shape that change the operand's tile */
    tile_shape shapes[TILING_MAX_SHAPES];
    size_t peak_bytes; /* of the slots and the largest scratch */
} tiled;

/* `home` has each operand's device, or NULL for one that is not read. It compiles nothing. */
brim_status tiled_create(brim_device *device, brim_device *const home[OPERAND_COUNT],
                         const problem *p, const char *forced, size_t limit, tiled **out);
brim_status tiled_prepare(tiled *self);

/* The stream is on the GPU that computes, whose context is current, or else on an operand's. It
 * returns when D is complete. `committed` is for room_commit(). */
brim_status tiled_run(const tiled *plan, const step_arguments *arguments, bool *committed);

/* Appends whole lines. */
void tiled_describe(const tiled *self, text *out);
/* Accepts NULL. */
void tiled_destroy(tiled *self);

static inline const transfer *tiled_route(const tiled *self, int operand, unsigned shape) {
    return self->shapes[shape & self->ragged_roles[operand]].routes[operand];
}

#endif
