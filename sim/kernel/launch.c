/* Entry points for modules and launches. A function's handle is its module's. */
#include "base/integer.h"
#include "driver/device.h"
#include "driver/handle.h"
#include "driver/streams/stream.h"
#include "kernel/block.h"

#include <stdalign.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_PARAMETER_BYTES = 32764, PARAMETER_ALIGNMENT = 256 };
enum { EXTRA_BUFFER = 1, EXTRA_BUFFER_SIZE = 2 };

typedef struct queued_launch {
    CUfunction function;
    uint64_t serial;
    launch_shape shape;
    size_t parameter_bytes;
    char parameters[MAX_PARAMETER_BYTES]; /* only those in use are queued */
} queued_launch;

CUresult cuModuleLoadData(CUmodule *handle, const void *image) {
    ENTER(NEEDS_HEALTH);
    REQUIRE(handle && image);
    void *opened;
    module *loaded = handle_open(HANDLE_MODULE, sizeof *loaded, &opened);
    if (!loaded)
        return OUT_OF_HOST_MEMORY();
    CUresult result = module_load(loaded, image);
    if (result) {
        handle_close(HANDLE_MODULE, opened);
        module_unload(loaded);
        free(loaded);
        return result;
    }
    sim.live.modules++;
    *handle = opened;
    return CUDA_SUCCESS;
}

/* It waits for the device, as CUDA does. */
CUresult cuModuleUnload(CUmodule handle) {
    ENTER(NEEDS_CONTEXT);
    queue_finish_device(this_thread.current);
    FIND(module, loaded, HANDLE_MODULE, handle);
    handle_close(HANDLE_MODULE, handle);
    module_unload(loaded);
    free(loaded);
    sim.live.modules--;
    return this_thread.current->fault;
}

CUresult cuModuleGetFunction(CUfunction *function, CUmodule handle, const char *name) {
    ENTER(NEEDS_HEALTH);
    REQUIRE(function && name);
    FIND(module, loaded, HANDLE_MODULE, handle);
    if (strcmp(name, loaded->name) != 0)
        return REFUSE(CUDA_ERROR_NOT_FOUND, "the module has %s, not %s", loaded->name, name);
    *function = (CUfunction)handle;
    return CUDA_SUCCESS;
}

CUresult cuFuncGetAttribute(int *value, int attribute, CUfunction function) {
    ENTER(NEEDS_INIT);
    REQUIRE(value);
    FIND(module, loaded, HANDLE_MODULE, function);
    if (attribute == CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK)
        *value = loaded->max_threads;
    else if (attribute == CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES)
        *value = loaded->static_shared_bytes;
    else if (attribute == CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES)
        *value = loaded->max_dynamic_shared_bytes;
    else
        return REFUSE(CUDA_ERROR_INVALID_VALUE, "attribute %d is not simulated", attribute);
    return CUDA_SUCCESS;
}

CUresult cuFuncSetAttribute(CUfunction function, int attribute, int value) {
    ENTER(NEEDS_INIT);
    FIND(module, loaded, HANDLE_MODULE, function);
    REQUIRE(attribute == CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES);
    int limit = sim.card->block_shared_bytes - loaded->static_shared_bytes;
    if (value < 0 || value > limit)
        return REFUSE(CUDA_ERROR_INVALID_VALUE, "%d bytes of dynamic shared memory are not 0 to %d",
                      value, limit);
    loaded->max_dynamic_shared_bytes = value;
    return CUDA_SUCCESS;
}

/* Registers are not counted. */
CUresult cuOccupancyMaxActiveBlocksPerMultiprocessor(int *blocks, CUfunction function, int threads,
                                                     size_t shared_bytes) {
    ENTER(NEEDS_CONTEXT);
    REQUIRE(blocks && threads > 0);
    FIND(module, loaded, HANDLE_MODULE, function);
    *blocks = 0;
    if (threads > loaded->max_threads || shared_bytes > (size_t)loaded->max_dynamic_shared_bytes)
        return CUDA_SUCCESS;
    const card *model = sim.card;
    int reserved = model->processor_shared_bytes - model->block_shared_bytes;
    int64_t shared = (int64_t)shared_bytes + loaded->static_shared_bytes + reserved;
    int64_t fit = min_i64(model->processor_threads / round_up(threads, WARP_SIZE),
                          model->processor_shared_bytes / max_i64(shared, 1));
    *blocks = (int)min_i64(fit, model->processor_blocks);
    return CUDA_SUCCESS;
}

