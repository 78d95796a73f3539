/* Creating, querying and destroying buffers, and the lock that guards them all. */
#include "base/error.h"
#include "base/memory.h"
#include "base/options.h"
#include "buffer/state.h"
#include "tensor/layout.h"

#include <string.h>

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t changed = PTHREAD_COND_INITIALIZER;
static buffer_record *all_records, *spare_records;

void buffers_lock(void) {
    pthread_mutex_lock(&lock);
}

void buffers_unlock(void) {
    pthread_mutex_unlock(&lock);
}

void buffers_wait(void) {
    pthread_cond_wait(&changed, &lock);
}

void buffers_wake(void) {
    pthread_cond_broadcast(&changed);
}

static void prepare_to_fork(void) {
    buffers_lock();
    for (buffer_record *buffer = all_records; buffer; buffer = buffer->next_made)
        fork_prepare(buffer);
}

static void resume_in_child(void) {
    pthread_cond_init(&changed, NULL);
    buffers_unlock();
}

__attribute__((constructor)) static void watch_forks(void) {
    pthread_atfork(prepare_to_fork, buffers_unlock, resume_in_child);
}

static bool is_live(brim_buffer buffer) {
    return buffer.record && buffer.record->generation == buffer.generation;
}

brim_status buffer_check(brim_buffer buffer) {
    if (!buffer.record)
        return fail(BRIM_ERROR_ARGUMENT, "the buffer is null");
    if (!is_live(buffer))
        return fail(BRIM_ERROR_ARGUMENT,
                    "the buffer is gone: it or its context was destroyed, or its scope ended "
                    "without naming it as an output, as a workspace's does after each cycle");
    return BRIM_OK;
}

bool buffer_exists(brim_buffer buffer) {
    buffers_lock();
    bool live = is_live(buffer);
    buffers_unlock();
    return live;
}

void buffer_claim(buffer_record *buffer) {
    buffers_lock();
    while (buffer->claimed)
        buffers_wait();
    buffer->claimed = true;
    buffers_unlock();
}

void buffer_unclaim(buffer_record *buffer) {
    buffers_lock();
    buffer->claimed = false;
    buffers_wake();
    buffers_unlock();
}

brim_status buffers_lock_at_rest(brim_buffer buffer) {
    buffers_lock();
    while (is_live(buffer) && buffer.record->claimed)
        buffers_wait();
    brim_status status = buffer_check(buffer);
    if (status != BRIM_OK)
        buffers_unlock();
    return status;
}

static void enlist(buffer_record *buffer, buffer_site *host) {
    buffer->host = host;
    buffer->link = &host->buffers;
    buffer->next = host->buffers;
    if (buffer->next)
        buffer->next->link = &buffer->next;
    host->buffers = buffer;
}

static void delist(buffer_record *buffer) {
    *buffer->link = buffer->next;
    if (buffer->next)
        buffer->next->link = buffer->link;
}

static brim_status check_new(device_set *devices, const void *memory, size_t bytes,
                             const brim_buffer *buffer) {
    if (!buffer)
        return fail(BRIM_ERROR_ARGUMENT, "the place for the buffer is null");
    if (bytes > (size_t)LAYOUT_MAX_SPAN)
        return fail(BRIM_ERROR_TOO_LARGE,
                    "a buffer of %zu bytes was asked for, and the limit is 2^60", bytes);
    brim_device *owner = device_set_cpu(devices);
    if (memory)
        TRY(device_set_locate(devices, memory, &owner));
    if (device_is_gpu(owner))
        return fail(BRIM_ERROR_ARGUMENT, "a buffer can wrap only host memory, but %p is on %s",
                    memory, owner->name);
    return BRIM_OK;
}

