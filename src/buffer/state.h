/* A buffer is a set of *copies*, at most one on each device, some of which are *current*. A *site*
 * is what buffers keep on one device. A thread *holds* a buffer from acquiring it until releasing
 * it.
 *
 * One lock guards the bookkeeping of all buffers, and is never held across a call to a driver, a
 * pool or a disk, but by a fork. Such work is done by the one thread that has *claimed* the buffer.
 * A buffer's copies belong to that thread, and may be read under the lock while nobody has a claim.
 * Eviction skips claimed buffers, so it never waits for one. */
#ifndef BRIM_BUFFER_STATE_H
#define BRIM_BUFFER_STATE_H

#include "buffer/buffer.h"

#include <pthread.h>

typedef struct brim_buffer_record buffer_record;
typedef struct buffer_site buffer_site;

/* The last read, or the write, that one stream has queued on a copy. */
typedef struct copy_use {
    struct copy_use *next;
    brim_device *device;
    uint64_t stream_id;
    CUevent event; /* NULL until it is first recorded */
    /* For a copy in an arena, one entry has the arena's stream. Its event is recorded only when
     * another stream or the host has to wait for it. */
    brim_stream *lazy_stream;
    bool is_unrecorded;
    bool writes;
    bool pending; /* if not, the entry may be reused */
} copy_use;

typedef struct buffer_copy {
    struct buffer_copy *next;
    struct buffer_copy *colder, *warmer; /* in the site's LRU ring, or NULL; under the lock */
    buffer_record *buffer;
    buffer_site *site;
    brim_device
        *supplier; /* whose pool gave the memory; NULL for the caller's own, or an arena's */
    bool is_in_arena;
    brim_stream *arena_stream; /* if that is on a GPU */
    void *pointer;
    copy_use *uses;
    struct fork_snapshot *snapshot; /* if it is pinned, and unchanged since a fork; else NULL */
    bool current;
} buffer_copy;

typedef struct buffer_hold {
    pthread_t thread;
    buffer_site *site;
    bool writes;
    const void *lent;  /* the pointer, if the program has it; see loans.c */
    const void *ender; /* identifies the call that is about to end it, or is NULL */
} buffer_hold;

/* Records are reused and never freed, so that a stale handle can be told by its generation. */
struct brim_buffer_record {
    uint64_t generation;
    buffer_record *next, **link; /* among the context's buffers, or the spare records */
    buffer_record *next_made;    /* among all records */
    buffer_site *host;
    size_t bytes;
    buffer_copy *copies;
    int64_t disk_offset; /* -1 until it is first spilled */
    bool on_disk;        /* current there. With no current copy at all, the buffer is zeros */
    bool claimed;
    bool is_being_evicted;
    bool is_discardable, is_anchored; /* see buffer_create_discardable() */
    atomic_bool is_filled;
    brim_device *evicted_from; /* the GPU that last evicted it, or NULL */
    void *arena_memory;        /* reserved for its copy on the device of `arena_stream`, or NULL */
    brim_stream *arena_stream;
    buffer_record *next_on_loan, **loan_link;
    buffer_hold *holds;
    int hold_count, hold_capacity;
    int gathered; /* accesses that one call asks for, while that call has the lock */
};

/* The buffers' part of one device. */
struct buffer_site {
    brim_device *device;
    buffer_copy ring; /* ring.warmer is the first to be evicted */

    /* GPUs only. Uploads, downloads and frees have a stream each, so that copies overlap each other
     * and kernels, and neither waits for a destroyed buffer's last uses. */
    pthread_mutex_t start_lock;
    atomic_bool started;
    brim_stream *inbound, *outbound, *retiring;
    size_t headroom; /* under the lock: bytes to leave free; see evict_for_upload() */
    struct constant_cache *constants;

    /* The host only, under the lock. */
    buffer_record *buffers;
    size_t bytes, limit;
    struct spill_file *spill;
};

/* registry.c */
void buffers_lock(void);
void buffers_unlock(void);
void buffers_wait(void); /* for a change, with the lock held */
void buffers_wake(void);
brim_status buffer_check(brim_buffer buffer); /* with the lock held */
/* If this succeeds, the lock is held and nobody has a claim. */
brim_status buffers_lock_at_rest(brim_buffer buffer);
/* As hold_seize() and hold_end_call(), without the lock. The second returns `status`. */
brim_status buffer_seize(brim_buffer buffer);
brim_status buffer_end_seizure(brim_status status);
/* For a buffer that this thread holds, and without the lock. */
void buffer_claim(buffer_record *buffer);
void buffer_unclaim(buffer_record *buffer);
/* With `evicted`, the next upload may reuse its memory, as in copy_drop(). */
brim_status buffer_destroy(brim_buffer buffer, bool evicted);

