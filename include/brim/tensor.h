/* Element types, layouts and tensors: plain values that own nothing. */
#ifndef BRIM_TENSOR_H
#define BRIM_TENSOR_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef enum brim_type {
    BRIM_F16 = 1,
    BRIM_BF16 = 2,
    BRIM_F32 = 3,
    BRIM_F64 = 4,
    BRIM_C64 = 5, /* two floats */
    BRIM_C128 = 6 /* two doubles */
} brim_type;

/* Bytes in an element, or 0 if this is not a type. */
size_t brim_type_size(brim_type type);

/* "f16", "bf16", "f32", "f64", "c64" or "c128", as a static string; NULL if this is not a type. */
const char *brim_type_name(brim_type type);

/* The arrays are borrowed, and may be NULL at rank 0. */
typedef struct brim_layout {
    brim_type type;
    int rank;
    const int64_t *extents;
    const int64_t *strides; /* in elements, of any sign; NULL means dense and row-major */
} brim_layout;

typedef enum brim_place {
    BRIM_PLACE_UNKNOWN = 0, /* Brim finds out */
    BRIM_PLACE_HOST = 1     /* saves the look-up, and is not checked */
} brim_place;

/* A handle, passed by value, to a buffer of <brim/buffer.h>. {0} is none. Using it after the buffer
 * is gone is an error, never a crash. Its fields are private. */
typedef struct brim_buffer {
    struct brim_buffer_record *record;
    uint64_t generation;
} brim_buffer;

typedef enum brim_access {
    BRIM_READ = 1,
    BRIM_WRITE = 2, /* of every byte: the old ones are not fetched */
    BRIM_READ_WRITE = 3
} brim_access;

/* Where a tensor's elements are: at a pointer, or in a buffer at an offset. Leave the other zero.
 * An input is only read, so its const may be cast away. */
typedef struct brim_data {
    void *pointer;    /* the element whose indices are all 0, aligned as C aligns its type */
    brim_place place; /* of the pointer */
    brim_buffer buffer;
    int64_t offset; /* bytes from the buffer's start to that element */
} brim_data;

typedef struct brim_tensor {
    brim_layout layout;
    brim_data data;
} brim_tensor;

#ifdef __cplusplus
}
#endif

#endif
