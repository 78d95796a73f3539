/* What follows from a choice of tile for the GETT kernel, and its argument. */
#include "base/integer.h"
#include "contract/gpu/gett/gett.h"
#include "tensor/type.h"

#include <limits.h>
#include <string.h>

_Static_assert(sizeof(gett_parameters) <= 4096, "a kernel's argument must fit every GPU");

enum { WARPS = CONSUMER_THREADS / 32, PANEL_LINES = 16 };

static const mode_role LINE_ROLES[2] = {MODE_M, MODE_N};
static const int FRAGMENT_LINES[2] = {16, 8};

int gett_most_fragments(const gett_problem *self, int side) {
    bool is_complex = type_is_complex(self->problem.compute);
    return side ? GETT_COLUMN_FRAGMENTS(is_complex) : GETT_ROW_FRAGMENTS(is_complex);
}

void gett_pattern_window(int input, gett_pattern pattern, int vector, int window[MODE_ROLE_COUNT]) {
    for (int role = 0; role < MODE_ROLE_COUNT; role++)
        window[role] = 1;
    window[MODE_K] = pattern == PATTERN_ALONG_TERMS ? GETT_K_STEP_TERMS
                     : pattern == PATTERN_MIXED     ? 4
                                                    : 2;
    window[LINE_ROLES[input]] = 32 * vector / window[MODE_K];
}

/* The lines that the copying threads cover at once, and the vectors that they cover them in. */
static int line_slots(gett_pattern pattern, int vector) {
    return PRODUCER_THREADS / GETT_K_STEP_TERMS * (pattern == PATTERN_ALONG_TERMS ? vector : 1);
}

static bool map_shared_memory(const gett_problem *self, const gett_choice *choice,
                              gett_geometry *out) {
    unsigned used = RING_MAX_STAGES * RING_STAGE_BYTES;
    for (int side = 0; side < 2; side++) {
        int group = GETT_COPIES_AT_ONCE * line_slots(choice->pattern[side], out->vector[side]);
        out->table_entries[side] = (int)round_up(out->tile_lines[side], group);
        out->table[side] = used;
        used += (unsigned)(2 * sizeof(int) * (size_t)out->table_entries[side]);
    }
    used = (unsigned)round_up(used, 128);
    out->stage_bytes = 0;
    for (int side = 0; side < 2; side++) {
        out->buffer[side] = used + out->stage_bytes;
        out->stage_bytes += (unsigned)ceil_div(out->tile_lines[side], PANEL_LINES) *
                            GETT_PANEL_BYTES((unsigned)self->size);
    }
    unsigned room = (unsigned)self->device->properties.max_shared_per_block - used;
    out->stages = (int)min_i64(choice->stages, room / out->stage_bytes);
    out->shared_bytes = used + (unsigned)out->stages * out->stage_bytes;
    return out->stages >= 2;
}

/* The tiles that run together share the larger input if the other stays in L2, and else form a
 * square. */
static int choose_strip_width(const gett_problem *self, const gett_geometry *geometry) {
    double terms = (double)geometry->terms_per_split * self->size * self->inner_batches;
    double kept = self->device->properties.l2_bytes / 4.0;
    if (self->extent[MODE_N] <= self->extent[MODE_M] && self->extent[MODE_N] * terms < kept)
        return geometry->tiles[1];
    if (self->extent[MODE_M] * terms < kept)
        return 1;
    return (int)ceil_div(geometry->tiles[1], ceil_div(geometry->tiles[1], 12));
}

bool gett_geometry_init(const gett_problem *self, const gett_choice *choice, gett_geometry *out) {
    out->warps[0] = choice->row_warps;
    out->warps[1] = WARPS / choice->row_warps;
    for (int side = 0; side < 2; side++) {
        if (choice->fragments[side] > out->warps[side] * gett_most_fragments(self, side))
            return false;
        gett_pattern pattern = choice->pattern[side];
        out->tile_lines[side] = choice->fragments[side] * FRAGMENT_LINES[side];
        out->tiles[side] = (int)ceil_div(self->extent[LINE_ROLES[side]], out->tile_lines[side]);
        out->vector[side] =
            pattern == PATTERN_MIXED
                ? 1
                : gett_vector(self, side,
                              pattern == PATTERN_ALONG_TERMS ? MODE_K : LINE_ROLES[side]);
    }
    int terms = self->extent[MODE_K];
    out->terms_per_split = (int)round_up(ceil_div(terms, choice->splits), GETT_K_STEP_TERMS);
    out->splits = (int)ceil_div(terms, out->terms_per_split);
    out->terms_per_split = (int)min_i64(terms, out->terms_per_split);
    out->jobs = (int64_t)out->tiles[0] * out->tiles[1] * self->extent[MODE_BATCH] * out->splits;
    out->blocks = (int)min_i64(out->jobs, choice->blocks ? choice->blocks
                                                         : self->device->properties.processors);
    out->strip_width = choice->strip_width ? (int)min_i64(choice->strip_width, out->tiles[1])
                                           : choose_strip_width(self, out);
    return out->jobs < INT_MAX / 2 && map_shared_memory(self, choice, out);
}

