#include "contract/plan.h"

#include "base/error.h"
#include "base/memory.h"
#include "tensor/type.h"

#include <string.h>

static void find_footprints(brim_plan *plan) {
    const problem *p = &plan->contraction.problem;
    for (int operand = 0; operand < OPERAND_COUNT; operand++) {
        footprint_start(&plan->footprints[operand], type_size(p->type[operand]));
        for (int i = 0; i < p->mode_count; i++)
            if (p->modes[i].stride[operand])
                footprint_add_mode(&plan->footprints[operand], p->modes[i].extent,
                                   p->modes[i].stride[operand]);
    }
    plan->addend_is_laid_out_as_output = p->type[OPERAND_C] == p->type[OPERAND_D];
    for (int i = 0; i < p->mode_count; i++)
        if (p->modes[i].stride[OPERAND_C] != p->modes[i].stride[OPERAND_D])
            plan->addend_is_laid_out_as_output = false;
}

static brim_status fill(brim_plan *plan, const brim_operand *const operands[OPERAND_COUNT],
                        const brim_plan_options *options) {
    TRY(contraction_check(operands, options->precision, &plan->contraction));
    find_footprints(plan);
    overlap with_itself = overlap_with_itself(&plan->footprints[OPERAND_D]);
    if (with_itself == OVERLAP_YES)
        return fail(BRIM_ERROR_OVERLAP,
                    "D overlaps itself: its strides give two of its elements one address");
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

brim_status plan_variant(brim_plan *plan, const placement *where, const variant **found) {
    for (*found = atomic_load(&plan->variants); *found; *found = (*found)->next)
        if (memcmp(&(*found)->placement, where, sizeof *where) == 0)
            return BRIM_OK;
    variant *made;
    TRY(variant_create(&plan->contraction.problem, where, plan->strategy, &made));
    brim_status status = variant_prepare(made);
    if (status != BRIM_OK) {
        variant_destroy(made);
        return status;
    }
    /* Threads that race here each add one. The two are equal, so that is harmless. */
    made->next = atomic_load(&plan->variants);
    while (!atomic_compare_exchange_weak(&plan->variants, &made->next, made)) {
    }
    *found = made;
    return BRIM_OK;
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
