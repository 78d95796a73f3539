/* Writes a chain's kernel. What lies within a tile goes into the text. Outer extents and strides,
 * and numbers, go into words, so that other shapes and coefficients share the kernel. */
#ifndef BRIM_CHAIN_GPU_SOURCE_H
#define BRIM_CHAIN_GPU_SOURCE_H

#include "chain/gpu/design.h"
#include "chain/gpu/kernel/parameters.h"
#include "elementwise/lower.h"
#include "kernel/source/signature.h"

extern const char chain_source[]; /* kernel/chain.cuh, which comes first; see build.cmake */
#define CHAIN_ENTRY "fused_chain"

enum { CHAIN_MOST_PARAMETERS = KERNEL_MAX_PARAMETER_BYTES / sizeof(uint64_t) };

typedef struct chain_kernel_source {
    char *text;
    int pointer_count, word_count;
    uint64_t words[CHAIN_MOST_PARAMETERS]; /* those of alpha and beta are 0 */
} chain_kernel_source;

/* The caller frees out->text. If the design has several copies, the kernel writes them one after
 * another in the place of the result, each dense in the order of the result's box, which this
 * changes to match. */
brim_status chain_source_write(design *from, chain_kernel_source *out);

/* The type of alpha and beta. */
brim_type chain_scalar_type(const chain_problem *p);

/* A step's expression, whose operands are numbered as a pass's. The caller frees it. NULL for lack
 * of memory. */
lowered *lower_step(const chain_problem *p, int step);

#endif
