/* What follows from a choice of tile for the GETT kernel. */
#include "base/integer.h"
#include "contract/gpu/gett/gett.h"
#include "contract/gpu/split_k.h"
#include "tensor/type.h"

#include <limits.h>

enum { WARPS = CONSUMER_THREADS / 32 };

/* One block adds up a job's pieces, so for more of them split-K is quicker. Leaving a piece's sums
 * in memory takes about as long as so many k steps. */
enum { MOST_HEADS_PER_JOB = 4, K_STEPS_TO_LEAVE_SUMS = 1 };

static const int FRAGMENT_LINES[2] = {16, 8};

int gett_most_fragments(const gett_problem *self, int side) {
    bool is_complex = type_is_complex(self->problem.compute);
    return side ? GETT_COLUMN_FRAGMENTS(is_complex) : GETT_ROW_FRAGMENTS(is_complex);
}

void gett_pattern_window(int side, gett_pattern pattern, int vector, int window[MODE_ROLE_COUNT]) {
    for (int role = 0; role < MODE_ROLE_COUNT; role++)
        window[role] = 1;
    window[MODE_K] = pattern == PATTERN_ALONG_TERMS ? GETT_K_STEP_TERMS
                     : pattern == PATTERN_MIXED     ? 4
                                                    : 2;
    window[gett_line_role(side)] = 32 * vector / window[MODE_K];
}

/* The slots of the producers' grid: see kernel/loader.cuh. */
static int line_slots(gett_pattern pattern, int vector) {
    return PRODUCER_THREADS / GETT_K_STEP_TERMS * (pattern == PATTERN_ALONG_TERMS ? vector : 1);
}

static bool lay_out_shared_memory(const gett_problem *self, const gett_choice *choice,
                                  gett_geometry *out) {
    unsigned used = GETT_TERM_TABLES + sizeof(int[2][2][GETT_TABLE_TERMS]);
    for (int side = 0; side < 2; side++) {
        int group = GETT_COPIES_AT_ONCE * line_slots(choice->pattern[side], out->vector[side]);
        out->table_entries[side] =
            (int)max_i64(round_up(out->tile_lines[side], group), choice->table_entries[side]);
        out->table[side] = used;
        used += (unsigned)(2 * sizeof(int) * (size_t)out->table_entries[side]);
    }
    used = (unsigned)round_up(used, 128);
    out->stage_bytes = 0;
    for (int side = 0; side < 2; side++) {
        out->buffer[side] = used + out->stage_bytes;
        out->stage_bytes += (unsigned)ceil_div(out->tile_lines[side], GETT_PANEL_LINES) *
                            GETT_PANEL_BYTES((unsigned)self->size);
    }
    unsigned available = (unsigned)self->device->properties.max_shared_per_block - used;
    out->stages = (int)min_i64(choice->stages, available / out->stage_bytes);
    out->shared_bytes = used + (unsigned)out->stages * out->stage_bytes;
    return out->stages >= 2;
}

/* If the smaller input stays in L2, the tiles that run together should share lines of the larger
 * one. Otherwise they should form a square. */
static int choose_strip_width(const gett_problem *self, const gett_geometry *geometry) {
    double terms = (double)geometry->terms_per_split * self->size * self->inner_batches;
    double kept = self->device->properties.l2_bytes / 4.0;
    if (self->extent[MODE_N] <= self->extent[MODE_M] && self->extent[MODE_N] * terms < kept)
        return geometry->tiles[1];
    if (self->extent[MODE_M] * terms < kept)
        return 1;
    return (int)ceil_div(geometry->tiles[1], ceil_div(geometry->tiles[1], 12));
}

/* If the blocks were a multiple of a strip's width, some would get all of its short last tiles, and
 * the rest none. Inner batch entries are not rotated, since they must keep in step. */
static int choose_rotation(const gett_problem *self, const gett_geometry *geometry) {
    int period = geometry->strip_width > 1 ? geometry->strip_width : geometry->tiles[0],
        rotation = 0;
    while (self->inner_batches == 1 && rotation + 1 < geometry->blocks &&
           greatest_common_divisor(geometry->blocks + rotation, period) > 1)
        rotation++;
    return rotation;
}

