#include "contract/gpu/split_k.h"

#include "base/error.h"
#include "contract/gpu/machine.h"
#include "pool/arena.h"
#include "tensor/type.h"

size_t split_k_bytes(const problem *p, int64_t splits) {
    return splits == 1 ? 0
                       : (size_t)(splits * problem_elements(p, OPERAND_D) * type_size(p->compute));
}

double split_k_seconds(const brim_device *device, const problem *p, int64_t splits) {
    if (splits == 1)
        return 0;
    return 1.5 * GPU_LAUNCH_SECONDS + 2 * (double)split_k_bytes(p, splits) / gpu_copy_rate(device);
}

brim_status split_k_plan(split_k *self, brim_device *device, const problem *whole, int64_t splits,
                         problem *partial) {
    *partial = *whole;
    partial->type[OPERAND_D] = whole->compute;
    problem_pack(partial, OPERAND_D);
    problem_drop_addend(partial);
    int64_t elements = problem_elements(partial, OPERAND_D);
    self->bytes_each = (size_t)(elements * type_size(whole->compute));

    planning request = planning_on(NULL, device);
    request.scratch_limit = 0;
    self->sums = (accumulator){.splits = splits, .terms = 1};
    return accumulator_plan(&self->sums, &request, whole, partial);
}

brim_status split_k_prepare(split_k *self, brim_device *device, const problem *whole,
                            int64_t splits, problem *stored) {
    if (splits == 1) {
        *stored = *whole;
        return BRIM_OK;
    }
    accumulator_destroy(&self->sums); /* of an earlier call, which failed */
    TRY(split_k_plan(self, device, whole, splits, stored));
    return accumulator_prepare(&self->sums);
}

brim_status split_k_run(const split_k *self, const solution *owner,
                        brim_status (*launch)(const solution *owner,
                                              const run_arguments *arguments),
                        const run_arguments *arguments) {
    if (!accumulator_is_used(&self->sums))
        return launch(owner, arguments);
    brim_stream *stream = arguments->stream;
    void *partial;
    TRY(scratch_alloc(stream, (size_t)self->sums.splits * self->bytes_each, &partial));
    run_arguments splits = accumulator_begin_term(&self->sums, partial, 0, arguments);
    brim_status status = launch(owner, &splits);
    if (status == BRIM_OK)
        status = accumulator_end_term(&self->sums, partial, 0, arguments);
    CLEAN_UP(status, scratch_free(stream, partial));
    return status;
}
