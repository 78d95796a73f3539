/* Launches with buffer arguments: each buffer is acquired, and replaced by its pointer. */
#ifndef BRIM_KERNEL_LAUNCH_BUFFER_ARGUMENTS_H
#define BRIM_KERNEL_LAUNCH_BUFFER_ARGUMENTS_H

#include "kernel/source/declaration.h"

#include <brim/kernel.h>

typedef struct buffer_launch {
    const char *title;           /* the kernel's, for messages */
    const declaration *declared; /* likewise */
    const brim_arg *args;
    int count;
    brim_stream *stream;
    bool runs_nothing;
    brim_status (*launch)(const void *data, const brim_arg *args, int count);
    const void *data;
} buffer_launch;

/* Whether any argument is a buffer. False for a malformed list, which the launch then refuses. */
bool arguments_have_buffers(const brim_arg *args, int count);

brim_status arguments_with_buffers(const buffer_launch *call);

/* A pointer to a copy of host data, through the constant cache. It is read at each launch. */
brim_arg argument_constant(brim_arg_type element, const void *values, size_t bytes);

#endif
