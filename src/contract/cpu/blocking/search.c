/* Choosing a blocking. A *candidate* fixes which input plays A and the stationary side. Each
 * starts from a lead side's order and a guess, and the best are improved by local search on the
 * cost model.
 *
 * The effort grows with the problem. It is counted in calls of the model and never in time, so that
 * a problem always gets the same blocking. */
#include "base/workers.h"
#include "contract/cpu/blocking/blocking.h"

#include <math.h>
#include <string.h>

enum {
    CYCLES_WORTH_A_THREAD = 25000,
    CYCLES_WORTH_AN_ESTIMATE = 16000, /* one estimate is allowed for so many cycles of the run */
    CYCLES_OF_A_LONG_RUN = 10000000,  /* such a run is worth a wider and finer search */
    LEAST_CYCLES_OF_A_RUN = 1500,
    FREE_ESTIMATES = 4,
    FEW_MODES = 7,
    GUESSES_AN_ORDER = SIDE_COUNT + 2,
    MOST_CANDIDATES = 2 * 2 * GUESSES_AN_ORDER
};

/* A move must cut the time by this share. */
static const double least_gain = 0.002, least_gain_of_a_long_run = 0.0005;

/* A candidate that is this many times slower than the best is not worth improving. */
static const double hopeless = 2.2;

typedef struct candidate {
    bool swapped;
    int stationary;
    mode_sequence order; /* within a block */
    block_choice choice;
    double score;
} candidate;

/* A score is predicted cycles, with a penalty if the blocking cannot run. */
typedef struct search {
    blocking trial;
    double score;
    double best_score; /* of any runnable blocking, or the time to beat */
    double net_growth; /* of a block in a trade between two modes */
    int64_t estimates;
    int count;
    candidate candidates[MOST_CANDIDATES];
    packing_memo memo;
} search;

static void arrange(search *self, bool swapped) {
    if (self->count > 0 && self->trial.swapped == swapped)
        return;
    blocking_assign_inputs(&self->trial, swapped);
    memset(self->memo.key, 0, sizeof self->memo.key);
}

static void resume(search *self, const candidate *wanted) {
    arrange(self, wanted->swapped);
    blocking_reorder(&self->trial, &wanted->order);
    blocking_order_blocks(&self->trial, wanted->stationary);
    self->trial.choice = wanted->choice;
}

/* Packs a stationary D if its sum has too many blocks to be accurate otherwise. The search changes
 * one thing at a time, so it could not shrink a block along K and pack D in one move. */
static void pack_for_long_sum(blocking *plan) {
    if (plan->stationary != SIDE_D || plan->choice.packed[SIDE_D])
        return;
    int64_t blocks = 1;
    for (int mode = 0; mode < plan->p.mode_count; mode++)
        if (plan->p.modes[mode].role == MODE_K)
            blocks *= ceil_div(plan->p.modes[mode].extent, plan->choice.extent[mode]);
    plan->choice.packed[SIDE_D] = blocks > MOST_RUNNING_BLOCKS;
}

static double score_trial(search *self) {
    bool packed = self->trial.choice.packed[SIDE_D];
    pack_for_long_sum(&self->trial);
    blocking_estimate(&self->trial, &self->memo);
    self->trial.choice.packed[SIDE_D] = packed;
    self->estimates++;
    const block_schedule *schedule = &self->trial.schedule;
    if (schedule->runnable)
        self->best_score = fmin(self->best_score, schedule->cycles);
    return schedule->cycles * (schedule->runnable ? 1 : 3 * schedule->excess * schedule->excess);
}

static bool may_go_on(const search *self) {
    return (double)self->estimates <
           FREE_ESTIMATES + fmin(self->score, self->best_score) / CYCLES_WORTH_AN_ESTIMATE;
}

/* Scores the trial, and keeps the score if it is clearly better than the last one kept. */
static bool improves(search *self) {
    double score = score_trial(self);
    double gain = score > CYCLES_OF_A_LONG_RUN ? least_gain_of_a_long_run : least_gain;
    if (score >= self->score * (1 - gain))
        return false;
    self->score = score;
    return true;
}

static bool try_flip(search *self, bool *flag) {
    *flag ^= true;
    if (improves(self))
        return true;
    *flag ^= true;
    return false;
}

