/* The strategy that runs any layout as a GEMM, by gathering its tiles. Unlike a box, a tile wastes
 * nothing on modes that it does not divide, so this wins where arithmetic bounds the time. */
#include "contract/gpu/gather.h"

#include "base/error.h"
#include "base/memory.h"
#include "contract/gpu/machine.h"
#include "contract/gpu/split.h"
#include "contract/gpu/strategies.h"
#include "kernel/builtin.h"
#include "tensor/type.h"

#include <math.h>
#include <stdio.h>

typedef struct gather_solution {
    solution base;
    brim_device *device;
    gather_problem flat;
    gather_choice choice;
    gather_geometry geometry;
    split_sum split;
    kernel_function *function;
    gather_parameters parameters;
} gather_solution;

brim_status gather_offer(brim_device *device, const problem *p, const gather_choice *choice,
                         solution **offer) {
    gather_solution *self = host_calloc(1, sizeof *self);
    if (!self)
        return BRIM_ERROR_OUT_OF_MEMORY;
    if (!gather_flatten(&self->flat, device, p, choice->swap, choice->favoured) ||
        !gather_measure(&self->flat, choice, &self->geometry)) {
        free(self);
        return BRIM_OK;
    }
    self->base =
        (solution){.strategy = &gather_strategy,
                   .seconds = gather_predict(&fitted_weights, &self->flat, choice, &self->geometry),
                   .scratch_bytes = split_bytes(p, self->geometry.splits)};
    self->device = device;
    self->choice = *choice;
    *offer = &self->base;
    return BRIM_OK;
}

static brim_status plan(const planning *request, const problem *p, solution **offer) {
    gather_choice choice;
    gpu_weights wrong;
    int favoured = request->attempt % 2 ? (int)(request->attempt / 2 % OPERAND_COUNT) : OPERAND_C;
    if (!request->forced && (gpu_is_small(p) || gpu_products_per_element(p) < 4))
        return BRIM_OK;
    if (gather_search(weights_for_attempt(request->attempt, &wrong), request->device, p, favoured,
                      &choice) >= request->seconds_to_beat)
        return BRIM_OK;
    if (split_bytes(p, choice.splits) > request->scratch_limit)
        choice.splits = 1;
    return gather_offer(request->device, p, &choice, offer);
}

void gather_kernel_entry(brim_type type, char entry[KERNEL_ENTRY_CAPACITY]) {
    snprintf(entry, KERNEL_ENTRY_CAPACITY, "gather<%s>", type_cuda_name(type));
}

static brim_status prepare(solution *base) {
    gather_solution *self = (gather_solution *)base;
    gather_problem *flat = &self->flat;
    if (self->geometry.splits > 1 && !accumulator_is_used(&self->split.sums)) {
        problem partial;
        TRY(split_plan(&self->split, self->device, &flat->problem, self->geometry.splits,
                       &partial));
        for (flat_digit *each = flat->digits; each < flat->digits + flat->digit_count; each++)
            each->stride[OPERAND_D] =
                (int)partial.modes[each->mode].stride[OPERAND_D] * each->scale;
    }
    TRY(accumulator_prepare(&self->split.sums));
    gather_encode(flat, &self->choice, &self->geometry, &self->parameters);
    self->parameters.split_stride = (long long)self->split.bytes_each;
    char entry[KERNEL_ENTRY_CAPACITY];
    gather_kernel_entry(flat->problem.compute, entry);
    return builtin_kernel_get(self->device, gather_source, entry, &self->function);
}

static brim_status launch(const solution *base, const run_arguments *arguments) {
    const gather_solution *self = (const gather_solution *)base;
    gather_parameters parameters = self->parameters;
    output_set_arguments(&parameters.output, arguments);
    parameters.side[self->choice.swap].data = arguments->data[OPERAND_A];
    parameters.side[!self->choice.swap].data = arguments->data[OPERAND_B];
    return builtin_kernel_launch(
        self->function, self->geometry.blocks, RING_COMPUTING_THREADS + RING_COPYING_THREADS,
        self->geometry.shared_bytes, &parameters, sizeof parameters, arguments->stream);
}

static brim_status run(const solution *base, const run_arguments *arguments) {
    return split_run(&((const gather_solution *)base)->split, base, launch, arguments);
}

static void describe(const solution *base, text *out) {
    static const char *const patches[PATCH_COUNT] = {"terms", "lines", "mixed"};
    const gather_solution *self = (const gather_solution *)base;
    const gather_geometry *g = &self->geometry;
    text_append(out, "tile=%dx%d warps=%dx%d copies=%s%d,%s%d%s stages=%d jobs=%lld splits=%d",
                g->tile_lines[0], g->tile_lines[1], g->warps[0], g->warps[1],
                patches[self->choice.patch[0]], g->vector[0], patches[self->choice.patch[1]],
                g->vector[1], self->choice.swap ? " swapped" : "", g->stages, (long long)g->jobs,
                g->splits);
}

static void destroy(solution *base) {
    accumulator_destroy(&((gather_solution *)base)->split.sums);
}

const strategy gather_strategy = {.name = "gather",
                                  .plan = plan,
                                  .prepare = prepare,
                                  .run = run,
                                  .describe = describe,
                                  .destroy = destroy};
