/* Eviction. Stale and demoted copies go first, and then the least recently used. */
#include "base/error.h"
#include "buffer/state.h"

#include <brim/pool.h>

/* At most 1/8 of a pool's limit is kept free for other allocations. */
enum { HEADROOM_DIVISOR = 8 };

/* Whether a hold forbids evicting this copy. One on another device does only if it writes, since a
 * write-back could land on the holder's copy. */
static bool is_held(const buffer_copy *copy) {
    const buffer_record *buffer = copy->buffer;
    for (int i = 0; i < buffer->hold_count; i++)
        if (buffer->holds[i].site == copy->site || (buffer->holds[i].writes && copy->current))
            return true;
    return buffer->is_anchored;
}

/* With the lock held. Claims the buffer of the copy that it finds. */
static buffer_copy *choose(buffer_site *site, const brim_device *supplier, bool only_spare) {
    for (buffer_copy *copy = site->ring.warmer; copy != &site->ring; copy = copy->warmer) {
        buffer_record *buffer = copy->buffer;
        if (buffer->claimed || is_held(copy) || (supplier && copy->supplier != supplier) ||
            (only_spare && !copy_is_spare(copy)))
            continue;
        buffer->claimed = true;
        return copy;
    }
    return NULL;
}

static brim_status write_back(buffer_copy *copy) {
    buffer_record *buffer = copy->buffer;
    buffer_copy *on_host;
    if (copy->site != buffer->host) {
        TRY(transfer_fetch(buffer, buffer->host, &on_host));
        buffers_lock();
        ring_place(on_host, true);
        buffers_unlock();
        return BRIM_OK;
    }
    TRY(fork_adopt(copy));
    TRY(order_before(copy, NULL, false));
    return spill_write(copy);
}

/* Ends the claim. After a failure to write back, the copy is as it was. */
static brim_status evict(buffer_copy *copy) {
    buffer_record *buffer = copy->buffer;
    buffer->is_being_evicted = true;
    buffer->is_filled = false;
    brim_status status = copy_is_spare(copy) || buffer->is_discardable ? BRIM_OK : write_back(copy);
    buffer->is_being_evicted = false;
    if (status == BRIM_OK) {
        if (copy->site != buffer->host)
            buffer->evicted_from = copy->site->device;
        copy->site->device->counters[COUNTER_EVICTIONS]++;
        status = copy_drop(copy, true);
    } else {
        /* Move it to the back of the queue, so that other copies are tried next. */
        buffers_lock();
        ring_place(copy, true);
        buffers_unlock();
    }
    buffer_unclaim(buffer);
    return status;
}

brim_status evict_for_pool(void *site, size_t bytes, brim_stream *stream, size_t *freed) {
    buffer_site *self = site;
    bool captured;
    TRY(stream_is_captured(stream, &captured));
    buffers_lock();
    if (stream != self->inbound)
        self->headroom = bytes > self->headroom / 2 ? bytes : self->headroom / 2;
    bool has_outlet = device_is_gpu(self->device) || self->spill;
    buffer_copy *victim = has_outlet && !captured ? choose(self, self->device, false) : NULL;
    buffers_unlock();
    if (!victim)
        return BRIM_OK;
    *freed = victim->buffer->bytes + 1; /* an empty buffer has a block too */
    return evict(victim);
}

/* Work on other streams has temporaries, such as a GEMM's workspace. An upload that took the memory
 * that they have just freed would have to wait for that work, and nothing would overlap. So once
 * such an allocation has had to evict, uploads leave that many bytes free under the limit. */
brim_status evict_for_upload(buffer_site *site, size_t bytes) {
    for (;;) {
        brim_pool_statistics pool = {.size = sizeof pool};
        TRY(brim_pool_query(site->device->pool, &pool));
        size_t most = pool.limit / HEADROOM_DIVISOR;
        buffers_lock();
        size_t headroom = site->headroom < most ? site->headroom : most;
        bool crowds = headroom && bytes <= pool.limit && pool.live + bytes + headroom > pool.limit;
        buffer_copy *victim = crowds ? choose(site, NULL, false) : NULL;
        buffers_unlock();
        if (!victim)
            return BRIM_OK;
        TRY(evict(victim));
    }
}

brim_status evict_for_host(buffer_site *host, size_t bytes, bool must_succeed) {
    for (bool disk_refuses = false;;) {
        buffers_lock();
        bool over = host->limit && host->bytes + bytes > host->limit;
        buffer_copy *victim = over ? choose(host, NULL, disk_refuses) : NULL;
        if (!victim)
            host->bytes += bytes;
        buffers_unlock();
        if (!victim)
            return BRIM_OK;
        brim_status status = evict(victim);
        if (must_succeed && !disk_refuses &&
            (status == BRIM_ERROR_IO || status == BRIM_ERROR_FORKED))
            disk_refuses = true;
        else
            TRY(status);
    }
}

brim_status buffer_evict(brim_buffer buffer, brim_device *gpu) {
    TRY(buffers_lock_at_rest(buffer));
    buffer_copy *copy = copy_find(buffer.record, gpu->buffers);
    bool can_go = copy && copy->supplier && !is_held(copy);
    buffer.record->claimed = can_go;
    buffers_unlock();
    return can_go ? evict(copy) : BRIM_OK;
}
