/* An *arena* is one block of a pool, which a workspace divides among the needs of a cycle.
 *
 * Buffers take from its start, by moving a pointer, and all go back at the cycle's end. *Scratch*,
 * which a contraction takes and returns while it runs, comes from its end. All of it is safe to use
 * in the order of the cycle's stream. The arena counts what does not fit too, to learn its size. */
#ifndef BRIM_POOL_ARENA_H
#define BRIM_POOL_ARENA_H

#include "device/device.h"

/* A run that holds more blocks of scratch than this takes the rest from the pool. */
enum { ARENA_MOST_SCRATCH = 64 };

typedef struct arena {
    brim_stream *stream;
    char *block; /* may be NULL */
    size_t capacity;

    /* Of the present cycle. */
    size_t taken;  /* by the buffers that fitted */
    size_t wanted; /* by all buffers */
    size_t needed; /* the capacity with which everything would have fitted */
    int scratch_count;
    struct scratch_block {
        size_t start, end; /* counted back from the arena's end, and rising */
        void *pointer;     /* in the arena, or from the pool if it did not fit */
    } scratch[ARENA_MOST_SCRATCH];

    uint64_t overflows; /* requests that did not fit, in all cycles */
} arena;

void arena_begin_cycle(arena *self, brim_stream *stream);

/* Memory for a buffer, or NULL if it does not fit. */
void *arena_take(arena *self, size_t bytes);

/* Until it is called with NULL, this thread's scratch on the arena's stream comes from there,
 * during a capture too. The block must then outlive the graph. */
void scratch_take_from(arena *lent);

/* As brim_alloc() and brim_free() on the stream's device, for memory that a run returns before it
 * ends. It comes from the thread's arena, if the stream is that of its cycle. */
brim_status scratch_alloc(brim_stream *stream, size_t bytes, void **pointer);
brim_status scratch_free(brim_stream *stream, void *pointer);

#endif
