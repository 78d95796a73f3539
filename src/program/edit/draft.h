/* Rewriting a program of statements.
 *
 * Each node there has labels and views of its own. Until pass_write_in_place(), each storage is
 * written by one node, and a sum is a *series*: each term is a node whose addend is the result of
 * the term before. A pass loads a node as a *draft*, changes that, and stores it. It may add nodes
 * in any order, and leave dead ones, since pass_prune() follows it. */
#ifndef BRIM_PROGRAM_EDIT_DRAFT_H
#define BRIM_PROGRAM_EDIT_DRAFT_H

#include "program/node_kind.h"

/* A storage, with a label for each of its modes. */
typedef struct reference {
    int storage; /* NONE for an absent addend */
    bool conjugate;
    int rank;
    int labels[PROBLEM_MAX_MODES];
} reference;

/* Its labels are numbered from 0, so a set of them is a mask. */
typedef struct draft {
    node node; /* but for its operands and operations, which are below */
    int label_count;
    int64_t extents[PROBLEM_MAX_MODES];
    reference operands[NODE_MAX_OPERANDS];
    operation operations[EXPRESSION_MAX_OPERATIONS];
} draft;

/* An element-wise node with no operation, addend or input yet. */
void draft_start(draft *self, brim_type compute, int step);
void draft_load(const program *whole, int number, draft *out);
/* Puts it in place of node `number`, or after the last for NONE. */
brim_status draft_store(program *whole, int number, const draft *self);

/* Numbers the labels by their first use, from the inputs to the result. Until now they have been
 * places in `extents`. It is false if the index space is over 2^63. */
bool draft_number_labels(draft *self, const int64_t *extents);
/* The same for labels that are its own. One that no operand has any more was summed, and so
 * multiplies alpha by its extent. */
void draft_renumber(draft *self);

/* Gives a draft the labels of `reader`, which refers to its result. Its summed labels get the
 * numbers from `reader_labels` on. `extents` are the reader's. */
void draft_adopt_labels(draft *self, const reference *reader, int reader_labels,
                        const int64_t *extents);

/* Numbers the result's labels by their places in it. The summed ones follow, after `gap` more. */
void draft_number_by_result(draft *self, int gap);

/* Appends an operation unless it has that one already, and gives its place. It gives NONE if the
 * expression is full, or if an argument is NONE. */
int draft_apply(draft *self, operation_code code, int first, int second);
int draft_number(draft *self, brim_scalar number, bool is_complex);
int draft_input(draft *self, const program *whole, const reference *input);
/* The operation that is `factor` times another. */
int draft_scale(draft *self, brim_scalar factor, int scaled);

uint64_t reference_labels(const reference *self);
uint64_t draft_summed_labels(const draft *self);
double draft_elements(const draft *self, uint64_t labels);

static inline bool reference_is_diagonal(const reference *self) {
    return __builtin_popcountll(reference_labels(self)) < self->rank;
}

static inline bool draft_has_addend(const draft *self) {
    return self->operands[NODE_ADDEND].storage != NONE;
}

/* Whether it is a contraction of two inputs. */
bool draft_is_product(const draft *self);
/* Whether it writes a diagonal, and so stands for a tensor that is zero elsewhere. */
static inline bool draft_writes_diagonal(const draft *self) {
    return reference_is_diagonal(&self->operands[NODE_RESULT]);
}
/* Whether it is element-wise, and its expression is one input or the conjugate of one. It may still
 * scale, sum, broadcast and add. */
bool draft_is_copy(const draft *self, reference *input);

enum {
    DRAFT_KEY_CAPACITY =
        5 + (NODE_MAX_OPERANDS + 1) * (PROBLEM_MAX_MODES + 1) + 3 * EXPRESSION_MAX_OPERATIONS
};

/* Lists all that decides what it computes, but for the order of its result's modes. It gives the
 * count of words. */
int draft_write_key(const draft *self, uint64_t *key);

/* Adds a temporary with a mode for each of the reference's labels, and points it there. */
brim_status add_temporary(program *whole, brim_type type, const int64_t *extents, reference *at);

/* Leaves a node for pass_prune() to drop, so that another may write its result. */
static inline void node_abandon(program *whole, int number) {
    node_start(&whole->nodes[number], whole->nodes[number].kind, BRIM_F32, program_addend(whole));
}

/* Appends a node that copies one storage to another of its extents. */
brim_status add_copy(program *whole, int to, int from, node_phase phase);

#endif
