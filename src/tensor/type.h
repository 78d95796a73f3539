/* Facts about element types, in one table. These functions take a valid type. */
#ifndef BRIM_TENSOR_TYPE_H
#define BRIM_TENSOR_TYPE_H

#include <brim/tensor.h>
#include <stdbool.h>

typedef struct type_traits {
    const char *name;
    const char *cuda_name; /* in the built-in kernels' source */
    int size;
    int real_size; /* of the number, or of each part of a complex one */
} type_traits;

/* It is in the header so that a constant type's traits are constants. */
static const type_traits TYPE_TRAITS[] = {
    [BRIM_F16] = {.name = "f16", .cuda_name = "brim_f16", .size = 2, .real_size = 2},
    [BRIM_BF16] = {.name = "bf16", .cuda_name = "brim_bf16", .size = 2, .real_size = 2},
    [BRIM_F32] = {.name = "f32", .cuda_name = "float", .size = 4, .real_size = 4},
    [BRIM_F64] = {.name = "f64", .cuda_name = "double", .size = 8, .real_size = 8},
    [BRIM_C64] = {.name = "c64", .cuda_name = "Complex<float>", .size = 8, .real_size = 4},
    [BRIM_C128] = {.name = "c128", .cuda_name = "Complex<double>", .size = 16, .real_size = 8},
};

static inline int type_size(brim_type type) {
    return TYPE_TRAITS[type].size;
}

/* C aligns a complex number as one of its parts. */
static inline int type_alignment(brim_type type) {
    return TYPE_TRAITS[type].real_size;
}

static inline bool type_is_complex(brim_type type) {
    return TYPE_TRAITS[type].size != TYPE_TRAITS[type].real_size;
}

static inline bool type_is_double(brim_type type) {
    return TYPE_TRAITS[type].real_size == 8;
}

static inline bool type_is_16_bit(brim_type type) {
    return TYPE_TRAITS[type].real_size == 2;
}

static inline const char *type_cuda_name(brim_type type) {
    return TYPE_TRAITS[type].cuda_name;
}

#endif
