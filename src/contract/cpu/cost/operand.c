/* What one side adds to the cost of a block: fetching it, packing it, streaming D and spreading
 * B. */
#include "base/integer.h"
#include "contract/cpu/cost/estimate.h"

#include <math.h>

enum {
    L2_WAYS = 16,
    L3_BYTES = 8 << 20,
    SATURATING_THREADS = 8, /* more threads than this add no memory bandwidth */
    MOST_PANELS_TO_SPREAD = 2
};

/* By what factor, from 1 to 8, a block seems larger to the cache. Strides that are multiples of a
 * power of two map to only some of its sets. */
static double aliasing(const block_span *span, double run_lines) {
    double slots = run_lines;
    for (int i = 0; i < span->runs.count; i++) {
        const axis *run = &span->runs.axes[i];
        int64_t period = PAGE >> __builtin_ctzll((uint64_t)run->stride[0] | PAGE);
        slots *= (double)min_i64(period, run->extent);
    }
    return fmin(fmax(fmin(run_lines * span->run_count, PAGE / (double)CACHE_LINE) / slots, 1), 8);
}

/* The share of a block's lines that L2 loses before their use, since too many fall in one set. Huge
 * pages keep the low bits of strides, so a large power of two reaches few sets. */
static double conflicting_share(const blocking *plan, const block_span *span, double run_lines) {
    int64_t way = plan->cpu->cache_bytes / L2_WAYS;
    uint64_t alignments = 0;
    for (int i = 0; i < span->runs.count; i++)
        alignments |= (uint64_t)(span->runs.axes[i].stride[0] & -span->runs.axes[i].stride[0]);
    if (alignments < PAGE / 4)
        return 0;
    /* The places in a way at which runs start, from the most aligned strides to the least. */
    double starts = 1;
    while (alignments) {
        int64_t alignment = INT64_C(1) << (63 - __builtin_clzll(alignments));
        for (const axis *run = span->runs.axes; run < span->runs.axes + span->runs.count; run++)
            if ((run->stride[0] & -run->stride[0]) == alignment)
                starts *= (double)run->extent;
        starts = fmin(starts, fmax((double)way / (double)alignment, 1));
        alignments -= (uint64_t)alignment;
    }
    double sets = fmin(starts * run_lines, (double)way / CACHE_LINE);
    return fmax(1 - plan->cpu->weights->usable_ways * sets / (span->run_count * run_lines), 0);
}

/* The share of a cache line that a run leaves unused at its ends, on average. */
static double unused_share(const blocking *plan, int side, const block_span *span) {
    const problem *p = &plan->p;
    int operand = operand_of(side);
    int64_t starts = CACHE_LINE | p->alignment[operand] | span->run_bytes;
    for (uint64_t modes = plan->modes_of[side]; modes; modes &= modes - 1) {
        int mode = __builtin_ctzll(modes);
        int64_t stride = abs_i64(byte_stride(p, mode, operand));
        starts |= stride >= span->run_bytes ? stride : 0;
    }
    return 1 - (double)lowest_bit(starts) / CACHE_LINE;
}

static packing_cost estimate_packing(const blocking *plan, int side) {
    int64_t stride[PROBLEM_MAX_MODES];
    copy_request request;
    double bytes = (double)blocking_pack_layout(plan, side, plan->choice.extent, stride);
    blocking_copy(plan, operand_of(side), plan->choice.extent, NULL, stride, &request);
    return (packing_cost){copy_cycles(&request, plan->cpu->weights), bytes};
}

static packing_cost recall_packing(const blocking *plan, int side, packing_memo *memo) {
    const uint64_t mixer = 0x9e3779b97f4a7c15;
    uint64_t key = ((uint64_t)side + 1) * mixer;
    const mode_sequence *order = &plan->in_packs[side];
    for (const uint8_t *mode = order->mode; mode < order->mode + order->count; mode++)
        if (plan->choice.extent[*mode] > 1)
            key = (key ^ key >> 32 ^ *mode ^ (uint64_t)plan->choice.extent[*mode] << 8) * mixer | 1;
    uint64_t place = key >> (64 - PACKING_MEMO_BITS);
    if (memo->key[place] != key) {
        memo->key[place] = key;
        memo->cost[place] = estimate_packing(plan, side);
    }
    return memo->cost[place];
}

static double bandwidth_contention(const blocking *plan) {
    return fmax(1, (double)plan->threads / SATURATING_THREADS);
}

static double line_cycles(const blocking *plan, int side) {
    const blocking_weights *weights = plan->cpu->weights;
    if (!plan->misses_cache[side])
        return weights->l2_line;
    return plan->bytes[side] < L3_BYTES ? weights->l3_line
                                        : weights->dram_line * bandwidth_contention(plan);
}

operand_cost estimate_operand(const blocking *plan, int side, const int64_t *count,
                              const double *fullness, packing_memo *memo, block_shape *shape) {
    const blocking_weights *weights = plan->cpu->weights;
    operand_cost cost = {.reuse = 1, .fullness = 1};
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
    block_span span;
    blocking_span(plan, side, plan->choice.extent, &span);
    double run_lines = (double)span.run_bytes / CACHE_LINE +
                       weights->partial_line * unused_share(plan, side, &span);
    double lines = span.run_count * run_lines;
    cost.fetch_cycles = (lines + span.run_count * weights->run_start) * line_cycles(plan, side) *
                        (side == SIDE_D ? weights->written_line : 1);
    cost.fetch_cycles +=
        lines * conflicting_share(plan, &span, run_lines) * weights->conflicting_line;
    cost.fetched_lines = plan->misses_cache[side] ? lines : 0;
    cost.run_bytes = span.run_bytes;
    cost.runs = span.run_count;

    shape->aliasing[side] = aliasing(&span, run_lines);
    shape->cached_bytes[side] = cost.own_bytes = lines * CACHE_LINE * shape->aliasing[side];
    double touching =
        lines * (weights->in_place_line + weights->aliased_line * (shape->aliasing[side] - 1));
    if (plan->choice.packed[side] && !plan->permutes) {
        packing_cost packing =
            memo ? recall_packing(plan, side, memo) : estimate_packing(plan, side);
        shape->cached_bytes[side] = cost.packed_bytes = packing.bytes;
        cost.copy_cycles = packing.cycles;
        if (packing.bytes > L1_BYTES / 2.0)
            cost.copy_cycles += packing.bytes / CACHE_LINE * weights->packed_line;
        shape->aliasing[side] = 1;
    }
    if (plan->choice.packed[side] || plan->permutes)
        cost.copy_cycles += touching;
    if (side == SIDE_D && plan->schedule.reloads_d)
        cost.copy_cycles *= 2 - 1 / (double)plan->schedule.sum_blocks;
    return cost;
}

