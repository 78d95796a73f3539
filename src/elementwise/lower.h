/* An expression, lowered to *instructions* on real numbers, which is all that a device computes. A
 * complex value is a pair of them. */
#ifndef BRIM_ELEMENTWISE_LOWER_H
#define BRIM_ELEMENTWISE_LOWER_H

#include "elementwise/elementwise.h"

typedef enum opcode {
    OP_LOAD,
    OP_NUMBER,

    /* Of one argument. */
    OP_COPY,
    OP_NEGATE,
    OP_ABS,
    OP_SIGN,
    OP_SQRT,
    OP_EXP,
    OP_LOG,

    /* Of two. */
    OP_ADD,
    OP_SUBTRACT,
    OP_MULTIPLY,
    OP_DIVIDE,

    /* Of the two parts of a complex number; see complex_parts.h. */
    OP_MODULUS,
    OP_DIRECTION,
    OP_ROOT_REAL,
    OP_ROOT_IMAG,
    OP_EXP_REAL,
    OP_EXP_IMAG,
    OP_LOG_REAL,
    OP_LOG_IMAG,
    OP_SMITH_REAL,
    OP_SMITH_IMAG,

    /* Of three. Lowering makes none of these, but a device may fuse instructions into them. */
    OP_MULTIPLY_ADD,      /* a * b + c */
    OP_MULTIPLY_SUBTRACT, /* a * b - c */
    OP_SUBTRACT_PRODUCT   /* c - a * b */
} opcode;

enum { MOST_ARGUMENTS = 3, NO_PART = -1 };

typedef struct instruction {
    opcode code;
    int arguments[MOST_ARGUMENTS]; /* earlier instructions */
    int operand, part;             /* of a load; part 1 is the imaginary one */
    double number;
    bool varies; /* along some mode */
} instruction;

/* The value needs every instruction, and no part of an operand is loaded twice. */
typedef struct lowered {
    int count;
    int value[2]; /* the instruction of each part; NO_PART for a real value's second */
    instruction instructions[];
} lowered;

static inline int opcode_arity(opcode code) {
    return code < OP_COPY ? 0 : code < OP_ADD ? 1 : code < OP_MULTIPLY_ADD ? 2 : 3;
}

static inline bool opcode_is_complex_part(opcode code) {
    return code >= OP_MODULUS && code <= OP_SMITH_IMAG;
}

/* The caller frees it. NULL for lack of memory. */
lowered *lower_expression(const elementwise_problem *p);

/* The work for one point, in additions, if a part of a complex function costs `part_cost`. */
double lowered_cost(const lowered *self, double part_cost);

#endif
