/* All that an einsum's plan depends on within one context, as a string of words. */
#ifndef BRIM_RUNTIME_PLAN_KEY_H
#define BRIM_RUNTIME_PLAN_KEY_H

#include <brim/einsum.h>

/* The arguments of brim_plan_einsum(). Only the count and the options' size have been checked. */
typedef struct plan_request {
    const char *equation;
    int input_count;
    const brim_layout *inputs, *output;
    const brim_plan_options *options;
} plan_request;

/* Returns the key's length, and has written it whole if that is within `capacity`. A request that
 * cannot be read has length 0, and planning refuses it. */
size_t plan_key_write(const plan_request *request, uint64_t *words, size_t capacity);

#endif
