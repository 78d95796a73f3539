#include "base/error.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

/* Fixed, so that reporting a lack of memory needs none. A compiler's log must fit. */
enum { MESSAGE_CAPACITY = 8192 };

static _Thread_local struct {
    char message[MESSAGE_CAPACITY];
    brim_status status;
    int driver_code;
    brim_error_details details; /* its size is 0 if there are none */
    char reason[256];
    int attaching;
    unsigned count;
} last;

void error_set(const char *format, ...) {
    /* An argument may be the old message. */
    char message[MESSAGE_CAPACITY];
    va_list arguments;
    va_start(arguments, format);
    int length = vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    if (length >= MESSAGE_CAPACITY)
        memcpy(message + MESSAGE_CAPACITY - sizeof "...", "...", sizeof "...");

    last.count++;
    if (!last.attaching) {
        memcpy(last.message, message, strlen(message) + 1);
        last.driver_code = 0;
        last.details.size = 0;
    } else if (!strstr(last.message, message)) {
        size_t used = strlen(last.message);
        snprintf(last.message + used, MESSAGE_CAPACITY - used, "; then, while cleaning up: %.1000s",
                 message);
    }
}

void error_prefix(const char *format, ...) {
    if (last.attaching)
        return;
    char prefix[MESSAGE_CAPACITY / 8];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(prefix, sizeof prefix, format, arguments);
    va_end(arguments);
    int code = last.driver_code;
    error_set("%s: %s", prefix, last.message);
    last.driver_code = code;
}

void error_set_details(brim_status status, brim_error_details details, const char *reason,
                       const char *label_name) {
    const char *mark = label_name ? strstr(reason, LABEL_MARK) : NULL;
    if (mark)
        error_set("%.*s%s%s", (int)(mark - reason), reason, label_name, mark + strlen(LABEL_MARK));
    else
        error_set("%s", reason);
    if (last.attaching)
        return;
    snprintf(last.reason, sizeof last.reason, "%.255s", details.has_label ? reason : last.message);
    last.status = status;
    last.details = details;
    last.details.size = sizeof details;
    last.details.reason = last.reason;
}

void error_append_place(int position, const char *format, ...) {
    if (last.attaching)
        return;
    size_t used = strlen(last.message);
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(last.message + used, MESSAGE_CAPACITY - used, format, arguments);
    va_end(arguments);
    last.details.position = position;
}

void error_set_status(brim_status status) {
    if (!last.attaching)
        last.status = status;
}

brim_status error_status(void) {
    return last.status;
}

brim_status brim_fail(brim_status status, const char *message) {
    return status == BRIM_OK ? BRIM_OK
                             : fail(status, "%s", message ? message : brim_status_name(status));
}

void error_set_driver_code(int code) {
    if (!last.attaching)
        last.driver_code = code;
}

unsigned error_count(void) {
    return last.count;
}

void error_begin_attaching(void) {
    last.attaching++;
}

void error_end_attaching(void) {
    last.attaching--;
}

const char *brim_last_error(void) {
    return last.message;
}

int brim_last_driver_error(void) {
    return last.driver_code;
}

/* It must not fail, which would replace the message. */
bool brim_last_error_details(brim_error_details *details) {
    if (!details || details->size <= sizeof details->size || last.details.size == 0)
        return false;
    size_t size = details->size;
    memcpy(details, &last.details, size < sizeof *details ? size : sizeof *details);
    details->size = size;
    return true;
}

const char *brim_status_name(brim_status status) {
    switch (status) {
    case BRIM_OK:
        return "BRIM_OK";
    case BRIM_ERROR_ARGUMENT:
        return "BRIM_ERROR_ARGUMENT";
    case BRIM_ERROR_SHAPE:
        return "BRIM_ERROR_SHAPE";
    case BRIM_ERROR_OVERLAP:
        return "BRIM_ERROR_OVERLAP";
    case BRIM_ERROR_TOO_LARGE:
        return "BRIM_ERROR_TOO_LARGE";
    case BRIM_ERROR_OUT_OF_MEMORY:
        return "BRIM_ERROR_OUT_OF_MEMORY";
    case BRIM_ERROR_UNAVAILABLE:
        return "BRIM_ERROR_UNAVAILABLE";
    case BRIM_ERROR_UNSUPPORTED:
        return "BRIM_ERROR_UNSUPPORTED";
    case BRIM_ERROR_DRIVER:
        return "BRIM_ERROR_DRIVER";
    case BRIM_ERROR_DEVICE_LOST:
        return "BRIM_ERROR_DEVICE_LOST";
    case BRIM_ERROR_FORKED:
        return "BRIM_ERROR_FORKED";
    case BRIM_ERROR_COMPILE:
        return "BRIM_ERROR_COMPILE";
    case BRIM_ERROR_LAUNCH:
        return "BRIM_ERROR_LAUNCH";
    case BRIM_ERROR_IO:
        return "BRIM_ERROR_IO";
    case BRIM_ERROR_CANCELLED:
        return "BRIM_ERROR_CANCELLED";
    }
    return "not a brim_status";
}

const char *brim_version(void) {
    return BRIM_VERSION;
}
