/* The handles that callers hold. As with CUDA, a closed one soon comes back for another object. */
#ifndef BRIM_SIM_DRIVER_HANDLE_H
#define BRIM_SIM_DRIVER_HANDLE_H

#include "driver/call.h"

typedef enum handle_kind {
    HANDLE_STREAM,
    HANDLE_EVENT,
    HANDLE_MEMORY,
    HANDLE_MODULE,
    HANDLE_GRAPH,
    HANDLE_EXECUTABLE,
    HANDLE_USER_OBJECT,
    HANDLE_GEMM,
    HANDLE_KINDS
} handle_kind;

/* Allocates a zeroed object and a handle for it. NULL if the host is out of memory. */
void *handle_open(handle_kind kind, size_t object_bytes, void **handle);

/* NULL, with the refusal explained, unless `handle` is an open one of this kind. */
void *handle_find(handle_kind kind, const void *handle);

/* The caller frees the object with free(), now or later. */
void handle_close(handle_kind kind, const void *handle);

/* Declares `name` as the handle's object, or returns an error. */
// NOLINTBEGIN(bugprone-macro-parentheses): a declarator takes none
#define FIND(type, name, kind, handle)                                                             \
    type *name = handle_find(kind, handle);                                                        \
    if (!name)                                                                                     \
    return CUDA_ERROR_INVALID_HANDLE
// NOLINTEND(bugprone-macro-parentheses)

#endif
