/* Buffers whose bytes can be made again, such as what a program keeps of its constants. */
#include "base/error.h"
#include "buffer/state.h"

brim_status buffer_create_discardable(device_set *devices, size_t bytes, brim_buffer *buffer) {
    TRY(buffer_create(devices, NULL, bytes, buffer));
    buffers_lock();
    buffer->record->is_discardable = true;
    buffers_unlock();
    return BRIM_OK;
}

void buffer_mark_filled(brim_buffer buffer) {
    buffer.record->is_filled = true;
}

bool buffer_is_filled(brim_buffer buffer) {
    return buffer.record->is_filled;
}

/* A buffer is marked filled before its writer releases it, and only the release records the write.
 * So one that is held for writing is not ready. */
brim_status buffer_anchor(brim_buffer buffer, brim_device *device, void **pointer) {
    *pointer = NULL;
    TRY(buffers_lock_at_rest(buffer));
    buffer_record *record = buffer.record;
    buffer_copy *copy = copy_find(record, device->buffers);
    bool is_there = record->is_filled && copy && copy->current &&
                    !(record->hold_count > 0 && record->holds[0].writes);
    record->is_anchored |= is_there;
    record->claimed = is_there;
    buffers_unlock();
    if (!is_there)
        return BRIM_OK;
    brim_status status = order_before(copy, NULL, false);
    *pointer = copy->pointer;
    buffer_unclaim(record);
    return status;
}
