/* Moving tiles between an operand's home and their dense slots on the device that computes.
 *
 * A tile of long rows in pinned memory is copied where it lies. Any other is cut into chunks, which
 * its home packs into a ring of buffers while the chunk before is on its way. */
#ifndef BRIM_CONTRACT_TILED_TRANSFER_H
#define BRIM_CONTRACT_TILED_TRANSFER_H

#include "contract/planner.h"
#include "contract/tiled/slot_order.h"

/* How tiles of one shape travel. It does not change once prepared. */
typedef struct transfer {
    int element_size;
    int axis_count; /* at least 1; in the slot's order, with strides in bytes at home */
    struct transfer_axis {
        int64_t extent, stride;
    } axes[PROBLEM_MAX_MODES];
    size_t bytes;
    /* A chunk is the whole of the axes before `cut`, and up to `width` indices of that one. */
    int cut;
    int64_t width, chunks;
    size_t index_bytes; /* of one such index */
    planned pack[2];    /* of a full chunk and a short one, if they need a plan */
} transfer;

/* `tile` has the tile's extents and the operand's own strides. Destroy it after a failure too. */
brim_status transfer_plan(brim_device *home, const problem *tile, int operand,
                          const mode_list *order, transfer *out);
brim_status transfer_prepare(transfer *self);
void transfer_destroy(transfer *self);

static inline size_t transfer_chunk_bytes(const transfer *self) {
    return self->index_bytes * (size_t)self->width;
}

enum { RING_BUFFERS = 2 };

/* One operand's traffic during a run. The caller fills the first four fields, and zeroes the rest.
 */
typedef struct channel {
    brim_stream *carrier;     /* a GPU's, which makes the copies */
    brim_stream *home_stream; /* which packs */
    size_t buffer_bytes;      /* of the largest chunk */
    bool pinned;

    char *ring;
    brim_event *copied[RING_BUFFERS]; /* the last copy into or out of each buffer */
    int64_t turn;                     /* counts the chunks that have been queued */
    struct {
        const transfer *route; /* NULL if no download is under way */
        char *home;
        const char *slot;
        int64_t queued, unpacked; /* chunks */
    } download;
} channel;

/* Whether all that an operand reaches is in one allocation that `gpu` has pinned. */
brim_status transfer_is_pinned(brim_device *gpu, const void *lowest, size_t bytes, bool *pinned);

/* Takes what tiles of this shape will need, so that their transfers allocate no device memory. */
brim_status channel_reserve(channel *self, const transfer *route);

/* Returns when the copies are queued on the carrier. */
brim_status channel_upload(channel *self, const transfer *route, char *slot, char *home);

/* The slot's contents must be ready for the carrier, and no other download under way. */
brim_status channel_start_download(channel *self, const transfer *route, char *home,
                                   const char *slot);

/* Whether a download has chunks that wait for the host, and the call that deals with one. */
bool channel_has_chores(const channel *self);
brim_status channel_do_chore(channel *self);

/* Returns when any download has reached its home. */
brim_status channel_finish_download(channel *self);

/* Waits for the carrier, and releases everything. Accepts one that is all zeros. */
brim_status channel_close(channel *self);

/* Records an event, making it first if need be. */
brim_status mark_stream(brim_event **event, brim_stream *stream);

#endif
