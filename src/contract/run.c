/* One call of a plan: check the pointers, find where they live, choose a device, and run. */
#include "base/error.h"
#include "base/options.h"
#include "contract/buffers.h"
#include "contract/plan.h"
#include "contract/room.h"
#include "contract/tiled/tiling.h"
#include "tensor/type.h"
#include "trace/trace.h"

/* Starting CUDA takes about this long, so shorter work on host data never looks for a GPU. */
static const double WORTH_A_GPU_SECONDS = 0.4;

typedef struct call {
    brim_run_options options;
    step_arguments arguments;
    placement where;
    bool gpu_is_optional; /* Brim chose it for host data */
    size_t peak_bytes;    /* of the last attempt, or 0 if it was not planned */
    bool committed;       /* so it cannot be tried again */
    size_t limit;         /* what is left of the plan's */
    progress listener;
} call;

static bool is_zero(brim_scalar value) {
    return value.real == 0 && value.imag == 0;
}

static brim_status read_scalar(const brim_plan *plan, const brim_scalar *given, const char *name,
                               brim_scalar *value) {
    if (given)
        *value = *given;
    if (value->imag != 0 && !type_is_complex(plan->contraction.problem.compute))
        return fail(BRIM_ERROR_ARGUMENT, "%s has the imaginary part %g, but every operand is real",
                    name, value->imag);
    if (plan->contraction.conjugate_scalars && value->imag != 0)
        value->imag = -value->imag;
    return BRIM_OK;
}

brim_status plan_check_streams(const brim_plan *plan, const brim_run_options *options) {
    if (options->stream && options->cuda_stream)
        return fail(BRIM_ERROR_ARGUMENT, "give either stream or cuda_stream, not both");
    if (options->stream && options->stream->device->set != plan->devices)
        return fail(BRIM_ERROR_ARGUMENT, "the stream and the plan belong to different contexts");
    return BRIM_OK;
}

static brim_status read_options(const brim_plan *plan, const brim_run_options *options, call *c) {
    if (!plan)
        return fail(BRIM_ERROR_ARGUMENT, "the plan is null");
    TRY(options_read(&c->options, sizeof c->options, options, "brim_run_options"));
    TRY(plan_check_streams(plan, &c->options));
    c->limit = plan->memory_limit;
    brim_scalar alpha = {1, 0};
    TRY(read_scalar(plan, c->options.alpha, "alpha", &alpha));
    TRY(read_scalar(plan, c->options.beta, "beta", &c->arguments.beta));
    double repeats = plan->contraction.repeats;
    if (repeats != 0)
        c->arguments.alpha = (brim_scalar){alpha.real * repeats, alpha.imag * repeats};
    return BRIM_OK;
}

static bool is_used(const brim_plan *plan, const call *c, int operand) {
    if (operand == OPERAND_C)
        return !is_zero(c->arguments.beta);
    return operand == OPERAND_D ||
           (operand < plan->contraction.problem.input_count && !is_zero(c->arguments.alpha));
}

static brim_status place_operand(const brim_plan *plan, int operand, brim_data data, call *c) {
    brim_type type = plan->contraction.problem.type[operand];
    if (!data.pointer)
        return fail(BRIM_ERROR_ARGUMENT, "the pointer to %s is null", operand_name(operand));
    uintptr_t bits = (uintptr_t)data.pointer | PROBLEM_MAX_ALIGNMENT;
    c->where.alignment[operand] = (int)(bits & -bits);
    if (c->where.alignment[operand] < type_alignment(type))
        return fail(
            BRIM_ERROR_ARGUMENT, "the pointer to %s, %p, is not aligned to the %d bytes of %s",
            operand_name(operand), data.pointer, type_alignment(type), brim_type_name(type));
    c->arguments.data[operand] = data.pointer;
    if (data.place == BRIM_PLACE_UNKNOWN)
        return device_set_locate(plan->devices, data.pointer, &c->where.home[operand]);
    if (data.place != BRIM_PLACE_HOST)
        return fail(BRIM_ERROR_ARGUMENT, "%s has place %d, which is not a brim_place",
                    operand_name(operand), (int)data.place);
    c->where.home[operand] = device_set_cpu(plan->devices);
    return BRIM_OK;
}

