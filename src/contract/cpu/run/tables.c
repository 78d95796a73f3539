#include "contract/cpu/run/tables.h"

#include <string.h>

enum { MOST_INNER_OUTPUTS = 32 };

void table_of_elements(table *self, const loop_nest *loops) {
    for (int side = 0; side < SIDE_COUNT; side++) {
        int64_t *offsets = self->offset[side];
        self->count = loop_nest_offsets(loops, side, offsets);
        for (int i = 0; i < TABLE_SLACK; i++)
            offsets[self->count + i] = 0;
    }
}

void table_of_vectors(table *self, const blocking *plan, const loop_nest *lanes,
                      const loop_nest *others) {
    bool has_run = lanes->count > 0;
    for (int side = 0; has_run && side < SIDE_COUNT; side++)
        if (plan->method->in_vectors[side] && plan->bytes[side] > 0)
            has_run = lanes->axes[0].stride[side] == plan->size;
    int64_t run = has_run ? lanes->axes[0].extent : 1;
    axis along = {.extent = ceil_div(run, plan->lanes)};
    for (int side = 0; has_run && side < SIDE_COUNT; side++)
        along.stride[side] = lanes->axes[0].stride[side] * plan->lanes;

    /* A few of the other outputs go innermost, so that they share their inputs in L1. */
    int inner_count = 0, other_count = others ? others->count : 0;
    int64_t inner = 1;
    while (inner_count < other_count &&
           inner * others->axes[inner_count].extent <= MOST_INNER_OUTPUTS)
        inner *= others->axes[inner_count++].extent;
    for (int side = 0; side < SIDE_COUNT; side++) {
        int64_t *offsets = self->offset[side], count = 1;
        offsets[0] = 0;
        if (others)
            count = loop_nest_extend_offsets(others->axes, inner_count, side, offsets, count);
        count = loop_nest_extend_offsets(&along, 1, side, offsets, count);
        count = loop_nest_extend_offsets(lanes->axes + has_run, lanes->count - has_run, side,
                                         offsets, count);
        if (others)
            count = loop_nest_extend_offsets(others->axes + inner_count, other_count - inner_count,
                                             side, offsets, count);
        self->count = count;
    }
    int parts = 1 + type_is_complex(plan->p.compute), last_lanes = (int)(run % plan->lanes) * parts;
    memset(self->lanes, plan->lanes * parts, (size_t)self->count);
    for (int64_t end = inner * along.extent; last_lanes > 0 && end <= self->count;
         end += inner * along.extent)
        for (int64_t i = end - inner; i < end; i++)
            self->lanes[i] = (uint8_t)last_lanes;
}

void output_loops(const block_loops *loops, mode_role except, loop_nest *outputs) {
    outputs->count = 0;
    for (int role = MODE_N; role >= MODE_BATCH; role--)
        for (int i = 0; role != (int)except && i < loops->role[role].count; i++)
            loop_nest_append(outputs, loops->role[role].axes[i]);
}
