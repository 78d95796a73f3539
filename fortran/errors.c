#include "errors.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

static _Thread_local struct {
    TAPP_error error;
    char details[2048];
} latest;

void note_error(TAPP_error error, const char *format, ...) {
    va_list values;
    va_start(values, format);
    latest.error = error;
    vsnprintf(latest.details, sizeof latest.details, format, values);
    va_end(values);
}

TAPP_error error_of_program(brim_status status) {
    if (status == BRIM_OK)
        return 0;
    note_error(ERROR_FORTRAN + (int)status, "%s", brim_last_error());
    return latest.error;
}

size_t brim_fortran_explain(TAPP_error error, size_t capacity, char *message) {
    const char *details = error == latest.error ? latest.details : "";
    if (error < ERROR_FORTRAN || error > ERROR_FORTRAN + BRIM_ERROR_CANCELLED)
        return TAPP_explain_error(error, capacity, message);
    if (error == ERROR_FORTRAN)
        snprintf(message, capacity, "A Fortran argument is refused%s%s", *details ? ": " : "",
                 details);
    else
        snprintf(message, capacity, "%s",
                 *details ? details : brim_status_name((brim_status)(error - ERROR_FORTRAN)));
    return strlen(message);
}
