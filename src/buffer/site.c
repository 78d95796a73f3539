/* What buffers keep on each device: its copies in order of eviction, and streams to fill them. */
#include "base/error.h"
#include "base/memory.h"
#include "buffer/constant.h"
#include "buffer/state.h"

#include <brim/pool.h>

/* Before any reclaimer of the user's. */
enum { RECLAIM_ORDER = -1 };

brim_status buffers_attach(brim_device *device) {
    buffer_site *site = host_calloc(1, sizeof *site);
    if (!site)
        return BRIM_ERROR_OUT_OF_MEMORY;
    site->device = device;
    site->ring.colder = site->ring.warmer = &site->ring;
    pthread_mutex_init(&site->start_lock, NULL);
    device->buffers = site;
    return BRIM_OK;
}

brim_status buffers_detach(brim_device *device) {
    buffer_site *site = device->buffers;
    if (!site)
        return BRIM_OK;
    brim_status status = brim_stream_destroy(site->inbound);
    CLEAN_UP(status, brim_stream_destroy(site->outbound));
    CLEAN_UP(status, brim_stream_destroy(site->retiring));
    if (site->started)
        CLEAN_UP(status, brim_pool_remove_reclaimer(device->pool, evict_for_pool, site));
    constants_destroy(site->constants);
    spill_close(site->spill);
    pthread_mutex_destroy(&site->start_lock);
    free(site);
    device->buffers = NULL;
    return status;
}

static brim_status start(buffer_site *site) {
    brim_stream **streams[] = {&site->inbound, &site->outbound, &site->retiring};
    for (int i = 0; i < 3 && device_is_gpu(site->device); i++)
        if (!*streams[i])
            TRY(brim_stream_create(site->device, streams[i]));
    TRY(brim_pool_add_reclaimer(site->device->pool, evict_for_pool, site, RECLAIM_ORDER));
    site->started = true;
    return BRIM_OK;
}

brim_status site_start(buffer_site *site) {
    if (site->started)
        return BRIM_OK;
    pthread_mutex_lock(&site->start_lock);
    brim_status status = site->started ? BRIM_OK : start(site);
    pthread_mutex_unlock(&site->start_lock);
    return status;
}

void ring_remove(buffer_copy *copy) {
    if (!copy->warmer)
        return;
    copy->warmer->colder = copy->colder;
    copy->colder->warmer = copy->warmer;
    copy->warmer = copy->colder = NULL;
}

void ring_place(buffer_copy *copy, bool warm) {
    if (!copy->supplier)
        return;
    ring_remove(copy);
    buffer_copy *ring = &copy->site->ring;
    copy->colder = warm ? ring->colder : ring;
    copy->warmer = copy->colder->warmer;
    copy->colder->warmer = copy->warmer->colder = copy;
}
