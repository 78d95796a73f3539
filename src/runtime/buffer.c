/* Finds the context that a buffer belongs to. */
#include "buffer/buffer.h"
#include "base/error.h"
#include "ops/average.h"
#include "runtime/context.h"
#include "runtime/scopes/scope.h"

#include <brim/ops.h>

brim_status brim_buffer_create(brim_context *context, size_t bytes, brim_buffer *buffer) {
    device_set *devices;
    TRY(context_devices(context, &devices));
    return buffer_create_in_cycle(devices, bytes, buffer);
}

brim_status brim_buffer_duplicate(brim_buffer from, brim_buffer *to) {
    if (!to)
        return fail(BRIM_ERROR_ARGUMENT, "the place for the duplicate is null");
    device_set *devices;
    brim_buffer made;
    brim_buffer_state state = {.size = sizeof state};
    TRY(buffer_devices(from, &devices));
    TRY(brim_buffer_query(from, &state));
    TRY(buffer_create_in_cycle(devices, state.bytes, &made));
    brim_status status = brim_buffer_copy(made, from, false);
    if (status == BRIM_OK)
        *to = made;
    else
        CLEAN_UP(status, brim_buffer_destroy(made));
    return status;
}

brim_status brim_buffer_wrap(brim_context *context, void *memory, size_t bytes,
                             brim_buffer *buffer) {
    if (!memory)
        return fail(BRIM_ERROR_ARGUMENT, "the memory to wrap is null");
    device_set *devices;
    TRY(context_devices(context, &devices));
    return buffer_create(devices, memory, bytes, buffer);
}

brim_status brim_buffer_move(brim_buffer buffer, brim_context *context) {
    device_set *devices;
    TRY(context_devices(context, &devices));
    return buffer_move(buffer, devices);
}

brim_status brim_context_set_host_limit(brim_context *context, size_t bytes,
                                        const char *directory) {
    device_set *devices;
    TRY(context_devices(context, &devices));
    return buffers_set_host_limit(devices, bytes, directory);
}

brim_status brim_average(brim_context *context, int count, const brim_tensor *tensors,
                         const brim_tensor *output) {
    device_set *devices;
    TRY(context_devices(context, &devices));
    return average(devices, count, tensors, output);
}
