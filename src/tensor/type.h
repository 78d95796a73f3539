/* Facts about element types. */
#ifndef BRIM_TENSOR_TYPE_H
#define BRIM_TENSOR_TYPE_H

#include <brim/tensor.h>
#include <stdbool.h>

static inline bool type_is_complex(brim_type type) {
    return type == BRIM_C64 || type == BRIM_C128;
}

static inline bool type_is_double(brim_type type) {
    return type == BRIM_F64 || type == BRIM_C128;
}

/* Bytes in an element of a valid type. */
static inline int type_size(brim_type type) {
    return (type == BRIM_F16 || type == BRIM_BF16 ? 2 : 4)
           << (type_is_complex(type) + type_is_double(type));
}

/* What C guarantees: a complex number is aligned as one of its parts. */
static inline int type_alignment(brim_type type) {
    return type_size(type) >> type_is_complex(type);
}

#endif
