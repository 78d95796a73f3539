/* Queues of work. Nothing runs until a caller waits or asks, and then only what that needs. */
#ifndef BRIM_SIM_DRIVER_STREAMS_QUEUE_H
#define BRIM_SIM_DRIVER_STREAMS_QUEUE_H

#include "driver/call.h"

/* The moment when a queue has run `count` pieces of work. It outlives the queue. */
typedef struct mark {
    uint64_t queue_id, count;
} mark;

typedef struct host_call {
    CUhostFn function;
    void *data;
} host_call;

/* A piece of work does one of three things: waits, calls the host, or runs on the device. */
typedef struct work {
    mark awaited;
    host_call callback;
    void (*run)(device *gpu, const void *arguments);
    const void *arguments; /* copied when the work is queued */
    size_t argument_bytes;
    bool despite_fault;
    struct block_map *blocks_at_capture; /* a graph's, which outlives its launches */
} work;

typedef struct queue {
    uint64_t id, submitted, finished;
    device *gpu;
    bool blocking;  /* orders with the legacy stream */
    bool abandoned; /* is to be freed once it is empty */
    bool in_callback;
    struct queued_work *first, *last;
    struct queue *next_busy;
} queue;

/* NULL if the host is out of memory. */
queue *queue_create(device *gpu, bool blocking);
void queue_abandon(queue *line);

CUresult queue_push(queue *line, const work *piece);
CUresult queue_push_wait(queue *line, mark awaited);

/* Makes `line` wait for what is now in its device's other blocking queues. */
CUresult queue_wait_for_blocking(queue *line);

static inline mark queue_end(const queue *line) {
    return (mark){line->id, line->submitted};
}

/* Whether the mark is reached, after a seeded amount of progress towards it. */
bool queue_poll(mark target);

/* These may give up the lock for a while, so the caller's pointers can go stale. */
void queue_finish(mark target);
/* NULL means every device. */
void queue_finish_device(const device *gpu);

#endif
