/* A first guess at the block extents, by rules of thumb. A block grows from one element until it
 * fills its share of the L2 cache: first to fill the register tile, then to give each side long
 * enough runs, and then in set proportions between the roles. */
#include "contract/cpu/blocking/blocking.h"

#include <math.h>

/* The runs wanted of a side that is in the cache, and of one that comes from memory. */
enum { NEAR_RUN_BYTES = 64, FAR_RUN_BYTES = 512 };

static const double guessed_cache_share = 0.6;

int64_t blocking_resized(const blocking *plan, int mode, double factor) {
    const problem_mode *own = &plan->p.modes[mode];
    int64_t in_block = plan->choice.extent[mode];
    double pieces = (double)own->extent / ((double)in_block * factor);
    pieces = factor < 1 ? ceil(pieces - 0.25) : floor(pieces + 0.25);
    if (pieces >= (double)own->extent)
        return 1;
    int64_t resized = ceil_div(own->extent, max_i64((int64_t)pieces, 1));
    int64_t panel_lanes = 4 * (int64_t)plan->lanes;
    int64_t grain = own->role == MODE_N ? TILE_COLUMNS >> type_is_complex(plan->p.compute) : 1;
    if (mode == plan->in_tables.mode[0])
        grain = resized > panel_lanes - plan->lanes ? panel_lanes : plan->lanes;
    if (resized < grain && own->role == MODE_N)
        return resized;
    int64_t rounded = min_i64(round_up(resized, grain), own->extent);
    if (factor < 1 && rounded >= in_block)
        return resized > grain ? resized / grain * grain : resized;
    return rounded;
}

/* A block while it grows. */
typedef struct growth {
    blocking *plan;
    guess_kind kind;
    uint64_t open; /* the modes that may still grow */
    double extent[MODE_ROLE_COUNT];
    double bytes[SIDE_COUNT];
    double output_blocks, sum_blocks;
} growth;

static bool fits(const growth *self) {
    const blocking *plan = self->plan;
    const double *extent = self->extent;
    double bytes = 0;
    for (int side = 0; side < SIDE_COUNT; side++)
        bytes += self->bytes[side] * (side != plan->stationary && plan->misses_cache[side] ? 2 : 1);
    double entries =
        fmax(fmax(extent[MODE_BATCH], extent[MODE_K]), fmax(extent[MODE_M], 2 * extent[MODE_N]));
    if (plan->method->lane_role != MODE_M) {
        double outputs = extent[MODE_BATCH] * extent[MODE_M] * extent[MODE_N];
        entries = plan->method->lane_role == MODE_K ? fmax(outputs, extent[MODE_K] / plan->lanes)
                                                    : fmax(outputs / plan->lanes, extent[MODE_K]);
    }
    return entries <= TABLE_LIMIT && bytes <= guessed_cache_share * (double)plan->cpu->cache_bytes;
}

static double pieces_of_work(const growth *self) {
    return self->output_blocks * (self->kind == GUESS_SPLIT_SUM ? self->sum_blocks : 1);
}

/* Enlarges the block along one mode. If that would overfill the cache or leave a thread idle, the
 * mode stops growing instead. */
static void grow(growth *self, int mode, double factor) {
    blocking *plan = self->plan;
    const problem_mode *own = &plan->p.modes[mode];
    int64_t old = plan->choice.extent[mode], in_block = blocking_resized(plan, mode, factor);
    growth grown = *self;
    double ratio = (double)in_block / (double)old;
    grown.extent[own->role] *= ratio;
    for (int side = 0; side < SIDE_COUNT; side++)
        grown.bytes[side] *= plan->modes_of[side] >> mode & 1 ? ratio : 1;
    double *blocks = own->role == MODE_K ? &grown.sum_blocks : &grown.output_blocks;
    *blocks =
        *blocks / (double)ceil_div(own->extent, old) * (double)ceil_div(own->extent, in_block);
    double pieces = pieces_of_work(&grown);
    bool starves = plan->threads > 1 && pieces < pieces_of_work(self) &&
                   ceil(pieces / plan->threads) * plan->threads > 1.15 * pieces;
    bool grows = in_block > old && !starves && fits(&grown);
    if (grows) {
        *self = grown;
        plan->choice.extent[mode] = in_block;
    }
    if (!grows || in_block == own->extent)
        self->open &= ~(UINT64_C(1) << mode);
}

