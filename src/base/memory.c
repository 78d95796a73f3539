#include "base/memory.h"

#include "base/error.h"

#include <string.h>

enum { CACHE_LINE = 64 };

static _Thread_local unsigned failures;

unsigned host_failures(void) {
    return failures;
}

static void *reported(void *block, size_t count, size_t size) {
    failures += !block;
    if (!block)
        (void)fail(BRIM_ERROR_OUT_OF_MEMORY, "the host is out of memory: %.0f bytes were asked for",
                   (double)count * (double)size);
    return block;
}

void *host_calloc(size_t count, size_t size) {
    return reported(calloc(count ? count : 1, size), count, size);
}

void *host_alloc_aligned(size_t bytes) {
    void *block;
    if (posix_memalign(&block, CACHE_LINE, bytes ? bytes : 1) != 0)
        block = NULL;
    return reported(block, bytes, 1);
}

void *host_realloc(void *block, size_t count, size_t size) {
    return reported(reallocarray(block, count ? count : 1, size), count, size);
}

char *host_strdup(const char *string) {
    return reported(strdup(string), strlen(string) + 1, 1);
}
