/* Acquiring and releasing. A call takes all of its holds in one step or waits with none, so calls
 * cannot deadlock. One that runs out of memory tries again alone, with every other call's buffers
 * free to be evicted. */
#include "base/error.h"
#include "base/memory.h"
#include "buffer/state.h"

/* Under the lock. */
static int calls_in_progress;
static bool one_is_alone;

/* A pool's reclaimer may use buffers from inside a call. */
static _Thread_local int nesting;

/* The other threads' calls never end in a forked child. */
static void resume_in_child(void) {
    calls_in_progress = nesting > 0;
    one_is_alone = false;
}

__attribute__((constructor)) static void watch_forks(void) {
    pthread_atfork(NULL, NULL, resume_in_child);
}

typedef enum call_kind {
    HOLD_ONLY,
    ACQUIRE, /* the holds outlast the call */
    OPERATE
} call_kind;

static brim_stream *on_gpu(brim_stream *stream) {
    return stream && device_is_gpu(stream->device) ? stream : NULL;
}

static buffer_site *site_of(const buffer_record *buffer, const brim_stream *stream) {
    return stream ? stream->device->buffers : buffer->host;
}

static brim_status check_array(const brim_buffer_use *uses, int count) {
    if (count < 0 || (count && !uses))
        return fail(BRIM_ERROR_ARGUMENT, "the count of buffers is %d, and their array is %s", count,
                    uses ? "given" : "null");
    return BRIM_OK;
}

static brim_status check_job(const hold_job *job) {
    TRY(check_array(job->uses, job->count));
    for (int i = 0; i < job->count; i++)
        if (job->uses[i].access < BRIM_READ || job->uses[i].access > BRIM_READ_WRITE)
            return fail(BRIM_ERROR_ARGUMENT, "a buffer's access is %d, which is not a brim_access",
                        (int)job->uses[i].access);
    if (!on_gpu(job->stream))
        return BRIM_OK;
    bool captured;
    TRY(device_usable(job->stream->device));
    TRY(stream_is_captured(job->stream, &captured));
    if (captured)
        return fail(BRIM_ERROR_UNSUPPORTED,
                    "a buffer cannot be used on a stream that is being captured, since it may move "
                    "before the graph runs; use memory from brim_alloc()");
    return BRIM_OK;
}

/* Sets *blocked if the caller must wait. */
static brim_status check_free(brim_buffer handle, bool writes, bool *blocked) {
    TRY(buffer_check(handle));
    const buffer_record *buffer = handle.record;
    *blocked |= buffer->claimed;
    for (int i = 0; i < buffer->hold_count; i++) {
        const buffer_hold *hold = &buffer->holds[i];
        if (!writes && !hold->writes)
            continue;
        if (pthread_equal(hold->thread, pthread_self()))
            return fail(BRIM_ERROR_ARGUMENT,
                        "this thread still holds the buffer for %s on %s; release it first",
                        hold->writes ? "writing" : "reading", hold->site->device->name);
        *blocked = true;
    }
    return BRIM_OK;
}

brim_status buffer_check_writable(brim_buffer buffer) {
    bool blocked = false;
    buffers_lock();
    brim_status status = check_free(buffer, true, &blocked);
    buffers_unlock();
    return status;
}

static bool must_give_way(void) {
    return one_is_alone && !nesting;
}

/* These two bracket, under the lock, whatever keeps copies from being evicted for a while. */
static void begin_call(void) {
    calls_in_progress += nesting++ == 0;
}

void hold_end_call(void) {
    calls_in_progress -= --nesting == 0;
    buffers_wake();
}

brim_status hold_seize(brim_buffer buffer) {
    for (;; buffers_wait()) {
        bool blocked = must_give_way();
        TRY(check_free(buffer, true, &blocked));
        if (!blocked)
            break;
    }
    buffer.record->claimed = true;
    begin_call();
    return BRIM_OK;
}

