#include "sparse/cpu/tiles.h"

#include <math.h>

enum {
    MOST_ROWS = 1536, /* and columns; the outer kernel's tables must hold them */
    MOST_LANE_TERMS = 2048,
    MOST_ELEMENTWISE_TERMS = 64,
    TRANSPOSED_RUN = 32,
    ALIASING_STRIDE = 512, /* rows that are a multiple of this apart share too few sets of L1 */
    /* Packing an element takes as long as multiplying it by this many others. */
    PACKING_COST = 8,
    /* With this many columns, a large A is read often enough to be worth aligning. */
    MANY_COLUMNS = 96
};

int64_t piece_terms(const sparse_schedule *self) {
    mode_role lanes = lane_role_of(self);
    return lanes == MODE_M   ? MOST_PIECE_TERMS
           : lanes == MODE_K ? MOST_LANE_TERMS
                             : MOST_ELEMENTWISE_TERMS;
}

static int64_t whole_vectors(const sparse_schedule *self, int64_t elements) {
    return (elements + self->dense.lanes - 1) & -(int64_t)self->dense.lanes;
}

static void cut_for_outer(const sparse_schedule *self, int64_t terms, int64_t most_outputs,
                          sum_cut *cut) {
    int64_t most_rows = min_i64(self->room / terms, MOST_ROWS);
    if (most_outputs < self->room)
        most_rows =
            min_i64(most_rows,
                    max_i64((int64_t)sqrt((double)most_outputs),
                            most_outputs / range_extent(self->modes[MODE_N], cut->modes.extent)));
    int64_t rows =
        cut_modes(&cut->modes, self->modes[MODE_M], most_rows, 4 * (int64_t)self->dense.lanes);
    rows = whole_vectors(self, rows);
    int64_t most_columns = min_i64(most_outputs / rows, 2 * self->room / terms);
    int64_t columns =
        cut_modes(&cut->modes, self->modes[MODE_N], min_i64(most_columns, MOST_ROWS), 12);
    int64_t most_items =
        min_i64(most_outputs / (rows * columns), self->room / (terms * max_i64(rows, columns)));
    cut_modes(&cut->modes, self->modes[MODE_BATCH], min_i64(most_items, TABLE_LIMIT), 1);
}

/* A lone input may be contiguous along another mode than D is, and then a tile has some of both. */
static void cut_for_one_input(const sparse_schedule *self, int64_t sum, int64_t most_outputs,
                              sum_cut *cut) {
    const sparse_problem *p = self->p;
    mode_range all = self->modes[MODE_BATCH];
    const int64_t *stride = sparse_strides(p, OPERAND_A, p->pairs[p->sums[sum].first_pair].a);
    int own = all.first;
    while (own < all.end && (cut->modes.extent[own] == 1 || abs_i64(stride[own]) != 1))
        own++;
    cut_modes(&cut->modes, all, most_outputs, self->dense.lanes);
    if (own == all.end || cut->modes.width[own] >= min_i64(cut->modes.extent[own], TRANSPOSED_RUN))
        return;
    int64_t run = cut_modes(&cut->modes, (mode_range){own, own + 1}, TRANSPOSED_RUN, 1);
    cut_modes(&cut->modes, (mode_range){all.first, own}, most_outputs / run, self->dense.lanes);
    cut_modes(&cut->modes, (mode_range){own + 1, all.end}, 1, 1);
}

static void cut_for_products(const sparse_schedule *self, int64_t sum, int64_t terms,
                             int64_t most_outputs, sum_cut *cut) {
    bool is_dot = lane_role_of(self) == MODE_K;
    int64_t most = self->room / (is_dot ? whole_vectors(self, terms) : terms);
    most = min_i64(min_i64(most, most_outputs), TABLE_LIMIT);
    if (!is_dot && self->p->input_count == 1 && cut->terms > 0) {
        cut_for_one_input(self, sum, most, cut);
        return;
    }
    if (!is_dot)
        most /= whole_vectors(
            self, cut_modes(&cut->modes, self->modes[MODE_BATCH], most, self->dense.lanes));
    most /= cut_modes(&cut->modes, self->modes[MODE_N], most, 1);
    most /= cut_modes(&cut->modes, self->modes[MODE_M], most, 1);
    if (is_dot)
        cut_modes(&cut->modes, self->modes[MODE_BATCH], most, 1);
}

void cut_sum(const sparse_schedule *self, int64_t sum, int64_t most_outputs, sum_cut *cut) {
    const sparse_problem *p = self->p;
    load_sum_extents(p, sum, cut->modes.extent);
    cut->terms = sum_terms(p, sum);
    int64_t terms = min_i64(max_i64(cut->terms, 1), piece_terms(self));
    most_outputs = min_i64(most_outputs, self->room);
    if (lane_role_of(self) == MODE_M)
        cut_for_outer(self, terms, most_outputs, cut);
    else
        cut_for_products(self, sum, terms, most_outputs, cut);
    cut->tiles = count_parts(&cut->modes, kept_modes(p));
}

