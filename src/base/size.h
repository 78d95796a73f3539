/* Sizes as people write them. It is inline, since the simulator reads its settings with it too. */
#ifndef BRIM_BASE_SIZE_H
#define BRIM_BASE_SIZE_H

#include <ctype.h>
#include <errno.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

/* Reads a whole number of bytes, or of K, M, G or T, which are powers of 1024. */
static inline bool size_parse(const char *text, int64_t *bytes) {
    static const char units[] = "KMGT";
    char *end;
    errno = 0;
    int64_t count = strtoll(text, &end, 10);
    const char *unit = *end ? strchr(units, toupper((unsigned char)*end)) : NULL;
    int64_t scale = unit ? INT64_C(1024) << 10 * (unit - units) : 1;
    return isdigit((unsigned char)*text) && !errno && !end[unit != NULL] &&
           !__builtin_mul_overflow(count, scale, bytes);
}

#endif
