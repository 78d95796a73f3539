#include "runtime/statistics.h"

#include "base/error.h"
#include "base/memory.h"
#include "base/options.h"
#include "base/text.h"
#include "kernel/cache.h"
#include "timing/timeline.h"
#include "timing/timing.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

enum { REPORTED_OPERATIONS = 10 };

brim_status statistics_since(brim_device *device, const brim_statistics *start,
                             brim_statistics *statistics) {
    if (!device)
        return fail(BRIM_ERROR_ARGUMENT, "the device whose statistics are wanted is null");
    kernel_counts kernels = kernel_cache_counts(device);
    brim_statistics now = {.uploaded = device->counters[COUNTER_UPLOADED] - start->uploaded,
                           .downloaded = device->counters[COUNTER_DOWNLOADED] - start->downloaded,
                           .from_peers = device->counters[COUNTER_FROM_PEERS] - start->from_peers,
                           .within = device->counters[COUNTER_WITHIN] - start->within,
                           .spilled = device->counters[COUNTER_SPILLED] - start->spilled,
                           .restored = device->counters[COUNTER_RESTORED] - start->restored,
                           .evictions = device->counters[COUNTER_EVICTIONS] - start->evictions,
                           .compiles = (uint64_t)kernels.compiled - start->compiles,
                           .cache_hits = (uint64_t)(kernels.from_disk + kernels.from_memory) -
                                         start->cache_hits};
    return options_write(statistics, &now, sizeof now, "brim_statistics");
}

brim_status brim_statistics_query(brim_device *device, brim_statistics *statistics) {
    return statistics_since(device, &(brim_statistics){0}, statistics);
}

brim_status brim_statistics_describe(brim_device *device, char **report) {
    if (!report)
        return fail(BRIM_ERROR_ARGUMENT, "the place for the report is null");
    brim_statistics all = {.size = sizeof all};
    brim_operation_time heaviest[REPORTED_OPERATIONS];
    int count;
    TRY(brim_statistics_query(device, &all));
    TRY(brim_statistics_heaviest(device, REPORTED_OPERATIONS, &count, heaviest));
    text out = {0};
    text_append(&out, "%s\n", device->name);
    for (int i = 0; i < count; i++)
        text_append(&out, "  %12.3f ms %8" PRIu64 " x %s\n", heaviest[i].seconds * 1e3,
                    heaviest[i].calls, heaviest[i].name);
    if (device_is_gpu(device))
        text_append(&out,
                    "  kernels: %" PRIu64 " compiled, %" PRIu64 " from the cache\n"
                    "  bytes: %" PRIu64 " uploaded, %" PRIu64 " downloaded, %" PRIu64 " from peers",
                    all.compiles, all.cache_hits, all.uploaded, all.downloaded, all.from_peers);
    else
        text_append(&out, "  bytes: %" PRIu64 " spilled, %" PRIu64 " restored", all.spilled,
                    all.restored);
    text_append(&out, ", %" PRIu64 " within\n  evictions: %" PRIu64 "\n", all.within,
                all.evictions);
    return text_finish(&out, report);
}

/* A device that the environment asked about. The process-wide context is never destroyed, so its
 * devices are reported at exit. */
typedef struct watched {
    struct watched *next;
    brim_device *device;
    pid_t process;
    bool prints;
} watched;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static watched *all_watched;
static _Atomic pid_t watching_process;

/* Describing waits for the timed work, which completes the timeline too. Frees the entry. */
static brim_status close_watch(watched *entry) {
    char *report = NULL;
    brim_status status =
        entry->process == getpid() ? brim_statistics_describe(entry->device, &report) : BRIM_OK;
    if (entry->prints && report)
        fprintf(stderr, "brim: %s", report);
    else if (entry->prints && status != BRIM_OK)
        fprintf(stderr, "brim: %s has no statistics: %s\n", entry->device->name, brim_last_error());
    free(report);
    free(entry);
    return status;
}

/* A null device matches any. In a forked child, the lock may be held by a thread that is gone. */
static watched *take_watch(const brim_device *device) {
    if (watching_process != getpid())
        return NULL;
    pthread_mutex_lock(&lock);
    watched **link = &all_watched;
    while (*link && device && (*link)->device != device)
        link = &(*link)->next;
    watched *entry = *link;
    if (entry)
        *link = entry->next;
    pthread_mutex_unlock(&lock);
    return entry;
}

static void close_all(void) {
    for (watched *entry; (entry = take_watch(NULL)) != NULL;)
        (void)close_watch(entry);
}

brim_status statistics_attach(brim_device *device) {
    const char *setting = getenv("BRIM_STATS"), *path = getenv("BRIM_TIMELINE");
    bool prints = setting && strcmp(setting, "1") == 0;
    if (setting && *setting && !prints && strcmp(setting, "0") != 0)
        return fail(BRIM_ERROR_ARGUMENT, "BRIM_STATS is \"%.40s\"; set it to 0 or 1", setting);
    if (path && *path)
        TRY(timeline_open(path));
    else if (!prints)
        return BRIM_OK;
    TRY(brim_statistics_start_timing(device));
    watched *entry = host_calloc(1, sizeof *entry);
    if (!entry)
        return BRIM_ERROR_OUT_OF_MEMORY;
    pthread_mutex_lock(&lock);
    *entry = (watched){all_watched, device, getpid(), prints};
    all_watched = entry;
    watching_process = entry->process;
    pthread_mutex_unlock(&lock);
    /* Anew for each device, so that it runs before the exit handlers of that device's driver. */
    if (atexit(close_all) != 0)
        return fail(BRIM_ERROR_OUT_OF_MEMORY,
                    "the host has no memory for a handler to report at exit");
    return BRIM_OK;
}

brim_status statistics_detach(brim_device *device) {
    watched *entry = device->timing ? take_watch(device) : NULL;
    brim_status status = entry ? close_watch(entry) : BRIM_OK;
    CLEAN_UP(status, timing_detach(device));
    return status;
}
