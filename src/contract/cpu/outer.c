/* Matrix products, batched or not, in any layout: a sum of outer products. M runs along the
 * vectors, and either input may play A. B is read one element at a time, so any strides will do,
 * and D is written in whatever pieces are contiguous. */
#include "contract/cpu/blocked.h"

#include <math.h>
#include <string.h>

static block_kernel *outer_kernel(const arithmetic_kernels *kernels) {
    return kernels->outer;
}

static int tile_vectors(const blocking *plan) {
    return machine_kernels(plan->cpu, plan->p.compute)->tile_vectors;
}

/* How many neighbouring elements of B in place a tile reads within a short while. */
static double run_of_b(const blocking *plan) {
    double reached[MODE_ROLE_COUNT] = {[MODE_N] = TILE_COLUMNS, [MODE_K] = 32};
    double used[PROBLEM_MAX_MODES];
    for (int i = 0; i < plan->in_tables.count; i++) {
        int mode = plan->in_tables.mode[i];
        double *left = &reached[plan->p.modes[mode].role], tile = (double)plan->choice.tile[mode];
        used[mode] = fmax(1, fmin(tile, *left));
        if (*left > 1)
            *left /= tile;
    }
    double run = 1;
    const mode_order *order = &plan->by_stride[SIDE_B];
    for (int i = 0; i < order->count; i++) {
        int mode = order->mode[i];
        if ((double)abs_i64(plan->p.modes[mode].stride[OPERAND_B]) != run)
            break;
        run *= used[mode];
    }
    return run;
}

/* How many terms lie at equal steps in both inputs, and those steps in bytes, if in place. */
static int64_t run_of_terms(const blocking *plan, int64_t steps[SIDE_D]) {
    const problem_mode *first = NULL;
    int64_t run = 1;
    for (int i = 0; i < plan->in_tables.count; i++) {
        const problem_mode *mode = &plan->p.modes[plan->in_tables.mode[i]];
        int64_t tile = plan->choice.tile[plan->in_tables.mode[i]];
        if (mode->role != MODE_K || tile == 1)
            continue;
        first = first ? first : mode;
        for (int side = SIDE_A; side <= SIDE_B; side++)
            steps[side] = abs_i64(first->stride[side]) * plan->size;
        for (int side = SIDE_A; side <= SIDE_B; side++)
            if (!plan->choice.packed[side] && mode->stride[side] != first->stride[side] * run)
                return run;
        run *= tile;
    }
    return run;
}

/* Whether the kernel is likely to meet an operand in aligned vectors. */
static bool rows_are_aligned(const blocking *plan, int side) {
    const problem *p = &plan->p;
    if (plan->choice.packed[side])
        return side == SIDE_D || !plan->choice.follows_d;
    int first = plan->in_tables.mode[0], operand = operand_of(side);
    int64_t starts = p->modes[first].extent | plan->choice.tile[first];
    for (int mode = 0; mode < p->mode_count; mode++)
        starts |= mode == first ? 0 : p->modes[mode].stride[operand];
    return (starts & (plan->lanes - 1)) == 0 && (p->alignment[operand] == PROBLEM_MAX_ALIGNMENT ||
                                                 (side == SIDE_D && plan->choice.streams));
}

/* The register tiles that cover a block. */
typedef struct tiling {
    double panels, height, columns, strips, last_width;
} tiling;

/* From 0 to 1: how much a walk suffers from reaching many pages, which it does not prefetch in. */
static double distance(int64_t step_bytes, double steps) {
    double pages_a_step = fmin((double)step_bytes / PAGE, 1);
    return pages_a_step * fmin(pages_a_step * steps / 64, 1);
}

/* One term of one panel, over all strips. A tile is bound by its products, by its loads, or by the
 * latency of a sum. */
