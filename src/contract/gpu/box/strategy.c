/* The strategies that run the box kernels: one for each box_kind. */
#include "base/error.h"
#include "base/memory.h"
#include "contract/gpu/box/box.h"
#include "contract/gpu/machine.h"
#include "contract/gpu/split_k.h"
#include "contract/gpu/strategies.h"
#include "kernel/builtin.h"
#include "kernel/cache.h"
#include "tensor/type.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

/* The search gets one try for each so many seconds of the problem's least possible run time. */
static const double SECONDS_PER_TRY = 1e-7;

typedef struct box_solution {
    solution base;
    brim_device *device;
    box_problem box; /* with split-K, its D becomes the partial sums in prepare() */
    box_choice choice;
    box_geometry geometry;
    split_k split;
    kernel_function *function;
    kernel_function *specialized; /* replaces `function`, if the plan asked for it */
    box_parameters parameters;
} box_solution;

static const strategy *const strategies[BOX_KIND_COUNT] = {&box_elementwise_strategy,
                                                           &box_mma_strategy, &box_mma_ws_strategy};

static void destroy(solution *base) {
    box_solution *self = (box_solution *)base;
    accumulator_destroy(&self->split.sums);
    /* This fails only if the device has failed, which the device's next call reports. */
    if (self->specialized && !self->device->is_closed)
        kernel_cache_release(self->specialized);
}

static brim_status offer_choice(brim_device *device, const box_problem *box,
                                const box_choice *choice, solution **offer) {
    box_geometry geometry;
    if (!box_geometry_init(box, choice, &geometry))
        return BRIM_OK;
    box_solution *self = host_calloc(1, sizeof *self);
    if (!self)
        return BRIM_ERROR_OUT_OF_MEMORY;
    self->base = (solution){
        .strategy = strategies[choice->kind],
        .seconds = gpu_bound_seconds(device, box->unit, problem_flops(&box->problem),
                                     box_predict(&box_fitted_weights, box, choice, &geometry)),
        .scratch_bytes = split_k_bytes(&box->problem, geometry.splits)};
    self->device = device;
    self->box = *box;
    self->choice = *choice;
    self->geometry = geometry;
    *offer = &self->base;
    return BRIM_OK;
}

brim_status box_offer(brim_device *device, const problem *p, const box_choice *choice,
                      solution **offer) {
    box_problem orientations[2];
    if (!box_orientations_init(orientations, device, p, choice->kind))
        return BRIM_OK;
    return offer_choice(device, &orientations[choice->swap], choice, offer);
}

/* Whether a kind of kernel could win, and so is worth a search. */
static bool suits(const planning *request, const box_problem *box, box_kind kind) {
    const brim_device *device = request->device;
    const problem *p = &box->problem;
    bool has_tensor_cores = type_is_16_bit(box->stored)
                                ? gpu_has_mma(device, GPU_UNIT_TENSOR_16_BIT)
                                : gpu_multiplies_in_f64(device, box->stored);
    double products = gpu_products_per_element(p);
    bool has_choice = has_tensor_cores && p->input_count == 2;
    /* A small problem gets only one search. */
    if (!has_choice || gpu_is_small(p))
        return kind == (has_choice && products > 1.5 ? BOX_MMA : BOX_ELEMENTWISE);
    if (kind == BOX_ELEMENTWISE)
        return products < 6;
    /* A parent may ask about many children, so each gets only one of the two mma searches. */
    if (kind == BOX_MMA && gpu_runs_warp_specialized(device))
        return products > 0.5 && products < 60 && !request->ancestors;
    return products > 0.5 && (kind == BOX_MMA || gpu_runs_warp_specialized(device));
}

static brim_status plan(const planning *request, const problem *p, box_kind kind,
                        solution **offer) {
    double least = problem_bytes(p) / gpu_copy_rate(request->device);
    if (request->seconds_to_beat < 2 * GPU_LAUNCH_SECONDS + 1.05 * least)
        return BRIM_OK;
    box_problem orientations[2];
    if (!box_orientations_init(orientations, request->device, p, kind) ||
        !(request->forced || suits(request, &orientations[0], kind)))
        return BRIM_OK;
    least = fmax(least,
                 problem_flops(p) / gpu_gemm_rate(request->device, orientations[0].stored, false));
    box_choice choice;
    box_weights weights = box_fitted_weights;
    gpu_perturb_weights(&weights, sizeof weights, request->attempt);
    const box_search_request search = {
        .weights = &weights,
        .kind = kind,
        .tries = (int)fmin(least / SECONDS_PER_TRY, BOX_MOST_TRIES),
        .seed = request->attempt,
        .least_seconds = least,
        /* Giving up early sometimes misses the best box, but a parent may ask about many products.
         * It asks about each copy only once. */
        .seconds_to_beat =
            request->ancestors && p->input_count == 2 ? request->seconds_to_beat : INFINITY};
    if (box_search(&search, orientations, &choice) >= request->seconds_to_beat)
        return BRIM_OK;

    box_geometry geometry;
    if (request->scratch_limit < SIZE_MAX &&
        box_geometry_init(&orientations[choice.swap], &choice, &geometry) &&
        split_k_bytes(p, geometry.splits) > request->scratch_limit)
        choice.split_waves = 0;
    return offer_choice(request->device, &orientations[choice.swap], &choice, offer);
}

