/* A loop nest that moves through up to three arrays at once, each by its own strides. */
#ifndef BRIM_CONTRACT_CPU_LOOP_NEST_H
#define BRIM_CONTRACT_CPU_LOOP_NEST_H

#include "contract/problem.h"

enum { CACHE_LINE = 64, PAGE = 4096 };

/* The arrays that a kernel moves through, and those that a copy does. */
enum { SIDE_A, SIDE_B, SIDE_D, SIDE_COUNT, SIDE_FROM = 0, SIDE_TO = 1 };

typedef struct axis {
    int64_t extent;
    int64_t stride[SIDE_COUNT]; /* in bytes */
} axis;

/* The first axis is the innermost. The struct is too large to clear: set only `count` to 0. */
typedef struct loop_nest {
    int count;
    axis axes[PROBLEM_MAX_MODES];
} loop_nest;

/* Adds an outer axis. One of extent 1 is dropped, and one that continues the last is merged. */
static inline void loop_nest_append(loop_nest *self, axis next) {
    if (next.extent == 1)
        return;
    if (self->count > 0) {
        axis *last = &self->axes[self->count - 1];
        if (next.stride[0] == last->stride[0] * last->extent &&
            next.stride[1] == last->stride[1] * last->extent &&
            next.stride[2] == last->stride[2] * last->extent) {
            last->extent *= next.extent;
            return;
        }
    }
    self->axes[self->count++] = next;
}

static inline int64_t loop_nest_points(const loop_nest *self) {
    int64_t points = 1;
    for (int i = 0; i < self->count; i++)
        points *= self->axes[i].extent;
    return points;
}

/* Extends a table of `count` offsets on one side with further outer axes, and returns its new
 * length. */
int64_t loop_nest_extend_offsets(const axis *axes, int axis_count, int side, int64_t *table,
                                 int64_t count);

/* Lists every point's offset on one side, and returns how many there are. */
static inline int64_t loop_nest_offsets(const loop_nest *self, int side, int64_t *table) {
    table[0] = 0;
    return loop_nest_extend_offsets(self->axes, self->count, side, table, 1);
}

/* Moves `index` and `offset`, which start as zeros, to the next point. False after the last. */
bool loop_nest_advance(const loop_nest *self, int64_t *index, int64_t offset[SIDE_COUNT]);

#endif
