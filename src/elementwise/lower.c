#include "elementwise/lower.h"

#include "base/memory.h"
#include "tensor/type.h"

/* A complex division takes the most. */
enum { MOST_INSTRUCTIONS_AN_OPERATION = 32 };

typedef struct pair {
    int real, imag;
} pair;

static int append(lowered *out, instruction next) {
    for (int i = 0; i < opcode_arity(next.code); i++)
        next.varies |= out->instructions[next.arguments[i]].varies;
    out->instructions[out->count] = next;
    return out->count++;
}

static int number(lowered *out, double value) {
    return append(out, (instruction){.code = OP_NUMBER, .number = value});
}

/* What an instruction negates, or NO_PART. */
static int negated_in(const lowered *out, int at) {
    const instruction *own = &out->instructions[at];
    return own->code == OP_NEGATE ? own->arguments[0] : NO_PART;
}

static int unary(lowered *out, opcode code, int x) {
    if (code == OP_NEGATE && negated_in(out, x) != NO_PART)
        return negated_in(out, x);
    return append(out, (instruction){.code = code, .arguments = {x}});
}

/* Negations move outward until a sum absorbs them, which is exact. So conj() is usually free. */
static int binary(lowered *out, opcode code, int x, int y) {
    int minus_x = negated_in(out, x), minus_y = negated_in(out, y);
    if (code == OP_MULTIPLY && minus_x != NO_PART)
        return unary(out, OP_NEGATE, binary(out, code, minus_x, y));
    if (code == OP_MULTIPLY && minus_y != NO_PART)
        return unary(out, OP_NEGATE, binary(out, code, x, minus_y));
    if ((code == OP_ADD || code == OP_SUBTRACT) && minus_y != NO_PART)
        return binary(out, code == OP_ADD ? OP_SUBTRACT : OP_ADD, x, minus_y);
    if (code == OP_ADD && minus_x != NO_PART)
        return binary(out, OP_SUBTRACT, y, minus_x);
    return append(out, (instruction){.code = code, .arguments = {x, y}});
}

/* a * b + c * d, or their difference. */
static int products(lowered *out, int a, int b, opcode join, int c, int d) {
    int first = binary(out, OP_MULTIPLY, a, b);
    return binary(out, join, first, binary(out, OP_MULTIPLY, c, d));
}

static pair load(lowered *out, const elementwise_problem *p, int operand) {
    bool is_complex = type_is_complex(p->type[operand]), varies = false;
    for (int i = 0; i < p->mode_count; i++)
        varies |= p->modes[i].stride[operand] != 0;
    int at = 0;
    while (at < out->count &&
           (out->instructions[at].code != OP_LOAD || out->instructions[at].operand != operand))
        at++;
    if (at == out->count)
        for (int part = 0; part <= is_complex; part++)
            append(out, (instruction){
                            .code = OP_LOAD, .operand = operand, .part = part, .varies = varies});
    return (pair){at, is_complex ? at + 1 : NO_PART};
}

static pair add(lowered *out, opcode code, pair x, pair y) {
    pair sum = {binary(out, code, x.real, y.real), x.imag};
    if (y.imag == NO_PART)
        return sum;
    if (x.imag != NO_PART)
        sum.imag = binary(out, code, x.imag, y.imag);
    else /* 0 - 0 is +0, which keeps sqrt(1 - z) on NumPy's side of the branch cut */
        sum.imag = code == OP_ADD ? y.imag : binary(out, code, number(out, 0), y.imag);
    return sum;
}

/* Multiplies or divides each part by a real number. */
static pair scale(lowered *out, opcode code, pair x, int by) {
    int real = binary(out, code, x.real, by);
    return (pair){real, x.imag == NO_PART ? NO_PART : binary(out, code, x.imag, by)};
}

static pair multiply(lowered *out, pair x, pair y) {
    if (y.imag == NO_PART)
        return scale(out, OP_MULTIPLY, x, y.real);
    if (x.imag == NO_PART)
        return scale(out, OP_MULTIPLY, y, x.real);
    int real = products(out, x.real, y.real, OP_SUBTRACT, x.imag, y.imag);
    return (pair){real, products(out, x.real, y.imag, OP_ADD, x.imag, y.real)};
}

static pair parts(lowered *out, opcode real_code, opcode imag_code, pair z) {
    int real = binary(out, real_code, z.real, z.imag);
    return (pair){real, binary(out, imag_code, z.real, z.imag)};
}

static pair conjugate(lowered *out, pair z) {
    return (pair){z.real, z.imag == NO_PART ? NO_PART : unary(out, OP_NEGATE, z.imag)};
}

/* Smith's method: x / y is x * conj(w) / (y * conj(w)), for a real multiple w of y near size 1. */
static pair divide(lowered *out, pair x, pair y) {
    if (y.imag == NO_PART)
        return scale(out, OP_DIVIDE, x, y.real);
    pair w = parts(out, OP_SMITH_REAL, OP_SMITH_IMAG, y);
    int divisor = products(out, y.real, w.real, OP_ADD, y.imag, w.imag);
    return scale(out, OP_DIVIDE, multiply(out, x, conjugate(out, w)), divisor);
}

