/* The cost model of a blocking. A block costs its kernel and its copies, or the fetching of the
 * next block if that takes longer. */
#include "contract/cpu/blocking.h"

#include <math.h>

enum {
    LAST_LEVEL_BYTES = 8 << 20,
    SATURATING_THREADS = 8, /* more of them share the same bandwidth */
    TERMS_THAT_NEED_ROOM = 12,
    MOST_PANELS_TO_SPREAD = 2,
    FOLLOWED_RUNS = 28, /* by the processor's prefetcher */
    MOST_RANGES_A_THREAD = 16,
    PARTIAL_BYTES_A_THREAD = 2 << 20
};

/* Past this share of the cache, pages begin to collide in its sets. Too few of the timings are
 * there for a fit, so these come from a matrix product with blocks of rising size. */
static const double safe_share = 0.52, collision_slowdown = 0.8;

/* One operand's part in a block. */
typedef struct side_cost {
    double reuse;    /* blocks in a row that share it */
    double fullness; /* the average block's size, against a full one */
    double fetch_cycles, copy_cycles;
    double fetched_lines, own_bytes, packed_bytes;
    int64_t run_bytes;
    double runs;
} side_cost;

/* Strides that are multiples of a power of two use only some of the cache's sets. */
static double aliasing(const block_reach *reach, double run_lines) {
    double slots = run_lines;
    for (int i = 0; i < reach->runs.count; i++) {
        const axis *run = &reach->runs.axes[i];
        int64_t period = PAGE >> __builtin_ctzll((uint64_t)run->stride[0] | PAGE);
        slots *= (double)min_i64(period, run->extent);
    }
    return fmin(fmax(fmin(run_lines * reach->run_count, PAGE / (double)CACHE_LINE) / slots, 1), 8);
}

static packing_cost estimate_packing(const blocking *plan, int side) {
    int64_t stride[PROBLEM_MAX_MODES];
    copy_request request;
    double bytes = (double)blocking_pack_layout(plan, side, plan->choice.tile, stride);
    blocking_copy(plan, operand_of(side), plan->choice.tile, NULL, stride, &request);
    return (packing_cost){copy_cycles(&request, plan->cpu->weights), bytes};
}

static packing_cost recall_packing(const blocking *plan, int side, packing_memo *memo) {
    const uint64_t mixer = 0x9e3779b97f4a7c15;
    uint64_t key = ((uint64_t)side + 1) * mixer;
    for (uint64_t modes = plan->modes_of[side]; modes; modes &= modes - 1)
        key = ((key ^ key >> 32) + (uint64_t)plan->choice.tile[__builtin_ctzll(modes)]) * mixer | 1;
    uint64_t place = key >> (64 - PACKING_MEMO_BITS);
    if (memo->key[place] != key) {
        memo->key[place] = key;
        memo->cost[place] = estimate_packing(plan, side);
    }
    return memo->cost[place];
}

static double direct_copy_cycles(const blocking *plan) {
    int64_t stride[PROBLEM_MAX_MODES];
    for (int mode = 0; mode < plan->p.mode_count; mode++)
        stride[mode] = byte_stride(&plan->p, mode, OPERAND_D);
    copy_request request;
    blocking_direct_copy(plan, plan->choice.tile, stride, &request);
    return copy_cycles(&request, plan->cpu->weights);
}

static double crowd_of_threads(const blocking *plan) {
    return fmax(1, (double)plan->threads / SATURATING_THREADS);
}

static double line_cycles(const blocking *plan, int side) {
    const blocking_weights *weights = plan->cpu->weights;
    if (!plan->misses_cache[side])
        return weights->near_line;
    return plan->bytes[side] < LAST_LEVEL_BYTES ? weights->shared_line
                                                : weights->far_line * crowd_of_threads(plan);
}