static brim_status reserve_hold(buffer_record *buffer) {
    if (buffer->hold_count < buffer->hold_capacity)
        return BRIM_OK;
    buffer_hold *larger = host_realloc(buffer->holds, buffer->hold_count + 4, sizeof *larger);
    if (!larger)
        return BRIM_ERROR_OUT_OF_MEMORY;
    buffer->holds = larger;
    buffer->hold_capacity = buffer->hold_count + 4;
    return BRIM_OK;
}

static brim_status wait_for_turn(const hold_job *job) {
    for (;; buffers_wait()) {
        bool blocked = must_give_way();
        for (int i = 0; i < job->count; i++) {
            const brim_buffer_use *use = &job->uses[i];
            TRY(check_free(use->buffer, use->access & BRIM_WRITE, &blocked));
            TRY(reserve_hold(use->buffer.record));
            if (job->stream && job->stream->device->set != use->buffer.record->host->device->set)
                return fail(BRIM_ERROR_ARGUMENT,
                            "the buffer belongs to another context than %s does; see "
                            "brim_buffer_move()",
                            job->stream->device->name);
        }
        if (!blocked)
            return BRIM_OK;
    }
}

/* With the lock held. A buffer that is named twice gets one hold. Returns whether every buffer is
 * ready as it is, and its pointer set. */
static bool take_holds(const hold_job *job) {
    bool ready = true;
    for (int i = 0; i < job->count; i++)
        job->uses[i].buffer.record->gathered |= (int)job->uses[i].access;
    for (int i = 0; i < job->count; i++) {
        brim_buffer_use *use = &job->uses[i];
        buffer_record *buffer = use->buffer.record;
        buffer_site *site = site_of(buffer, job->stream);
        if (buffer->gathered)
            buffer->holds[buffer->hold_count++] =
                (buffer_hold){pthread_self(), site, buffer->gathered & BRIM_WRITE, NULL, NULL};
        buffer->gathered = 0;
        const buffer_copy *copy = copy_find(buffer, site);
        bool resident = copy && copy->current && !copy_is_inherited(copy) &&
                        order_is_settled(copy, on_gpu(job->stream), use->access & BRIM_WRITE);
        use->pointer = resident ? copy->pointer : NULL;
        ready &= resident;
    }
    return ready;
}

static brim_status prepare_claimed(brim_buffer_use *use, brim_stream *stream) {
    buffer_record *buffer = use->buffer.record;
    buffer_copy *copy;
    if (use->access & BRIM_READ) {
        TRY(transfer_fetch(buffer, site_of(buffer, stream), &copy));
        TRY(order_before(copy, on_gpu(stream), false));
    } else {
        TRY(copy_provide(buffer, site_of(buffer, stream), &copy));
    }
    if (use->access & BRIM_WRITE)
        TRY(order_before(copy, on_gpu(stream), true));
    use->pointer = copy->pointer;
    return BRIM_OK;
}

static brim_status prepare(const hold_job *job) {
    brim_status status = BRIM_OK;
    for (int i = 0; i < job->count && status == BRIM_OK; i++) {
        brim_buffer_use *use = &job->uses[i];
        if (use->pointer)
            continue;
        buffer_claim(use->buffer.record);
        status = prepare_claimed(use, job->stream);
        buffer_unclaim(use->buffer.record);
    }
    return status;
}

/* The index of a hold on `site` with that ender, this thread's own if it has one; or -1. */
static int find_hold(const buffer_record *buffer, const buffer_site *site, const void *ender) {
    int found = -1;
    for (int i = 0; i < buffer->hold_count; i++)
        if (buffer->holds[i].site == site && buffer->holds[i].ender == ender &&
            (found < 0 || pthread_equal(buffer->holds[i].thread, pthread_self())))
            found = i;
    return found;
}

typedef enum outcome { UNTOUCHED, FAILED, DONE } outcome;

