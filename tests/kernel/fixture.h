/* What the kernel tests share. Each function fails the test if it cannot do its job. */
#ifndef BRIM_TESTS_KERNEL_FIXTURE_H
#define BRIM_TESTS_KERNEL_FIXTURE_H

#include "support/check.h"

#include <brim.h>

/* Kernel source that makes CONSTANT mean constexpr, if this NVRTC allows that of INFINITY. */
#define DEFINE_CONSTANT                                                                            \
    "#if __CUDACC_VER_MAJOR__ == 12 && __CUDACC_VER_MINOR__ < 3\n"                                 \
    "#define CONSTANT const\n"                                                                     \
    "#else\n"                                                                                      \
    "#define CONSTANT constexpr\n"                                                                 \
    "#endif\n"

/* An array of arguments and its length. */
#define ARGS(...)                                                                                  \
    (int)(sizeof((brim_arg[]){__VA_ARGS__}) / sizeof(brim_arg)), (brim_arg[]) {                    \
        __VA_ARGS__                                                                                \
    }

/* The device under test, in the process-wide context. */
brim_device *fixture_device(void);

/* `signature` may be NULL. */
brim_kernel *fixture_kernel(const char *source, const char *name, const char *signature);

/* Device memory that holds a copy of `bytes` of `values`. */
void *fixture_upload(const void *values, size_t bytes);

/* Waits for the device, copies the memory back, and frees it. */
void fixture_download(void *values, void *on_device, size_t bytes);

/* Points BRIM_CACHE_DIR at a new, empty folder, until fixture_remove_cache(). */
const char *fixture_empty_cache(void);
void fixture_remove_cache(void);

#endif
