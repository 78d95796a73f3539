#include "contract/presum.h"

#include "contract/rewrite.h"

static brim_status plan(const planning *request, const problem *p, solution **offer) {
    if (p->input_count < 2)
        return BRIM_OK;
    rewriting how = {.inner = *p};
    bool *moved = how.moved;
    for (int i = 0; i < p->mode_count; i++) {
        int64_t *stride = how.inner.modes[i].stride;
        if (p->modes[i].role != MODE_K || (stride[OPERAND_A] && stride[OPERAND_B]))
            continue;
        int input = stride[OPERAND_A] ? OPERAND_A : OPERAND_B;
        moved[input] = true;
        stride[input] = 0;
    }
    if (!moved[OPERAND_A] && !moved[OPERAND_B])
        return BRIM_OK;
    for (int input = OPERAND_A; input <= OPERAND_B; input++) {
        if (moved[input]) {
            how.inner.type[input] = p->compute;
            problem_pack(&how.inner, input);
        }
    }
    return rewrite_offer(&presum_strategy, request, p, &how, offer);
}

const strategy presum_strategy = {.name = "presum", .plan = plan, REWRITE_STRATEGY_CALLS};
