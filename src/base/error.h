/* Setting the thread's message. The first error wins: one met in clean-up is only attached. */
#ifndef BRIM_BASE_ERROR_H
#define BRIM_BASE_ERROR_H

#include <brim/status.h>

void error_set(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* Sets the message and is `status`. A macro, so that analysers see the value. */
#define fail(status, ...) (error_set(__VA_ARGS__), error_set_status(status), (status))

/* The status that the message came with. It is BRIM_OK once later work has succeeded, which makes
 * the message stale. error_set() alone keeps it, for rewording a message. */
void error_set_status(brim_status status);
brim_status error_status(void);

/* Puts words before the message of a failure that is being passed on, and keeps its CUresult. */
void error_prefix(const char *format, ...) __attribute__((format(printf, 1, 2)));
#define fail_within(status, ...) (error_prefix(__VA_ARGS__), (status))

/* Stands for a label's name in the reason of brim_error_details. */
#define LABEL_MARK "{label}"

/* Sets the message to `reason`, with `label_name` in place of any LABEL_MARK, and keeps the details
 * until the next message. `label_name` may be NULL. */
void error_set_details(brim_status status, brim_error_details details, const char *reason,
                       const char *label_name);

/* Appends to the message where in the caller's text its fault is. */
void error_append_place(int position, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

/* Notes the CUresult behind the message just set. */
void error_set_driver_code(int code);

/* Changes whenever this thread sets a message, so it tells whether a user's callback left one. */
unsigned error_count(void);

/* Returns a failure to the caller. */
#define TRY(call)                                                                                  \
    do {                                                                                           \
        brim_status try_status = (call);                                                           \
        if (try_status != BRIM_OK)                                                                 \
            return try_status;                                                                     \
    } while (0)

/* Makes `call` whatever `status` holds, and leaves the earlier failure of the two in it. */
#define CLEAN_UP(status, call)                                                                     \
    do {                                                                                           \
        if ((status) == BRIM_OK) {                                                                 \
            (status) = (call);                                                                     \
        } else {                                                                                   \
            error_begin_attaching();                                                               \
            (void)(call);                                                                          \
            error_end_attaching();                                                                 \
        }                                                                                          \
    } while (0)

void error_begin_attaching(void);
void error_end_attaching(void);

#endif
