/* The outer strategy: a matrix product, batched or not and in any layout, as a sum of outer
 * products. M lies along the vectors, and either input may play A. B is read one element at a time,
 * so any strides will do. D is written in whatever pieces are contiguous.
 *
 * This file builds the kernel's tables, whose words kernels/kernels.h defines. */
#include "contract/cpu/blocked.h"
#include "contract/cpu/cost/estimate.h"
#include "contract/cpu/run/tables.h"

#include <string.h>

static block_kernel *outer_kernel(const arithmetic_kernels *kernels) {
    return kernels->outer;
}

/* The same loops with one side's strides alone, so that more of them merge. */
static void keep_side(const loop_nest *loops, int side, loop_nest *kept) {
    kept->count = 0;
    for (int i = 0; i < loops->count; i++) {
        axis next = {.extent = loops->axes[i].extent};
        next.stride[side] = loops->axes[i].stride[side];
        loop_nest_append(kept, next);
    }
}

/* A walk through D's contiguous runs along M. */
typedef struct run_walk {
    loop_nest runs;
    int64_t index[PROBLEM_MAX_MODES], offset[SIDE_COUNT];
    int64_t run_lanes, lanes_done;
} run_walk;

static void start_walk(run_walk *walk, const blocking *plan, const loop_nest *rows) {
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
        loop_nest_advance(&walk->runs, walk->index, walk->offset);
    }
    return piece;
}

/* Shares the vectors evenly among the panels, and cuts each where D's runs end. */
static void list_panels(const blocking *plan, const loop_nest *rows, block_tables *tables) {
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

/* Spreads B: each register tile gets columns that lie far apart, and the next tile gets their
 * successors. B is then read as a few long runs side by side. */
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

/* Lists each complex column of B as two real ones. */
static void split_complex_columns(table *columns, int part_bytes) {
    int64_t *in_b = columns->offset[SIDE_B];
    for (int64_t i = 2 * (columns->count + 1) - 1; i >= 0; i--)
        in_b[i] = in_b[i / 2] + i % 2 * part_bytes;
}

/* The sum's innermost loop needs no table, since its terms lie at a constant stride. Only the start
 * of each such run of terms is listed. */
static void list_runs_of_terms(const loop_nest *sum, block_tables *tables) {
    axis first = sum->count > 0 ? sum->axes[0] : (axis){.extent = 1};
    tables->run_terms = first.extent;
    for (int side = SIDE_A; side <= SIDE_B; side++) {
        int64_t *starts = tables->terms.offset[side];
        starts[0] = 0;
        tables->term_stride[side] = first.stride[side];
        tables->terms.count =
            loop_nest_extend_offsets(sum->axes + 1, sum->count - 1, side, starts, 1);
    }
}

static void outer_tabulate(const blocking *plan, const block_loops *loops, block_tables *tables) {
    loop_nest rows_of_a;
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
    /* Loop over panels outermost if one panel fits in L1 and the whole block of A does not. */
    int64_t vector_bytes = loop_nest_points(&loops->role[MODE_K]) * plan->cpu->isa->vector_bytes;
    tables->panels_outside = vector_bytes * tile_vectors(plan) <= L1_BYTES &&
                             vector_bytes * tables->rows.count > L1_BYTES;
}

const block_method outer_method = {.lane_role = MODE_M,
                                   .has_lanes = {true, false, true},
                                   .in_vectors = {true, false, false},
                                   .kernel = outer_kernel,
                                   .cycles = outer_cycles,
                                   .tabulate = outer_tabulate};

static brim_status outer_plan(const planning *request, const problem *p, solution **offer) {
    return p->input_count == 2 ? blocked_plan(&cpu_outer, &outer_method, request, p, offer)
                               : BRIM_OK;
}

const strategy cpu_outer = {
    .name = "outer", .plan = outer_plan, .run = blocked_run, .describe = blocked_describe};
