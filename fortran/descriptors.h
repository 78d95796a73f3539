/* Only C can read a descriptor, which is what lets one procedure take any type, rank or section
 * without a copy. */
#ifndef BRIM_FORTRAN_DESCRIPTORS_H
#define BRIM_FORTRAN_DESCRIPTORS_H

#include "errors.h"

#include <ISO_Fortran_binding.h>
#include <complex.h>

typedef struct layout {
    TAPP_datatype type;
    int rank;
    int64_t extents[CFI_MAX_RANK], strides[CFI_MAX_RANK];
} layout;

#pragma GCC visibility push(hidden)

/* The name is for messages. */
TAPP_error read_layout(const CFI_cdesc_t *array, const char *name, layout *out);

/* False if the scalar is not an integer, real or complex number of 32 or 64 bits. */
bool read_number(const CFI_cdesc_t *number, double complex *value);

#pragma GCC visibility pop

#endif
