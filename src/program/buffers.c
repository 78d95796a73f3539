#include "program/buffers.h"

#include "base/error.h"
#include "base/memory.h"
#include "buffer/buffer.h"
#include "contract/room.h"

typedef struct buffer_run {
    brim_plan *plan;
    plan_operands operands;
    brim_run_options options;
    int count;             /* of operands */
    brim_data *given;      /* zero for an operand that the run does not touch */
    brim_data *pointers;   /* the same, while the buffers are held */
    brim_buffer_use *uses; /* one for each operand in a buffer, in order */
    int use_count;
    brim_device *device; /* computes; NULL if the run is to choose */
    bool on_host;        /* where the buffers are held */
    size_t limit_on_gpu; /* what bringing them there leaves of the plan's */
    bool started;
    progress listener;    /* so that a second attempt does not report less than the first */
    brim_stream borrowed; /* stands for a raw stream */
} buffer_run;

static brim_status blame(const buffer_run *run, int operand, brim_status status) {
    int inputs = run->operands.input_count;
    if (operand < inputs)
        return fail_within(status, "input %d", operand);
    return fail_within(status, "the %s", operand == inputs ? "output" : "addend");
}

static brim_status gather(buffer_run *run, const brim_data *inputs, brim_data output) {
    const brim_run_options *options = &run->options;
    int input_count = run->operands.input_count;
    bool reads_inputs = run_reads_inputs(options);
    bool adds = run_reads_addend(options);
    for (int i = 0; i < input_count && inputs && reads_inputs; i++)
        run->given[i] = inputs[i];
    run->given[input_count] = output;
    if (adds)
        run->given[input_count + 1] = options->addend;
    for (int i = 0; i < run->count; i++) {
        if (!run->given[i].buffer.record)
            continue;
        brim_access access = i != input_count                          ? BRIM_READ
                             : adds && !data_is_given(options->addend) ? BRIM_READ_WRITE
                                                                       : BRIM_WRITE;
        const footprint *bytes = run->operands.footprint_of(run->plan, input_count, i);
        brim_status status =
            buffer_use_for(run->given[i], bytes, access, &run->uses[run->use_count++]);
        if (status != BRIM_OK)
            return blame(run, i, status);
    }
    return BRIM_OK;
}

/* The GPU on which an operand lives, the output's first; or NULL. */
static brim_status find_gpu(const buffer_run *run, brim_device **gpu) {
    for (int i = 0; i < run->count; i++) {
        brim_data data = run->given[(i + run->operands.input_count) % run->count];
        *gpu = NULL;
        if (data.buffer.record) {
            brim_buffer_state state = {.size = sizeof state};
            TRY(brim_buffer_query(data.buffer, &state));
            *gpu = state.device;
        } else if (data.pointer && data.place != BRIM_PLACE_HOST) {
            TRY(device_set_locate(run->plan->devices, data.pointer, gpu));
        }
        if (*gpu && device_is_gpu(*gpu) && (*gpu)->set == run->plan->devices)
            return BRIM_OK;
    }
    *gpu = NULL;
    return BRIM_OK;
}

static size_t limit_left(const buffer_run *run) {
    return run->on_host ? run->plan->memory_limit : run->limit_on_gpu;
}

static brim_status run_held(void *data) {
    buffer_run *run = data;
    const brim_buffer_use *use = run->uses;
    run->started = true;
    for (int i = 0; i < run->count; i++) {
        run->pointers[i] = run->given[i];
        if (run->given[i].buffer.record)
            run->pointers[i] =
                (brim_data){.pointer = (char *)use++->pointer + run->given[i].offset,
                            .place = run->on_host ? BRIM_PLACE_HOST : BRIM_PLACE_UNKNOWN};
    }
    int input_count = run->operands.input_count;
    run->options.addend = run->pointers[input_count + 1];
    return run->operands.run(run->plan, run->pointers, run->pointers[input_count], &run->options,
                             limit_left(run));
}

/* A run can be made again after a lack of memory, unless it reads what it may have written. */
static bool is_repeatable(const buffer_run *run) {
    int count = run->operands.input_count;
    return !run_adds_in_place(&run->options, run->given[count]) &&
           !run_overwrites_input(count, run->given, run->given[count], &run->options);
}

static brim_status hold_and_run(buffer_run *run, brim_stream *stream) {
    return buffers_operate(run->uses, run->use_count, stream, is_repeatable(run), run_held, run);
}

