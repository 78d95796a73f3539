#include "program/kept.h"

#include "base/error.h"
#include "base/memory.h"
#include "buffer/buffer.h"

#include <pthread.h>

typedef struct kept_storage {
    struct kept_storage *next; /* among the copies */
    int users;                 /* under the lock */
    brim_device *device;
    brim_buffer buffer;
    atomic_bool is_anchored;

    /* Of a copy: which elements it has, and how it lays them out. */
    bool is_copy;
    brim_data original;
    brim_type type;
    int rank;
    struct copied_mode {
        int64_t extent, original_stride, stride;
    } modes[];
} kept_storage;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static kept_storage *copies;

static void lock_copies(void) {
    pthread_mutex_lock(&lock);
}

static void unlock_copies(void) {
    pthread_mutex_unlock(&lock);
}

__attribute__((constructor)) static void watch_forks(void) {
    pthread_atfork(lock_copies, unlock_copies, unlock_copies);
}

/* With the lock held. `copy` is a value whose strides it must have, or NONE. */
static kept_storage *find_copy(const brim_device *device, const program *whole, int input,
                               brim_data data, int copy) {
    const program_value *own = &whole->values[input];
    for (kept_storage *each = copies; each; each = each->next) {
        bool is_same = each->device == device && each->original.pointer == data.pointer &&
                       each->original.buffer.record == data.buffer.record &&
                       each->original.buffer.generation == data.buffer.generation &&
                       each->original.offset == data.offset && each->type == own->type &&
                       each->rank == own->rank;
        for (int i = 0; i < own->rank && is_same; i++) {
            const value_mode *mode = &value_modes(whole, input)[i];
            is_same = each->modes[i].extent == whole->labels[mode->label].extent &&
                      each->modes[i].original_stride == mode->stride &&
                      (copy == NONE || each->modes[i].stride == value_modes(whole, copy)[i].stride);
        }
        if (is_same)
            return each;
    }
    return NULL;
}

brim_status kept_find_strides(const brim_device *device, const program *source,
                              const brim_data *inputs, int64_t ***strides) {
    size_t count = source->input_count, modes = source->values[count].first_mode;
    if (!(*strides = (int64_t **)host_calloc(count + modes, sizeof(int64_t))))
        return BRIM_ERROR_OUT_OF_MEMORY;
    lock_copies();
    for (int input = 0; input < source->input_count; input++) {
        const program_value *own = &source->values[input];
        const kept_storage *found = own->dependence == ON_CONSTANTS
                                        ? find_copy(device, source, input, inputs[input], NONE)
                                        : NULL;
        if (found)
            (*strides)[input] = (int64_t *)(*strides + count) + own->first_mode;
        for (int i = 0; found && i < own->rank; i++)
            (*strides)[input][i] = found->modes[i].stride;
    }
    unlock_copies();
    return BRIM_OK;
}

/* The context may have destroyed the buffer already. Nothing tracks the launches of a graph that
 * reads an anchored one. */
static brim_status storage_destroy(kept_storage *self) {
    brim_status status = BRIM_OK;
    if (buffer_exists(self->buffer) && self->is_anchored)
        status = brim_device_synchronize(self->device);
    if (buffer_exists(self->buffer))
        CLEAN_UP(status, brim_buffer_destroy(self->buffer));
    free(self);
    return status;
}

static brim_status storage_get(brim_device *device, const program *whole, const brim_data *inputs,
                               int number, kept_storage **out) {
    const program_value *own = &whole->values[number];
    kept_storage *made = host_calloc(1, sizeof *made + own->rank * sizeof *made->modes);
    brim_status status = made ? buffer_create_discardable(device->set, own->bytes, &made->buffer)
                              : BRIM_ERROR_OUT_OF_MEMORY;
    if (status != BRIM_OK) {
        free(made);
        return status;
    }
    made->users = 1;
    made->device = device;
    *out = made;
    if (!(made->is_copy = own->original != NONE))
        return BRIM_OK;
    made->original = inputs[own->original];
    made->type = own->type;
    made->rank = own->rank;
    for (int i = 0; i < own->rank; i++) {
        const value_mode *mode = &value_modes(whole, own->original)[i];
        made->modes[i] = (struct copied_mode){whole->labels[mode->label].extent, mode->stride,
                                              value_modes(whole, number)[i].stride};
    }
    lock_copies();
    kept_storage *earlier = find_copy(device, whole, own->original, made->original, number);
    if (earlier) {
        earlier->users++;
        *out = earlier;
    } else {
        made->next = copies;
        copies = made;
    }
    unlock_copies();
    /* It has no memory yet, so this calls no driver. */
    if (earlier)
        (void)storage_destroy(made);
    return BRIM_OK;
}

static bool is_kept(const program *whole, int number) {
    return whole->values[number].kind == VALUE_KEPT && whole->values[number].first_node != NONE;
}

brim_status kept_values_get(brim_device *device, const program *whole, const brim_data *inputs,
                            kept_values *out) {
    int count = 0;
    for (int number = 0; number < whole->value_count; number++)
        count += is_kept(whole, number);
    if (!(out->values = host_calloc(count, sizeof *out->values)))
        return BRIM_ERROR_OUT_OF_MEMORY;
    for (int number = 0; number < whole->value_count; number++) {
        kept_storage *storage;
        if (!is_kept(whole, number))
            continue;
        TRY(storage_get(device, whole, inputs, number, &storage));
        out->values[out->count++] = (struct kept_value){number, storage->buffer, storage};
        out->unshared_bytes += storage->is_copy ? 0 : whole->values[number].bytes;
    }
    return BRIM_OK;
}

brim_status kept_values_release(kept_values *self) {
    brim_status status = BRIM_OK;
    for (int i = 0; i < self->count; i++) {
        kept_storage *own = self->values[i].storage, **link = &copies;
        lock_copies();
        bool is_last = --own->users == 0;
        while (is_last && own->is_copy && *link != own)
            link = &(*link)->next;
        if (is_last && own->is_copy)
            *link = own->next;
        unlock_copies();
        if (is_last)
            CLEAN_UP(status, storage_destroy(own));
    }
    free(self->values);
    return status;
}

brim_status kept_value_anchor(const struct kept_value *self, void **pointer) {
    self->storage->is_anchored = true;
    return buffer_anchor(self->buffer, self->storage->device, pointer);
}
