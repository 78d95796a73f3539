#include "program/kept.h"

#include "base/error.h"
#include "base/memory.h"
#include "buffer/buffer.h"

#include <pthread.h>

/* What a kept value holds: the elements of a constant, or what one text computes from its
 * constants. */
typedef struct contents {
    brim_data original;
    const void *statements;
    uint64_t fingerprint[2];
    chain_rounding rounding; /* of the products on the way */
} contents;

typedef struct kept_storage {
    struct kept_storage *next;
    int users; /* under the lock */
    brim_device *device;
    brim_buffer buffer;
    atomic_bool is_anchored;
    _Atomic uint64_t filled_at;

    contents contents;
    brim_type type;
    int rank;
    struct kept_mode {
        int64_t extent, original_stride, stride;
    } modes[];
} kept_storage;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static kept_storage *storages;

static void lock_storages(void) {
    pthread_mutex_lock(&lock);
}

static void unlock_storages(void) {
    pthread_mutex_unlock(&lock);
}

__attribute__((constructor)) static void watch_forks(void) {
    pthread_atfork(lock_storages, unlock_storages, unlock_storages);
}

static bool are_same_contents(const contents *first, const contents *second) {
    return first->original.pointer == second->original.pointer &&
           first->original.buffer.record == second->original.buffer.record &&
           first->original.buffer.generation == second->original.buffer.generation &&
           first->original.offset == second->original.offset &&
           first->statements == second->statements && first->rounding == second->rounding &&
           first->fingerprint[0] == second->fingerprint[0] &&
           first->fingerprint[1] == second->fingerprint[1];
}

static contents contents_of_constant(const program *whole, const brim_data *inputs, int input) {
    const brim_blocks *blocks = whole->values[input].blocks;
    return (contents){inputs[input],
                      NULL,
                      {blocks ? blocks->fingerprint[0] : 0, blocks ? blocks->fingerprint[1] : 0},
                      ROUNDING_NONE};
}

/* A mode of a value that is the copy of `original`, or of no constant for NONE. */
static struct kept_mode mode_of(const program *whole, int number, int original, int i) {
    const value_mode *mode = &value_modes(whole, number)[i];
    return (struct kept_mode){whole->labels[mode->label].extent,
                              original == NONE ? 0 : value_modes(whole, original)[i].stride,
                              mode->stride};
}

/* With the lock held. For a value that is its own original, a copy with any strides will do. */
static kept_storage *find_storage(const brim_device *device, const contents *wanted,
                                  const program *whole, int number, int original) {
    const program_value *own = &whole->values[number];
    for (kept_storage *each = storages; each; each = each->next) {
        bool is_same = each->device == device && are_same_contents(&each->contents, wanted) &&
                       each->type == own->type && each->rank == own->rank;
        for (int i = 0; i < own->rank && is_same; i++) {
            struct kept_mode mode = mode_of(whole, number, original, i);
            is_same = each->modes[i].extent == mode.extent &&
                      each->modes[i].original_stride == mode.original_stride &&
                      (number == original || each->modes[i].stride == mode.stride);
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
    lock_storages();
    for (int input = 0; input < source->input_count; input++) {
        const program_value *own = &source->values[input];
        if (own->dependence != ON_CONSTANTS)
            continue;
        contents wanted = contents_of_constant(source, inputs, input);
        const kept_storage *found = find_storage(device, &wanted, source, input, input);
        if (found)
            (*strides)[input] = (int64_t *)(*strides + count) + own->first_mode;
        for (int i = 0; found && i < own->rank; i++)
            (*strides)[input][i] = found->modes[i].stride;
    }
    unlock_storages();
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
                               int number, kept_storage **out, size_t *new_bytes) {
    const program_value *own = &whole->values[number];
    kept_storage *made = host_calloc(1, sizeof *made + own->rank * sizeof *made->modes);
    brim_status status = made ? buffer_create_discardable(device->set, own->bytes, &made->buffer)
                              : BRIM_ERROR_OUT_OF_MEMORY;
    if (status != BRIM_OK) {
        free(made);
        return status;
    }
    made->device = device;
    made->type = own->type;
    made->rank = own->rank;
    made->contents = own->original != NONE ? contents_of_constant(whole, inputs, own->original)
                                           : (contents){.statements = whole->listing->statements,
                                                        {own->fingerprint[0], own->fingerprint[1]},
                                                        whole->rounding};
    for (int i = 0; i < own->rank; i++)
        made->modes[i] = mode_of(whole, number, own->original, i);
    lock_storages();
    if (!(*out = find_storage(device, &made->contents, whole, number, own->original))) {
        made->next = storages;
        *out = storages = made;
        *new_bytes += own->bytes;
    }
    (*out)->users++;
    unlock_storages();
    /* It has no memory yet, so this calls no driver. */
    if (*out != made)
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
        TRY(storage_get(device, whole, inputs, number, &storage, &out->new_bytes));
        out->values[out->count++] =
            (struct kept_value){number, storage->buffer, storage, whole->listing->created_at};
    }
    return BRIM_OK;
}

brim_status kept_values_release(kept_values *self) {
    brim_status status = BRIM_OK;
    for (int i = 0; i < self->count; i++) {
        kept_storage *own = self->values[i].storage, **link = &storages;
        lock_storages();
        bool is_last = --own->users == 0;
        while (is_last && *link != own)
            link = &(*link)->next;
        if (is_last)
            *link = own->next;
        unlock_storages();
        if (is_last)
            CLEAN_UP(status, storage_destroy(own));
    }
    free(self->values);
    return status;
}

uint64_t kept_now(void) {
    static _Atomic uint64_t ticks;
    return ++ticks;
}

bool kept_value_is_filled(const struct kept_value *self) {
    return buffer_is_filled(self->buffer) && self->storage->filled_at > self->promised_at;
}

void kept_value_mark_filled(const struct kept_value *self, uint64_t started_at) {
    self->storage->filled_at = started_at;
    buffer_mark_filled(self->buffer);
}

brim_status kept_value_anchor(const struct kept_value *self, void **pointer) {
    self->storage->is_anchored = true;
    return buffer_anchor(self->buffer, self->storage->device, pointer);
}