/* site.c */
brim_status site_start(buffer_site *site);
/* With the lock held. */
void ring_remove(buffer_copy *copy);
void ring_place(buffer_copy *copy, bool warm);

/* order.c. A null stream is the host. */
bool order_is_settled(const buffer_copy *copy, const brim_stream *stream, bool writes);
/* Makes the stream wait for the uses that conflict with its own. */
brim_status order_before(buffer_copy *copy, brim_stream *stream, bool writes);
/* Notes a use that has been queued after order_before(). */
brim_status order_after(buffer_copy *copy, brim_stream *stream, bool writes);
/* For a new copy in an arena, whose memory is safe to use only in its stream's order. */
brim_status order_start_in_arena(buffer_copy *copy);
brim_status order_forget(buffer_copy *copy);

/* copy.c. The buffers are claimed. */
buffer_copy *copy_find(const buffer_record *buffer, const buffer_site *site);
/* A current copy, preferably on `site`, then on the host, then on a GPU that works; or NULL. */
buffer_copy *copy_best(const buffer_record *buffer, const buffer_site *site);
/* The copy on the buffer's home: a current one on a working GPU, or else as copy_best(). */
buffer_copy *copy_home(const buffer_record *buffer);
/* Whether its memory is from a GPU that the parent of this forked process had started. */
bool copy_is_inherited(const buffer_copy *copy);
/* Whether this copy can be dropped without losing the buffer's contents. */
bool copy_is_spare(const buffer_copy *copy);
brim_status copy_provide(buffer_record *buffer, buffer_site *site, buffer_copy **copy);
/* Takes a copy off its buffer's list. */
void copy_unlink(buffer_copy *copy);
/* Frees a copy in stream order. With `evicted`, that is the order of the next upload. */
brim_status copy_drop(buffer_copy *copy, bool evicted);
/* With the lock held: the copy has been written, and all others are stale. */
void copy_make_sole(buffer_copy *copy);

/* transfer.c. The buffers are claimed. */
brim_status transfer_fetch(buffer_record *buffer, buffer_site *site, buffer_copy **copy);
brim_status transfer_copy(buffer_copy *to, buffer_copy *from);

/* arena.c. The buffer is claimed. */
brim_status arena_leave_claimed(buffer_record *buffer);

/* fork.c */
/* With the lock held, before a fork. It may wait for a download. */
void fork_prepare(buffer_record *buffer);
/* Before a copy is written or freed. */
void fork_snapshot_release(buffer_copy *copy);
/* Gives an inherited copy on the host memory of its own. The buffer is claimed. */
brim_status fork_adopt(buffer_copy *copy);

/* loans.c. With the lock held, after a buffer's holds have changed. */
void loans_update(buffer_record *buffer);

/* evict.c */
brim_status evict_for_pool(void *site, size_t bytes, brim_stream *stream, size_t *freed);
brim_status evict_for_upload(buffer_site *site, size_t bytes);
/* Counts `bytes` more against the host's limit, after evicting what it can to stay under it. With
 * `must_succeed`, a disk that refuses the evicted bytes only leaves the host over its limit. */
brim_status evict_for_host(buffer_site *host, size_t bytes, bool must_succeed);

/* spill.c. The buffers are claimed. */
brim_status spill_write(const buffer_copy *copy);
brim_status spill_read(buffer_copy *copy);
void spill_forget(buffer_record *buffer);
void spill_close(struct spill_file *file);

/* hold.c */
typedef struct hold_job {
    brim_buffer_use *uses;
    int count;
    brim_stream *stream;
    /* Runs with the buffers held, and sees to their copies itself. */
    brim_status (*work)(void *data);
    void *data;
} hold_job;
brim_status holds_around(const hold_job *job);
/* With the lock held. Waits until the buffer is neither held nor claimed, and claims it. That
 * begins a call, which hold_end_call() ends. */
brim_status hold_seize(brim_buffer buffer);
void hold_end_call(void);

#endif
