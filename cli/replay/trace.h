/* An allocation trace, read and checked: lines of `a ID BYTES` and `f ID`. */
#ifndef BRIM_CLI_REPLAY_TRACE_H
#define BRIM_CLI_REPLAY_TRACE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef struct trace_step {
    size_t bytes;
    uint32_t slot; /* stands for the ID; a slot is used again once it is free */
    bool frees;
} trace_step;

/* It ends with a free for each block that the file leaves live. */
typedef struct trace {
    trace_step *steps; /* the caller frees them, after a failure too */
    size_t count, slots, peak_live;
} trace;

bool trace_read(const char *path, trace *result);

#endif
