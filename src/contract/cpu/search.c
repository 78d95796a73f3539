/* Choosing a blocking by descent on the cost model. It starts from the whole problem as one block
 * and halves modes while that pays, so a small problem is planned in a few steps. The effort is
 * counted in estimates, never in time, so that a problem always gets the same plan. */
#include "base/workers.h"
#include "contract/cpu/blocking.h"
#include "contract/cpu/strategies.h"

#include <math.h>
#include <string.h>

enum {
    CYCLES_WORTH_A_THREAD = 25000,
    CYCLES_WORTH_AN_ESTIMATE = 6000, /* of the problem's own */
    FREE_ESTIMATES = 12,
    FEW_MODES = 7,
    LONG_SUM = 1 << 18,
    STREAMED_CACHES = 16,
    LARGEST_FIRST_BLOCK_BITS = 40 /* keeps the model's sizes far from overflow */
};

typedef struct search {
    blocking trial;
    blocking *best;
    bool found;
    double score; /* of the trial */
    int64_t estimates;
    packing_cost memo[1 << PACKING_MEMO_BITS];
} search;

/* A stable sort of the modes in `mask`. */
static void order_modes(mode_order *order, const problem *p, uint64_t mask, const double *key) {
    order->count = 0;
    for (int mode = 0; mode < p->mode_count; mode++) {
        if (!(mask >> mode & 1))
            continue;
        int at = order->count++;
        for (; at > 0 && key[order->mode[at - 1]] > key[mode]; at--)
            order->mode[at] = order->mode[at - 1];
        order->mode[at] = (uint8_t)mode;
    }
}

/* Moves the modes in `mask` to the front, and keeps the order otherwise. */
static void put_first(mode_order *order, uint64_t mask) {
    mode_order old = *order;
    int at = 0;
    for (int wanted = 1; wanted >= 0; wanted--)
        for (int i = 0; i < old.count; i++)
            if ((int)(mask >> old.mode[i] & 1) == wanted)
                order->mode[at++] = old.mode[i];
}

static uint64_t modes_in_role(const problem *p, mode_role role) {
    uint64_t mask = 0;
    for (int i = 0; i < p->mode_count; i++)
        mask |= (uint64_t)(p->modes[i].role == role) << i;
    return mask;
}

/* A stride of 0 comes last. */
static double stride_key(const problem *p, int mode, int side) {
    int64_t stride = p->modes[mode].stride[operand_of(side)];
    return stride ? (double)abs_i64(stride) : INFINITY;
}

/* The mode's stride in the largest operand that has it, leaving one side out. */
static double main_stride_key(const blocking *plan, int mode, int ignored) {
    double key = INFINITY, largest = 0;
    for (int side = 0; side < SIDE_COUNT; side++) {
        if (side != ignored && plan->modes_of[side] >> mode & 1 && plan->bytes[side] > largest) {
            largest = plan->bytes[side];
            key = stride_key(&plan->p, mode, side);
        }
    }
    return key;
}

static void study_operands(blocking *plan) {
    const problem *p = &plan->p;
    uint64_t lane_modes = modes_in_role(p, plan->method->lane_role);
    for (int side = 0; side < SIDE_COUNT; side++) {
        bool present = side == SIDE_D || side < p->input_count;
        int operand = operand_of(side);
        double key[PROBLEM_MAX_MODES];
        plan->modes_of[side] = present && plan->method->has_lanes[side] ? lane_modes : 0;
        for (int mode = 0; mode < p->mode_count; mode++) {
            key[mode] = stride_key(p, mode, side);
            plan->modes_of[side] |= (uint64_t)(key[mode] < INFINITY) << mode;
        }
        order_modes(&plan->by_stride[side], p, plan->modes_of[side], key);
        plan->bytes[side] =
            present ? (double)problem_elements(p, operand) * type_size(p->type[operand]) : 0;
    }
    double least[PROBLEM_MAX_MODES];
    for (int mode = 0; mode < p->mode_count; mode++)
        least[mode] = fmin(fmin(stride_key(p, mode, SIDE_A), stride_key(p, mode, SIDE_B)),
                           stride_key(p, mode, SIDE_D));
    order_modes(&plan->by_least_stride, p, UINT64_MAX, least);
}

