/* The streams of scopes. They are blocking, so work that a scope routes to one keeps its order with
 * work on the default stream, where it would have gone outside the scope. */
#include "base/error.h"
#include "base/memory.h"
#include "runtime/scopes/scope.h"

/* A device's list is under the lock of scopes. */
typedef struct scope_stream {
    struct scope_stream *next;
    brim_stream *stream;
    bool is_taken;
} scope_stream;

brim_status scope_stream_take(brim_device *device, brim_stream **stream) {
    TRY(device_usable(device));
    scopes_lock();
    scope_stream *entry = device->scope_streams;
    while (entry && entry->is_taken)
        entry = entry->next;
    if (entry)
        entry->is_taken = true;
    scopes_unlock();
    if (!entry) {
        if (!(entry = host_calloc(1, sizeof *entry)))
            return BRIM_ERROR_OUT_OF_MEMORY;
        brim_status status = brim_stream_create_blocking(device, &entry->stream);
        if (status != BRIM_OK) {
            free(entry);
            return status;
        }
        entry->is_taken = true;
        scopes_lock();
        entry->next = device->scope_streams;
        device->scope_streams = entry;
        scopes_unlock();
    }
    *stream = entry->stream;
    return BRIM_OK;
}

void scope_stream_give_back(brim_stream *stream) {
    scopes_lock();
    scope_stream *entry = stream->device->scope_streams;
    while (entry->stream != stream)
        entry = entry->next;
    entry->is_taken = false;
    scopes_unlock();
}

brim_status scope_streams_detach(brim_device *device) {
    brim_status status = BRIM_OK;
    for (scope_stream *entry = device->scope_streams, *next; entry; entry = next) {
        next = entry->next;
        CLEAN_UP(status, brim_stream_destroy(entry->stream));
        free(entry);
    }
    device->scope_streams = NULL;
    return status;
}
