/* An *expression* is a list of operations on single elements. Each refers to earlier ones by their
 * place in the list, and the last gives the expression's value. */
#ifndef BRIM_ELEMENTWISE_EXPRESSION_H
#define BRIM_ELEMENTWISE_EXPRESSION_H

#include <brim/plan.h>

enum { EXPRESSION_MAX_INPUTS = 62, EXPRESSION_MAX_OPERATIONS = 256 };

typedef enum operation_code {
    OPERATION_INPUT, /* `first` is the input's number */
    OPERATION_NUMBER,

    /* Of `first` and `second`. A real one stays real beside a complex one, so that 2 * z scales
     * each part of z alone. */
    OPERATION_ADD,
    OPERATION_SUBTRACT,
    OPERATION_MULTIPLY,
    OPERATION_DIVIDE,

    /* Of `first`, which may be real or complex. They are NumPy's: the root of a negative real
     * number is NaN, and that of a complex one is the principal root. */
    OPERATION_NEGATE,
    OPERATION_CONJ,
    OPERATION_REAL,
    OPERATION_IMAG,
    OPERATION_ABS,
    OPERATION_SQRT,
    OPERATION_EXP,
    OPERATION_LOG,
    OPERATION_SIGN,   /* x / abs(x), but 0 at 0; the derivative of abs */
    OPERATION_COMPLEX /* the same number, as a complex one */
} operation_code;

typedef struct operation {
    operation_code code;
    int first, second;
    bool is_complex; /* of its value */
    brim_scalar number;
} operation;

/* How many earlier operations it reads. */
static inline int operation_arity(operation_code code) {
    return code < OPERATION_ADD ? 0 : code < OPERATION_NEGATE ? 2 : 1;
}

#endif
