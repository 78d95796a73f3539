/* Copying and filling raw memory, in a stream's order. */
#include "base/error.h"
#include "device/device_set.h"

#include <string.h>

enum { LARGEST_FILL_VALUE = 16 };

static brim_status check_on_host(brim_device *cpu, const void *pointer, const char *role) {
    brim_device *owner;
    TRY(device_usable(cpu));
    TRY(device_set_locate(cpu->set, pointer, &owner));
    if (device_is_gpu(owner))
        return fail(BRIM_ERROR_ARGUMENT,
                    "the %s is on %s, which a cpu stream cannot reach; use a stream of %s", role,
                    owner->name, owner->name);
    return BRIM_OK;
}

brim_status stream_copy(void *to, const void *from, size_t bytes, brim_stream *stream) {
    if (bytes == 0)
        return BRIM_OK;
    if (!to || !from)
        return fail(BRIM_ERROR_ARGUMENT, "the %s of a copy of %zu bytes is null",
                    to ? "source" : "destination", bytes);
    uintptr_t to_address = (uintptr_t)to, from_address = (uintptr_t)from;
    if (to_address - from_address < bytes || from_address - to_address < bytes)
        return fail(BRIM_ERROR_OVERLAP, "a copy of %zu bytes from %p to %p overlaps itself", bytes,
                    from, to);
    brim_device *device = stream->device;
    if (!device_is_gpu(device)) {
        TRY(check_on_host(device, to, "copy's destination"));
        TRY(check_on_host(device, from, "copy's source"));
        memcpy(to, from, bytes);
        return BRIM_OK;
    }
    CUcontext previous;
    TRY(device_enter(device, &previous));
    return device_leave(
        device, previous,
        DRIVER(device, cuMemcpyAsync, to_address, from_address, bytes, stream->handle));
}

static brim_status set_bytes(char *to, unsigned char byte, size_t count, brim_stream *stream) {
    if (device_is_gpu(stream->device))
        return DRIVER(stream->device, cuMemsetD8Async, (CUdeviceptr)to, byte, count,
                      stream->handle);
    memset(to, byte, count);
    return BRIM_OK;
}

/* The first value is set byte by byte, since a copy of the caller's would have to outlive the call.
 * Each copy then doubles what is filled. */
static brim_status fill_entered(char *to, size_t bytes, const unsigned char *value,
                                size_t value_bytes, brim_stream *stream) {
    if (memcmp(value, value + 1, value_bytes - 1) == 0)
        return set_bytes(to, value[0], bytes, stream);
    for (size_t i = 0; i < value_bytes; i++)
        TRY(set_bytes(to + i, value[i], 1, stream));
    for (size_t filled = value_bytes; filled < bytes; filled *= 2)
        TRY(stream_copy(to + filled, to, filled < bytes - filled ? filled : bytes - filled,
                        stream));
    return BRIM_OK;
}

static brim_status check_fillable(brim_device *device, const void *to) {
    if (!device_is_gpu(device))
        return check_on_host(device, to, "memory to fill");
    brim_device *owner;
    bool pinned = false;
    TRY(device_usable(device));
    TRY(device_set_examine(device->set, to, &owner, &pinned));
    if (owner != device && !pinned)
        return fail(BRIM_ERROR_ARGUMENT,
                    "the memory to fill is on %s, and the stream on %s; use a stream of %s",
                    owner->name, device->name, owner->name);
    return BRIM_OK;
}

brim_status stream_fill(void *to, size_t count, const void *value, size_t value_bytes,
                        brim_stream *stream) {
    size_t bytes;
    if (value_bytes < 1 || value_bytes > LARGEST_FILL_VALUE)
        return fail(BRIM_ERROR_ARGUMENT, "the value to fill with has %zu bytes, not 1 to %d",
                    value_bytes, LARGEST_FILL_VALUE);
    if (__builtin_mul_overflow(count, value_bytes, &bytes) || bytes > PTRDIFF_MAX)
        return fail(BRIM_ERROR_TOO_LARGE, "the size of %zu values of %zu bytes overflows", count,
                    value_bytes);
    if (count == 0)
        return BRIM_OK;
    if (!to || !value)
        return fail(BRIM_ERROR_ARGUMENT, "the %s is null",
                    to ? "value to fill with" : "memory to fill");
    unsigned char own[LARGEST_FILL_VALUE]; /* the caller's may lie in what is filled */
    memcpy(own, value, value_bytes);
    brim_device *device = stream->device;
    CUcontext previous;
    TRY(check_fillable(device, to));
    TRY(device_enter(device, &previous));
    return device_leave(device, previous, fill_entered(to, bytes, own, value_bytes, stream));
}
