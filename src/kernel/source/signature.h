/* A kernel's parameter types, as the compiler saw them. signature.cuh is the other half. */
#ifndef BRIM_KERNEL_SOURCE_SIGNATURE_H
#define BRIM_KERNEL_SOURCE_SIGNATURE_H

#include "base/text.h"

#include <brim/kernel.h>

/* What every driver accepts. */
enum { KERNEL_MAX_PARAMETERS = 256, KERNEL_MAX_PARAMETER_BYTES = 4096 };

enum {
    KIND_VALUE = 1,
    KIND_POINTER,
    KIND_TENSOR,
    KIND_STRUCT,
    KIND_NO_MATCH, /* marks the stand-in for a specialisation that does not exist */
};

/* The element type of a void *, which takes any pointer. */
enum { TYPE_ANY = 255 };

/* The type of a parameter or of an argument. */
typedef struct kernel_parameter {
    uint8_t kind;
    bool is_const;   /* a parameter's elements are; never set for an argument */
    uint16_t type;   /* a brim_arg_type */
    uint32_t amount; /* a struct's bytes, a tensor's rank, or the alignment a pointer must have */
} kernel_parameter;

/* Ends a source whose kernel's address has the type brim_kernel_type. */
void signature_append_table(text *source);

/* Finds the table in the image. The caller frees *parameters. */
brim_status signature_read(const void *image, size_t image_size, kernel_parameter **parameters,
                           int *count);

/* For a brim_arg_type other than BRIM_ARG_OPAQUE. */
size_t arg_type_size(int type);

/* As a kernel's source spells it; "void" for BRIM_ARG_OPAQUE and TYPE_ANY. */
const char *arg_type_name(int type);

/* Such as "float", "double *" or "a struct of 12 bytes". */
typedef struct type_phrase {
    char characters[64];
} type_phrase;
type_phrase parameter_phrase(kernel_parameter parameter);

#endif
