#include "timing/timeline.h"

#include "base/error.h"
#include "base/text.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

static const char ENDING[] = "\n]\n";

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static _Atomic pid_t writer; /* a forked child leaves the file alone */
static int descriptor;
static off_t length; /* without the ending */
static atomic_int groups;

brim_status timeline_open(const char *path) {
    if (writer)
        return BRIM_OK;
    brim_status status = BRIM_OK;
    pthread_mutex_lock(&lock);
    if (!writer) {
        descriptor = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666);
        if (descriptor >= 0)
            writer = getpid();
        else
            status = fail(BRIM_ERROR_IO, "BRIM_TIMELINE is %s, which cannot be written: %s", path,
                          strerror(errno));
    }
    pthread_mutex_unlock(&lock);
    return status;
}

double timeline_now(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}

static bool is_open(void) {
    return writer && writer == getpid();
}

static void append_string(text *out, const char *string) {
    text_append(out, "\"");
    for (const unsigned char *at = (const unsigned char *)string; *at; at++) {
        if (*at < ' ' || *at == '"' || *at == '\\')
            text_append(out, "\\u%04x", *at);
        else
            text_append(out, "%c", *at);
    }
    text_append(out, "\"");
}

/* Microseconds, with a point whatever the locale. */
static void append_time(text *out, const char *key, double seconds) {
    int64_t nanoseconds = seconds > 0 ? (int64_t)(seconds * 1e9) : 0;
    text_append(out, ",\"%s\":%" PRId64 ".%03" PRId64, key, nanoseconds / 1000, nanoseconds % 1000);
}

static text begin_event(char phase, int group, const char *name) {
    text out = {0};
    text_append(&out, ",\n{\"ph\":\"%c\",\"pid\":%d,\"name\":", phase, group);
    append_string(&out, name);
    return out;
}

/* Restores the file's ending after a failed write. That needs no new space on the disk. */
static void drop_part_of_event(void) {
    size_t ending = length ? strlen(ENDING) : 0;
    if (ftruncate(descriptor, length + (off_t)ending) == 0)
        (void)!pwrite(descriptor, ENDING, ending, length);
}

static brim_status end_event(text *out) {
    char *event;
    text_append(out, "}%s", ENDING);
    TRY(text_finish(out, &event));
    size_t size = strlen(event);
    brim_status status = BRIM_OK;
    pthread_mutex_lock(&lock);
    if (length == 0)
        event[0] = '[';
    ssize_t written = pwrite(descriptor, event, size, length);
    if (written == (ssize_t)size)
        length += (off_t)(size - strlen(ENDING));
    else
        status = fail(BRIM_ERROR_IO, "the file of BRIM_TIMELINE cannot be written: %s",
                      strerror(written < 0 ? errno : ENOSPC));
    if (status != BRIM_OK && written > 0)
        drop_part_of_event();
    pthread_mutex_unlock(&lock);
    free(event);
    return status;
}

brim_status timeline_group(const char *name, int *group) {
    *group = ++groups;
    if (!is_open())
        return BRIM_OK;
    text out = begin_event('M', *group, "process_name");
    text_append(&out, ",\"args\":{\"name\":");
    append_string(&out, name);
    text_append(&out, "}");
    return end_event(&out);
}

brim_status timeline_span(int group, uint64_t track, const char *name, double start,
                          double seconds) {
    if (!is_open())
        return BRIM_OK;
    text out = begin_event('X', group, name);
    text_append(&out, ",\"tid\":%" PRIu64, track & INT32_MAX);
    append_time(&out, "ts", start);
    append_time(&out, "dur", seconds);
    return end_event(&out);
}

brim_status timeline_memory(int group, uint64_t live, uint64_t reserved) {
    if (!is_open())
        return BRIM_OK;
    text out = begin_event('C', group, "memory");
    append_time(&out, "ts", timeline_now());
    text_append(&out, ",\"args\":{\"live\":%" PRIu64 ",\"reserved\":%" PRIu64 "}", live, reserved);
    return end_event(&out);
}
