/* Reading and writing single elements of any type, and the size of many. */
#ifndef BRIM_CLI_ELEMENTS_H
#define BRIM_CLI_ELEMENTS_H

#include <brim.h>

static inline bool is_complex(brim_type type) {
    return type == BRIM_C64 || type == BRIM_C128;
}

/* The bits of a significand, the hidden one included. */
int significand_bits(brim_type type);

/* Of a dense array. It is PTRDIFF_MAX for one that is larger, which nothing can hold. */
size_t layout_bytes(const brim_layout *layout);

brim_scalar element_load(brim_type type, const void *array, int64_t index);

/* Rounds to the nearest value. For a 16-bit type that must be finite. */
void element_store(brim_type type, void *array, int64_t index, brim_scalar value);

#endif
