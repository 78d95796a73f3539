/* Writes what is particular to one pass's kernel. Its structure goes into the text, and its
 * extents, strides and numbers into words, so that other shapes and coefficients share the kernel.
 */
#ifndef BRIM_ELEMENTWISE_GPU_SOURCE_H
#define BRIM_ELEMENTWISE_GPU_SOURCE_H

#include "elementwise/gpu/mapping.h"
#include "elementwise/lower.h"
#include "kernel/source/signature.h"

extern const char pass_source[]; /* kernel/pass.cu; see build.cmake */
#define PASS_ENTRY "elementwise_pass"

enum { PASS_MOST_PARAMETERS = KERNEL_MAX_PARAMETER_BYTES / sizeof(uint64_t) };

typedef struct pass_kernel_source {
    char *definitions; /* which come before pass_source */
    int word_count;
    uint64_t *words; /* those of alpha and beta are 0 */
} pass_kernel_source;

/* The caller frees both pointers, after a failure too. */
brim_status pass_source_write(const elementwise_problem *p, const lowered *code,
                              const gpu_mapping *mapping, pass_kernel_source *out);

/* An operator, or the name of a function, in a kernel's text. */
const char *opcode_spelling(opcode code);

/* The word that holds a number in a kernel that computes in this type. */
uint64_t word_of_number(brim_type compute, double value);

#endif
