/* Spilling to disk. A context has one sparse, unlinked file, so even a crash leaves nothing
 * behind. */
#include "base/error.h"
#include "base/memory.h"
#include "base/text.h"
#include "buffer/state.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

/* A buffer's place in the file has a power-of-two size, so that freed places fit again. The unused
 * part is a hole, which takes no disk. */
enum { SMALLEST_CLASS = 12, CLASSES = 61 };

typedef struct free_place {
    struct free_place *next;
    int64_t offset;
} free_place;

typedef struct spill_file {
    int descriptor;
    pid_t owner; /* a forked child shares the file, and must leave it alone */
    char *directory;
    int64_t end; /* this and the lists are under the lock */
    free_place *free_places[CLASSES];
} spill_file;

static int class_of(size_t bytes) {
    int size_class = SMALLEST_CLASS;
    while ((size_t)1 << size_class < bytes)
        size_class++;
    return size_class;
}

void spill_close(spill_file *file) {
    if (!file)
        return;
    for (int i = 0; i < CLASSES; i++)
        for (free_place *place = file->free_places[i], *next; place; place = next) {
            next = place->next;
            free(place);
        }
    if (file->descriptor >= 0)
        close(file->descriptor);
    free(file->directory);
    free(file);
}

static brim_status open_in(const char *directory, spill_file *file) {
    text out = {0};
    char *path;
    file->descriptor = -1;
    file->owner = getpid();
    file->directory = host_strdup(directory);
    if (!file->directory)
        return BRIM_ERROR_OUT_OF_MEMORY;
    text_append(&out, "%s/brim-spill-XXXXXX", *directory ? directory : ".");
    TRY(text_finish(&out, &path));
    file->descriptor = mkostemp(path, O_CLOEXEC);
    brim_status status = BRIM_OK;
    if (file->descriptor < 0 || unlink(path) != 0)
        status = fail(BRIM_ERROR_IO, "cannot spill buffers to %s: %s", directory, strerror(errno));
    free(path);
    return status;
}

brim_status buffers_set_host_limit(device_set *devices, size_t bytes, const char *directory) {
    buffer_site *host = device_set_cpu(devices)->buffers;
    spill_file *file = directory ? host_calloc(1, sizeof *file) : NULL;
    if (directory && !file)
        return BRIM_ERROR_OUT_OF_MEMORY;
    brim_status status = file ? open_in(directory, file) : BRIM_OK;
    buffers_lock();
    if (status == BRIM_OK && file && host->spill)
        status = fail(BRIM_ERROR_ARGUMENT,
                      "this context already spills to %s; pass NULL to change only the limit",
                      host->spill->directory);
    else if (bytes && !file && !host->spill)
        status = fail(BRIM_ERROR_ARGUMENT, "a host limit needs a directory to spill to");
    if (status == BRIM_OK) {
        host->limit = bytes;
        if (file)
            host->spill = file;
    }
    buffers_unlock();
    if (status == BRIM_OK)
        return evict_for_host(host, 0, false);
    spill_close(file);
    return status;
}

static void assign_place(buffer_record *buffer, spill_file *file) {
    int size_class = class_of(buffer->bytes);
    buffers_lock();
    free_place *place = file->free_places[size_class];
    buffer->disk_offset = place ? place->offset : file->end;
    if (place)
        file->free_places[size_class] = place->next;
    else
        file->end += (int64_t)1 << size_class;
    buffers_unlock();
    free(place);
}

static brim_status move_bytes(const buffer_copy *copy, bool writing) {
    const buffer_record *buffer = copy->buffer;
    const spill_file *file = buffer->host->spill;
    if (file->owner != getpid())
        return fail(BRIM_ERROR_FORKED,
                    "a forked child cannot %s its parent's file in %s; make a new context here",
                    writing ? "spill buffers to" : "read buffers back from", file->directory);
    for (size_t done = 0; done < buffer->bytes;) {
        char *at = (char *)copy->pointer + done;
        off_t offset = buffer->disk_offset + (off_t)done;
        ssize_t moved = writing ? pwrite(file->descriptor, at, buffer->bytes - done, offset)
                                : pread(file->descriptor, at, buffer->bytes - done, offset);
        if (moved > 0)
            done += (size_t)moved;
        else if (moved == 0 || errno != EINTR)
            return fail(BRIM_ERROR_IO, "cannot %s a buffer of %zu bytes %s %s: %s%s",
                        writing ? "spill" : "read back", buffer->bytes, writing ? "to" : "from",
                        file->directory, moved ? strerror(errno) : "the file ends early",
                        writing ? "; it stays in memory" : "");
    }
    buffer->host->device->counters[writing ? COUNTER_SPILLED : COUNTER_RESTORED] += buffer->bytes;
    return BRIM_OK;
}

brim_status spill_write(const buffer_copy *copy) {
    buffer_record *buffer = copy->buffer;
    if (buffer->disk_offset < 0)
        assign_place(buffer, buffer->host->spill);
    brim_status status = move_bytes(copy, true);
    if (status == BRIM_OK)
        buffer->on_disk = true;
    else
        spill_forget(buffer);
    return status;
}

brim_status spill_read(buffer_copy *copy) {
    return move_bytes(copy, false);
}

/* If the hole cannot be made or the place noted, only some of the disk is wasted. */
void spill_forget(buffer_record *buffer) {
    if (buffer->disk_offset < 0)
        return;
    spill_file *file = buffer->host->spill;
    int size_class = class_of(buffer->bytes);
    if (file->owner == getpid())
        (void)!fallocate(file->descriptor, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE,
                         buffer->disk_offset, (off_t)1 << size_class);
    free_place *place = malloc(sizeof *place);
    if (place) {
        buffers_lock();
        *place = (free_place){file->free_places[size_class], buffer->disk_offset};
        file->free_places[size_class] = place;
        buffers_unlock();
    }
    buffer->disk_offset = -1;
    buffer->on_disk = false;
}
