/* Which problems the skinny kernel takes, and how a choice of tile divides their modes. */
#include "base/integer.h"
#include "contract/gpu/machine.h"
#include "contract/gpu/skinny/skinny.h"
#include "tensor/type.h"

bool skinny_problem_init(skinny_problem *self, const brim_device *device, const problem *p,
                         bool swap) {
    if (problem_extent(p, MODE_K) > SKINNY_MAX_TERMS || !gpu_is_uniform_product(p))
        return false;
    self->problem = *p;
    if (swap)
        problem_swap_inputs(&self->problem);
    p = &self->problem;
    self->device = device;
    self->floor_seconds = correction_floor(device, p);
    self->evicts_output = device->properties.is_measured && gpu_should_evict_output(device, p);
    self->size = type_size(p->type[OPERAND_D]);
    self->terms = (int)problem_extent(p, MODE_K);
    for (int operand = 0; operand < OPERAND_COUNT; operand++) {
        self->rank[operand] = problem_memory_order(p, operand, self->order[operand]);
        self->bytes[operand] = (double)problem_elements(p, operand) * self->size;
    }
    for (int side = 0; side < 2; side++) {
        self->side_rank[side] = 0;
        for (int mode = self->rank[OPERAND_D] - 1; mode >= 0; mode--)
            if (p->modes[mode].role == (side ? MODE_N : MODE_M))
                self->side_modes[side][self->side_rank[side]++] = mode;
    }
    return true;
}

/* A tile's lines are adjacent, unless a warp's lanes span the mode too. Then those are. */
static skinny_division divide(const problem *p, int mode, int most_lines) {
    int64_t extent = p->modes[mode].extent, faster = 1;
    for (int i = 0; i < mode; i++)
        faster *= p->modes[i].extent;
    int digits = (int)ceil_div(extent, most_lines);
    if (faster >= SKINNY_THREADS) {
        int lines = (int)ceil_div(extent, digits);
        return (skinny_division){digits, lines, lines, 1};
    }
    /* Each line then starts on a sector if the first does. */
    if (digits >= 128)
        digits = (int)round_up(digits, 16);
    return (skinny_division){digits, 1, (int)ceil_div(extent, digits), digits};
}

static void hold_modes(const skinny_problem *self, const skinny_choice *choice, int side,
                       skinny_geometry *out) {
    out->lines[side] = 1;
    out->cut_mode[side] = -1;
    for (int i = choice->first_held[side]; i < self->side_rank[side]; i++) {
        int mode = self->side_modes[side][i], room = choice->lines[side] / out->lines[side];
        if (room == 1)
            return;
        out->cut_mode[side] = mode;
        out->modes[mode] = divide(&self->problem, mode, room);
        out->lines[side] *= out->modes[mode].lines;
        if (out->modes[mode].digits > 1)
            return;
    }
}

bool skinny_geometry_init(const skinny_problem *self, const skinny_choice *choice,
                          skinny_geometry *out) {
    out->kernel = NULL;
    for (const skinny_kernel *each = skinny_kernels; each < skinny_kernels + skinny_kernel_count;
         each++)
        if (each->lines[0] == choice->lines[0] && each->lines[1] == choice->lines[1] &&
            self->size <= each->largest_size)
            out->kernel = each;
    if (!out->kernel)
        return false;
    for (int mode = 0; mode < self->rank[OPERAND_D]; mode++)
        out->modes[mode] = (skinny_division){(int)self->problem.modes[mode].extent, 1, 1, 0};
    for (int side = 0; side < 2; side++)
        hold_modes(self, choice, side, out);
    out->tiles = 1;
    for (int mode = 0; mode < self->rank[OPERAND_D]; mode++)
        out->tiles *= out->modes[mode].digits;
    return true;
}
