/* The strategy that runs the wgmma kernel. */
#include "contract/gpu/wgmma/wgmma.h"

#include "base/error.h"
#include "base/memory.h"
#include "contract/gpu/machine.h"
#include "contract/gpu/persistent.h"
#include "contract/gpu/split_k.h"
#include "contract/gpu/strategies.h"
#include "kernel/builtin.h"

#include <inttypes.h>
#include <math.h>

typedef struct wgmma_solution {
    solution base;
    brim_device *device;
    wgmma_problem flat;
    wgmma_choice choice;
    wgmma_geometry geometry;
    split_k split;
    kernel_function *function;
    wgmma_parameters parameters;
} wgmma_solution;

brim_status wgmma_offer(brim_device *device, const problem *p, const wgmma_choice *choice,
                        solution **offer) {
    wgmma_solution *self = host_calloc(1, sizeof *self);
    if (!self)
        return BRIM_ERROR_OUT_OF_MEMORY;
    if (!wgmma_problem_init(&self->flat, device, p, choice->grouping) ||
        !wgmma_geometry_init(&self->flat, choice, &self->geometry)) {
        free(self);
        return BRIM_OK;
    }
    gpu_unit unit = self->flat.size == 2 ? GPU_UNIT_TENSOR_16_BIT : GPU_UNIT_TENSOR_TF32;
    double modelled = wgmma_predict(&wgmma_fitted_weights, &self->flat, choice, &self->geometry);
    self->base =
        (solution){.strategy = &wgmma_strategy,
                   .seconds = gpu_bound_wgmma_seconds(device, unit, problem_flops(p), modelled),
                   .scratch_bytes = split_k_bytes(p, self->geometry.splits) +
                                    choice->is_dynamic * sizeof(unsigned)};
    self->device = device;
    self->choice = *choice;
    *offer = &self->base;
    return BRIM_OK;
}

static brim_status plan(const planning *request, const problem *p, solution **offer) {
    wgmma_choice choice;
    wgmma_weights weights = wgmma_fitted_weights;
    gpu_perturb_weights(&weights, sizeof weights, request->attempt);
    if (!request->forced && gpu_is_small(p))
        return BRIM_OK;
    if (wgmma_search(&weights, request->device, p, request->scratch_limit, &choice) >=
        request->seconds_to_beat)
        return BRIM_OK;
    return wgmma_offer(request->device, p, &choice, offer);
}

static brim_status prepare(solution *base) {
    wgmma_solution *self = (wgmma_solution *)base;
    const problem *whole = &self->flat.problem;
    problem stored;
    TRY(split_k_prepare(&self->split, self->device, whole, self->geometry.splits, &stored));
    wgmma_encode(&self->flat, &stored, &self->choice, &self->geometry, &self->parameters);
    self->parameters.scheduler.split_stride = (long long)self->split.bytes_each;
    char entry[KERNEL_ENTRY_CAPACITY];
    const char *source = wgmma_kernel_entry(whole->type[OPERAND_A], self->geometry.columns,
                                            whole->adds_outside, entry);
    return builtin_kernel_get(self->device, source, entry, &self->function);
}

static brim_status launch(const solution *base, const run_arguments *arguments) {
    const wgmma_solution *self = (const wgmma_solution *)base;
    wgmma_argument argument = {.rest = self->parameters};
    epilogue_set_arguments(&argument.rest.epilogue, arguments);
    for (int side = 0; side < 2; side++)
        TRY(wgmma_encode_map(&self->flat, &self->choice, side, self->device,
                             arguments->data[side ^ self->choice.grouping.swap],
                             argument.maps[side]));
    return launch_persistent(&(persistent_launch){self->function, self->geometry.blocks,
                                                  self->geometry.shared_bytes, &argument,
                                                  sizeof argument, self->choice.is_dynamic,
                                                  &argument.rest.job_counter},
                             arguments->stream);
}

static brim_status run(const solution *base, const run_arguments *arguments) {
    return split_k_run(&((const wgmma_solution *)base)->split, base, launch, arguments);
}

static void describe(const solution *base, text *out) {
    const wgmma_solution *self = (const wgmma_solution *)base;
    const wgmma_choice *c = &self->choice;
    const wgmma_geometry *g = &self->geometry;
    text_append(out, "panels=%dx%d,%dx%d terms=%d", c->panels[0], c->panel_lines[0], c->panels[1],
                c->panel_lines[1], g->step_terms);
    if (c->entries > 1)
        text_append(out, " entries=%d", c->entries);
    if (g->transposes)
        text_append(out, " transposed");
    else
        text_append(out, " stores=%dx%dx%d", g->pieces[0], g->pieces[1], g->width);
    text_append(out, "%s%s%s%s%s stages=%d buffers=%d jobs=%" PRId64 " splits=%" PRId64,
                c->stores == WGMMA_SHIFTED ? " shifted" : "", c->grouping.swap ? " swapped" : "",
                g->inner_batches > 1 ? " inner-batch" : "", c->evicts ? " evicts" : "",
                c->is_dynamic ? " dynamic" : "", g->stages, c->buffers, g->jobs, g->splits);
}

static void destroy(solution *base) {
    accumulator_destroy(&((wgmma_solution *)base)->split.sums);
}

const strategy wgmma_strategy = {.name = "wgmma",
                                 .plan = plan,
                                 .prepare = prepare,
                                 .run = run,
                                 .describe = describe,
                                 .destroy = destroy};
