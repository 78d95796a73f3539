/* Whether strided tensors share an address. That is a knapsack problem, so the search is bounded.
 */
#ifndef BRIM_TENSOR_OVERLAP_H
#define BRIM_TENSOR_OVERLAP_H

#include <stdint.h>

enum { FOOTPRINT_MAX_MODES = 64 };

/* The bytes that a tensor which is not empty touches, relative to its element 0. */
typedef struct footprint {
    int64_t low, high; /* the first byte, and one past the last */
    int element_size;
    int mode_count;
    struct footprint_mode {
        int64_t stride; /* in bytes, positive */
        int64_t last;   /* the largest index */
    } modes[FOOTPRINT_MAX_MODES];
} footprint;

typedef enum overlap { OVERLAP_NO, OVERLAP_UNDECIDED, OVERLAP_YES } overlap;

void footprint_start(footprint *self, int element_size);
/* The stride counts elements, and is not 0. */
void footprint_add_mode(footprint *self, int64_t extent, int64_t stride);

overlap overlap_with_itself(const footprint *self);

/* For ranges that meet. `distance` is from the first's lowest byte to the second's highest. */
overlap overlap_search_between(const footprint *first, const footprint *second, int64_t distance);

/* Every run asks this of each operand, and most lie far apart. */
static inline overlap overlap_between(const void *first_pointer, const footprint *first,
                                      const void *second_pointer, const footprint *second) {
    uintptr_t first_low = (uintptr_t)first_pointer + (uintptr_t)first->low;
    uintptr_t second_last = (uintptr_t)second_pointer + (uintptr_t)second->high - 1;
    uintptr_t distance = second_last - first_low;
    if (distance >= (uintptr_t)(first->high - first->low + second->high - second->low - 1))
        return OVERLAP_NO;
    return overlap_search_between(first, second, (int64_t)distance);
}

#endif
