/* Runs queued work as late as can be. Where the order is free, the seed picks it. */
#include "driver/streams/queue.h"

#include "driver/device.h"
#include "driver/memory/blocks.h"

#include <stdalign.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_STEPS_IN_A_POLL = 3 };

typedef struct queued_work {
    work piece;
    struct queued_work *next;
    uint64_t serial; /* among all queues */
    block_map *blocks;
    alignas(max_align_t) unsigned char arguments[];
} queued_work;

static queue *busy_queues;
static uint64_t last_id, last_serial;

queue *queue_create(device *gpu, bool blocking) {
    queue *line = malloc(sizeof *line);
    if (line)
        *line = (queue){.id = ++last_id, .gpu = gpu, .blocking = blocking};
    return line;
}

void queue_abandon(queue *line) {
    line->abandoned = true;
    if (!line->first)
        free(line);
}

/* The queue that has yet to reach the mark, if any. */
static queue *queue_short_of(mark target) {
    for (queue *line = busy_queues; line; line = line->next_busy)
        if (line->id == target.queue_id)
            return line->finished < target.count ? line : NULL;
    return NULL;
}

CUresult queue_push(queue *line, const work *piece) {
    queued_work *queued = malloc(sizeof *queued + piece->argument_bytes);
    if (!queued)
        return OUT_OF_HOST_MEMORY();
    *queued = (queued_work){.piece = *piece, .serial = ++last_serial, .blocks = blocks_now()};
    if (piece->argument_bytes)
        memcpy(queued->arguments, piece->arguments, piece->argument_bytes);
    if (line->first) {
        line->last->next = queued;
    } else {
        line->first = queued;
        line->next_busy = busy_queues;
        busy_queues = line;
    }
    line->last = queued;
    line->submitted++;
    return CUDA_SUCCESS;
}

CUresult queue_push_wait(queue *line, mark awaited) {
    if (awaited.queue_id == line->id || !queue_short_of(awaited))
        return CUDA_SUCCESS;
    return queue_push(line, &(work){.awaited = awaited});
}

CUresult queue_wait_for_blocking(queue *line) {
    for (const queue *other = busy_queues; other; other = other->next_busy)
        if (other->gpu == line->gpu && other->blocking)
            RETURN_IF_ERROR(queue_push_wait(line, queue_end(other)));
    return CUDA_SUCCESS;
}

static void finish_first(void *argument) {
    queue *line = argument;
    queued_work *done = line->first;
    line->first = done->next;
    line->finished++;
    line->in_callback = false;
    blocks_release(done->blocks);
    free(done);
    if (line->first)
        return;
    queue **link = &busy_queues;
    while (*link != line)
        link = &(*link)->next_busy;
    *link = line->next_busy;
    if (line->abandoned)
        free(line);
}

/* Starts the first work of a busy queue, or of the one that holds it up. False if that one is
 * inside a callback. */
static bool step(queue *line) {
    for (queue *ahead; (ahead = queue_short_of(line->first->piece.awaited));)
        line = ahead;
    if (line->in_callback)
        return false;
    const work *piece = &line->first->piece;
    bool skipped = line->gpu->fault && !piece->despite_fault;
    if (piece->callback.function && !skipped) {
        line->in_callback =
            callback_start(piece->callback.function, piece->callback.data, finish_first, line);
        if (line->in_callback)
            return true;
        device_fault(line->gpu, CUDA_ERROR_LAUNCH_FAILED, "cannot start a thread for a callback");
    }
    if (piece->run && !skipped) {
        blocks_begin_work(line->first->blocks, piece->blocks_at_capture);
        piece->run(line->gpu, line->first->arguments);
        blocks_end_work();
    }
    finish_first(line);
    return true;
}

bool queue_poll(mark target) {
    queue *line = queue_short_of(target);
    if (!line || sim.stalled)
        return !line;
    /* Half of all polls get nowhere; the others get further the more there is to do. */
    uint64_t steps = 0;
    if (random_next(&sim.random) % 2)
        steps = 1 + random_next(&sim.random) %
                        (MOST_STEPS_IN_A_POLL + 2 * (target.count - line->finished));
    for (; steps > 0 && line && step(line); steps--)
        line = queue_short_of(target);
    return !line;
}

void queue_finish(mark target) {
    for (queue *line; (line = queue_short_of(target));)
        if (!step(line))
            callback_wait();
}

/* One of the device's queues that still has work from up to `serial`, or NULL. */
static queue *pick_queue(const device *gpu, uint64_t serial) {
    queue *picked = NULL;
    uint64_t candidates = 0;
    for (queue *line = busy_queues; line; line = line->next_busy)
        if ((!gpu || line->gpu == gpu) && line->first->serial <= serial &&
            random_next(&sim.random) % ++candidates == 0)
            picked = line;
    return picked;
}

void queue_finish_device(const device *gpu) {
    uint64_t serial = last_serial;
    for (queue *line; (line = pick_queue(gpu, serial));) {
        uint64_t run = 1 + random_next(&sim.random) % (line->submitted - line->finished);
        queue_finish((mark){line->id, line->finished + run});
    }
}
