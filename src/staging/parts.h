/* Widths for cutting an extent into parts, as tiles and slices do. The last part may be short. */
#ifndef BRIM_STAGING_PARTS_H
#define BRIM_STAGING_PARTS_H

#include "base/integer.h"

enum { PART_COUNTS_TRIED = 64 };

/* Kernels run best on a width that is a multiple of this, for parts about `width` wide. */
static inline int64_t round_part_unit(int64_t width) {
    return width >= 1024 ? 128 : width >= 128 ? 32 : width >= 32 ? 8 : 1;
}

/* The width of the fewest equal parts, from `least` to `most` of them, that is a multiple of
 * `unit`. It is 0 if the first few counts give none. */
static inline int64_t equal_part(int64_t extent, int64_t least, int64_t most, int64_t unit) {
    for (int64_t parts = least; parts <= most && parts - least < PART_COUNTS_TRIED; parts++)
        if (extent % parts == 0 && extent / parts % unit == 0)
            return extent / parts;
    return 0;
}

/* The best width of at most `widest`. Equal parts need no second instance of each node, so
 * up to a third more of them are preferred to parts with a short one. */
static inline int64_t width_within(int64_t extent, int64_t widest) {
    int64_t least = ceil_div(extent, widest);
    int64_t equal = equal_part(extent, least, least + least / 3, 1);
    if (equal)
        return equal;
    int64_t even = ceil_div(extent, least), round = round_up(even, round_part_unit(even));
    return round <= widest ? round : even;
}

#endif
