/* Entry points for devices and their primary contexts. */
#include "driver/device.h"

#include "driver/control.h"
#include "driver/green.h"
#include "driver/streams/capture.h"
#include "driver/streams/queue.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

enum { DRIVER_VERSION = 13000, ATTRIBUTE_SHARED_PER_BLOCK = 8, ATTRIBUTE_WARP_SIZE = 10 };

const int max_block_extents[3] = {1024, 1024, 64};
const int max_grid_extents[3] = {INT32_MAX, 65535, 65535};

CUresult device_from_ordinal(int ordinal, device **gpu) {
    if (ordinal < 0 || ordinal >= sim.options.devices)
        return REFUSE(CUDA_ERROR_INVALID_DEVICE, "there is no device %d among %d", ordinal,
                      sim.options.devices);
    *gpu = &sim.devices[ordinal];
    return CUDA_SUCCESS;
}

CUresult device_from_context(CUcontext context, device **gpu) {
    uintptr_t offset = (uintptr_t)context - (uintptr_t)sim.devices;
    if (offset >= sizeof sim.devices || offset % sizeof(device) != 0)
        return REFUSE(CUDA_ERROR_INVALID_CONTEXT, "%p is not a context", (void *)context);
    *gpu = (device *)context;
    return CUDA_SUCCESS;
}

CUresult device_check_current(void) {
    if (!this_thread.current)
        return REFUSE(CUDA_ERROR_INVALID_CONTEXT, "this thread has no current context");
    if (this_thread.current->references == 0)
        return REFUSE(ERROR_CONTEXT_IS_DESTROYED, "the current context has been released");
    return CUDA_SUCCESS;
}

void device_fault(device *gpu, CUresult code, const char *format, ...) {
    if (gpu->fault)
        return;
    gpu->fault = code;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(gpu->fault_message, sizeof gpu->fault_message, format, arguments);
    va_end(arguments);
}

CUresult cuInit(unsigned flags) {
    ENTER(NEEDS_NOTHING);
    REQUIRE(flags == 0);
    RETURN_IF_ERROR(control_configure_once());
    if (sim.options.devices == 0)
        return REFUSE(CUDA_ERROR_NO_DEVICE, "BRIM_SIM_DEVICES is 0");
    sim.started = true;
    return CUDA_SUCCESS;
}

