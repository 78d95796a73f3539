/* Scopes: units of work that lease a device, own their buffers and end cleanly. One thread at a
 * time may use a scope and those nested in it. A lease binds only the context's other scopes. */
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
    /* A name such as "cuda:1" or "cpu". A kind alone, "cuda" or "sim", means the next of its
     * devices in turn that can be leased, and so does "auto" for the kind that it stands for.
     * By default: the parent's device, else BRIM_DEVICE, else "auto". */
    const char *device;
    bool exclusive; /* of other scopes, but for those that it is nested in or that nest in it */
    /* Borrowed until the end, which fills it with all that the device did meanwhile, for other
     * threads too. Its size is set by the caller. */
    brim_statistics *statistics;
} brim_scope_options;

/* Waits for the lease, and fails if only a scope that this thread began stands in the way. Nesting
 * cannot make a shared lease exclusive. The scope is the caller's until its end. */
brim_status brim_scope_begin(const brim_scope_options *options, brim_scope **scope);

/* The device that was leased, which its context owns. */
brim_device *brim_scope_device(const brim_scope *scope);

/* A stream for the scope's work, which the scope owns and its end waits for. One that is nested on
 * its parent's device shares the parent's. */
brim_stream *brim_scope_stream(const brim_scope *scope);

/* As brim_buffer_create(), but the end of the scope destroys the buffer. */
brim_status brim_scope_buffer(brim_scope *scope, size_t bytes, brim_buffer *buffer);

/* Names any buffer, whose bytes the end brings to the host unless they have spilled. One of the
 * scope's own then passes to the parent scope, or with none to the caller. */
brim_status brim_scope_output(brim_scope *scope, brim_buffer buffer);

/* Does every step whatever fails: waits for the stream, releases what this thread still holds of
 * the scope's buffers and outputs, brings outputs to the host, destroys the other buffers, closes
 * the statistics, returns the lease and frees the scope. Pass the work's status, straight after any
 * failure: that is then returned with its message, and clean-up errors are only attached. It
 * refuses only while a nested scope is open, and then does none of this. With a null scope it
 * returns `work`. */
brim_status brim_scope_end(brim_scope *scope, brim_status work);

#ifdef __cplusplus
}
#endif

#endif
