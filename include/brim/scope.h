/* Scopes: units of work that lease a device, own their buffers and end cleanly. One thread at a
 * time may use a scope and those nested in it. A lease binds only the context's other scopes.
 *
 * A scope routes the work of the thread that began it. A contraction, copy or launch of its context
 * that names no stream goes to the stream of that thread's innermost scope, unless it names another
 * device. That stream keeps its order with the default one, as a blocking stream does. */
#ifndef BRIM_SCOPE_H
#define BRIM_SCOPE_H

#include <brim/buffer.h>
#include <brim/statistics.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct brim_scope brim_scope;

typedef struct brim_scope_options {
    size_t size;           /* sizeof(brim_scope_options) */
    brim_context *context; /* not needed with a parent */
    brim_scope *parent;    /* must end after this one */
    /* A name such as "cuda:1" or "cpu". A kind alone, "cuda" or "sim", means the thread's own
     * device of that kind, and so does "auto" for the kind that it stands for. An exclusive scope
     * takes another if that one is leased. By default: the parent's device, else the thread's. */
    const char *device;
    bool exclusive; /* of other scopes, but for those that it is nested in or that nest in it */
    /* Borrowed until the end, which fills it with all that the device did meanwhile, for other
     * threads too. Its size is set by the caller. */
    brim_statistics *statistics;
} brim_scope_options;

/* Waits for the lease, and fails if only a scope that this thread began stands in the way. Nesting
 * cannot make a shared lease exclusive. The scope is the caller's until its end. */
brim_status brim_scope_begin(const brim_scope_options *options, brim_scope **scope);

/* The scope that this thread began last and that is still open, or NULL. */
brim_scope *brim_scope_current(void);

/* The device that was leased, which its context owns. */
brim_device *brim_scope_device(const brim_scope *scope);

/* A stream for the scope's work, which its end waits for. The scopes that a thread begins on one
 * device share it, and one that is nested on its parent's device has the parent's. */
brim_stream *brim_scope_stream(const brim_scope *scope);

/* As brim_buffer_create(), but the end of the scope destroys the buffer. */
brim_status brim_scope_buffer(brim_scope *scope, size_t bytes, brim_buffer *buffer);

/* Names any buffer, whose bytes the end brings to the host unless they have spilled. One of the
 * scope's own then passes to the parent scope, or with none to the caller. A workspace's cycle
 * leaves its outputs on their device, and only moves them out of the workspace. */
brim_status brim_scope_output(brim_scope *scope, brim_buffer buffer);

/* Makes a buffer the caller's at once, and moves it out of any workspace. It belongs to this scope,
 * or to one that this is nested in, and this thread does not hold it. */
brim_status brim_scope_detach(brim_scope *scope, brim_buffer buffer);

/* Does every step whatever fails: waits for the stream, releases what this thread still holds of
 * the scope's buffers and outputs, brings outputs to the host, destroys the other buffers, closes
 * the statistics, returns the lease and frees the scope. Pass the work's status, straight after any
 * failure: that is then returned with its message, and clean-up errors are only attached. For a
 * failure of your own, see brim_fail(). A workspace's cycle does not wait for the stream. It
 * refuses only while a nested scope is open that is not a cycle, or for another thread's cycle, and
 * then does none of this. With a null scope it returns `work`. */
brim_status brim_scope_end(brim_scope *scope, brim_status work);

/* This thread's device of a kind, "cuda" or "sim". Threads get the devices of a kind in turn, and
 * each keeps its own unless that is lost. Any other name is as in brim_device_get(). NULL means the
 * device that the thread has set, else BRIM_DEVICE, else "auto". */
brim_status brim_thread_get_device(brim_context *context, const char *kind, brim_device **device);

/* Makes a device this thread's own of its kind, in every context, and that of its scopes that name
 * none. Open scopes keep theirs. NULL undoes it, and the thread takes a new turn. */
void brim_thread_set_device(brim_device *device);

#ifdef __cplusplus
}
#endif

#endif