/* With the lock held, which it lets go of for a while. */
static brim_status end_hold(buffer_record *buffer, buffer_site *site, brim_stream *stream,
                            outcome result, const void *ender) {
    while (buffer->claimed)
        buffers_wait();
    int index = find_hold(buffer, site, ender);
    if (index < 0)
        return fail(BRIM_ERROR_ARGUMENT, "the buffer to release is not held on %s",
                    site->device->name);
    bool writes = buffer->holds[index].writes;
    buffer->holds[index] = buffer->holds[--buffer->hold_count];
    loans_update(buffer);
    buffer_copy *copy = result == UNTOUCHED ? NULL : copy_find(buffer, site);
    brim_status status = BRIM_OK;
    if (copy && stream) {
        buffer->claimed = true;
        buffers_unlock();
        status = order_after(copy, stream, writes);
        buffers_lock();
        buffer->claimed = false;
    } else if (copy) {
        status = order_after(copy, NULL, writes);
    }
    if (copy && writes && result == DONE)
        copy_make_sole(copy);
    else if (copy && writes && copy_is_spare(copy))
        copy->current = false;
    else if (copy)
        ring_place(copy, true);
    buffers_wake();
    return status;
}

/* With the lock held. The holds are marked first, so that a buffer named twice loses only one. */
static brim_status end_holds(const brim_buffer_use *uses, int count, brim_stream *stream,
                             outcome result) {
    brim_status status = BRIM_OK;
    for (int i = 0; i < count; i++) {
        buffer_record *buffer = uses[i].buffer.record;
        const buffer_site *site = site_of(buffer, stream);
        int index = find_hold(buffer, site, NULL);
        if (index >= 0 && find_hold(buffer, site, &status) < 0)
            buffer->holds[index].ender = &status;
    }
    for (int i = 0; i < count; i++) {
        buffer_record *buffer = uses[i].buffer.record;
        buffer_site *site = site_of(buffer, stream);
        if (find_hold(buffer, site, &status) >= 0)
            CLEAN_UP(status, end_hold(buffer, site, on_gpu(stream), result, &status));
    }
    return status;
}

/* With the lock held. A caller who gets a pointer for writing is trusted to write, so the other
 * copies are stale from then on. */
static void hand_over(const hold_job *job) {
    for (int i = 0; i < job->count; i++) {
        buffer_record *buffer = job->uses[i].buffer.record;
        int index = find_hold(buffer, site_of(buffer, job->stream), NULL);
        if (index >= 0)
            buffer->holds[index].lent = job->uses[i].pointer;
        loans_update(buffer);
        if (!(job->uses[i].access & BRIM_WRITE))
            continue;
        while (buffer->claimed)
            buffers_wait();
        copy_make_sole(copy_find(buffer, site_of(buffer, job->stream)));
    }
}

/* *crowded says whether another attempt, alone, could do better. */
static brim_status attempt(const hold_job *job, call_kind kind, bool alone, bool *crowded) {
    buffers_lock();
    brim_status status = wait_for_turn(job);
    if (status != BRIM_OK || (take_holds(job) && kind == ACQUIRE)) {
        if (status == BRIM_OK)
            hand_over(job);
        buffers_unlock();
        return status;
    }
    bool outermost = nesting == 0;
    begin_call();
    one_is_alone |= alone;
    while (alone && calls_in_progress > 1)
        buffers_wait();
    buffers_unlock();

    outcome result = UNTOUCHED;
    if (kind != HOLD_ONLY)
        status = prepare(job);
    if (status == BRIM_OK && job->work) {
        status = job->work(job->data);
        if (kind == OPERATE)
            result = status == BRIM_OK ? DONE : FAILED;
    }
    *crowded = outermost && status == BRIM_ERROR_OUT_OF_MEMORY;

    buffers_lock();
    if (status != BRIM_OK || kind != ACQUIRE)
        CLEAN_UP(status, end_holds(job->uses, job->count, job->stream, result));
    else
        hand_over(job);
    one_is_alone &= !alone;
    hold_end_call();
    buffers_unlock();
    return status;
}

