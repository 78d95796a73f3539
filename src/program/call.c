/* Reading a call's arguments. A tiny plan spends much of its time here, hence the `inline`s. */
#include "program/call.h"

#include "base/error.h"
#include "base/options.h"
#include "tensor/layout.h"
#include "tensor/type.h"

static brim_status check_scalar(const brim_scalar *given, const char *name, brim_type compute) {
    if (given && given->imag != 0 && !type_is_complex(compute))
        return fail(BRIM_ERROR_ARGUMENT, "%s has the imaginary part %g, but every operand is real",
                    name, given->imag);
    return BRIM_OK;
}

static brim_scalar read_scalar(const brim_plan *plan, const brim_scalar *given, double by_default) {
    brim_scalar value = given ? *given : (brim_scalar){by_default, 0};
    if (plan->contraction.conjugate_scalars && value.imag != 0)
        value.imag = -value.imag;
    return value;
}

inline brim_status plan_check_run_options(const brim_plan *plan, brim_type compute,
                                          const brim_run_options *options) {
    if (options->stream && options->cuda_stream)
        return fail(BRIM_ERROR_ARGUMENT, "give either stream or cuda_stream, not both");
    if (options->stream && options->stream->device->set != plan->devices)
        return fail(BRIM_ERROR_ARGUMENT, "the stream and the plan belong to different contexts");
    TRY(check_scalar(options->alpha, "alpha", compute));
    return check_scalar(options->beta, "beta", compute);
}

brim_status call_read_options(const brim_plan *plan, const brim_run_options *options,
                              plan_call *c) {
    TRY(options_read(&c->options, sizeof c->options, options, "brim_run_options"));
    TRY(plan_check_run_options(plan, plan->contraction.problem.compute, &c->options));
    c->limit = plan->memory_limit;
    brim_scalar alpha = read_scalar(plan, c->options.alpha, 1);
    c->arguments.beta = read_scalar(plan, c->options.beta, 0);
    double repeats = plan->contraction.repeats;
    if (repeats != 0)
        c->arguments.alpha = (brim_scalar){alpha.real * repeats, alpha.imag * repeats};
    return BRIM_OK;
}

inline bool call_uses_operand(const brim_plan *plan, const plan_call *c, int operand) {
    if (operand == OPERAND_C)
        return !scalar_is_zero(c->arguments.beta);
    return operand == OPERAND_D ||
           (operand < plan->contraction.problem.input_count && !scalar_is_zero(c->arguments.alpha));
}

inline brim_status data_check_pointer(const brim_data *data, brim_type type, const char *name) {
    if (!data->pointer)
        return fail(BRIM_ERROR_ARGUMENT, "the pointer to %s is null", name);
    if (data->offset)
        return offset_without_buffer(name, data->offset);
    if ((uintptr_t)data->pointer & (uintptr_t)(type_alignment(type) - 1))
        return fail(BRIM_ERROR_ARGUMENT,
                    "the pointer to %s, %p, is not aligned to the %d bytes of %s", name,
                    data->pointer, type_alignment(type), brim_type_name(type));
    if (data->place != BRIM_PLACE_UNKNOWN && data->place != BRIM_PLACE_HOST)
        return fail(BRIM_ERROR_ARGUMENT, "%s has place %d, which is not a brim_place", name,
                    (int)data->place);
    return BRIM_OK;
}

static inline brim_status find_home(const brim_plan *plan, const brim_data *data,
                                    brim_device **home, bool *pinned) {
    if (data->place != BRIM_PLACE_HOST)
        return device_set_examine(plan->devices, data->pointer, home, pinned);
    *home = device_set_cpu(plan->devices);
    return BRIM_OK;
}

brim_status plan_find_home(const brim_plan *plan, const brim_data *data, brim_device **home) {
    return find_home(plan, data, home, &(bool){false});
}

static brim_status place_operand(const brim_plan *plan, int operand, brim_data data, plan_call *c) {
    TRY(data_check_pointer(&data, plan->contraction.problem.type[operand], operand_name(operand)));
    uintptr_t bits = (uintptr_t)data.pointer | PROBLEM_MAX_ALIGNMENT;
    c->where.alignment[operand] = (int)(bits & -bits);
    c->arguments.data[operand] = data.pointer;
    return find_home(plan, &data, &c->where.home[operand], &c->has_pinned_operand);
}

static brim_status check_overlaps(const brim_plan *plan, plan_call *c) {
    void *const *data = c->arguments.data;
    c->where.output_may_overlap = plan->output_may_overlap_itself;
    for (int operand = 0; operand < OPERAND_D; operand++) {
        if (!data[operand])
            continue;
        if (data[operand] == data[OPERAND_D] && plan->may_be_output[operand]) {
            *(operand == OPERAND_C ? &c->where.addend_is_output : &c->where.input_is_output) = true;
            continue;
        }
        overlap found = overlap_between(data[operand], &plan->footprints[operand], data[OPERAND_D],
                                        &plan->footprints[OPERAND_D]);
        if (found == OVERLAP_YES)
            return fail(BRIM_ERROR_OVERLAP, "D (at %p) overlaps %s (at %p); %s", data[OPERAND_D],
                        operand_name(operand), data[operand],
                        operand == OPERAND_C ? "C must be D exactly, or apart from it"
                                             : INPUT_OVERLAP_RULE);
        if (found == OVERLAP_UNDECIDED)
            c->where.output_may_overlap = true;
    }
    return BRIM_OK;
}

brim_status call_place_operands(const brim_plan *plan, const brim_data *inputs, brim_data output,
                                plan_call *c) {
    for (int operand = OPERAND_D; operand >= 0; operand--) {
        c->where.alignment[operand] = PROBLEM_MAX_ALIGNMENT;
        if (!call_uses_operand(plan, c, operand))
            continue;
        if (operand < OPERAND_C && !inputs)
            return fail(BRIM_ERROR_ARGUMENT, "the array of inputs is null");
        brim_data data = operand < OPERAND_C ? inputs[operand] : output;
        if (operand == OPERAND_C && c->options.addend.pointer)
            data = c->options.addend;
        else if (operand == OPERAND_C && !plan->may_be_output[OPERAND_C])
            return fail(BRIM_ERROR_ARGUMENT,
                        "the pointer to C is null, but beta is not 0 and C is not laid out as D");
        TRY(place_operand(plan, operand, data, c));
    }
    return check_overlaps(plan, c);
}