/* The mode that lengthens the runs of the side that most needs it, or -1 if all are long enough. */
static int mode_of_shortest_run(const growth *self) {
    const blocking *plan = self->plan;
    double least = 1;
    int chosen = -1;
    for (int side = 0; side < SIDE_COUNT; side++) {
        const mode_sequence *order = &plan->by_stride[side];
        int i = 0;
        while (i < order->count &&
               plan->choice.extent[order->mode[i]] == plan->p.modes[order->mode[i]].extent)
            i++;
        if (i == order->count || !(self->open >> order->mode[i] & 1))
            continue;
        int mode = order->mode[i];
        double share =
            fabs((double)byte_stride(&plan->p, mode, operand_of(side))) *
            (double)plan->choice.extent[mode] /
            (plan->misses_cache[side] && side != plan->stationary ? FAR_RUN_BYTES : NEAR_RUN_BYTES);
        if (share < least) {
            least = share;
            chosen = mode;
        }
    }
    return chosen;
}

/* The next mode to grow: one of the role that is furthest below its proportion, and among those the
 * one that covers the least memory. The batch gains no reuse by growing, and a role that the
 * stationary side lacks gains little, so their proportions are small. */
static int mode_most_behind(const growth *self) {
    const blocking *plan = self->plan;
    double proportion[MODE_ROLE_COUNT] = {[MODE_BATCH] = 1e-3,
                                          [MODE_M] = 1,
                                          [MODE_N] = 1,
                                          [MODE_K] = self->kind == GUESS_LONG_SUM ? 12 : 1.5};
    if (plan->stationary != SIDE_D)
        proportion[plan->stationary == SIDE_A ? MODE_N : MODE_M] =
            plan->stationary == SIDE_A ? 0.05 : 0.1;
    if (plan->method->lane_role != MODE_M)
        proportion[plan->method->lane_role] = 8;
    double least = INFINITY, nearest = INFINITY;
    int chosen = -1;
    for (uint64_t modes = self->open; modes; modes &= modes - 1) {
        int mode = __builtin_ctzll(modes);
        mode_role role = plan->p.modes[mode].role;
        double behind = self->extent[role] / proportion[role];
        double covered = plan->least_stride[mode] * (double)plan->choice.extent[mode];
        if (behind < least || (behind == least && covered < nearest)) {
            least = behind;
            nearest = covered;
            chosen = mode;
        }
    }
    return chosen;
}

/* Grows a role's modes, innermost first, until the block has `extent` of that role. */
static void grow_role_to(growth *self, mode_role role, double extent) {
    const mode_sequence *order = &self->plan->in_tables;
    for (int i = 0; i < order->count && self->extent[role] < extent; i++)
        if (self->plan->p.modes[order->mode[i]].role == role)
            grow(self, order->mode[i], extent / self->extent[role] + 1);
}

static void guess_packing(const growth *self) {
    blocking *plan = self->plan;
    const problem_mode *first = &plan->p.modes[plan->in_tables.mode[0]];
    bool short_rows = first->extent < 2 * (int64_t)plan->lanes &&
                      self->extent[plan->method->lane_role] > (double)first->extent;
    for (int side = 0; side < SIDE_COUNT; side++) {
        bool is_poor = short_rows || first->stride[operand_of(side)] != 1;
        plan->choice.packed[side] =
            plan->must_pack[side] ||
            (plan->bytes[side] > 0 && plan->method->has_lanes[side] && is_poor);
    }
    plan->choice.packed[SIDE_A] |= self->kind == GUESS_LONG_SUM;
    plan->choice.packed[SIDE_D] |=
        self->kind == GUESS_SPLIT_SUM && self->output_blocks < plan->threads;
    plan->choice.streams = plan->choice.follows_d = false;
}

void blocking_guess(blocking *plan, guess_kind kind) {
    const problem *p = &plan->p;
    growth self = {.plan = plan,
                   .kind = kind,
                   .open = (UINT64_C(1) << p->mode_count) - 1,
                   .extent = {1, 1, 1, 1},
                   .output_blocks = 1,
                   .sum_blocks = 1};
    for (int side = 0; side < SIDE_COUNT; side++)
        self.bytes[side] = plan->bytes[side] > 0 ? plan->size : 0;
    for (int mode = 0; mode < p->mode_count; mode++) {
        plan->choice.extent[mode] = 1;
        *(p->modes[mode].role == MODE_K ? &self.sum_blocks : &self.output_blocks) *=
            (double)p->modes[mode].extent;
    }
    grow_role_to(&self, plan->method->lane_role, 3 * plan->lanes);
    /* A D that must be packed may have a narrower type, so partial sums cannot be stored in it.
     * Unless it is stationary, the whole sum must then fit one block. */
    grow_role_to(&self, MODE_K,
                 plan->stationary != SIDE_D && plan->must_pack[SIDE_D] ? TABLE_LIMIT : 16);
    grow_role_to(&self, MODE_N, TILE_COLUMNS - 1);
    while (self.open) {
        int mode = mode_of_shortest_run(&self);
        grow(&self, mode >= 0 ? mode : mode_most_behind(&self), 2);
    }
    guess_packing(&self);
}
