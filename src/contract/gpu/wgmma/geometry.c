/* What follows from a choice of tile for the wgmma kernel. */
#include "base/integer.h"
#include "contract/gpu/wgmma/wgmma.h"
#include "tensor/type.h"

#include <limits.h>

static bool cut_lines(const wgmma_problem *self, const wgmma_choice *choice, wgmma_geometry *out) {
    for (int side = 0; side < 2; side++) {
        const wgmma_side *own = &self->sides[side];
        int lines = choice->panel_lines[side];
        if (own->along_lines && lines != 16 && lines != 32 && lines != 64)
            return false;
        out->panel_slots[side] = (int)round_up(lines, 8);
        out->slots[side] = out->panel_slots[side] * choice->panels[side];
        out->lead_panels[side] = ceil_div(own->lead.extent, lines);
        out->panels[side] = out->lead_panels[side] * own->outer.extent;
        out->tiles[side] = ceil_div(out->panels[side], choice->panels[side]);
    }
    out->columns = self->problem.adds_outside ? 128 : (int)round_up(out->slots[1], 64);
    return out->slots[0] <= WGMMA_MAX_ROWS &&
           out->slots[1] <= min_i64(out->columns, WGMMA_MAX_COLUMNS) &&
           choice->panels[0] + choice->panels[1] <= WGMMA_MAX_PANELS;
}

/* If the smaller input stays in L2, the tiles that run together should share lines of the larger
 * one. Otherwise they should form a square. */
static int choose_strip_width(const wgmma_problem *self, const wgmma_geometry *g) {
    double share = (double)g->inner_batches / (double)g->batches / (double)g->splits;
    double kept = self->device->properties.l2_bytes / 4.0;
    if (self->bytes[OPERAND_B] <= self->bytes[OPERAND_A] && self->bytes[OPERAND_B] * share < kept)
        return (int)g->tiles[1];
    if (self->bytes[OPERAND_A] * share < kept)
        return 1;
    return (int)ceil_div(g->tiles[1], ceil_div(g->tiles[1], 8));
}

static bool count_jobs(const wgmma_problem *self, const wgmma_choice *choice, wgmma_geometry *out) {
    out->step_terms = choice->step_products * WGMMA_PRODUCT_BYTES / self->size;
    out->lead_k_steps = ceil_div(self->lead_terms.extent, out->step_terms);
    out->k_steps = out->lead_k_steps * self->outer_terms.extent;
    out->k_steps_per_split = ceil_div(out->k_steps, choice->splits);
    out->splits = ceil_div(out->k_steps, out->k_steps_per_split);
    int64_t first = self->batch.count ? self->problem.modes[self->batch.modes[0]].extent : 1;
    out->entry_groups = ceil_div(first, choice->entries);
    out->batches = self->batch.extent / first * out->entry_groups;
    out->inner_batches = choice->inner_batch ? out->entry_groups : 1;
    if ((double)out->tiles[0] * (double)out->tiles[1] * (double)(out->batches * out->splits) >=
        INT_MAX / 2.0)
        return false;
    out->jobs = out->tiles[0] * out->tiles[1] * out->batches * out->splits;
    out->blocks = (int)min_i64(out->jobs, choice->blocks ? choice->blocks
                                                         : self->device->properties.processors);
    out->strip_width = choice->strip_width ? (int)min_i64(choice->strip_width, out->tiles[1])
                                           : choose_strip_width(self, out);
    return choice->entries == 1 || self->has_entries;
}

/* The pitches are odd multiples of what the four lanes of a row write, against bank conflicts. */
static void lay_out_buffers(const wgmma_problem *self, const wgmma_choice *choice,
                            wgmma_geometry *out) {
    wgmma_buffer_parameters *buffer = &out->buffer;
    buffer->holds_sums = self->problem.type[OPERAND_D] == BRIM_F32 || out->splits > 1 ||
                         self->problem.addend != ADDEND_UNUSED;
    buffer->row_pitch = (unsigned)(out->slots[1] | 8) * 4;
    if (!buffer->holds_sums)
        buffer->row_pitch = (unsigned)(round_up(out->slots[1], 16) + 8) * 2;
    buffer->entry_pitch = (unsigned)round_up(out->slots[0], 16) * buffer->row_pitch + 16;
    buffer->bytes_each = (unsigned)choice->entries * buffer->entry_pitch;
    buffer->count = (unsigned)choice->buffers;
}

