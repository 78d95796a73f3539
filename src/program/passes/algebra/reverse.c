/* Reverse-mode differentiation. Going from the last node to the first, each adds its share to the
 * gradients of its operands. As in PyTorch, a share is the result's gradient times the conjugate of
 * the derivative, and a real operand takes the real part. */
#include "base/error.h"
#include "base/memory.h"
#include "program/edit/builder.h"
#include "program/passes/algebra/algebra.h"
#include "tensor/type.h"

typedef struct reverser {
    builder build;
    const bool *varies; /* of each storage: it depends on a wanted input */
    int *adjoints;
    draft node;
    reference gradient; /* of the node's result */
} reverser;

static bool is_complex(const reverser *self, const reference *tensor) {
    return type_is_complex(self->build.program->values[tensor->storage].type);
}

static brim_status conjugate(reverser *self, const reference *tensor, reference *out) {
    *out = *tensor;
    return is_complex(self, tensor)
               ? build_operation(&self->build, OPERATION_CONJ, tensor, NULL, out)
               : BRIM_OK;
}

static reference distinct_labels(const reference *tensor) {
    reference shape = {0};
    (void)reference_merge_labels(&shape, tensor);
    return shape;
}

/* Sums `factor` times the share over the labels that the operand lacks, into its gradient. */
static brim_status add_share(reverser *self, const reference *operand, brim_scalar factor,
                             reference share) {
    builder *build = &self->build;
    reference shape = distinct_labels(operand), sum = *operand;
    bool projects = !is_complex(self, operand) && (factor.imag != 0 || is_complex(self, &share));
    if (projects || shape.rank < operand->rank) {
        TRY(build_term(build, (scaled_term){factor, factor.imag != 0, &share, NULL}, &shape,
                       &share));
        factor = (brim_scalar){1, 0};
    }
    if (projects)
        TRY(build_operation(build, OPERATION_REAL, &share, NULL, &share));
    int64_t extents[PROBLEM_MAX_MODES];
    builder whole = *build;
    if (shape.rank < operand->rank) {
        TRY(build_diagonal(build, &share, operand, &share));
        for (int mode = 0; mode < operand->rank; mode++) {
            extents[mode] = build->extents[operand->labels[mode]];
            sum.labels[mode] = share.labels[mode] = mode;
        }
        whole.extents = extents;
    }
    sum.storage = self->adjoints[operand->storage];
    scaled_term term = {factor, is_complex(self, operand), &share,
                        sum.storage == NONE ? NULL : &sum};
    TRY(build_term(&whole, term, &sum, &sum));
    self->adjoints[operand->storage] = sum.storage;
    return BRIM_OK;
}

static bool needs_share(const reverser *self, const reference *operand) {
    return operand->storage != NONE && self->varies[operand->storage];
}

static brim_status reverse_product(reverser *self, const reference *own, const reference *other) {
    reference share, shape = distinct_labels(own);
    if (!needs_share(self, own))
        return BRIM_OK;
    TRY(conjugate(self, other, &share));
    TRY(build_product(&self->build, &self->gradient, &share, &shape, &share));
    return add_share(self, own, (brim_scalar){1, 0}, share);
}

/* The result's gradient, times or over the conjugate of `by`. */
static brim_status scale_gradient(reverser *self, operation_code code, const reference *by,
                                  reference *out) {
    TRY(conjugate(self, by, out));
    return build_operation(&self->build, code, &self->gradient, out, out);
}

static brim_status reverse_quotient(reverser *self, const reference *dividend,
                                    const reference *divisor) {
    reference share, quotient;
    TRY(scale_gradient(self, OPERATION_DIVIDE, divisor, &share));
    if (needs_share(self, dividend))
        TRY(add_share(self, dividend, (brim_scalar){1, 0}, share));
    if (!needs_share(self, divisor))
        return BRIM_OK;
    TRY(conjugate(self, &self->node.operands[NODE_RESULT], &quotient));
    TRY(build_operation(&self->build, OPERATION_MULTIPLY, &share, &quotient, &share));
    return add_share(self, divisor, (brim_scalar){-1, 0}, share);
}

/* For s = z / abs(z), the share is (g - s * s * conj(g)) / (2 * abs(z)). At 0 it is 0, as in
 * PyTorch: the dividend is multiplied by sign(abs(z)), and 1 - sign(abs(z)) joins the divisor. */
