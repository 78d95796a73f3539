/* Tries each skinny kernel on the slowest modes of D, then varies the modes that the winner holds.
 */
#include "contract/gpu/skinny/skinny.h"

#include <math.h>

typedef struct search {
    const skinny_weights *weights;
    const skinny_problem *oriented;
    skinny_choice best;
    double best_seconds;
} search;

static void try_choice(search *s, skinny_choice choice) {
    skinny_geometry geometry;
    if (!skinny_geometry_init(s->oriented, &choice, &geometry))
        return;
    double seconds = skinny_predict(s->weights, s->oriented, &geometry);
    if (seconds < s->best_seconds) {
        s->best_seconds = seconds;
        s->best = choice;
    }
}

static void try_kernels(search *s, skinny_choice choice) {
    for (int i = 0; i < skinny_kernel_count; i++) {
        for (int side = 0; side < 2; side++)
            choice.lines[side] = skinny_kernels[i].lines[side];
        try_choice(s, choice);
    }
}

static void search_tiles(search *s, bool swap) {
    try_kernels(s, (skinny_choice){.swap = swap});
    for (int side = 0; side < 2; side++) {
        skinny_choice choice = s->best;
        while (++choice.first_held[side] < s->oriented->side_rank[side])
            try_choice(s, choice);
    }
    if (s->best.first_held[0] || s->best.first_held[1])
        try_kernels(s, s->best);
}

double skinny_search(const skinny_weights *weights, const brim_device *device, const problem *p,
                     skinny_choice *best) {
    double best_seconds = INFINITY;
    for (int swap = 0; swap < 2; swap++) {
        skinny_problem oriented;
        if (!skinny_problem_init(&oriented, device, p, swap))
            break;
        search s = {.weights = weights, .oriented = &oriented, .best_seconds = INFINITY};
        search_tiles(&s, swap);
        if (s.best_seconds < best_seconds) {
            best_seconds = s.best_seconds;
            *best = s.best;
        }
    }
    return best_seconds;
}
