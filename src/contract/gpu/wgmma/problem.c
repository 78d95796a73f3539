/* Groups a problem's modes into the flat indices of the wgmma kernel. */
#include "base/integer.h"
#include "contract/gpu/machine.h"
#include "contract/gpu/wgmma/wgmma.h"
#include "tensor/type.h"

#include <limits.h>

static bool types_suit(const problem *p) {
    brim_type input = p->type[OPERAND_A], output = p->type[OPERAND_D];
    return p->compute == BRIM_F32 && p->type[OPERAND_B] == input &&
           (type_is_16_bit(input) || p->allow_tf32) && (output == input || output == BRIM_F32) &&
           (!p->adds_outside || (input == BRIM_F16 && output == BRIM_F32));
}

static bool kernel_can_do(const brim_device *device, const problem *p) {
    if (!gpu_runs_warp_specialized(device) || p->input_count != 2 || !types_suit(p) ||
        p->mode_count > WGMMA_MAX_DIGITS || !problem_is_like_output(p, OPERAND_C))
        return false;
    for (int input = OPERAND_A; input <= OPERAND_B; input++) {
        footprint reach;
        problem_footprint(p, input, &reach);
        if (p->alignment[input] < WGMMA_OFFSET_BYTES || reach.low < 0 ||
            reach.high / WGMMA_OFFSET_BYTES >= INT_MAX)
            return false;
    }
    for (int role = 0; role < MODE_ROLE_COUNT; role++)
        if (problem_extent(p, (mode_role)role) >= INT_MAX / 2)
            return false;
    return min_i64(p->alignment[OPERAND_C], p->alignment[OPERAND_D]) >=
           type_size(p->type[OPERAND_D]);
}

static void append_mode(flat_modes *self, const problem *p, int mode) {
    self->modes[self->count++] = (unsigned char)mode;
    self->extent *= p->modes[mode].extent;
}

static bool has_mode(const flat_modes *self, int mode) {
    for (int i = 0; i < self->count; i++)
        if (self->modes[i] == mode)
            return true;
    return false;
}

/* -1 if there is none. */
static int find_mode(const problem *p, mode_role role, int input, int64_t stride) {
    for (int i = 0; i < p->mode_count; i++)
        if (p->modes[i].role == role && p->modes[i].stride[input] == stride)
            return i;
    return -1;
}

/* A mode, and those of its role that continue it in an input. Empty for a mode of -1. */
static flat_modes lead_from(const problem *p, int input, int mode) {
    flat_modes lead = {.extent = 1};
    while (mode >= 0 && p->modes[mode].stride[input] > 0) {
        append_mode(&lead, p, mode);
        const problem_mode *last = &p->modes[mode];
        mode = find_mode(p, last->role, input, last->stride[input] * last->extent);
    }
    return lead;
}

static flat_modes other_modes(const problem *p, mode_role role, const flat_modes *taken) {
    flat_modes rest = {.extent = 1};
    for (int i = 0; i < p->mode_count; i++)
        if (p->modes[i].role == role && !has_mode(taken, i))
            append_mode(&rest, p, i);
    return rest;
}

/* The summed mode along which an input is contiguous, or else the longest that both have. */
static int choose_lead_term(const problem *p) {
    int best = -1;
    double best_score = 0;
    for (int i = 0; i < p->mode_count; i++) {
        const int64_t *stride = p->modes[i].stride;
        double score = (double)p->modes[i].extent +
                       (stride[OPERAND_A] == 1 || stride[OPERAND_B] == 1 ? 0x1p40 : 0);
        if (p->modes[i].role == MODE_K && stride[OPERAND_A] && stride[OPERAND_B] &&
            score > best_score) {
            best = i;
            best_score = score;
        }
    }
    return best;
}

static bool choose_lead(wgmma_problem *self, int side, bool longest) {
    const problem *p = &self->problem;
    const mode_role role = side ? MODE_N : MODE_M;
    wgmma_side *out = &self->sides[side];
    out->along_lines = p->modes[self->lead_terms.modes[0]].stride[side] != 1;
    if (out->along_lines) {
        out->lead = lead_from(p, side, find_mode(p, role, side, 1));
        /* The instructions can transpose only 16-bit types. */
        return out->lead.count > 0 && !longest && self->size == 2 && !p->adds_outside;
    }
    out->lead = (flat_modes){.extent = 1};
    bool found_longer = false;
    for (int i = 0; i < p->mode_count && (longest || out->lead.count == 0); i++) {
        const flat_modes lead = lead_from(p, side, p->modes[i].role == role ? i : -1);
        if (lead.extent > out->lead.extent) {
            found_longer = out->lead.count > 0;
            out->lead = lead;
        }
    }
    return found_longer == longest;
}

/* Whether TMA can take every stride of an input, but for those of its contiguous lead. */
static bool strides_suit(const wgmma_problem *self, int side) {
    const wgmma_side *own = &self->sides[side];
    const flat_modes *contiguous = own->along_lines ? &own->lead : &self->lead_terms;
    for (int i = 0; i < self->problem.mode_count; i++)
        if (!has_mode(contiguous, i) &&
            self->problem.modes[i].stride[side] * self->size % WGMMA_OFFSET_BYTES != 0)
            return false;
    return true;
}