static brim_status reverse_sign(reverser *self, const reference *argument) {
    builder *build = &self->build;
    const reference *sign = &self->node.operands[NODE_RESULT];
    reference share, size, mask, guard;
    if (!is_complex(self, argument))
        return BRIM_OK;
    TRY(conjugate(self, &self->gradient, &share));
    TRY(build_operation(build, OPERATION_MULTIPLY, &share, sign, &share));
    TRY(build_operation(build, OPERATION_MULTIPLY, &share, sign, &share));
    TRY(build_term(build, (scaled_term){{-1, 0}, true, &share, &self->gradient}, sign, &share));
    TRY(build_operation(build, OPERATION_ABS, argument, NULL, &size));
    TRY(build_operation(build, OPERATION_SIGN, &size, NULL, &mask));
    TRY(build_number(build, (brim_scalar){1, 0}, false, &guard));
    TRY(build_term(build, (scaled_term){{1, 0}, .tensor = &guard}, sign, &guard));
    TRY(build_term(build, (scaled_term){{-1, 0}, false, &mask, &guard}, sign, &guard));
    TRY(build_term(build, (scaled_term){{1, 0}, false, &size, &guard}, sign, &size));
    TRY(build_operation(build, OPERATION_MULTIPLY, &share, &mask, &share));
    TRY(build_operation(build, OPERATION_DIVIDE, &share, &size, &share));
    return add_share(self, argument, (brim_scalar){0.5, 0}, share);
}

static brim_status reverse_function(reverser *self, operation_code code,
                                    const reference *argument) {
    const reference *result = &self->node.operands[NODE_RESULT];
    brim_scalar factor = scalar_conjugate(self->node.node.alpha);
    reference share = self->gradient;
    switch (code) {
    case OPERATION_CONJ:
        TRY(conjugate(self, &self->gradient, &share));
        break;
    case OPERATION_IMAG:
        factor = (brim_scalar){0, 1};
        break;
    case OPERATION_ABS:
        TRY(build_operation(&self->build, OPERATION_SIGN, argument, NULL, &share));
        TRY(build_operation(&self->build, OPERATION_MULTIPLY, &self->gradient, &share, &share));
        break;
    case OPERATION_SQRT:
        factor = (brim_scalar){0.5, 0};
        TRY(scale_gradient(self, OPERATION_DIVIDE, result, &share));
        break;
    case OPERATION_EXP:
        TRY(scale_gradient(self, OPERATION_MULTIPLY, result, &share));
        break;
    case OPERATION_LOG:
        TRY(scale_gradient(self, OPERATION_DIVIDE, argument, &share));
        break;
    case OPERATION_SIGN:
        return reverse_sign(self, argument);
    default: /* a copy, or the real part */
        break;
    }
    return add_share(self, argument, factor, share);
}

static brim_status reverse_node(reverser *self) {
    const draft *own = &self->node;
    const reference *inputs = &own->operands[NODE_FIRST_INPUT];
    const reference *last = &own->operands[own->node.operand_count - 1];
    int count = own->node.operation_count;
    operation_code code = count                   ? own->operations[count - 1].code
                          : draft_is_product(own) ? OPERATION_MULTIPLY
                                                  : OPERATION_INPUT;
    if (needs_share(self, &own->operands[NODE_ADDEND]))
        TRY(add_share(self, &own->operands[NODE_ADDEND], (brim_scalar){1, 0}, self->gradient));
    if (code == OPERATION_DIVIDE)
        return reverse_quotient(self, inputs, last);
    if (code != OPERATION_MULTIPLY)
        return needs_share(self, inputs) ? reverse_function(self, code, inputs) : BRIM_OK;
    TRY(reverse_product(self, inputs, last));
    return reverse_product(self, last, inputs);
}

static brim_status reverse_nodes(reverser *self) {
    program *whole = self->build.program;
    for (int number = whole->node_count - 1; number >= 0; number--) {
        int result = node_storage(whole, &whole->nodes[number], NODE_RESULT);
        if (!self->varies[result] || self->adjoints[result] == NONE)
            continue;
        draft_load(whole, number, &self->node);
        self->gradient = self->node.operands[NODE_RESULT];
        self->gradient.storage = self->adjoints[result];
        bool is_double = type_is_double(self->node.node.compute) ||
                         type_is_double(whole->values[self->gradient.storage].type);
        self->build = (builder){whole, self->node.extents, is_double ? BRIM_F64 : BRIM_F32,
                                self->node.node.step};
        TRY(reverse_node(self));
    }
    return BRIM_OK;
}

brim_status append_reverse_pass(program *whole, const bool *wanted, int *adjoints) {
    bool *varies = host_calloc(whole->value_count, sizeof *varies);
    if (!varies)
        return BRIM_ERROR_OUT_OF_MEMORY;
    for (int input = 0; input < whole->input_count; input++)
        varies[input] = wanted[input];
    for (const node *each = whole->nodes; each < whole->nodes + whole->node_count; each++)
        for (int operand = NODE_ADDEND; operand < each->operand_count; operand++)
            if (each->operands[operand] != NONE && varies[node_storage(whole, each, operand)])
                varies[node_storage(whole, each, NODE_RESULT)] = true;
    reverser self = {.build.program = whole, .varies = varies, .adjoints = adjoints};
    brim_status status = reverse_nodes(&self);
    free(varies);
    return status;
}
