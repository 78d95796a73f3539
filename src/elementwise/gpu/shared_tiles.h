/* With many permuted inputs, the limit is how many cache lines a processor can look up. A block
 * then reads each input's part of its box in that input's own order, into a *tile* in shared
 * memory.
 *
 * A *point* of the box is numbered by a thread's bits and then a repeat's. An element of a tile is
 * numbered in the input's order. Either number gives the element's place in the tile as an
 * exclusive or of one constant for each bit, and the constants spare both from bank conflicts. */
#ifndef BRIM_ELEMENTWISE_GPU_SHARED_TILES_H
#define BRIM_ELEMENTWISE_GPU_SHARED_TILES_H

#include "elementwise/gpu/mapping.h"

enum { POINT_BITS = PASS_THREAD_BITS + REPEAT_BITS };

typedef struct shared_tile {
    int bits;                     /* of an element's number */
    int shift[PROBLEM_MAX_MODES]; /* to each mode's bits in that */
    unsigned by_element[POINT_BITS], by_point[POINT_BITS];
} shared_tile;

/* False if an operand would have no tile, since it has under two of the modes with lanes. */
bool shared_tile_lay_out(const elementwise_problem *p, const gpu_mapping *mapping, int operand,
                         shared_tile *out);

size_t shared_tile_bytes(const elementwise_problem *p, int operand, const shared_tile *tile);

/* The bytes of all tiles, or 0 if they would not pay or not fit, or if the GPU cannot copy their
 * elements asynchronously. */
size_t shared_tiles_choose(const device_properties *gpu, const elementwise_problem *p,
                           const gpu_mapping *mapping);

#endif
