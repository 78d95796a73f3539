#include "program/plan.h"

#include "base/error.h"
#include "base/memory.h"
#include "tensor/type.h"

#include <string.h>

static void find_footprints(brim_plan *plan) {
    const problem *p = &plan->contraction.problem;
    for (int operand = 0; operand < OPERAND_COUNT; operand++)
        problem_footprint(p, operand, &plan->footprints[operand]);
    for (int operand = 0; operand < OPERAND_D; operand++)
        plan->may_be_output[operand] = problem_is_like_output(p, operand) &&
                                       (operand == OPERAND_C || problem_extent(p, MODE_K) == 1);
}

static brim_status fill(brim_plan *plan, const brim_operand *const operands[OPERAND_COUNT],
                        const brim_plan_options *options) {
    TRY(contraction_check(operands, options->precision, &plan->contraction));
    if ((unsigned)options->tuning > BRIM_TUNING_MEASURE)
        return fail(BRIM_ERROR_ARGUMENT, "tuning is %d, which is not a brim_tuning",
                    (int)options->tuning);
    plan->tuning = options->tuning;
    find_footprints(plan);
    overlap with_itself = overlap_with_itself(&plan->footprints[OPERAND_D]);
    if (with_itself == OVERLAP_YES)
        return fail(
            BRIM_ERROR_OVERLAP,
            "the output D overlaps itself: its strides give two of its elements one address");
    plan->output_may_overlap_itself = with_itself == OVERLAP_UNDECIDED;
    if (options->strategy && !(plan->strategy = host_strdup(options->strategy)))
        return BRIM_ERROR_OUT_OF_MEMORY;
    return BRIM_OK;
}

brim_status plan_create(device_set *devices, const brim_operand *const operands[OPERAND_COUNT],
                        const brim_plan_options *options, brim_plan **plan) {
    brim_plan *made = host_calloc(1, sizeof *made);
    if (!made)
        return BRIM_ERROR_OUT_OF_MEMORY;
    made->devices = devices;
    made->device = options->device;
    made->memory_limit = options->memory_limit ? options->memory_limit : SIZE_MAX;
    brim_status status = fill(made, operands, options);
    if (status != BRIM_OK) {
        brim_plan_destroy(made);
        return status;
    }
    *plan = made;
    return BRIM_OK;
}

static const variant *find_among(const variant *first, const placement *where) {
    while (first && memcmp(&first->placement, where, sizeof *where) != 0)
        first = first->next;
    return first;
}

const variant *plan_find_variant(const brim_plan *plan, const placement *where) {
    return find_among(atomic_load(&plan->variants), where);
}

brim_status plan_variant(brim_plan *plan, const placement *where, const run_arguments *arguments,
                         const variant **found) {
    if ((*found = plan_find_variant(plan, where)))
        return BRIM_OK;
    variant *made;
    TRY(variant_create(&plan->contraction.problem, where, plan->strategy, &made));
    brim_status status = variant_prepare(made);
    if (status == BRIM_OK) {
        status =
            variant_tune(made, &plan->contraction.problem, plan->tuning, plan->strategy, arguments);
        if (status == BRIM_ERROR_OUT_OF_MEMORY && plan->tuning_is_optional)
            status = BRIM_OK;
    }
    /* Threads that race here may have measured differently, so the first one's variant stands. */
    made->next = atomic_load(&plan->variants);
    while (status == BRIM_OK && !(*found = find_among(made->next, where))) {
        if (atomic_compare_exchange_weak(&plan->variants, &made->next, made)) {
            *found = made;
            return BRIM_OK;
        }
    }
    variant_destroy(made);
    return status;
}

void brim_plan_destroy(brim_plan *plan) {
    if (!plan)
        return;
    if (plan->composite) {
        plan->composite->destroy(plan);
        return;
    }
    for (variant *each = atomic_load(&plan->variants), *next; each; each = next) {
        next = each->next;
        variant_destroy(each);
    }
    free(plan->strategy);
    free(plan);
}