static bool lay_out_shared_memory(const wgmma_problem *self, const wgmma_choice *choice,
                                  wgmma_geometry *out) {
    int64_t line_bytes = (int64_t)choice->step_products * WGMMA_PRODUCT_BYTES;
    out->stage_bytes = 0;
    for (int side = 0; side < 2; side++) {
        out->input_at[side] = out->stage_bytes;
        out->stage_bytes += (unsigned)round_up(out->slots[side] * line_bytes, WGMMA_SWIZZLE_PERIOD);
    }
    /* An instruction reads all its rows and columns, even those past the end of the last stage. */
    int64_t after_stages =
        max_i64((int64_t)out->buffer.count * out->buffer.bytes_each, 64 * line_bytes);
    if (self->problem.adds_outside)
        after_stages = max_i64(after_stages, out->columns * line_bytes);
    int64_t fixed = WGMMA_HEADER_BYTES + WGMMA_SWIZZLE_PERIOD + after_stages;
    out->stages =
        (int)min_i64(choice->stages ? choice->stages : RING_MAX_STAGES,
                     (self->device->properties.max_shared_per_block - fixed) / out->stage_bytes);
    if (out->stages < 2)
        return false;
    out->buffer.at = (unsigned)out->stages * out->stage_bytes;
    out->shared_bytes = (unsigned)fixed + out->buffer.at;
    return true;
}

/* The most columns that are adjacent and aligned, in every piece of C and D. */
static int piece_width(const wgmma_problem *self, const wgmma_choice *choice, bool holds_sums) {
    const problem *p = &self->problem;
    if (self->has_entries)
        return 1;
    int64_t adjacent = wgmma_adjacent_lines(self, 1);
    int64_t starts =
        adjacent | choice->panel_lines[1] | (holds_sums ? 4 : 8) |
        min_i64(p->alignment[OPERAND_C], p->alignment[OPERAND_D]) / type_size(p->type[OPERAND_D]);
    for (int i = 0; i < p->mode_count; i++)
        if (p->modes[i].stride[OPERAND_D] >= adjacent)
            starts |= p->modes[i].stride[OPERAND_D];
    int width = (int)lowest_bit(starts);
    return holds_sums && width < 4 ? 1 : width;
}

/* The store threads cover a patch of the tile, whose fast side is that of D's fastest line. */
static void deal_pieces(const wgmma_problem *self, const wgmma_choice *choice,
                        wgmma_geometry *out) {
    bool is_shifted = choice->stores == WGMMA_SHIFTED;
    out->width = is_shifted ? 8 : piece_width(self, choice, out->buffer.holds_sums);
    int fast = out->fast_side = self->problem.modes[self->has_entries].role != MODE_M;
    const int64_t pieces[2] = {out->slots[0], out->slots[1] / out->width};
    int64_t threads = WGMMA_STORE_THREADS / choice->entries;
    int64_t along = choice->stores == WGMMA_ALONG_RUNS
                        ? wgmma_adjacent_lines(self, fast) / (fast ? out->width : 1)
                        : max_i64(1, 32 / choice->entries);
    out->pieces[fast] = (int)min_i64(along, min_i64(pieces[fast], threads));
    out->pieces[!fast] = (int)min_i64(threads / out->pieces[fast], pieces[!fast]);
    bool are_sums = out->buffer.holds_sums;
    out->held = is_shifted ? 1 : WGMMA_PIECES_AT_ONCE(out->width * (are_sums ? 4 : 2), are_sums);
    int64_t steps[2];
    for (int side = 0; side < 2; side++)
        out->rounds[side] = (int)ceil_div(pieces[side], out->pieces[side]);
    for (int side = 0; side < 2; side++)
        steps[side] = ceil_div(out->rounds[side], out->held) * (1 + out->rounds[!side]);
    out->held_side = is_shifted || steps[1] < steps[0];
}

/* Whether shifted stores are possible, and would be wider than the others. */
static bool can_shift(const wgmma_problem *self, const wgmma_choice *choice, bool holds_sums) {
    int64_t adjacent = wgmma_adjacent_lines(self, 1);
    return !holds_sums && !self->has_entries && adjacent >= 8 &&
           (adjacent == self->sides[1].lead.extent || adjacent % choice->panel_lines[1] == 0) &&
           piece_width(self, choice, holds_sums) < 8;
}

/* Whether each eight entries are 16 aligned bytes of D. */
static bool can_transpose(const wgmma_problem *self, const wgmma_choice *choice, bool holds_sums) {
    const problem *p = &self->problem;
    if (holds_sums || choice->entries % 8 != 0 || p->modes[0].stride[OPERAND_D] != 1)
        return false;
    int64_t starts = p->modes[0].extent | p->alignment[OPERAND_D] / 2;
    for (int i = 1; i < p->mode_count; i++)
        starts |= p->modes[i].stride[OPERAND_D];
    return starts % 8 == 0;
}

bool wgmma_geometry_init(const wgmma_problem *self, const wgmma_choice *choice,
                         wgmma_geometry *out) {
    if (!cut_lines(self, choice, out) || !count_jobs(self, choice, out))
        return false;
    lay_out_buffers(self, choice, out);
    if (choice->stores == WGMMA_SHIFTED && !can_shift(self, choice, out->buffer.holds_sums))
        return false;
    deal_pieces(self, choice, out);
    out->transposes = can_transpose(self, choice, out->buffer.holds_sums);
    return lay_out_shared_memory(self, choice, out);
}
