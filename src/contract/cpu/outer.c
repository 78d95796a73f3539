/* Matrix products, batched or not, in any layout: a sum of outer products. M runs along the
 * vectors, and either input may play A. B is read one element at a time, so any strides will do,
 * and D is written in whatever pieces are contiguous. */
#include "contract/cpu/blocked.h"

#include <math.h>
#include <string.h>

enum { LONGEST_STRETCH = 16 };

static block_kernel *outer_kernel(const arithmetic_kernels *kernels) {
    return kernels->outer;
}

static int tile_vectors(const blocking *plan) {
    return machine_kernels(plan->cpu, plan->p.compute)->tile_vectors;
}

/* One term of a tile is bound by its products, by its loads, or by the latency of a sum. */
static double term_cycles(double height, double width, double extra) {
    double products = height * width / 2 + extra, loads = (height + width + 2) / 2 + 1;
    double cycles = products > loads ? products : loads;
    return cycles > 4 ? cycles : 4;
}

/* How many neighbouring elements of B in place a tile reads within a short while. */
static double run_of_b(const blocking *plan) {
    double reached[MODE_ROLE_COUNT] = {[MODE_N] = TILE_COLUMNS, [MODE_K] = 32};
    double used[PROBLEM_MAX_MODES];
    for (int i = 0; i < plan->in_tables.count; i++) {
        int mode = plan->in_tables.mode[i];
        double *left = &reached[plan->p.modes[mode].role];
        used[mode] = fmax(1, fmin((double)plan->choice.tile[mode], *left));
        *left /= (double)plan->choice.tile[mode];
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

/* Whether A in place is likely to be read in aligned vectors. */
static bool rows_are_aligned(const blocking *plan) {
    const problem *p = &plan->p;
    int first = plan->in_tables.mode[0];
    int64_t starts = p->modes[first].extent | plan->choice.tile[first];
    for (int mode = 0; mode < p->mode_count; mode++)
        starts |= mode == first ? 0 : p->modes[mode].stride[OPERAND_A];
    return starts % plan->lanes == 0 && p->alignment[OPERAND_A] == PROBLEM_MAX_ALIGNMENT;
}

static double outer_cycles(const blocking *plan, const block_shape *shape, double *entries) {
    const double *extent = shape->extent;
    const bool *packed = plan->choice.packed;
    double panels = ceil(shape->vectors / tile_vectors(plan)), height = shape->vectors / panels;
    double columns = extent[MODE_N] * (1 + type_is_complex(plan->p.compute));
    *entries = fmax(fmax(extent[MODE_M], columns), fmax(extent[MODE_K], extent[MODE_BATCH]));
    double strips = ceil(columns / TILE_COLUMNS);
    double last_width = 2 * ceil((columns - (strips - 1) * TILE_COLUMNS) / 2);

    /* In place, A may be unaligned, and B may take more cache lines than it fills. */
    double extra = 0.5;
    if (!packed[SIDE_A] || plan->choice.follows_d) {
        double panel_bytes = height * extent[MODE_K] * plan->cpu->isa->vector_bytes;
        bool stays_near = panel_bytes * shape->aliasing[SIDE_A] <= FIRST_LEVEL_BYTES;
        double penalty = (stays_near ? 0.6 : 1.3) * (rows_are_aligned(plan) ? 0.3 : 1);
        extra += height * (penalty + 0.3 * (shape->ragged && !packed[SIDE_A]));
    }
    if (!packed[SIDE_B] && shape->cached_bytes[SIDE_B] > FIRST_LEVEL_BYTES / 2.0)
        extra += fmin(fmax(0.3, 18 / run_of_b(plan) - 0.3), 8) * fmin(1, columns / TILE_COLUMNS) +
                 0.3 * (shape->aliasing[SIDE_B] - 1);
    double term = (strips - 1) * term_cycles(height, TILE_COLUMNS, extra) +
                  term_cycles(height, last_width, extra);

    double d_run = (double)shape->run[SIDE_D], d_runs = extent[MODE_M] / d_run;
    bool regular = shape->run[SIDE_D] % plan->lanes == 0 ||
                   shape->run[SIDE_D] == shape->run[SIDE_A] ||
                   (plan->choice.follows_d && shape->run[SIDE_D] < shape->run[SIDE_A]);
    double segments = fmin(extent[MODE_M], shape->vectors + (regular ? 0 : d_runs));
    bool d_is_near =
        shape->vectors * extent[MODE_N] * plan->cpu->isa->vector_bytes <= FIRST_LEVEL_BYTES;
    double adding = plan->schedule.sum_blocks == 1 ? 0 : d_is_near ? 1 : 5;
    double writing =
        segments * extent[MODE_N] * (2.5 + adding + 0.3 * (shape->aliasing[SIDE_D] - 1));
    if (!regular)
        writing += segments * (extent[MODE_N] * 1.5 + strips * 8) + shape->vectors * columns * 2;
    return extent[MODE_BATCH] * (panels * (term * extent[MODE_K] + strips * 50) + writing);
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
            if (in_a[place] - in_a[0] != place * plan->cpu->isa->vector_bytes)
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

/* Stretches are short, so that the background traffic gets its turns between them. */
static void list_stretches(const box *sum, block_tables *tables) {
    axis first = sum->count > 0 ? sum->axes[0] : (axis){.extent = 1};
    int64_t pieces = ceil_div(first.extent, LONGEST_STRETCH), runs = 1;
    int64_t length = ceil_div(first.extent, pieces), *starts[SIDE_D];
    for (int side = SIDE_A; side <= SIDE_B; side++) {
        tables->term_step[side] = first.stride[side];
        starts[side] = tables->terms.offset[side];
        starts[side][0] = 0;
        runs = box_extend_offsets(sum->axes + 1, sum->count - 1, side, starts[side], 1);
    }
    stretch *next = tables->stretches;
    for (int64_t run = 0; run < runs; run++)
        for (int64_t done = 0; done < first.extent; done += length)
            *next++ = (stretch){{starts[SIDE_A][run] + done * first.stride[SIDE_A],
                                 starts[SIDE_B][run] + done * first.stride[SIDE_B]},
                                min_i64(length, first.extent - done)};
    tables->stretch_count = next - tables->stretches;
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
    list_stretches(&loops->role[MODE_K], tables);
    table_of_elements(&tables->outputs, &loops->role[MODE_BATCH]);
    list_panels(plan, &loops->role[MODE_M], tables);
    /* Keep a panel in the first-level cache if one fits and the whole of A does not. */
    int64_t vector_bytes = box_points(&loops->role[MODE_K]) * plan->cpu->isa->vector_bytes;
    tables->panels_outside = vector_bytes * tile_vectors(plan) <= FIRST_LEVEL_BYTES &&
                             vector_bytes * tables->rows.count > FIRST_LEVEL_BYTES;
}

static const block_method outer_method = {.lane_role = MODE_M,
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
