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

static brim_status check_sides(const void *to, const void *from, size_t bytes) {
    if (!to || !from)
        return fail(BRIM_ERROR_ARGUMENT, "the %s of a copy of %zu bytes is null",
                    to ? "source" : "destination", bytes);
    uintptr_t to_address = (uintptr_t)to, from_address = (uintptr_t)from;
    if (to_address - from_address < bytes || from_address - to_address < bytes)
        return fail(BRIM_ERROR_OVERLAP, "a copy of %zu bytes from %p to %p overlaps itself", bytes,
                    from, to);
    return BRIM_OK;
}

brim_status stream_copy(void *to, const void *from, size_t bytes, brim_stream *stream) {
    if (bytes == 0)
        return BRIM_OK;
    TRY(check_sides(to, from, bytes));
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
        DRIVER(device, cuMemcpyAsync, (CUdeviceptr)to, (CUdeviceptr)from, bytes, stream->handle));
}

static brim_status wait_for_stream(brim_stream *waiter, brim_stream *awaited) {
    brim_event *event;
    TRY(brim_event_create(awaited->device, &event));
    brim_status status = brim_event_record(event, awaited);
    if (status == BRIM_OK)
        status = brim_stream_wait(waiter, event);
    CLEAN_UP(status, brim_event_destroy(event));
    return status;
}

/* Has a GPU that holds one side make the copy, in the order of another GPU's stream. */
static brim_status relay(void *to, brim_device *to_home, const void *from, brim_device *from_home,
                         size_t bytes, brim_stream *stream) {
    brim_stream *own;
    TRY(brim_stream_create(to_home->platform == stream->device->platform ? to_home : from_home,
                           &own));
    brim_status status = wait_for_stream(own, stream);
    if (status == BRIM_OK)
        status = stream_copy_between(to, to_home, from, from_home, bytes, own);
    if (status == BRIM_OK)
        status = wait_for_stream(stream, own);
    if (status != BRIM_OK)
        CLEAN_UP(status, brim_stream_synchronize(own));
    CLEAN_UP(status, brim_stream_destroy(own));
    return status;
}

/* It compares CUDA's contexts, since each context of Brim's has its own record of a GPU. */
static bool is_peer(const brim_device *home, const brim_device *gpu) {
    return home->platform == gpu->platform && home->context != gpu->context;
}

/* Mapped memory, as a pool's is, can be reached only by the GPUs that were given access to it. The
 * peer copy alone needs no such access, and goes through the host if it must. But a graph cannot
 * hold one, so in a capture the driver gets the ordinary copy, to take or refuse. */
brim_status stream_copy_between(void *to, brim_device *to_home, const void *from,
                                brim_device *from_home, size_t bytes, brim_stream *stream) {
    brim_device *device = stream->device;
    bool to_peer = is_peer(to_home, device), from_peer = is_peer(from_home, device), captured;
    if (bytes == 0 || (!to_peer && !from_peer))
        return stream_copy(to, from, bytes, stream);
    TRY(check_sides(to, from, bytes));
    TRY(device_usable(device));
    TRY(stream_is_captured(stream, &captured));
    if (captured)
        return stream_copy(to, from, bytes, stream);
    if (to_home->context != device->context && from_home->context != device->context)
        return relay(to, to_home, from, from_home, bytes, stream);
    CUcontext previous;
    TRY(device_enter(device, &previous));
    return device_leave(device, previous,
                        DRIVER(device, cuMemcpyPeerAsync, (CUdeviceptr)to, to_home->context,
                               (CUdeviceptr)from, from_home->context, bytes, stream->handle));
}

brim_status stream_copy_anywhere(void *to, const void *from, size_t bytes, brim_stream *stream) {
    brim_device *device = stream->device, *to_home = device, *from_home = device;
    if (bytes > 0 && device_is_gpu(device)) {
        TRY(device_usable(device));
        TRY(device_set_locate(device->set, to, &to_home));
        TRY(device_set_locate(device->set, from, &from_home));
    }
    return stream_copy_between(to, to_home, from, from_home, bytes, stream);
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
