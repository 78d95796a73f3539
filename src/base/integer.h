/* Small integer arithmetic that C lacks. */
#ifndef BRIM_BASE_INTEGER_H
#define BRIM_BASE_INTEGER_H

#include <stddef.h>
#include <stdint.h>

#define COUNT_OF(array) ((int)(sizeof(array) / sizeof((array)[0])))

static inline int64_t min_i64(int64_t a, int64_t b) {
    return a < b ? a : b;
}

static inline int64_t max_i64(int64_t a, int64_t b) {
    return a > b ? a : b;
}

static inline size_t align_size(size_t bytes, size_t power_of_two) {
    return (bytes + power_of_two - 1) & ~(power_of_two - 1);
}

static inline size_t min_size(size_t a, size_t b) {
    return a < b ? a : b;
}

static inline size_t max_size(size_t a, size_t b) {
    return a > b ? a : b;
}

static inline int64_t abs_i64(int64_t value) {
    return value < 0 ? -value : value;
}

/* For value >= 0 and divisor > 0. */
static inline int64_t ceil_div(int64_t value, int64_t divisor) {
    return value / divisor + (value % divisor != 0);
}

static inline unsigned ceil_log2(int64_t value) {
    return value <= 1 ? 0 : 64 - (unsigned)__builtin_clzll((unsigned long long)value - 1);
}

/* The largest power of two that divides a number, or 0 for 0. That of several numbers joined by |
 * divides them all, so it is the alignment of any sum of their multiples. */
static inline int64_t lowest_bit(int64_t value) {
    return (int64_t)((uint64_t)value & -(uint64_t)value);
}

static inline int64_t round_up(int64_t value, int64_t multiple) {
    return ceil_div(value, multiple) * multiple;
}

/* The start of share number `index`, when `count` things are dealt into `shares` even ranges. */
static inline int64_t even_share_start(int64_t count, int64_t shares, int64_t index) {
    return count / shares * index + min_i64(index, count % shares);
}

static inline int64_t greatest_common_divisor(int64_t a, int64_t b) {
    return b ? greatest_common_divisor(b, a % b) : a;
}

/* The number itself if it has no factor up to 4096. */
static inline int64_t least_factor(int64_t number) {
    for (int64_t factor = 2; factor * factor <= number && factor <= 4096; factor++)
        if (number % factor == 0)
            return factor;
    return number;
}

#endif
