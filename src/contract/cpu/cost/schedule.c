/* From the costs of one block to the time of a run. A block's computing (kernel and copies) partly
 * overlaps the fetching of the next block, and the blocks are shared among the threads. */
#include "contract/cpu/cost/estimate.h"

#include <math.h>

enum {
    HARDWARE_PREFETCH_RUNS = 28, /* the most that it follows at once */
    MOST_RANGES_A_THREAD = 16,
    PARTIAL_BYTES_A_THREAD = 2 << 20
};

/* Once blocks fill this share of L2, their pages begin to collide in its sets. Too few timings are
 * in that range for a fit, so these two come from one matrix product with ever larger blocks. */
static const double safe_share = 0.52, collision_slowdown = 0.8;

/* The share of L2 up to which it holds a second block of D. */
static const double roomy_share = 0.8;

/* Whether to prefetch in software. The hardware prefetcher is faster when a light kernel reads a
 * few long runs in place, side by side. The dot kernel tends to read them one after another. */
static bool needs_prefetching(const blocking *plan, const operand_cost *sides, double computing,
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
    return computing > 0.6 * fetching || runs < 2 || runs > HARDWARE_PREFETCH_RUNS ||
           plan->method->lane_role == MODE_K;
}

/* The share of the L2 cache that the blocks take. */
static double filled_share(const blocking *plan, const operand_cost *sides) {
    const blocking_weights *weights = plan->cpu->weights;
    double bytes = 0;
    for (int side = 0; side < SIDE_COUNT; side++) {
        const operand_cost *cost = &sides[side];
        /* A side that changes often also has its next block in the cache. */
        double copies = (cost->packed_bytes == 0) +
                        (cost->reuse < 4 && plan->misses_cache[side]) * weights->next_block;
        bytes += cost->packed_bytes +
                 cost->own_bytes * (side == SIDE_D && plan->choice.streams ? 2 : copies);
    }
    return bytes / (double)plan->cpu->cache_bytes;
}

/* A sum is split when D has too few blocks for the threads, and when it is very long, to limit
 * its rounding error. Each part needs a packed copy of all of D. */
static int64_t count_parts(const blocking *plan, double packed_bytes) {
    const block_schedule *schedule = &plan->schedule;
    if (schedule->sum_blocks == 1 || plan->stationary != SIDE_D || !plan->choice.packed[SIDE_D] ||
        plan->choice.streams)
        return 1;
    double threads = plan->threads, blocks = (double)schedule->output_blocks;
    double sum_blocks = (double)schedule->sum_blocks;
    double parts = threads > 1 && blocks < 4 * threads ? threads : 1;
    if (packed_bytes * blocks < 2 * SMALL_OUTPUT_BYTES && sum_blocks >= 64 * threads)
        parts = threads * ceil(fmax(4, sqrt(sum_blocks) / 2 / threads));
    double most_parts = floor(threads * PARTIAL_BYTES_A_THREAD / (packed_bytes * blocks));
    return (int64_t)fmax(1, fmin(fmin(parts, most_parts), sum_blocks));
}

/* How many ranges D's blocks are cut into. More balance the load better, but each starts with a
 * cold cache. */
static int64_t count_ranges(const blocking *plan, double all_cycles, double cold_cycles) {
    if (plan->threads == 1)
        return 1;
    double each = floor(all_cycles / plan->threads / (40 * cold_cycles));
    int64_t tasks = plan->threads * (int64_t)fmax(1, fmin(each, MOST_RANGES_A_THREAD));
    return min_i64(ceil_div(tasks, plan->schedule.parts), plan->schedule.output_blocks);
}

/* Sets the tasks and the run's time, which is that of the slowest thread. `all` is the cycles of
 * all blocks on one thread, and `cold` what a task loses at its start. */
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

void estimate_schedule(blocking *plan, const operand_cost *sides, double kernel_cycles,
                       double fullness) {
    const blocking_weights *weights = plan->cpu->weights;
    block_schedule *schedule = &plan->schedule;
    double blocks = (double)schedule->output_blocks * (double)schedule->sum_blocks;
    double computing = kernel_cycles * fullness + weights->block;
    /* Each thread loads a stationary block for itself, which limits its reuse. */
    double in_a_row = ceil((plan->stationary == SIDE_D ? blocks : (double)schedule->output_blocks) /
                           plan->threads);
    double fetching = 0, prefetching = 0, waiting = 0, cold = 0;
    for (int side = 0; side < SIDE_COUNT; side++) {
        const operand_cost *cost = &sides[side];
        bool kept = cost->reuse > 1;
        if (kept) {
            waiting += (weights->demand_fetch * cost->fetch_cycles + cost->copy_cycles) *
                       cost->fullness / fmin(cost->reuse, in_a_row);
        } else {
            computing += cost->copy_cycles * cost->fullness;
            fetching += cost->fetch_cycles * cost->fullness;
            prefetching += cost->fetched_lines * cost->fullness * weights->prefetched_line;
        }
        /* With a stationary input, a range starts cold once for each block of the sum. */
        double times = plan->stationary == SIDE_D ? 1 : (double)schedule->sum_blocks;
        cold += times * (kept ? cost->fetch_cycles + cost->copy_cycles : cost->fetch_cycles / 2);
    }
    schedule->block_cycles = computing / fullness;
    schedule->prefetches = blocks > 1 && needs_prefetching(plan, sides, computing, fetching);
    schedule->prefetches_to_l2 = computing > 4 * fetching;
    if (schedule->prefetches)
        computing += prefetching;
    else if (blocks > 1)
        fetching *= weights->hardware_prefetch;
    double filled = filled_share(plan, sides), crowded = fmax(0, filled - weights->cache_share);
    /* Unpacking after a short sum would overtake the prefetches of its own block, and the hardware
     * prefetcher does not follow many runs. */
    const operand_cost *d = &sides[SIDE_D];
    schedule->prefetches_d_early =
        schedule->prefetches && schedule->sum_blocks == 1 && d->runs > HARDWARE_PREFETCH_RUNS &&
        d->copy_cycles > kernel_cycles / 2 &&
        filled + 2 * d->own_bytes / (double)plan->cpu->cache_bytes < roomy_share;
    computing *= 1 + collision_slowdown * fmax(0, filled - safe_share);
    fetching *= 1 + weights->crowded_fetching * crowded;
    double block = fmax(computing, fetching) + weights->unhidden * fmin(computing, fetching);
    share_among_threads(plan, (block + waiting) * blocks, cold, sides[SIDE_D].packed_bytes);
    schedule->cycles += fetching / 4;
}