static brim_status plan_elementwise(const planning *request, const problem *p, solution **offer) {
    return plan(request, p, BOX_ELEMENTWISE, offer);
}

static brim_status plan_mma(const planning *request, const problem *p, solution **offer) {
    return plan(request, p, BOX_MMA, offer);
}

static brim_status plan_mma_ws(const planning *request, const problem *p, solution **offer) {
    return plan(request, p, BOX_MMA_WS, offer);
}

static brim_status prepare(solution *base) {
    box_solution *self = (box_solution *)base;
    if (self->geometry.splits > 1 && !accumulator_is_used(&self->split.sums)) {
        problem partial;
        TRY(split_k_plan(&self->split, self->device, &self->box.problem, self->geometry.splits,
                         &partial));
        box_problem_init(&self->box, self->device, &partial, self->choice.kind);
    }
    TRY(accumulator_prepare(&self->split.sums));
    box_encode(&self->box, &self->choice, &self->geometry, &self->parameters);
    char entry[KERNEL_ENTRY_CAPACITY];
    const char *source = box_kernel_entry(self->geometry.kernel, self->box.stored,
                                          self->box.problem.input_count, entry);
    return builtin_kernel_get(self->device, source, entry, &self->function);
}

static brim_status specialize(solution *base) {
    box_solution *self = (box_solution *)base;
    text words = {0};
    text_append(&words, "#define BOX_SPECIALIZED_WORDS ");
    for (size_t at = 0; at < sizeof self->parameters; at += sizeof(uint64_t)) {
        uint64_t word;
        memcpy(&word, (const char *)&self->parameters + at, sizeof word);
        text_append(&words, "%#" PRIx64 ",", word);
    }
    char entry[KERNEL_ENTRY_CAPACITY], *definition;
    TRY(text_finish(&words, &definition));
    const char *source = box_kernel_entry(self->geometry.kernel, self->box.stored,
                                          self->box.problem.input_count, entry);
    kernel_function *function;
    brim_status status = builtin_kernel_hold(self->device, definition, source, entry, &function);
    free(definition);
    if (status == BRIM_OK)
        self->specialized = function;
    return status;
}

static brim_status launch(const solution *base, const run_arguments *arguments) {
    const box_solution *self = (const box_solution *)base;
    box_parameters parameters = self->parameters;
    epilogue_set_arguments(&parameters.epilogue, arguments);
    parameters.main_loop.input[self->choice.swap].data = arguments->data[OPERAND_A];
    parameters.main_loop.input[!self->choice.swap].data = arguments->data[OPERAND_B];
    int threads = self->choice.threads + (self->choice.kind == BOX_MMA_WS ? PRODUCER_THREADS : 0);
    kernel_function *specialized = self->specialized;
    return builtin_kernel_launch(specialized ? specialized : self->function, self->geometry.blocks,
                                 threads, self->geometry.shared.total, &parameters,
                                 sizeof parameters, arguments->stream);
}

static brim_status run(const solution *base, const run_arguments *arguments) {
    const box_solution *self = (const box_solution *)base;
    return split_k_run(&self->split, base, launch, arguments);
}

static void describe(const solution *base, text *out) {
    const box_solution *self = (const box_solution *)base;
    const box_choice *choice = &self->choice;
    const box_geometry *geometry = &self->geometry;
    text_append(out, "box=");
    for (int i = 0; i < self->box.problem.mode_count; i++)
        text_append(out, "%s%d", i ? "x" : "", choice->tile[i]);
    if (choice->kind != BOX_ELEMENTWISE)
        text_append(out, " fragments=%dx%d %s%s", geometry->kernel->rows, geometry->kernel->columns,
                    choice->direct   ? "direct"
                    : choice->packed ? "packed"
                                     : "buffered",
                    choice->swap ? " swapped" : "");
    if (geometry->shape[OPERAND_A].chunks ||
        (self->box.problem.input_count == 2 && geometry->shape[OPERAND_B].chunks))
        text_append(out, " shifted");
    text_append(
        out, " threads=%d stages=%d shared=%u blocks=%" PRId64 " jobs=%" PRId64 " splits=%" PRId64,
        choice->threads, choice->stages, geometry->shared.total, geometry->blocks,
        geometry->jobs_per_block, geometry->splits);
    if (self->specialized)
        text_append(out, " specialized");
}

#define BOX_STRATEGY_CALLS                                                                         \
    .prepare = prepare, .run = run, .describe = describe, .destroy = destroy,                      \
    .specialize = specialize

const strategy box_elementwise_strategy = {
    .name = "elementwise", .plan = plan_elementwise, BOX_STRATEGY_CALLS};
const strategy box_mma_strategy = {.name = "mma", .plan = plan_mma, BOX_STRATEGY_CALLS};
const strategy box_mma_ws_strategy = {.name = "mma-ws", .plan = plan_mma_ws, BOX_STRATEGY_CALLS};