/* The entries come first, and the other batch modes in the order of the largest operand. */
static void order_batch(wgmma_problem *self) {
    const problem *p = &self->problem;
    int largest = OPERAND_D;
    for (int input = OPERAND_A; input <= OPERAND_B; input++)
        if (self->bytes[input] > self->bytes[largest])
            largest = input;
    self->batch = (flat_modes){.extent = 1};
    self->has_entries = p->modes[0].role == MODE_BATCH;
    if (self->has_entries)
        append_mode(&self->batch, p, 0);
    for (int i = 0; i < self->rank[largest]; i++) {
        int mode = self->order[largest][i];
        if (p->modes[mode].role == MODE_BATCH && !has_mode(&self->batch, mode))
            append_mode(&self->batch, p, mode);
    }
}

bool wgmma_problem_init(wgmma_problem *self, const brim_device *device, const problem *p,
                        wgmma_grouping grouping) {
    int lead_term = kernel_can_do(device, p) ? choose_lead_term(p) : -1;
    if (lead_term < 0)
        return false;
    self->problem = *p;
    p = &self->problem;
    if (grouping.swap)
        problem_swap_inputs(&self->problem);
    self->device = device;
    self->floor_seconds = correction_floor(device, p);
    self->size = type_size(p->type[OPERAND_A]);
    self->lead_terms = (flat_modes){.extent = 1};
    append_mode(&self->lead_terms, p, lead_term);
    self->outer_terms = other_modes(p, MODE_K, &self->lead_terms);
    for (int side = 0; side < 2; side++) {
        wgmma_side *own = &self->sides[side];
        if (!choose_lead(self, side, grouping.longest_lead[side]) || !strides_suit(self, side))
            return false;
        own->outer = other_modes(p, side ? MODE_N : MODE_M, &own->lead);
    }
    for (int operand = 0; operand < OPERAND_COUNT; operand++) {
        self->bytes[operand] = (double)problem_elements(p, operand) * type_size(p->type[operand]);
        self->rank[operand] = problem_memory_order(p, operand, self->order[operand]);
    }
    order_batch(self);
    return true;
}

/* Sets how many values of each of its modes the first `count` of a flat index take. */
static void cover(const flat_modes *index, const problem *p, double count, double *values) {
    for (int i = 0; i < index->count; i++) {
        double extent = (double)p->modes[index->modes[i]].extent;
        values[index->modes[i]] = smaller(larger(count, 1), extent);
        count /= extent;
    }
}

memory_run wgmma_run_in_window(const wgmma_problem *self, int operand, const wgmma_window *window,
                               int size) {
    const problem *p = &self->problem;
    double values[WGMMA_MAX_DIGITS] = {0};
    for (int side = 0; side < 2; side++) {
        cover(&self->sides[side].lead, p, window->lead[side], values);
        cover(&self->sides[side].outer, p, window->outer[side], values);
    }
    cover(&self->lead_terms, p, window->terms, values);
    cover(&self->outer_terms, p, window->terms / (double)self->lead_terms.extent, values);
    cover(&self->batch, p, window->batch, values);

    double length = 1;
    int64_t next_stride = 1, starts = 0;
    for (int i = 0; i < self->rank[operand]; i++) {
        const problem_mode *mode = &p->modes[self->order[operand][i]];
        double part = values[self->order[operand][i]];
        if (mode->stride[operand] != next_stride) {
            starts |= mode->stride[operand];
        } else if (part == (double)mode->extent) {
            length *= part;
            next_stride *= mode->extent;
        } else {
            length *= window_on_digit(part, mode->extent, next_stride, &starts);
            next_stride = 0;
        }
    }
    starts = starts * size | p->alignment[operand] % PROBLEM_MAX_ALIGNMENT | CACHE_LINE;
    return (memory_run){length * size, (int)lowest_bit(starts)};
}

bool wgmma_has_long_rows(const wgmma_problem *self, int side) {
    const wgmma_side *own = &self->sides[side];
    int64_t row = own->along_lines ? own->lead.extent : self->lead_terms.extent, bits = row;
    for (int i = 0; i < self->problem.mode_count; i++)
        if (self->problem.modes[i].stride[side] >= row)
            bits |= self->problem.modes[i].stride[side];
    return bits * self->size % 256 == 0;
}

int64_t wgmma_adjacent_lines(const wgmma_problem *self, int side) {
    const problem_mode *modes = self->problem.modes;
    const flat_modes *lead = &self->sides[side].lead;
    int64_t lines = 1, unit = self->has_entries ? modes[0].extent : 1;
    for (int i = 0; i < lead->count && modes[lead->modes[i]].stride[OPERAND_D] == lines * unit; i++)
        lines *= modes[lead->modes[i]].extent;
    return lines;
}
