/* A handle is a number made of a kind and a slot, so a bad one is refused and never followed. */
#include "driver/handle.h"

#include <stdlib.h>

enum { KIND_SHIFT = 32, SLOT_SHIFT = 4 };

typedef struct slot {
    void *object;
    size_t next_free; /* as in `table` */
} slot;

typedef struct table {
    slot *slots;
    size_t count;
    size_t next_free; /* a slot's index plus one, or 0 */
} table;

static table tables[HANDLE_KINDS];

static const char *const kind_names[HANDLE_KINDS] = {
    "stream",           "event",       "memory handle", "module", "graph",
    "executable graph", "user object", "cuBLAS handle"};

static uintptr_t first_handle(handle_kind kind) {
    return (uintptr_t)(kind + 1) << KIND_SHIFT;
}

static size_t slot_index(handle_kind kind, const void *handle) {
    return ((uintptr_t)handle - first_handle(kind)) >> SLOT_SHIFT;
}

void *handle_open(handle_kind kind, size_t object_bytes, void **handle) {
    table *all = &tables[kind];
    if (!all->next_free) {
        slot *slots = array_grow(all->slots, all->count, sizeof *slots);
        if (!slots)
            return NULL;
        all->slots = slots;
        slots[all->count++] = (slot){0};
        all->next_free = all->count;
    }
    size_t index = all->next_free - 1;
    void *object = calloc(1, object_bytes);
    if (!object)
        return NULL;
    all->next_free = all->slots[index].next_free;
    all->slots[index].object = object;
    *handle = (void *)(first_handle(kind) + (index << SLOT_SHIFT));
    return object;
}

void *handle_find(handle_kind kind, const void *handle) {
    size_t index = slot_index(kind, handle);
    if (index < tables[kind].count && tables[kind].slots[index].object)
        return tables[kind].slots[index].object;
    call_explain(CUDA_ERROR_INVALID_HANDLE, "%p is not a live %s", handle, kind_names[kind]);
    return NULL;
}

void handle_close(handle_kind kind, const void *handle) {
    size_t index = slot_index(kind, handle);
    tables[kind].slots[index] = (slot){NULL, tables[kind].next_free};
    tables[kind].next_free = index + 1;
}
