/* The passes that decide where the values of a program of statements are, and when. */
#ifndef BRIM_PROGRAM_PASSES_MEMORY_MEMORY_H
#define BRIM_PROGRAM_PASSES_MEMORY_MEMORY_H

#include "program/edit/draft.h"
#include "program/passes/cost.h"

/* Chooses the values that stay on the device between runs, within the limit. */
brim_status pass_keep_constants(program *whole, pass_context *context);
/* Puts temporaries in place of the inputs and outputs that nodes should not use where they are. */
brim_status pass_copy_in_and_out(program *whole, pass_context *context);
/* Makes a series' first term, if it only copies, the addend of the next. */
brim_status pass_fold_addends(program *whole, pass_context *context);
/* Has each series add up in one storage, which is the output if the series ends there. */
brim_status pass_write_in_place(program *whole, pass_context *context);
/* Has one node write an output that is an input exactly, where that is safe. */
brim_status pass_update_in_place(program *whole, pass_context *context);
/* Orders the nodes for a low peak of memory. */
brim_status pass_schedule(program *whole, pass_context *context);
/* Makes the temporaries fit the limit, by loops, by computing some twice, or by spilling. */
brim_status pass_cut(program *whole, pass_context *context);
/* Marks the nodes that only kept values need. */
brim_status pass_mark_once(program *whole, pass_context *context);
/* Lets the nodes that stream from the host run beside others. */
brim_status pass_overlap(program *whole, pass_context *context);

/* As pass_find_lifetimes(), before there are strides. What a loop holds a slice of counts as 0. */
void estimate_live_bytes(program *whole, pass_context *context);

/* What the temporaries may take beside the kept values. It needs estimate_live_bytes(). */
static inline size_t share_beside_kept(const program *whole, const pass_context *context) {
    size_t kept = whole->kept_bytes < context->limit ? whole->kept_bytes : context->limit;
    return kept + temporaries_share(context->limit - kept);
}

/* Whether a dense copy of one of the caller's values is no larger than the value. */
bool can_be_copied(const program *whole, int given);

/* Adds a storage with the type and extents of another, as the last value. */
brim_status add_storage_like(program *whole, value_kind kind, int model);

/* Has the first `count` nodes read replacements[N], unless that is 0, in place of input N. */
void replace_inputs(program *whole, int count, const int *replacements);

#endif