brim_status buffer_create(device_set *devices, void *memory, size_t bytes, brim_buffer *buffer) {
    TRY(check_new(devices, memory, bytes, buffer));
    buffer_site *host = device_set_cpu(devices)->buffers;
    buffer_copy *wrapped = memory ? host_calloc(1, sizeof *wrapped) : NULL;
    if (memory && !wrapped)
        return BRIM_ERROR_OUT_OF_MEMORY;
    buffers_lock();
    buffer_record *made = spare_records ? spare_records : host_calloc(1, sizeof *made);
    if (!made) {
        buffers_unlock();
        free(wrapped);
        return BRIM_ERROR_OUT_OF_MEMORY;
    }
    if (made != spare_records) {
        made->next_made = all_records;
        all_records = made;
    }
    spare_records = made->next;
    made->bytes = bytes;
    made->copies = wrapped;
    made->disk_offset = -1;
    made->evicted_from = NULL;
    made->arena_memory = NULL;
    made->is_discardable = made->is_anchored = false;
    made->is_filled = false;
    if (wrapped)
        *wrapped = (buffer_copy){.buffer = made, .site = host, .pointer = memory, .current = true};
    enlist(made, host);
    *buffer = (brim_buffer){made, made->generation};
    buffers_unlock();
    return BRIM_OK;
}

/* Drops every copy but `kept`, the disk's too. */
static brim_status drop_others(buffer_record *buffer, const buffer_copy *kept, bool evicted) {
    brim_status status = BRIM_OK;
    for (buffer_copy *copy = buffer->copies, *next; copy; copy = next) {
        next = copy->next;
        if (copy != kept)
            CLEAN_UP(status, copy_drop(copy, evicted));
    }
    spill_forget(buffer);
    return status;
}

/* Destroys a buffer that this thread has claimed. */
static brim_status dismantle(buffer_record *buffer, bool evicted) {
    brim_status status = BRIM_OK;
    buffer_copy *on_host = copy_find(buffer, buffer->host);
    if (on_host && !on_host->supplier && !on_host->is_in_arena) {
        status = transfer_fetch(buffer, buffer->host, &on_host);
        if (status == BRIM_OK)
            status = order_before(on_host, NULL, false);
    }
    CLEAN_UP(status, drop_others(buffer, NULL, evicted));
    buffers_lock();
    delist(buffer);
    buffer->generation++;
    buffer->claimed = false;
    buffer->hold_count = 0;
    loans_update(buffer);
    buffer->next = spare_records;
    spare_records = buffer;
    buffers_wake();
    buffers_unlock();
    return status;
}

brim_status buffer_seize(brim_buffer buffer) {
    buffers_lock();
    brim_status status = hold_seize(buffer);
    buffers_unlock();
    return status;
}

brim_status buffer_end_seizure(brim_status status) {
    buffers_lock();
    hold_end_call();
    buffers_unlock();
    return status;
}

brim_status buffer_destroy(brim_buffer buffer, bool evicted) {
    TRY(buffer_seize(buffer));
    return buffer_end_seizure(dismantle(buffer.record, evicted));
}

brim_status brim_buffer_destroy(brim_buffer buffer) {
    return buffer.record ? buffer_destroy(buffer, false) : BRIM_OK;
}

brim_status buffers_destroy_all(device_set *devices) {
    buffer_site *host = device_set_cpu(devices)->buffers;
    brim_status status = BRIM_OK;
    while (host->buffers) {
        buffer_record *buffer = host->buffers;
        buffer_claim(buffer);
        CLEAN_UP(status, dismantle(buffer, false));
    }
    return status;
}

static brim_status move_claimed(buffer_record *buffer, buffer_site *host) {
    buffer_copy *old = NULL, *kept = NULL;
    TRY(arena_leave_claimed(buffer));
    buffer->evicted_from = NULL;
    if (buffer->on_disk || copy_home(buffer)) {
        TRY(transfer_fetch(buffer, buffer->host, &old));
        TRY(order_before(old, NULL, false));
        TRY(order_before(old, NULL, true));
        kept = old;
    }
    if (old && old->supplier) {
        TRY(copy_provide(buffer, host, &kept));
        memcpy(kept->pointer, old->pointer, buffer->bytes);
        kept->current = true;
    }
    brim_status status = drop_others(buffer, kept, false);
    if (kept)
        CLEAN_UP(status, order_forget(kept));
    buffers_lock();
    if (kept)
        kept->site = host;
    delist(buffer);
    enlist(buffer, host);
    buffers_unlock();
    return status;
}

