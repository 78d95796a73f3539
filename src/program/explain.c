/* What a call would do, found without running it. */
#include "base/error.h"
#include "program/call.h"

static brim_status preview(brim_plan *plan, plan_call *c, variant **out) {
    TRY(call_choose_device(plan, c));
    TRY(placement_set_limit(&c->where, c->limit));
    return variant_create(&plan->contraction.problem, &c->where, plan->strategy, out);
}

brim_status plan_preview(brim_plan *plan, brim_stream *stream, const placement *where,
                         variant **out) {
    plan_call c = {.options.stream = stream,
                   .limit = where->limit,
                   .where.addend_is_output =
                       where->addend_is_output && plan->may_be_output[OPERAND_C],
                   .where.input_is_output = where->input_is_output,
                   .where.output_may_overlap = plan->output_may_overlap_itself};
    for (int operand = 0; operand < OPERAND_COUNT; operand++) {
        c.where.alignment[operand] = PROBLEM_MAX_ALIGNMENT;
        c.where.home[operand] = where->home[operand];
    }
    return preview(plan, &c, out);
}

/* For a run whose pointers are not known: it has buffers, or no operands at all. */
static brim_status preview_unplaced(brim_plan *plan, const brim_data *inputs, brim_data output,
                                    const plan_call *c, variant **out) {
    brim_device *device, *holder;
    placement where = {.addend_is_output = run_adds_in_place(&c->options, output),
                       .input_is_output = run_overwrites_input(plan_inputs_read(plan), inputs,
                                                               output, &c->options)};
    TRY(buffers_preview(plan, contraction_operands(plan), inputs, output, &c->options, &device,
                        &holder, &where.limit));
    for (int operand = 0; operand < OPERAND_COUNT; operand++)
        where.home[operand] = call_uses_operand(plan, c, operand) ? holder : NULL;
    return plan_preview(plan, device ? &device->default_stream : NULL, &where, out);
}

brim_status brim_plan_explain(brim_plan *plan, const brim_data *inputs, brim_data output,
                              const brim_run_options *options, char **explanation) {
    if (!plan)
        return fail(BRIM_ERROR_ARGUMENT, "the plan is null");
    if (plan->composite)
        return plan->composite->explain(plan, inputs, output, options, explanation);
    plan_call c = {0};
    text out = {0};
    TRY(call_read_options(plan, options, &c));
    if (!explanation)
        return fail(BRIM_ERROR_ARGUMENT, "the place for the explanation is null");
    if (plan->contraction.output_is_empty) {
        text_append(&out, "strategy: none\nsteps: none, since the output is empty\n");
        return text_finish(&out, explanation);
    }
    variant *unprepared;
    if (inputs && !run_has_buffers(plan_inputs_read(plan), inputs, output, &c.options)) {
        TRY(call_place_operands(plan, inputs, output, &c));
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