int64_t cut_pair(const sparse_schedule *self, int64_t pair, sum_cut *cut) {
    mode_range summed = self->modes[MODE_K];
    load_pair_extents(self->p, pair, cut->modes.extent);
    cut_modes(&cut->modes, summed, piece_terms(self),
              lane_role_of(self) == MODE_K ? self->dense.lanes : 1);
    return count_parts(&cut->modes, summed);
}

int64_t lane_run(const sparse_schedule *self, const int64_t *extent, const int64_t *stride) {
    mode_range modes = self->modes[lane_role_of(self)];
    int64_t run = 1;
    for (int mode = modes.first; mode < modes.end; mode++) {
        if (extent[mode] > 1 && stride[mode] != run)
            break;
        run *= extent[mode];
    }
    return run;
}

/* Whether part-filled vectors waste more than packing costs, if each is used that often. */
static bool runs_are_short(const sparse_schedule *self, const int64_t *extent,
                           const int64_t *stride, int64_t uses) {
    int64_t all = range_extent(self->modes[lane_role_of(self)], extent);
    int64_t run = lane_run(self, extent, stride);
    if (run == all)
        return false;
    if (run == 1)
        return true;
    double filled = (double)whole_vectors(self, run) / (double)run * (double)all;
    return filled > (double)whole_vectors(self, all) * (1 + PACKING_COST / (double)uses);
}

bool input_is_packed(const sparse_schedule *self, int side, const int64_t *extent,
                     const int64_t *stride) {
    if (self->p->type[self->operand[side]] != self->p->compute)
        return true;
    if (!self->dense.method->in_vectors[side])
        return false;
    int64_t uses = range_extent(self->modes[side == SIDE_A ? MODE_N : MODE_M], extent);
    if (lane_role_of(self) == MODE_M && uses >= MANY_COLUMNS &&
        range_extent(self->modes[MODE_M], extent) * range_extent(self->modes[MODE_K], extent) >
            L1_BYTES / self->dense.size)
        return true;
    return runs_are_short(self, extent, stride, uses);
}

bool output_is_packed(const sparse_schedule *self, const int64_t *extent, const int64_t *stride,
                      int64_t terms) {
    return self->p->type[OPERAND_D] != self->p->compute ||
           (self->dense.method->has_lanes[SIDE_D] && runs_are_short(self, extent, stride, terms));
}

int64_t pack_layout(const sparse_schedule *self, int side, const int64_t *extent, int64_t *stride) {
    int64_t bytes = self->dense.size;
    int lanes = self->dense.method->has_lanes[side] ? (int)lane_role_of(self) : MODE_ROLE_COUNT;
    /* The lane role is innermost, and the others follow from K down to the batch. */
    for (int turn = MODE_ROLE_COUNT; turn >= 0; turn--) {
        int role = turn == MODE_ROLE_COUNT ? lanes : turn;
        if (turn == lanes) /* done first, or there is none */
            continue;
        for (int mode = self->modes[role].first; mode < self->modes[role].end; mode++) {
            stride[mode] = side_has_role(side, role) ? bytes : 0;
            bytes *= side_has_role(side, role) ? extent[mode] : 1;
        }
        if (role == lanes) {
            int vector_bytes = self->dense.cpu->isa->vector_bytes;
            bytes = (bytes + vector_bytes - 1) & -vector_bytes;
            bytes += bytes % ALIASING_STRIDE == 0 ? CACHE_LINE : 0;
        }
    }
    return (bytes + CACHE_LINE - 1) & -CACHE_LINE;
}

size_t pack_capacity(const sparse_schedule *self) {
    return (size_t)(2 * self->room * self->dense.size) + (size_t)MOST_PIECE_TERMS * CACHE_LINE;
}

void copy_side(const sparse_schedule *self, int side, const int64_t *extent, const block_view *from,
               const block_view *to, conversion types) {
    /* A copy's axes go by rising stride in its target, where all must be positive. */
    axis axes[PROBLEM_MAX_MODES];
    int count = 0;
    const char *source = from->data;
    char *target = to->data;
    for (int role = 0; role < MODE_ROLE_COUNT; role++) {
        for (int mode = self->modes[role].first; mode < self->modes[role].end; mode++) {
            if (!side_has_role(side, role) || extent[mode] == 1)
                continue;
            axis next = {extent[mode], {from->stride[mode], to->stride[mode]}};
            if (next.stride[SIDE_TO] < 0) {
                source += (next.extent - 1) * next.stride[SIDE_FROM];
                target += (next.extent - 1) * next.stride[SIDE_TO];
                next = (axis){next.extent, {-next.stride[SIDE_FROM], -next.stride[SIDE_TO]}};
            }
            int at = count++;
            for (; at > 0 && axes[at - 1].stride[SIDE_TO] > next.stride[SIDE_TO]; at--)
                axes[at] = axes[at - 1];
            axes[at] = next;
        }
    }
    copy_request request;
    request.isa = self->dense.cpu->isa;
    request.types = types;
    request.converted_side = ONE_PHASE;
    request.shape.count = 0;
    for (int i = 0; i < count; i++)
        loop_nest_append(&request.shape, axes[i]);
    copy_phase copy;
    (void)copy_prepare(&request, &copy);
    copy_run(&copy, source, target, &(background_io){.prefetch_due = INT64_MAX});
}
