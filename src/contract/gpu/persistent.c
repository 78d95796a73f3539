#include "contract/gpu/persistent.h"

#include "base/error.h"
#include "contract/gpu/device/parameters.h"
#include "contract/gpu/machine.h"
#include "pool/arena.h"
#include "tensor/type.h"

/* With fewer jobs for each SM, or a smaller share of stores, a static schedule was as fast. */
enum { LEAST_WAVES = 12 };
static const double LEAST_SHARE_OF_STORES = 0.4;

brim_status launch_persistent(const persistent_launch *launch, brim_stream *stream) {
    size_t bytes = launch->counter_count * sizeof(unsigned);
    brim_status status = BRIM_OK;
    void *counters = NULL;
    if (bytes > 0) {
        TRY(scratch_alloc(stream, bytes, &counters));
        status = stream_fill(counters, bytes, &(char){0}, 1, stream);
    }
    *launch->counters = counters;
    if (status == BRIM_OK)
        status = builtin_kernel_launch(launch->function, launch->blocks,
                                       CONSUMER_THREADS + PRODUCER_THREADS, launch->shared_bytes,
                                       launch->argument, launch->argument_bytes, stream);
    if (counters)
        CLEAN_UP(status, scratch_free(stream, counters));
    return status;
}

bool should_schedule_dynamically(const brim_device *device, const problem *p, int64_t jobs,
                                 size_t scratch_left) {
    double stored = (double)problem_elements(p, OPERAND_D) * type_size(p->type[OPERAND_D]);
    return scratch_left >= sizeof(unsigned) && gpu_may_evict_output(device, p) &&
           jobs >= (int64_t)LEAST_WAVES * device->properties.processors &&
           stored / gpu_copy_rate(device) > LEAST_SHARE_OF_STORES * gpu_least_seconds(device, p);
}
