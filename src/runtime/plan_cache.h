/* The plans that a context keeps for brim_einsum(). A call takes its plan out while it runs it, so
 * none in use is ever evicted, and calls that overlap each get their own. There is no lock for
 * threads to queue on, or for a fork to leave held. */
#ifndef BRIM_RUNTIME_PLAN_CACHE_H
#define BRIM_RUNTIME_PLAN_CACHE_H

#include "device/device_set.h"
#include "runtime/plan_key.h"

enum { PLAN_CACHE_BYTES = 96 << 20, PLAN_CACHE_TUNED_PLANS = 64 };

typedef struct kept_plan {
    brim_plan *plan; /* NULL after a miss, for the caller to make */
    struct plan_table *table;
    int64_t charged; /* against the table's budget; 0 until it has been admitted */
    uint64_t hash;
    size_t key_length;
    uint64_t key[];
} kept_plan;

/* Gives the request's entry, old or new, to the caller alone, who passes it to one of the next two.
 */
brim_status plan_cache_take(device_set *devices, const plan_request *request, kept_plan **kept);

/* Keeps an entry whose plan has run, or destroys it if there is no room. */
void plan_cache_put(kept_plan *kept);
void plan_cache_discard(kept_plan *kept);

/* Destroys a device's cache, if it has one. No entry may be out. */
void plan_cache_detach(brim_device *device);

#endif