static side_cost estimate_side(const blocking *plan, int side, const int64_t *count,
                               const double *fullness, packing_memo *memo, block_shape *shape) {
    const blocking_weights *weights = plan->cpu->weights;
    side_cost cost = {.reuse = 1, .fullness = 1};
    if (plan->bytes[side] == 0)
        return cost;
    for (int i = 0; i < plan->of_blocks.count; i++) {
        int mode = plan->of_blocks.mode[i];
        if (count[mode] > 1 && plan->modes_of[side] >> mode & 1)
            break;
        cost.reuse *= (double)count[mode];
    }
    for (uint64_t modes = plan->modes_of[side]; modes; modes &= modes - 1)
        cost.fullness *= fullness[__builtin_ctzll(modes)];
    block_reach reach;
    blocking_reach(plan, side, plan->choice.tile, &reach);
    double run_lines = (double)reach.run_bytes / CACHE_LINE + 0.5;
    double lines = reach.run_count * run_lines;
    cost.fetch_cycles = (lines + reach.run_count * weights->run_start) * line_cycles(plan, side) *
                        (side == SIDE_D ? weights->written_line : 1);
    cost.fetched_lines = plan->misses_cache[side] ? lines : 0;
    cost.run_bytes = reach.run_bytes;
    cost.runs = reach.run_count;

    shape->aliasing[side] = aliasing(&reach, run_lines);
    shape->cached_bytes[side] = cost.own_bytes = lines * CACHE_LINE * shape->aliasing[side];
    double touching =
        lines * (weights->own_line + weights->aliased_line * (shape->aliasing[side] - 1));
    if (plan->choice.packed[side] && !plan->permutes) {
        packing_cost packing =
            memo ? recall_packing(plan, side, memo) : estimate_packing(plan, side);
        shape->cached_bytes[side] = cost.packed_bytes = packing.bytes;
        cost.copy_cycles = packing.cycles;
        if (packing.bytes > FIRST_LEVEL_BYTES / 2.0)
            cost.copy_cycles += packing.bytes / CACHE_LINE * weights->packed_line;
        shape->aliasing[side] = 1;
    }
    if (plan->choice.packed[side] || plan->permutes)
        cost.copy_cycles += touching;
    if (side == SIDE_D && plan->schedule.reloads_d)
        cost.copy_cycles *= 2 - 1 / (double)plan->schedule.sum_blocks;
    return cost;
}

/* Whether the kernel writes D once, in whole cache lines. */
static bool writes_whole_lines(const blocking *plan) {
    const problem *p = &plan->p;
    int64_t starts = (p->modes[0].extent | plan->choice.tile[0]) * plan->size;
    for (int mode = 1; mode < p->mode_count; mode++)
        starts |= byte_stride(p, mode, OPERAND_D);
    return plan->method->has_lanes[SIDE_D] && !plan->choice.packed[SIDE_D] &&
           plan->schedule.sum_blocks == 1 && plan->in_tables.mode[0] == 0 &&
           p->modes[0].stride[OPERAND_D] == 1 && starts % CACHE_LINE == 0;
}

