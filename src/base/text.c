#include "base/text.h"

#include "base/error.h"
#include "base/memory.h"

#include <stdarg.h>
#include <stdio.h>

void text_append(text *out, const char *format, ...) {
    if (out->failed)
        return;
    va_list arguments;
    va_start(arguments, format);
    size_t needed = out->length + (size_t)vsnprintf(NULL, 0, format, arguments) + 1;
    va_end(arguments);
    if (needed > out->capacity) {
        char *grown = host_realloc(out->characters, needed, 2);
        if (!grown) {
            out->failed = true;
            return;
        }
        out->characters = grown;
        out->capacity = 2 * needed;
    }
    va_start(arguments, format);
    vsnprintf(out->characters + out->length, needed - out->length, format, arguments);
    va_end(arguments);
    out->length = needed - 1;
}

brim_status text_finish(text *out, char **string) {
    text_append(out, "%s", "");
    text finished = *out;
    *out = (text){0};
    if (finished.failed) {
        free(finished.characters);
        /* Other calls may have set the message since the append failed. */
        return fail(BRIM_ERROR_OUT_OF_MEMORY,
                    "the host is out of memory: a text of %zu bytes cannot grow", finished.length);
    }
    *string = finished.characters;
    return BRIM_OK;
}
