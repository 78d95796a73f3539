/* What a TAPP_tensor_info points to. */
#ifndef BRIM_TAPP_INFO_H
#define BRIM_TAPP_INFO_H

#include <brim.h>

typedef struct tensor_info {
    brim_type type;
    int rank;
    int64_t *extents, *strides; /* one block, which `extents` owns */
} tensor_info;

#endif
