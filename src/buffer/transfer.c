/* Moving bytes between copies, each time directly. */
#include "base/error.h"
#include "buffer/state.h"
#include "device/route.h"
#include "timing/timing.h"

#include <string.h>

/* The stream that fills a copy, or NULL for one on the host. */
static brim_stream *filling_stream(const buffer_copy *to) {
    return to->arena_stream ? to->arena_stream : to->site->inbound;
}

brim_status transfer_copy(buffer_copy *to, buffer_copy *from) {
    size_t bytes = to->buffer->bytes;
    bool to_gpu = device_is_gpu(to->site->device);
    buffer_site *stream_owner = to_gpu ? to->site : from->site;
    brim_stream *stream = to_gpu ? filling_stream(to) : stream_owner->outbound;
    TRY(order_before(from, stream, false));
    TRY(order_before(to, stream, true));
    timing_span *span;
    TRY(timing_begin(stream ? stream : &stream_owner->device->default_stream, &span));
    brim_status status = BRIM_OK;
    if (!stream)
        memmove(to->pointer, from->pointer, bytes);
    else
        status = stream_copy_between(to->pointer, to->site->device, from->pointer,
                                     from->site->device, bytes, stream);
    if (status == BRIM_OK) {
        device_count_copy(to->site->device, from->site->device, bytes);
        status = order_after(from, stream, false);
        CLEAN_UP(status, order_after(to, stream, true));
    }
    return TIMING_END(span, status, "copy from %s to %s", from->site->device->name,
                      to->site->device->name);
}

static brim_status transfer_zeros(buffer_copy *to) {
    brim_device *device = to->site->device;
    brim_stream *stream = filling_stream(to);
    TRY(order_before(to, stream, true));
    if (stream) {
        CUcontext previous;
        TRY(device_enter(device, &previous));
        TRY(device_leave(device, previous,
                         DRIVER(device, cuMemsetD8Async, (CUdeviceptr)to->pointer, 0,
                                to->buffer->bytes, stream->handle)));
    } else {
        memset(to->pointer, 0, to->buffer->bytes);
    }
    return order_after(to, stream, true);
}

static brim_status restore(buffer_record *buffer, buffer_copy **copy) {
    TRY(copy_provide(buffer, buffer->host, copy));
    TRY(order_before(*copy, NULL, true));
    TRY(spill_read(*copy));
    (*copy)->current = true;
    return order_after(*copy, NULL, true);
}

/* Gives a current copy that can be sent straight to `site`, or NULL if the buffer is zeros. */
static brim_status transfer_source(buffer_record *buffer, buffer_site *site, buffer_copy **source) {
    *source = copy_best(buffer, site);
    brim_device *device = *source ? (*source)->site->device : NULL;
    if (buffer->on_disk && (!device || device->fatal_error))
        return restore(buffer, source);
    if (!device)
        return BRIM_OK;
    if (!device_is_gpu(device))
        return fork_adopt(*source);
    brim_status status = device_usable(device);
    if (status != BRIM_OK)
        return fail_within(status, "the buffer's bytes were lost with %s", device->name);
    if (device_is_gpu(site->device) && device->platform != site->device->platform)
        return transfer_fetch(buffer, buffer->host, source);
    return BRIM_OK;
}

brim_status transfer_fetch(buffer_record *buffer, buffer_site *site, buffer_copy **copy) {
    TRY(copy_provide(buffer, site, copy));
    buffer_copy *source = *copy;
    if (!source->current)
        TRY(transfer_source(buffer, site, &source));
    if (source != *copy)
        TRY(source ? transfer_copy(*copy, source) : transfer_zeros(*copy));
    (*copy)->current = true;
    return BRIM_OK;
}

typedef struct duplication {
    buffer_record *to, *from;
    bool wait;
} duplication;

/* The destination's home. If it has none yet, the device of the thread's scope, or else the
 * source's home. */
static buffer_site *choose_site(const duplication *job, bool heeds_scope) {
    const buffer_copy *home = copy_home(job->to);
    if (home && !home->site->device->fatal_error)
        return home->site;
    const brim_stream *routed = heeds_scope ? route_stream() : NULL;
    if (routed && routed->device->set == job->to->host->device->set && !routed->device->fatal_error)
        return routed->device->buffers;
    home = copy_home(job->from);
    return home && !home->site->device->fatal_error ? home->site : job->to->host;
}

static brim_status duplicate_claimed(const duplication *job) {
    buffer_copy *to, *from;
    buffer_site *site = choose_site(job, true), *usual = choose_site(job, false);
    brim_status status = copy_provide(job->to, site, &to);
    if (status == BRIM_ERROR_OUT_OF_MEMORY && site != usual)
        status = copy_provide(job->to, site = usual, &to);
    TRY(status);
    TRY(transfer_source(job->from, site, &from));
    TRY(from ? transfer_copy(to, from) : transfer_zeros(to));
    buffers_lock();
    copy_make_sole(to);
    buffers_unlock();
    return job->wait ? order_before(to, NULL, false) : BRIM_OK;
}

static brim_status duplicate_held(void *data) {
    const duplication *job = data;
    if (job->to->host != job->from->host)
        return fail(BRIM_ERROR_ARGUMENT,
                    "the two buffers belong to different contexts; see brim_buffer_move()");
    if (job->to->bytes != job->from->bytes)
        return fail(BRIM_ERROR_SHAPE, "a buffer of %zu bytes cannot be copied into one of %zu",
                    job->from->bytes, job->to->bytes);
    if (job->to == job->from)
        return BRIM_OK;
    /* Two claims cannot deadlock here: nobody else holds the destination, so no thread with a claim
     * waits for it. */
    buffer_claim(job->to);
    buffer_claim(job->from);
    brim_status status = duplicate_claimed(job);
    buffer_unclaim(job->from);
    buffer_unclaim(job->to);
    return status;
}

brim_status brim_buffer_copy(brim_buffer to, brim_buffer from, bool wait) {
    brim_buffer_use uses[] = {{.buffer = to, .access = BRIM_WRITE},
                              {.buffer = from, .access = BRIM_READ}};
    duplication job = {to.record, from.record, wait};
    return holds_around(&(hold_job){uses, 2, NULL, duplicate_held, &job});
}

typedef struct prefetching {
    buffer_record *buffer;
    buffer_site *site;
} prefetching;

static brim_status prefetch_held(void *data) {
    const prefetching *job = data;
    buffer_copy *copy;
    buffer_claim(job->buffer);
    brim_status status = transfer_fetch(job->buffer, job->site, &copy);
    if (status == BRIM_OK) {
        buffers_lock();
        ring_place(copy, true);
        buffers_unlock();
    }
    buffer_unclaim(job->buffer);
    return status;
}

brim_status brim_buffer_prefetch(brim_buffer buffer, brim_device *device) {
    if (!device)
        return fail(BRIM_ERROR_ARGUMENT, "the device to prefetch to is null");
    brim_buffer_use use = {.buffer = buffer, .access = BRIM_READ};
    prefetching job = {buffer.record, device->buffers};
    return holds_around(&(hold_job){&use, 1, &device->default_stream, prefetch_held, &job});
}
