#include "timing/timing.h"

#include "base/error.h"
#include "base/memory.h"
#include "timing/timeline.h"

#include <brim/pool.h>
#include <brim/statistics.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

/* Past this many unread spans the oldest is waited for, which bounds their events. */
enum { MOST_PENDING = 1024, NAME_CAPACITY = 160 };

struct timing_span {
    timing_span *next;
    brim_stream *stream; /* only until the span is closed */
    uint64_t track;
    brim_event *start, *end;
    char name[NAME_CAPACITY];
};

typedef struct device_timing {
    pthread_mutex_t lock;
    int group;
    brim_event *origin; /* ties the device's clock to the timeline's */
    double origin_time;
    timing_span *pending, **pending_end;
    int pending_count;
    brim_operation_time *operations;
    int operation_count;
} device_timing;

static brim_status span_destroy(timing_span *span) {
    brim_status status = brim_event_destroy(span->start);
    CLEAN_UP(status, brim_event_destroy(span->end));
    free(span);
    return status;
}

static brim_status timing_destroy(device_timing *timing) {
    brim_status status = brim_event_destroy(timing->origin);
    for (timing_span *span = timing->pending, *next; span; span = next) {
        next = span->next;
        CLEAN_UP(status, span_destroy(span));
    }
    for (int i = 0; i < timing->operation_count; i++)
        free((char *)timing->operations[i].name);
    free(timing->operations);
    pthread_mutex_destroy(&timing->lock);
    free(timing);
    return status;
}

brim_status timing_detach(brim_device *device) {
    device_timing *timing = atomic_exchange(&device->timing, NULL);
    return timing ? timing_destroy(timing) : BRIM_OK;
}

static brim_status set_origin(brim_device *device, device_timing *timing) {
    TRY(brim_event_create(device, &timing->origin));
    TRY(brim_event_record(timing->origin, &device->default_stream));
    TRY(brim_stream_synchronize(&device->default_stream));
    timing->origin_time = timeline_now();
    return timeline_group(device->name, &timing->group);
}

brim_status brim_statistics_start_timing(brim_device *device) {
    if (!device)
        return fail(BRIM_ERROR_ARGUMENT, "the device to time is null");
    if (device->timing)
        return BRIM_OK;
    device_timing *made = host_calloc(1, sizeof *made), *none = NULL;
    if (!made)
        return BRIM_ERROR_OUT_OF_MEMORY;
    pthread_mutex_init(&made->lock, NULL);
    made->pending_end = &made->pending;
    brim_status status = set_origin(device, made);
    if (status != BRIM_OK || !atomic_compare_exchange_strong(&device->timing, &none, made))
        CLEAN_UP(status, timing_destroy(made));
    return status;
}

static brim_status start_span(timing_span *span) {
    TRY(brim_event_create(span->stream->device, &span->start));
    TRY(brim_event_create(span->stream->device, &span->end));
    return brim_event_record(span->start, span->stream);
}

brim_status timing_open_span(brim_stream *stream, timing_span **span) {
    bool captured;
    TRY(stream_is_captured(stream, &captured));
    if (captured)
        return BRIM_OK;
    timing_span *made = host_calloc(1, sizeof *made);
    if (!made)
        return BRIM_ERROR_OUT_OF_MEMORY;
    made->stream = stream;
    made->track = device_is_gpu(stream->device) ? stream->id : (uint64_t)gettid();
    brim_status status = start_span(made);
    if (status == BRIM_OK)
        *span = made;
    else
        CLEAN_UP(status, span_destroy(made));
    return status;
}

static brim_status add_time(device_timing *timing, const char *name, double seconds) {
    int index = 0;
    while (index < timing->operation_count && strcmp(timing->operations[index].name, name) != 0)
        index++;
    if (index == timing->operation_count) {
        brim_operation_time *larger = host_realloc(timing->operations, index + 1, sizeof *larger);
        if (!larger)
            return BRIM_ERROR_OUT_OF_MEMORY;
        timing->operations = larger;
        larger[index] = (brim_operation_time){.name = host_strdup(name)};
        if (!larger[index].name)
            return BRIM_ERROR_OUT_OF_MEMORY;
        timing->operation_count++;
    }
    timing->operations[index].calls++;
    timing->operations[index].seconds += seconds;
    return BRIM_OK;
}

static brim_status read_span(device_timing *timing, const timing_span *span) {
    double start, seconds;
    TRY(brim_event_elapsed(span->start, span->end, &seconds));
    TRY(brim_event_elapsed(timing->origin, span->start, &start));
    TRY(add_time(timing, span->name, seconds));
    return timeline_span(timing->group, span->track, span->name, timing->origin_time + start,
                         seconds);
}

/* With the lock held. */
static brim_status read_pending(device_timing *timing, int left) {
    while (timing->pending_count > left) {
        timing_span *span = timing->pending;
        timing->pending = span->next;
        if (--timing->pending_count == 0)
            timing->pending_end = &timing->pending;
        brim_status status = read_span(timing, span);
        CLEAN_UP(status, span_destroy(span));
        TRY(status);
    }
    return BRIM_OK;
}

brim_status timing_close_span(timing_span *span, brim_status status, const char *format, ...) {
    brim_device *device = span->stream->device;
    device_timing *timing = device->timing;
    if (status == BRIM_OK)
        status = brim_event_record(span->end, span->stream);
    if (status != BRIM_OK) {
        CLEAN_UP(status, span_destroy(span));
        return status;
    }
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(span->name, sizeof span->name, format, arguments);
    va_end(arguments);
    pthread_mutex_lock(&timing->lock);
    *timing->pending_end = span;
    timing->pending_end = &span->next;
    timing->pending_count++;
    status = read_pending(timing, device_is_gpu(device) ? MOST_PENDING : 0);
    pthread_mutex_unlock(&timing->lock);
    brim_pool_statistics memory = {.size = sizeof memory};
    if (status == BRIM_OK)
        status = brim_pool_query(device->pool, &memory);
    if (status == BRIM_OK)
        status = timeline_memory(timing->group, memory.live, memory.reserved);
    /* Out-of-memory is dropped, since callers would take it to mean that the work was not done. */
    return status == BRIM_ERROR_OUT_OF_MEMORY ? BRIM_OK : status;
}

static int heavier_first(const void *first, const void *second) {
    double a = ((const brim_operation_time *)first)->seconds;
    double b = ((const brim_operation_time *)second)->seconds;
    return (a < b) - (a > b);
}

brim_status brim_statistics_heaviest(brim_device *device, int capacity, int *count,
                                     brim_operation_time *operations) {
    if (!device || !count || (capacity > 0 && !operations))
        return fail(BRIM_ERROR_ARGUMENT, "the device, or a place for its operations, is null");
    device_timing *timing = device->timing;
    *count = 0;
    if (!timing)
        return BRIM_OK;
    if (device_is_inherited(device))
        return device_usable(device);
    pthread_mutex_lock(&timing->lock);
    brim_status status = read_pending(timing, 0);
    if (timing->operation_count)
        qsort(timing->operations, timing->operation_count, sizeof *operations, heavier_first);
    for (; *count < capacity && *count < timing->operation_count; ++*count)
        operations[*count] = timing->operations[*count];
    pthread_mutex_unlock(&timing->lock);
    return status;
}
