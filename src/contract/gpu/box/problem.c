/* The facts about a problem that do not depend on the box, found once before the search. */
#include "contract/gpu/box/box.h"
#include "contract/gpu/machine.h"
#include "tensor/type.h"

bool box_problem_init(box_problem *self, const brim_device *device, const problem *p,
                      box_kind kind) {
    if (p->input_count < (kind == BOX_ELEMENTWISE ? 1 : 2) ||
        (kind != BOX_ELEMENTWISE && device->properties.architecture < 80))
        return false;
    for (int i = 0; i < p->mode_count; i++) {
        const int64_t *stride = p->modes[i].stride;
        /* A ragged box is padded with zeros only in an input that has the mode. The other input's
         * infinities would then be multiplied by zero. */
        if (p->modes[i].role == MODE_K &&
            (!stride[OPERAND_A] || (p->input_count == 2 && !stride[OPERAND_B])))
            return false;
    }
    self->problem = *p;
    self->device = device;
    self->evicts_output = gpu_should_evict_output(device, p);
    self->floor_seconds = correction_floor(device, p);
    self->stored = gpu_common_input_type(p);
    self->unit = kind == BOX_ELEMENTWISE        ? gpu_plain_unit(self->stored)
                 : type_is_16_bit(self->stored) ? GPU_UNIT_TENSOR_16_BIT
                                                : GPU_UNIT_TENSOR_F64;
    self->slowdown = gpu_slowdown(device, self->unit);
    self->addend_like_output = problem_is_like_output(p, OPERAND_C);
    self->output_has_kernel_type = true;
    for (int operand = 0; operand < OPERAND_COUNT; operand++) {
        self->rank[operand] = problem_memory_order(p, operand, self->order[operand]);
        self->bytes[operand] = (double)problem_elements(p, operand) * type_size(p->type[operand]);
        if (operand >= OPERAND_C)
            self->output_has_kernel_type &=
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
