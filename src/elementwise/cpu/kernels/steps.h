/* The interpreter: a loop over a strip for each opcode, and for each way that its arguments can be
 * uniform along the columns. */
#ifndef BRIM_ELEMENTWISE_CPU_KERNELS_STEPS_H
#define BRIM_ELEMENTWISE_CPU_KERNELS_STEPS_H

#include "elementwise/cpu/kernels/functions.h"
#include "elementwise/cpu/kernels/kernels.h"

#ifndef STEP_LOOP
#define STEP_LOOP SPECIALIZED
#endif

SPECIALIZED vector apply(opcode code, const vector *x) {
    switch (code) {
    case OP_NEGATE:
        return -x[0];
    case OP_ABS:
        return vector_abs(x[0]);
    case OP_SIGN:
        return vector_sign(x[0]);
    case OP_SQRT:
        return vector_sqrt(x[0]);
    case OP_EXP:
        return vector_exp(x[0]);
    case OP_LOG:
        return vector_log(x[0]);
    case OP_ADD:
        return x[0] + x[1];
    case OP_SUBTRACT:
        return x[0] - x[1];
    case OP_MULTIPLY:
        return x[0] * x[1];
    case OP_DIVIDE:
        return x[0] / x[1];
    case OP_MULTIPLY_ADD:
        return x[0] * x[1] + x[2];
    case OP_MULTIPLY_SUBTRACT:
        return x[0] * x[1] - x[2];
    case OP_SUBTRACT_PRODUCT:
        return x[2] - x[0] * x[1];
    default:
        return x[0];
    }
}

/* Loads the arguments that vary into `x`, which has the others already, and applies the opcode. */
SPECIALIZED vector apply_at(opcode code, unsigned uniform, vector *x, const char *const *from,
                            int64_t offset, int lanes) {
    UNROLLED for (int i = 0; i < MOST_ARGUMENTS; i++) {
        if (i < opcode_arity(code) && !(uniform >> i & 1))
            x[i] = lanes == LANES ? load(from[i] + offset) : load_part(from[i] + offset, lanes);
    }
    return apply(code, x);
}

/* `uniform` has a bit for each argument that is one number in a row. */
STEP_LOOP void run_step(const step *self, const strip *at, opcode code, unsigned uniform) {
    enum { GROUP = 4, GROUP_BYTES = GROUP * VECTOR_BYTES };
    const bool is_short = code != OP_EXP && code != OP_LOG; /* and so worth unrolling */
    int64_t rows = self->result.stride[ROWS] ? at->rows : 1;
    uint64_t columns = self->result.stride[COLUMNS] ? (uint64_t)at->columns : 1;
    int64_t whole = (int64_t)(columns / LANES * VECTOR_BYTES),
            to_stride = self->result.stride[ROWS];
    int rest = (int)(columns % LANES);
    bool has_room = self->result.base == BASE_SCRATCH;
    char *to = place_in_strip(&self->result, at);
    const char *from[MOST_ARGUMENTS] = {0};
    int64_t strides[MOST_ARGUMENTS] = {0};
    UNROLLED for (int i = 0; i < MOST_ARGUMENTS; i++) {
        if (i < opcode_arity(code)) {
            from[i] = place_in_strip(&self->arguments[i], at);
            strides[i] = self->arguments[i].stride[ROWS];
        }
    }
    for (;; to += to_stride) {
        vector x[MOST_ARGUMENTS] = {{0}};
        UNROLLED for (int i = 0; i < MOST_ARGUMENTS; i++) {
            if (uniform >> i & 1)
                x[i] = splat(*(const real *)from[i]);
        }
        int64_t done = 0;
        for (; is_short && done + GROUP_BYTES <= whole; done += GROUP_BYTES) {
            vector results[GROUP];
            UNROLLED for (int64_t i = 0; i < GROUP; i++) {
                results[i] = apply_at(code, uniform, x, from, done + i * VECTOR_BYTES, LANES);
            }
            UNROLLED for (int64_t i = 0; i < GROUP; i++) {
                store(to + done + i * VECTOR_BYTES, results[i]);
            }
        }
        for (; done < whole; done += VECTOR_BYTES)
            store(to + done, apply_at(code, uniform, x, from, done, LANES));
        if (rest) {
            vector last = apply_at(code, uniform, x, from, done, rest);
            if (has_room)
                store(to + done, last);
            else
                store_part(to + done, last, rest);
        }
        if (--rows == 0)
            return;
        UNROLLED for (int i = 0; i < MOST_ARGUMENTS; i++) {
            if (i < opcode_arity(code))
                from[i] += strides[i];
        }
    }
}

/* A result that is uniform too is just a row of one column. */
SPECIALIZED bool is_spread(const step *self, int argument) {
    return self->result.stride[COLUMNS] && !self->arguments[argument].stride[COLUMNS];
}

SPECIALIZED void run_binary(const step *self, const strip *at, opcode code) {
    if (code != OP_MULTIPLY && is_spread(self, 0))
        run_step(self, at, code, 1);
    else if (is_spread(self, 1))
        run_step(self, at, code, 2);
    else
        run_step(self, at, code, 0);
}

SPECIALIZED void run_fused(const step *self, const strip *at, opcode code) {
    if (is_spread(self, 1) && is_spread(self, 2))
        run_step(self, at, code, 6);
    else if (is_spread(self, 1))
        run_step(self, at, code, 2);
    else if (is_spread(self, 2))
        run_step(self, at, code, 4);
    else
        run_step(self, at, code, 0);
}

static void run_steps_kernel(const step *steps, int count, const strip *at) {
    for (const step *self = steps; self < steps + count; self++) {
        switch (self->code) {
        case OP_COPY:
            run_step(self, at, OP_COPY, is_spread(self, 0));
            break;
        case OP_NEGATE:
            run_step(self, at, OP_NEGATE, 0);
            break;
        case OP_ABS:
            run_step(self, at, OP_ABS, 0);
            break;
        case OP_SIGN:
            run_step(self, at, OP_SIGN, 0);
            break;
        case OP_SQRT:
            run_step(self, at, OP_SQRT, 0);
            break;
        case OP_EXP:
            run_step(self, at, OP_EXP, 0);
            break;
        case OP_LOG:
            run_step(self, at, OP_LOG, 0);
            break;
        case OP_ADD:
            run_binary(self, at, OP_ADD);
            break;
        case OP_SUBTRACT:
            run_binary(self, at, OP_SUBTRACT);
            break;
        case OP_MULTIPLY:
            run_binary(self, at, OP_MULTIPLY);
            break;
        case OP_DIVIDE:
            run_binary(self, at, OP_DIVIDE);
            break;
        case OP_MULTIPLY_ADD:
            run_fused(self, at, OP_MULTIPLY_ADD);
            break;
        case OP_MULTIPLY_SUBTRACT:
            run_fused(self, at, OP_MULTIPLY_SUBTRACT);
            break;
        case OP_SUBTRACT_PRODUCT:
            run_fused(self, at, OP_SUBTRACT_PRODUCT);
            break;
        default:
            run_complex_part(self, at, REAL_BYTES == 8);
        }
    }
}

#endif
