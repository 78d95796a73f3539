/* Hands a pass to the strategy of its device, or to staging. */
#include "base/error.h"
#include "base/memory.h"
#include "base/workers.h"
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
    brim_status status;
    if (is_staged(request, home, p->operand_count))
        status = staged_pass_plan(request, home, merged, &self);
    else if (device_is_gpu(request->device))
        status = gpu_pass_plan(request, merged, &self);
    else
        status = cpu_pass_plan(merged, workers_count(), &self);
    free(merged);
    if (status == BRIM_OK)
        *made = self;
    else
        elementwise_destroy(self);
    return status;
}

brim_status elementwise_plan_epilogue(brim_device *device, const elementwise_problem *p,
                                      int64_t copies, elementwise_solution **made) {
    elementwise_problem *epilogue = pass_duplicate(p);
    if (!epilogue)
        return BRIM_ERROR_OUT_OF_MEMORY;
    pass_read_from_sums(epilogue, copies);
    planning request = planning_on(NULL, device);
    request.scratch_limit = 0;
    brim_status status = elementwise_plan(&request, NULL, epilogue, made);
    free(epilogue);
    return status;
}

brim_status elementwise_run_epilogue(const elementwise_solution *self,
                                     const elementwise_arguments *whole, void *sums) {
    void *data[] = {whole->data[ELEMENTWISE_RESULT], whole->data[ELEMENTWISE_ADDEND], sums};
    return elementwise_run(
        self, &(elementwise_arguments){data, whole->alpha, whole->beta, whole->stream, NULL});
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
