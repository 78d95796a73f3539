/* Tries the GETT kernel's tiles that could be best, then varies the winner's other choices. */
#include "base/integer.h"
#include "contract/gpu/gett/gett.h"

#include <math.h>

typedef struct search {
    const gett_weights *weights;
    const gett_problem *flat;
    size_t scratch_limit;
    gett_choice best;
    double best_seconds;
} search;

/* Returns the choice's seconds, or infinity if it does not fit. */
static double try_choice(search *s, gett_choice choice) {
    gett_geometry geometry;
    if (!gett_geometry_init(s->flat, &choice, &geometry) ||
        gett_scratch_bytes(s->flat, &geometry) > s->scratch_limit)
        return INFINITY;
    double seconds = gett_predict(s->weights, s->flat, &choice, &geometry);
    if (seconds < s->best_seconds) {
        s->best_seconds = seconds;
        s->best = choice;
    }
    return seconds;
}

/* A tail can save no more than the idle part of the last wave. */
static void try_with_and_without_tail(search *s, gett_choice choice, int64_t jobs) {
    double waves = (double)jobs / s->flat->device->properties.processors;
    choice.has_tail = false;
    double seconds = try_choice(s, choice);
    choice.has_tail = true;
    if (choice.splits == 1 && seconds * waves / ceil(waves) < s->best_seconds)
        try_choice(s, choice);
}

/* With few tiles, the sum is split so that the jobs fill the GPU a whole number of times. */
static void try_splits(search *s, gett_choice choice, int most_waves) {
    const gett_problem *flat = s->flat;
    int64_t tiles = ceil_div(flat->extent[MODE_M], INT64_C(16) * choice.fragments[0]) *
                    ceil_div(flat->extent[MODE_N], INT64_C(8) * choice.fragments[1]) *
                    flat->extent[MODE_BATCH];
    int64_t processors = flat->device->properties.processors;
    choice.splits = 0;
    for (int waves = 0; waves <= most_waves; waves++) {
        int splits = (int)max_i64(
            1, min_i64(waves * processors / tiles, flat->extent[MODE_K] / (4 * GETT_K_STEP_TERMS)));
        if (splits == choice.splits)
            continue;
        choice.splits = splits;
        try_with_and_without_tail(s, choice, tiles);
    }
}

/* Lists up to three sizes of tile along a side, in fragments, largest first. Each loads the four
 * tensor cores evenly, and is the smallest that needs its number of tiles. */
static int list_fragments(const gett_problem *flat, int side, int warps, int sizes[4]) {
    int needed = (int)ceil_div(flat->extent[MODE_M + side], side ? 8 : 16),
        unit = warps >= 4 ? 4 : 1;
    int most = warps * gett_most_fragments(flat, side), count = 0;
    for (int size = most; size > 0 && count < 3; size -= unit) {
        size = (int)round_up(ceil_div(needed, ceil_div(needed, size)), unit);
        sizes[count++] = size;
    }
    return count;
}

static gett_pattern natural_pattern(const gett_problem *flat, int input) {
    return flat->rank[input] > 0 && flat->digits[flat->order[input][0]].role == MODE_K
               ? PATTERN_ALONG_TERMS
               : PATTERN_ALONG_LINES;
}

void gett_choose_natural_copies(const gett_problem *flat, gett_choice *choice) {
    for (int side = 0; side < 2; side++) {
        choice->pattern[side] = natural_pattern(flat, side);
        choice->through_l1[side] = false;
    }
}

/* Each pattern, and where its copies have 16 bytes both ways past L1. */
static void try_copies(search *s, int side) {
    for (int i = 0; i < 2 * PATTERN_COUNT; i++) {
        gett_choice choice = s->best;
        choice.pattern[side] = i / 2;
        choice.through_l1[side] = i % 2;
        if (i % 2 == 0 || gett_vector(s->flat, side, choice.pattern[side]) * s->flat->size == 16)
            try_choice(s, choice);
    }
}

static void search_tiles(search *s, int favoured) {
    gett_choice choice = {
        .swap = s->flat->swap, .favoured = favoured, .prefetches = true, .stages = 4};
    gett_choose_natural_copies(s->flat, &choice);
    for (choice.row_warps = 1; choice.row_warps <= 8; choice.row_warps *= 2) {
        int rows[4], columns[4];
        int row_count = list_fragments(s->flat, 0, choice.row_warps, rows);
        int column_count = list_fragments(s->flat, 1, 8 / choice.row_warps, columns);
        for (int i = 0; i < row_count; i++) {
            for (int j = 0; j < column_count && i + j < 3; j++) {
                choice.fragments[0] = rows[i];
                choice.fragments[1] = columns[j];
                try_splits(s, choice, 2);
            }
        }
    }
    if (isinf(s->best_seconds))
        return;
    try_copies(s, 0);
    try_copies(s, 1);
    choice = s->best;
    choice.prefetches = false;
    try_choice(s, choice);
    for (int stages = 3; stages <= RING_MAX_STAGES; stages++) {
        choice = s->best;
        choice.stages = stages;
        try_choice(s, choice);
    }
    try_splits(s, s->best, 8);
}

/* Another order of the digits gets a search of its own if it makes the best tile faster. */
static void try_other_orders(search *s, const problem *p) {
    const gett_choice first = s->best;
    const double first_seconds = s->best_seconds;
    for (int favoured = 0; favoured < OPERAND_COUNT; favoured++) {
        gett_problem flat;
        if (favoured == first.favoured ||
            !gett_problem_init(&flat, s->flat->device, p, first.swap, favoured))
            continue;
        search other = {s->weights, &flat, s->scratch_limit, .best_seconds = INFINITY};
        gett_choice choice = first;
        choice.favoured = favoured;
        try_choice(&other, choice);
        gett_choose_natural_copies(&flat, &choice);
        try_choice(&other, choice);
        if (other.best_seconds >= first_seconds)
            continue;
        search_tiles(&other, favoured);
        if (other.best_seconds < s->best_seconds) {
            s->best_seconds = other.best_seconds;
            s->best = other.best;
        }
    }
}

double gett_search(const gett_weights *weights, const brim_device *device, const problem *p,
                   int favoured, size_t scratch_limit, gett_choice *best) {
    double best_seconds = INFINITY;
    for (int swap = 0; swap < 2; swap++) {
        gett_problem flat;
        if (!gett_problem_init(&flat, device, p, swap, favoured))
            break;
        search s = {weights, &flat, scratch_limit, .best_seconds = INFINITY};
        search_tiles(&s, favoured);
        if (favoured == GETT_FAVOUR_NONE && s.best_seconds < 1.1 * best_seconds)
            try_other_orders(&s, p);
        if (s.best_seconds < best_seconds) {
            best_seconds = s.best_seconds;
            *best = s.best;
        }
    }
    return best_seconds;
}
