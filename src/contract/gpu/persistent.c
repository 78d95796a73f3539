#include "contract/gpu/persistent.h"

#include "base/error.h"
#include "contract/gpu/device/parameters.h"
#include "pool/arena.h"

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
