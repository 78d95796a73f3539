/* Workspaces: memory that a loop takes once, and reuses in each of its cycles.
 *
 * A cycle is a scope. While it is open, the buffers that its thread makes in its context belong to
 * it. Their memory on its device, and the temporaries of the runs on its stream, come from the
 * workspace. Its end destroys those buffers in stream order, and does not wait for the device. */
#ifndef BRIM_WORKSPACE_H
#define BRIM_WORKSPACE_H

#include <brim/scope.h>

#ifdef __cplusplus
extern "C" {
#endif

/* One thread at a time may use it. */
typedef struct brim_workspace brim_workspace;

/* It takes no memory until its first cycle, and then `bytes` of the device's pool, which may be 0.
 * What a cycle needs beyond that comes from the pool, and the workspace grows for the next one, if
 * that leaves as much again free. Between cycles, a pool that runs short takes the memory back.
 * A null device is that of the thread's innermost scope, or else brim_thread_get_device()'s. */
brim_status brim_workspace_create(brim_device *device, size_t bytes, brim_workspace **workspace);

/* Waits for the last cycle, unless that was in a scope, and returns any fault that it met. It is
 * refused while a cycle is open, and else it is gone even when this fails. NULL does nothing. */
brim_status brim_workspace_destroy(brim_workspace *workspace);

/* Begins a cycle, which this thread must end with brim_scope_end(). It is nested in the thread's
 * innermost scope, if that is of its context, and takes a shared lease. If that scope ends first,
 * the cycle passes to the one around it. To keep one of its buffers, see brim_scope_output() and
 * brim_scope_detach(). */
brim_status brim_workspace_begin(brim_workspace *workspace, brim_scope **cycle);

/* Between these two, the thread is outside its innermost cycle: the buffers that it makes are the
 * caller's, and no memory comes from a workspace but that of a cycle begun meanwhile. Work still
 * goes to the cycle's stream. The pairs nest, and do nothing where no cycle is open. */
void brim_workspace_suspend(void);
void brim_workspace_resume(void);

typedef struct brim_workspace_statistics {
    size_t size;        /* set by the caller to sizeof(brim_workspace_statistics) */
    size_t capacity;    /* the bytes that it holds now */
    size_t needed;      /* the most that a cycle has needed */
    uint64_t cycles;    /* that have ended */
    uint64_t overflows; /* buffers and temporaries that did not fit, and were left to the pool */
} brim_workspace_statistics;

brim_status brim_workspace_query(brim_workspace *workspace, brim_workspace_statistics *statistics);

#ifdef __cplusplus
}
#endif

#endif
