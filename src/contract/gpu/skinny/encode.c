/* Writes a chosen tile as the skinny kernel's argument. */
#include "contract/gpu/skinny/skinny.h"

#include <limits.h>
#include <string.h>

static void encode_digits(const skinny_problem *self, const skinny_geometry *geometry,
                          skinny_parameters *out) {
    for (int mode = 0; mode < self->rank[OPERAND_D]; mode++) {
        const skinny_division *division = &geometry->modes[mode];
        if (division->digits == 1)
            continue;
        skinny_digit *digit = &out->digits[out->digit_count++];
        digit->extent = divisor_of(division->digits);
        for (int i = 0; i < 3; i++)
            digit->stride[i] =
                (int)self->problem.modes[mode].stride[MATRICES[i]] * division->digit_step;
        for (int side = 0; side < 2; side++)
            digit->step[side] = mode == geometry->cut_mode[side] ? division->digit_step : 0;
    }
}

/* Appends a mode's lines to the `count` so far, as a slower digit. Returns their new count. */
static int add_lines(const problem_mode *mode, const skinny_division *division, int side,
                     bool is_cut, int count, skinny_line *lines) {
    for (int i = count; i < count * division->lines; i++) {
        const skinny_line *before = &lines[i % count];
        int index = i / count * division->line_step;
        lines[i] = (skinny_line){before->input + index * (int)mode->stride[side],
                                 before->output + index * (int)mode->stride[OPERAND_D],
                                 is_cut ? index : 0};
    }
    return count * division->lines;
}

/* The cut mode is added last, so a short tile has a prefix of the lines. */
static void encode_side(const skinny_problem *self, const skinny_geometry *geometry, int side,
                        skinny_side *out) {
    int cut = geometry->cut_mode[side], count = 1;
    for (int i = 0; i < self->side_rank[side]; i++) {
        int mode = self->side_modes[side][i];
        count = add_lines(&self->problem.modes[mode], &geometry->modes[mode], side, mode == cut,
                          count, out->lines);
    }
    while (count < SKINNY_MAX_LINES)
        out->lines[count++].along_cut = INT_MAX;
    out->cut_extent = cut < 0 ? 1 : (int)self->problem.modes[cut].extent;
}

static void encode_terms(const skinny_problem *self, skinny_parameters *out) {
    const problem *p = &self->problem;
    out->terms = self->terms;
    for (int term = 0; term < self->terms; term++) {
        int64_t rest = term;
        for (const problem_mode *mode = p->modes + self->rank[OPERAND_D];
             mode < p->modes + p->mode_count; rest /= mode++->extent)
            for (int side = 0; side < 2; side++)
                out->term_offsets[term][side] += (int)(rest % mode->extent * mode->stride[side]);
    }
}

void skinny_encode(const skinny_problem *self, const skinny_geometry *geometry,
                   skinny_parameters *out) {
    memset(out, 0, sizeof *out);
    out->epilogue = epilogue_for_problem(&self->problem);
    if (self->evicts_output)
        out->epilogue.store_policy = L2_EVICT_FIRST;
    out->tiles = (unsigned)geometry->tiles;
    out->conjugate_b = main_loop_conjugates_b(&self->problem);
    encode_digits(self, geometry, out);
    encode_terms(self, out);
    for (int side = 0; side < 2; side++)
        encode_side(self, geometry, side, &out->sides[side]);
}