static brim_status check_overlaps(const brim_plan *plan, call *c) {
    void *const *data = c->arguments.data;
    c->where.output_may_overlap = plan->output_may_overlap_itself;
    c->where.addend_is_output =
        data[OPERAND_C] == data[OPERAND_D] && plan->addend_is_laid_out_as_output;
    for (int operand = 0; operand < OPERAND_D; operand++) {
        if (!data[operand] || (operand == OPERAND_C && c->where.addend_is_output))
            continue;
        overlap found = overlap_between(data[operand], &plan->footprints[operand], data[OPERAND_D],
                                        &plan->footprints[OPERAND_D]);
        if (found == OVERLAP_YES)
            return fail(BRIM_ERROR_OVERLAP, "D (at %p) overlaps %s (at %p); %s", data[OPERAND_D],
                        operand_name(operand), data[operand],
                        operand == OPERAND_C ? "C must be D exactly, or apart from it"
                                             : "write the result somewhere else");
        if (found == OVERLAP_UNDECIDED)
            c->where.output_may_overlap = true;
    }
    return BRIM_OK;
}

static brim_status place_operands(const brim_plan *plan, const brim_data *inputs, brim_data output,
                                  call *c) {
    for (int operand = OPERAND_D; operand >= 0; operand--) {
        c->where.alignment[operand] = PROBLEM_MAX_ALIGNMENT;
        if (!is_used(plan, c, operand))
            continue;
        if (operand < OPERAND_C && !inputs)
            return fail(BRIM_ERROR_ARGUMENT, "the array of inputs is null");
        brim_data data = operand < OPERAND_C ? inputs[operand] : output;
        if (operand == OPERAND_C && c->options.addend.pointer)
            data = c->options.addend;
        else if (operand == OPERAND_C && !plan->addend_is_laid_out_as_output)
            return fail(BRIM_ERROR_ARGUMENT,
                        "the pointer to C is null, but beta is not 0 and C is not laid out as D");
        TRY(place_operand(plan, operand, data, c));
    }
    return check_overlaps(plan, c);
}

/* The output's, if it is on one. */
static brim_device *gpu_with_an_operand(const placement *where) {
    for (int operand = OPERAND_D; operand >= 0; operand--)
        if (where->home[operand] && device_is_gpu(where->home[operand]))
            return where->home[operand];
    return NULL;
}

/* Operands that are all in place are not cut, so the pool is not asked for their sake. */
static brim_status set_limit(size_t limit, placement *where) {
    size_t capacity = SIZE_MAX;
    if (placement_crosses_devices(where))
        TRY(room_capacity(where->device, &capacity));
    where->limit = capacity < limit ? capacity : limit;
    return BRIM_OK;
}

brim_status plan_gpu_for_host_data(const brim_plan *plan, double cpu_seconds, brim_device **gpu) {
    *gpu = NULL;
    if (cpu_seconds < WORTH_A_GPU_SECONDS)
        return BRIM_OK;
    brim_device *best;
    const cuda_compiler *compiler;
    brim_status status = device_set_get(plan->devices, "auto", &best);
    if (status == BRIM_OK && device_is_gpu(best) && device_compiler(best, &compiler) == BRIM_OK)
        *gpu = best;
    return plan_may_stay_on_cpu(status) ? BRIM_OK : status;
}

/* Sets *chosen to the first GPU if that should finish in under `cpu_seconds`, transfers included.
 */
static brim_status consider_gpu(const brim_plan *plan, placement where, double cpu_seconds,
                                brim_device **chosen) {
    const problem *p = &plan->contraction.problem;
    if (cpu_seconds < problem_bytes(p) / tiling_link_rate())
        return BRIM_OK;
    TRY(plan_gpu_for_host_data(plan, cpu_seconds, &where.device));
    if (!where.device)
        return BRIM_OK;
    variant *on_gpu;
    brim_status status = set_limit(where.limit, &where);
    if (status == BRIM_OK)
        status = variant_create(p, &where, NULL, &on_gpu);
    if (status != BRIM_OK)
        return plan_may_stay_on_cpu(status) ? BRIM_OK : status;
    if (on_gpu->seconds < cpu_seconds)
        *chosen = where.device;
    variant_destroy(on_gpu);
    return BRIM_OK;
}

static brim_status choose_for_host_data(brim_plan *plan, call *c) {
    c->where.device = device_set_cpu(plan->devices);
    if (plan->strategy || !c->where.home[OPERAND_A])
        return BRIM_OK;
    brim_device *chosen = atomic_load(&plan->device_for_host_data);
    if (!chosen) {
        const variant *on_cpu;
        chosen = c->where.device;
        TRY(set_limit(c->limit, &c->where));
        TRY(plan_variant(plan, &c->where, NULL, &on_cpu));
        TRY(consider_gpu(plan, c->where, on_cpu->seconds, &chosen));
        atomic_store(&plan->device_for_host_data, chosen);
    }
    c->where.device = chosen;
    c->gpu_is_optional = device_is_gpu(chosen);
    return BRIM_OK;
}

