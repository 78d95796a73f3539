/* Times f64 contractions of operands in host memory, and checks each by a random projection.
 *
 *   bench_tiled DEVICE pinned|pageable|device CASE:SIZE:LIMIT...
 *
 * CASE is matmul, with n = SIZE, or ring, the permuted cc_ring with a = b = c = SIZE and
 * i = j = k = SIZE / 5. LIMIT is in MiB, and 0 is none. BRIM_BENCH_CALLS sets how many calls each
 * case gets, 3 by default. The output's pages are touched before the first. */
#include "base/workers.h"
#include "support.h"

#include <brim.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { A, B, D, OPERANDS, FILL_BLOCK = 1 << 18, ROWS_A_TASK = 64 };

typedef struct bench_case {
    const char *equation;
    int rank;
    int64_t extents[OPERANDS][4];
    /* Each operand is a matrix of this order. A row or a column is a major and a minor index. */
    int64_t order, minor;
    int64_t row_strides[OPERANDS][2], column_strides[OPERANDS][2];
    size_t limit;
} bench_case;

static bench_case read_case(const char *text) {
    const char *colon = strchr(text, ':');
    char *end = NULL;
    int64_t v = colon ? strtoll(colon + 1, &end, 10) : 0, o = v / 5;
    size_t limit = end && *end == ':' ? (size_t)strtoull(end + 1, NULL, 10) << 20 : 0;
    if (v > 0 && v < 1 << 20 && strncmp(text, "matmul:", 7) == 0)
        return (bench_case){"ik,kj->ij",     2,    {{v, v}, {v, v}, {v, v}}, v, 1, {{v}, {v}, {v}},
                            {{1}, {1}, {1}}, limit};
    /* Rows and columns are (b, j) and (c, k) in A, (c, k) and (a, i) in B. */
    if (o > 0 && v < 1 << 11 && strncmp(text, "ring:", 5) == 0)
        return (bench_case){"kbcj,ikac->ijab",
                            4,
                            {{o, v, v, o}, {o, o, v, v}, {o, o, v, v}},
                            v * o,
                            o,
                            {{v * o, 1}, {1, v * v}, {1, v * v}},
                            {{o, v * v * o}, {v, v * v * o}, {v, v * v * o}},
                            limit};
    fprintf(stderr, "\"%s\" is not a case, such as matmul:20480:4096 or ring:320:0\n", text);
    exit(EXIT_FAILURE);
}

/* In [-1, 1). */
static double noise(uint64_t seed) {
    seed = (seed + 1) * 0x9e3779b97f4a7c15u;
    seed = (seed ^ seed >> 32) * 0xd6e8feb86659fd93u;
    return (double)(int64_t)(seed ^ seed >> 32) * 0x1p-63;
}

typedef struct filling {
    double *values;
    int64_t count;
    uint64_t seed; /* 0 for NaN */
} filling;

static void fill_block(const void *shared, int64_t task, void *scratch) {
    (void)scratch;
    const filling *job = shared;
    for (int64_t i = task * FILL_BLOCK; i < (task + 1) * FILL_BLOCK && i < job->count; i++)
        job->values[i] = job->seed ? noise((job->seed << 48) + (uint64_t)i) : NAN;
}

static void fill(filling job) {
    check(workers_run(&(workers_job){.run = fill_block,
                                     .shared = &job,
                                     .task_count = job.count / FILL_BLOCK + 1,
                                     .threads = workers_count()}));
}

typedef struct projection {
    const bench_case *shape;
    int operand;
    const double *matrix, *vector;
    double *product;
} projection;

static void project_rows(const void *shared, int64_t task, void *scratch) {
    (void)scratch;
    const projection *job = shared;
    int64_t order = job->shape->order, minor = job->shape->minor;
    const int64_t *down = job->shape->row_strides[job->operand];
    const int64_t *across = job->shape->column_strides[job->operand];
    for (int64_t row = task * ROWS_A_TASK; row < (task + 1) * ROWS_A_TASK && row < order; row++) {
        const double *start = job->matrix + row / minor * down[0] + row % minor * down[1];
        double sum = 0;
        for (int64_t low = 0; low < minor; low++)
            for (int64_t high = 0; high < order / minor; high++)
                sum += start[high * across[0] + low * across[1]] * job->vector[high * minor + low];
        job->product[row] = sum;
    }
}

static void project(projection job) {
    check(workers_run(&(workers_job){.run = project_rows,
                                     .shared = &job,
                                     .task_count = job.shape->order / ROWS_A_TASK + 1,
                                     .threads = workers_count()}));
}

