#include "base/options.h"

#include "base/error.h"

#include <string.h>

enum { LARGEST_STRUCT = 4096 };

static brim_status read_size(const void *given, const char *name, size_t *size) {
    memcpy(size, given, sizeof *size);
    /* Not the size of a pointer to the struct, nor one that would cut a field in two. */
    if (*size <= sizeof *size || *size % sizeof *size || *size > LARGEST_STRUCT)
        return fail(BRIM_ERROR_ARGUMENT, "%s.size is %zu; set it to sizeof(%s)", name, *size, name);
    return BRIM_OK;
}

brim_status options_read(void *ours, size_t our_size, const void *given, const char *name) {
    memset(ours, 0, our_size);
    if (!given)
        return BRIM_OK;
    size_t size;
    TRY(read_size(given, name, &size));
    for (size_t i = our_size; i < size; i++)
        if (((const unsigned char *)given)[i])
            return fail(BRIM_ERROR_UNSUPPORTED, "%s sets a field that Brim %s does not have", name,
                        brim_version());
    memcpy(ours, given, size < our_size ? size : our_size);
    return BRIM_OK;
}

brim_status options_write(void *given, const void *ours, size_t our_size, const char *name) {
    if (!given)
        return fail(BRIM_ERROR_ARGUMENT, "the %s to fill is null", name);
    size_t size;
    TRY(read_size(given, name, &size));
    memcpy(given, ours, size < our_size ? size : our_size);
    memcpy(given, &size, sizeof size);
    return BRIM_OK;
}
