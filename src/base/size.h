/* Sizes as people write them. It is inline, since the simulator reads its settings with it too. */
#ifndef BRIM_BASE_SIZE_H
#define BRIM_BASE_SIZE_H

#include <ctype.h>
#include <errno.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

/* Reads a number, such as 64 or 1.5, of bytes or of K, M, G or T, which are powers of 1024. It does
 * without strtod(), whose decimal point depends on the locale. */
static inline bool size_parse(const char *text, int64_t *bytes) {
    static const char units[] = "KMGT";
    char *end;
    errno = 0;
    int64_t count = strtoll(text, &end, 10);
    double fraction = 0, place = 1;
    if (*end == '.' && isdigit((unsigned char)end[1]))
        while (isdigit((unsigned char)*++end))
            fraction += (*end - '0') / (place *= 10);
    const char *unit = *end ? strchr(units, toupper((unsigned char)*end)) : NULL;
    int64_t scale = unit ? INT64_C(1024) << 10 * (unit - units) : 1;
    return isdigit((unsigned char)*text) && !errno && !end[unit != NULL] &&
           !__builtin_mul_overflow(count, scale, bytes) &&
           !__builtin_add_overflow(*bytes, (int64_t)(fraction * (double)scale), bytes);
}

#endif
