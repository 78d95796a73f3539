#include "contract/rewrite.h"

#include "base/error.h"
#include "base/memory.h"
#include "tensor/type.h"

#include <brim/pool.h>

typedef struct rewrite_step {
    step base;
    planned moves[OPERAND_COUNT]; /* no step where an operand stays put */
    size_t bytes[OPERAND_COUNT];
    planned inner;
} rewrite_step;

void rewrite_core(const problem *inner, const bool moved[OPERAND_COUNT], problem *core) {
    *core = *inner;
    for (int input = OPERAND_A; input <= OPERAND_B; input++)
        core->conjugate[input] &= !moved[input];
    if (moved[OPERAND_D])
        problem_drop_addend(core);
    /* A sum that the moves have finished is no longer the inner step's. */
    for (int i = 0; i < core->mode_count; i++) {
        problem_mode *mode = &core->modes[i];
        if (mode->role == MODE_K && !mode->stride[OPERAND_A] && !mode->stride[OPERAND_B])
            mode->extent = 1;
    }
}

/* A temporary's strides are positive, and may leave gaps. */
static size_t span_in_bytes(const problem *p, int operand) {
    int64_t span = 1;
    for (int i = 0; i < p->mode_count; i++)
        span += (p->modes[i].extent - 1) * p->modes[i].stride[operand];
    return (size_t)span * (size_t)type_size(p->type[operand]);
}

static brim_status plan_parts(rewrite_step *self, const planning *request, const problem *outer,
                              const problem *inner, const bool moved[OPERAND_COUNT],
                              const char *inner_strategy) {
    brim_device *device = request->device;
    size_t held = 0, most = 0;
    for (int operand = 0; operand < OPERAND_COUNT; operand++) {
        if (!moved[operand])
            continue;
        problem move;
        if (operand == OPERAND_D) {
            problem_deliver(inner, outer, &move);
        } else {
            problem_copy(outer, operand, inner, operand, &move);
            move.conjugate[OPERAND_A] = outer->conjugate[operand];
        }
        TRY(planned_create(device, &move, NULL, &self->moves[operand]));
        self->base.seconds += self->moves[operand].step->seconds;
        self->bytes[operand] = span_in_bytes(inner, operand);
        held += self->bytes[operand];
        if (self->moves[operand].step->scratch_bytes > most)
            most = self->moves[operand].step->scratch_bytes;
    }
    problem core;
    rewrite_core(inner, moved, &core);
    /* If it cannot fit, the planner drops the offer. */
    bool can_fit = !inner_strategy && held <= request->scratch_limit;
    TRY(planned_create_within(device, &core, inner_strategy,
                              can_fit ? request->scratch_limit - held : SIZE_MAX, &self->inner));
    if (self->inner.step->scratch_bytes > most)
        most = self->inner.step->scratch_bytes;
    self->base.scratch_bytes = held + most;
    self->base.seconds += self->inner.step->seconds;
    return BRIM_OK;
}

brim_status rewrite_offer(const strategy *owner, const planning *request, const problem *outer,
                          const problem *inner, const bool moved[OPERAND_COUNT],
                          const char *inner_strategy, step **offer) {
    rewrite_step *self = host_calloc(1, sizeof *self);
    if (!self)
        return BRIM_ERROR_OUT_OF_MEMORY;
    self->base.strategy = owner;
    brim_status status = plan_parts(self, request, outer, inner, moved, inner_strategy);
    if (status != BRIM_OK) {
        rewrite_destroy(&self->base);
        free(self);
        return status;
    }
    *offer = &self->base;
    return BRIM_OK;
}

brim_status rewrite_prepare(step *self) {
    rewrite_step *rewrite = (rewrite_step *)self;
    for (int operand = 0; operand < OPERAND_COUNT; operand++)
        TRY(planned_prepare(&rewrite->moves[operand]));
    return planned_prepare(&rewrite->inner);
}

static brim_status run_parts(const rewrite_step *self, const step_arguments *outer,
                             void *temporaries[OPERAND_COUNT]) {
    brim_stream *stream = outer->stream;
    step_arguments inner = *outer;
    for (int operand = 0; operand < OPERAND_COUNT; operand++) {
        if (!self->moves[operand].step)
            continue;
        TRY(brim_alloc(stream->device->pool, self->bytes[operand], stream, &temporaries[operand]));
        inner.data[operand] = temporaries[operand];
    }
    for (int input = OPERAND_A; input <= OPERAND_B; input++)
        if (self->moves[input].step)
            TRY(planned_copy(&self->moves[input], inner.data[input], outer->data[input], stream));
    if (!self->moves[OPERAND_D].step)
        return planned_run(&self->inner, &inner);

    inner.data[OPERAND_C] = NULL;
    inner.beta = (brim_scalar){0, 0};
    TRY(planned_run(&self->inner, &inner));
    step_arguments last = *outer;
    last.alpha = (brim_scalar){1, 0};
    return planned_deliver(&self->moves[OPERAND_D], temporaries[OPERAND_D], &last);
}

brim_status rewrite_run(const step *self, const step_arguments *arguments) {
    void *temporaries[OPERAND_COUNT] = {0};
    brim_stream *stream = arguments->stream;
    brim_status status = run_parts((const rewrite_step *)self, arguments, temporaries);
    for (int operand = 0; operand < OPERAND_COUNT; operand++)
        CLEAN_UP(status, brim_free(stream->device->pool, temporaries[operand], stream));
    return status;
}

void rewrite_describe(const step *self, text *out) {
    const rewrite_step *rewrite = (const rewrite_step *)self;
    text_append(out, "[");
    planned_describe(&rewrite->inner, out);
    text_append(out, "]");
    for (int operand = 0; operand < OPERAND_COUNT; operand++) {
        if (!rewrite->moves[operand].step)
            continue;
        text_append(out, ", %c through %zu bytes by [", 'A' + operand, rewrite->bytes[operand]);
        planned_describe(&rewrite->moves[operand], out);
        text_append(out, "]");
    }
}

void rewrite_destroy(step *self) {
    rewrite_step *rewrite = (rewrite_step *)self;
    for (int operand = 0; operand < OPERAND_COUNT; operand++)
        planned_destroy(&rewrite->moves[operand]);
    planned_destroy(&rewrite->inner);
}
