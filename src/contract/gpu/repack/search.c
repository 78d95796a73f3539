/* Finds a good box. Several *walkers* make random moves, judged by the formulas alone. The best few
 * boxes are then judged with their exact layouts and the correction, and the winner walks on. */
#include "base/random.h"
#include "contract/gpu/machine.h"
#include "contract/gpu/repack/repack.h"

#include <math.h>

/* Each round shares its tries among the walkers, and then drops the worse half of them. */
enum { ROUNDS = 5, WALKERS = 1 << (ROUNDS - 1), TRIES_IN_ROUND = 128 };
enum { FINALISTS = 6, EXACT_TRIES = 24, MOST_SHRINKS = 4 };

typedef struct candidate {
    repack_choice choice;
    double seconds;
} candidate;

typedef struct search {
    const repack_search_request *request;
    repack_problem orientations[2];
    uint64_t random;
    bool is_exact;
    candidate
        finalists[FINALISTS + 1]; /* the best so far, in order; the last place is for sorting */
} search;

/* Equal ones keep their order, so that a plan is the same on every host. */
static void sort_candidates(candidate *all, int count) {
    for (int i = 1; i < count; i++) {
        int at = i;
        while (at > 0 && all[at - 1].seconds > all[i].seconds)
            at--;
        const candidate moved = all[i];
        memmove(all + at + 1, all + at, (size_t)(i - at) * sizeof moved);
        all[at] = moved;
    }
}

static void forget_finalists(search *s) {
    for (int i = 0; i < FINALISTS; i++)
        s->finalists[i].seconds = INFINITY;
}

/* Two boxes with the same prediction are taken to be the same. */
static void remember(search *s, const candidate *found) {
    bool is_wanted = found->seconds < s->finalists[FINALISTS - 1].seconds;
    for (int i = 0; i < FINALISTS && is_wanted; i++)
        is_wanted = found->seconds != s->finalists[i].seconds;
    if (!is_wanted)
        return;
    s->finalists[FINALISTS] = *found;
    sort_candidates(s->finalists, FINALISTS + 1);
}

/* Sets a candidate's seconds, after shrinking its box to fit if need be. */
static void judge(search *s, candidate *self) {
    repack_choice *choice = &self->choice;
    const repack_problem *facts = &s->orientations[choice->swap];
    repack_geometry g;
    self->seconds = INFINITY;
    for (int shrinks = 0; !repack_geometry_init(facts, choice, s->is_exact, &g); shrinks++) {
        if (shrinks == MOST_SHRINKS)
            return;
        repack_shrink(facts, &s->random, choice);
    }
    if (repack_scratch_bytes(facts, &g) > s->request->scratch_limit)
        return;
    self->seconds = s->is_exact ? repack_predict(s->request->weights, facts, choice, &g)
                                : repack_model(s->request->weights, facts, choice, &g, NULL);
    remember(s, self);
}

/* Accepts a worse box too, within `margin`. */
static void walk(search *s, candidate *present, int tries, double margin) {
    for (; tries > 0; tries--) {
        candidate moved = *present;
        repack_move(&s->orientations[moved.choice.swap], &s->random, &moved.choice);
        judge(s, &moved);
        if (moved.seconds < present->seconds * (1 + margin * random_below(&s->random, 1024) / 1024))
            *present = moved;
    }
}

static candidate start_walker(search *s, int number) {
    candidate walker = {.choice.swap = number % 2};
    repack_choice *choice = &walker.choice;
    repack_start(&s->orientations[choice->swap], &s->random, number >= 2, choice);
    judge(s, &walker);
    if (isinf(walker.seconds)) {
        /* These need no scratch. */
        choice->packs[0] = choice->packs[1] = false;
        choice->split_waves = 0;
        judge(s, &walker);
    }
    return walker;
}

/* False if what it finds is too far from the time to beat. */
static bool search_roughly(search *s, double least_seconds) {
    candidate walkers[WALKERS];
    forget_finalists(s);
    for (int i = 0; i < WALKERS; i++)
        walkers[i] = start_walker(s, i);
    for (int left = ROUNDS - 1; left >= 0; left--) {
        const int count = 1 << left;
        for (int i = 0; i < count; i++)
            walk(s, &walkers[i], TRIES_IN_ROUND / count, 0.02 * left);
        sort_candidates(walkers, count);
        /* What is left to do may still shrink the excess over the least time by this factor. */
        const double gain = 1.3 + 0.3 * left;
        if (s->finalists[0].seconds - least_seconds >
            gain * (s->request->seconds_to_beat - least_seconds))
            return false;
    }
    return true;
}

static void search_exactly(search *s) {
    candidate rough[FINALISTS];
    memcpy(rough, s->finalists, sizeof rough);
    s->is_exact = true;
    forget_finalists(s);
    for (int i = 0; i < FINALISTS && !isinf(rough[i].seconds); i++)
        judge(s, &rough[i]);
    candidate leader = s->finalists[0];
    if (!isinf(leader.seconds))
        walk(s, &leader, EXACT_TRIES, 0);
}

/* A dynamic schedule keeps neighbouring boxes together in time, which gains up to 17% if they share
 * sectors. It slows the loader, so short jobs lose by it. */
static bool should_be_dynamic(const search *s, candidate best) {
    const repack_problem *facts = &s->orientations[best.choice.swap];
    repack_geometry g;
    best.choice.is_dynamic = true;
    if (isinf(best.seconds) || !repack_geometry_init(facts, &best.choice, true, &g))
        return false;
    double waves = (double)g.jobs / g.blocks;
    return waves >= 6 && best.seconds / waves >= 5e-6 &&
           repack_scratch_bytes(facts, &g) + sizeof(unsigned) <= s->request->scratch_limit;
}

double repack_search(const repack_search_request *request, const problem *p, repack_choice *best) {
    search s = {.request = request, .random = request->seed};
    if (!repack_problem_init(&s.orientations[0], request->device, p, false) ||
        !repack_problem_init(&s.orientations[1], request->device, p, true) ||
        !search_roughly(&s, gpu_least_seconds(request->device, p)))
        return INFINITY;
    search_exactly(&s);
    *best = s.finalists[0].choice;
    best->is_dynamic = should_be_dynamic(&s, s.finalists[0]);
    return s.finalists[0].seconds;
}