static pair lower_real_function(lowered *out, operation_code code, int x) {
    static const opcode CODES[] = {
        [OPERATION_NEGATE] = OP_NEGATE, [OPERATION_ABS] = OP_ABS, [OPERATION_SQRT] = OP_SQRT,
        [OPERATION_EXP] = OP_EXP,       [OPERATION_LOG] = OP_LOG, [OPERATION_SIGN] = OP_SIGN};
    if (code == OPERATION_CONJ || code == OPERATION_REAL || code == OPERATION_COMPLEX)
        return (pair){x, NO_PART};
    return (pair){code == OPERATION_IMAG ? number(out, 0) : unary(out, CODES[code], x), NO_PART};
}

static pair lower_complex_function(lowered *out, operation_code code, pair z) {
    switch (code) {
    case OPERATION_NEGATE:
        z.real = unary(out, OP_NEGATE, z.real);
        return conjugate(out, z);
    case OPERATION_CONJ:
        return conjugate(out, z);
    case OPERATION_REAL:
        return (pair){z.real, NO_PART};
    case OPERATION_IMAG:
        return (pair){z.imag, NO_PART};
    case OPERATION_ABS:
        return (pair){binary(out, OP_MODULUS, z.real, z.imag), NO_PART};
    case OPERATION_SQRT:
        return parts(out, OP_ROOT_REAL, OP_ROOT_IMAG, z);
    case OPERATION_EXP:
        return parts(out, OP_EXP_REAL, OP_EXP_IMAG, z);
    case OPERATION_LOG:
        return parts(out, OP_LOG_REAL, OP_LOG_IMAG, z);
    case OPERATION_SIGN: {
        int real = binary(out, OP_DIRECTION, z.real, z.imag);
        return (pair){real, binary(out, OP_DIRECTION, z.imag, z.real)};
    }
    default:
        return z;
    }
}

static pair lower_operation(lowered *out, const elementwise_problem *p, const operation *own,
                            const pair *values) {
    switch (own->code) {
    case OPERATION_INPUT:
        return load(out, p, ELEMENTWISE_FIRST_INPUT + own->first);
    case OPERATION_NUMBER: {
        int real = number(out, own->number.real);
        return (pair){real, own->is_complex ? number(out, own->number.imag) : NO_PART};
    }
    case OPERATION_ADD:
        return add(out, OP_ADD, values[own->first], values[own->second]);
    case OPERATION_SUBTRACT:
        return add(out, OP_SUBTRACT, values[own->first], values[own->second]);
    case OPERATION_MULTIPLY:
        return multiply(out, values[own->first], values[own->second]);
    case OPERATION_DIVIDE:
        return divide(out, values[own->first], values[own->second]);
    default:
        return values[own->first].imag == NO_PART
                   ? lower_real_function(out, own->code, values[own->first].real)
                   : lower_complex_function(out, own->code, values[own->first]);
    }
}

/* `place` starts as zeros. It first marks what is needed, and then says where that has moved. */
static void drop_unneeded(lowered *self, int *place) {
    for (int part = 0; part < 2 && self->value[part] != NO_PART; part++)
        place[self->value[part]] = 1;
    for (int i = self->count - 1; i >= 0; i--)
        for (int j = 0; place[i] && j < opcode_arity(self->instructions[i].code); j++)
            place[self->instructions[i].arguments[j]] = 1;
    int count = self->count;
    self->count = 0;
    for (int i = 0; i < count; i++) {
        if (!place[i])
            continue;
        instruction own = self->instructions[i];
        for (int j = 0; j < opcode_arity(own.code); j++)
            own.arguments[j] = place[own.arguments[j]];
        place[i] = append(self, own);
    }
    for (int part = 0; part < 2 && self->value[part] != NO_PART; part++)
        self->value[part] = place[self->value[part]];
}

lowered *lower_expression(const elementwise_problem *p) {
    size_t capacity = (size_t)p->operation_count * MOST_INSTRUCTIONS_AN_OPERATION;
    lowered *self = host_calloc(1, sizeof *self + capacity * (sizeof(instruction) + sizeof(int)));
    if (!self)
        return NULL;
    pair values[EXPRESSION_MAX_OPERATIONS] = {{0}};
    for (int i = 0; i < p->operation_count; i++) {
        values[i] = lower_operation(self, p, &p->operations[i], values);
        if (p->operations[i].is_complex && values[i].imag == NO_PART)
            values[i].imag = number(self, 0);
        self->value[0] = values[i].real;
        self->value[1] = values[i].imag;
    }
    drop_unneeded(self, (int *)(self->instructions + capacity));
    return self;
}

double lowered_cost(const lowered *self, double part_cost) {
    double cost = 0;
    for (int i = 0; i < self->count; i++) {
        opcode code = self->instructions[i].code;
        if (self->instructions[i].varies)
            cost += opcode_is_complex_part(code)           ? part_cost
                    : code == OP_EXP || code == OP_LOG     ? 16
                    : code == OP_DIVIDE || code == OP_SQRT ? 6
                                                           : 1;
    }
    return cost;
}