static CUresult check_shape(const module *loaded, const launch_shape *shape) {
    for (int axis = 0; axis < 3; axis++)
        if (shape->grid[axis] < 1 || shape->grid[axis] > (unsigned)max_grid_extents[axis] ||
            shape->block[axis] < 1 || shape->block[axis] > (unsigned)max_block_extents[axis])
            return REFUSE(CUDA_ERROR_INVALID_VALUE, "axis %c has %u blocks of %u threads",
                          "xyz"[axis], shape -> grid[axis], shape -> block[axis]);
    unsigned threads = shape->block[0] * shape->block[1] * shape->block[2];
    if (threads > (unsigned)loaded->max_threads)
        return REFUSE(CUDA_ERROR_INVALID_VALUE, "%s takes up to %d threads a block, not %u",
                      loaded->name, loaded->max_threads, threads);
    if (shape->shared_bytes > (unsigned)loaded->max_dynamic_shared_bytes)
        return REFUSE(CUDA_ERROR_INVALID_VALUE,
                      "%s is allowed %d bytes of dynamic shared memory, not %u", loaded->name,
                      loaded->max_dynamic_shared_bytes, shape->shared_bytes);
    return CUDA_SUCCESS;
}

static CUresult pack_parameters(const brim_sim_kernel *kernel, void **parameters, void **extra,
                                queued_launch *launch) {
    size_t bytes = 0;
    for (int i = 0; i < kernel->parameter_count; i++) {
        size_t offset = (size_t)round_up((int64_t)bytes, kernel->alignments[i]);
        bytes = offset + kernel->sizes[i];
        REQUIRE(bytes <= MAX_PARAMETER_BYTES && !parameters != !extra);
        REQUIRE(!parameters || parameters[i]);
        if (parameters)
            memcpy(launch->parameters + offset, parameters[i], kernel->sizes[i]);
    }
    launch->parameter_bytes = bytes;
    if (!extra || bytes == 0)
        return CUDA_SUCCESS;
    const void *buffer = NULL;
    const size_t *buffer_bytes = NULL;
    for (; extra[0]; extra += 2) {
        buffer = extra[0] == (void *)EXTRA_BUFFER ? extra[1] : buffer;
        buffer_bytes = extra[0] == (void *)EXTRA_BUFFER_SIZE ? extra[1] : buffer_bytes;
    }
    REQUIRE(buffer && buffer_bytes && *buffer_bytes >= bytes);
    memcpy(launch->parameters, buffer, bytes);
    return CUDA_SUCCESS;
}

static void run_launch(device *gpu, const void *arguments) {
    static alignas(PARAMETER_ALIGNMENT) char parameters[MAX_PARAMETER_BYTES];
    static queued_launch launch;
    memcpy(&launch, arguments, offsetof(queued_launch, parameters));
    memcpy(parameters, (const char *)arguments + offsetof(queued_launch, parameters),
           launch.parameter_bytes);
    const module *loaded = handle_find(HANDLE_MODULE, launch.function);
    if (!loaded || loaded->serial != launch.serial)
        device_fault(gpu, CUDA_ERROR_LAUNCH_FAILED, "a kernel ran after its module was unloaded");
    else
        grid_run(loaded, &launch.shape,
                 (span){(uintptr_t)parameters, (uintptr_t)parameters + launch.parameter_bytes});
}

CUresult cuLaunchKernel(CUfunction function, unsigned grid_x, unsigned grid_y, unsigned grid_z,
                        unsigned block_x, unsigned block_y, unsigned block_z, unsigned shared_bytes,
                        CUstream handle, void **parameters, void **extra) {
    static queued_launch launch;
    ENTER(NEEDS_HEALTH);
    FIND(module, loaded, HANDLE_MODULE, function);
    stream *target;
    RETURN_IF_ERROR(stream_find(handle, &target));
    if (loaded->gpu != this_thread.current || target->queue->gpu != this_thread.current)
        return REFUSE(CUDA_ERROR_INVALID_HANDLE,
                      "the kernel, the stream and the current context differ in device");
    launch.function = function;
    launch.serial = loaded->serial;
    launch.shape =
        (launch_shape){{grid_x, grid_y, grid_z}, {block_x, block_y, block_z}, shared_bytes};
    RETURN_IF_ERROR(check_shape(loaded, &launch.shape));
    RETURN_IF_ERROR(pack_parameters(loaded->kernel, parameters, extra, &launch));
    size_t bytes = offsetof(queued_launch, parameters) + launch.parameter_bytes;
    return stream_submit(target,
                         &(work){.run = run_launch, .arguments = &launch, .argument_bytes = bytes});
}
