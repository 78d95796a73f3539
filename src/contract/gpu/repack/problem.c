/* The facts about a problem that hold for every box of the repack kernel. */
#include "base/integer.h"
#include "contract/gpu/machine.h"
#include "contract/gpu/repack/repack.h"
#include "tensor/type.h"

#include <limits.h>

/* The kernel has offsets in 32 bits, from up to 128 bytes before an operand. */
static const int64_t MOST_ELEMENTS = INT_MAX - 128;

static bool kernel_can_do(const brim_device *device, const problem *p) {
    brim_type input = p->type[OPERAND_A], output = p->type[OPERAND_D];
    if (!gpu_runs_warp_specialized(device) || p->input_count != 2 || !type_is_16_bit(input) ||
        p->type[OPERAND_B] != input || p->compute != BRIM_F32 ||
        (output != input && output != BRIM_F32) || p->input_is_output ||
        p->mode_count > REPACK_MAX_MODES || !problem_is_like_output(p, OPERAND_C))
        return false;
    for (int operand = 0; operand < OPERAND_COUNT; operand++) {
        footprint reach;
        problem_footprint(p, operand, &reach);
        int size = type_size(p->type[operand]);
        if (p->alignment[operand] < size || reach.low < 0 || reach.high / size > MOST_ELEMENTS)
            return false;
    }
    return problem_extent(p, MODE_K) <= MOST_ELEMENTS;
}

bool repack_problem_init(repack_problem *self, const brim_device *device, const problem *given,
                         bool swap) {
    if (!kernel_can_do(device, given))
        return false;
    *self = (repack_problem){.problem = *given,
                             .device = device,
                             .floor_seconds = correction_floor(device, given),
                             .may_evict = gpu_may_evict_output(device, given),
                             .allows_image = given->addend == ADDEND_UNUSED &&
                                             given->type[OPERAND_D] != BRIM_F32};
    problem *p = &self->problem;
    if (swap)
        problem_swap_inputs(p);
    for (int which = 0; which < COUNT_OF(MATRICES); which++) {
        const int operand = MATRICES[which];
        int order[PROBLEM_MAX_MODES], rank = problem_memory_order(p, operand, order);
        self->bytes[which] = (double)problem_elements(p, operand) * type_size(p->type[operand]);
        self->span[which] = 1;
        for (int i = 0; i < rank; i++) {
            repack_append(&self->order[which], order[i]);
            repack_append(&self->of_role[which][p->modes[order[i]].role], order[i]);
        }
        for (int i = 0; i < p->mode_count; i++) {
            const problem_mode *mode = &p->modes[i];
            self->extent[i] = (int)mode->extent;
            self->stride[which][i] = (int)mode->stride[operand];
            self->span[which] += (mode->extent - 1) * mode->stride[operand];
            if (!mode->stride[operand])
                repack_append(&self->of_role[which][mode->role], i);
        }
    }
    return true;
}

memory_run repack_run_in_window(const repack_problem *self, int operand, const int *window) {
    const repack_modes *order = &self->order[operand];
    const int size = type_size(self->problem.type[MATRICES[operand]]);
    const int aligned = self->problem.alignment[MATRICES[operand]];
    int64_t run = 1, starts = CACHE_LINE | (aligned < PROBLEM_MAX_ALIGNMENT ? aligned : 0);
    for (int i = 0; i < order->count; i++) {
        int mode = order->modes[i];
        int64_t stride = self->stride[operand][mode];
        bool continues = stride == run;
        if (continues)
            run *= window[mode];
        if (!continues || window[mode] < self->extent[mode])
            starts |= size * stride * (continues ? window[mode] | self->extent[mode] : 1);
    }
    return (memory_run){(double)(run * size), (int)lowest_bit(starts)};
}