/* Changes D's cost to that of streaming it. False if its blocks do not suit that. */
static bool estimate_streaming(blocking *plan, side_cost *cost, block_shape *shape) {
    const blocking_weights *weights = plan->cpu->weights;
    const problem *p = &plan->p;
    int64_t stride[PROBLEM_MAX_MODES], run_bytes = type_size(p->type[OPERAND_D]), starts = 0;
    int64_t bytes = blocking_outbox_layout(plan, plan->choice.tile, stride);
    double runs = 1;
    for (int mode = 0; mode < p->mode_count && p->modes[mode].role != MODE_K; mode++) {
        int64_t own = byte_stride(p, mode, OPERAND_D), tile = plan->choice.tile[mode];
        if (runs == 1 && own == run_bytes) {
            run_bytes *= tile;
        } else {
            runs *= (double)tile;
            starts |= own | run_bytes;
        }
    }
    bool aligned = starts % CACHE_LINE == 0 && p->alignment[OPERAND_D] == PROBLEM_MAX_ALIGNMENT;
    double lines = runs * (double)run_bytes / CACHE_LINE;
    cost->fetch_cycles = crowd_of_threads(plan) *
                         (lines * weights->streamed_line +
                          runs * (aligned ? weights->streamed_run : weights->ragged_streamed_run));
    cost->fetched_lines = 0;
    plan->schedule.streams_from_kernel = aligned && writes_whole_lines(plan);
    cost->own_bytes = (double)bytes / 4;
    if (!plan->schedule.streams_from_kernel) {
        cost->copy_cycles += lines * weights->outbox_line +
                             runs * (aligned ? weights->outbox_run : weights->ragged_outbox_run);
        cost->own_bytes = (double)bytes;
    }
    shape->aliasing[SIDE_D] = 1;
    /* A block at the edge may be padded where a full one is not. */
    plan->schedule.outbox_bytes = round_up(bytes + (int64_t)runs * 2 * CACHE_LINE, CACHE_LINE);
    return runs <= TABLE_LIMIT && bytes <= plan->cpu->cache_bytes;
}

static void measure_lanes(const blocking *plan, block_shape *shape) {
    const block_method *method = plan->method;
    int64_t total = 1, run = INT64_MAX;
    /* A run in place ends with a mode that is cut. Sliding windows can seem to continue it, but do
     * not in a block at the edge, whose tables would then be the longer. */
    bool is_cut = false;
    for (int side = 0; side < SIDE_COUNT; side++)
        shape->run[side] = 1;
    for (int i = 0; i < plan->in_tables.count; i++) {
        int mode = plan->in_tables.mode[i];
        if (plan->p.modes[mode].role != method->lane_role)
            continue;
        int64_t tile = plan->choice.tile[mode];
        for (int side = 0; side < SIDE_COUNT; side++)
            if (shape->run[side] == total &&
                (plan->choice.packed[side] ||
                 (!is_cut && plan->p.modes[mode].stride[operand_of(side)] == total)))
                shape->run[side] *= tile;
        total *= tile;
        is_cut |= tile > 1 && tile < plan->p.modes[mode].extent;
    }
    for (int side = 0; side < SIDE_COUNT; side++)
        if (side == SIDE_D ? method->in_vectors[side] || plan->choice.follows_d
                           : method->in_vectors[side] && plan->bytes[side] > 0)
            run = min_i64(run, shape->run[side]);
    shape->vectors = (double)total / (double)run * (double)ceil_div(run, plan->lanes);
    shape->lane_run = run;
}

/* A sum is split when D has too few blocks for the threads, and when it is very long, to limit
 * its rounding error. Each part needs a packed copy of all of D. */
static int64_t count_parts(const blocking *plan, double packed_bytes) {
    const block_schedule *schedule = &plan->schedule;
    if (schedule->sum_blocks == 1 || plan->stays != SIDE_D || !plan->choice.packed[SIDE_D] ||
        plan->choice.streams)
        return 1;
    double threads = plan->threads, blocks = (double)schedule->output_blocks;
    double sum_blocks = (double)schedule->sum_blocks;
    double parts = threads > 1 && blocks < 4 * threads ? threads : 1;
    if (packed_bytes * blocks < 2 * SMALL_OUTPUT_BYTES && sum_blocks >= 64 * threads)
        parts = threads * ceil(fmax(4, sqrt(sum_blocks) / 2 / threads));
    double room = floor(threads * PARTIAL_BYTES_A_THREAD / (packed_bytes * blocks));
    return (int64_t)fmax(1, fmin(fmin(parts, room), sum_blocks));
}

