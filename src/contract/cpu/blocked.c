/* Offering a blocked step, and the tables that its kernel reads. */
#include "contract/cpu/blocked.h"

#include "base/error.h"
#include "base/memory.h"

#include <inttypes.h>
#include <string.h>

enum { MOST_INNER_OUTPUTS = 32 };

brim_status blocked_plan(const strategy *owner, const block_method *method, const planning *request,
                         const problem *p, solution **offer) {
    const machine *cpu;
    TRY(machine_get(&cpu));
    blocking best;
    if (!blocking_search(cpu, method, p, request->seconds_to_beat * CYCLES_A_SECOND, &best))
        return BRIM_OK;
    blocked_solution *self = host_calloc(1, sizeof *self);
    if (!self)
        return BRIM_ERROR_OUT_OF_MEMORY;
    self->base = (solution){.strategy = owner, .seconds = best.schedule.cycles / CYCLES_A_SECOND};
    self->plan = best;
    *offer = &self->base;
    return BRIM_OK;
}

void blocked_describe(const solution *base, text *out) {
    const blocking *plan = &((const blocked_solution *)base)->plan;
    const char *names = plan->swapped ? "BAD" : "ABD", *roles = plan->swapped ? "bnmk" : "bmnk";
    text_append(out, "%s, block", plan->cpu->isa->name);
    for (int i = 0; i < plan->in_tables.count; i++) {
        int mode = plan->in_tables.mode[i];
        if (plan->choice.extent[mode] > 1)
            text_append(out, " %c%" PRId64, roles[plan->p.modes[mode].role],
                        plan->choice.extent[mode]);
    }
    for (int side = 0; side < SIDE_COUNT; side++)
        if (plan->choice.packed[side])
            text_append(out, ", packs %c", names[side]);
    text_append(out, "%s%s", plan->choice.streams ? ", streams D" : "",
                plan->schedule.prefetches ? ", prefetches" : "");
    if (plan->schedule.reloads_d)
        text_append(out, ", reloads D");
    if (plan->schedule.spreads_b)
        text_append(out, ", spreads %c", names[SIDE_B]);
    if (plan->choice.follows_d)
        text_append(out, ", follows D");
    if (plan->schedule.parts > 1)
        text_append(out, ", splits the sum in %" PRId64, plan->schedule.parts);
    text_append(out, ", keeps %c, threads %d", names[plan->stationary], plan->threads);
}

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

    /* A few other outputs go innermost, to share their inputs in the first-level cache. */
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
