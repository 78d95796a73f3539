/* `bench_buffers [DEVICE [N]]`: what acquiring a resident buffer costs, and how fast a loop of f64
 * products runs over buffers that total four times the pool's limit. */

#include "support.h"
#include <brim.h>
#include <stdio.h>
#include <stdlib.h>

enum { PRODUCTS = 8, MATRICES = 3 * PRODUCTS, PASSES = 3, HELD = 64, ROUNDS = 2000 };

/* Buffers are acquired in batches, so that reading the clock costs little. */
static void time_acquiring(const char *where, brim_stream *stream) {
    brim_buffer buffers[HELD];
    double acquiring = 0, releasing = 0;
    void *pointer;
    for (int i = 0; i < HELD; i++)
        check(brim_buffer_create(NULL, 4096, &buffers[i]));
    for (int round = -1; round < ROUNDS; round++) {
        double start = timeline_now();
        for (int i = 0; i < HELD; i++)
            check(brim_buffer_acquire(buffers[i], round % 2 ? BRIM_READ_WRITE : BRIM_READ, stream,
                                      &pointer));
        double middle = timeline_now();
        for (int i = 0; i < HELD; i++)
            check(brim_buffer_release(buffers[i], stream));
        if (round >= 0) {
            acquiring += middle - start;
            releasing += timeline_now() - middle;
        }
    }
    printf("%s: acquire %.0f ns, release %.0f ns\n", where, acquiring * 1e9 / ROUNDS / HELD,
           releasing * 1e9 / ROUNDS / HELD);
    for (int i = 0; i < HELD; i++)
        check(brim_buffer_destroy(buffers[i]));
}

/* The outer product of two random vectors: a GPU multiplies zeros faster than real data. */
static void fill(brim_tensor matrix, brim_stream *stream) {
    int64_t n = matrix.layout.extents[0];
    double *values = allocate(2 * n * sizeof *values);
    for (int64_t i = 0; i < 2 * n; i++)
        values[i] = drand48() - 0.5;
    brim_layout vector = {BRIM_F64, 1, &n, NULL};
    brim_tensor inputs[] = {{vector, {.pointer = values}}, {vector, {.pointer = values + n}}};
    check(brim_einsum("i,j->ij", 2, inputs, &matrix, NULL,
                      &(brim_run_options){sizeof(brim_run_options), .stream = stream}));
    free(values);
}

/* Seconds for each product, after one warm pass. */
static double time_products(brim_plan *plan, const brim_data *matrices, brim_stream *stream) {
    brim_run_options options = {sizeof options, .stream = stream};
    double start = 0;
    for (int pass = -1; pass < PASSES; pass++) {
        if (pass == 0) {
            check(brim_stream_synchronize(stream));
            start = timeline_now();
        }
        for (int i = 0; i < MATRICES; i += 3)
            check(brim_plan_run(plan, &matrices[i], matrices[i + 2], &options));
    }
    check(brim_stream_synchronize(stream));
    return (timeline_now() - start) / PASSES / PRODUCTS;
}

static void compare_products(brim_device *device, brim_stream *stream, int64_t n) {
    brim_layout layout = {BRIM_F64, 2, (int64_t[]){n, n}, NULL};
    size_t bytes = n * n * sizeof(double);
    brim_data matrices[MATRICES] = {{0}};
    brim_plan *plan;
    check(brim_plan_einsum("ik,kj->ij", 2, (brim_layout[]){layout, layout}, &layout, NULL, &plan));
    for (int i = 0; i < MATRICES; i++) {
        check(brim_buffer_create(NULL, bytes, &matrices[i].buffer));
        fill((brim_tensor){layout, matrices[i]}, stream);
    }
    double flops = 2 * (double)n * (double)n * (double)n;
    double unlimited = time_products(plan, matrices, stream);
    printf("no limit: %.2f ms a product, %.1f TFLOP/s\n", unlimited * 1e3,
           flops / unlimited / 1e12);

    /* A limit leaves live blocks alone, so they are first pushed out by one that needs it all. */
    brim_pool *pool = brim_device_pool(device);
    size_t limit = MATRICES * bytes / 4;
    brim_pool_statistics memory = {.size = sizeof memory};
    void *block;
    check(brim_pool_set_limit(pool, limit));
    check(brim_alloc(pool, limit - bytes / 2, stream, &block));
    check(brim_free(pool, block, stream));
    check(brim_pool_trim(pool, limit));
    check(brim_pool_reset_peaks(pool));
    double limited = time_products(plan, matrices, stream);
    check(brim_pool_query(pool, &memory));
    printf("%.2f GiB of buffers in at most %.2f GiB: %.2f ms a product, %.1f%% of that speed\n",
           (double)(MATRICES * bytes) / 0x1p30, (double)memory.peak_reserved / 0x1p30,
           limited * 1e3, 100 * unlimited / limited);
    brim_plan_destroy(plan);
    for (int i = 0; i < MATRICES; i++)
        check(brim_buffer_destroy(matrices[i].buffer));
}

int main(int argc, char **argv) {
    brim_device *device;
    brim_stream *stream;
    int64_t n = argc > 2 ? strtoll(argv[2], NULL, 10) : 12288;
    if (n < 1 || n > 1 << 20) {
        fprintf(stderr, "usage: bench_buffers [DEVICE [N]], with N from 1 to 2^20\n");
        return EXIT_FAILURE;
    }
    setvbuf(stdout, NULL, _IOLBF, 0);
    check(brim_device_get(NULL, argc > 1 ? argv[1] : "cuda", &device));
    check(brim_stream_create(device, &stream));
    time_acquiring("on the host", NULL);
    time_acquiring("on the default stream", brim_stream_default(device));
    time_acquiring("on another stream", stream);
    compare_products(device, stream, n);
    check(brim_stream_destroy(stream));
    return EXIT_SUCCESS;
}
