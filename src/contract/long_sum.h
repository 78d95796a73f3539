/* A sum that is cut into very many tiles or slices is taken in groups, which are added into a total
 * beside it. Otherwise its rounding error would grow with their number. */
#ifndef BRIM_CONTRACT_LONG_SUM_H
#define BRIM_CONTRACT_LONG_SUM_H

#include <stdbool.h>
#include <stdint.h>

enum { LONG_SUM_TERMS = 64 };

static inline bool sum_is_long(int64_t terms) {
    return terms > LONG_SUM_TERMS;
}

/* The terms in a group: all of a short sum, and about the square root of a long one. */
static inline int64_t sum_group_terms(int64_t terms) {
    int64_t group = LONG_SUM_TERMS / 2;
    while (group < terms / group)
        group *= 2;
    return sum_is_long(terms) ? group : terms;
}

/* Whether a group is to be added to the total after term number `term`. */
static inline bool sum_ends_group(int64_t term, int64_t terms) {
    return sum_is_long(terms) && (term + 1 == terms || (term + 1) % sum_group_terms(terms) == 0);
}

#endif
