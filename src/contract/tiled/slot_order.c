#include "contract/tiled/slot_order.h"

#include "base/integer.h"
#include "tensor/type.h"

enum { SHORTEST_RUN_BYTES = 256 };

void slot_order_as_given(const problem *p, slot_order *out) {
    for (int operand = 0; operand < OPERAND_COUNT; operand++)
        out->of[operand].count = problem_memory_order(p, operand, out->of[operand].modes);
    out->of_sums = out->of[OPERAND_D];
    out->sums_differ = false;
}

static mode_role fastest_role(const problem *p, const mode_list *order) {
    return order->count > 0 ? p->modes[order->modes[0]].role : MODE_BATCH;
}

static bool has_role(const problem *p, const mode_list *order, mode_role role) {
    for (int i = 0; i < order->count; i++)
        if (p->modes[order->modes[i]].role == role)
            return true;
    return false;
}

/* The operand whose order a role's modes keep: one that is used in place, or else one whose runs
 * are along that role. An input comes before D, which is rearranged only once. */
static int leader_of(const problem *p, const bool staged[OPERAND_COUNT], const slot_order *given,
                     mode_role role) {
    int leader = OPERAND_D, best = -1;
    for (int i = 0; i < COUNT_OF(MATRICES); i++) {
        const mode_list *order = &given->of[MATRICES[i]];
        int score = 2 * !staged[MATRICES[i]] + (fastest_role(p, order) == role);
        if (has_role(p, order, role) && score > best) {
            leader = MATRICES[i];
            best = score;
        }
    }
    return leader;
}

static void append(const problem *p, const mode_list *from, mode_role role, int operand,
                   mode_list *to) {
    for (int i = 0; i < from->count; i++) {
        int mode = from->modes[i];
        bool is_new = p->modes[mode].role == role && p->modes[mode].stride[operand];
        for (int j = 0; j < to->count; j++)
            is_new &= to->modes[j] != mode;
        if (is_new)
            to->modes[to->count++] = mode;
    }
}

static mode_list matrix_order(const problem *p, const bool staged[OPERAND_COUNT],
                              const slot_order *given, int operand) {
    const mode_list *own = &given->of[operand];
    const mode_role roles[] = {fastest_role(p, own), MODE_K, MODE_M, MODE_N, MODE_BATCH};
    mode_list order = {0};
    for (int i = 0; i < COUNT_OF(roles); i++) {
        append(p, &given->of[leader_of(p, staged, given, roles[i])], roles[i], operand, &order);
        append(p, own, roles[i], operand, &order);
    }
    return order;
}

/* The bytes that are contiguous both at home and in that order. */
static int64_t run_bytes(const problem *p, const mode_list *order, int operand) {
    int64_t run = 1;
    for (int i = 0; i < order->count && p->modes[order->modes[i]].stride[operand] == run; i++)
        run *= p->modes[order->modes[i]].extent;
    return run * type_size(p->type[operand]);
}

void slot_order_as_matrices(const problem *p, const bool staged[OPERAND_COUNT], slot_order *out) {
    slot_order given;
    slot_order_as_given(p, &given);
    *out = given;
    for (int i = 0; i < COUNT_OF(MATRICES); i++) {
        int operand = MATRICES[i];
        mode_list order = matrix_order(p, staged, &given, operand);
        bool has_runs = run_bytes(p, &order, operand) >= SHORTEST_RUN_BYTES;
        if (staged[operand] && has_runs)
            out->of[operand] = order;
        if (operand == OPERAND_D) {
            out->of_sums = order;
            for (int j = 0; j < order.count; j++)
                out->sums_differ |= order.modes[j] != out->of[OPERAND_D].modes[j];
        }
    }
}

void slot_order_apply(const mode_list *order, problem *p, int operand) {
    int64_t stride = 1;
    for (int i = 0; i < order->count; i++) {
        p->modes[order->modes[i]].stride[operand] = stride;
        stride *= p->modes[order->modes[i]].extent;
    }
    p->alignment[operand] = PROBLEM_MAX_ALIGNMENT;
}
