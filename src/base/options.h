/* Reading a public struct that starts with its size, from an older or a newer program. */
#ifndef BRIM_BASE_OPTIONS_H
#define BRIM_BASE_OPTIONS_H

#include <brim/status.h>
#include <stddef.h>

/* Fills `ours` from `given`, which may be NULL. Fields that the caller lacks become zero, and ones
 * that we lack must be zero. `name` is the struct's, for the message. */
brim_status options_read(void *ours, size_t our_size, const void *given, const char *name);

/* Fills as much of the caller's struct as both sides know, and leaves its size as it was. */
brim_status options_write(void *given, const void *ours, size_t our_size, const char *name);

#endif
