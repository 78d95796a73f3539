#include "contract/variant.h"

#include "base/error.h"
#include "base/memory.h"
#include "tensor/type.h"

#include <brim/pool.h>

void variant_problem(const problem *whole, const placement *where, problem *out) {
    *out = *whole;
    for (int operand = 0; operand < OPERAND_COUNT; operand++)
        out->alignment[operand] = where->alignment[operand];
    out->addend = where->addend_is_output ? ADDEND_IN_PLACE : ADDEND_APART;
    if (!where->home[OPERAND_C])
        problem_drop_addend(out);
    if (where->home[OPERAND_A])
        return;
    out->input_count = 0;
    for (int input = OPERAND_A; input <= OPERAND_B; input++) {
        out->type[input] = out->compute;
        out->conjugate[input] = false;
        for (int i = 0; i < out->mode_count; i++)
            out->modes[i].stride[input] = 0;
    }
    for (int i = 0; i < out->mode_count; i++)
        if (out->modes[i].role == MODE_K)
            out->modes[i].extent = 1;
}

static bool same_strides(const problem *first, const problem *second, int operand) {
    for (int i = 0; i < first->mode_count; i++)
        if (first->modes[i].stride[operand] != second->modes[i].stride[operand])
            return false;
    return true;
}

static brim_status plan_parts(variant *self, const problem *whole, const char *forced) {
    const placement *where = &self->placement;
    problem given;
    variant_problem(whole, where, &given);
    problem local = given;
    self->direct = true;
    for (int operand = 0; operand < OPERAND_COUNT; operand++) {
        brim_device *home = where->home[operand];
        bool elsewhere = home && home != where->device;
        if (!elsewhere && !(operand == OPERAND_D && where->output_may_overlap))
            continue;
        self->direct = false;
        problem_pack(&local, operand);
        if (operand >= OPERAND_C)
            local.addend = ADDEND_APART;
        if (__builtin_mul_overflow(problem_elements(&local, operand),
                                   type_size(local.type[operand]), &self->staged[operand].bytes))
            return fail(BRIM_ERROR_TOO_LARGE, "the size of a dense copy of %c overflows",
                        'A' + operand);
        if (elsewhere && same_strides(&given, &local, operand))
            continue;
        problem copy;
        if (operand == OPERAND_D)
            problem_copy(&local, operand, &given, operand, &copy);
        else
            problem_copy(&given, operand, &local, operand, &copy);
        TRY(planned_create(home, &copy, NULL, &self->staged[operand].pack));
    }
    if (!where->home[OPERAND_C])
        problem_drop_addend(&local);
    return planned_create(where->device, &local, forced, &self->compute);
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
    for (int operand = 0; operand < OPERAND_COUNT; operand++)
        TRY(planned_prepare(&self->staged[operand].pack));
    return planned_prepare(&self->compute);
}

typedef struct staged_run {
    const variant *variant;
    const step_arguments *arguments;
    void *at_home[OPERAND_COUNT], *on_device[OPERAND_COUNT]; /* dense temporaries */
} staged_run;

static brim_stream *stream_on(const staged_run *run, brim_device *device) {
    brim_stream *given = run->arguments->stream;
    return given->device == device ? given : &device->default_stream;
}

static brim_status run_on(const staged_run *run, brim_device *device, const planned *work,
                          step_arguments arguments) {
    CUcontext previous;
    arguments.stream = stream_on(run, device);
    TRY(device_enter(device, &previous));
    return device_leave(device, previous, planned_run(work, &arguments));
}

static brim_status pack(const staged_run *run, int operand, void *to, void *from) {
    return run_on(run, run->variant->placement.home[operand], &run->variant->staged[operand].pack,
                  (step_arguments){.data = {from, NULL, NULL, to}, .alpha = {1, 0}});
}

/* Returns when the bytes have arrived. */
static brim_status transfer(const staged_run *run, int operand, void *to, const void *from) {
    const placement *where = &run->variant->placement;
    brim_stream *home = stream_on(run, where->home[operand]);
    brim_stream *carrier = device_is_gpu(where->device) ? stream_on(run, where->device) : home;
    if (carrier != home)
        TRY(brim_stream_synchronize(home));
    brim_status status = brim_copy(to, from, run->variant->staged[operand].bytes, carrier);
    CLEAN_UP(status, brim_stream_synchronize(carrier));
    return status;
}

static brim_status allocate_on(const staged_run *run, brim_device *device, size_t bytes,
                               void **temporary) {
    return brim_alloc(brim_device_pool(device), bytes, stream_on(run, device), temporary);
}

