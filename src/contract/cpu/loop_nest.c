#include "contract/cpu/loop_nest.h"

int64_t loop_nest_extend_offsets(const axis *axes, int axis_count, int side, int64_t *table,
                                 int64_t count) {
    for (int i = 0; i < axis_count; i++) {
        /* Doubling keeps the copies long enough to vectorise. */
        int64_t total = count * axes[i].extent;
        for (int64_t done = 1; count < total; done *= 2) {
            int64_t more = total - count < count ? total - count : count;
            int64_t shift = done * axes[i].stride[side];
            for (int64_t j = 0; j < more; j++)
                table[count + j] = table[j] + shift;
            count += more;
        }
    }
    return count;
}

bool loop_nest_advance(const loop_nest *self, int64_t *index, int64_t offset[SIDE_COUNT]) {
    for (int i = 0; i < self->count; i++) {
        const axis *loop = &self->axes[i];
        int64_t moved = index[i] + 1 < loop->extent ? 1 : -index[i];
        index[i] += moved;
        for (int side = 0; side < SIDE_COUNT; side++)
            offset[side] += moved * loop->stride[side];
        if (moved == 1)
            return true;
    }
    return false;
}
