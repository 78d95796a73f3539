/* Writes a chosen tile as the GETT kernel's argument. */
#include "base/integer.h"
#include "contract/gpu/gett/gett.h"

#include <string.h>

_Static_assert(sizeof(gett_sum_parameters) <= 4096, "a kernel's argument must fit every GPU");

static digit_range encode_index(const gett_problem *self, mode_role role, int *used,
                                gett_indices *out) {
    digit_range range = {.first = *used};
    for (const flat_digit *each = self->digits; each < self->digits + self->digit_count; each++)
        if (each->role == role)
            out->digits[range.first + range.count++] = (gett_digit){
                divisor_of(each->extent),
                {each->stride[OPERAND_A], each->stride[OPERAND_B], each->stride[OPERAND_D]}};
    *used += range.count;
    return range;
}

static gett_ranges encode_indices(const gett_problem *self, int *used, gett_indices *out) {
    gett_ranges ranges;
    for (int side = 0; side < 2; side++)
        ranges.line[side] = encode_index(self, gett_line_role(side), used, out);
    ranges.term = encode_index(self, MODE_K, used, out);
    ranges.batch = encode_index(self, MODE_BATCH, used, out);
    return ranges;
}

static scheduler_parameters encode_scheduler(const gett_problem *self,
                                             const gett_geometry *geometry) {
    return scheduler_for(
        &(tile_schedule){.lines = {self->extent[MODE_M], self->extent[MODE_N]},
                         .tile_lines = {geometry->tile_lines[0], geometry->tile_lines[1]},
                         .terms = self->extent[MODE_K],
                         .terms_per_split = geometry->terms_per_split,
                         .batches = self->extent[MODE_BATCH],
                         .inner_batches = self->inner_batches,
                         .strip_width = geometry->strip_width});
}

/* Warps w and w + 4 share a tensor core. Numbering the warps along the side that has more of them
 * first pairs one that has an extra fragment with one that has none. */
static gett_warp_layout warp_layout(const gett_geometry *geometry, int side) {
    int first_side = geometry->warps[1] > geometry->warps[0];
    return (gett_warp_layout){side == first_side ? 0 : ceil_log2(geometry->warps[first_side]),
                              ceil_log2(geometry->warps[side])};
}

static gett_tail_parameters encode_tail(const gett_geometry *geometry) {
    const gett_tail *tail = &geometry->tail;
    unsigned first_job = (unsigned)(geometry->jobs - tail->jobs);
    return (gett_tail_parameters){.first_job = first_job,
                                  .end = first_job + (unsigned)(tail->jobs * tail->pieces_per_job),
                                  .jobs = divisor_of(max_i64(1, tail->jobs)),
                                  .heads = (unsigned)(tail->jobs * tail->heads_per_job),
                                  .head_terms = (unsigned)tail->head_terms,
                                  .pieces_per_job = (unsigned)tail->pieces_per_job};
}

static void encode_copies(gett_pattern pattern, int vector, unsigned size, gett_input *out) {
    out->copy_bytes = (unsigned)vector * size;
    *(pattern == PATTERN_ALONG_LINES ? &out->line_vector_log : &out->term_vector_log) =
        ceil_log2(vector);
    out->term_bits = ceil_log2(GETT_K_STEP_TERMS) - out->term_vector_log;
    out->early_term_bits = pattern == PATTERN_ALONG_TERMS ? out->term_bits
                           : pattern == PATTERN_MIXED     ? 2
                                                          : 0;
    out->early_line_bits = pattern == PATTERN_MIXED ? 3 : 4;
    /* The padding puts the 8 lines and 4 terms that a warp reads at once in different banks. */
    out->line_pitch = pattern == PATTERN_ALONG_LINES ? size : 4 * size;
    out->term_pitch = pattern == PATTERN_ALONG_LINES ? GETT_PANEL_LINES * size + 32 : size;
}

static void encode_main_loop(const gett_problem *self, const gett_choice *choice,
                             const gett_geometry *geometry, gett_main_loop_parameters *out) {
    for (int side = 0; side < 2; side++) {
        gett_input *input = &out->input[side];
        encode_copies(choice->pattern[side], geometry->vector[side], (unsigned)self->size, input);
        input->through_l1 = choice->through_l1[side];
        input->buffer = geometry->buffer[side];
        input->table = geometry->table[side];
        input->table_entries = (unsigned)geometry->table_entries[side];
    }
    out->stages = (unsigned)geometry->stages;
    out->stage_bytes = geometry->stage_bytes;
    out->prefetches = choice->prefetches;
    out->conjugate_b = main_loop_conjugates_b(&self->problem);
}

void gett_encode(const gett_problem *self, const gett_choice *choice, const gett_geometry *geometry,
                 gett_parameters *out) {
    memset(out, 0, sizeof *out);
    out->indices.ranges = encode_indices(self, &(int){0}, &out->indices);
    out->scheduler = encode_scheduler(self, geometry);
    encode_main_loop(self, choice, geometry, &out->main_loop);
    for (int side = 0; side < 2; side++)
        out->warps[side] = warp_layout(geometry, side);
    out->store.aligns_to_sectors = self->aligns_to_sectors;
    out->epilogue = epilogue_for_problem(&self->problem);
    out->epilogue.has_kernel_type = true;
    if (self->evicts_output)
        out->epilogue.store_policy = L2_EVICT_FIRST;
    out->tail = encode_tail(geometry);
    out->rotation = (unsigned)geometry->rotation;
}

void gett_encode_segment(const gett_problem *self, const gett_choice *choice,
                         const gett_geometry *geometry, int *used, gett_indices *indices,
                         gett_segment *out) {
    encode_main_loop(self, choice, geometry, &out->main_loop);
    out->ranges = encode_indices(self, used, indices);
    out->terms = (unsigned)self->extent[MODE_K];
}