/* Everything is allocated first, so that a lack of memory leaves D as it was. */
static brim_status allocate(staged_run *run) {
    const placement *where = &run->variant->placement;
    for (int operand = 0; operand < OPERAND_COUNT; operand++) {
        const struct staged_operand *staged = &run->variant->staged[operand];
        brim_device *home = where->home[operand];
        if (!staged->bytes)
            continue;
        TRY(allocate_on(run, where->device, staged->bytes, &run->on_device[operand]));
        if (staged->pack.step && home != where->device)
            TRY(allocate_on(run, home, staged->bytes, &run->at_home[operand]));
    }
    return BRIM_OK;
}

static brim_status deliver_output(const staged_run *run) {
    const placement *where = &run->variant->placement;
    void *output = run->arguments->data[OPERAND_D];
    void *result = run->on_device[OPERAND_D], *dense = run->at_home[OPERAND_D];
    if (!result)
        return BRIM_OK;
    if (where->home[OPERAND_D] == where->device)
        return pack(run, OPERAND_D, output, result);
    TRY(transfer(run, OPERAND_D, dense ? dense : output, result));
    return dense ? pack(run, OPERAND_D, output, dense) : BRIM_OK;
}

static brim_status run_staged(staged_run *run) {
    const placement *where = &run->variant->placement;
    TRY(allocate(run));
    step_arguments local = *run->arguments;
    for (int operand = 0; operand < OPERAND_COUNT; operand++) {
        if (!run->on_device[operand])
            continue;
        void *given = local.data[operand], *dense = run->at_home[operand];
        local.data[operand] = run->on_device[operand];
        if (operand == OPERAND_D)
            continue;
        if (dense)
            TRY(pack(run, operand, dense, given));
        TRY(transfer(run, operand, run->on_device[operand], dense ? dense : given));
    }
    TRY(run_on(run, where->device, &run->variant->compute, local));
    return deliver_output(run);
}

static bool crosses_devices(const placement *where) {
    for (int operand = 0; operand < OPERAND_COUNT; operand++)
        if (where->home[operand] && where->home[operand] != where->device)
            return true;
    return false;
}

static brim_status refuse_capture(brim_stream *stream) {
    int capture = CU_STREAM_CAPTURE_STATUS_NONE;
    TRY(DRIVER(stream->device, cuStreamIsCapturing, stream->handle, &capture));
    if (capture != CU_STREAM_CAPTURE_STATUS_NONE)
        return fail(BRIM_ERROR_UNSUPPORTED,
                    "a contraction can be captured in a graph only if %s computes it and holds "
                    "every operand",
                    stream->device->name);
    return BRIM_OK;
}

static brim_status release(const staged_run *run, brim_device *device, void *temporary) {
    return temporary ? brim_free(device->pool, temporary, stream_on(run, device)) : BRIM_OK;
}

brim_status variant_run(const variant *self, const step_arguments *arguments) {
    const placement *where = &self->placement;
    if (self->direct && arguments->stream->device == where->device)
        return planned_run(&self->compute, arguments);

    bool waits = crosses_devices(where) || arguments->stream->device != where->device;
    if (waits) {
        TRY(refuse_capture(arguments->stream));
        /* Earlier work on the stream may still be writing a host operand. */
        TRY(brim_stream_synchronize(arguments->stream));
    }
    staged_run run = {.variant = self, .arguments = arguments};
    brim_status status = run_staged(&run);
    if (waits)
        CLEAN_UP(status, brim_stream_synchronize(stream_on(&run, where->home[OPERAND_D])));
    for (int operand = 0; operand < OPERAND_COUNT; operand++) {
        CLEAN_UP(status, release(&run, where->device, run.on_device[operand]));
        CLEAN_UP(status, release(&run, where->home[operand], run.at_home[operand]));
    }
    return status;
}

void variant_describe(const variant *self, text *out) {
    text_append(out, "device: %s\nstrategy: %s\nsteps: ", self->placement.device->name,
                self->compute.step->strategy->name);
    planned_describe(&self->compute, out);
    text_append(out, "\npredicted: %.4g us\n", self->compute.step->seconds * 1e6);
    for (int operand = 0; operand < OPERAND_COUNT; operand++)
        if (self->staged[operand].bytes)
            text_append(out, "staged: %c, on %s, through %zu bytes\n", 'A' + operand,
                        self->placement.home[operand]->name, self->staged[operand].bytes);
}

void variant_destroy(variant *self) {
    for (int operand = 0; operand < OPERAND_COUNT; operand++)
        planned_destroy(&self->staged[operand].pack);
    planned_destroy(&self->compute);
    free(self);
}
