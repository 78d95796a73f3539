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
} gpu_mapping;

static inline int threads_in(unsigned bits) {
    return 1 << __builtin_popcount(bits);
}

void gpu_mapping_choose(const device_properties *gpu, const elementwise_problem *p,
                        int64_t most_splits, gpu_mapping *out);

#endif