/* Many ranges balance the load, but each starts cold. */
static int64_t count_ranges(const blocking *plan, double all_cycles, double cold_cycles) {
    if (plan->threads == 1)
        return 1;
    double each = floor(all_cycles / plan->threads / (40 * cold_cycles));
    int64_t tasks = plan->threads * (int64_t)fmax(1, fmin(each, MOST_RANGES_A_THREAD));
    return min_i64(ceil_div(tasks, plan->schedule.parts), plan->schedule.output_blocks);
}

/* Whether the outer-product kernel can read B once, as a few long runs along the sum. The processor
 * then fetches them at no cost to the kernel. */
static bool can_spread_b(const blocking *plan, const side_cost *cost, const block_shape *shape) {
    const problem *p = &plan->p;
    int tile_vectors = machine_kernels(plan->cpu, p->compute)->tile_vectors;
    if (plan->method->has_lanes[SIDE_B] || plan->choice.packed[SIDE_B] || cost->reuse > 1 ||
        cost->run_bytes < PAGE / 2 || shape->extent[MODE_M] < (double)problem_extent(p, MODE_M) ||
        shape->vectors > MOST_PANELS_TO_SPREAD * tile_vectors || !plan->misses_cache[SIDE_B])
        return false;
    int64_t run = 1;
    for (int i = 0; i < plan->in_tables.count; i++) {
        int mode = plan->in_tables.mode[i];
        if (p->modes[mode].role == MODE_K && p->modes[mode].stride[OPERAND_B] == run)
            run *= plan->choice.tile[mode];
    }
    double each_column = shape->extent[MODE_K] * plan->size;
    return (double)run == shape->extent[MODE_K] &&
           fmin((double)cost->run_bytes,
                each_column * ceil(shape->extent[MODE_N] / TILE_COLUMNS)) >= PAGE / 2.0;
}

/* The processor's own prefetching is the faster when a light kernel reads a few long runs in
 * place, side by side. The dot kernel tends to take them one after another. */
static bool needs_fetching(const blocking *plan, const side_cost *sides, double computing,
                           double fetching) {
    double runs = 0;
    for (int side = 0; side < SIDE_COUNT; side++) {
        bool streamed = side == SIDE_D && plan->choice.streams;
        bool spread = side == SIDE_B && plan->schedule.spreads_b;
        if (sides[side].reuse > 1 || streamed || spread || sides[side].fetch_cycles <= fetching / 8)
            continue;
        if (side == SIDE_D || plan->choice.packed[side] || sides[side].run_bytes < PAGE)
            return true;
        runs += sides[side].runs;
    }
    return computing > 0.6 * fetching || runs < 2 || runs > FOLLOWED_RUNS ||
           plan->method->lane_role == MODE_K;
}

/* How much of the second-level cache the blocks take. */
static double filled_share(const blocking *plan, const side_cost *sides) {
    const blocking_weights *weights = plan->cpu->weights;
    double bytes = 0;
    for (int side = 0; side < SIDE_COUNT; side++) {
        const side_cost *cost = &sides[side];
        /* One that changes often is there twice: this one, and the next. */
        double copies = (cost->packed_bytes == 0) +
                        (cost->reuse < 4 && plan->misses_cache[side]) * weights->next_block;
        bytes += cost->packed_bytes +
                 cost->own_bytes * (side == SIDE_D && plan->choice.streams ? 2 : copies);
    }
    return bytes / (double)plan->cpu->cache_bytes;
}

/* From the time of all blocks to that of the slowest thread, which has a whole number of output
 * blocks, and of blocks of its part. Each task starts with `cold` cycles. */
