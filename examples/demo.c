/* The ring term of coupled-cluster theory, R[i,j,a,b] = sum over k and c of W[k,b,c,j] T[i,k,a,c],
 * on the best device present. No order of its modes makes it a plain matrix product. */
#include <brim.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { W, T, R, TENSORS, RUNS = 5, SAMPLES = 200 };

static void check(brim_status status) {
    if (status != BRIM_OK) {
        fprintf(stderr, "demo: %s\n", brim_last_error());
        exit(EXIT_FAILURE);
    }
}

/* Compares a sample of R with the definition. `o` counts occupied orbitals, and `v` virtual ones.
 */
static double largest_error(double *const host[TENSORS], int64_t o, int64_t v) {
    double largest = 0;
    for (int sample = 0; sample < SAMPLES; sample++) {
        int64_t i = lrand48() % o, j = lrand48() % o, a = lrand48() % v, b = lrand48() % v;
        long double sum = 0;
        for (int64_t k = 0; k < o; k++)
            for (int64_t c = 0; c < v; c++)
                sum += (long double)host[W][((k * v + b) * v + c) * o + j] *
                       host[T][((i * o + k) * v + a) * v + c];
        double error = fabs(host[R][((i * o + j) * v + a) * v + b] - (double)sum);
        if (error > largest || isnan(error))
            largest = error;
    }
    return largest;
}

static double best_seconds(brim_device *device, brim_plan *plan, const brim_data *data) {
    brim_stream *stream = brim_stream_default(device);
    brim_event *start, *end;
    check(brim_event_create(device, &start));
    check(brim_event_create(device, &end));
    double best = INFINITY, seconds;
    for (int run = 0; run < RUNS; run++) {
        check(brim_event_record(start, stream));
        check(brim_plan_run(plan, data, data[R], NULL));
        check(brim_event_record(end, stream));
        check(brim_event_elapsed(start, end, &seconds));
        best = fmin(best, seconds);
    }
    check(brim_event_destroy(start));
    check(brim_event_destroy(end));
    return best;
}

int main(void) {
    brim_device *device;
    brim_device_info info = {.size = sizeof info};
    check(brim_device_get(NULL, NULL, &device));
    check(brim_device_query(device, &info));
    brim_stream *stream = brim_stream_default(device);

    bool on_gpu = strncmp(info.name, "cuda", 4) == 0, on_cpu = strcmp(info.name, "cpu") == 0;
    const int64_t o = on_gpu ? 24 : on_cpu ? 16 : 4, v = 6 * o;
    const int64_t extents[TENSORS][4] = {{o, v, v, o}, {o, o, v, v}, {o, o, v, v}};
    const size_t count = o * o * v * v, bytes = count * sizeof(double);

    brim_layout layouts[TENSORS];
    brim_data data[TENSORS] = {{0}};
    double *host[TENSORS];
    for (int tensor = 0; tensor < TENSORS; tensor++) {
        layouts[tensor] = (brim_layout){.type = BRIM_F64, .rank = 4, .extents = extents[tensor]};
        check(brim_alloc(brim_device_pinned_pool(device), bytes, stream, (void **)&host[tensor]));
        check(brim_alloc(brim_device_pool(device), bytes, stream, &data[tensor].pointer));
        for (size_t i = 0; i < count; i++)
            host[tensor][i] = drand48() - 0.5;
        check(brim_copy(data[tensor].pointer, host[tensor], bytes, stream));
    }

    const char *equation = "kbcj,ikac->ijab";
    brim_plan_options options = {.size = sizeof options, .device = device};
    brim_plan *plan;
    check(brim_plan_einsum(equation, 2, layouts, &layouts[R], &options, &plan));
    double seconds = best_seconds(device, plan, data);
    brim_plan_destroy(plan);

    check(brim_copy(host[R], data[R].pointer, bytes, stream));
    check(brim_stream_synchronize(stream));
    double error = largest_error(host, o, v);
    bool right = error < 1e-11;
    printf("%s in f64, with %d occupied and %d virtual orbitals\n", equation, (int)o, (int)v);
    printf("device: %s (%s)\n", info.name, info.model);
    printf("result: %s; the largest error in %d sampled elements is %.1e\n",
           right ? "right" : "WRONG", SAMPLES, error);
    printf("rate:   %.1f GFLOP/s (%.2f ms, the best of %d runs)\n",
           2e-9 * pow((double)(o * v), 3) / seconds, seconds * 1e3, RUNS);

    for (int tensor = 0; tensor < TENSORS; tensor++) {
        check(brim_free(brim_device_pool(device), data[tensor].pointer, stream));
        check(brim_free(brim_device_pinned_pool(device), host[tensor], stream));
    }
    return right ? EXIT_SUCCESS : EXIT_FAILURE;
}
