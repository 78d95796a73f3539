/* While one block is worked on, the next one's cache lines are asked for a few at a time, so that
 * memory and arithmetic are busy together whatever the strides. */
#ifndef BRIM_CONTRACT_CPU_PREFETCH_H
#define BRIM_CONTRACT_CPU_PREFETCH_H

#include "base/integer.h"

enum { PREFETCH_RATE_BITS = 12 };

typedef struct prefetcher {
    const int64_t *next, *end; /* addresses */
    int64_t rate;              /* lines a cycle, with PREFETCH_RATE_BITS bits of fraction */
} prefetcher;

/* How many lines go with a piece of work. */
static inline int64_t prefetch_share(const prefetcher *self, int64_t cycles) {
    return (cycles * self->rate + (1 << PREFETCH_RATE_BITS) - 1) >> PREFETCH_RATE_BITS;
}

static inline void prefetch_lines(prefetcher *self, int64_t count) {
    const int64_t *next = self->next, *stop = next + min_i64(count, self->end - next);
    for (; next < stop; next++)
        __builtin_prefetch((const void *)*next, 0, 2);
    self->next = next;
}

#endif