/* Sizes the heads so that one takes as long as a block's remainders. False if nothing is cut. */
static bool cut_tail(const gett_problem *self, int blocks, gett_geometry *out) {
    gett_tail *tail = &out->tail;
    tail->jobs = (int)(out->jobs % blocks);
    if (tail->jobs == 0 || out->splits > 1)
        return false;
    int64_t k_steps = ceil_div(self->extent[MODE_K], GETT_K_STEP_TERMS);
    int64_t heads = min_i64(blocks / tail->jobs, MOST_HEADS_PER_JOB);
    int64_t others = blocks - heads * tail->jobs, each = others ? ceil_div(tail->jobs, others) : 0;
    int64_t head_k_steps = ceil_div(k_steps, heads);
    if (each > 0)
        head_k_steps =
            min_i64(head_k_steps, ceil_div(each * k_steps + (each - 1) * K_STEPS_TO_LEAVE_SUMS,
                                           heads * each + 1));
    tail->head_terms = (int)head_k_steps * GETT_K_STEP_TERMS;
    tail->pieces_per_job = (int)ceil_div(k_steps, head_k_steps);
    tail->heads_per_job = (int)min_i64(heads, tail->pieces_per_job);
    tail->remainders_per_block = tail->pieces_per_job > heads ? (int)each : 0;
    size_t warps = (size_t)tail->jobs * WARPS;
    tail->sums_bytes = warps * (size_t)tail->pieces_per_job * sizeof(double) *
                       (size_t)GETT_WARP_SUMS(type_is_complex(self->problem.compute));
    tail->counters = warps;
    return tail->pieces_per_job > 1;
}

double gett_waves(const gett_problem *self, const gett_geometry *geometry) {
    const gett_tail *tail = &geometry->tail;
    int64_t terms = self->extent[MODE_K];
    int64_t remainder = terms - (int64_t)tail->heads_per_job * tail->head_terms;
    return (double)ceil_div(geometry->jobs - tail->jobs, geometry->blocks) +
           (double)max_i64(tail->head_terms, tail->remainders_per_block * remainder) /
               (double)terms;
}

size_t gett_scratch_bytes(const gett_problem *self, const gett_geometry *geometry) {
    return split_k_bytes(&self->problem, geometry->splits) + geometry->tail.sums_bytes +
           geometry->tail.counters * sizeof(unsigned);
}

bool gett_geometry_init(const gett_problem *self, const gett_choice *choice, gett_geometry *out) {
    out->warps[0] = choice->row_warps;
    out->warps[1] = WARPS / choice->row_warps;
    for (int side = 0; side < 2; side++) {
        if (choice->fragments[side] > out->warps[side] * gett_most_fragments(self, side))
            return false;
        out->tile_lines[side] = choice->fragments[side] * FRAGMENT_LINES[side];
        out->tiles[side] = (int)ceil_div(self->extent[gett_line_role(side)], out->tile_lines[side]);
        out->vector[side] = gett_vector(self, side, choice->pattern[side]);
    }
    int terms = self->extent[MODE_K];
    out->terms_per_split = (int)round_up(ceil_div(terms, choice->splits), GETT_K_STEP_TERMS);
    out->splits = (int)ceil_div(terms, out->terms_per_split);
    out->terms_per_split = (int)min_i64(terms, out->terms_per_split);
    out->jobs = (int64_t)out->tiles[0] * out->tiles[1] * self->extent[MODE_BATCH] * out->splits;
    int blocks = choice->blocks ? choice->blocks : self->device->properties.processors;
    out->tail = (gett_tail){0};
    if (choice->has_tail && !cut_tail(self, blocks, out))
        return false;
    out->blocks = choice->has_tail ? blocks : (int)min_i64(out->jobs, blocks);
    out->strip_width = choice->strip_width ? (int)min_i64(choice->strip_width, out->tiles[1])
                                           : choose_strip_width(self, out);
    out->rotation = out->jobs > out->blocks ? choose_rotation(self, out) : 0;
    return out->jobs < INT_MAX / 2 && lay_out_shared_memory(self, choice, out);
}