/* The lanes follow the memory of the side `lead`. */
static void order_within_blocks(blocking *plan, int lead) {
    const problem *p = &plan->p;
    uint64_t lane_modes = modes_in_role(p, plan->method->lane_role);
    double key[PROBLEM_MAX_MODES];
    /* An input that is read one element at a time cares the most for the order of the sum. */
    bool follows_b =
        !plan->method->has_lanes[SIDE_B] && 8 * plan->bytes[SIDE_B] > plan->bytes[SIDE_A];
    for (int mode = 0; mode < p->mode_count; mode++) {
        if (lane_modes >> mode & 1)
            key[mode] = stride_key(p, mode, lead);
        else if (follows_b && p->modes[mode].role == MODE_K)
            key[mode] = stride_key(p, mode, SIDE_B);
        else
            key[mode] = main_stride_key(plan, mode, -1);
    }
    order_modes(&plan->in_tables, p, UINT64_MAX, key);
    put_first(&plan->in_tables, lane_modes);
    for (int side = 0; side < SIDE_COUNT; side++) {
        mode_order *order = &plan->in_packs[side];
        order_modes(order, p, plan->modes_of[side], key);
        put_first(order, ~modes_in_role(p, MODE_BATCH));
        put_first(order, plan->method->has_lanes[side] ? lane_modes : modes_in_role(p, MODE_K));
    }
}

static void order_blocks(blocking *plan, int stays) {
    const problem *p = &plan->p;
    double key[PROBLEM_MAX_MODES];
    for (int mode = 0; mode < p->mode_count; mode++)
        key[mode] = main_stride_key(plan, mode, stays);
    uint64_t summed = modes_in_role(p, MODE_K);
    order_modes(&plan->of_blocks, p, UINT64_MAX, key);
    put_first(&plan->of_blocks, ~plan->modes_of[stays]);
    put_first(&plan->of_blocks, stays == SIDE_D ? summed : ~summed);
    plan->stays = stays;
}

/* Such a sum is split for its accuracy, which takes a packed D. */
static bool has_long_sum(const blocking *plan) {
    return problem_extent(&plan->p, MODE_K) > LONG_SUM && plan->bytes[SIDE_D] < SMALL_OUTPUT_BYTES;
}

static void start_choice(blocking *plan) {
    const problem *p = &plan->p;
    int64_t room = INT64_C(1) << LARGEST_FIRST_BLOCK_BITS;
    for (int i = 0; i < p->mode_count; i++) {
        int mode = plan->in_tables.mode[i];
        plan->choice.tile[mode] = min_i64(p->modes[mode].extent, room);
        room /= plan->choice.tile[mode];
    }
    for (int side = 0; side < SIDE_COUNT; side++) {
        int operand = operand_of(side);
        bool strided = p->modes[plan->in_tables.mode[0]].stride[operand] != 1;
        plan->must_pack[side] =
            plan->bytes[side] > 0 && (p->type[operand] != p->compute ||
                                      (side == SIDE_D && (!c_is_like_d(p) || has_long_sum(plan))) ||
                                      (plan->method->in_vectors[side] && strided));
        plan->choice.packed[side] = plan->must_pack[side];
    }
    plan->choice.streams = plan->choice.follows_d = false;
}

static double score_trial(search *self) {
    blocking_estimate(&self->trial, self->memo);
    self->estimates++;
    const block_schedule *schedule = &self->trial.schedule;
    return schedule->cycles * schedule->excess * schedule->excess * (schedule->runnable ? 1 : 4);
}

/* The best of the choices that are one move away. */
typedef struct neighbour {
    double score;
    block_choice choice;
} neighbour;

static void consider(search *self, neighbour *best) {
    double score = score_trial(self);
    if (score < best->score * 0.998) {
        best->score = score;
        best->choice = self->trial.choice;
    }
}