static void share_among_threads(blocking *plan, double all, double cold, double packed_d_bytes) {
    const blocking_weights *weights = plan->cpu->weights;
    block_schedule *schedule = &plan->schedule;
    schedule->parts = count_parts(plan, packed_d_bytes);
    schedule->ranges = count_ranges(plan, all, cold);
    double tasks = (double)(schedule->ranges * schedule->parts);
    double units = (double)schedule->output_blocks * (double)schedule->parts;
    double share = ceil(units / plan->threads) / (double)schedule->output_blocks *
                   ceil((double)schedule->sum_blocks / (double)schedule->parts) /
                   (double)schedule->sum_blocks;
    schedule->cycles = all * share + cold * (ceil(tasks / plan->threads) - 1) + weights->start;
    if (plan->threads > 1)
        schedule->cycles += weights->waking;
    if (schedule->parts > 1)
        schedule->cycles += units * packed_d_bytes / CACHE_LINE * weights->joined_line;
}

static void estimate_time(blocking *plan, const side_cost *sides, double kernel_cycles,
                          double fullness) {
    const blocking_weights *weights = plan->cpu->weights;
    block_schedule *schedule = &plan->schedule;
    double blocks = (double)schedule->output_blocks * (double)schedule->sum_blocks;
    double computing = kernel_cycles * fullness + weights->block;
    /* Each thread gets a kept block for itself. */
    double in_a_row =
        ceil((plan->stays == SIDE_D ? blocks : (double)schedule->output_blocks) / plan->threads);
    double fetching = 0, asking = 0, waiting = 0, cold = 0;
    for (int side = 0; side < SIDE_COUNT; side++) {
        const side_cost *cost = &sides[side];
        bool kept = cost->reuse > 1;
        if (kept) {
            waiting += (weights->unasked * cost->fetch_cycles + cost->copy_cycles) *
                       cost->fullness / fmin(cost->reuse, in_a_row);
        } else {
            computing += cost->copy_cycles * cost->fullness;
            fetching += cost->fetch_cycles * cost->fullness;
            asking += cost->fetched_lines * cost->fullness * weights->asking_line;
        }
        /* Outside the sum's loops, a range fetches anew for each block of the sum. */
        double times = plan->stays == SIDE_D ? 1 : (double)schedule->sum_blocks;
        cold += times * (kept ? cost->fetch_cycles + cost->copy_cycles : cost->fetch_cycles / 2);
    }
    schedule->block_cycles = computing / fullness;
    schedule->fetches = blocks > 1 && needs_fetching(plan, sides, computing, fetching);
    schedule->spares_first_level = computing > 4 * fetching;
    if (schedule->fetches)
        computing += asking;
    else if (blocks > 1)
        fetching *= weights->followed;
    double filled = filled_share(plan, sides), crowded = fmax(0, filled - weights->cache_share);
    computing *= 1 + collision_slowdown * fmax(0, filled - safe_share);
    fetching *= 1 + weights->crowded_fetching * crowded;
    double block = fmax(computing, fetching) + weights->unhidden * fmin(computing, fetching);
    share_among_threads(plan, (block + waiting) * blocks, cold, sides[SIDE_D].packed_bytes);
    schedule->cycles += fetching / 4;
}

/* The share of D's runs that end where another thread's begin, so that the two fight for a line. */
static double contested_share(const blocking *plan, const int64_t *count) {
    if (plan->threads == 1 || plan->schedule.output_blocks == 1)
        return 0;
    int cut = 0;
    while (plan->choice.tile[cut] == plan->p.modes[cut].extent)
        cut++;
    double apart = 1;
    for (const uint8_t *mode = plan->of_blocks.mode; *mode != cut; mode++)
        apart *= plan->p.modes[*mode].role == MODE_K ? 1 : (double)count[*mode];
    return fmin(1, apart * plan->threads / (double)plan->schedule.output_blocks) *
           (1 - 1 / (double)count[cut]);
}

/* How often a block's shape differs from the last one's. */
static double reshaping_rate(const blocking *plan, const int64_t *count) {
    double period = 1;
    for (int i = 0; i < plan->of_blocks.count; i++) {
        int mode = plan->of_blocks.mode[i];
        period *= (double)count[mode];
        if (count[mode] * plan->choice.tile[mode] != plan->p.modes[mode].extent)
            return 2 / period;
    }
    return fmin(1, plan->threads / period);
}

