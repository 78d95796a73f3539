#include "staging/slot_order.h"

#include "base/integer.h"
#include "tensor/type.h"

enum { SHORTEST_RUN_BYTES = 256 };

void slot_order_as_given(const problem *p, slot_order *out) {
    for (int operand = 0; operand < OPERAND_COUNT; operand++)
        out->of[operand] = mode_order_of(p, operand);
    out->of_sums = out->of[OPERAND_D];
    out->sums_differ = false;
}

static mode_role fastest_role(const problem *p, const mode_order *order) {
    return order->count > 0 ? p->modes[order->modes[0]].role : MODE_BATCH;
}

static bool has_role(const problem *p, const mode_order *order, mode_role role) {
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
        const mode_order *order = &given->of[MATRICES[i]];
        int score = 2 * !staged[MATRICES[i]] + (fastest_role(p, order) == role);
        if (has_role(p, order, role) && score > best) {
            leader = MATRICES[i];
            best = score;
        }
    }
    return leader;
}

/* The bytes that are contiguous both at home and in that order. */
static int64_t run_bytes(const problem *p, const mode_order *order, int operand) {
    int64_t run = 1;
    for (int i = 0; i < order->count && p->modes[order->modes[i]].stride[operand] == run; i++)
        run *= p->modes[order->modes[i]].extent;
    return run * type_size(p->type[operand]);
}

void slot_order_as_matrices(const problem *p, const bool staged[OPERAND_COUNT], slot_order *out) {
    slot_order given;
    slot_order_as_given(p, &given);
    *out = given;
    int leaders[MODE_ROLE_COUNT];
    for (int role = 0; role < MODE_ROLE_COUNT; role++)
        leaders[role] = leader_of(p, staged, &given, (mode_role)role);
    for (int i = 0; i < COUNT_OF(MATRICES); i++) {
        int operand = MATRICES[i];
        const mode_role roles[] = {fastest_role(p, &given.of[operand]), MODE_K, MODE_M, MODE_N,
                                   MODE_BATCH};
        mode_order order = mode_order_as_matrices(p, operand, roles, COUNT_OF(roles), leaders);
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
