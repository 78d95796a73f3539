#include "pool/arena.h"

#include "device/route.h"
#include "pool/state.h"

#include <string.h>

/* Past any device's memory. Sizes stop here, so that their sums cannot overflow. */
static const size_t MOST_BYTES = (size_t)1 << SIZE_BITS;

/* As in the pool, 0 bytes get an address of their own. */
static size_t size_for(size_t bytes) {
    return align_size(min_size(bytes + !bytes, MOST_BYTES), ALIGNMENT);
}

static size_t scratch_extent(const arena *self) {
    return self->scratch_count ? self->scratch[self->scratch_count - 1].end : 0;
}

void arena_begin_cycle(arena *self, brim_stream *stream) {
    self->stream = stream;
    self->taken = self->wanted = self->needed = 0;
    self->scratch_count = 0;
}

void *arena_take(arena *self, size_t bytes) {
    size_t size = size_for(bytes);
    self->wanted = min_size(self->wanted + size, MOST_BYTES);
    self->needed = max_size(self->needed, self->wanted + scratch_extent(self));
    if (self->taken + size + scratch_extent(self) > self->capacity) {
        self->overflows++;
        return NULL;
    }
    self->taken += size;
    return self->block + self->taken - size;
}

static _Thread_local arena *lent_arena;

void scratch_take_from(arena *lent) {
    lent_arena = lent;
}

/* The thread's arena, if its memory may be used on this stream. */
static arena *arena_of(const brim_stream *stream) {
    arena *own = lent_arena ? lent_arena : thread_route.arena;
    bool is_ordered = own && own->stream->device == stream->device && own->stream->id == stream->id;
    return is_ordered ? own : NULL;
}

/* A chain frees each temporary after taking the next, so the first gap that fits is reused. */
static int find_gap(const arena *self, size_t size, size_t *start) {
    int at = 0;
    for (*start = 0; at < self->scratch_count && self->scratch[at].start - *start < size; at++)
        *start = self->scratch[at].end;
    return at;
}

brim_status scratch_alloc(brim_stream *stream, size_t bytes, void **pointer) {
    arena *self = arena_of(stream);
    bool captured = false; /* a graph would keep the address past the cycle */
    if (self && self != lent_arena)
        TRY(stream_is_captured(stream, &captured));
    if (!self || captured || self->scratch_count == ARENA_MOST_SCRATCH)
        return brim_alloc(stream->device->pool, bytes, stream, pointer);
    size_t size = size_for(bytes), start;
    int at = find_gap(self, size, &start);
    if (self->taken + start + size <= self->capacity) {
        *pointer = self->block + self->capacity - start - size;
    } else {
        TRY(brim_alloc(stream->device->pool, bytes, stream, pointer));
        self->overflows++;
    }
    memmove(self->scratch + at + 1, self->scratch + at,
            (size_t)(self->scratch_count++ - at) * sizeof *self->scratch);
    self->scratch[at] = (struct scratch_block){start, start + size, *pointer};
    self->needed = max_size(self->needed, self->wanted + scratch_extent(self));
    return BRIM_OK;
}

brim_status scratch_free(brim_stream *stream, void *pointer) {
    arena *self = arena_of(stream);
    for (int at = 0; self && at < self->scratch_count; at++) {
        if (self->scratch[at].pointer != pointer)
            continue;
        memmove(self->scratch + at, self->scratch + at + 1,
                (size_t)(--self->scratch_count - at) * sizeof *self->scratch);
        if ((uintptr_t)pointer - (uintptr_t)self->block < self->capacity)
            return BRIM_OK;
        break;
    }
    return brim_free(stream->device->pool, pointer, stream);
}
