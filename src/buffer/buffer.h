/* What the layers above need of buffers, beyond <brim/buffer.h>. */
#ifndef BRIM_BUFFER_BUFFER_H
#define BRIM_BUFFER_BUFFER_H

#include "device/device_set.h"
#include "tensor/overlap.h"

#include <brim/buffer.h>

/* Makes and destroys device->buffers. Attaching calls no driver. */
brim_status buffers_attach(brim_device *device);
brim_status buffers_detach(brim_device *device);

/* Before the devices go. No other thread may be using the context. */
brim_status buffers_destroy_all(device_set *devices);

/* As brim_buffer_create(), or with `memory` as brim_buffer_wrap(). */
brim_status buffer_create(device_set *devices, void *memory, size_t bytes, brim_buffer *buffer);
brim_status buffer_move(brim_buffer buffer, device_set *devices);
brim_status buffers_set_host_limit(device_set *devices, size_t bytes, const char *directory);

/* A buffer for one device, whose owner can make its bytes again. Eviction drops them. It is
 * *filled* from buffer_mark_filled(), which needs a hold for writing, until it is evicted. */
brim_status buffer_create_discardable(device_set *devices, size_t bytes, brim_buffer *buffer);
void buffer_mark_filled(brim_buffer buffer);
bool buffer_is_filled(brim_buffer buffer);
/* Gives the address of a filled one, or NULL. It waits for the bytes, and they never move again, so
 * a captured graph may read them. */
brim_status buffer_anchor(brim_buffer buffer, brim_device *device, void **pointer);

/* The devices of the buffer's context. */
brim_status buffer_devices(brim_buffer buffer, device_set **devices);

/* Whether the handle still names a buffer. It sets no message. */
bool buffer_exists(brim_buffer buffer);

/* The bytes of the buffers, and of those with no current copy on the device. A buffer counts once,
 * however often it is named. */
brim_status buffers_measure(const brim_buffer_use *uses, int count, const brim_device *device,
                            size_t *total, size_t *missing);

/* `home` is as in brim_buffer_state. `evicted_from` is the GPU that last evicted it, or NULL. */
brim_status buffer_whereabouts(brim_buffer buffer, brim_device **home, brim_device **evicted_from);

/* Evicts the buffer's copy on a GPU, unless it has none that could be evicted now. */
brim_status buffer_evict(brim_buffer buffer, brim_device *gpu);

/* Reserves `memory`, which is safe to use in the stream's order, for the buffer's copy on the
 * stream's device. With NULL it gives up a reservation that no copy has used. */
void buffer_place_in_arena(brim_buffer buffer, void *memory, brim_stream *stream);

/* Moves the buffer's bytes out of any arena, without waiting on the host. */
brim_status buffer_leave_arena(brim_buffer buffer);

/* The terms on which the program holds the buffer that a raw pointer points into. All false if
 * none. */
typedef struct buffer_loan {
    bool is_read_only, is_on_host;
} buffer_loan;
buffer_loan buffer_loan_at(const void *pointer);

/* Fails as acquiring the buffer for writing would, where that fails rather than waits. */
brim_status buffer_check_writable(brim_buffer buffer);

/* Releases whatever this thread holds of a buffer, by waiting for the devices concerned. */
brim_status buffer_abandon(brim_buffer buffer);

/* Checks that a tensor lies inside its buffer, and fills `use` for it. A write that leaves some of
 * the buffer alone becomes a read too. A null `bytes` stands for an empty tensor. */
brim_status buffer_use_for(brim_data data, const footprint *bytes, brim_access access,
                           brim_buffer_use *use);
brim_status buffer_use_for_layout(const brim_layout *layout, brim_data data, brim_access access,
                                  brim_buffer_use *use);

/* Acquires the buffers, calls `work` and releases them. If memory runs out, it all happens once
 * more, while no other operation holds any. So `work` must change nothing when it runs out. */
brim_status buffers_operate(brim_buffer_use *uses, int count, brim_stream *stream,
                            brim_status (*work)(void *data), void *data);

/* One such attempt, for a caller with a retry loop of its own. *crowded says whether another,
 * `alone`, could do better. */
brim_status buffers_operate_once(brim_buffer_use *uses, int count, brim_stream *stream, bool alone,
                                 brim_status (*work)(void *data), void *data, bool *crowded);

#endif
