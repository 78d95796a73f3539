/* A launch's arguments: their types, the check against a kernel's parameters, and their packing. */
#ifndef BRIM_KERNEL_LAUNCH_ARGUMENTS_H
#define BRIM_KERNEL_LAUNCH_ARGUMENTS_H

#include "kernel/function.h"
#include "kernel/launch/pointer_check.h"
#include "kernel/source/declaration.h"

/* Where the pointer of a pointer or tensor argument came from. It is kept in the argument's
 * `bytes`. */
typedef enum argument_origin {
    ORIGIN_RAW,
    ORIGIN_READ_BUFFER,
    ORIGIN_WRITTEN_BUFFER
} argument_origin;

typedef struct argument_list {
    const char *title;           /* the kernel's, for messages */
    const declaration *declared; /* likewise */
    const brim_arg *args;
    int count;
    kernel_parameter types[KERNEL_MAX_PARAMETERS];
    void *addresses[KERNEL_MAX_PARAMETERS];                      /* as cuLaunchKernel takes them */
    int64_t views[KERNEL_MAX_PARAMETER_BYTES / sizeof(int64_t)]; /* the tensors' brim_views */
} argument_list;

/* Checks each argument by itself, and fills the rest of a list whose first four fields are set. */
brim_status arguments_read(argument_list *list);

/* Checks the count, the types and the pointers' alignment. */
brim_status arguments_match(const argument_list *list, const kernel_function *function);

/* Refuses a buffer that is held for reading, for a parameter that is not const. Sets *must_wait if
 * a pointer is held on the host, whose release does not wait for any stream. */
brim_status arguments_check_access(const argument_list *list, const kernel_function *function,
                                   bool *must_wait);

/* Refuses a pointer to ordinary host memory, whose use would be a fatal fault of the context. */
brim_status arguments_check_pointers(const argument_list *list, brim_device *device,
                                     device_ranges *known);

#endif
