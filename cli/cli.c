/* Messages, memory and numbers for the commands. */
#include "cli.h"

#include <errno.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

void print_error(const char *format, ...) {
    fflush(stdout);
    va_list arguments;
    va_start(arguments, format);
    fputs("brim: ", stderr);
    vfprintf(stderr, format, arguments);
    fputc('\n', stderr);
    va_end(arguments);
}

void *allocate(size_t count, size_t size) {
    void *block = calloc(count ? count : 1, size);
    if (!block)
        print_error("out of memory for %zu items of %zu bytes", count, size);
    return block;
}

bool parse_integer(const char *text, int64_t low, int64_t high, int64_t *value) {
    char *end;
    errno = 0;
    *value = strtoll(text, &end, 10);
    return errno == 0 && end != text && *end == '\0' && *value >= low && *value <= high;
}

bool parse_integer_option(const char *option, const char *text, int64_t low, int64_t high,
                          int64_t *value) {
    return parse_integer(text, low, high, value) ||
           complain("%s takes a whole number from %" PRId64 " to %" PRId64 ", not \"%s\"", option,
                    low, high, text);
}
