/* Messages, memory, numbers and the clock for the commands. */
#include "cli.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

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

bool parse_memory_limit(const char *text, size_t *bytes) {
    static const char units[] = "KMGT";
    char *end;
    double value = strtod(text, &end);
    bool is_decimal = strspn(text, "0123456789.") == (size_t)(end - text);
    const char *unit = *end ? strchr(units, toupper((unsigned char)*end)) : NULL;
    if (unit) {
        value *= (double)(INT64_C(1024) << 10 * (unit - units));
        end++;
    }
    if (*end || !is_decimal || !(value >= 1 && value < 0x1p63))
        return complain("--memory-limit needs a size such as 65536, 512M or 1.5G, not \"%s\"",
                        text);
    *bytes = (size_t)value;
    return true;
}

bool parse_precision(const char *name, brim_precision *precision) {
    static const char *const names[] = {"default", "f64", "tf32", "split"};
    for (*precision = BRIM_PRECISION_DEFAULT; *precision <= BRIM_PRECISION_SPLIT; ++*precision)
        if (strcmp(name, names[*precision]) == 0)
            return true;
    return complain("--precision is \"%s\", but must be default, f64, tf32 or split", name);
}

double seconds_now(void) {
    struct timespec clock;
    clock_gettime(CLOCK_MONOTONIC, &clock);
    return (double)clock.tv_sec + 1e-9 * (double)clock.tv_nsec;
}
