/* The strategy that runs the GETT kernel. */
#include "contract/gpu/gett/gett.h"

#include "base/error.h"
#include "base/memory.h"
#include "contract/gpu/machine.h"
#include "contract/gpu/persistent.h"
#include "contract/gpu/split_k.h"
#include "contract/gpu/strategies.h"
#include "kernel/builtin.h"
#include "pool/arena.h"
#include "tensor/type.h"

#include <math.h>

typedef struct gett_solution {
    solution base;
    brim_device *device;
    gett_problem flat;
    gett_choice choice;
    gett_geometry geometry;
    split_k split;
    kernel_function *function;
    gett_parameters parameters;
} gett_solution;

brim_status gett_offer(brim_device *device, const problem *p, const gett_choice *choice,
                       solution **offer) {
    gett_solution *self = host_calloc(1, sizeof *self);
    if (!self)
        return BRIM_ERROR_OUT_OF_MEMORY;
    if (!gett_problem_init(&self->flat, device, p, choice->swap, choice->favoured) ||
        !gett_geometry_init(&self->flat, choice, &self->geometry)) {
        free(self);
        return BRIM_OK;
    }
    self->base =
        (solution){.strategy = &gett_strategy,
                   .seconds = gpu_bound_seconds(
                       device, GPU_UNIT_TENSOR_F64, problem_flops(p),
                       gett_predict(&gett_fitted_weights, &self->flat, choice, &self->geometry)),
                   .scratch_bytes = gett_scratch_bytes(&self->flat, &self->geometry)};
    self->device = device;
    self->choice = *choice;
    *offer = &self->base;
    return BRIM_OK;
}

static brim_status plan(const planning *request, const problem *p, solution **offer) {
    gett_choice choice;
    gett_weights weights = gett_fitted_weights;
    gpu_perturb_weights(&weights, sizeof weights, request->attempt);
    int favoured =
        request->attempt % 2 ? (int)(request->attempt / 2 % OPERAND_COUNT) : GETT_FAVOUR_NONE;
    if (!request->forced && (gpu_is_small(p) || gpu_products_per_element(p) < 2 ||
                             !gpu_multiplies_in_f64(request->device, p->compute)))
        return BRIM_OK;
    if (gett_search(&weights, request->device, p, favoured, request->scratch_limit, &choice) >=
        request->seconds_to_beat)
        return BRIM_OK;
    return gett_offer(request->device, p, &choice, offer);
}

static brim_status prepare(solution *base) {
    gett_solution *self = (gett_solution *)base;
    gett_problem *flat = &self->flat;
    if (self->geometry.splits > 1 && !accumulator_is_used(&self->split.sums)) {
        problem partial;
        TRY(split_k_plan(&self->split, self->device, &flat->problem, self->geometry.splits,
                         &partial));
        for (flat_digit *each = flat->digits; each < flat->digits + flat->digit_count; each++)
            each->stride[OPERAND_D] =
                (int)partial.modes[each->mode].stride[OPERAND_D] * each->scale;
    }
    TRY(accumulator_prepare(&self->split.sums));
    gett_encode(flat, &self->choice, &self->geometry, &self->parameters);
    self->parameters.scheduler.split_stride = (long long)self->split.bytes_each;
    char entry[KERNEL_ENTRY_CAPACITY];
    const char *source = gett_kernel_entry(flat->problem.compute, entry);
    return builtin_kernel_get(self->device, source, entry, &self->function);
}

static brim_status launch(const solution *base, const run_arguments *arguments) {
    const gett_solution *self = (const gett_solution *)base;
    gett_parameters parameters = self->parameters;
    epilogue_set_arguments(&parameters.epilogue, arguments);
    parameters.main_loop.input[self->choice.swap].data = arguments->data[OPERAND_A];
    parameters.main_loop.input[!self->choice.swap].data = arguments->data[OPERAND_B];
    const gett_tail *tail = &self->geometry.tail;
    brim_stream *stream = arguments->stream;
    void *sums = NULL;
    if (tail->jobs > 0)
        TRY(scratch_alloc(stream, tail->sums_bytes, &sums));
    parameters.tail.sums = sums;
    brim_status status = launch_persistent(
        &(persistent_launch){self->function, self->geometry.blocks, self->geometry.shared_bytes,
                             &parameters, sizeof parameters, tail->counters,
                             &parameters.tail.finished},
        stream);
    if (sums)
        CLEAN_UP(status, scratch_free(stream, sums));
    return status;
}

static brim_status run(const solution *base, const run_arguments *arguments) {
    return split_k_run(&((const gett_solution *)base)->split, base, launch, arguments);
}

static void describe(const solution *base, text *out) {
    static const char *const patterns[PATTERN_COUNT] = {"terms", "lines", "mixed"};
    const gett_solution *self = (const gett_solution *)base;
    const gett_geometry *g = &self->geometry;
    text_append(
        out, "tile=%dx%d warps=%dx%d copies=%s%d%s,%s%d%s%s%s stages=%d jobs=%lld splits=%d",
        g->tile_lines[0], g->tile_lines[1], g->warps[0], g->warps[1],
        patterns[self->choice.pattern[0]], g->vector[0], self->choice.through_l1[0] ? "+l1" : "",
        patterns[self->choice.pattern[1]], g->vector[1], self->choice.through_l1[1] ? "+l1" : "",
        self->choice.swap ? " swapped" : "", self->choice.prefetches ? " prefetches" : "",
        g->stages, (long long)g->jobs, g->splits);
    if (g->tail.jobs > 0)
        text_append(out, " tail=%dx%d", g->tail.jobs, g->tail.pieces_per_job);
}

static void destroy(solution *base) {
    accumulator_destroy(&((gett_solution *)base)->split.sums);
}

const strategy gett_strategy = {.name = "gett",
                                .plan = plan,
                                .prepare = prepare,
                                .run = run,
                                .describe = describe,
                                .destroy = destroy};
