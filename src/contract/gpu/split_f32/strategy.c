/* The strategy that splits f32 and c64 inputs, and has the planner solve their 16-bit products. */
#include "contract/gpu/split_f32/split_f32.h"

#include "base/error.h"
#include "base/integer.h"
#include "base/memory.h"
#include "contract/gpu/machine.h"
#include "contract/gpu/strategies.h"
#include "contract/planner.h"
#include "kernel/builtin.h"
#include "pool/arena.h"

/* Shorter sums have so little error in plain f32 that the halves' own would show. */
enum { LEAST_TERMS = 128 };

typedef struct split_f32_solution {
    solution base;
    brim_device *device;
    split_f32_problem shape;
    planned mixed, high;
    kernel_function *functions[SPLIT_F32_KERNEL_COUNT];
    int64_t blocks[SPLIT_F32_KERNEL_COUNT];
    split_f32_parameters parameters;
} split_f32_solution;

static brim_status plan_products(const planning *request, split_f32_solution *self) {
    planning child = planning_for_child(request, &split_f32_strategy);
    child.attempt = request->attempt;
    if (request->scratch_limit != SIZE_MAX)
        child.scratch_limit = request->scratch_limit - self->shape.bytes;
    problem product;
    split_f32_product(&self->shape, false, &product);
    TRY(planner_solve(&child, &product, &self->mixed));
    split_f32_product(&self->shape, true, &product);
    child.forced = wgmma_strategy.name;
    /* With a bound, it is no error if the kernel declines. */
    child.seconds_to_beat = fmin(request->seconds_to_beat, 1e9);
    return planner_solve(&child, &product, &self->high);
}

static brim_status plan(const planning *request, const problem *p, solution **offer) {
    const brim_device *device = request->device;
    split_f32_problem shape;
    if (!gpu_runs_warp_specialized(device) ||
        (!request->forced && (!p->allow_split || !device->properties.is_measured ||
                              gpu_is_small(p) || problem_extent(p, MODE_K) < LEAST_TERMS)) ||
        !split_f32_problem_init(&shape, p) ||
        shape.bytes > gpu_temporary_limit(device, request->scratch_limit))
        return BRIM_OK;
    double seconds = split_f32_kernel_seconds(&shape, device);
    if (seconds + problem_flops(p) / gpu_split_rate(device) >= request->seconds_to_beat)
        return BRIM_OK;
    split_f32_solution *self = host_calloc(1, sizeof *self);
    if (!self)
        return BRIM_ERROR_OUT_OF_MEMORY;
    self->base.strategy = &split_f32_strategy;
    self->device = request->device;
    self->shape = shape;
    brim_status status = plan_products(request, self);
    const solution *mixed = self->mixed.solution, *high = self->high.solution;
    if (status != BRIM_OK || !high) {
        solution_release(&self->base);
        return status;
    }
    self->base.seconds = seconds + mixed->seconds + high->seconds;
    self->base.scratch_bytes = shape.bytes + max_size(mixed->scratch_bytes, high->scratch_bytes);
    *offer = &self->base;
    return BRIM_OK;
}

static brim_status prepare(solution *base) {
    split_f32_solution *self = (split_f32_solution *)base;
    split_f32_encode(&self->shape, &self->parameters, self->blocks);
    for (int kernel = 0; kernel < SPLIT_F32_KERNEL_COUNT; kernel++) {
        char entry[KERNEL_ENTRY_CAPACITY];
        const char *source =
            split_f32_kernel_entry((split_f32_kernel)kernel, self->shape.problem.compute, entry);
        TRY(builtin_kernel_get(self->device, source, entry, &self->functions[kernel]));
    }
    TRY(planned_prepare(&self->mixed));
    return planned_prepare(&self->high);
}

static brim_status launch(const split_f32_solution *self, split_f32_kernel kernel,
                          const split_f32_parameters *parameters, brim_stream *stream) {
    return builtin_kernel_launch(self->functions[kernel], self->blocks[kernel], SPLIT_F32_THREADS,
                                 0, parameters, sizeof *parameters, stream);
}

static brim_status multiply_halves(const split_f32_solution *self, char *scratch,
                                   brim_stream *stream) {
    const split_f32_problem *shape = &self->shape;
    char *sums = scratch + shape->sums_at, *b = scratch + shape->halves_at[1];
    run_arguments product = {
        .data = {scratch + shape->halves_at[0], b, NULL, sums}, .alpha = {1, 0}, .stream = stream};
    TRY(planned_run(&self->mixed, &product));
    product.data[OPERAND_B] = b + shape->length * (int64_t)sizeof(uint16_t);
    product.data[OPERAND_C] = sums;
    product.beta.real = 1.0 / (1 << SPLIT_F32_LOW_SHIFT);
    return planned_run(&self->high, &product);
}

static brim_status run_in(const split_f32_solution *self, char *scratch,
                          const run_arguments *arguments) {
    const split_f32_problem *shape = &self->shape;
    brim_stream *stream = arguments->stream;
    split_f32_parameters parameters = self->parameters;
    epilogue_set_arguments(&parameters.epilogue, arguments);
    parameters.sums = scratch + shape->sums_at;
    for (int side = 0; side < 2; side++) {
        parameters.input[side].data = arguments->data[side ^ shape->swap];
        parameters.input[side].ranges = (line_range *)(scratch + shape->ranges_at[side]);
        parameters.input[side].halves = scratch + shape->halves_at[side];
    }
    TRY(DRIVER(self->device, cuMemsetD8Async, (CUdeviceptr)scratch, 0, shape->halves_at[0],
               stream->handle));
    TRY(launch(self, SPLIT_F32_FIND_RANGES, &parameters, stream));
    TRY(launch(self, SPLIT_F32_SPLIT_INPUTS, &parameters, stream));
    TRY(multiply_halves(self, scratch, stream));
    return launch(self, SPLIT_F32_FINISH, &parameters, stream);
}

static brim_status run(const solution *base, const run_arguments *arguments) {
    const split_f32_solution *self = (const split_f32_solution *)base;
    void *scratch;
    TRY(scratch_alloc(arguments->stream, self->shape.bytes, &scratch));
    brim_status status = run_in(self, scratch, arguments);
    CLEAN_UP(status, scratch_free(arguments->stream, scratch));
    return status;
}

static void describe(const solution *base, text *out) {
    const split_f32_solution *self = (const split_f32_solution *)base;
    text_append(out, "through %zu bytes, mixed halves by [", self->shape.bytes);
    planned_describe(&self->mixed, out);
    text_append(out, "], high halves by [");
    planned_describe(&self->high, out);
    text_append(out, "]");
}

static void destroy(solution *base) {
    split_f32_solution *self = (split_f32_solution *)base;
    planned_destroy(&self->mixed);
    planned_destroy(&self->high);
}

const strategy split_f32_strategy = {.name = "split-f32",
                                     .plan = plan,
                                     .prepare = prepare,
                                     .run = run,
                                     .describe = describe,
                                     .destroy = destroy};