static bool try_packings(search *self) {
    blocking *plan = &self->trial;
    block_choice *choice = &plan->choice;
    bool improved = false;
    for (int side = SIDE_D; side >= SIDE_A; side--)
        if (!plan->must_pack[side] && plan->bytes[side] > 0)
            improved |= try_flip(self, &choice->packed[side]);
    if (plan->method->lane_role == MODE_M && !plan->must_pack[SIDE_D]) {
        bool packed = choice->packed[SIDE_D];
        choice->packed[SIDE_D] &= choice->follows_d;
        if (try_flip(self, &choice->follows_d))
            improved = true;
        else
            choice->packed[SIDE_D] = packed;
    }
    bool may_stream = machine_may_stream(plan->cpu, plan->bytes[SIDE_D]);
    return (may_stream && try_flip(self, &choice->streams)) || improved;
}

/* The modes worth growing or shrinking. If few can, that is all of them. Otherwise it is the
 * innermost that can grow, or the outermost that can shrink, for each role and each side. */
static uint64_t modes_to_resize(const blocking *plan, bool growing) {
    uint64_t able = 0, chosen = 0;
    for (int mode = 0; mode < plan->p.mode_count; mode++)
        if (plan->choice.extent[mode] != (growing ? plan->p.modes[mode].extent : 1))
            able |= UINT64_C(1) << mode;
    if (__builtin_popcountll(able) <= FEW_MODES)
        return able;
    for (int side = 0; side <= SIDE_COUNT; side++) {
        const mode_sequence *order =
            side < SIDE_COUNT ? &plan->by_stride[side] : &plan->by_least_stride;
        bool seen[MODE_ROLE_COUNT] = {false};
        for (int i = 0; i < order->count; i++) {
            int mode = order->mode[growing ? i : order->count - 1 - i];
            if (able >> mode & 1 && !seen[plan->p.modes[mode].role]) {
                seen[plan->p.modes[mode].role] = true;
                chosen |= UINT64_C(1) << mode;
            }
        }
    }
    return chosen;
}

/* Resizes one mode, and keeps that if it helps. */
static bool try_factor(search *self, int mode, double factor) {
    int64_t *extent = &self->trial.choice.extent[mode], old = *extent;
    *extent = blocking_resized(&self->trial, mode, factor);
    if (*extent != old && improves(self))
        return true;
    *extent = old;
    return false;
}

/* Makes up for a growth by shrinking one of `modes`. */
static bool try_trades(search *self, uint64_t modes, double growth) {
    for (; modes && growth > self->net_growth; modes &= modes - 1)
        if (try_factor(self, __builtin_ctzll(modes), self->net_growth / growth))
            return true;
    return false;
}

/* Resizes each of `modes` in turn, and keeps the changes that help. If one does not, it is tried
 * again with each mode in `trading` shrunk to make up for it. */
static bool try_resizing(search *self, uint64_t modes, double factor, uint64_t trading) {
    int64_t *extents = self->trial.choice.extent;
    bool improved = false;
    for (; modes && may_go_on(self); modes &= modes - 1) {
        int mode = __builtin_ctzll(modes);
        int64_t old = extents[mode];
        extents[mode] = blocking_resized(&self->trial, mode, factor);
        bool better = extents[mode] != old &&
                      (improves(self) || try_trades(self, trading & ~(UINT64_C(1) << mode),
                                                    (double)extents[mode] / (double)old));
        if (!better)
            extents[mode] = old;
        improved |= better;
    }
    return improved;
}

static bool try_order(search *self, const mode_sequence *order) {
    blocking *plan = &self->trial;
    const mode_sequence old_order = plan->in_tables;
    const block_choice old_choice = plan->choice;
    blocking_reorder(plan, order);
    for (int side = 0; side < SIDE_COUNT; side++)
        plan->choice.packed[side] |= plan->must_pack[side];
    if (improves(self))
        return true;
    blocking_reorder(plan, &old_order);
    plan->choice = old_choice;
    return false;
}

static bool try_moving_mode(search *self, int from, int to) {
    mode_sequence order = self->trial.in_tables;
    uint8_t mode = order.mode[from];
    for (int step = from < to ? 1 : -1; from != to; from += step)
        order.mode[from] = order.mode[from + step];
    order.mode[to] = mode;
    return may_go_on(self) && try_order(self, &order);
}

