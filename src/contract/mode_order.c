#include "contract/mode_order.h"

mode_order mode_order_of(const problem *p, int operand) {
    mode_order order;
    order.count = problem_memory_order(p, operand, order.modes);
    return order;
}

/* Appends those of the operand's modes that have the role, in the order `from`, and once each. */
static void append_role(const problem *p, int operand, mode_role role, const mode_order *from,
                        uint64_t *listed, mode_order *to) {
    for (int i = 0; i < from->count; i++) {
        int mode = from->modes[i];
        if (p->modes[mode].role != role || !p->modes[mode].stride[operand] || *listed >> mode & 1)
            continue;
        *listed |= UINT64_C(1) << mode;
        to->modes[to->count++] = mode;
    }
}

mode_order mode_order_as_matrices(const problem *p, int operand, const mode_role *roles,
                                  int role_count, const int leaders[MODE_ROLE_COUNT]) {
    const mode_order own = mode_order_of(p, operand);
    mode_order order = {0};
    uint64_t listed = 0;
    for (int i = 0; i < role_count; i++) {
        const mode_order leading = mode_order_of(p, leaders[roles[i]]);
        append_role(p, operand, roles[i], &leading, &listed, &order);
        append_role(p, operand, roles[i], &own, &listed, &order);
    }
    return order;
}

void mode_order_apply(const mode_order *order, problem *p, int operand) {
    int64_t stride = 1;
    for (int i = 0; i < order->count; i++) {
        p->modes[order->modes[i]].stride[operand] = stride;
        stride *= p->modes[order->modes[i]].extent;
    }
    p->alignment[operand] = PROBLEM_MAX_ALIGNMENT;
}
