#include "program/variant.h"

#include "base/error.h"
#include "base/memory.h"
#include "contract/room.h"
#include "contract/tuning.h"
#include "staging/staging.h"
#include "tensor/type.h"

#include <brim/pool.h>

void variant_problem(const problem *whole, const placement *where, problem *out) {
    *out = *whole;
    for (int operand = 0; operand < OPERAND_COUNT; operand++)
        out->alignment[operand] = where->alignment[operand];
    out->addend = where->addend_is_output ? ADDEND_IN_PLACE : ADDEND_APART;
    out->input_is_output = where->input_is_output;
    if (!where->home[OPERAND_C])
        problem_drop_addend(out);
    if (!where->home[OPERAND_A])
        problem_drop_inputs(out);
}

brim_status placement_set_limit(placement *where, size_t limit) {
    size_t capacity = SIZE_MAX;
    if (placement_crosses_devices(where))
        TRY(room_capacity(where->device, &capacity));
    where->limit = capacity < limit ? capacity : limit;
    return BRIM_OK;
}

/* Makes a temporary the D of `work`. */
static brim_status plan_temporary(variant *self, problem *work) {
    const placement *where = &self->placement;
    problem given = *work, copy;
    problem_pack(work, OPERAND_D);
    work->addend = ADDEND_APART;
    if (!where->home[OPERAND_C])
        problem_drop_addend(work);
    self->temporary_bytes =
        (size_t)problem_elements(work, OPERAND_D) * (size_t)type_size(work->type[OPERAND_D]);
    if (where->home[OPERAND_D] == where->device)
        self->peak_bytes = self->temporary_bytes;
    if (self->peak_bytes > where->limit)
        return fail(BRIM_ERROR_OUT_OF_MEMORY,
                    "the memory limit leaves %zu bytes on %s, but D may overlap an operand, and so "
                    "needs a temporary of %zu",
                    where->limit, where->device->name, self->temporary_bytes);
    problem_copy(work, OPERAND_D, &given, OPERAND_D, &copy);
    planning request = planning_on(NULL, where->home[OPERAND_D]);
    return planner_solve(&request, &copy, &self->copy_out);
}

static brim_status plan_parts(variant *self, const problem *whole, const char *forced) {
    const placement *where = &self->placement;
    problem work;
    variant_problem(whole, where, &work);
    if (where->output_may_overlap)
        TRY(plan_temporary(self, &work));
    planning request = planning_on(NULL, where->device);
    request.forced = forced;
    request.scratch_limit = where->limit - self->peak_bytes;
    if (placement_crosses_devices(where)) {
        TRY(staging_create(&request, where->home, &work, &self->staging));
        self->peak_bytes += self->staging->peak_bytes;
        self->seconds = self->staging->tiling.seconds;
    } else {
        TRY(planner_solve(&request, &work, &self->compute));
        self->peak_bytes += self->compute.solution->scratch_bytes;
        self->seconds = self->compute.solution->seconds;
    }
    return BRIM_OK;
}

brim_status variant_create(const problem *whole, const placement *where, const char *forced,
                           variant **out) {
    variant *self = host_calloc(1, sizeof *self);
    if (!self)
        return BRIM_ERROR_OUT_OF_MEMORY;
    self->placement = *where;
    brim_status status = plan_parts(self, whole, forced);
    if (status != BRIM_OK) {
        variant_destroy(self);
        return status;
    }
    *out = self;
    return BRIM_OK;
}

brim_status variant_prepare(variant *self) {
    TRY(planned_prepare(&self->copy_out));
    return self->staging ? staging_prepare(self->staging) : planned_prepare(&self->compute);
}

brim_status variant_tune(variant *self, const problem *whole, brim_tuning tuning,
                         const char *forced, const run_arguments *arguments) {
    if (tuning == BRIM_TUNING_NONE || !device_is_gpu(self->placement.device) || self->staging ||
        self->copy_out.solution)
        return BRIM_OK;
    problem work;
    variant_problem(whole, &self->placement, &work);
    brim_status status = tune(
        &(tuning_request){tuning, &work, forced, self->placement.limit, arguments}, &self->compute);
    self->peak_bytes = self->compute.solution->scratch_bytes;
    return status;
}

