#include "contract/gpu/split.h"

#include "base/error.h"
#include "contract/gpu/machine.h"
#include "tensor/type.h"

#include <brim/pool.h>

size_t split_bytes(const problem *p, int64_t splits) {
    return splits == 1 ? 0
                       : (size_t)(splits * problem_elements(p, OPERAND_D) * type_size(p->compute));
}

double split_seconds(const brim_device *device, const problem *p, int64_t splits) {
    if (splits == 1)
        return 0;
    return 1.5 * GPU_LAUNCH_SECONDS + 2 * (double)split_bytes(p, splits) / gpu_copy_rate(device);
}

brim_status split_prepare(split_sum *self, brim_device *device, const problem *whole,
                          int64_t splits, problem *partial) {
    *partial = *whole;
    partial->type[OPERAND_D] = whole->compute;
    problem_pack(partial, OPERAND_D);
    problem_drop_addend(partial);
    int64_t elements = problem_elements(partial, OPERAND_D);
    self->bytes_each = (size_t)(elements * type_size(whole->compute));

    problem join;
    problem_deliver(partial, whole, &join);
    join.modes[join.mode_count++] = (problem_mode){splits, {elements}, MODE_K};
    TRY(planned_create_within(device, &join, NULL, 0, &self->join));
    return planned_prepare(&self->join);
}

brim_status split_run(const split_sum *self, const step *first,
                      brim_status (*launch)(const step *first, const step_arguments *arguments),
                      const step_arguments *arguments) {
    if (!self->join.step)
        return launch(first, arguments);
    brim_stream *stream = arguments->stream;
    void *partial;
    TRY(brim_alloc(stream->device->pool, first->scratch_bytes, stream, &partial));
    brim_status status =
        launch(first, &(step_arguments){.data = {arguments->data[OPERAND_A],
                                                 arguments->data[OPERAND_B], NULL, partial},
                                        .alpha = {1, 0},
                                        .stream = stream});
    if (status == BRIM_OK)
        status = planned_deliver(&self->join, partial, arguments);
    CLEAN_UP(status, brim_free(stream->device->pool, partial, stream));
    return status;
}
