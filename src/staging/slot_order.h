/* The order of each operand's modes in its slots.
 *
 * Packing moves contiguous runs to any place at no extra cost. So a tile can arrive as a matrix,
 * and need no rearranging on the device each time that it is used. */
#ifndef BRIM_STAGING_SLOT_ORDER_H
#define BRIM_STAGING_SLOT_ORDER_H

#include "contract/mode_order.h"

typedef struct slot_order {
    mode_order of[OPERAND_COUNT];
    mode_order of_sums;
    bool sums_differ; /* from D, which cannot be had as a matrix */
} slot_order;

/* Each operand keeps the order that it has at home. */
void slot_order_as_given(const problem *p, slot_order *out);

/* Each staged operand is a batch of matrices, if that leaves it long runs. For two inputs only. */
void slot_order_as_matrices(const problem *p, const bool staged[OPERAND_COUNT], slot_order *out);

#endif