static brim_status run(const hold_job *job, call_kind kind) {
    bool crowded = false;
    TRY(check_job(job));
    brim_status status = attempt(job, kind, false, &crowded);
    if (crowded)
        status = attempt(job, kind, true, &crowded);
    if (status == BRIM_OK)
        error_set_status(BRIM_OK);
    return status;
}

brim_status holds_around(const hold_job *job) {
    return run(job, HOLD_ONLY);
}

brim_status buffers_operate(brim_buffer_use *uses, int count, brim_stream *stream,
                            brim_status (*work)(void *data), void *data) {
    return run(&(hold_job){uses, count, stream, work, data}, OPERATE);
}

brim_status buffers_operate_once(brim_buffer_use *uses, int count, brim_stream *stream, bool alone,
                                 brim_status (*work)(void *data), void *data, bool *crowded) {
    const hold_job job = {uses, count, stream, work, data};
    TRY(check_job(&job));
    return attempt(&job, OPERATE, alone, crowded);
}

brim_status brim_buffers_acquire(int count, brim_buffer_use *uses, brim_stream *stream) {
    return run(&(hold_job){.uses = uses, .count = count, .stream = stream}, ACQUIRE);
}

brim_status brim_buffer_acquire(brim_buffer buffer, brim_access access, brim_stream *stream,
                                void **pointer) {
    if (!pointer)
        return fail(BRIM_ERROR_ARGUMENT, "the place for the buffer's pointer is null");
    brim_buffer_use use = {.buffer = buffer, .access = access};
    TRY(brim_buffers_acquire(1, &use, stream));
    *pointer = use.pointer;
    return BRIM_OK;
}

static brim_status release_locked(const brim_buffer_use *uses, int count, brim_stream *stream) {
    for (int i = 0; i < count; i++) {
        TRY(buffer_check(uses[i].buffer));
        const buffer_site *site = site_of(uses[i].buffer.record, stream);
        if (find_hold(uses[i].buffer.record, site, NULL) < 0)
            return fail(BRIM_ERROR_ARGUMENT, "the buffer to release is not held on %s",
                        site->device->name);
    }
    return end_holds(uses, count, stream, DONE);
}

brim_status brim_buffers_release(int count, const brim_buffer_use *uses, brim_stream *stream) {
    bool captured;
    TRY(check_array(uses, count));
    if (stream && device_is_inherited(stream->device))
        return device_usable(stream->device);
    brim_status status = stream_is_captured(stream, &captured);
    if (captured)
        return fail(BRIM_ERROR_UNSUPPORTED,
                    "a buffer cannot be released on a stream that is being captured; end the "
                    "capture first");
    buffers_lock();
    while (must_give_way())
        buffers_wait();
    begin_call();
    CLEAN_UP(status, release_locked(uses, count, stream));
    hold_end_call();
    buffers_unlock();
    return status;
}

brim_status brim_buffer_release(brim_buffer buffer, brim_stream *stream) {
    return brim_buffers_release(1, &(brim_buffer_use){.buffer = buffer}, stream);
}

/* With the lock held. */
static buffer_site *site_held_here(brim_buffer handle) {
    const buffer_record *buffer = handle.record;
    for (int i = 0; buffer->generation == handle.generation && i < buffer->hold_count; i++)
        if (pthread_equal(buffer->holds[i].thread, pthread_self()) && !buffer->holds[i].ender)
            return buffer->holds[i].site;
    return NULL;
}

brim_status buffer_abandon(brim_buffer buffer) {
    brim_status status = BRIM_OK;
    buffers_lock();
    for (buffer_site *site; (site = site_held_here(buffer)) != NULL;) {
        buffers_unlock();
        CLEAN_UP(status, brim_device_synchronize(site->device));
        buffers_lock();
        CLEAN_UP(status, end_hold(buffer.record, site, NULL, DONE, NULL));
    }
    buffers_unlock();
    return status;
}
