#include "bench/cycle.h"

bool copy_and_wait(brim_device *device, void *to, const void *from, size_t bytes) {
    brim_stream *stream = brim_stream_default(device);
    return succeeded(brim_copy(to, from, bytes, stream)) &&
           succeeded(brim_stream_synchronize(stream));
}

bool cycle_repeat(brim_device *device, void *array, size_t bytes, const void *cycle,
                  size_t cycle_bytes) {
    size_t filled = cycle_bytes < bytes ? cycle_bytes : bytes;
    bool ok = copy_and_wait(device, array, cycle, filled);
    for (; ok && filled < bytes; filled *= 2)
        ok = copy_and_wait(device, (char *)array + filled, array,
                           filled < bytes - filled ? filled : bytes - filled);
    return ok;
}
