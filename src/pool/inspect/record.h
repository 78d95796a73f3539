/* The optional log of what a pool did, and writing it out. */
#ifndef BRIM_POOL_INSPECT_RECORD_H
#define BRIM_POOL_INSPECT_RECORD_H

#include "pool/state.h"

#include <stdio.h>

typedef enum pool_action {
    ACTION_ALLOC,
    ACTION_FREE_REQUESTED,
    ACTION_FREE_COMPLETED,
    ACTION_RESERVE,
    ACTION_RELEASE,
    ACTION_OUT_OF_MEMORY, /* its address is the bytes free on the device */
} pool_action;

/* An allocation behind an alias has an event for each piece, at the piece's own address. */
typedef struct pool_event {
    pool_action action;
    bool first_piece;
    uintptr_t address;
    size_t size;      /* of the piece, without padding */
    size_t requested; /* by the whole allocation */
    uint64_t stream_id, serial, time_us;
} pool_event;

typedef struct pool_recording {
    size_t count, capacity;
    pool_event events[];
} pool_recording;

/* For a pool that has a recording. */
void record_block(brim_pool *pool, pool_action action, const pool_block *block);
void record_range(brim_pool *pool, pool_action action, uintptr_t address, size_t size);

void record_discard(brim_pool *pool);

/* Calls `print` with the pool locked, into memory, and then writes that to a file. */
brim_status record_export(brim_pool *pool, const char *path,
                          brim_status (*print)(const brim_pool *pool, FILE *out));

#endif