brim_status buffer_move(brim_buffer buffer, device_set *devices) {
    TRY(buffer_seize(buffer));
    buffer_site *host = device_set_cpu(devices)->buffers;
    brim_status status = buffer.record->host == host ? BRIM_OK : move_claimed(buffer.record, host);
    buffer_unclaim(buffer.record);
    return buffer_end_seizure(status);
}

brim_status buffer_devices(brim_buffer buffer, device_set **devices) {
    TRY(buffers_lock_at_rest(buffer));
    *devices = buffer.record->host->device->set;
    buffers_unlock();
    return BRIM_OK;
}

static int by_record(const void *left, const void *right) {
    uintptr_t a = (uintptr_t)((const brim_buffer *)left)->record;
    uintptr_t b = (uintptr_t)((const brim_buffer *)right)->record;
    return (a > b) - (a < b);
}

static brim_status add_bytes(brim_buffer buffer, const brim_device *device, size_t *total,
                             size_t *missing) {
    TRY(buffers_lock_at_rest(buffer));
    const buffer_copy *copy = copy_find(buffer.record, device->buffers);
    *total += buffer.record->bytes;
    *missing += copy && copy->current ? 0 : buffer.record->bytes;
    buffers_unlock();
    return BRIM_OK;
}

brim_status buffers_measure(const brim_buffer_use *uses, int count, const brim_device *device,
                            size_t *total, size_t *missing) {
    *total = *missing = 0;
    brim_buffer *sorted = host_calloc(count, sizeof *sorted);
    if (!sorted)
        return BRIM_ERROR_OUT_OF_MEMORY;
    for (int i = 0; i < count; i++)
        sorted[i] = uses[i].buffer;
    qsort(sorted, count, sizeof *sorted, by_record);
    brim_status status = BRIM_OK;
    for (int i = 0; i < count && status == BRIM_OK; i++)
        if (i == 0 || sorted[i].record != sorted[i - 1].record)
            status = add_bytes(sorted[i], device, total, missing);
    free(sorted);
    return status;
}

brim_status buffer_whereabouts(brim_buffer buffer, brim_device **home, brim_device **evicted_from) {
    TRY(buffers_lock_at_rest(buffer));
    const buffer_record *record = buffer.record;
    const buffer_copy *copy = copy_home(record);
    *home = copy ? copy->site->device : NULL;
    *evicted_from = record->evicted_from;
    buffers_unlock();
    return BRIM_OK;
}

brim_status brim_buffer_demote(brim_buffer buffer) {
    TRY(buffers_lock_at_rest(buffer));
    for (buffer_copy *copy = buffer.record->copies; copy; copy = copy->next)
        ring_place(copy, false);
    buffers_unlock();
    return BRIM_OK;
}

brim_status brim_buffer_query(brim_buffer buffer, brim_buffer_state *state) {
    TRY(buffers_lock_at_rest(buffer));
    const buffer_record *record = buffer.record;
    const buffer_copy *home = copy_home(record);
    brim_buffer_state found = {.bytes = record->bytes,
                               .device = home ? home->site->device : NULL,
                               .current_on_disk = record->on_disk,
                               .holders = record->hold_count};
    for (const buffer_copy *copy = record->copies; copy; copy = copy->next) {
        int ordinal = copy->site->device->ordinal;
        if (copy->site == record->host)
            found.current_on_host = copy->current;
        else if (ordinal < 64)
            found.current_gpus |= (uint64_t)copy->current << ordinal;
    }
    buffers_unlock();
    return options_write(state, &found, sizeof found, "brim_buffer_state");
}
