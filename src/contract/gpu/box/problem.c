/* What every box of a problem needs to know, found once before the search. */
#include "contract/gpu/box/box.h"

bool box_problem_init(box_problem *self, const brim_device *device, const problem *p,
                      box_kind kind) {
    if (p->input_count < (kind == BOX_ELEMENTWISE ? 1 : 2) ||
        (kind != BOX_ELEMENTWISE && device->properties.architecture < 80))
        return false;
    self->addend_like_output = p->type[OPERAND_C] == p->type[OPERAND_D];
    for (int i = 0; i < p->mode_count; i++) {
        const int64_t *stride = p->modes[i].stride;
        /* Past its end, one input's zeros would meet the other's infinities. */
        if (p->modes[i].role == MODE_K &&
            (!stride[OPERAND_A] || (p->input_count == 2 && !stride[OPERAND_B])))
            return false;
        self->addend_like_output &= stride[OPERAND_C] == stride[OPERAND_D];
    }
    self->problem = *p;
    self->device = device;
    brim_type first = p->type[OPERAND_A];
    bool alike = p->input_count == 1 || p->type[OPERAND_B] == first;
    self->stored = alike && problem_compute_type(first, first) == p->compute ? first : p->compute;
    self->output_is_native = true;
    for (int operand = 0; operand < OPERAND_COUNT; operand++) {
        self->rank[operand] = problem_memory_order(p, operand, self->order[operand]);
        self->bytes[operand] = (double)problem_elements(p, operand) * type_size(p->type[operand]);
        if (operand >= OPERAND_C)
            self->output_is_native &=
                p->type[operand] == self->stored && box_is_aligned(p, operand, 1);
    }
    return true;
}

bool box_orientations_init(box_problem orientations[2], const brim_device *device, const problem *p,
                           box_kind kind) {
    if (!box_problem_init(&orientations[0], device, p, kind))
        return false;
    if (kind == BOX_ELEMENTWISE)
        return true;
    problem swapped = *p;
    problem_swap_inputs(&swapped);
    return box_problem_init(&orientations[1], device, &swapped, kind);
}
