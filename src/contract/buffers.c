#include "contract/buffers.h"

#include "base/error.h"
#include "base/memory.h"
#include "buffer/buffer.h"

typedef struct buffer_run {
    brim_plan *plan;
    const plan_operands *operands;
    brim_run_options options;
    int count;             /* of operands */
    brim_data *given;      /* zero for an operand that the run does not touch */
    brim_data *pointers;   /* the same, while the buffers are held */
    brim_buffer_use *uses; /* one for each operand in a buffer, in order */
    int use_count;
    bool on_host;
} buffer_run;

static bool is_nonzero(const brim_scalar *value) {
    return value->real != 0 || value->imag != 0;
}

static brim_status blame(const buffer_run *run, int operand, brim_status status) {
    int inputs = run->operands->input_count;
    if (operand < inputs)
        return fail(status, "input %d: %s", operand, brim_last_error());
    return fail(status, "the %s: %s", operand == inputs ? "output" : "addend", brim_last_error());
}

static brim_status gather(buffer_run *run, const brim_data *inputs, brim_data output) {
    const brim_run_options *options = &run->options;
    int input_count = run->operands->input_count;
    bool reads_inputs = !options->alpha || is_nonzero(options->alpha);
    bool adds = options->beta && is_nonzero(options->beta);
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
        const footprint *bytes = run->operands->footprint_of(run->plan, input_count, i);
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
        brim_data data = run->given[(i + run->operands->input_count) % run->count];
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

static brim_status run_held(void *data) {
    buffer_run *run = data;
    const brim_buffer_use *use = run->uses;
    for (int i = 0; i < run->count; i++) {
        run->pointers[i] = run->given[i];
        if (run->given[i].buffer.record)
            run->pointers[i] =
                (brim_data){.pointer = (char *)use++->pointer + run->given[i].offset,
                            .place = run->on_host ? BRIM_PLACE_HOST : BRIM_PLACE_UNKNOWN};
    }
    int input_count = run->operands->input_count;
    run->options.addend = run->pointers[input_count + 1];
    return brim_plan_run(run->plan, run->pointers, run->pointers[input_count], &run->options);
}

static brim_status run_on(buffer_run *run, brim_device *device, brim_stream *borrowed) {
    brim_stream *stream = &device->default_stream;
    run->on_host = !device_is_gpu(device);
    if (!run->on_host && run->options.cuda_stream) {
        TRY(stream_borrow(device, run->options.cuda_stream, borrowed));
        stream = borrowed;
    } else if (!run->on_host && run->options.stream) {
        stream = run->options.stream;
    }
    if (!run->on_host) {
        run->options.stream = stream;
        run->options.cuda_stream = NULL;
    }
    return buffers_operate(run->uses, run->use_count, stream, !run->operands->writes_in_parts,
                           run_held, run);
}

static brim_status place_and_run(buffer_run *run) {
    brim_device *device;
    TRY(plan_named_device(run->plan, run->options.stream, &device));
    if (!device)
        TRY(find_gpu(run, &device));
    if (!device)
        device = device_set_cpu(run->plan->devices);
    CUcontext previous;
    brim_stream borrowed;
    TRY(device_enter(device, &previous));
    return device_leave(device, previous, run_on(run, device, &borrowed));
}

brim_status run_on_buffers(brim_plan *plan, const plan_operands *operands, const brim_data *inputs,
                           brim_data output, const brim_run_options *options) {
    int count = operands->input_count + 2;
    buffer_run run = {.plan = plan,
                      .operands = operands,
                      .options = *options,
                      .count = count,
                      .given = host_calloc(count, sizeof *run.given),
                      .pointers = host_calloc(count, sizeof *run.pointers),
                      .uses = host_calloc(count, sizeof *run.uses)};
    run.options.size = sizeof run.options;
    brim_status status = BRIM_ERROR_OUT_OF_MEMORY;
    if (run.given && run.pointers && run.uses)
        status = gather(&run, inputs, output);
    if (status == BRIM_OK)
        status = place_and_run(&run);
    free(run.given);
    free(run.pointers);
    free(run.uses);
    return status;
}
