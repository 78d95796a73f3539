/* The streams of scopes. A thread has one on each device for all of its scopes and cycles, so the
 * work that they route keeps its order. They are blocking, so it also keeps its order with work on
 * the default stream, where it would have gone outside any scope. */
#include "base/error.h"
#include "base/memory.h"
#include "runtime/scopes/scope.h"

typedef struct scope_stream {
    struct scope_stream *next;
    brim_stream *stream;
    const work_route *owner; /* NULL once its thread has ended */
    bool is_retired;
} scope_stream;

/* Of all devices, under the lock of scopes. */
static scope_stream *entries;

static scope_stream *find_entry(const brim_device *device, const work_route *owner) {
    scope_stream *entry = entries;
    while (entry && (entry->stream->device != device || entry->owner != owner || entry->is_retired))
        entry = entry->next;
    return entry;
}

brim_status scope_stream_get(brim_device *device, brim_stream **stream) {
    scopes_lock();
    scope_stream *entry = find_entry(device, &thread_route);
    if (!entry && (entry = find_entry(device, NULL)))
        entry->owner = &thread_route;
    scopes_unlock();
    if (!entry) {
        if (!(entry = host_calloc(1, sizeof *entry)))
            return BRIM_ERROR_OUT_OF_MEMORY;
        brim_status status = brim_stream_create_blocking(device, &entry->stream);
        if (status != BRIM_OK) {
            free(entry);
            return status;
        }
        entry->owner = &thread_route;
        scopes_lock();
        entry->next = entries;
        entries = entry;
        scopes_unlock();
    }
    *stream = entry->stream;
    return BRIM_OK;
}

brim_stream *scope_stream_find(const brim_device *device, const work_route *owner) {
    scopes_lock();
    const scope_stream *entry = owner ? find_entry(device, owner) : NULL;
    scopes_unlock();
    return entry ? entry->stream : NULL;
}

void scope_stream_retire(const brim_stream *stream) {
    scopes_lock();
    for (scope_stream *entry = entries; entry; entry = entry->next)
        entry->is_retired |= entry->stream == stream;
    scopes_unlock();
}

void scope_streams_disown(const work_route *gone) {
    for (scope_stream *entry = entries; entry; entry = entry->next)
        if (entry->owner == gone)
            entry->owner = NULL;
}

static scope_stream *unlink_one(const brim_device *device) {
    scopes_lock();
    scope_stream **link = &entries;
    while (*link && (*link)->stream->device != device)
        link = &(*link)->next;
    scope_stream *entry = *link;
    if (entry)
        *link = entry->next;
    scopes_unlock();
    return entry;
}

brim_status scope_streams_detach(brim_device *device) {
    brim_status status = BRIM_OK;
    for (scope_stream *entry; (entry = unlink_one(device));) {
        CLEAN_UP(status, brim_stream_destroy(entry->stream));
        free(entry);
    }
    return status;
}
