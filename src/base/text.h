/* A string that grows. A failed append is remembered, so that only the end needs a check. */
#ifndef BRIM_BASE_TEXT_H
#define BRIM_BASE_TEXT_H

#include <brim/status.h>
#include <stdbool.h>
#include <stddef.h>

/* Starts as all zeros. */
typedef struct text {
    char *characters;
    size_t length, capacity;
    bool failed;
} text;

void text_append(text *out, const char *format, ...) __attribute__((format(printf, 2, 3)));

/* For a long string, which a format is slow to measure. */
void text_append_string(text *out, const char *string);

/* Hands the string to the caller, who frees it, or frees it and reports the lack of memory. */
brim_status text_finish(text *out, char **string);

#endif