static double term_cycles(const blocking *plan, const block_shape *shape, const tiling *tiles) {
    const blocking_weights *weights = plan->cpu->weights;
    const bool *packed = plan->choice.packed;
    double height = tiles->height, terms = shape->extent[MODE_K];
    double panel_bytes = height * terms * plan->cpu->isa->vector_bytes;
    bool a_is_near =
        panel_bytes * shape->aliasing[SIDE_A] <= FIRST_LEVEL_BYTES && tiles->strips > 1;
    double each_vector = weights->aliased_vector * (shape->aliasing[SIDE_A] - 1);
    if (!rows_are_aligned(plan, SIDE_A))
        each_vector += a_is_near ? weights->split_near_vector : weights->split_far_vector;
    if ((!packed[SIDE_A] || plan->choice.follows_d) &&
        (shape->lane_run & (plan->lanes * tile_vectors(plan) - 1)))
        each_vector +=
            weights->scattered_vector * fmin(1, height * plan->lanes / (double)shape->lane_run);
    int64_t steps[SIDE_D] = {0}, run = run_of_terms(plan, steps);
    if (packed[SIDE_A])
        steps[SIDE_A] = (int64_t)shape->vectors * plan->cpu->isa->vector_bytes;
    if (!a_is_near)
        each_vector += weights->distant_vector * distance(steps[SIDE_A], terms);
    double extra = weights->term + height * each_vector + weights->stretch / (double)run;
    if (!packed[SIDE_B] && shape->cached_bytes[SIDE_B] > FIRST_LEVEL_BYTES / 2.0) {
        double b_run = fmin(run_of_b(plan), 2.0 * CACHE_LINE / plan->size);
        extra += weights->far_b_line * fmin(tiles->columns / TILE_COLUMNS, 1) / b_run +
                 weights->distant_b_term * distance(steps[SIDE_B], terms) +
                 weights->aliased_b_term * (shape->aliasing[SIDE_B] - 1);
    }
    /* B comes from the second level for each panel, unless it and a panel both fit the first. */
    if (!packed[SIDE_B] && panel_bytes + shape->cached_bytes[SIDE_B] > FIRST_LEVEL_BYTES &&
        steps[SIDE_B] > plan->size)
        extra += weights->evicted_b_term * fmin((double)steps[SIDE_B] / CACHE_LINE, 1);
    double least = fmax(4, a_is_near ? 0 : height * weights->far_vector), cycles[2];
    for (int last = 0; last < 2; last++) {
        double width = last ? tiles->last_width : TILE_COLUMNS;
        cycles[last] =
            extra +
            fmax(fmax(height * width * weights->product, (height + width) * weights->load), least);
    }
    return (tiles->strips - 1) * cycles[0] + cycles[1];
}

