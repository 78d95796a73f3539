/* Moves one staged operand during a run: its copies, and the ring that its chunks go through.
 */
#ifndef BRIM_STAGING_CHANNEL_H
#define BRIM_STAGING_CHANNEL_H

#include "staging/transfer.h"

enum { RING_BUFFERS = 2 };

/* The caller fills the first four fields, and zeroes the rest. */
typedef struct channel {
    brim_stream *copy_stream; /* a GPU's, which makes the copies */
    brim_stream *home_stream; /* which packs */
    size_t buffer_bytes;      /* of the largest chunk */
    bool pinned;

    char *ring;
    brim_event *copied[RING_BUFFERS]; /* the last copy into or out of each buffer */
    int64_t turn;                     /* counts the chunks that have been queued */
    struct {
        const transfer *way; /* NULL if no download is under way */
        char *home;
        const char *slot;
        int64_t queued, unpacked; /* chunks */
    } download;
} channel;

/* Whether all that an operand reaches is in one allocation that `gpu` has pinned. */
brim_status range_is_pinned(brim_device *gpu, const void *lowest, size_t bytes, bool *pinned);

/* Takes what tiles of this shape will need, so that their transfers allocate no device memory. */
brim_status channel_reserve(channel *self, const transfer *way);

/* Returns when the copies are queued on the copy stream. */
brim_status channel_upload(channel *self, const transfer *way, char *slot, char *home);

/* The slot's contents must be ready for the copy stream, and no other download under way. */
brim_status channel_start_download(channel *self, const transfer *way, char *home,
                                   const char *slot);

/* Whether a download has chunks in the ring, and the call that unpacks the oldest to its home. */
bool channel_has_chunk_to_unpack(const channel *self);
brim_status channel_unpack_chunk(channel *self);

/* Returns when any download has reached its home. */
brim_status channel_finish_download(channel *self);

/* Waits for the copy stream, and releases everything. Accepts one that is all zeros. */
brim_status channel_close(channel *self);

/* Records an event, making it first if need be. */
brim_status mark_stream(brim_event **event, brim_stream *stream);

#endif
