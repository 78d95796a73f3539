/* A context owns devices, with their pools and caches. */
#ifndef BRIM_CONTEXT_H
#define BRIM_CONTEXT_H

#include <brim/status.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Wherever a context is taken, NULL means the process-wide one, which is made on first use and
 * never destroyed. Most programs need no other. */
typedef struct brim_context brim_context;

/* Starts no device and no thread. */
brim_status brim_context_create(brim_context **context);

/* Waits for the context's devices, destroys its buffers and frees all of its pools' memory. Its
 * scopes, workspaces, plans, kernels, streams, events and graphs may be ended or destroyed
 * afterwards, in any order, but any other use of them is an error. The context is gone even when
 * this fails. NULL does nothing. */
brim_status brim_context_destroy(brim_context *context);

#ifdef __cplusplus
}
#endif

#endif
