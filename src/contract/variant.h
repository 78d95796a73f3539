/* A plan made definite for one device, placement and alignment. It brings operands that live
 * elsewhere to the device, as dense copies, and takes the result back. */
#ifndef BRIM_CONTRACT_VARIANT_H
#define BRIM_CONTRACT_VARIANT_H

#include "contract/planner.h"

/* All that a variant depends on besides the problem. It has no padding, so memcmp() compares it. */
typedef struct placement {
    brim_device *device;              /* computes */
    brim_device *home[OPERAND_COUNT]; /* NULL for an operand that is not read */
    int alignment[OPERAND_COUNT];
    int output_may_overlap; /* so D is computed in a temporary */
    int addend_is_output;
} placement;

typedef struct variant {
    placement placement;
    struct variant *next;
    planned compute;
    bool direct; /* no operand is staged */
    struct staged_operand {
        size_t bytes; /* of the dense copy; 0 if the operand is used where it is */
        planned pack; /* at home, to or from dense; no step if the operand is dense already */
    } staged[OPERAND_COUNT];
} variant;

/* The problem that a placement leaves: without the operands that are not read. */
void variant_problem(const problem *whole, const placement *where, problem *out);

/* Plans, and compiles nothing. */
brim_status variant_create(const problem *whole, const placement *where, const char *forced,
                           variant **out);
brim_status variant_prepare(variant *self);

/* The pointers are the operands' own. The stream is on the GPU that computes or, for the CPU, on
 * one that holds an operand; other devices use their default streams. Its context must be current.
 */
brim_status variant_run(const variant *self, const step_arguments *arguments);

void variant_describe(const variant *self, text *out);
void variant_destroy(variant *self);

#endif