/* About `factor` times the tile, in equal pieces that suit the register tile. */
static int64_t resized_tile(const blocking *plan, int mode, double factor) {
    const problem_mode *own = &plan->p.modes[mode];
    int64_t tile = plan->choice.tile[mode];
    double pieces = (double)own->extent / ((double)tile * factor);
    pieces = factor < 1 ? ceil(pieces - 0.25) : floor(pieces + 0.25);
    if (pieces >= (double)own->extent)
        return 1;
    int64_t resized = ceil_div(own->extent, max_i64((int64_t)pieces, 1));
    int64_t grain = own->role == MODE_N ? TILE_COLUMNS >> type_is_complex(plan->p.compute) : 1;
    if (mode == plan->in_tables.mode[0])
        grain = resized > 3 * (int64_t)plan->lanes ? 4 * plan->lanes : plan->lanes;
    if (resized < grain && own->role == MODE_N)
        return resized;
    int64_t rounded = min_i64(round_up(resized, grain), own->extent);
    if (factor < 1 && rounded >= tile)
        return resized > grain ? resized / grain * grain : resized;
    return rounded;
}

/* All that can change, if they are few. Else for each role the outermost that can shrink, or the
 * innermost that can grow: in each operand, and in all of them together. */
static uint64_t modes_to_resize(const blocking *plan, bool growing) {
    uint64_t able = 0, chosen = 0;
    for (int mode = 0; mode < plan->p.mode_count; mode++)
        if (plan->choice.tile[mode] != (growing ? plan->p.modes[mode].extent : 1))
            able |= UINT64_C(1) << mode;
    if (__builtin_popcountll(able) <= FEW_MODES)
        return able;
    for (int side = 0; side <= SIDE_COUNT; side++) {
        const mode_order *order =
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

static void consider_resizing(search *self, neighbour *best, double factor, uint64_t modes) {
    int64_t *tiles = self->trial.choice.tile;
    for (; modes; modes &= modes - 1) {
        int mode = __builtin_ctzll(modes);
        int64_t old = tiles[mode];
        tiles[mode] = resized_tile(&self->trial, mode, factor);
        if (tiles[mode] != old)
            consider(self, best);
        tiles[mode] = old;
    }
}

static void consider_packing(search *self, neighbour *best) {
    blocking *plan = &self->trial;
    for (int side = 0; side < SIDE_COUNT; side++) {
        if (plan->must_pack[side] || plan->bytes[side] == 0)
            continue;
        plan->choice.packed[side] ^= true;
        consider(self, best);
        plan->choice.packed[side] ^= true;
    }
    if (plan->method->lane_role == MODE_M && !plan->must_pack[SIDE_D]) {
        bool packed = plan->choice.packed[SIDE_D];
        plan->choice.follows_d ^= true;
        plan->choice.packed[SIDE_D] &= !plan->choice.follows_d;
        consider(self, best);
        plan->choice.follows_d ^= true;
        plan->choice.packed[SIDE_D] = packed;
    }
    /* A smaller D is better left in the last-level cache, for whatever reads it next. */
    if (plan->bytes[SIDE_D] >= STREAMED_CACHES * (double)plan->cpu->cache_bytes) {
        plan->choice.streams ^= true;
        consider(self, best);
        plan->choice.streams ^= true;
    }
}

/* Grows one mode, alone or at another's expense. */
static void consider_trades(search *self, neighbour *best, double factor) {
    int64_t *tiles = self->trial.choice.tile;
    uint64_t shrinking = modes_to_resize(&self->trial, false);
    consider_resizing(self, best, 1 / factor, shrinking);
    for (uint64_t modes = modes_to_resize(&self->trial, true); modes; modes &= modes - 1) {
        int mode = __builtin_ctzll(modes);
        int64_t old = tiles[mode];
        tiles[mode] = resized_tile(&self->trial, mode, factor);
        if (tiles[mode] != old) {
            consider(self, best);
            consider_resizing(self, best, 1 / factor, shrinking & ~(UINT64_C(1) << mode));
        }
        tiles[mode] = old;
    }
}

static bool move_to(search *self, const neighbour *best) {
    if (best->score >= self->score)
        return false;
    self->score = best->score;
    self->trial.choice = best->choice;
    return true;
}

static bool may_go_on(const search *self, double cycles) {
    return (double)self->estimates < FREE_ESTIMATES + cycles / CYCLES_WORTH_AN_ESTIMATE;
}

static double penalized(const block_schedule *schedule) {
    return schedule->cycles * schedule->excess * schedule->excess;
}

/* Polishing takes a share of the effort, and a smaller one for a trial far from the best. */
static bool is_worth_polishing(const search *self) {
    double best = self->found ? fmin(self->score, penalized(&self->best->schedule)) : self->score;
    return may_go_on(self, best / (self->score < 2 * best ? 2 : 10));
}

static void descend(search *self) {
    blocking *plan = &self->trial;
    start_choice(plan);
    self->score = score_trial(self);
    bool one_block = plan->threads == 1 && plan->schedule.excess == 1;
    neighbour next;
    do {
        next.score = self->score;
        consider_packing(self, &next);
        if (!one_block)
            consider_resizing(self, &next, 0.5, modes_to_resize(plan, false));
    } while (move_to(self, &next));
    while (!one_block && is_worth_polishing(self)) {
        next.score = self->score;
        consider_packing(self, &next);
        static const double factors[] = {2, 1.3, 4, 12};
        for (int i = 0; i < COUNT_OF(factors) && next.score >= self->score; i++)
            consider_trades(self, &next, factors[i]);
        if (!move_to(self, &next))
            break;
    }
    blocking_estimate(plan, self->memo);
    if (plan->schedule.runnable &&
        (!self->found || penalized(&plan->schedule) < penalized(&self->best->schedule))) {
        *self->best = *plan;
        self->found = true;
    }
}

/* Whether the last descent's blocks could go in another order. */
static bool was_cut(const blocking *plan) {
    return plan->schedule.output_blocks * plan->schedule.sum_blocks > plan->threads;
}

static void search_orders(search *self) {
    blocking *plan = &self->trial;
    study_operands(plan);
    mode_order tried[SIDE_COUNT];
    int tried_count = 0;
    for (int lead = SIDE_D; lead >= SIDE_A; lead--) {
        if (!plan->method->has_lanes[lead] || plan->bytes[lead] == 0)
            continue;
        order_within_blocks(plan, lead);
        bool is_new = true;
        for (int i = 0; i < tried_count; i++)
            is_new &= memcmp(tried[i].mode, plan->in_tables.mode, (size_t)plan->p.mode_count) != 0;
        if (!is_new)
            continue;
        tried[tried_count++] = plan->in_tables;
        memset(self->memo, 0, sizeof self->memo);
        for (int stays = SIDE_D; stays >= SIDE_A; stays--) {
            uint64_t lacked = plan->modes_of[SIDE_D] & ~plan->modes_of[stays];
            if (stays != SIDE_D && (!lacked || plan->bytes[stays] == 0))
                continue;
            order_blocks(plan, stays);
            descend(self);
            if (self->found && (!was_cut(plan) || !may_go_on(self, self->best->schedule.cycles)))
                break;
        }
    }
}

bool blocking_search(const machine *cpu, const block_method *method, const problem *p,
                     double cycles_to_beat, blocking *best) {
    int size = type_size(p->compute), vector_bytes = cpu->isa->vector_bytes;
    double arithmetic = problem_flops(p) * type_alignment(p->compute) / (4 * vector_bytes);
    double least_cycles = arithmetic + problem_bytes(p) / 16;
    int threads = (int)fmax(1, fmin(least_cycles / CYCLES_WORTH_A_THREAD, workers_count()));
    /* Only the outer-product kernel loads less than it multiplies. */
    if (1500 + arithmetic * (method->lane_role == MODE_M ? 1 : 4) / threads >= cycles_to_beat)
        return false;
    search self = {.trial = {.cpu = cpu,
                             .method = method,
                             .p = *p,
                             .threads = threads,
                             .size = size,
                             .lanes = vector_bytes / size},
                   .best = best};
    /* With M in the lanes, exchanging the inputs gives other blockings. */
    for (int turn = 0; turn < (method->lane_role == MODE_M ? 2 : 1); turn++) {
        if (turn == 1)
            problem_swap_inputs(&self.trial.p);
        self.trial.swapped = turn == 1;
        self.estimates = 0;
        if (modes_in_role(&self.trial.p, method->lane_role))
            search_orders(&self);
    }
    return self.found;
}
