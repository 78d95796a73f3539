/* The strategy that runs the skinny kernel. */
#include "base/integer.h"
#include "base/memory.h"
#include "contract/gpu/machine.h"
#include "contract/gpu/skinny/skinny.h"
#include "contract/gpu/strategies.h"
#include "kernel/builtin.h"

typedef struct skinny_solution {
    solution base;
    brim_device *device;
    brim_type type;
    bool swap;
    skinny_geometry geometry;
    kernel_function *function;
    skinny_parameters parameters;
} skinny_solution;

brim_status skinny_offer(brim_device *device, const problem *p, const skinny_choice *choice,
                         solution **offer) {
    skinny_problem oriented;
    skinny_geometry geometry;
    if (!skinny_problem_init(&oriented, device, p, choice->swap) ||
        !skinny_geometry_init(&oriented, choice, &geometry))
        return BRIM_OK;
    skinny_solution *self = host_calloc(1, sizeof *self);
    if (!self)
        return BRIM_ERROR_OUT_OF_MEMORY;
    double seconds = skinny_predict(&skinny_fitted_weights, &oriented, &geometry);
    self->base = (solution){.strategy = &skinny_strategy,
                            .seconds = gpu_bound_seconds(device, gpu_plain_unit(p->compute),
                                                         problem_flops(p), seconds)};
    self->device = device;
    self->type = p->type[OPERAND_D];
    self->swap = choice->swap;
    self->geometry = geometry;
    skinny_encode(&oriented, &geometry, &self->parameters);
    *offer = &self->base;
    return BRIM_OK;
}

static brim_status plan(const planning *request, const problem *p, solution **offer) {
    if (!request->forced && gpu_is_small(p))
        return BRIM_OK;
    skinny_choice choice;
    skinny_weights weights = skinny_fitted_weights;
    gpu_perturb_weights(&weights, sizeof weights, request->attempt);
    if (skinny_search(&weights, request->device, p, &choice) >= request->seconds_to_beat)
        return BRIM_OK;
    return skinny_offer(request->device, p, &choice, offer);
}

static brim_status prepare(solution *base) {
    skinny_solution *self = (skinny_solution *)base;
    char entry[KERNEL_ENTRY_CAPACITY];
    const char *source = skinny_kernel_entry(self->geometry.kernel, self->type, entry);
    return builtin_kernel_get(self->device, source, entry, &self->function);
}

static brim_status run(const solution *base, const run_arguments *arguments) {
    const skinny_solution *self = (const skinny_solution *)base;
    skinny_parameters parameters = self->parameters;
    epilogue_set_arguments(&parameters.epilogue, arguments);
    parameters.sides[self->swap].data = arguments->data[OPERAND_A];
    parameters.sides[!self->swap].data = arguments->data[OPERAND_B];
    return builtin_kernel_launch(self->function, ceil_div(self->geometry.tiles, SKINNY_THREADS),
                                 SKINNY_THREADS, 0, &parameters, sizeof parameters,
                                 arguments->stream);
}

static void describe(const solution *base, text *out) {
    const skinny_solution *self = (const skinny_solution *)base;
    const skinny_geometry *g = &self->geometry;
    text_append(out, "tile=%dx%d registers=%dx%d cut=%d,%d%s", g->lines[0], g->lines[1],
                g->kernel->lines[0], g->kernel->lines[1], g->cut_mode[0], g->cut_mode[1],
                self->swap ? " swapped" : "");
}

const strategy skinny_strategy = {
    .name = "skinny", .plan = plan, .prepare = prepare, .run = run, .describe = describe};
