#include "pool/inspect/record.h"

#include "base/error.h"
#include "base/memory.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>
#include <time.h>

#define MOST_EVENTS ((size_t)1 << 32)

static void append(brim_pool *pool, pool_event event) {
    pool_recording *recording = pool->recording;
    if (recording->count == recording->capacity)
        return;
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    event.time_us = (uint64_t)now.tv_sec * 1000000 + (uint64_t)now.tv_nsec / 1000;
    recording->events[recording->count++] = event;
}

void record_block(brim_pool *pool, pool_action action, const pool_block *block) {
    size_t left = block->requested;
    for (const pool_block *piece = block; piece; piece = piece->next_piece) {
        size_t size = min_size(piece->size, left);
        left -= size;
        append(pool, (pool_event){action, piece == block, piece->address, size, block->requested,
                                  block->stream_id, block->serial, 0});
    }
}

void record_range(brim_pool *pool, pool_action action, uintptr_t address, size_t size) {
    append(pool, (pool_event){.action = action, .address = address, .size = size});
}

void record_discard(brim_pool *pool) {
    free(pool->recording);
    pool->recording = NULL;
}

static brim_status restart(brim_pool *pool, size_t events) {
    pool_recording *recording = NULL;
    if (events && !(recording = host_calloc(1, sizeof *recording + events * sizeof(pool_event))))
        return BRIM_ERROR_OUT_OF_MEMORY;
    record_discard(pool);
    if (!recording)
        return BRIM_OK;
    recording->capacity = events;
    pool->recording = recording;
    for (size_t chain = 0; chain < (size_t)1 << pool->live_bits; chain++)
        for (const pool_block *block = pool->live[chain]; block; block = block->next)
            record_block(pool, ACTION_ALLOC, block);
    for (const pool_block *block = pool->deferred; block; block = block->next) {
        record_block(pool, ACTION_ALLOC, block);
        record_block(pool, ACTION_FREE_REQUESTED, block);
    }
    return BRIM_OK;
}

brim_status brim_pool_record(brim_pool *pool, size_t events) {
    if (events > MOST_EVENTS)
        return fail(BRIM_ERROR_TOO_LARGE,
                    "a recording of %zu events was asked for; the most is %zu", events,
                    MOST_EVENTS);
    TRY(pool_lock(pool));
    brim_status status = restart(pool, events);
    pool_unlock(pool);
    return status;
}

static brim_status write_file(const char *path, const char *bytes, size_t size) {
    FILE *file = fopen(path, "wbe");
    int error = file && fwrite(bytes, 1, size, file) == size ? 0 : errno;
    if (file && fclose(file) != 0 && !error)
        error = errno;
    return error ? fail(BRIM_ERROR_IO, "cannot write %s: %s", path, strerror(error)) : BRIM_OK;
}

brim_status record_export(brim_pool *pool, const char *path,
                          brim_status (*print)(const brim_pool *pool, FILE *out)) {
    if (!path)
        return fail(BRIM_ERROR_ARGUMENT, "the path to write to is null");
    TRY(pool_lock(pool));
    char *bytes = NULL;
    size_t size = 0;
    FILE *out = open_memstream(&bytes, &size);
    brim_status status = out ? print(pool, out) : BRIM_OK;
    pool_unlock(pool);
    bool whole = out && !ferror(out);
    if (out && fclose(out) != 0)
        whole = false;
    if (status == BRIM_OK)
        status = whole ? write_file(path, bytes, size)
                       : fail(BRIM_ERROR_OUT_OF_MEMORY, "the host has no memory to make %s", path);
    free(bytes);
    return status;
}

static brim_status print_trace(const brim_pool *pool, FILE *out) {
    const pool_recording *recording = pool->recording;
    if (!recording)
        return fail(BRIM_ERROR_ARGUMENT,
                    "the pool of %s%s has no recording; start one with brim_pool_record()",
                    POOL_NAME(pool));
    for (size_t i = 0; i < recording->count; i++) {
        const pool_event *event = &recording->events[i];
        if (event->first_piece && event->action == ACTION_ALLOC)
            fprintf(out, "a %" PRIu64 " %zu\n", event->serial, event->requested);
        else if (event->first_piece && event->action == ACTION_FREE_REQUESTED)
            fprintf(out, "f %" PRIu64 "\n", event->serial);
    }
    if (recording->count == recording->capacity)
        fprintf(out, "# the recording was full after %zu events\n", recording->capacity);
    return BRIM_OK;
}

brim_status brim_pool_write_trace(brim_pool *pool, const char *path) {
    return record_export(pool, path, print_trace);
}
