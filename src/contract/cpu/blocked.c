/* Offering a blocking as a solution, and describing it. run/tasks.c runs it. */
#include "contract/cpu/blocked.h"

#include "base/error.h"
#include "base/memory.h"

#include <inttypes.h>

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
