/* The passes for a program with a block-sparse value. Such a value has the modes of the dense
 * tensor that it stands for, with made-up strides, so that the other passes can rewrite its nodes.
 */
#ifndef BRIM_PROGRAM_PASSES_SPARSE_SPARSE_H
#define BRIM_PROGRAM_PASSES_SPARSE_SPARSE_H

#include "program/edit/draft.h"
#include "program/passes/passes.h"
#include "sparse/join/term.h"

/* Leaves no element-wise node but the plain ones, which sum, scale, broadcast and add nothing,
 * and are more than a copy or a product. Contractions do all of those. */
brim_status pass_split_expressions(program *whole, pass_context *context);
/* Gives each temporary the blocks that can be other than zero, unless it is dense. */
brim_status pass_find_blocks(program *whole, pass_context *context);
/* Takes from a temporary the blocks that its one reader would not use. */
brim_status pass_restrict_blocks(program *whole, pass_context *context);
/* Copies the inputs of an element-wise node to the blocks of its result. */
brim_status pass_gather_blocks(program *whole, pass_context *context);
/* Makes the temporaries of a network fit the limit, by running it on some sections at a time. */
brim_status pass_slice_sections(program *whole, pass_context *context);
/* Makes those of statements fit a GPU's, by moving the largest to the host. */
brim_status pass_spill(program *whole, pass_context *context);
/* Makes each contraction of a block-sparse value a sparse node, and has each element-wise node see
 * its blocks as one flat array. */
brim_status pass_join_blocks(program *whole, pass_context *context);

/* sections.c */

/* Gives every label the sections of the caller's modes that it is tied to, or else one. It refuses
 * sections that disagree. They last until the program next grows. The caller frees the array. */
brim_status program_find_sections(const program *whole, sections **of_labels);

/* terms.c */

/* The sections that one slice of a network takes. */
typedef struct section_slice {
    int count;
    struct section_cut {
        int label;
        term_label part;
    } cuts[];
} section_slice;

/* A node's term, and the program's number of each label in it. */
typedef struct node_term {
    sparse_term term;
    int labels[PROBLEM_MAX_MODES];
} node_term;

/* Starts a term with no operands. */
void node_term_start(node_term *self);
/* Makes a value, or NONE, one operand. `of_labels` may be NULL if the blocks of the term's operands
 * tell all the sections that matter. */
brim_status node_term_set(node_term *self, const program *whole, const sections *of_labels,
                          int operand, int value);
/* Does both for a contraction. */
brim_status node_term_of(node_term *self, const program *whole, const sections *of_labels,
                         const node *contraction);

bool node_has_blocks(const program *whole, const node *of);

#endif
