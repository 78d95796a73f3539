/* What the files of scopes share. One lock guards the list of open scopes, which is the record of
 * who leases which device, and of each thread's route. */
#ifndef BRIM_RUNTIME_SCOPES_SCOPE_H
#define BRIM_RUNTIME_SCOPES_SCOPE_H

#include "device/device_set.h"
#include "device/route.h"
#include "pool/arena.h"

#include <brim/workspace.h>
#include <pthread.h>

struct brim_scope {
    brim_scope *next_open, *parent;
    pthread_t thread;  /* that began it */
    work_route *route; /* that thread's, or NULL if it is gone; under the lock */
    brim_device *device;
    bool exclusive;
    bool orphaned; /* by a fork that left its thread behind, so it binds nobody */
    brim_stream *stream;
    struct member *members;
    brim_statistics *report, at_start;
    unsigned errors_at_start;
    uint64_t outer_used_gpus[PLATFORM_COUNT]; /* the route's, which the end puts back */

    /* For a workspace's cycle. */
    brim_workspace *workspace;
    arena *arena;
    int suspensions;
};

/* affinity.c */

/* The devices that a scope may lease: the first `count` of a kind, or else just one. */
typedef struct device_choice {
    brim_device *first;
    int count;
    bool is_auto; /* so those that cannot be used are passed over */
} device_choice;

/* `name` is as in brim_scope_options, and may be NULL. */
brim_status choice_read(device_set *devices, const char *name, device_choice *among);
/* The device that is `distance` after the thread's own. */
brim_status choice_candidate(const device_choice *among, int distance, brim_device **device);
/* Whether the thread has a device of the kind that works, and not just its turn for one. */
bool choice_is_settled(const device_choice *among, const brim_device *own);
void choice_settle_on(const device_choice *among, const brim_device *device);

/* lease.c */

void scopes_lock(void);
void scopes_unlock(void);

/* Waits for a device, and lists the scope as open. */
brim_status lease_take(brim_scope *scope, const device_choice *among);
void lease_return(brim_scope *scope);
/* Cycles do not count: the program did not name their parent, so they pass to the next one out. */
bool scope_has_open_child(const brim_scope *scope);

/* Points a thread's route at its newest open scope that has a stream. */
void route_update(const brim_scope *changed);

/* For a context that is being destroyed: its open scopes route no more work. */
void scopes_forget_context(const device_set *devices);

/* streams.c */

/* This thread's stream on a device, which lives as long as that. */
brim_status scope_stream_get(brim_device *device, brim_stream **stream);
/* NULL if that thread has none there. */
brim_stream *scope_stream_find(const brim_device *device, const work_route *owner);
/* No later scope gets a stream that could not be waited for, as one left in a capture cannot. */
void scope_stream_retire(const brim_stream *stream);
/* With the lock held, for a thread that ends. */
void scope_streams_disown(const work_route *gone);
brim_status scope_streams_detach(brim_device *device);

/* members.c */

/* As brim_buffer_create(). The buffer belongs to the thread's cycle, if it is in one of `devices`.
 */
brim_status buffer_create_in_cycle(device_set *devices, size_t bytes, brim_buffer *buffer);

/* Releases what this thread holds of the scope's buffers, hands its outputs on and destroys the
 * rest. It does every step whatever fails, and keeps a failure that is in `status`. */
brim_status members_settle(brim_scope *scope, brim_status status);

/* scope.c */

/* Begins a scope on a copy of `wanted`, which has the fields that its options give. */
brim_status scope_open(const brim_scope *wanted, const device_choice *among, brim_scope **scope);

/* workspace.c */

/* Gives a leased cycle its arena, and takes it back. */
brim_status workspace_open_cycle(brim_scope *cycle, brim_stream *stream);
void workspace_close_cycle(brim_scope *cycle);

#endif
