/* The order of an operand's modes in memory, and the order that makes it a batch of matrices. */
#ifndef BRIM_CONTRACT_MODE_ORDER_H
#define BRIM_CONTRACT_MODE_ORDER_H

#include "contract/problem.h"

/* Modes by their number in a problem, fastest first. */
typedef struct mode_order {
    int count;
    int modes[PROBLEM_MAX_MODES];
} mode_order;

/* The modes along which an operand varies, as they lie. */
mode_order mode_order_of(const problem *p, int operand);

/* The same modes, grouped by role so that each role can merge into one mode. `roles` lists them,
 * fastest first, and may repeat one. Modes merge only if every operand has them in the same order,
 * so those of role R follow the operand leaders[R], and any that it lacks come last. */
mode_order mode_order_as_matrices(const problem *p, int operand, const mode_role *roles,
                                  int role_count, const int leaders[MODE_ROLE_COUNT]);

/* Gives an operand the dense strides of an aligned temporary. */
void mode_order_apply(const mode_order *order, problem *p, int operand);

#endif
