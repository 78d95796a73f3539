/* Buffers: bytes that Brim moves between devices, the host and a disk, and that always read as last
 * written. Every function here is thread-safe, and none may be used on a captured stream. One that
 * reads, writes or moves a buffer waits and fails as brim_buffers_acquire() does. */
#ifndef BRIM_BUFFER_H
#define BRIM_BUFFER_H

#include <brim/stream.h>
#include <brim/tensor.h>
#include <stdbool.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Reads as zeros, and takes no memory until it is used. It goes with its context at the latest.
 * Inside a workspace's cycle, it goes with that. */
brim_status brim_buffer_create(brim_context *context, size_t bytes, brim_buffer *buffer);

/* A buffer whose host copy is the caller's `memory`, which must outlive it. It reads as that
 * memory does now. Touch the memory only while holding the buffer on the host, or once it is
 * destroyed. */
brim_status brim_buffer_wrap(brim_context *context, void *memory, size_t bytes,
                             brim_buffer *buffer);

/* Waits for other threads to release it. Queued work still runs, and wrapped memory is up to date
 * on return. Unless this thread holds it, it is gone even when this fails. {0} does nothing. */
brim_status brim_buffer_destroy(brim_buffer buffer);

/* One buffer of an acquisition. */
typedef struct brim_buffer_use {
    brim_buffer buffer;
    brim_access access;
    void *pointer; /* set by Brim; valid until the release */
} brim_buffer_use;

/* Holds all of the buffers or none, for work queued on `stream` from now on. A null stream means
 * the host, and only then does this wait for the bytes. A buffer has many readers or one writer:
 * the call waits for another thread's release, and fails if the obstacle is this thread's own.
 * The stream is of the buffers' context. A buffer that is named twice is held once.
 * Brim refuses to write through a pointer that is held only for reading. On a pointer that is held
 * on the host, a launch returns when it is done, as does a copy or a fill with a null stream. */
brim_status brim_buffers_acquire(int count, brim_buffer_use *uses, brim_stream *stream);

/* Ends an acquisition once its work is queued, and does not wait for that. Pass the same stream, or
 * another of its device that has been made to wait for the work. Any thread may do it. */
brim_status brim_buffers_release(int count, const brim_buffer_use *uses, brim_stream *stream);

/* The same two for one buffer. */
brim_status brim_buffer_acquire(brim_buffer buffer, brim_access access, brim_stream *stream,
                                void **pointer);
brim_status brim_buffer_release(brim_buffer buffer, brim_stream *stream);

/* Copies a buffer into another of its size and context, straight from where the one lives to where
 * the other does. One that lives nowhere yet gets the bytes on the device of the thread's scope, if
 * it has one. Later uses see the copy in any case; with `wait` it is complete on return. */
brim_status brim_buffer_copy(brim_buffer to, brim_buffer from, bool wait);

/* A new buffer of the same context, as from brim_buffer_create(), with a copy of the bytes. */
brim_status brim_buffer_duplicate(brim_buffer from, brim_buffer *to);

/* Starts to bring the bytes to a device of the context, beside the work that is queued there. */
brim_status brim_buffer_prefetch(brim_buffer buffer, brim_device *device);

/* Says that the buffer is not needed soon, so it is the first to be evicted. */
brim_status brim_buffer_demote(brim_buffer buffer);

/* Hands the buffer to another context, through the host, and waits for its queued work. The handle
 * stays valid. */
brim_status brim_buffer_move(brim_buffer buffer, brim_context *context);

typedef struct brim_buffer_state {
    size_t size; /* set by the caller to sizeof(brim_buffer_state) */
    size_t bytes;
    /* Where it lives: a GPU with a current copy, else the CPU if the host has one, else NULL. */
    brim_device *device;
    uint64_t current_gpus; /* bit N is set if GPU number N has a current copy */
    bool current_on_host, current_on_disk;
    int holders; /* acquisitions that are not yet released */
} brim_buffer_state;

/* A copy counts as current as soon as the work that fills it is queued. */
brim_status brim_buffer_query(brim_buffer buffer, brim_buffer_state *state);

/* Bounds the host memory of a context's buffers. Past it, those that nobody holds go to a nameless
 * file in `directory`. 0 means no limit. The directory is given once; later calls pass NULL.
 * It spills at once what is over the limit, and the limit stands even if that fails. */
brim_status brim_context_set_host_limit(brim_context *context, size_t bytes, const char *directory);

#ifdef __cplusplus
}
#endif

#endif
