/* The strategy that runs the repack kernels. */
#include "contract/gpu/repack/repack.h"

#include "base/error.h"
#include "base/integer.h"
#include "base/memory.h"
#include "contract/gpu/machine.h"
#include "contract/gpu/persistent.h"
#include "contract/gpu/split_k.h"
#include "contract/gpu/strategies.h"
#include "kernel/builtin.h"
#include "pool/arena.h"

#include <inttypes.h>

/* The kernel seldom comes nearer than this to the least time that a problem could take. */
static const double BEST_OVER_LEAST = 1.06;

typedef struct repack_solution {
    solution base;
    brim_device *device;
    repack_problem facts;
    repack_choice choice;
    repack_geometry geometry;
    split_k split;
    kernel_function *function, *pack;
    repack_parameters parameters;
} repack_solution;

brim_status repack_offer(brim_device *device, const problem *p, const repack_choice *choice,
                         solution **offer) {
    repack_solution *self = host_calloc(1, sizeof *self);
    if (!self)
        return BRIM_ERROR_OUT_OF_MEMORY;
    if (!repack_problem_init(&self->facts, device, p, choice->swap) ||
        !repack_geometry_init(&self->facts, choice, true, &self->geometry)) {
        free(self);
        return BRIM_OK;
    }
    double modelled = repack_predict(&repack_fitted_weights, &self->facts, choice, &self->geometry);
    self->base = (solution){.strategy = &repack_strategy,
                            .seconds = gpu_bound_wgmma_seconds(device, GPU_UNIT_TENSOR_16_BIT,
                                                               problem_flops(p), modelled),
                            .scratch_bytes = repack_scratch_bytes(&self->facts, &self->geometry) +
                                             choice->is_dynamic * sizeof(unsigned)};
    self->device = device;
    self->choice = *choice;
    *offer = &self->base;
    return BRIM_OK;
}

static brim_status plan(const planning *request, const problem *p, solution **offer) {
    if (!request->forced &&
        (gpu_is_small(p) ||
         BEST_OVER_LEAST * gpu_least_seconds(request->device, p) >= request->seconds_to_beat))
        return BRIM_OK;
    repack_weights weights = repack_fitted_weights;
    gpu_perturb_weights(&weights, sizeof weights, request->attempt);
    const repack_search_request search = {
        .weights = &weights,
        .device = request->device,
        .scratch_limit = gpu_temporary_limit(request->device, request->scratch_limit),
        .seed = request->attempt,
        .seconds_to_beat = request->seconds_to_beat};
    repack_choice choice;
    if (repack_search(&search, p, &choice) >= request->seconds_to_beat)
        return BRIM_OK;
    return repack_offer(request->device, p, &choice, offer);
}

static size_t packed_bytes(const repack_solution *self) {
    return self->geometry.packed_bytes[0] + self->geometry.packed_bytes[1];
}

static brim_status prepare(solution *base) {
    repack_solution *self = (repack_solution *)base;
    const problem *whole = &self->facts.problem;
    problem stored;
    TRY(split_k_prepare(&self->split, self->device, whole, self->geometry.splits, &stored));
    repack_encode(&self->facts, &stored, &self->choice, &self->geometry, &self->parameters);
    self->parameters.output.split_stride = (long long)self->split.bytes_each;
    char entry[KERNEL_ENTRY_CAPACITY];
    if (packed_bytes(self))
        TRY(builtin_kernel_get(self->device, repack_pack_entry(entry), entry, &self->pack));
    const char *source = repack_kernel_entry(whole->type[OPERAND_A], self->geometry.kernel, entry);
    return builtin_kernel_get(self->device, source, entry, &self->function);
}

static brim_status pack(const repack_solution *self, char *scratch, repack_parameters *parameters,
                        brim_stream *stream) {
    const repack_geometry *g = &self->geometry;
    for (int side = 0; side < 2; side++)
        if (self->choice.packs[side])
            parameters->input[side].packed = scratch + side * g->packed_bytes[0];
    int64_t bytes = REPACK_PACK_TABLE(2LL, g->groups) +
                    4LL * g->extent[MODE_BATCH] * max_i64(g->slots[0], g->slots[1]);
    return builtin_kernel_launch(
        self->pack, parameters->input[0].packing_blocks + parameters->input[1].packing_blocks,
        REPACK_PACK_THREADS, (unsigned)bytes, parameters, sizeof *parameters, stream);
}

static brim_status launch(const solution *base, const run_arguments *arguments) {
    const repack_solution *self = (const repack_solution *)base;
    brim_stream *stream = arguments->stream;
    repack_parameters parameters = self->parameters;
    epilogue_set_arguments(&parameters.epilogue, arguments);
    for (int side = 0; side < 2; side++)
        parameters.input[side].data = arguments->data[side ^ self->choice.swap];
    void *scratch = NULL;
    if (packed_bytes(self))
        TRY(scratch_alloc(stream, packed_bytes(self), &scratch));
    brim_status status = scratch ? pack(self, scratch, &parameters, stream) : BRIM_OK;
    if (status == BRIM_OK)
        status = launch_persistent(&(persistent_launch){self->function, self->geometry.blocks,
                                                        self->geometry.memory.total, &parameters,
                                                        sizeof parameters, self->choice.is_dynamic,
                                                        &parameters.job_counter},
                                   stream);
    if (scratch)
        CLEAN_UP(status, scratch_free(stream, scratch));
    return status;
}

static brim_status run(const solution *base, const run_arguments *arguments) {
    return split_k_run(&((const repack_solution *)base)->split, base, launch, arguments);
}

static const char *loading_name(const repack_choice *choice, int side) {
    return choice->packs[side] ? "packed" : choice->bulk[side] ? "runs" : "chunks";
}

static void describe(const solution *base, text *out) {
    const repack_solution *self = (const repack_solution *)base;
    const repack_choice *c = &self->choice;
    const repack_geometry *g = &self->geometry;
    text_append(out, "box=");
    for (int i = 0; i < self->facts.problem.mode_count; i++)
        text_append(out, "%s%d", i ? "x" : "", c->tile[i]);
    text_append(out, " tile=%dx%d terms=%d", g->extent[MODE_M], g->extent[MODE_N],
                g->extent[MODE_K]);
    if (g->extent[MODE_BATCH] > 1)
        text_append(out, " entries=%d", g->extent[MODE_BATCH]);
    text_append(out, " inputs=%s,%s%s%s%s%s%s stages=%d images=%d jobs=%" PRId64 " splits=%" PRId64,
                loading_name(c, 0), loading_name(c, 1), c->holds_b ? " held" : "",
                c->swap ? " swapped" : "", c->prefetches ? " prefetches" : "",
                g->evicts ? " evicts" : "", c->is_dynamic ? " dynamic" : "", g->stages, g->images,
                g->jobs, g->splits);
}

static void destroy(solution *base) {
    accumulator_destroy(&((repack_solution *)base)->split.sums);
}

const strategy repack_strategy = {.name = "repack",
                                  .plan = plan,
                                  .prepare = prepare,
                                  .run = run,
                                  .describe = describe,
                                  .destroy = destroy};
