/* The cycles that the outer kernel takes for a block: summing its terms, and writing its tiles.
 * Here *near* data is in L1, and *far* data in L2. */
#include "contract/cpu/cost/estimate.h"

#include <math.h>

enum { LONG_TILE_TERMS = 256 };

/* For a B in place: how many contiguous elements a tile reads within a few dozen terms. */
static double run_of_b(const blocking *plan) {
    double reached[MODE_ROLE_COUNT] = {[MODE_N] = TILE_COLUMNS, [MODE_K] = 32};
    double used[PROBLEM_MAX_MODES];
    for (int i = 0; i < plan->in_tables.count; i++) {
        int mode = plan->in_tables.mode[i];
        double *left = &reached[plan->p.modes[mode].role],
               in_block = (double)plan->choice.extent[mode];
        used[mode] = fmax(1, fmin(in_block, *left));
        if (*left > 1)
            *left /= in_block;
    }
    double run = 1;
    const mode_sequence *order = &plan->by_stride[SIDE_B];
    for (int i = 0; i < order->count; i++) {
        int mode = order->mode[i];
        if ((double)abs_i64(plan->p.modes[mode].stride[OPERAND_B]) != run)
            break;
        run *= used[mode];
    }
    return run;
}

/* How many consecutive terms lie at a constant stride in both inputs. `strides` gets those strides
 * in bytes, as they are in place. */
static int64_t run_of_terms(const blocking *plan, int64_t strides[SIDE_D]) {
    const problem_mode *first = NULL;
    int64_t run = 1;
    for (int i = 0; i < plan->in_tables.count; i++) {
        const problem_mode *mode = &plan->p.modes[plan->in_tables.mode[i]];
        int64_t in_block = plan->choice.extent[plan->in_tables.mode[i]];
        if (mode->role != MODE_K || in_block == 1)
            continue;
        first = first ? first : mode;
        for (int side = SIDE_A; side <= SIDE_B; side++)
            strides[side] = abs_i64(first->stride[side]) * plan->size;
        for (int side = SIDE_A; side <= SIDE_B; side++)
            if (!plan->choice.packed[side] && mode->stride[side] != first->stride[side] * run)
                return run;
        run *= in_block;
    }
    return run;
}

/* Whether the kernel is likely to meet an operand in aligned vectors. */
static bool rows_are_aligned(const blocking *plan, int side) {
    const problem *p = &plan->p;
    if (plan->choice.packed[side])
        return side == SIDE_D || !plan->choice.follows_d;
    int first = plan->in_tables.mode[0], operand = operand_of(side);
    int64_t starts = p->modes[first].extent | plan->choice.extent[first];
    for (int mode = 0; mode < p->mode_count; mode++)
        starts |= mode == first ? 0 : p->modes[mode].stride[operand];
    return (starts & (plan->lanes - 1)) == 0 && (p->alignment[operand] == PROBLEM_MAX_ALIGNMENT ||
                                                 (side == SIDE_D && plan->choice.streams));
}

/* The register tiles that cover a block. */
typedef struct register_tiles {
    double panels, height, columns, strips, last_width;
} register_tiles;

/* From 0 to 1: the penalty of a walk that crosses many pages, where hardware prefetching stops. */
static double distance(int64_t stride_bytes, double terms) {
    double pages_a_term = fmin((double)stride_bytes / PAGE, 1);
    return pages_a_term * fmin(pages_a_term * terms / 64, 1);
}

/* The cycles of one term for one panel, over all strips. A tile is bound by its products, by its
 * loads, or by the latency of an addition. */