static double writing_cycles(const blocking *plan, const block_shape *shape, const tiling *tiles) {
    const blocking_weights *weights = plan->cpu->weights;
    const double *extent = shape->extent;
    bool regular =
        (shape->run[SIDE_D] & (plan->lanes - 1)) == 0 || shape->run[SIDE_D] >= shape->lane_run;
    double d_runs = extent[MODE_M] / (double)shape->run[SIDE_D];
    double segments = fmin(extent[MODE_M], shape->vectors + (regular ? 0 : d_runs));
    bool is_near = shape->cached_bytes[SIDE_D] <= FIRST_LEVEL_BYTES;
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

static double outer_cycles(const blocking *plan, const block_shape *shape, double *entries) {
    const double *extent = shape->extent;
    tiling tiles = {.panels = ceil(shape->vectors / tile_vectors(plan)),
                    .columns = extent[MODE_N] * (1 + type_is_complex(plan->p.compute))};
    tiles.height = shape->vectors / tiles.panels;
    tiles.strips = ceil(tiles.columns / TILE_COLUMNS);
    tiles.last_width = 2 * ceil((tiles.columns - (tiles.strips - 1) * TILE_COLUMNS) / 2);
    *entries = fmax(fmax(extent[MODE_M], tiles.columns), fmax(extent[MODE_K], extent[MODE_BATCH]));
    double each_panel =
        term_cycles(plan, shape, &tiles) * extent[MODE_K] + tiles.strips * plan->cpu->weights->tile;
    return extent[MODE_BATCH] * (tiles.panels * each_panel + writing_cycles(plan, shape, &tiles));
}

static void keep_side(const box *loops, int side, box *kept) {
    kept->count = 0;
    for (int i = 0; i < loops->count; i++) {
        axis next = {.extent = loops->axes[i].extent};
        next.stride[side] = loops->axes[i].stride[side];
        box_append(kept, next);
    }
}

/* A walk through D's contiguous runs along M. */
typedef struct run_walk {
    box runs;
    int64_t index[PROBLEM_MAX_MODES], offset[SIDE_COUNT];
    int64_t run_lanes, lanes_done;
} run_walk;

static void start_walk(run_walk *walk, const blocking *plan, const box *rows) {
    keep_side(rows, SIDE_D, &walk->runs);
    walk->run_lanes = 1 + type_is_complex(plan->p.compute);
    walk->lanes_done = walk->offset[SIDE_A] = walk->offset[SIDE_B] = walk->offset[SIDE_D] = 0;
    axis *first = &walk->runs.axes[0];
    if (walk->runs.count > 0 && first->stride[SIDE_D] == plan->size) {
        walk->run_lanes *= first->extent;
        first->extent = 1;
    }
    for (int i = 0; i < walk->runs.count; i++)
        walk->index[i] = 0;
}

static segment next_segment(run_walk *walk, int first_lane, int most_lanes, int lane_bytes) {
    int64_t lanes = min_i64(most_lanes, walk->run_lanes - walk->lanes_done);
    segment piece = {walk->offset[SIDE_D] + walk->lanes_done * lane_bytes, first_lane, (int)lanes};
    walk->lanes_done += lanes;
    if (walk->lanes_done == walk->run_lanes) {
        walk->lanes_done = 0;
        box_advance(&walk->runs, walk->index, walk->offset);
    }
    return piece;
}

/* Shares the vectors evenly among the panels, and cuts each where D's runs end. */
static void list_panels(const blocking *plan, const box *rows, block_tables *tables) {
    int lane_bytes = type_alignment(plan->p.compute);
    int full = plan->cpu->isa->vector_bytes / lane_bytes;
    int vectors = (int)tables->rows.count, next = 0, segments = 0;
    run_walk walk;
    start_walk(&walk, plan, rows);
    tables->panel_count = (int)ceil_div(vectors, tile_vectors(plan));
    tables->reads_padding = false;
    for (int i = 0; i < tables->panel_count; i++) {
        int height = (int)ceil_div(vectors - next, tables->panel_count - i);
        panel *rows_of = &tables->panels[i];
        *rows_of = (panel){.first_vector = next, .first_segment = segments};
        const int64_t *in_a = &tables->rows.offset[SIDE_A][next];
        for (int place = 0; place < height; place++) {
            int lanes = tables->rows.lanes[next++];
            if (lanes < full)
                *(plan->choice.packed[SIDE_A] ? &tables->reads_padding : &rows_of->scattered) =
                    true;
            if (in_a[place] - in_a[0] != (int64_t)place * plan->cpu->isa->vector_bytes)
                rows_of->scattered = true;
            for (int done = 0; done < lanes; done += tables->segments[segments++].lanes)
                tables->segments[segments] =
                    next_segment(&walk, place * full + done, lanes - done, lane_bytes);
        }
        rows_of->regular = segments - rows_of->first_segment == height;
    }
    tables->panels[tables->panel_count] = (panel){.first_vector = next, .first_segment = segments};
}

/* Gives each tile columns that lie far apart, and the next tile those that follow them, so that
 * B is read as a few long runs side by side. */
static void spread_columns(table *columns, int width) {
    int64_t *before = columns->offset[SIDE_A], strips = ceil_div(columns->count, width);
    for (int side = SIDE_B; side <= SIDE_D; side++) {
        int64_t *next = columns->offset[side];
        memcpy(before, next, (size_t)columns->count * sizeof *next);
        for (int64_t strip = 0; strip < strips; strip++)
            for (int64_t column = strip; column < columns->count; column += strips)
                *next++ = before[column];
    }
}

static void split_complex_columns(table *columns, int part_bytes) {
    int64_t *in_b = columns->offset[SIDE_B];
    for (int64_t i = 2 * (columns->count + 1) - 1; i >= 0; i--)
        in_b[i] = in_b[i / 2] + i % 2 * part_bytes;
}

/* The sum's innermost loop makes runs of terms, which lie at equal steps. */
static void list_runs_of_terms(const box *sum, block_tables *tables) {
    axis first = sum->count > 0 ? sum->axes[0] : (axis){.extent = 1};
    tables->run_terms = first.extent;
    for (int side = SIDE_A; side <= SIDE_B; side++) {
        int64_t *starts = tables->terms.offset[side];
        starts[0] = 0;
        tables->term_step[side] = first.stride[side];
        tables->terms.count = box_extend_offsets(sum->axes + 1, sum->count - 1, side, starts, 1);
    }
}

static void outer_tabulate(const blocking *plan, const block_loops *loops, block_tables *tables) {
    box rows_of_a;
    keep_side(&loops->role[MODE_M], SIDE_A, &rows_of_a);
    table_of_vectors(&tables->rows, plan,
                     plan->choice.follows_d ? &loops->role[MODE_M] : &rows_of_a, NULL);
    table_of_elements(&tables->columns, &loops->role[MODE_N]);
    if (plan->schedule.spreads_b)
        spread_columns(&tables->columns, TILE_COLUMNS >> type_is_complex(plan->p.compute));
    if (type_is_complex(plan->p.compute))
        split_complex_columns(&tables->columns, plan->size / 2);
    list_runs_of_terms(&loops->role[MODE_K], tables);
    table_of_elements(&tables->outputs, &loops->role[MODE_BATCH]);
    list_panels(plan, &loops->role[MODE_M], tables);
    /* Keep a panel in the first-level cache if one fits and the whole of A does not. */
    int64_t vector_bytes = box_points(&loops->role[MODE_K]) * plan->cpu->isa->vector_bytes;
    tables->panels_outside = vector_bytes * tile_vectors(plan) <= FIRST_LEVEL_BYTES &&
                             vector_bytes * tables->rows.count > FIRST_LEVEL_BYTES;
}

const block_method outer_method = {.lane_role = MODE_M,
                                   .has_lanes = {true, false, true},
                                   .in_vectors = {true, false, false},
                                   .kernel = outer_kernel,
                                   .cycles = outer_cycles,
                                   .tabulate = outer_tabulate};

static brim_status outer_plan(const planning *request, const problem *p, step **offer) {
    return p->input_count == 2 ? blocked_plan(&cpu_outer, &outer_method, request, p, offer)
                               : BRIM_OK;
}

const strategy cpu_outer = {
    .name = "outer", .plan = outer_plan, .run = blocked_run, .describe = blocked_describe};
