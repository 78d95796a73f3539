/* What a checked launch costs the host, beside a bare cuLaunchKernel of the same kernel.
 * Usage: bench_launch [DEVICE] */
#include "base/integer.h"
#include "kernel/builtin.h"
#include "kernel/function.h"
#include "support.h"

#include <brim.h>
#include <stdio.h>
#include <stdlib.h>

/* A batch is short enough never to fill the stream's queue. The ways take turns, batch by batch. */
enum { BATCH = 200, ROUNDS = 301, PAGE = 2 << 20, PAGES = 2 * BATCH };

static const char SOURCE[] =
    "template <class T> __global__ void axpy(int n, T alpha, const T *x, T *y) {\n"
    "    int64_t i = brim_thread_index();\n"
    "    if (i < n) y[i] += alpha * x[i];\n"
    "}\n";

static const brim_launch_config CONFIG = {.grid = {1, {1}}, .block = {1, {256}}};

static brim_device *device;
static brim_stream *stream;
static brim_kernel *declared, *generic;
static kernel_function *bare;

static brim_status launch_bare(float *x, float *y) {
    void *parameters[] = {&(int){256}, &(float){2}, &x, &y};
    return DRIVER(device, cuLaunchKernel, bare->handle, 1, 1, 1, 256, 1, 1, 0, stream->handle,
                  parameters, NULL);
}

static brim_status launch_checked(brim_kernel *kernel, const brim_launch_config *config, float *x,
                                  float *y) {
    brim_arg args[] = {BRIM_VALUE(256), BRIM_VALUE(2.0f), BRIM_POINTER(x), BRIM_POINTER(y)};
    return config ? brim_launch(kernel, config, 4, args, stream)
                  : brim_forall(kernel, 256, 4, args, stream);
}

typedef struct way {
    const char *name;
    brim_kernel **kernel;             /* NULL for the driver's own call */
    const brim_launch_config *config; /* NULL for forall */
    bool new_pointers;                /* no two in a batch are in one page */
    bool no_context;                  /* the thread has none current, so Brim sets and clears it */
} way;

static const way WAYS[] = {
    {.name = "cuLaunchKernel"},
    {"brim_launch, declared", &declared, .config = &CONFIG},
    {"brim_launch, generic", &generic, .config = &CONFIG},
    {"brim_forall, generic", &generic, .config = NULL},
    {"brim_launch, new pointers", &generic, &CONFIG, .new_pointers = true},
    {"brim_launch, no context current", &generic, &CONFIG, .no_context = true},
    {.name = "cuLaunchKernel again"},
};

static double time_batch(const way *how, char *memory) {
    check(DRIVER(device, cuCtxSetCurrent, how->no_context ? NULL : device->context));
    double start = timeline_now();
    for (size_t i = 0; i < BATCH; i++) {
        float *x = (float *)(memory + (how->new_pointers ? 2 * i * PAGE : 0));
        float *y = x + PAGE / sizeof *x;
        check(how->kernel ? launch_checked(*how->kernel, how->config, x, y) : launch_bare(x, y));
    }
    double microseconds = (timeline_now() - start) * 1e6 / BATCH;
    check(brim_stream_synchronize(stream));
    return microseconds;
}

static void make_kernels(void) {
    brim_kernel_options options = {sizeof options,
                                   .signature = "int n, float alpha, const float *x, float *y"};
    brim_statistics statistics = {.size = sizeof statistics};
    double start = timeline_now();
    check(brim_kernel_create(device, SOURCE, "axpy", &options, &declared));
    double taken = timeline_now() - start;
    check(brim_statistics_query(device, &statistics));
    printf("%s: the first kernel took %.1f ms, %s\n", device->properties.model, taken * 1e3,
           statistics.compiles ? "compiled" : "from the disk cache");
    check(brim_kernel_create(device, SOURCE, "axpy", NULL, &generic));
    check(builtin_kernel_get(device, SOURCE, "axpy<float>", &bare));
}

int main(int argc, char **argv) {
    char *memory;
    check(brim_device_get(NULL, argc > 1 ? argv[1] : "cuda", &device));
    check(brim_stream_create(device, &stream));
    make_kernels();
    check(brim_alloc(brim_device_pool(device), (size_t)PAGES * PAGE, stream, (void **)&memory));

    static double times[COUNT_OF(WAYS)][ROUNDS], extras[COUNT_OF(WAYS)][ROUNDS];
    for (int round = 0; round < ROUNDS; round++)
        for (int i = 0; i < COUNT_OF(WAYS); i++) {
            times[i][round] = time_batch(&WAYS[i], memory);
            extras[i][round] = times[i][round] - times[0][round];
        }
    printf("%-34s %8s %10s\n", "median of each launch, in us", "time", "over bare");
    for (int i = 0; i < COUNT_OF(WAYS); i++)
        printf("%-34s %8.3f %+10.3f\n", WAYS[i].name, median(times[i], ROUNDS),
               median(extras[i], ROUNDS));

    check(brim_free(brim_device_pool(device), memory, stream));
    check(brim_kernel_destroy(declared));
    check(brim_kernel_destroy(generic));
    check(brim_stream_destroy(stream));
    return EXIT_SUCCESS;
}
