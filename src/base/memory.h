/* Host allocation. A NULL result has set the message: return BRIM_ERROR_OUT_OF_MEMORY.
 * Everything here is released with free(). */
#ifndef BRIM_BASE_MEMORY_H
#define BRIM_BASE_MEMORY_H

#include <stdlib.h>

/* Zeroed. A count of 0 is not a failure. */
void *host_calloc(size_t count, size_t size);

/* Aligned to a cache line, and not zeroed. */
void *host_alloc_aligned(size_t bytes);

/* On failure the old block stays valid. */
void *host_realloc(void *block, size_t count, size_t size);

char *host_strdup(const char *string);

/* How many of this thread's calls of the above have failed. */
unsigned host_failures(void);

#endif
