/* A platform is one kind of GPU, "cuda" or "sim": its tables, shared by the whole process. */
#ifndef BRIM_DEVICE_LOADER_PLATFORM_H
#define BRIM_DEVICE_LOADER_PLATFORM_H

#include "device/api/tables.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>

typedef struct platform {
    const char *kind;
    brim_status (*load)(struct platform *self);
    _Atomic(const cuda_driver *) driver;
    _Atomic(const cuda_compiler *) compiler;
    _Atomic(const cuda_gemm *) gemm;
    const block_checker *checker; /* NULL for most; set before `driver` */
    atomic_bool started;
    bool in_child; /* this process was forked */
    bool forked;   /* and Brim had started the driver before that */
    pthread_mutex_t load_lock;
    pthread_mutex_t open_lock; /* held while a device is opened */
} platform;

enum { PLATFORM_CUDA, PLATFORM_SIM, PLATFORM_COUNT };

platform *platform_get(int index);

/* Loads and starts the driver, and counts its devices. Having none is BRIM_ERROR_UNAVAILABLE. */
brim_status platform_start(platform *self, int *count);

/* The driver if something in this process has loaded it, and else NULL. */
brim_status platform_loaded_driver(platform *self, const cuda_driver **driver);
/* Whether that would find one. It loads nothing. */
bool platform_is_in_process(const platform *self);

/* Each loads its library on first need, and tries again after a failure. */
brim_status platform_compiler(platform *self, const cuda_compiler **compiler);
brim_status platform_gemm(platform *self, const cuda_gemm **gemm);

/* The status and message for a driver call that failed on `subject`, a device or a platform. */
brim_status platform_driver_error(const platform *self, const char *subject, CUresult result,
                                  const char *call);
brim_status platform_fork_error(const platform *self);

#endif
