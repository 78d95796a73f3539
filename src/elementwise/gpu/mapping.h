/* How a pass's points are dealt to a GPU's threads.
 *
 * Each bit of a thread's number in its block belongs to one mode, or to a *flat index*. The bits of
 * a mode give it *lanes*, so that a warp covers a small box, such as 8 x 4, of which operands that
 * lie differently each get whole sectors. What is left of each mode is a *digit* of a flat index:
 * one index for the kept modes, and one for the summed. A thread computes a few *repeats* along one
 * mode, and loads what is the same for them once. A *job* is a block's work: one range of the kept
 * index, and one *split* of the summed index. */
#ifndef BRIM_ELEMENTWISE_GPU_MAPPING_H
#define BRIM_ELEMENTWISE_GPU_MAPPING_H

#include "elementwise/gpu/kernel/parameters.h"
#include "elementwise/modes.h"

enum { REPEAT_BITS = 3, MOST_REPEATS = 1 << REPEAT_BITS };

/* Of the kept modes, or of the summed. */
typedef struct flat_index {
    mode_order digits; /* fastest first */
    unsigned bits;     /* of a thread's number */
    int64_t count, blocks;
} flat_index;

typedef struct gpu_mapping {
    unsigned lane_bits[PROBLEM_MAX_MODES];
    int64_t radix[PROBLEM_MAX_MODES]; /* of each mode's digit */
    int repeat_mode, repeats;         /* the mode is -1 if there is 1 */
    flat_index kept, summed;
    int64_t splits;
    int resident_blocks; /* that each processor must have registers for */
    size_t shared_bytes; /* see shared_tiles.h */

    /* Two inputs may be one large tensor, with modes exchanged. If the sum of those modes' indices
     * changes slowly, an element's reads come close together, and the second finds it in L2. This
     * *diagonal order* shifts the digit of the last such mode by the others' indices. */
    mode_order diagonal; /* empty if no two inputs lie like that */
    int twins[2];        /* the operands; a run uses the order only if they are one tensor */
} gpu_mapping;

static inline int threads_in(unsigned bits) {
    return 1 << __builtin_popcount(bits);
}

/* How far a mode's digit moves its index, if the mode has lanes. */
static inline int span_of(const gpu_mapping *self, int mode) {
    return threads_in(self->lane_bits[mode]) * (mode == self->repeat_mode ? self->repeats : 1);
}

void gpu_mapping_choose(const device_properties *gpu, const elementwise_problem *p,
                        int64_t most_splits, gpu_mapping *out);

#endif
