#include "kernel/launch/launch.h"

#include "base/error.h"
#include "base/integer.h"

#include <inttypes.h>

enum { WARP = 32, USUAL_THREADS = 256 };

static const char AXES[] = "xyz";

brim_status launch_require_config(const char *title, const brim_launch_config *config) {
    if (config && (config->grid.count || config->block.count))
        return BRIM_OK;
    return fail(BRIM_ERROR_LAUNCH,
                "%s was launched with no configuration, and there is no default. Give one, such as "
                "&(brim_launch_config){.grid = {1, {blocks}}, .block = {1, {threads}}}, or have "
                "brim_forall() size the launch",
                title);
}

/* Checks the grid's or the block's sizes, and pads them to three. */
static brim_status read_dimensions(const kernel_function *function, const char *part,
                                   const brim_dimensions *given, const int limits[3],
                                   unsigned sizes[3]) {
    if (given->count < 1 || given->count > 3)
        return fail(BRIM_ERROR_LAUNCH,
                    "%s: the %s has %d dimensions, not 1 to 3; their count comes first, as in "
                    ".%s = {2, {16, 8}}",
                    function->title, part, given->count, part);
    for (int axis = 0; axis < 3; axis++) {
        int64_t size = given->sizes[axis];
        if (axis >= given->count && size != 0 && size != 1)
            return fail(BRIM_ERROR_LAUNCH,
                        "%s: %s %c is %" PRId64 ", but the %s's count of dimensions is %d",
                        function->title, part, AXES[axis], size, part, given->count);
        if (axis < given->count && (size < 1 || size > limits[axis]))
            return fail(BRIM_ERROR_LAUNCH, "%s: %s %c is %" PRId64 "; %s allows 1 to %d",
                        function->title, part, AXES[axis], size, function->device->name,
                        limits[axis]);
        sizes[axis] = axis < given->count ? (unsigned)size : 1;
    }
    return BRIM_OK;
}

static brim_status check_config(const kernel_function *function, const brim_launch_config *config,
                                unsigned grid[3], unsigned block[3]) {
    const brim_device *device = function->device;
    const device_properties *limits = &device->properties;
    TRY(launch_require_config(function->title, config));
    TRY(read_dimensions(function, "grid", &config->grid, limits->max_grid, grid));
    TRY(read_dimensions(function, "block", &config->block, limits->max_block, block));
    int64_t threads = (int64_t)block[0] * block[1] * block[2];
    if (threads > limits->max_threads_per_block)
        return fail(BRIM_ERROR_LAUNCH,
                    "%s: a block of %u x %u x %u has %" PRId64 " threads; %s allows %d",
                    function->title, block[0], block[1], block[2], threads, device->name,
                    limits->max_threads_per_block);
    if (threads > function->max_threads)
        return fail(BRIM_ERROR_LAUNCH,
                    "%s: a block of %u x %u x %u has %" PRId64 " threads; this kernel's registers "
                    "or launch bounds allow %d",
                    function->title, block[0], block[1], block[2], threads, function->max_threads);
    if (config->shared_bytes > (size_t)(limits->max_shared_per_block - function->static_shared))
        return fail(BRIM_ERROR_LAUNCH,
                    "%s: %zu bytes of shared memory were asked for, beside the kernel's own %d; %s "
                    "allows a block %d in all",
                    function->title, config->shared_bytes, function->static_shared, device->name,
                    limits->max_shared_per_block);
    return BRIM_OK;
}

brim_status launch_function(kernel_function *function, const brim_launch_config *config,
                            void **parameters, brim_stream *stream) {
    unsigned grid[3], block[3];
    TRY(check_config(function, config, grid, block));
    bool captured = false;
    if (!function->is_kept)
        TRY(stream_is_captured(stream, &captured));
    if (captured)
        function->is_kept = true;
    return DRIVER(function->device, cuLaunchKernel, function->handle, grid[0], grid[1], grid[2],
                  block[0], block[1], block[2], (unsigned)config->shared_bytes, stream->handle,
                  parameters, NULL);
}

/* The block size with the highest occupancy. Among equals, the one nearest to the usual size. */
static brim_status find_best_threads(const kernel_function *function, int *best) {
    int best_resident = -1;
    int multiple = (int)min_i64(WARP, function->max_threads);
    for (int threads = multiple; threads <= function->max_threads; threads += multiple) {
        int blocks;
        TRY(DRIVER(function->device, cuOccupancyMaxActiveBlocksPerMultiprocessor, &blocks,
                   function->handle, threads, 0));
        int resident = blocks * threads;
        if (resident > best_resident || (resident == best_resident && threads <= USUAL_THREADS)) {
            best_resident = resident;
            *best = threads;
        }
    }
    return BRIM_OK;
}

brim_status launch_config_for_all(kernel_function *function, int64_t n,
                                  brim_launch_config *config) {
    int threads = function->best_threads;
    if (threads == 0) {
        threads = 1;
        TRY(find_best_threads(function, &threads));
        function->best_threads = threads;
    }
    int64_t most = (int64_t)function->device->properties.max_grid[0] * threads;
    if (n > most)
        return fail(BRIM_ERROR_LAUNCH,
                    "%s: n is %" PRId64 "; in blocks of %d threads, %s allows %" PRId64,
                    function->title, n, threads, function->device->name, most);
    *config = (brim_launch_config){.grid = {1, {ceil_div(n, threads)}}, .block = {1, {threads}}};
    return BRIM_OK;
}