brim_status plan_named_device(const brim_plan *plan, brim_stream *stream, brim_device **device) {
    *device = plan->device || !stream ? plan->device : stream->device;
    if (!*device)
        return device_set_preferred(plan->devices, device);
    if (stream && stream->device != *device && device_is_gpu(*device))
        return fail(BRIM_ERROR_ARGUMENT, "the plan is for %s, but the stream is on %s",
                    (*device)->name, stream->device->name);
    return BRIM_OK;
}

static brim_status choose_device(brim_plan *plan, call *c) {
    placement *where = &c->where;
    TRY(plan_named_device(plan, c->options.stream, &where->device));
    if (!where->device)
        where->device = gpu_with_an_operand(where);
    if (!where->device)
        return choose_for_host_data(plan, c);
    for (int operand = 0; operand < OPERAND_COUNT && device_is_gpu(where->device); operand++) {
        brim_device *home = where->home[operand];
        if (home && device_is_gpu(home) && home->driver != where->device->driver)
            return fail(BRIM_ERROR_ARGUMENT, "%s is on %s, which %s cannot reach",
                        operand_name(operand), home->name, where->device->name);
    }
    return BRIM_OK;
}

/* The device of the call's stream. */
static brim_device *queueing_device(const call *c) {
    if (device_is_gpu(c->where.device))
        return c->where.device;
    if (c->options.stream && device_is_gpu(c->options.stream->device))
        return c->options.stream->device;
    brim_device *gpu = gpu_with_an_operand(&c->where);
    return gpu ? gpu : c->where.device;
}

static brim_status run_entered(brim_plan *plan, call *c, brim_device *device) {
    brim_stream borrowed;
    step_arguments arguments = c->arguments;
    arguments.stream = &device->default_stream;
    if (c->options.stream && c->options.stream->device == device) {
        arguments.stream = c->options.stream;
    } else if (c->options.cuda_stream && device_is_gpu(device)) {
        brim_status status = stream_borrow(device, c->options.cuda_stream, &borrowed);
        /* The stream may be another GPU's, which is no fault of the caller's if Brim chose. */
        if (status == BRIM_OK)
            arguments.stream = &borrowed;
        else if (status != BRIM_ERROR_ARGUMENT ||
                 (!c->gpu_is_optional &&
                  (device_is_gpu(c->where.device) || gpu_with_an_operand(&c->where))))
            return status;
    }
    const variant *chosen;
    TRY(plan_variant(plan, &c->where, &arguments, &chosen));
    c->peak_bytes = chosen->peak_bytes;
    if (c->options.progress &&
        (chosen->seconds > PROGRESS_SHORTEST_SECONDS || variant_tiles(chosen) > 1)) {
        if (!c->listener.callback)
            progress_start(&c->listener, &c->options);
        arguments.progress = &c->listener;
    }
    trace_span *span;
    TRY(trace_begin(arguments.stream, &span));
    brim_status status = variant_run(chosen, &arguments, &c->committed);
    if (status == BRIM_OK && arguments.progress)
        status = progress_status(&c->listener);
    return TRACE_END(span, status, "contraction of %.3g flops by %s",
                     problem_flops(&plan->contraction.problem),
                     variant_step(chosen)->step->strategy->name);
}

static const footprint *footprint_of(const brim_plan *plan, int input_count, int operand) {
    if (operand < input_count)
        return &plan->footprints[operand];
    return &plan->footprints[operand == input_count ? OPERAND_D : OPERAND_C];
}

static int inputs_read(const brim_plan *plan) {
    return plan->contraction.repeats != 0 ? plan->contraction.problem.input_count : 0;
}

static brim_status run_placed(brim_plan *plan, call *c) {
    brim_device *device = queueing_device(c), *current = NULL;
    /* A raw stream may still be filling a pinned operand. It belongs to the thread's GPU. */
    if (!device_is_gpu(device) && c->options.cuda_stream)
        TRY(device_set_current(plan->devices, &current));
    if (current)
        device = current;
    CUcontext previous;
    TRY(device_enter(device, &previous));
    return device_leave(device, previous, run_entered(plan, c, device));
}

/* After a lack of memory, lowers the limit to what is free. False if no lower one is worth trying.
 */
static bool lower_limit(const brim_plan *plan, call *c) {
    size_t lower, least = c->gpu_is_optional                     ? ROOM_LEAST_BY_CHOICE
                          : placement_crosses_devices(&c->where) ? ROOM_LEAST_BYTES
                                                                 : 0;
    if (c->peak_bytes == 0 || (plan->strategy && least == 0) ||
        !room_below(c->where.device, c->peak_bytes, &lower) || lower < least)
        return false;
    c->where.limit = lower;
    c->peak_bytes = 0;
    return true;
}

