/* Each constant is a buffer over the cache's own copy of its bytes, so it is uploaded once, ordered
 * across streams and evicted like any other. */
#include "buffer/constant.h"

#include "base/error.h"
#include "base/memory.h"
#include "buffer/state.h"

#include <string.h>

/* A list with the most recently used first, under the site's start_lock. */
typedef struct constant_cache {
    struct constant_cache *next;
    brim_buffer buffer;
    int users;
    size_t size;
    char bytes[];
} constant;

static brim_status make(brim_device *device, const void *bytes, size_t size, constant **entry) {
    constant *made = host_calloc(1, sizeof *made + size + 1);
    if (!made)
        return BRIM_ERROR_OUT_OF_MEMORY;
    made->size = size;
    memcpy(made->bytes, bytes, size);
    brim_status status = buffer_create(device->set, made->bytes, size, &made->buffer);
    if (status == BRIM_OK)
        *entry = made;
    else
        free(made);
    return status;
}

brim_status constant_get(brim_device *device, const void *bytes, size_t size, brim_buffer *buffer) {
    buffer_site *site = device->buffers;
    pthread_mutex_lock(&site->start_lock);
    constant **link = &site->constants;
    while (*link && ((*link)->size != size || memcmp((*link)->bytes, bytes, size) != 0))
        link = &(*link)->next;
    constant *entry = *link;
    brim_status status = BRIM_OK;
    if (entry)
        *link = entry->next;
    else
        status = make(device, bytes, size, &entry);
    if (status == BRIM_OK) {
        entry->next = site->constants;
        site->constants = entry;
        entry->users++;
        *buffer = entry->buffer;
    }
    pthread_mutex_unlock(&site->start_lock);
    return status;
}

brim_status constant_put(brim_device *device, brim_buffer buffer) {
    buffer_site *site = device->buffers;
    constant *unwanted = NULL;
    size_t kept = 0, kept_bytes = 0;
    pthread_mutex_lock(&site->start_lock);
    for (constant **link = &site->constants; *link;) {
        constant *entry = *link;
        entry->users -= entry->buffer.record == buffer.record;
        if (entry->users ||
            (kept < CONSTANT_CACHE_ENTRIES && kept_bytes + entry->size <= CONSTANT_CACHE_BYTES)) {
            kept++;
            kept_bytes += entry->size;
            link = &entry->next;
        } else {
            *link = entry->next;
            entry->next = unwanted;
            unwanted = entry;
        }
    }
    pthread_mutex_unlock(&site->start_lock);
    brim_status status = BRIM_OK;
    for (constant *entry = unwanted; entry; entry = entry->next)
        CLEAN_UP(status, buffer_destroy(entry->buffer, true));
    constants_destroy(unwanted);
    return status;
}

void constants_destroy(constant *cache) {
    for (constant *next; cache; cache = next) {
        next = cache->next;
        free(cache);
    }
}
