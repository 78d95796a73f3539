/* Orders the streams that use one copy: readers wait for the writer, and a writer for everyone.
 * Events are recorded at once, so a waiter is held up by that use and by nothing queued later. */
#include "base/error.h"
#include "base/memory.h"
#include "buffer/state.h"

static bool is_on(const copy_use *use, const brim_stream *stream) {
    return stream && use->device == stream->device && use->stream_id == stream->id &&
           stream->id != STREAM_ID_UNKNOWN;
}

static bool conflicts(const copy_use *use, const brim_stream *stream, bool writes) {
    return use->pending && (writes || use->writes) && !is_on(use, stream);
}

bool order_is_settled(const buffer_copy *copy, const brim_stream *stream, bool writes) {
    if (writes && copy->snapshot)
        return false;
    bool settled = true;
    for (const copy_use *use = copy->uses; use; use = use->next) {
        /* A stream that has used these bytes has waited for their writer. */
        if (!writes && use->pending && is_on(use, stream))
            return true;
        settled &= !conflicts(use, stream, writes);
    }
    return settled;
}

/* The context of the use's device is current. */
static brim_status record_event(copy_use *use, brim_stream *stream) {
    if (!use->event)
        TRY(DRIVER(use->device, cuEventCreate, &use->event, CU_EVENT_DISABLE_TIMING));
    return DRIVER(use->device, cuEventRecord, use->event, stream->handle);
}

/* An event that is recorded late marks all that the stream has queued by then. */
static brim_status record_late(copy_use *use) {
    if (!use->is_unrecorded)
        return BRIM_OK;
    bool captured;
    CUcontext previous;
    TRY(device_usable(use->device));
    TRY(stream_is_captured(use->lazy_stream, &captured));
    if (captured)
        return fail(
            BRIM_ERROR_UNSUPPORTED,
            "a workspace's buffer cannot be used while its cycle's stream is being captured");
    TRY(device_enter(use->device, &previous));
    TRY(device_leave(use->device, previous, record_event(use, use->lazy_stream)));
    use->is_unrecorded = false;
    return BRIM_OK;
}

/* Clears `pending` if the use is over. It relaxes capture, which would otherwise forbid the
 * query. */
static brim_status observe(copy_use *use, bool wait) {
    brim_device *device = use->device;
    CUcontext previous;
    int mode;
    TRY(device_enter(device, &previous));
    brim_status status = device_relax_capture(device, &mode);
    if (status == BRIM_OK) {
        CUresult result = wait ? device->driver->cuEventSynchronize(use->event)
                               : device->driver->cuEventQuery(use->event);
        use->pending = result != CUDA_SUCCESS;
        if (result != CUDA_ERROR_NOT_READY)
            status = device_check(device, result, wait ? "cuEventSynchronize" : "cuEventQuery");
        status = device_restore_capture(device, mode, status);
    }
    return device_leave(device, previous, status);
}

static brim_status wait_for(copy_use *use, brim_stream *stream) {
    TRY(record_late(use));
    if (!stream || stream->device->platform != use->device->platform)
        return observe(use, true);
    brim_device *device = stream->device;
    CUcontext previous;
    TRY(device_usable(use->device));
    TRY(device_enter(device, &previous));
    return device_leave(device, previous,
                        DRIVER(device, cuStreamWaitEvent, stream->handle, use->event, 0));
}

brim_status order_before(buffer_copy *copy, brim_stream *stream, bool writes) {
    if (order_is_settled(copy, stream, writes))
        return BRIM_OK;
    if (writes)
        fork_snapshot_release(copy);
    for (copy_use *use = copy->uses; use; use = use->next) {
        /* A lost device accesses nothing more, so only a reader of what it wrote must fail. */
        if (!conflicts(use, stream, writes) || (writes && use->device->fatal_error))
            continue;
        brim_status status = wait_for(use, stream);
        if (status != BRIM_OK && !(writes && use->device->fatal_error))
            return status;
    }
    return BRIM_OK;
}

/* The entry to record a use in. One whose stream has finished is reused. */
static brim_status find_entry(buffer_copy *copy, brim_stream *stream, bool writes,
                              copy_use **entry) {
    brim_device *device = stream->device;
    for (*entry = copy->uses; *entry; *entry = (*entry)->next)
        if (is_on(*entry, stream) && (*entry)->writes == writes)
            return BRIM_OK;
    for (*entry = copy->uses; *entry; *entry = (*entry)->next) {
        if ((*entry)->device != device || (*entry)->lazy_stream)
            continue;
        if ((*entry)->pending && !writes)
            TRY(observe(*entry, false));
        if (writes || !(*entry)->pending)
            return BRIM_OK;
    }
    copy_use *made = host_calloc(1, sizeof *made);
    if (!made)
        return BRIM_ERROR_OUT_OF_MEMORY;
    made->device = device;
    made->next = copy->uses;
    *entry = copy->uses = made;
    return BRIM_OK;
}

static brim_status record(buffer_copy *copy, brim_stream *stream, bool writes, copy_use **entry) {
    TRY(find_entry(copy, stream, writes, entry));
    return record_event(*entry, stream);
}

brim_status order_start_in_arena(buffer_copy *copy) {
    brim_stream *stream = copy->arena_stream;
    if (!(copy->uses = host_calloc(1, sizeof *copy->uses)))
        return BRIM_ERROR_OUT_OF_MEMORY;
    *copy->uses = (copy_use){.device = stream->device,
                             .stream_id = stream->id,
                             .lazy_stream = stream,
                             .is_unrecorded = true,
                             .writes = true,
                             .pending = true};
    return BRIM_OK;
}

/* The entry of the arena's stream, if this is that stream. */
static copy_use *lazy_entry(const buffer_copy *copy, const brim_stream *stream) {
    copy_use *use = copy->arena_stream ? copy->uses : NULL;
    while (use && !(use->lazy_stream && is_on(use, stream)))
        use = use->next;
    return use;
}

brim_status order_after(buffer_copy *copy, brim_stream *stream, bool writes) {
    copy_use *entry = lazy_entry(copy, stream);
    /* That entry stands for the stream's reads and its write alike. */
    bool has_written = entry && entry->pending && entry->writes;
    if (entry) {
        entry->is_unrecorded = true;
    } else if (stream) {
        CUcontext previous;
        brim_status status = device_enter(stream->device, &previous);
        if (status == BRIM_OK)
            status = device_leave(stream->device, previous, record(copy, stream, writes, &entry));
        if (status != BRIM_OK) {
            /* With no event, nobody could wait for this use later, so wait for it now. */
            CLEAN_UP(status, brim_stream_synchronize(stream));
            return status;
        }
    }
    for (copy_use *use = copy->uses; use && writes; use = use->next)
        use->pending = false;
    if (entry) {
        entry->stream_id = stream->id;
        entry->writes = writes || has_written;
        entry->pending = true;
    }
    return BRIM_OK;
}

static brim_status release_event(void *object) {
    copy_use *use = object;
    return DRIVER(use->device, cuEventDestroy, use->event);
}

brim_status order_forget(buffer_copy *copy) {
    brim_status status = BRIM_OK;
    while (copy->uses) {
        copy_use *use = copy->uses;
        copy->uses = use->next;
        if (use->event && !device_is_inherited(use->device))
            CLEAN_UP(status, device_release(use->device, release_event, use));
        free(use);
    }
    return status;
}
