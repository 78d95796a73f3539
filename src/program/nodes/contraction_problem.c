/* From a contraction node to its problem: each label becomes a mode, with a stride in each operand.
 */
#include "base/error.h"
#include "base/integer.h"
#include "contract/mode_order.h"
#include "program/nodes/contraction.h"
#include "tensor/layout.h"
#include "tensor/type.h"

#include <inttypes.h>

node contraction_node(brim_type compute, int result, int first, int second) {
    node made;
    node_start(&made, &contraction_kind, compute, result);
    made.operand_count += (first != NONE) + (second != NONE);
    made.operands[NODE_FIRST_INPUT] = first;
    made.operands[NODE_FIRST_INPUT + 1] = second;
    return made;
}

static void set_types(const program *whole, const node *self, problem *p) {
    p->input_count = self->operand_count - NODE_FIRST_INPUT;
    p->compute = node_compute_type(whole, self);
    p->allow_tf32 = whole->precision == BRIM_PRECISION_TF32 || self->allows_tf32;
    p->allow_split = whole->precision == BRIM_PRECISION_SPLIT;
    p->adds_outside = false;
    p->addend = ADDEND_APART;
    p->input_is_output = false;
    for (int operand = 0; operand < OPERAND_COUNT; operand++) {
        int number = problem_operand_value(self, operand);
        p->type[operand] = number == NONE ? p->compute : whole->values[number].type;
        p->alignment[operand] = PROBLEM_MAX_ALIGNMENT;
        if (operand != OPERAND_D)
            p->conjugate[operand] =
                number != NONE && type_is_complex(p->type[operand]) &&
                self->conjugate[NODE_OPERAND[operand]] != self->conjugate[NODE_RESULT];
    }
}

/* Modes go in the order of their first use, so that the labels' numbers decide nothing. */
static brim_status collect_modes(const program *whole, const node *self, uint64_t short_cuts,
                                 node_problem *out) {
    problem *p = &out->problem;
    int64_t iterations = 1;
    p->mode_count = 0;
    for (int operand = 0; operand < OPERAND_COUNT; operand++) {
        int number = problem_operand_value(self, operand);
        for (int i = 0; number != NONE && i < whole->values[number].rank; i++) {
            const value_mode *mode = &value_modes(whole, number)[i];
            int64_t width = label_width(whole, mode->label, short_cuts);
            if (width == 1)
                continue;
            int at = 0;
            while (at < p->mode_count && out->labels[at] != mode->label)
                at++;
            if (at == p->mode_count) {
                if (__builtin_mul_overflow(iterations, width, &iterations))
                    return fail(BRIM_ERROR_TOO_LARGE,
                                "the product of the extents overflows 2^63 at mode %d of %c, of "
                                "extent %" PRId64,
                                mode->position, 'A' + operand, width);
                out->labels[at] = mode->label;
                p->modes[p->mode_count++] = (problem_mode){.extent = width, .role = MODE_K};
            }
            p->modes[at].stride[operand] += mode->stride;
            if (operand == OPERAND_D)
                p->modes[at].role = MODE_M;
        }
    }
    return BRIM_OK;
}

static void drop_constant_sums(node_problem *self) {
    problem *p = &self->problem;
    int kept = 0;
    self->repeats = 1;
    for (int i = 0; i < p->mode_count; i++) {
        problem_mode mode = p->modes[i];
        if (mode.role == MODE_K && !mode.stride[OPERAND_A] && !mode.stride[OPERAND_B]) {
            self->repeats *= (double)mode.extent;
            continue;
        }
        mode.role = problem_role_of(&mode);
        self->labels[kept] = self->labels[i];
        p->modes[kept++] = mode;
    }
    p->mode_count = kept;
}

brim_status contraction_problem(const program *whole, const node *self, uint64_t short_cuts,
                                node_problem *out) {
    set_types(whole, self, &out->problem);
    TRY(collect_modes(whole, self, short_cuts, out));
    drop_constant_sums(out);
    return BRIM_OK;
}

brim_status contraction_placed_problem(const node_request *request, node_problem *out) {
    const placement *where = request->where;
    problem *p = &out->problem;
    TRY(contraction_problem(request->program, request->node, where->short_cuts, out));
    for (int operand = 0; operand < OPERAND_COUNT; operand++)
        if (NODE_OPERAND[operand] < request->node->operand_count)
            p->alignment[operand] = where->operands[NODE_OPERAND[operand]].alignment;
    p->addend = where->addend_is_result ? ADDEND_IN_PLACE : ADDEND_APART;
    p->input_is_output = where->input_is_result;
    if (!where->operands[NODE_ADDEND].home)
        problem_drop_addend(p);
    if (p->input_count > 0 && !where->operands[NODE_FIRST_INPUT].home)
        problem_drop_inputs(p);
    return BRIM_OK;
}

/* Strategies and tiles lay out dense copies, which are far larger than an operand whose elements
 * share addresses. */
brim_status contraction_check(const program *whole, const node *self, double *flops) {
    node_problem full;
    TRY(contraction_problem(whole, self, 0, &full));
    const problem *p = &full.problem;
    for (int i = 0; i < COUNT_OF(MATRICES); i++) {
        int64_t elements = problem_elements(p, MATRICES[i]);
        if (elements > LAYOUT_MAX_SPAN / type_size(p->compute))
            return fail(BRIM_ERROR_TOO_LARGE,
                        "%c has %" PRId64 " elements, which as %s are over the limit of 2^60 bytes",
                        'A' + MATRICES[i], elements, brim_type_name(p->compute));
    }
    *flops = problem_flops(p);
    return BRIM_OK;
}

/* The input is laid out as a batch of matrices. Its summed modes take the order that they have in
 * the other input, and the rest the order that they have in the result. If it sums nothing, all of
 * its modes take the result's order. The result follows the inputs likewise. */
brim_status contraction_order_modes(const program *whole, const node *self, int at,
                                    int labels[PROBLEM_MAX_MODES], int *count) {
    static const mode_role roles[] = {MODE_K, MODE_M, MODE_N, MODE_BATCH};
    static const mode_role result_roles[] = {MODE_N, MODE_M, MODE_BATCH};
    static const int result_leaders[MODE_ROLE_COUNT] = {[MODE_N] = OPERAND_B};
    int operand = at == NODE_RESULT ? OPERAND_D : at - NODE_FIRST_INPUT;
    const int leaders[MODE_ROLE_COUNT] = {[MODE_BATCH] = OPERAND_D,
                                          [MODE_M] = OPERAND_D,
                                          [MODE_N] = OPERAND_D,
                                          [MODE_K] = OPERAND_A + OPERAND_B - operand};
    node_problem full;
    TRY(contraction_problem(whole, self, 0, &full));
    problem *p = &full.problem;
    bool sums = false;
    for (int i = 0; i < p->mode_count; i++)
        sums |= p->modes[i].role == MODE_K && (at == NODE_RESULT || p->modes[i].stride[operand]);
    for (int i = 0; i < p->mode_count && !sums; i++)
        p->modes[i].role = MODE_M;
    mode_order order = at == NODE_RESULT
                           ? mode_order_as_matrices(p, operand, result_roles,
                                                    COUNT_OF(result_roles), result_leaders)
                           : mode_order_as_matrices(p, operand, roles, COUNT_OF(roles), leaders);
    for (*count = 0; *count < order.count; ++*count)
        labels[*count] = full.labels[order.modes[*count]];
    return BRIM_OK;
}
