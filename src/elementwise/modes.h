/* Questions about a pass's index space, and changes to it, that every strategy shares. */
#ifndef BRIM_ELEMENTWISE_MODES_H
#define BRIM_ELEMENTWISE_MODES_H

#include "contract/mode_order.h"
#include "elementwise/elementwise.h"

static inline bool mode_is_summed(const elementwise_mode *mode) {
    return mode->stride[ELEMENTWISE_RESULT] == 0;
}

/* A copy for the caller to free, or NULL for lack of memory. A problem is large for a stack. */
elementwise_problem *pass_duplicate(const elementwise_problem *p);

/* Drops modes of extent 1, and merges those that continue each other in every operand. The kept
 * modes then come first, by rising size of stride in the result. */
void pass_merge_modes(elementwise_problem *p);

/* The product of the extents of the summed modes, or of the kept ones. */
int64_t pass_extent(const elementwise_problem *p, bool summed);

/* The bytes that an operand reaches, not counting repeats. They are 0 for an unused addend. */
double pass_operand_bytes(const elementwise_problem *p, int operand);
double pass_bytes(const elementwise_problem *p);

/* The modes along which an operand varies, by rising size of stride. */
mode_order pass_memory_order(const elementwise_problem *p, int operand);

/* Gives an operand dense strides in that order, and 0 in other modes. Counts its elements. */
int64_t pass_pack_operand(elementwise_problem *p, int operand, const mode_order *order);

/* Makes a pass write plain sums to a dense temporary, aligned to 16 bytes, with no addend. Returns
 * the temporary's bytes. */
size_t pass_write_to_sums(elementwise_problem *p);

/* Turns a pass into its epilogue, whose one input is `copies` of that temporary, end to end. */
void pass_read_from_sums(elementwise_problem *p, int64_t copies);

#endif
