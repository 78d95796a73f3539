#include "base/text.h"

#include "base/error.h"
#include "base/memory.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

/* Makes room for so many more bytes, and a terminator. */
static bool reserve(text *out, size_t bytes) {
    size_t needed = out->length + bytes + 1;
    if (!out->failed && needed > out->capacity) {
        char *grown = host_realloc(out->characters, needed, 2);
        out->failed = !grown;
        if (grown) {
            out->characters = grown;
            out->capacity = 2 * needed;
        }
    }
    return !out->failed;
}

void text_append(text *out, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    size_t bytes = (size_t)vsnprintf(NULL, 0, format, arguments);
    va_end(arguments);
    if (!reserve(out, bytes))
        return;
    va_start(arguments, format);
    vsnprintf(out->characters + out->length, bytes + 1, format, arguments);
    va_end(arguments);
    out->length += bytes;
}

void text_append_string(text *out, const char *string) {
    size_t bytes = strlen(string);
    if (!reserve(out, bytes))
        return;
    memcpy(out->characters + out->length, string, bytes + 1);
    out->length += bytes;
}

brim_status text_finish(text *out, char **string) {
    text_append_string(out, "");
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
