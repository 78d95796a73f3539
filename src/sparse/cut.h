/* Cutting a pair's modes into parts, as the CPU's tiles and streaming do. Arrays are indexed by the
 * problem's modes. */
#ifndef BRIM_SPARSE_CUT_H
#define BRIM_SPARSE_CUT_H

#include "base/integer.h"
#include "sparse/problem.h"

typedef struct mode_range {
    int first, end;
} mode_range;

/* The last part along a mode may be short. */
typedef struct mode_cuts {
    int64_t extent[PROBLEM_MAX_MODES], width[PROBLEM_MAX_MODES];
} mode_cuts;

static inline mode_range kept_modes(const sparse_problem *p) {
    return (mode_range){0, sparse_kept_count(p)};
}

static inline mode_range modes_in(const sparse_problem *p, int role) {
    return (mode_range){p->first_mode[role], p->first_mode[role + 1]};
}

static inline int64_t range_extent(mode_range modes, const int64_t *extent) {
    int64_t product = 1;
    for (int mode = modes.first; mode < modes.end; mode++)
        product *= extent[mode];
    return product;
}

/* Each fills only its own modes. */
static inline void load_sum_extents(const sparse_problem *p, int64_t sum, int64_t *extent) {
    const int64_t *given = sparse_sum_extents(p, sum);
    for (int mode = 0, count = sparse_kept_count(p); mode < count; mode++)
        extent[mode] = given[mode];
}

static inline void load_pair_extents(const sparse_problem *p, int64_t pair, int64_t *extent) {
    const int64_t *given = sparse_pair_extents(p, pair);
    for (int mode = sparse_kept_count(p); mode < p->mode_count; mode++)
        extent[mode] = *given++;
}

/* The elements of a block of D. */
static inline int64_t sum_elements(const sparse_problem *p, int64_t sum) {
    return range_extent(kept_modes(p), sparse_sum_extents(p, sum));
}

/* The terms of all the pairs of a sum. */
static inline int64_t sum_terms(const sparse_problem *p, int64_t sum) {
    const sparse_sum *own = &p->sums[sum];
    mode_range summed = {0, sparse_summed_count(p)};
    int64_t terms = 0;
    for (int64_t pair = own->first_pair; pair < own->first_pair + own->pair_count; pair++)
        terms += range_extent(summed, sparse_pair_extents(p, pair));
    return terms;
}

/* Takes whole modes while they fit in `most` elements, then cuts one into near equal parts, which
 * are multiples of `unit` if they can be. Returns the product of the widths. */
static inline int64_t cut_modes(mode_cuts *cuts, mode_range modes, int64_t most, int64_t unit) {
    int64_t product = 1;
    for (int mode = modes.first; mode < modes.end; mode++) {
        int64_t width = cuts->extent[mode];
        if (width * product > most) {
            int64_t widest = max_i64(most / product, 1);
            unit = product == 1 && widest >= unit ? unit : 1;
            width = round_up(ceil_div(width, ceil_div(width, widest / unit * unit)), unit);
        }
        product *= cuts->width[mode] = width;
    }
    return product;
}

static inline int64_t count_parts(const mode_cuts *cuts, mode_range modes) {
    int64_t parts = 1;
    for (int mode = modes.first; mode < modes.end; mode++)
        if (cuts->width[mode] < cuts->extent[mode])
            parts *= ceil_div(cuts->extent[mode], cuts->width[mode]);
    return parts;
}

/* Gives the start and the extents of part `number`. The first mode counts fastest. */
static inline void locate_part(const mode_cuts *cuts, mode_range modes, int64_t number,
                               int64_t *start, int64_t *extent) {
    for (int mode = modes.first; mode < modes.end; mode++) {
        start[mode] = 0;
        if (number > 0 && cuts->width[mode] < cuts->extent[mode]) {
            int64_t count = ceil_div(cuts->extent[mode], cuts->width[mode]);
            start[mode] = number % count * cuts->width[mode];
            number /= count;
        }
        extent[mode] = min_i64(cuts->width[mode], cuts->extent[mode] - start[mode]);
    }
}

#endif