/* Tries each of a role's modes in the block as its innermost, and the innermost as its outermost,
 * until one helps. */
static bool try_orders_of(search *self, mode_role role) {
    const blocking *plan = &self->trial;
    int places[PROBLEM_MAX_MODES], count = 0;
    for (int i = 0; i < plan->in_tables.count; i++) {
        int mode = plan->in_tables.mode[i];
        if (plan->p.modes[mode].role == role && plan->choice.extent[mode] > 1)
            places[count++] = i;
    }
    for (int i = 1; i < count; i++)
        if (try_moving_mode(self, places[i], places[0]))
            return true;
    return count > 2 && try_moving_mode(self, places[0], places[count - 1]);
}

/* A short mode that is near the inside of both an operand and its packed copy spoils the copy:
 * neither the runs nor the rows of a transpose are long. Another order of the packed modes may
 * leave the two with no inner mode in common. */
static void try_orders(search *self) {
    const blocking *plan = &self->trial;
    const bool *packed = plan->choice.packed;
    mode_role lane_role = plan->method->lane_role;
    for (bool goes_on = !plan->permutes && (packed[SIDE_A] || packed[SIDE_D]); goes_on;)
        goes_on = try_orders_of(self, lane_role);
    for (bool goes_on = packed[SIDE_B] && lane_role == MODE_M; goes_on;)
        goes_on = try_orders_of(self, MODE_K);
}

/* Each round tries more kinds of moves. */
typedef enum search_round { ROUND_PACKING, ROUND_SIZES, ROUND_TRADES, ROUND_COUNT } search_round;

static void descend(search *self, search_round round) {
    static const double factors[] = {2, 1.3, 4, 12};
    const blocking *plan = &self->trial;
    if (round == ROUND_PACKING) {
        try_packings(self);
        return;
    }
    try_orders(self);
    for (int next = 0; next < (round == ROUND_SIZES ? 1 : COUNT_OF(factors)) && may_go_on(self);) {
        bool improved = try_resizing(self, modes_to_resize(plan, false), 1 / factors[next], 0);
        improved |= try_resizing(self, modes_to_resize(plan, true), factors[next],
                                 round == ROUND_TRADES ? modes_to_resize(plan, false) : 0);
        if (improved && may_go_on(self))
            try_packings(self);
        next = improved ? 0 : next + 1;
    }
}

/* The guess ignores padding, so its block may be too big to run. This halves the outer modes. */
static void shrink_until_runnable(search *self) {
    blocking *plan = &self->trial;
    for (int i = plan->by_least_stride.count - 1; i >= 0 && plan->schedule.excess > 1;) {
        int64_t *in_block = &plan->choice.extent[plan->by_least_stride.mode[i]];
        if (*in_block == 1) {
            i--;
        } else {
            *in_block /= 2;
            self->score = score_trial(self);
        }
    }
}

static void add_guess(search *self, int stationary, guess_kind kind) {
    blocking *plan = &self->trial;
    blocking_order_blocks(plan, stationary);
    blocking_guess(plan, kind);
    self->score = score_trial(self);
    shrink_until_runnable(self);
    self->candidates[self->count++] =
        (candidate){plan->swapped, stationary, plan->in_tables, plan->choice, self->score};
}

static void add_guesses_in_order(search *self) {
    const blocking *plan = &self->trial;
    add_guess(self, SIDE_D, GUESS_EVEN);
    bool is_cut = plan->schedule.output_blocks * plan->schedule.sum_blocks > plan->threads;
    for (int stationary = SIDE_A; is_cut && stationary < plan->p.input_count; stationary++)
        if (plan->modes_of[SIDE_D] & ~plan->modes_of[stationary])
            add_guess(self, stationary, GUESS_EVEN);
    if (plan->method->lane_role == MODE_M && self->best_score > CYCLES_OF_A_LONG_RUN)
        add_guess(self, SIDE_A, GUESS_LONG_SUM);
    double partial_bytes = plan->bytes[SIDE_D] * plan->threads;
    if (plan->threads > 1 && plan->bytes[SIDE_D] < (double)plan->cpu->cache_bytes &&
        partial_bytes < plan->bytes[SIDE_A] + plan->bytes[SIDE_B])
        add_guess(self, SIDE_D, GUESS_SPLIT_SUM);
}