/* A short block at the edge saves less than its share: the kernel pads it, and its runs are short.
 */
static double mode_fullness(const blocking *plan, int mode, int64_t count) {
    int64_t tile = plan->choice.tile[mode], last = plan->p.modes[mode].extent - (count - 1) * tile;
    if (last == tile)
        return 1;
    if (mode == plan->in_tables.mode[0])
        last = min_i64(round_up(last, plan->lanes), tile);
    return 1 - fmin(1, plan->cpu->weights->edge_saving) * (double)(tile - last) /
                   ((double)count * (double)tile);
}

void blocking_estimate(blocking *plan, packing_memo *memo) {
    const blocking_weights *weights = plan->cpu->weights;
    block_schedule *schedule = &plan->schedule;
    block_shape shape = {.extent = {1, 1, 1, 1}};
    int64_t count[PROBLEM_MAX_MODES] = {0};
    double fullness[PROBLEM_MAX_MODES], block_fullness = 1;
    schedule->output_blocks = schedule->sum_blocks = 1;
    for (int i = 0; i < plan->p.mode_count; i++) {
        const problem_mode *mode = &plan->p.modes[i];
        int64_t tile = plan->choice.tile[i];
        count[i] = tile == 1              ? mode->extent
                   : tile == mode->extent ? 1
                                          : ceil_div(mode->extent, tile);
        block_fullness *= fullness[i] = count[i] == 1 ? 1 : mode_fullness(plan, i, count[i]);
        shape.extent[mode->role] *= (double)tile;
        *(mode->role == MODE_K ? &schedule->sum_blocks : &schedule->output_blocks) *= count[i];
    }
    bool leaves_d = plan->stays != SIDE_D && schedule->sum_blocks > 1; /* in the midst of its sum */
    schedule->reloads_d = leaves_d && plan->choice.packed[SIDE_D];
    side_cost sides[SIDE_COUNT];
    double packed_bytes = 0;
    for (int side = 0; side < SIDE_COUNT; side++) {
        sides[side] = estimate_side(plan, side, count, fullness, memo, &shape);
        packed_bytes += sides[side].packed_bytes;
    }
    schedule->kept_for = plan->stays == SIDE_D ? 1
                                               : (int64_t)fmin(sides[plan->stays].reuse,
                                                               (double)schedule->output_blocks);
    measure_lanes(plan, &shape);
    schedule->spreads_b = can_spread_b(plan, &sides[SIDE_B], &shape);
    if (schedule->spreads_b) {
        side_cost *cost = &sides[SIDE_B];
        cost->fetch_cycles =
            weights->spread * cost->fetch_cycles + weights->spread_run * cost->runs;
        cost->fetched_lines = 0;
        cost->own_bytes /= 2;
    }
    bool suits = !plan->choice.streams || estimate_streaming(plan, &sides[SIDE_D], &shape);
    double entries, kernel_cycles = plan->method->cycles(plan, &shape, &entries);
    schedule->excess =
        fmax(1, packed_bytes / (double)plan->cpu->cache_bytes) * fmax(1, entries / TABLE_LIMIT);
    schedule->runnable = suits && schedule->excess == 1 &&
                         !(leaves_d && (plan->must_pack[SIDE_D] || plan->choice.streams));
    if (plan->permutes)
        kernel_cycles = direct_copy_cycles(plan);
    else
        kernel_cycles += reshaping_rate(plan, count) * entries * weights->table_entry;
    kernel_cycles += contested_share(plan, count) * sides[SIDE_D].runs * weights->contested_run /
                     (leaves_d ? 1 : (double)schedule->sum_blocks);
    estimate_time(plan, sides, kernel_cycles, block_fullness);
    if (plan->method->lane_role == MODE_M && shape.extent[MODE_K] >= TERMS_THAT_NEED_ROOM)
        schedule->spares_first_level = true;
}
