/* Random numbers for searches, which are the same on every host. Any state may be the seed. */
#ifndef BRIM_BASE_RANDOM_H
#define BRIM_BASE_RANDOM_H

#include <stdint.h>

static inline uint64_t random_next(uint64_t *state) {
    uint64_t mixed = *state += UINT64_C(0x9e3779b97f4a7c15);
    mixed = (mixed ^ mixed >> 32) * UINT64_C(0xd6e8feb86659fd93);
    return mixed ^ mixed >> 32;
}

/* From 0 up to 1. */
static inline double random_share(uint64_t *state) {
    return (double)(random_next(state) >> 11) * 0x1p-53;
}

static inline int random_below(uint64_t *state, int count) {
    return (int)((random_next(state) >> 32) * (uint64_t)count >> 32);
}

#endif
