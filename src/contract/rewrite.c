#include "contract/rewrite.h"

#include "base/error.h"
#include "base/memory.h"
#include "tensor/type.h"

#include <brim/pool.h>

typedef struct rewrite_step {
    step base;
    planned moves[OPERAND_COUNT]; /* no step where an operand stays put */
    size_t bytes[OPERAND_COUNT];
    planned clears[2]; /* of the added terms, if any */
    planned inner;
} rewrite_step;

static void pad_role(problem *core, mode_role role, int64_t padding) {
    int64_t extent = problem_extent(core, role);
    problem_mode *first = NULL;
    int operand = role == MODE_N ? OPERAND_B : OPERAND_A, kept = 0;
    for (int i = 0; i < core->mode_count; i++) {
        const problem_mode mode = core->modes[i];
        if (mode.role != role) {
            core->modes[kept++] = mode;
            continue;
        }
        if (!first)
            *(first = &core->modes[kept++]) = mode;
        else if (mode.stride[operand] < first->stride[operand])
            *first = mode;
        first->extent = extent + padding;
    }
    core->mode_count = kept;
}

void rewrite_core(const rewriting *how, problem *core) {
    const bool *moved = how->moved;
    *core = how->inner;
    for (int role = 0; role < MODE_ROLE_COUNT; role++)
        if (how->padding[role])
            pad_role(core, role, how->padding[role]);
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
    footprint reach;
    problem_footprint(p, operand, &reach);
    return (size_t)reach.high;
}

static brim_status plan_clear(brim_device *device, const problem *core, int input, int64_t terms,
                              planned *out) {
    problem added = *core, clear;
    int64_t start = 0;
    for (problem_mode *mode = added.modes; mode < added.modes + added.mode_count; mode++) {
        if (mode->role == MODE_K) {
            start = (mode->extent - terms) * mode->stride[input] * type_size(core->type[input]);
            mode->extent = terms;
        }
    }
    added.alignment[input] = type_size(core->type[input]);
    problem_copy(&added, input, &added, input, &clear);
    problem_drop_inputs(&clear);
    TRY(planned_create(device, &clear, NULL, out));
    out->shift[OPERAND_D] += start;
    return BRIM_OK;
}

static brim_status plan_parts(rewrite_step *self, const planning *request, const problem *outer,
                              const rewriting *how) {
    const problem *inner = &how->inner;
    problem core;
    rewrite_core(how, &core);
    brim_device *device = request->device;
    size_t held = 0, most = 0;
    for (int operand = 0; operand < OPERAND_COUNT; operand++) {
        if (!how->moved[operand])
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
        self->bytes[operand] = span_in_bytes(&core, operand);
        held += self->bytes[operand];
        if (self->moves[operand].step->scratch_bytes > most)
            most = self->moves[operand].step->scratch_bytes;
    }
    for (int input = OPERAND_A; input <= OPERAND_B && how->padding[MODE_K]; input++) {
        TRY(plan_clear(device, &core, input, how->padding[MODE_K], &self->clears[input]));
        self->base.seconds += self->clears[input].step->seconds;
    }
    /* If it cannot fit, the planner drops the offer. */
    bool can_fit = !how->strategy && held <= request->scratch_limit;
    TRY(planned_create_within(device, &core, how->strategy,
                              can_fit ? request->scratch_limit - held : SIZE_MAX, &self->inner));
    if (self->inner.step->scratch_bytes > most)
        most = self->inner.step->scratch_bytes;
    self->base.scratch_bytes = held + most;
    self->base.seconds += self->inner.step->seconds;
    return BRIM_OK;
}

brim_status rewrite_offer(const strategy *owner, const planning *request, const problem *outer,
                          const rewriting *how, step **offer) {
    rewrite_step *self = host_calloc(1, sizeof *self);
    if (!self)
        return BRIM_ERROR_OUT_OF_MEMORY;
    self->base.strategy = owner;
    brim_status status = plan_parts(self, request, outer, how);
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
    for (int input = OPERAND_A; input <= OPERAND_B; input++)
        TRY(planned_prepare(&rewrite->clears[input]));
    return planned_prepare(&rewrite->inner);
}

brim_status rewrite_specialize(step *self) {
    rewrite_step *rewrite = (rewrite_step *)self;
    for (int operand = 0; operand < OPERAND_COUNT; operand++)
        TRY(planned_specialize(&rewrite->moves[operand]));
    return planned_specialize(&rewrite->inner);
}

/* A move that sums may be most of the work, so it reports too. It adds its share to *done. */
static brim_status move_input(const rewrite_step *self, int input, const step_arguments *outer,
                              void *to, double *done) {
    double start = *done;
    *done += self->moves[input].step->seconds / self->base.seconds;
    progress_set_part(outer->progress, start, *done);
    TRY(planned_run(&self->moves[input],
                    &(step_arguments){.data = {outer->data[input], NULL, NULL, to},
                                      .alpha = {1, 0},
                                      .stream = outer->stream,
                                      .progress = outer->progress}));
    return outer->progress ? progress_status(outer->progress) : BRIM_OK;
}

static brim_status run_parts(const rewrite_step *self, const step_arguments *outer,
                             void *temporaries[OPERAND_COUNT]) {
    brim_stream *stream = outer->stream;
    step_arguments inner = *outer;
    double done = 0;
    for (int operand = 0; operand < OPERAND_COUNT; operand++) {
        if (!self->moves[operand].step)
            continue;
        TRY(brim_alloc(stream->device->pool, self->bytes[operand], stream, &temporaries[operand]));
        inner.data[operand] = temporaries[operand];
    }
    for (int input = OPERAND_A; input <= OPERAND_B; input++) {
        if (self->moves[input].step)
            TRY(move_input(self, input, outer, inner.data[input], &done));
        if (self->clears[input].step)
            TRY(planned_copy(&self->clears[input], inner.data[input], NULL, stream));
    }
    progress_set_part(outer->progress, done, 1);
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
    for (int input = OPERAND_A; input <= OPERAND_B; input++)
        planned_destroy(&rewrite->clears[input]);
    planned_destroy(&rewrite->inner);
}
