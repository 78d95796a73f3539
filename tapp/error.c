/* An error's number gives its kind, and a note on the thread gives its operands and extents. */
#include "error.h"

#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>

enum { DETAILS_CAPACITY = 1024, ERROR_LIMIT = 256, SERIAL_LIMIT = 1 << 22 };

static const char *const descriptions[ERROR_LIMIT] = {
    [SUCCESS] = "Success",
    [ERROR_EXTENTS_A_B] = "A label has different extents in A and B",
    [ERROR_EXTENTS_A_D] = "A label has different extents in A and D",
    [ERROR_EXTENTS_B_D] = "A label has different extents in B and D",
    [ERROR_LABEL_ONLY_IN_D] = "A label of D is in neither A nor B",
    [ERROR_RANK_C_D] = "C and D differ in rank",
    [ERROR_LABELS_C_D] = "C and D differ in their labels or in the labels' order",
    [ERROR_EXTENTS_C_D] = "C and D differ in their extents",
    [ERROR_D_OVERLAPS_ITSELF] = "Two elements of D share an address",
    [ERROR_EXTENTS_A_A] = "A label is repeated in A with different extents",
    [ERROR_EXTENTS_B_B] = "A label is repeated in B with different extents",
    [ERROR_NULL_C] = "C is NULL, but beta is not 0",
    [ERROR_NEGATIVE_RANK] = "A tensor's rank is negative",
    [ERROR_NEGATIVE_EXTENT] = "An extent is negative",
    [ERROR_ARGUMENT] = "An argument is null or out of range",
    [ERROR_FROM_BRIM + BRIM_ERROR_SHAPE] = "The operands' shapes do not agree",
    [ERROR_FROM_BRIM + BRIM_ERROR_OVERLAP] = "D overlaps another operand",
    [ERROR_TOO_LARGE] = "A size is too large",
    [ERROR_OUT_OF_MEMORY] = "Out of memory",
    [ERROR_FROM_BRIM + BRIM_ERROR_UNAVAILABLE] = "A device, or a library that it needs, is missing",
    [ERROR_FROM_BRIM + BRIM_ERROR_UNSUPPORTED] = "The request cannot be served in this way",
    [ERROR_FROM_BRIM + BRIM_ERROR_DRIVER] = "The GPU's driver refused a call",
    [ERROR_FROM_BRIM + BRIM_ERROR_DEVICE_LOST] = "The GPU has met a fatal fault",
    [ERROR_FROM_BRIM + BRIM_ERROR_FORKED] = "A forked child cannot use its parent's GPU",
    [ERROR_FROM_BRIM + BRIM_ERROR_COMPILE] = "A kernel does not compile",
    [ERROR_FROM_BRIM + BRIM_ERROR_LAUNCH] = "A kernel cannot be launched",
    [ERROR_FROM_BRIM + BRIM_ERROR_IO] = "A file cannot be read or written",
};

static _Thread_local struct {
    TAPP_error error;
    intptr_t object; /* the refused one that the details are about, or 0 */
    char details[DETAILS_CAPACITY];
} latest;

void note_error(TAPP_error error, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(latest.details, sizeof latest.details, format, arguments);
    va_end(arguments);
    latest.error = error;
    latest.object = 0;
}

TAPP_error error_from_status(brim_status status) {
    return status == BRIM_OK ? SUCCESS
                             : refuse(ERROR_FROM_BRIM + (int)status, "%s", brim_last_error());
}

intptr_t refused_object(void) {
    /* The serial number keeps one refusal from being explained with another's details. */
    static atomic_uint serial;
    latest.object = ((intptr_t)(serial++ % SERIAL_LIMIT) * ERROR_LIMIT + latest.error) * 2 + 1;
    return latest.object;
}

TAPP_error check_object(intptr_t object, const char *name) {
    if (is_live(object))
        return SUCCESS;
    TAPP_error error = (TAPP_error)((uintptr_t)object / 2 % ERROR_LIMIT);
    if (error == SUCCESS)
        return refuse(ERROR_ARGUMENT, "%s was never created", name);
    return object == latest.object ? error : refuse(error, "%s was refused when it was made", name);
}

bool TAPP_check_success(TAPP_error error) {
    return error == SUCCESS;
}

size_t TAPP_explain_error(TAPP_error error, size_t maxlen, char *message) {
    const char *description = error >= 0 && error < ERROR_LIMIT ? descriptions[error] : NULL;
    size_t capacity = message ? maxlen : 0;
    int length;
    if (!description)
        length = snprintf(message, capacity, "Unknown error %d", error);
    else if (error != SUCCESS && error == latest.error)
        length = snprintf(message, capacity, "%s: %s", description, latest.details);
    else
        length = snprintf(message, capacity, "%s", description);
    return capacity > 0 ? strlen(message) : (size_t)length;
}
