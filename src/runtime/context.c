#include "runtime/context.h"

#include "base/error.h"
#include "base/memory.h"
#include "buffer/buffer.h"
#include "contract/gpu/cublas/blas.h"
#include "kernel/cache.h"
#include "pool/pool.h"
#include "runtime/plan_cache.h"
#include "runtime/scopes/scope.h"
#include "runtime/statistics.h"

struct brim_context {
    device_set *devices;
};

static brim_status detach(brim_device *device) {
    plan_cache_detach(device);
    brim_status status = statistics_detach(device);
    CLEAN_UP(status, scope_streams_detach(device));
    CLEAN_UP(status, blas_detach(device));
    CLEAN_UP(status, buffers_detach(device));
    if (device->kernels)
        CLEAN_UP(status, kernel_cache_detach(device));
    CLEAN_UP(status, pools_detach(device));
    return status;
}

static brim_status attach(brim_device *device) {
    TRY(pools_attach(device));
    brim_status status = buffers_attach(device);
    if (status == BRIM_OK && device_is_gpu(device))
        status = kernel_cache_attach(device);
    if (status == BRIM_OK && device_is_gpu(device))
        status = blas_attach(device);
    if (status == BRIM_OK)
        status = statistics_attach(device);
    if (status != BRIM_OK)
        CLEAN_UP(status, detach(device));
    return status;
}

static const device_hooks hooks = {attach, detach, pools_retire_stream};

brim_status brim_context_create(brim_context **context) {
    if (!context)
        return fail(BRIM_ERROR_ARGUMENT, "the place for the context is null");
    brim_context *made = host_calloc(1, sizeof *made);
    if (!made)
        return BRIM_ERROR_OUT_OF_MEMORY;
    brim_status status = device_set_create(&hooks, &made->devices);
    if (status == BRIM_OK)
        *context = made;
    else
        free(made);
    return status;
}

brim_status brim_context_destroy(brim_context *context) {
    if (!context)
        return BRIM_OK;
    scopes_forget_context(context->devices);
    /* Kept plans hold kernels of the GPUs, which are detached before the CPU. */
    plan_cache_detach(device_set_cpu(context->devices));
    brim_status status = buffers_destroy_all(context->devices);
    CLEAN_UP(status, device_set_destroy(context->devices));
    free(context);
    return status;
}

/* Threads race to make it, with no lock for a fork to leave held. */
static brim_status process_devices(device_set **devices) {
    static _Atomic(device_set *) shared;
    *devices = shared;
    if (*devices)
        return BRIM_OK;
    device_set *made;
    TRY(device_set_create(&hooks, &made));
    if (!atomic_compare_exchange_strong(&shared, devices, made))
        return device_set_destroy(made);
    *devices = made;
    return BRIM_OK;
}

brim_status context_devices(brim_context *context, device_set **devices) {
    if (!context)
        return process_devices(devices);
    *devices = context->devices;
    return BRIM_OK;
}

brim_status context_for_plan(const brim_plan_options *options, device_set **devices) {
    *devices = options->device ? options->device->set : NULL;
    if (!*devices || options->context)
        TRY(context_devices(options->context, devices));
    TRY(device_set_check_open(*devices));
    if (options->device && options->device->set != *devices)
        return fail(BRIM_ERROR_ARGUMENT, "%s belongs to another context than the one given",
                    options->device->name);
    return BRIM_OK;
}
