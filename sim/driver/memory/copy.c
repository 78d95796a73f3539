/* Entry points for copies and fills. Addresses are checked when queued, and again when run. */
#include "driver/device.h"
#include "driver/memory/memory.h"
#include "driver/streams/stream.h"

#include <stdio.h>

typedef struct copy {
    uintptr_t to, from;
    size_t bytes;                           /* of a row */
    size_t more_rows, to_pitch, from_pitch; /* 0 unless it has two dimensions */
    const device *to_owner, *from_owner;    /* in a peer copy, which has their rights */
    bool to_pageable, from_pageable, fills;
    unsigned char value;
} copy;

static bool side_allowed(const device *gpu, uintptr_t address, size_t bytes, memory_use use,
                         char *problem) {
    if (memory_allows(gpu, address, bytes, use | USE_COPY))
        return true;
    char place[MESSAGE_BYTES / 2];
    memory_describe(address, bytes, place, sizeof place);
    snprintf(problem, MESSAGE_BYTES, "%s %zu bytes at %p, %s",
             use == USE_WRITE ? "writes" : "reads", bytes, (void *)address, place);
    return false;
}

static bool copy_allowed(const device *gpu, const copy *job, char *problem) {
    size_t written = job->more_rows * job->to_pitch + job->bytes;
    size_t read = job->more_rows * job->from_pitch + job->bytes;
    return (job->to_pageable || side_allowed(job->to_owner ? job->to_owner : gpu, job->to, written,
                                             USE_WRITE, problem)) &&
           (job->fills || job->from_pageable ||
            side_allowed(job->from_owner ? job->from_owner : gpu, job->from, read, USE_READ,
                         problem));
}

static bool copy_rows(const copy *job) {
    for (size_t row = 0; row <= job->more_rows; row++)
        if (!memory_copy(job->to + row * job->to_pitch, job->from + row * job->from_pitch,
                         job->bytes))
            return false;
    return true;
}

static void run_copy(device *gpu, const void *arguments) {
    const copy *job = arguments;
    char problem[MESSAGE_BYTES];
    const char *kind = job->fills ? "fill" : "copy";
    if (!copy_allowed(gpu, job, problem))
        device_fault(gpu, CUDA_ERROR_ILLEGAL_ADDRESS, "a queued %s %s", kind, problem);
    else if (job->fills ? !memory_set(job->to, job->value, job->bytes) : !copy_rows(job))
        device_fault(gpu, CUDA_ERROR_ILLEGAL_ADDRESS,
                     "a queued %s of %zu bytes to %p failed on the host: %m", kind, job->bytes,
                     (void *)job->to);
}

static CUresult submit_copy(const copy *job, CUstream handle) {
    stream *target;
    RETURN_IF_ERROR(stream_find_healthy(handle, &target));
    if (job->bytes == 0)
        return CUDA_SUCCESS;
    char problem[MESSAGE_BYTES];
    if (!copy_allowed(target->queue->gpu, job, problem))
        return REFUSE(CUDA_ERROR_INVALID_VALUE, "it %s", problem);
    return stream_submit(target,
                         &(work){.run = run_copy, .arguments = job, .argument_bytes = sizeof *job});
}

static bool is_pageable(CUdeviceptr address) {
    return address && !region_at(address) && !mapping_reservation(address);
}

CUresult cuMemcpyAsync(CUdeviceptr to, CUdeviceptr from, size_t bytes, CUstream handle) {
    ENTER(NEEDS_HEALTH);
    copy job = {.to = to, .from = from, .bytes = bytes};
    job.to_pageable = is_pageable(to);
    job.from_pageable = is_pageable(from);
    return submit_copy(&job, handle);
}

static uintptr_t side_address(int type, const void *host, CUdeviceptr on_device) {
    return type == CU_MEMORYTYPE_HOST     ? (uintptr_t)host
           : type == CU_MEMORYTYPE_DEVICE ? on_device
                                          : 0;
}

CUresult cuMemcpy2DAsync(const CUDA_MEMCPY2D *given, CUstream handle) {
    ENTER(NEEDS_HEALTH);
    REQUIRE(given && given->srcPitch <= INT32_MAX && given->dstPitch <= INT32_MAX);
    REQUIRE(given->srcXInBytes + given->WidthInBytes <= given->srcPitch &&
            given->dstXInBytes + given->WidthInBytes <= given->dstPitch);
    copy job = {.to = side_address(given->dstMemoryType, given->dstHost, given->dstDevice),
                .from = side_address(given->srcMemoryType, given->srcHost, given->srcDevice),
                .bytes = given->Height ? given->WidthInBytes : 0,
                .more_rows = given->Height - 1,
                .to_pitch = given->dstPitch,
                .from_pitch = given->srcPitch};
    REQUIRE(job.to && job.from);
    job.to += given->dstY * given->dstPitch + given->dstXInBytes;
    job.from += given->srcY * given->srcPitch + given->srcXInBytes;
    job.to_pageable = given->dstMemoryType == CU_MEMORYTYPE_HOST && is_pageable(job.to);
    job.from_pageable = given->srcMemoryType == CU_MEMORYTYPE_HOST && is_pageable(job.from);
    return submit_copy(&job, handle);
}

static CUresult find_owner(CUcontext context, CUdeviceptr address, const device **owner) {
    device *gpu;
    RETURN_IF_ERROR(device_from_context(context, &gpu));
    const region *found = region_at(address);
    if (found && (!found->storage || found->owner != gpu))
        return REFUSE(CUDA_ERROR_INVALID_VALUE, "%#llx is not memory of device %d", address,
                      device_ordinal(gpu));
    *owner = gpu;
    return CUDA_SUCCESS;
}

CUresult cuMemcpyPeerAsync(CUdeviceptr to, CUcontext to_context, CUdeviceptr from,
                           CUcontext from_context, size_t bytes, CUstream handle) {
    ENTER(NEEDS_HEALTH);
    copy job = {.to = to, .from = from, .bytes = bytes};
    RETURN_IF_ERROR(find_owner(to_context, to, &job.to_owner));
    RETURN_IF_ERROR(find_owner(from_context, from, &job.from_owner));
    return submit_copy(&job, handle);
}

CUresult cuMemsetD8Async(CUdeviceptr to, unsigned char value, size_t bytes, CUstream handle) {
    ENTER(NEEDS_HEALTH);
    return submit_copy(&(copy){.to = to, .bytes = bytes, .fills = true, .value = value}, handle);
}