brim_status refuse_capture(brim_stream *stream) {
    bool captured;
    TRY(stream_is_captured(stream, &captured));
    if (captured)
        return fail(BRIM_ERROR_UNSUPPORTED,
                    "a contraction can be captured in a graph only if %s computes it and holds "
                    "every operand",
                    stream->device->name);
    return BRIM_OK;
}

/* `committed` is NULL if the work does not read its D. */
static brim_status run_work(const variant *self, const run_arguments *arguments, bool *committed) {
    brim_device *device = self->placement.device;
    if (self->staging)
        return staging_run(self->staging, arguments, committed);
    run_arguments on_device = *arguments;
    if (arguments->stream->device != device) {
        /* Earlier work on the stream may still be writing a host operand. */
        TRY(brim_stream_synchronize(arguments->stream));
        on_device.stream = &device->default_stream;
    }
    if (committed && arguments->progress && !device_is_gpu(device))
        TRY(progress_report(arguments->progress, 0));
    TRY(room_commit(self->compute.solution->scratch_bytes, on_device.stream, committed));
    return planned_run(&self->compute, &on_device);
}

static brim_status copy_out(const variant *self, void *output, void *temporary,
                            brim_stream *stream) {
    CUcontext previous;
    TRY(device_enter(stream->device, &previous));
    TRY(device_leave(stream->device, previous,
                     planned_copy(&self->copy_out, output, temporary, stream)));
    return self->staging ? brim_stream_synchronize(stream) : BRIM_OK;
}

static brim_status run_through_temporary(const variant *self, const run_arguments *arguments,
                                         bool *committed) {
    brim_device *home = self->placement.home[OPERAND_D];
    brim_stream *stream = stream_on_device(arguments->stream, home);
    run_arguments work = *arguments;
    TRY(brim_alloc(home->pool, self->temporary_bytes, stream, &work.data[OPERAND_D]));
    brim_status status = run_work(self, &work, NULL);
    if (status == BRIM_OK && work.progress)
        status = progress_status(work.progress);
    *committed = status == BRIM_OK;
    if (status == BRIM_OK)
        status = copy_out(self, arguments->data[OPERAND_D], work.data[OPERAND_D], stream);
    CLEAN_UP(status, brim_free(home->pool, work.data[OPERAND_D], stream));
    return status;
}

brim_status variant_run(const variant *self, const run_arguments *arguments, bool *committed) {
    if (self->staging || arguments->stream->device != self->placement.device)
        TRY(refuse_capture(arguments->stream));
    if (self->copy_out.solution)
        return run_through_temporary(self, arguments, committed);
    bool in_place = self->placement.addend_is_output || self->placement.input_is_output;
    return run_work(self, arguments, in_place ? committed : NULL);
}

const planned *variant_step(const variant *self) {
    return self->staging ? &self->staging->shapes[0].compute : &self->compute;
}

int64_t variant_tiles(const variant *self) {
    return self->staging ? self->staging->tiling.steps : 1;
}

void variant_describe(const variant *self, text *out) {
    text_append(out, "device: %s\nstrategy: %s\nsteps: ", self->placement.device->name,
                variant_step(self)->solution->strategy->name);
    planned_describe(variant_step(self), out);
    text_append(out, "\npredicted: %.4g us\npeak memory: %zu bytes\n", self->seconds * 1e6,
                self->peak_bytes);
    if (self->staging)
        staging_describe(self->staging, out);
    if (self->copy_out.solution)
        text_append(out, "temporary: D, on %s, of %zu bytes, since it may overlap an operand\n",
                    self->placement.home[OPERAND_D]->name, self->temporary_bytes);
}

void variant_destroy(variant *self) {
    planned_destroy(&self->compute);
    staging_destroy(self->staging);
    planned_destroy(&self->copy_out);
    free(self);
}