static double term_cycles(const blocking *plan, const block_shape *shape,
                          const register_tiles *tiles) {
    const blocking_weights *weights = plan->cpu->weights;
    const bool *packed = plan->choice.packed;
    double height = tiles->height, terms = shape->extent[MODE_K];
    double panel_bytes = height * terms * plan->cpu->isa->vector_bytes;
    bool a_is_near = panel_bytes * shape->aliasing[SIDE_A] <= L1_BYTES && tiles->strips > 1;
    double each_vector = weights->aliased_vector * (shape->aliasing[SIDE_A] - 1);
    if (!rows_are_aligned(plan, SIDE_A))
        each_vector += a_is_near ? weights->split_near_vector : weights->split_far_vector;
    if ((!packed[SIDE_A] || plan->choice.follows_d) &&
        (shape->lane_run & (plan->lanes * tile_vectors(plan) - 1)))
        each_vector +=
            weights->scattered_vector * fmin(1, height * plan->lanes / (double)shape->lane_run);
    int64_t strides[SIDE_D] = {0}, run = run_of_terms(plan, strides);
    if (packed[SIDE_A])
        strides[SIDE_A] = (int64_t)shape->vectors * plan->cpu->isa->vector_bytes;
    /* Only the first strip fetches a panel that stays in L1. */
    each_vector += weights->distant_vector * distance(strides[SIDE_A], terms) /
                   (a_is_near ? tiles->strips : 1);
    double extra = weights->term + height * each_vector + weights->term_run / (double)run;
    if (!packed[SIDE_B] && shape->cached_bytes[SIDE_B] > L1_BYTES / 2.0) {
        double b_run = fmin(run_of_b(plan), 2.0 * CACHE_LINE / plan->size);
        extra += weights->far_b_line * fmin(tiles->columns / TILE_COLUMNS, 1) / b_run +
                 weights->distant_b_term * distance(strides[SIDE_B], terms) +
                 weights->aliased_b_term * (shape->aliasing[SIDE_B] - 1);
        if (b_run == 1)
            extra += weights->lone_b_element * fmin(tiles->columns, TILE_COLUMNS) *
                     fmin((double)strides[SIDE_B] / CACHE_LINE, 1);
    }
    /* B is read from L2 again for each panel, unless it fits in L1 together with one. */
    if (!packed[SIDE_B] && panel_bytes + shape->cached_bytes[SIDE_B] > L1_BYTES &&
        strides[SIDE_B] > plan->size)
        extra += weights->evicted_b_term * fmin((double)strides[SIDE_B] / CACHE_LINE, 1);
    double least = fmax(4, a_is_near ? 0 : height * weights->far_vector), cycles[2];
    for (int last = 0; last < 2; last++) {
        double width = last ? tiles->last_width : TILE_COLUMNS;
        cycles[last] =
            extra +
            fmax(fmax(height * width * weights->product, (height + width) * weights->load), least);
    }
    return (tiles->strips - 1) * cycles[0] + cycles[1];
}

static double writing_cycles(const blocking *plan, const block_shape *shape,
                             const register_tiles *tiles) {
    const blocking_weights *weights = plan->cpu->weights;
    const double *extent = shape->extent;
    bool regular =
        (shape->run[SIDE_D] & (plan->lanes - 1)) == 0 || shape->run[SIDE_D] >= shape->lane_run;
    double d_runs = extent[MODE_M] / (double)shape->run[SIDE_D];
    double segments = fmin(extent[MODE_M], shape->vectors + (regular ? 0 : d_runs));
    bool is_near = shape->cached_bytes[SIDE_D] <= L1_BYTES;
    double adding = plan->schedule.reloads_d ? 1 : 1 - 1 / (double)plan->schedule.sum_blocks;
    double each = weights->segment + weights->aliased_segment * (shape->aliasing[SIDE_D] - 1) +
                  (is_near ? adding * weights->near_adding
                           : adding * weights->far_adding + weights->far_segment);
    if (!rows_are_aligned(plan, SIDE_D))
        each += weights->split_segment;
    if (regular)
        return segments * extent[MODE_N] * each;
    each += adding * weights->spilled_adding;
    return segments * (extent[MODE_N] * each + tiles->strips * weights->spilled_strip) +
           shape->vectors * tiles->columns * weights->spilled_vector;
}

double outer_cycles(const blocking *plan, const block_shape *shape, double *entries) {
    const double *extent = shape->extent;
    register_tiles tiles = {.panels = ceil(shape->vectors / tile_vectors(plan)),
                            .columns = extent[MODE_N] * (1 + type_is_complex(plan->p.compute))};
    tiles.height = shape->vectors / tiles.panels;
    tiles.strips = ceil(tiles.columns / TILE_COLUMNS);
    tiles.last_width = 2 * ceil((tiles.columns - (tiles.strips - 1) * TILE_COLUMNS) / 2);
    *entries = fmax(fmax(extent[MODE_M], tiles.columns), fmax(extent[MODE_K], extent[MODE_BATCH]));
    const blocking_weights *weights = plan->cpu->weights;
    double each_tile =
        weights->tile + weights->long_tile * fmin(extent[MODE_K] / LONG_TILE_TERMS, 1);
    double each_panel =
        term_cycles(plan, shape, &tiles) * extent[MODE_K] + tiles.strips * each_tile;
    return extent[MODE_BATCH] * (tiles.panels * each_panel + writing_cycles(plan, shape, &tiles));
}
