/* How calls fail. */
#ifndef BRIM_STATUS_H
#define BRIM_STATUS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef enum brim_status {
    BRIM_OK = 0,
    BRIM_ERROR_ARGUMENT = 1,      /* a null, malformed, mistyped or out-of-range argument */
    BRIM_ERROR_SHAPE = 2,         /* labels, ranks or extents that do not agree */
    BRIM_ERROR_OVERLAP = 3,       /* an output overlaps itself, or an operand in a refused way */
    BRIM_ERROR_TOO_LARGE = 4,     /* a size overflows, or passes a stated limit */
    BRIM_ERROR_OUT_OF_MEMORY = 5, /* on the host, on a device, or under a pool's limit */
    BRIM_ERROR_UNAVAILABLE = 6,   /* no such device, or a library that it needs is missing */
    BRIM_ERROR_UNSUPPORTED = 7,   /* a valid request that cannot be served in this way */
    BRIM_ERROR_DRIVER = 8,        /* the driver refused; see brim_last_driver_error() */
    BRIM_ERROR_DEVICE_LOST = 9,   /* a fatal fault, which the device now keeps returning */
    BRIM_ERROR_FORKED = 10,       /* a forked child used its parent's GPU or spill file */
    BRIM_ERROR_COMPILE = 11,      /* a kernel does not compile; the message has the log */
    BRIM_ERROR_LAUNCH = 12,       /* a launch configuration is missing or over a limit */
    BRIM_ERROR_IO = 13,           /* a file could not be read or written */
    BRIM_ERROR_CANCELLED = 14     /* a progress callback asked to stop */
} brim_status;

/* Why this thread's last call failed; never NULL. Read or copy it at once: the thread's next call
 * into Brim may change it, even by succeeding, unless that is one of the functions here. */
const char *brim_last_error(void);

/* The CUresult behind that failure, or 0 if it did not come from the driver. */
int brim_last_driver_error(void);

/* For a failure of the program's own: copies the text as this thread's message, and returns
 * `status`. So `return brim_fail(BRIM_ERROR_IO, "no such file");` gives brim_scope_end() a message
 * to report. */
brim_status brim_fail(brim_status status, const char *message);

/* A fault in an equation or in labels, for a program that words its own message. */
typedef struct brim_error_details {
    size_t size; /* sizeof(brim_error_details) */
    /* The message without its quotation of the equation. With `has_label`, it has "{label}" in
     * place of the label's name. It lasts as long as the message. */
    const char *reason;
    int64_t label; /* as it was given, or the code point of its letter */
    int64_t extents[2];
    int operands[2]; /* that have those extents, or -1. The output comes after the inputs. */
    int position;    /* of the character at fault in the equation, from 1; or 0 */
    bool has_label;
} brim_error_details;

/* Fills `details` if this thread's last failure was such a fault, and says whether it was. */
bool brim_last_error_details(brim_error_details *details);

/* The constant's name, such as "BRIM_ERROR_SHAPE". The string is static, and never NULL. */
const char *brim_status_name(brim_status status);

/* The library's version, as "major.minor.patch". The string is static. */
const char *brim_version(void);

#ifdef __cplusplus
}
#endif

#endif