/* The relative difference between D x and A (B x). */
static double projection_error(const bench_case *shape, double *const host[OPERANDS]) {
    int64_t order = shape->order;
    double *x = allocate(sizeof(double[4]) * (size_t)order);
    double *bx = x + order, *abx = bx + order, *dx = abx + order;
    fill((filling){x, order, 3});
    project((projection){shape, B, host[B], x, bx});
    project((projection){shape, A, host[A], bx, abx});
    project((projection){shape, D, host[D], x, dx});
    double difference = 0, size = 0;
    for (int64_t i = 0; i < order; i++) {
        difference += (dx[i] - abx[i]) * (dx[i] - abx[i]);
        size += abx[i] * abx[i];
    }
    free(x);
    return sqrt(difference / size);
}

static void copy(brim_stream *stream, void *to, const void *from, size_t bytes) {
    if (to != from)
        check(brim_copy(to, from, bytes, stream));
    check(brim_stream_synchronize(stream));
}

/* `used` is what Brim is given: `host` itself, or copies on the device. */
static bool run_case(brim_device *device, const char *name, double *const host[OPERANDS],
                     double *const used[OPERANDS]) {
    bench_case shape = read_case(name);
    int64_t count = shape.order * shape.order;
    brim_stream *stream = brim_stream_default(device);
    brim_layout layouts[OPERANDS];
    for (int i = 0; i < OPERANDS; i++)
        layouts[i] = (brim_layout){BRIM_F64, shape.rank, shape.extents[i], NULL};
    brim_data inputs[] = {{.pointer = used[A]}, {.pointer = used[B]}},
              output = {.pointer = used[D]};
    fill((filling){host[D], count, 0});
    brim_plan_options options = {
        .size = sizeof options, .device = device, .memory_limit = shape.limit};
    brim_plan *plan;
    check(brim_plan_einsum(shape.equation, 2, layouts, &layouts[D], &options, &plan));
    char *explanation;
    check(brim_plan_explain(plan, inputs, output, NULL, &explanation));
    printf("\n%.*s", (int)(strstr(explanation, "types:") - explanation), explanation);
    free(explanation);

    brim_pool_statistics before = {.size = sizeof before}, after = before;
    check(brim_pool_reset_peaks(brim_device_pool(device)));
    check(brim_pool_query(brim_device_pool(device), &before));
    const char *calls = getenv("BRIM_BENCH_CALLS");
    printf("%s, %.1f GB: TFLOP/s by call", name, 24e-9 * (double)count);
    for (long call = calls ? strtol(calls, NULL, 10) : 3; call > 0; call--) {
        double start = timeline_now();
        check(brim_plan_run(plan, inputs, output, NULL));
        check(brim_stream_synchronize(stream));
        printf(" %.2f", 2e-12 * (double)count * (double)shape.order / (timeline_now() - start));
    }
    check(brim_pool_query(brim_device_pool(device), &after));
    brim_plan_destroy(plan);
    copy(stream, host[D], used[D], sizeof(double) * (size_t)count);
    double error = projection_error(&shape, host);
    size_t peak = after.peak_live - before.live;
    bool right = error < 1e-12 && (!shape.limit || peak <= shape.limit);
    printf("; peak %.0f MiB; error %.1e%s\n", (double)peak / (1 << 20), error,
           right ? "" : " WRONG");
    fflush(stdout);
    return right;
}

int main(int argc, char **argv) {
    bool pinned = argc > 3 && strcmp(argv[2], "pinned") == 0;
    bool on_device = argc > 3 && strcmp(argv[2], "device") == 0;
    if (argc <= 3 || !(pinned || on_device || strcmp(argv[2], "pageable") == 0)) {
        fprintf(stderr, "usage: %s DEVICE pinned|pageable|device CASE:SIZE:LIMIT...\n", argv[0]);
        return EXIT_FAILURE;
    }
    brim_device *device;
    check(brim_device_get(NULL, argv[1], &device));
    int64_t count = 1;
    for (int i = 3; i < argc; i++) {
        int64_t order = read_case(argv[i]).order;
        count = order * order > count ? order * order : count;
    }
    size_t bytes = sizeof(double) * (size_t)count;
    /* They last until the exit. */
    static double *host[OPERANDS], *used[OPERANDS];
    for (int i = 0; i < OPERANDS; i++) {
        if (pinned)
            check(brim_alloc(brim_device_pinned_pool(device), bytes, NULL, (void **)&host[i]));
        else
            host[i] = allocate(bytes);
        used[i] = host[i];
        if (on_device)
            check(brim_alloc(brim_device_pool(device), bytes, NULL, (void **)&used[i]));
        if (i != D) {
            fill((filling){host[i], count, (uint64_t)i + 1});
            copy(brim_stream_default(device), used[i], host[i], bytes);
        }
    }
    bool right = true;
    for (int i = 3; i < argc; i++)
        right &= run_case(device, argv[i], host, used);
    return right ? EXIT_SUCCESS : EXIT_FAILURE;
}
