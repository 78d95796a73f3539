/* `bench_workspace [DEVICE]`: what a cycle with 50 temporaries costs the host, in a plain scope and
 * in a workspace. The two take turns, and the device is idle at the start of each cycle. */
#include "device/device.h"
#include "support.h"

#include <brim.h>
#include <stdio.h>
#include <stdlib.h>

enum { TEMPORARIES = 50, COUNT = 1024, WARM_CYCLES = 5, CYCLES = 301 };

typedef void temporary_use(brim_buffer temporary, brim_stream *stream, brim_kernel *kernel);

/* This leaves only the cost of the temporary itself. */
static void hold(brim_buffer temporary, brim_stream *stream, brim_kernel *kernel) {
    (void)kernel;
    check(brim_buffer_acquire(temporary, BRIM_WRITE, stream, &(void *){NULL}));
    check(brim_buffer_release(temporary, stream));
}

static void launch(brim_buffer temporary, brim_stream *stream, brim_kernel *kernel) {
    brim_launch_config config = {.grid = {1, {1}}, .block = {1, {1}}};
    brim_arg arg = brim_arg_buffer(BRIM_ARG_F64, temporary, BRIM_WRITE);
    check(brim_launch(kernel, &config, 1, &arg, stream));
}

/* With a null workspace, the cycle is a plain scope. */
static double time_cycle(brim_device *device, brim_workspace *workspace, temporary_use *use,
                         brim_kernel *kernel) {
    brim_scope_options options = {sizeof options, .device = device->name};
    brim_scope *scope;
    check(brim_device_synchronize(device));
    double start = timeline_now();
    check(workspace ? brim_workspace_begin(workspace, &scope) : brim_scope_begin(&options, &scope));
    for (int i = 0; i < TEMPORARIES; i++) {
        brim_buffer temporary;
        check(brim_scope_buffer(scope, (COUNT + 64 * (size_t)i) * sizeof(double), &temporary));
        use(temporary, brim_scope_stream(scope), kernel);
    }
    check(brim_scope_end(scope, BRIM_OK));
    return timeline_now() - start;
}

static void compare(const char *title, brim_device *device, temporary_use *use,
                    brim_kernel *kernel) {
    double seconds[2][CYCLES];
    brim_workspace *workspace;
    check(brim_workspace_create(device, 0, &workspace));
    for (int cycle = -WARM_CYCLES; cycle < CYCLES; cycle++)
        for (int way = 0; way < 2; way++)
            seconds[way][cycle < 0 ? 0 : cycle] =
                time_cycle(device, way ? workspace : NULL, use, kernel);
    check(brim_workspace_destroy(workspace));
    double plain = median(seconds[0], CYCLES), reused = median(seconds[1], CYCLES);
    printf("%s: a scope %.1f us, a workspace %.1f us, ratio %.2f\n", title, plain * 1e6,
           reused * 1e6, reused / plain);
}

int main(int argc, char **argv) {
    brim_device *device;
    brim_kernel *kernel;
    check(brim_device_get(NULL, argc > 1 ? argv[1] : NULL, &device));
    check(brim_kernel_create(device, "__global__ void set(double *x) { *x = 1; }", "set", NULL,
                             &kernel));
    compare("each acquired and released", device, hold, kernel);
    compare("each written by a kernel", device, launch, kernel);
    check(brim_kernel_destroy(kernel));
    return EXIT_SUCCESS;
}