static void add_guesses(search *self, bool swapped) {
    const blocking *plan = &self->trial;
    mode_sequence last = {0};
    arrange(self, swapped);
    for (int lead = SIDE_D; lead >= SIDE_A; lead--) {
        if (!plan->method->has_lanes[lead] || (lead != SIDE_D && lead >= plan->p.input_count))
            continue;
        blocking_order_within(&self->trial, lead);
        const mode_sequence *order = &plan->in_tables;
        if (order->count == 0 || plan->p.modes[order->mode[0]].role != plan->method->lane_role)
            return;
        if (last.count == 0 || memcmp(last.mode, order->mode, (size_t)last.count) != 0)
            add_guesses_in_order(self);
        last = *order;
    }
}

static void sort_candidates(search *self) {
    for (int i = 1; i < self->count; i++) {
        for (int at = i; at > 0 && self->candidates[at - 1].score > self->candidates[at].score;
             at--) {
            candidate better = self->candidates[at];
            self->candidates[at] = self->candidates[at - 1];
            self->candidates[at - 1] = better;
        }
    }
}

static void improve(search *self, candidate *one, search_round round) {
    resume(self, one);
    self->score = one->score;
    descend(self, round);
    one->order = self->trial.in_tables;
    one->choice = self->trial.choice;
    one->score = self->score;
}

/* Improves the candidates, best first, until the round has used its share of the estimates. */
static void improve_candidates(search *self, search_round round) {
    for (int i = 0; i < self->count; i++) {
        candidate *next = &self->candidates[i];
        double allowed = self->best_score / CYCLES_WORTH_AN_ESTIMATE;
        if (next->score > hopeless * self->best_score ||
            (i > 0 &&
             (double)self->estimates > FREE_ESTIMATES + allowed * (round + 1) / ROUND_COUNT))
            break;
        self->score = next->score;
        if (round > ROUND_PACKING && !may_go_on(self))
            break;
        improve(self, next, round);
    }
    sort_candidates(self);
}

bool blocking_search(const machine *cpu, const block_method *method, const problem *p,
                     double cycles_to_beat, blocking *best) {
    int vector_bytes = cpu->isa->vector_bytes;
    double arithmetic = problem_flops(p) * type_alignment(p->compute) / (4 * vector_bytes);
    double least_cycles = arithmetic + problem_bytes(p) / 16;
    int threads = (int)fmax(1, fmin(least_cycles / CYCLES_WORTH_A_THREAD, workers_count()));
    /* A lower bound, which spares small problems the search. The elementwise and dot kernels are
     * bound by their loads, at about a quarter of the peak rate. */
    double kernel_cycles = arithmetic * (method->lane_role == MODE_M ? 1 : 4);
    if (LEAST_CYCLES_OF_A_RUN + kernel_cycles / threads >= cycles_to_beat)
        return false;
    search self; /* too large to clear */
    self.best_score = cycles_to_beat;
    self.net_growth = 1;
    self.estimates = self.count = 0;
    blocking_start(&self.trial, cpu, method, p, threads);
    add_guesses(&self, false);
    /* The outer kernel treats A and B differently, so it tries both assignments. */
    if (method->lane_role == MODE_M)
        add_guesses(&self, true);
    sort_candidates(&self);
    for (search_round round = ROUND_PACKING; round < ROUND_COUNT; round++)
        improve_candidates(&self, round);
    /* Even trades keep a block's size, and so miss a better shape that is also larger. */
    if (self.count > 0 && self.best_score > CYCLES_OF_A_LONG_RUN &&
        self.candidates[0].score < cycles_to_beat) {
        self.net_growth = 2;
        improve(&self, &self.candidates[0], ROUND_TRADES);
    }
    for (const candidate *next = self.candidates;
         next < self.candidates + self.count && next->score < cycles_to_beat; next++) {
        resume(&self, next);
        pack_for_long_sum(&self.trial);
        blocking_estimate(&self.trial, &self.memo);
        if (self.trial.schedule.runnable) {
            *best = self.trial;
            return true;
        }
    }
    return false;
}
