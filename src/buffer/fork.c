/* What a forked child gets of a host copy that is pinned. The driver maps pinned memory shared, so
 * the child would see its parent's later writes. Copying it all at each fork could take seconds,
 * and as much memory again for each child. So a fork gives such a copy a *snapshot*, which the
 * parent fills only before it changes the copy, and the child moves the bytes on their first use.
 */
#include "base/error.h"
#include "buffer/state.h"

#include <brim/pool.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

/* A process may have only 65,530 mappings, so a smaller snapshot is on the heap, and filled at
 * once.
 */
enum { LEAST_MAPPED_BYTES = 4 << 20 };

typedef struct fork_snapshot {
    atomic_int is_filled;
    char bytes[];
} fork_snapshot;

static bool is_mapped(const buffer_copy *copy) {
    return copy->buffer->bytes >= LEAST_MAPPED_BYTES;
}

static size_t snapshot_size(const buffer_copy *copy) {
    return sizeof(fork_snapshot) + copy->buffer->bytes;
}

static void fill(const buffer_copy *copy) {
    if (copy->snapshot->is_filled)
        return;
    memcpy(copy->snapshot->bytes, copy->pointer, copy->buffer->bytes);
    atomic_exchange(&copy->snapshot->is_filled, true);
}

/* Fails for memory that the driver keeps from children. */
static bool child_will_map(const buffer_copy *copy) {
    size_t into_page = (uintptr_t)copy->pointer % (size_t)sysconf(_SC_PAGESIZE);
    return madvise((char *)copy->pointer - into_page, into_page + copy->buffer->bytes,
                   MADV_DOFORK) == 0;
}

static fork_snapshot *make_snapshot(const buffer_copy *copy) {
    if (!is_mapped(copy))
        return calloc(1, snapshot_size(copy));
    void *made = mmap(NULL, snapshot_size(copy), PROT_READ | PROT_WRITE,
                      MAP_SHARED | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    return made == MAP_FAILED ? NULL : made;
}

static bool is_held_for_writing(const buffer_record *buffer) {
    return buffer->hold_count > 0 && buffer->holds[0].writes;
}

void fork_prepare(buffer_record *buffer) {
    buffer_copy *copy = buffer->claimed ? NULL : copy_find(buffer, buffer->host);
    if (!copy || !copy->current || copy->snapshot || !copy->supplier ||
        !device_is_gpu(copy->supplier) || copy_is_inherited(copy) || is_held_for_writing(buffer))
        return;
    /* A child cannot wait for a download, so the fork does. */
    if (order_before(copy, NULL, false) != BRIM_OK || !(copy->snapshot = make_snapshot(copy)))
        return;
    if (!is_mapped(copy) || !child_will_map(copy))
        fill(copy);
}

void fork_snapshot_release(buffer_copy *copy) {
    if (!copy->snapshot)
        return;
    if (!copy_is_inherited(copy))
        fill(copy);
    if (is_mapped(copy))
        munmap(copy->snapshot, snapshot_size(copy));
    else
        free(copy->snapshot);
    copy->snapshot = NULL;
}

/* The parent fills the snapshot before it writes, so bytes that were read while it was still empty
 * are those of the fork. Each side updates the flag, since a plain load or store would order
 * accesses in one direction only. */
static void read_as_forked(const buffer_copy *copy, void *to) {
    if (!copy->snapshot->is_filled)
        memcpy(to, copy->pointer, copy->buffer->bytes);
    if (atomic_fetch_or(&copy->snapshot->is_filled, 0))
        memcpy(to, copy->snapshot->bytes, copy->buffer->bytes);
}

brim_status fork_adopt(buffer_copy *copy) {
    if (!copy_is_inherited(copy))
        return BRIM_OK;
    if (copy->current && !copy->snapshot)
        return fail(BRIM_ERROR_FORKED,
                    "the buffer's bytes did not reach this forked child, since they were being "
                    "written or moved at the fork, or the host had no memory for them");
    brim_device *cpu = copy->site->device;
    void *own;
    TRY(brim_alloc(cpu->pool, copy->buffer->bytes, NULL, &own));
    if (copy->current)
        read_as_forked(copy, own);
    fork_snapshot_release(copy);
    copy->supplier = cpu;
    copy->pointer = own;
    return order_forget(copy);
}