static digit_range encode_index(const gett_problem *self, mode_role role, int *used,
                                gett_parameters *out) {
    digit_range range = {.first = *used};
    for (const flat_digit *each = self->digits; each < self->digits + self->digit_count; each++)
        if (each->role == role)
            out->digits[range.first + range.count++] = (gett_digit){
                divisor_of(each->extent),
                {each->stride[OPERAND_A], each->stride[OPERAND_B], each->stride[OPERAND_D]}};
    *used += range.count;
    return range;
}

static void encode_copies(gett_pattern pattern, int vector, unsigned size, gett_side *out) {
    out->copy_bytes = (unsigned)vector * size;
    *(pattern == PATTERN_ALONG_LINES ? &out->line_vector_log : &out->term_vector_log) =
        ceil_log2(vector);
    out->term_bits = ceil_log2(GETT_K_STEP_TERMS) - out->term_vector_log;
    out->early_term_bits = pattern == PATTERN_ALONG_TERMS ? out->term_bits
                           : pattern == PATTERN_MIXED     ? 2
                                                          : 0;
    out->early_line_bits = pattern == PATTERN_MIXED ? 3 : 4;
    /* The padding puts the 8 lines and 4 terms of a fragment in different banks. */
    out->line_pitch = pattern == PATTERN_ALONG_LINES ? size : 4 * size;
    out->term_pitch = pattern == PATTERN_ALONG_LINES ? PANEL_LINES * size + 32 : size;
}

void gett_encode(const gett_problem *self, const gett_choice *choice, const gett_geometry *geometry,
                 gett_parameters *out) {
    memset(out, 0, sizeof *out);
    out->output = epilogue_for_problem(&self->problem);
    int used = 0;
    for (int i = 0; i < 2; i++) {
        gett_side *side = &out->side[i];
        side->index = encode_index(self, LINE_ROLES[i], &used, out);
        side->lines = (unsigned)self->extent[LINE_ROLES[i]];
        side->tile_lines = (unsigned)geometry->tile_lines[i];
        /* Warps w and w + 4 share a tensor core, so they go along the side of uneven shares. */
        int fast = geometry->warps[1] > geometry->warps[0];
        side->warp_shift = i == fast ? 0 : ceil_log2(geometry->warps[fast]);
        side->warp_mask = (unsigned)geometry->warps[i] - 1;
        side->fragments_each = (unsigned)(choice->fragments[i] / geometry->warps[i]);
        side->warps_with_more = (unsigned)(choice->fragments[i] % geometry->warps[i]);
        encode_copies(choice->pattern[i], geometry->vector[i], (unsigned)self->size, side);
        side->buffer = geometry->buffer[i];
        side->table = geometry->table[i];
        side->table_entries = (unsigned)geometry->table_entries[i];
    }
    out->term_index = encode_index(self, MODE_K, &used, out);
    out->batch_index = encode_index(self, MODE_BATCH, &used, out);
    out->terms = (unsigned)self->extent[MODE_K];
    out->terms_per_split = (unsigned)geometry->terms_per_split;
    out->stages = (unsigned)geometry->stages;
    out->stage_bytes = geometry->stage_bytes;
    out->shifts_stores = self->shifts_stores;

    int64_t width = geometry->strip_width, last_strip = (geometry->tiles[1] - 1) / width;
    out->jobs = (unsigned)geometry->jobs;
    out->inner_batches = divisor_of(self->inner_batches);
    out->outer_batches = divisor_of(self->extent[MODE_BATCH] / self->inner_batches);
    out->tiles = divisor_of((int64_t)geometry->tiles[0] * geometry->tiles[1]);
    out->strip_tiles = divisor_of(geometry->tiles[0] * width);
    out->strip_width = divisor_of(width);
    out->last_strip = (unsigned)last_strip;
    out->last_strip_width = divisor_of(geometry->tiles[1] - last_strip * width);
}
