/* A buffer's copies: finding them, and their memory. */
#include "base/error.h"
#include "base/memory.h"
#include "buffer/state.h"

#include <brim/pool.h>

static bool works(const brim_device *device) {
    return !device->fatal_error && !device_is_inherited(device);
}

buffer_copy *copy_find(const buffer_record *buffer, const buffer_site *site) {
    buffer_copy *copy = buffer->copies;
    while (copy && copy->site != site)
        copy = copy->next;
    return copy;
}

buffer_copy *copy_best(const buffer_record *buffer, const buffer_site *site) {
    buffer_copy *best = NULL;
    int best_rank = -1;
    for (buffer_copy *copy = buffer->copies; copy; copy = copy->next) {
        int rank = works(copy->site->device) *
                   (1 + (copy->site == buffer->host) + 2 * (copy->site == site));
        if (copy->current && rank > best_rank) {
            best = copy;
            best_rank = rank;
        }
    }
    return best;
}

buffer_copy *copy_home(const buffer_record *buffer) {
    for (buffer_copy *copy = buffer->copies; copy; copy = copy->next)
        if (copy->current && copy->site != buffer->host && works(copy->site->device))
            return copy;
    return copy_best(buffer, NULL);
}

bool copy_is_inherited(const buffer_copy *copy) {
    return copy->supplier && device_is_inherited(copy->supplier);
}

bool copy_is_spare(const buffer_copy *copy) {
    bool spare = !copy->current || copy->buffer->on_disk;
    for (const buffer_copy *other = copy->buffer->copies; other; other = other->next)
        spare |= other != copy && other->current && works(other->site->device);
    return spare;
}

static brim_pool *pool_of(const buffer_copy *copy) {
    return copy->supplier == copy->site->device ? copy->supplier->pool
                                                : copy->supplier->pinned_pool;
}

static brim_status take_from(buffer_copy *copy, brim_device *supplier) {
    TRY(site_start(supplier->buffers));
    copy->supplier = supplier;
    buffer_site *site = supplier->buffers;
    return brim_alloc(pool_of(copy), copy->buffer->bytes,
                      site == copy->site ? site->inbound : site->retiring, &copy->pointer);
}

static void uncount(buffer_site *host, size_t bytes) {
    buffers_lock();
    host->bytes -= bytes;
    buffers_unlock();
}

/* Once the context has a GPU, host copies are pinned: only then do transfers overlap with work. */
static brim_status allocate_on_host(buffer_copy *copy) {
    brim_device *cpu = copy->site->device, *gpu = device_set_any_gpu(cpu->set);
    const buffer_record *buffer = copy->buffer;
    /* A full disk must not keep the program from bytes that it has already. */
    bool is_for_reading = !buffer->is_being_evicted && (buffer->on_disk || copy_best(buffer, NULL));
    TRY(evict_for_host(copy->site, buffer->bytes, is_for_reading));
    brim_status status = gpu ? take_from(copy, gpu) : BRIM_ERROR_OUT_OF_MEMORY;
    if (status == BRIM_ERROR_OUT_OF_MEMORY || status == BRIM_ERROR_DEVICE_LOST)
        status = take_from(copy, cpu);
    if (status != BRIM_OK)
        uncount(copy->site, copy->buffer->bytes);
    return status;
}

static brim_status provide_in_arena(buffer_record *buffer, buffer_site *site, buffer_copy **copy) {
    bool on_gpu = device_is_gpu(site->device);
    if (on_gpu)
        TRY(site_start(site));
    buffer_copy *made = host_calloc(1, sizeof *made);
    if (!made)
        return BRIM_ERROR_OUT_OF_MEMORY;
    *made = (buffer_copy){.next = buffer->copies,
                          .buffer = buffer,
                          .site = site,
                          .is_in_arena = true,
                          .arena_stream = on_gpu ? buffer->arena_stream : NULL,
                          .pointer = buffer->arena_memory};
    brim_status status = on_gpu ? order_start_in_arena(made) : BRIM_OK;
    if (status == BRIM_OK)
        *copy = buffer->copies = made;
    else
        free(made);
    return status;
}

brim_status copy_provide(buffer_record *buffer, buffer_site *site, buffer_copy **copy) {
    *copy = copy_find(buffer, site);
    if (*copy && site == buffer->host)
        return fork_adopt(*copy);
    if (*copy)
        return copy_is_inherited(*copy) ? device_usable((*copy)->supplier) : BRIM_OK;
    if (buffer->arena_memory && buffer->arena_stream->device == site->device)
        return provide_in_arena(buffer, site, copy);
    bool on_gpu = device_is_gpu(site->device);
    if (on_gpu)
        TRY(evict_for_upload(site, buffer->bytes));
    buffer_copy *made = host_calloc(1, sizeof *made);
    if (!made)
        return BRIM_ERROR_OUT_OF_MEMORY;
    *made = (buffer_copy){.next = buffer->copies, .buffer = buffer, .site = site};
    brim_status status = on_gpu ? take_from(made, site->device) : allocate_on_host(made);
    if (status != BRIM_OK) {
        free(made);
        return status;
    }
    *copy = buffer->copies = made;
    buffers_lock();
    ring_place(made, true);
    buffers_unlock();
    /* The pool's memory is safe to use only in this stream's order, so record that as a write. */
    if (on_gpu)
        status = order_after(made, site->inbound, true);
    return status;
}

static brim_status give_back(buffer_copy *copy, bool evicted) {
    brim_device *supplier = copy->supplier;
    bool on_gpu = device_is_gpu(copy->site->device);
    brim_stream *stream = works(copy->site->device) ? copy->arena_stream : NULL;
    if (supplier && works(supplier) && (on_gpu || !evicted))
        stream = evicted ? supplier->buffers->inbound : supplier->buffers->retiring;
    brim_status status = order_before(copy, stream, true);
    if (status != BRIM_OK) {
        CLEAN_UP(status, order_before(copy, NULL, true));
        /* Memory that may still be in use stays with the pool, as a live block. */
        if (!order_is_settled(copy, NULL, true))
            return status;
    }
    if (supplier)
        CLEAN_UP(status, brim_free(pool_of(copy), copy->pointer,
                                   stream ? stream : supplier->buffers->retiring));
    return status;
}

void copy_unlink(buffer_copy *copy) {
    buffer_copy **link = &copy->buffer->copies;
    while (*link != copy)
        link = &(*link)->next;
    *link = copy->next;
}

brim_status copy_drop(buffer_copy *copy, bool evicted) {
    copy_unlink(copy);
    buffers_lock();
    ring_remove(copy);
    buffers_unlock();
    fork_snapshot_release(copy);
    brim_status status = give_back(copy, evicted);
    if (copy->supplier && !device_is_gpu(copy->site->device))
        uncount(copy->site, copy->buffer->bytes);
    CLEAN_UP(status, order_forget(copy));
    free(copy);
    return status;
}

void copy_make_sole(buffer_copy *copy) {
    copy->buffer->on_disk = false;
    for (buffer_copy *each = copy->buffer->copies; each; each = each->next) {
        each->current = each == copy;
        ring_place(each, each->current);
    }
}
