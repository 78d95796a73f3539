/* What an extent with no divisor costs a sliced network: `bench_slicing [DEVICE]`. It times
 * ab,bc,cd->ad in f32 on the device's own memory, under a limit that the intermediate passes. */

#include "support.h"
#include <brim.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { ROUNDS = 15, RUNS = 4, SIZES = 3 };

/* The best time for each flop. A limit of 0 is none. */
static double time_chain(brim_device *device, int64_t side, size_t limit) {
    const brim_layout matrix = {BRIM_F32, 2, (const int64_t[]){side, side}, NULL};
    size_t bytes = (size_t)(side * side) * sizeof(float);
    brim_plan_options options = {.size = sizeof options, .device = device, .memory_limit = limit};
    brim_data data[4] = {0};
    brim_plan *plan;
    void *zeros = allocate(bytes);
    for (int i = 0; i < 4; i++) {
        check(brim_alloc(brim_device_pool(device), bytes, NULL, &data[i].pointer));
        check(brim_copy(data[i].pointer, zeros, bytes, brim_stream_default(device)));
    }
    check(brim_plan_einsum("ab,bc,cd->ad", 3, (brim_layout[]){matrix, matrix, matrix}, &matrix,
                           &options, &plan));
    double best = INFINITY;
    for (int round = 0; round < ROUNDS; round++) {
        check(brim_device_synchronize(device));
        double start = timeline_now();
        for (int run = 0; run < RUNS; run++)
            check(brim_plan_run(plan, data, data[3], NULL));
        check(brim_device_synchronize(device));
        best = fmin(best, (timeline_now() - start) / RUNS);
    }
    brim_plan_destroy(plan);
    for (int i = 0; i < 4; i++)
        check(brim_free(brim_device_pool(device), data[i].pointer, NULL));
    free(zeros);
    return best / (4 * pow((double)side, 3));
}

int main(int argc, char **argv) {
    static const struct {
        int64_t round, prime;
        size_t limit;
    } cases[SIZES] = {{1000, 997, 3 << 20}, {1000, 1009, 1 << 20}, {2000, 1999, 8 << 20}};
    brim_device *device;
    brim_device_info info = {.size = sizeof info};
    check(brim_device_get(NULL, argc > 1 ? argv[1] : NULL, &device));
    check(brim_device_query(device, &info));
    printf("%s: %s\n", info.name, info.model);
    for (int i = 0; i < SIZES; i++) {
        double round = time_chain(device, cases[i].round, cases[i].limit);
        double prime = time_chain(device, cases[i].prime, cases[i].limit);
        double unsliced =
            time_chain(device, cases[i].prime, 0) / time_chain(device, cases[i].round, 0);
        printf(
            "under %zu MiB: n = %d at %.0f GFLOP/s, n = %d at %.0f; the prime costs %.2f times as "
            "much a flop (%.2f with no limit)\n",
            cases[i].limit >> 20, (int)cases[i].round, 1e-9 / round, (int)cases[i].prime,
            1e-9 / prime, prime / round, unsliced);
    }
    return EXIT_SUCCESS;
}
