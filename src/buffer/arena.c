/* Buffers whose copy on one device lies in a workspace's arena. Such a copy is never evicted, and
 * its uses on the arena's stream need no event unless another stream has to wait for them. */
#include "base/error.h"
#include "buffer/state.h"

void buffer_place_in_arena(brim_buffer buffer, void *memory, brim_stream *stream) {
    if (buffers_lock_at_rest(buffer) != BRIM_OK)
        return;
    buffer.record->arena_memory = memory;
    buffer.record->arena_stream = stream;
    buffers_unlock();
}

/* The bytes stay on their device if its pool has room, and else go to the host. */
static brim_status replace(buffer_copy *old) {
    buffer_record *buffer = old->buffer;
    buffer_copy *other;
    copy_unlink(old);
    brim_status status = copy_provide(buffer, old->site, &other);
    if (status == BRIM_ERROR_OUT_OF_MEMORY && old->site != buffer->host)
        status = copy_provide(buffer, buffer->host, &other);
    if (status == BRIM_OK && (status = transfer_copy(other, old)) == BRIM_OK)
        other->current = true;
    buffer_copy *unfilled = status == BRIM_OK ? NULL : copy_find(buffer, old->site);
    if (unfilled)
        CLEAN_UP(status, copy_drop(unfilled, false));
    old->next = buffer->copies;
    buffer->copies = old;
    return status;
}

brim_status arena_leave_claimed(buffer_record *buffer) {
    buffer_copy *copy = buffer->copies;
    while (copy && !copy->is_in_arena)
        copy = copy->next;
    buffer->arena_memory = NULL;
    if (copy && !copy_is_spare(copy))
        TRY(replace(copy));
    return copy ? copy_drop(copy, false) : BRIM_OK;
}

brim_status buffer_leave_arena(brim_buffer buffer) {
    TRY(buffer_seize(buffer));
    brim_status status = arena_leave_claimed(buffer.record);
    buffer_unclaim(buffer.record);
    return buffer_end_seizure(status);
}