/* Lengthens a run of B's block by the modes of one role that continue it. */
static int64_t extend_run_of_b(const blocking *plan, mode_role role, int64_t run) {
    for (int i = 0; i < plan->in_tables.count; i++) {
        int mode = plan->in_tables.mode[i];
        if (plan->p.modes[mode].role == role && plan->p.modes[mode].stride[OPERAND_B] == run)
            run *= plan->choice.extent[mode];
    }
    return run;
}

/* Whether the outer kernel can read B once, as a few long runs along the sum. The hardware
 * prefetcher then fetches them at no cost to the kernel. */
static bool can_spread_b(const blocking *plan, const operand_cost *cost, const block_shape *shape) {
    const problem *p = &plan->p;
    if (plan->method->has_lanes[SIDE_B] || plan->choice.packed[SIDE_B] || cost->reuse > 1 ||
        cost->run_bytes < PAGE / 2 || shape->extent[MODE_M] < (double)problem_extent(p, MODE_M) ||
        shape->vectors > MOST_PANELS_TO_SPREAD * tile_vectors(plan) || !plan->misses_cache[SIDE_B])
        return false;
    /* The batch is the kernel's outermost loop, so a run that goes on along it does not count. */
    int64_t terms = extend_run_of_b(plan, MODE_K, 1);
    double run = fmin((double)extend_run_of_b(plan, MODE_N, terms),
                      (double)terms * ceil(shape->extent[MODE_N] / TILE_COLUMNS));
    return (double)terms == shape->extent[MODE_K] && run * plan->size >= PAGE / 2.0;
}

void estimate_spreading(blocking *plan, operand_cost *cost, const block_shape *shape) {
    const blocking_weights *weights = plan->cpu->weights;
    plan->schedule.spreads_b = can_spread_b(plan, cost, shape);
    if (!plan->schedule.spreads_b)
        return;
    cost->fetch_cycles = weights->spread * cost->fetch_cycles + weights->spread_run * cost->runs;
    cost->fetched_lines = 0;
    cost->own_bytes /= 2;
}

/* Whether the kernel writes D once, in whole cache lines. */
static bool writes_whole_lines(const blocking *plan) {
    const problem *p = &plan->p;
    int64_t starts = (p->modes[0].extent | plan->choice.extent[0]) * plan->size;
    for (int mode = 1; mode < p->mode_count; mode++)
        starts |= byte_stride(p, mode, OPERAND_D);
    return plan->method->has_lanes[SIDE_D] && !plan->choice.packed[SIDE_D] &&
           plan->schedule.sum_blocks == 1 && plan->in_tables.mode[0] == 0 &&
           p->modes[0].stride[OPERAND_D] == 1 && starts % CACHE_LINE == 0;
}

bool estimate_streaming(blocking *plan, operand_cost *cost, block_shape *shape) {
    const blocking_weights *weights = plan->cpu->weights;
    const problem *p = &plan->p;
    int64_t stride[PROBLEM_MAX_MODES], run_bytes = type_size(p->type[OPERAND_D]), starts = 0;
    int64_t bytes = blocking_write_buffer_layout(plan, plan->choice.extent, stride);
    double runs = 1;
    for (int mode = 0; mode < p->mode_count && p->modes[mode].role != MODE_K; mode++) {
        int64_t own = byte_stride(p, mode, OPERAND_D), in_block = plan->choice.extent[mode];
        if (runs == 1 && own == run_bytes) {
            run_bytes *= in_block;
        } else {
            runs *= (double)in_block;
            starts |= own | run_bytes;
        }
    }
    bool aligned = starts % CACHE_LINE == 0 && p->alignment[OPERAND_D] == PROBLEM_MAX_ALIGNMENT;
    double lines = runs * (double)run_bytes / CACHE_LINE;
    cost->fetch_cycles =
        bandwidth_contention(plan) *
        (lines * weights->streamed_line +
         runs * (aligned ? weights->streamed_run : weights->unaligned_streamed_run));
    cost->fetched_lines = 0;
    plan->schedule.streams_from_kernel = aligned && writes_whole_lines(plan);
    cost->own_bytes = (double)bytes / 4;
    if (!plan->schedule.streams_from_kernel) {
        cost->copy_cycles +=
            lines * weights->buffered_line +
            runs * (aligned ? weights->buffered_run : weights->unaligned_buffered_run);
        cost->own_bytes = (double)bytes;
    }
    shape->aliasing[SIDE_D] = 1;
    /* The extra is for an edge block, which may need padding where a full one does not. */
    plan->schedule.write_buffer_bytes =
        round_up(bytes + (int64_t)runs * 2 * CACHE_LINE, CACHE_LINE);
    return runs <= TABLE_LIMIT && bytes <= plan->cpu->cache_bytes;
}
