/* What planning and launching cost the host: `bench_planning [DEVICE]`. Run it twice with one
 * BRIM_CACHE_DIR, to see an empty cache and then a warm one. */
#include "support.h"
#include <brim.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

enum { SHAPES = 1000, MOST_LABELS = 12, TINY_RUNS = 200, TINY_ROUNDS = 51, CYCLES = 12 };
static const size_t OPERAND_BYTES = (size_t)1 << 30;

typedef struct shape {
    int64_t labels[3][MOST_LABELS], extents[3][MOST_LABELS];
    brim_operand operands[3];
} shape;

static unsigned short state[3] = {1, 2, 3};
static brim_plan_options plan_options = {.size = sizeof plan_options};
static brim_data data[3];
static brim_type type = BRIM_F64;

/* One to three labels each for M, N and K, and up to one for the batch, in random places. */
static double draw_once(shape *out) {
    static const int members[] = {1 | 4, 2 | 4, 1 | 2, 1 | 2 | 4};
    double elements[3] = {1, 1, 1}, largest = 4 * pow(100, erand48(state));
    int ranks[3] = {0}, label = 0;
    for (int role = 0; role < 4; role++) {
        for (long count = role < 3 ? 1 + nrand48(state) % 3 : nrand48(state) % 2; count > 0;
             count--, label++) {
            int64_t extent = (int64_t)(2 * pow(largest / 2, erand48(state)));
            for (int operand = 0; operand < 3; operand++) {
                if (!(members[role] >> operand & 1))
                    continue;
                int last = ranks[operand]++, place = (int)(nrand48(state) % (last + 1));
                out->labels[operand][last] = out->labels[operand][place];
                out->extents[operand][last] = out->extents[operand][place];
                out->labels[operand][place] = label;
                out->extents[operand][place] = extent;
                elements[operand] *= (double)extent;
            }
        }
    }
    for (int operand = 0; operand < 3; operand++)
        out->operands[operand] = (brim_operand){
            {type, ranks[operand], out->extents[operand], NULL}, out->labels[operand], false};
    return (double)brim_type_size(type) * (elements[0] + elements[1] + elements[2]);
}

/* The host's time to plan a new shape, and to queue its first run or else only to explain it. */
static double first_call(double least_bytes, double most_bytes, bool runs) {
    shape drawn = {0};
    for (double bytes = 0; bytes < least_bytes || bytes > most_bytes;)
        bytes = draw_once(&drawn);
    brim_plan *plan;
    char *explanation = NULL;
    double start = timeline_now();
    check(brim_plan_contraction(&drawn.operands[0], &drawn.operands[1], NULL, &drawn.operands[2],
                                &plan_options, &plan));
    check(runs ? brim_plan_run(plan, data, data[2], NULL)
               : brim_plan_explain(plan, data, data[2], NULL, &explanation));
    double seconds = timeline_now() - start;
    free(explanation);
    brim_plan_destroy(plan);
    check(brim_device_synchronize(plan_options.device));
    return seconds;
}

static void report_shapes(const char *name, int count, double least_bytes, double most_bytes,
                          bool runs) {
    double seconds[SHAPES], start = timeline_now();
    for (int i = 0; i < count; i++)
        seconds[i] = first_call(least_bytes, most_bytes, runs);
    double total = timeline_now() - start;
    double middle = median(seconds, count);
    printf("%d %s, %s: %.2f s in all; plan and %s: median %.1f us, 90%% %.1f us, worst %.0f us\n",
           count, name, brim_type_name(type), total, runs ? "first launch" : "explain",
           middle * 1e6, seconds[count * 9 / 10] * 1e6, seconds[count - 1] * 1e6);
}

static void report_tiny_run(void) {
    const brim_layout matrix = {BRIM_F64, 2, (const int64_t[]){4, 4}, NULL};
    brim_plan *plan;
    check(brim_plan_einsum("ik,kj->ij", 2, (brim_layout[]){matrix, matrix}, &matrix, &plan_options,
                           &plan));
    double seconds[TINY_ROUNDS];
    for (int round = 0; round < TINY_ROUNDS; round++) {
        double start = timeline_now();
        for (int run = 0; run < TINY_RUNS; run++)
            check(brim_plan_run(plan, data, data[2], NULL));
        seconds[round] = (timeline_now() - start) / TINY_RUNS;
        check(brim_device_synchronize(plan_options.device));
    }
    printf("running a 4x4x4 plan: %.3f us\n", median(seconds, TINY_ROUNDS) * 1e6);
    brim_plan_destroy(plan);
}

/* One cycle fills the cache of plans, and the best of the later ones counts. */
static void report_cycle(int count) {
    double best = INFINITY;
    for (int cycle = 0; cycle < CYCLES; cycle++) {
        double start = timeline_now();
        for (int i = 0; i < count; i++) {
            const int64_t extents[] = {4, 4}, strides[] = {4 + i, 1};
            brim_tensor inputs[] = {{{BRIM_F64, 2, extents, strides}, data[0]},
                                    {{BRIM_F64, 2, extents, NULL}, data[1]}};
            brim_tensor output = {inputs[1].layout, data[2]};
            check(brim_einsum("ik,kj->ij", 2, inputs, &output, &plan_options, NULL));
        }
        best = cycle ? fmin(best, (timeline_now() - start) / count) : best;
        check(brim_device_synchronize(plan_options.device));
    }
    printf("brim_einsum of 4x4x4, cycling through %d layouts: %.3f us\n", count, best * 1e6);
}

/* The values do not matter to the host's time, so the operands are left as they come. */
int main(int argc, char **argv) {
    check(brim_device_get(NULL, argc > 1 ? argv[1] : NULL, &plan_options.device));
    brim_device_info info = {.size = sizeof info};
    check(brim_device_query(plan_options.device, &info));
    printf("%s: %s\n", info.name, info.model);
    for (int operand = 0; operand < 3; operand++) {
        check(brim_alloc(brim_device_pool(plan_options.device), OPERAND_BYTES, NULL,
                         &data[operand].pointer));
        data[operand].place = info.architecture ? BRIM_PLACE_UNKNOWN : BRIM_PLACE_HOST;
    }
    report_shapes("first shapes under 10 MB", SHAPES, 1e3, 1e7, true);
    report_shapes("more shapes under 10 MB", SHAPES, 1e3, 1e7, true);
    report_shapes("shapes of 1 to 10 MB", SHAPES, 1e6, 1e7, true);
    report_tiny_run();
    for (int count = 375; count <= 48000; count *= 2)
        report_cycle(count);
    if (info.architecture)
        report_shapes("shapes of 0.1 to 1 GB", SHAPES / 5, 1e8, 1e9, true);
    for (type = BRIM_F16; type <= BRIM_C128; type++)
        report_shapes("shapes of 0.1 to 1 GB", SHAPES / 5, 1e8, 1e9, false);
    return EXIT_SUCCESS;
}