static brim_status run_in_the_room_left(brim_plan *plan, call *c) {
    TRY(set_limit(c->limit, &c->where));
    brim_status status = run_placed(plan, c);
    while (status == BRIM_ERROR_OUT_OF_MEMORY && !c->committed && lower_limit(plan, c))
        status = run_placed(plan, c);
    return status;
}

static brim_status run_call(brim_plan *plan, const brim_data *inputs, brim_data output, call *c) {
    TRY(place_operands(plan, inputs, output, c));
    TRY(choose_device(plan, c));
    brim_status status = run_in_the_room_left(plan, c);
    if (c->gpu_is_optional && !c->committed && plan_may_stay_on_cpu(status)) {
        c->where.device = device_set_cpu(plan->devices);
        c->gpu_is_optional = false;
        return run_in_the_room_left(plan, c);
    }
    return status;
}

static brim_status run_on_pointers(brim_plan *plan, const brim_data *inputs, brim_data output,
                                   const brim_run_options *options, size_t limit) {
    call c = {0};
    TRY(read_options(plan, options, &c));
    c.limit = limit;
    return run_call(plan, inputs, output, &c);
}

static plan_operands operands_of(const brim_plan *plan) {
    return (plan_operands){inputs_read(plan), footprint_of, run_on_pointers};
}

brim_status brim_plan_run(brim_plan *plan, const brim_data *inputs, brim_data output,
                          const brim_run_options *options) {
    if (plan && plan->composite)
        return plan->composite->run(plan, inputs, output, options);
    call c = {0};
    TRY(read_options(plan, options, &c));
    if (plan->contraction.output_is_empty)
        return BRIM_OK;
    if (run_has_buffers(inputs_read(plan), inputs, output, &c.options))
        return run_on_buffers(plan, operands_of(plan), inputs, output, &c.options);
    return run_call(plan, inputs, output, &c);
}

static brim_status preview(brim_plan *plan, call *c, variant **out) {
    TRY(choose_device(plan, c));
    TRY(set_limit(c->limit, &c->where));
    return variant_create(&plan->contraction.problem, &c->where, plan->strategy, out);
}

brim_status plan_preview(brim_plan *plan, brim_stream *stream,
                         brim_device *const home[OPERAND_COUNT], variant **out) {
    call c = {.options.stream = stream,
              .limit = plan->memory_limit,
              .where.output_may_overlap = plan->output_may_overlap_itself};
    for (int operand = 0; operand < OPERAND_COUNT; operand++) {
        c.where.alignment[operand] = PROBLEM_MAX_ALIGNMENT;
        c.where.home[operand] = home[operand];
    }
    return preview(plan, &c, out);
}

/* For a run whose pointers are not known: it has buffers, or no operands at all. */
static brim_status preview_unplaced(brim_plan *plan, const brim_data *inputs, brim_data output,
                                    const call *c, variant **out) {
    brim_device *device, *holder, *home[OPERAND_COUNT];
    TRY(buffers_preview(plan, operands_of(plan), inputs, output, &c->options, &device, &holder));
    for (int operand = 0; operand < OPERAND_COUNT; operand++)
        home[operand] = is_used(plan, c, operand) ? holder : NULL;
    return plan_preview(plan, device ? &device->default_stream : NULL, home, out);
}

brim_status brim_plan_explain(brim_plan *plan, const brim_data *inputs, brim_data output,
                              const brim_run_options *options, char **explanation) {
    if (plan && plan->composite)
        return plan->composite->explain(plan, inputs, output, options, explanation);
    call c = {0};
    text out = {0};
    TRY(read_options(plan, options, &c));
    if (!explanation)
        return fail(BRIM_ERROR_ARGUMENT, "the place for the explanation is null");
    if (plan->contraction.output_is_empty) {
        text_append(&out, "strategy: none\nsteps: none, since the output is empty\n");
        return text_finish(&out, explanation);
    }
    variant *unprepared;
    if (inputs && !run_has_buffers(inputs_read(plan), inputs, output, &c.options)) {
        TRY(place_operands(plan, inputs, output, &c));
        TRY(preview(plan, &c, &unprepared));
    } else {
        TRY(preview_unplaced(plan, inputs, output, &c, &unprepared));
    }
    problem canonical;
    int64_t shift[OPERAND_COUNT];
    variant_problem(&plan->contraction.problem, &unprepared->placement, &canonical);
    problem_normalize(&canonical, shift);
    const variant *tuned = plan_find_variant(plan, &unprepared->placement);
    variant_describe(tuned ? tuned : unprepared, &out);
    problem_describe(&canonical, &out);
    variant_destroy(unprepared);
    return text_finish(&out, explanation);
}
