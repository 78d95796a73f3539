/* Hands a pass to the strategy of its device, or to staging. */
#include "base/error.h"
#include "base/memory.h"
#include "elementwise/modes.h"
#include "elementwise/strategy.h"

static bool is_staged(const planning *request, brim_device *const *home, int operand_count) {
    for (int operand = 0; home && operand < operand_count; operand++)
        if (home[operand] && home[operand] != request->device)
            return true;
    return false;
}

brim_status elementwise_plan(const planning *request, brim_device *const *home,
                             const elementwise_problem *p, elementwise_solution **made) {
    elementwise_problem *merged = pass_duplicate(p);
    if (!merged)
        return BRIM_ERROR_OUT_OF_MEMORY;
    pass_merge_modes(merged);
    elementwise_solution *self = NULL;
    brim_status status =
        is_staged(request, home, p->operand_count) || device_is_gpu(request->device)
            ? fail(BRIM_ERROR_UNSUPPORTED, "an element-wise pass runs only on the CPU")
            : cpu_pass_plan(merged, &self);
    free(merged);
    if (status == BRIM_OK)
        *made = self;
    else
        elementwise_destroy(self);
    return status;
}

brim_status elementwise_plan_resident(const planning *request, const elementwise_problem *p,
                                      elementwise_solution **made) {
    return elementwise_plan(request, NULL, p, made);
}

brim_status elementwise_prepare(elementwise_solution *self) {
    return self->strategy->prepare ? self->strategy->prepare(self) : BRIM_OK;
}

brim_status elementwise_run(const elementwise_solution *self,
                            const elementwise_arguments *arguments) {
    return self->strategy->run(self, arguments);
}

void elementwise_describe(const elementwise_solution *self, text *out) {
    text_append(out, "%s ", self->name);
    self->strategy->describe(self, out);
}

void elementwise_destroy(elementwise_solution *self) {
    if (!self)
        return;
    self->strategy->destroy(self);
    free(self);
}