static brim_status run_on_gpu(buffer_run *run) {
    if (run->options.cuda_stream) {
        TRY(stream_borrow(run->device, run->options.cuda_stream, &run->borrowed));
        run->options.stream = &run->borrowed;
        run->options.cuda_stream = NULL;
    } else if (!run->options.stream) {
        run->options.stream = &run->device->default_stream;
    }
    if (!run->on_host) {
        brim_status status = hold_and_run(run, run->options.stream);
        if (status != BRIM_ERROR_OUT_OF_MEMORY || (run->started && !is_repeatable(run)))
            return status;
        run->on_host = true;
    }
    bool captured;
    TRY(stream_is_captured(run->options.stream, &captured));
    if (captured)
        return fail(BRIM_ERROR_UNSUPPORTED, "buffers cannot be captured in a graph");
    return hold_and_run(run, &device_set_cpu(run->plan->devices)->default_stream);
}

/* Bringing buffers to the GPU counts against a memory limit, and may take up to half of it. */
static brim_status choose_holder(buffer_run *run) {
    TRY(plan_named_device(run->plan, run->options.stream, &run->device));
    if (!run->device)
        TRY(find_gpu(run, &run->device));
    run->on_host = true;
    if (!run->device || !device_is_gpu(run->device))
        return BRIM_OK;
    size_t capacity, total, missing, limit = run->plan->memory_limit;
    TRY(buffers_measure(run->uses, run->use_count, run->device, &total, &missing));
    TRY(room_capacity(run->device, &capacity));
    run->on_host = missing > 0 && (missing > limit / 2 || total > capacity);
    run->limit_on_gpu = missing > 0 && limit != SIZE_MAX ? limit / 2 : limit;
    return BRIM_OK;
}

static brim_status run_where_chosen(buffer_run *run) {
    if (!run->device || !device_is_gpu(run->device))
        return hold_and_run(run, &device_set_cpu(run->plan->devices)->default_stream);
    CUcontext previous;
    TRY(device_enter(run->device, &previous));
    return device_leave(run->device, previous, run_on_gpu(run));
}

static int pass_on_report(void *listener, double done) {
    return progress_report(listener, done) != BRIM_OK;
}

/* Close it after a failure too. */
static brim_status open_run(brim_plan *plan, plan_operands operands, const brim_data *inputs,
                            brim_data output, const brim_run_options *options, buffer_run *run) {
    int count = operands.input_count + 2;
    *run = (buffer_run){.plan = plan,
                        .operands = operands,
                        .options = *options,
                        .count = count,
                        .given = host_calloc(count, sizeof *run->given),
                        .pointers = host_calloc(count, sizeof *run->pointers),
                        .uses = host_calloc(count, sizeof *run->uses)};
    run->options.size = sizeof run->options;
    if (options->progress) {
        progress_start(&run->listener, options->progress, options->progress_data, NULL);
        run->options.progress = pass_on_report;
        run->options.progress_data = &run->listener;
    }
    if (!run->given || !run->pointers || !run->uses)
        return BRIM_ERROR_OUT_OF_MEMORY;
    TRY(gather(run, inputs, output));
    return choose_holder(run);
}

static brim_status close_run(buffer_run *run, brim_status status) {
    free(run->given);
    free(run->pointers);
    free(run->uses);
    return status;
}

brim_status run_on_buffers(brim_plan *plan, plan_operands operands, const brim_data *inputs,
                           brim_data output, const brim_run_options *options) {
    buffer_run run;
    brim_status status = open_run(plan, operands, inputs, output, options, &run);
    return close_run(&run, status == BRIM_OK ? run_where_chosen(&run) : status);
}

brim_status buffers_preview(brim_plan *plan, plan_operands operands, const brim_data *inputs,
                            brim_data output, const brim_run_options *options, brim_device **device,
                            brim_device **holder, size_t *limit) {
    if (!inputs) {
        TRY(plan_named_device(plan, options->stream, device));
        if (!*device)
            TRY(device_set_get(plan->devices, "auto", device));
        *holder = *device;
        *limit = plan->memory_limit;
        return BRIM_OK;
    }
    buffer_run run;
    brim_status status = open_run(plan, operands, inputs, output, options, &run);
    *device = run.device;
    *holder = run.on_host ? device_set_cpu(plan->devices) : run.device;
    *limit = limit_left(&run);
    return close_run(&run, status);
}