CUresult cuDriverGetVersion(int *version) {
    ENTER(NEEDS_NOTHING);
    REQUIRE(version);
    *version = DRIVER_VERSION;
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetCount(int *count) {
    ENTER(NEEDS_INIT);
    REQUIRE(count);
    *count = sim.options.devices;
    return CUDA_SUCCESS;
}

CUresult cuDeviceGet(CUdevice *result, int ordinal) {
    ENTER(NEEDS_INIT);
    REQUIRE(result);
    device *gpu;
    RETURN_IF_ERROR(device_from_ordinal(ordinal, &gpu));
    *result = ordinal;
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetName(char *name, int capacity, CUdevice ordinal) {
    ENTER(NEEDS_INIT);
    REQUIRE(name && capacity > 0);
    device *gpu;
    RETURN_IF_ERROR(device_from_ordinal(ordinal, &gpu));
    snprintf(name, (size_t)capacity, "Simulated %s%s",
             strncmp(sim.card->name, "RTX", 3) == 0 ? "GeForce " : "", sim.card->name);
    return CUDA_SUCCESS;
}

/* Negative for an attribute that is not simulated. */
static int attribute_value(int attribute) {
    const card *model = sim.card;
    switch (attribute) {
    case CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK:
        return MAX_BLOCK_THREADS;
    case CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_X:
    case CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_X + 1:
    case CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_X + 2:
        return max_block_extents[attribute - CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_X];
    case CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_X:
    case CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_X + 1:
    case CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_X + 2:
        return max_grid_extents[attribute - CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_X];
    case ATTRIBUTE_SHARED_PER_BLOCK:
        return DEFAULT_SHARED_BYTES;
    case ATTRIBUTE_WARP_SIZE:
        return 32;
    case CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT:
        return sim.options.multiprocessors;
    case CU_DEVICE_ATTRIBUTE_CLOCK_RATE:
        return model->clock_khz;
    case CU_DEVICE_ATTRIBUTE_MEMORY_CLOCK_RATE:
        return model->memory_clock_khz;
    case CU_DEVICE_ATTRIBUTE_GLOBAL_MEMORY_BUS_WIDTH:
        return model->bus_bits;
    case CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE:
        return model->l2_bytes;
    case CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR:
        return model->processor_threads;
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR:
        return model->architecture / 10;
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR:
        return model->architecture % 10;
    case CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_MULTIPROCESSOR:
        return model->processor_shared_bytes;
    case CU_DEVICE_ATTRIBUTE_SINGLE_TO_DOUBLE_PRECISION_PERF_RATIO:
        return model->double_ratio;
    case CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN:
        return model->block_shared_bytes;
    case CU_DEVICE_ATTRIBUTE_VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED:
        return !sim.options.no_mapping;
    default:
        return -1;
    }
}

CUresult cuDeviceGetAttribute(int *value, int attribute, CUdevice ordinal) {
    ENTER(NEEDS_INIT);
    REQUIRE(value);
    device *gpu;
    RETURN_IF_ERROR(device_from_ordinal(ordinal, &gpu));
    int found = attribute_value(attribute);
    if (found < 0)
        return REFUSE(CUDA_ERROR_INVALID_VALUE, "attribute %d is not simulated", attribute);
    *value = found;
    return CUDA_SUCCESS;
}

CUresult cuDeviceTotalMem(size_t *bytes, CUdevice ordinal) {
    ENTER(NEEDS_INIT);
    REQUIRE(bytes);
    device *gpu;
    RETURN_IF_ERROR(device_from_ordinal(ordinal, &gpu));
    *bytes = sim.options.memory;
    return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRetain(CUcontext *context, CUdevice ordinal) {
    ENTER(NEEDS_INIT);
    REQUIRE(context);
    device *gpu;
    RETURN_IF_ERROR(device_from_ordinal(ordinal, &gpu));
    gpu->references++;
    sim.live.contexts++;
    *context = (CUcontext)gpu;
    return CUDA_SUCCESS;
}

/* CUDA would free what the context still owns. Here it stays, for leak tests to find. */
CUresult cuDevicePrimaryCtxRelease(CUdevice ordinal) {
    ENTER(NEEDS_INIT);
    if (ordinal < 0 || ordinal >= MAX_DEVICES || sim.devices[ordinal].references == 0)
        return REFUSE(CUDA_ERROR_INVALID_CONTEXT, "device %d is not retained", ordinal);
    device *gpu = &sim.devices[ordinal];
    sim.live.contexts--;
    if (--gpu->references == 0) {
        queue_finish_device(gpu);
        gpu->fault = CUDA_SUCCESS;
    }
    return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxGetState(CUdevice ordinal, unsigned *flags, int *active) {
    ENTER(NEEDS_INIT);
    REQUIRE(flags && active);
    device *gpu;
    RETURN_IF_ERROR(device_from_ordinal(ordinal, &gpu));
    *flags = 0;
    *active = gpu->references > 0;
    return CUDA_SUCCESS;
}

CUresult cuCtxGetCurrent(CUcontext *context) {
    ENTER(NEEDS_INIT);
    REQUIRE(context);
    *context = this_thread.green ? (CUcontext)this_thread.green : (CUcontext)this_thread.current;
    return CUDA_SUCCESS;
}

CUresult cuCtxGetDevice(CUdevice *handle) {
    ENTER(NEEDS_CONTEXT);
    REQUIRE(handle);
    *handle = (CUdevice)(this_thread.current - sim.devices);
    return CUDA_SUCCESS;
}

CUresult cuCtxSetCurrent(CUcontext context) {
    ENTER(NEEDS_INIT);
    green_context *green = green_from_context(context);
    device *gpu = green ? green->gpu : NULL;
    if (context && !green)
        RETURN_IF_ERROR(device_from_context(context, &gpu));
    this_thread.current = gpu;
    this_thread.green = green;
    return CUDA_SUCCESS;
}

CUresult cuCtxSynchronize(void) {
    ENTER(NEEDS_CONTEXT);
    RETURN_IF_ERROR(capture_forbid_device_wait(this_thread.current));
    queue_finish_device(this_thread.current);
    return this_thread.current->fault;
}
