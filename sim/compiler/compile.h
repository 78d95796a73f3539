/* The compiler table. These functions do not take the simulator's lock. */
#ifndef BRIM_SIM_COMPILER_COMPILE_H
#define BRIM_SIM_COMPILER_COMPILE_H

#include "device/api/tables.h"

#include <stdbool.h>
#include <stdint.h>

const char *compiler_identity(void);
brim_status compile_kernel(const compile_request *request, compile_result *result);

/* An image is this header, the kernel's name with its terminator, and a shared library. */
typedef struct image_header {
    uint64_t version; /* image_version() of the simulator that made it */
    uint64_t name_bytes, library_bytes;
    int64_t architecture;
} image_header;

uint64_t image_version(void);

/* TMPDIR, or else /tmp. */
const char *scratch_parent(void);

#endif
