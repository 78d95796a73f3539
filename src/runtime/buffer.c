/* Finds the context that a buffer belongs to. */
#include "buffer/buffer.h"
#include "base/error.h"
#include "ops/average.h"
#include "runtime/context.h"

#include <brim/ops.h>

brim_status brim_buffer_create(brim_context *context, size_t bytes, brim_buffer *buffer) {
    device_set *devices;
    TRY(context_devices(context, &devices));
    return buffer_create(devices, NULL, bytes, buffer);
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
