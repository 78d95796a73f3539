/* An einsum and a program from quantum chemistry, on the best device present. Each is timed, and
 * checked against its definition. BRIM_DEVICE chooses another device. */
#include <brim.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { RUNS = 5, SAMPLES = 200, PAIRS = 4 };

/* The ring term of coupled-cluster theory. No order of its modes makes it a matrix product. */
static const char RING[] = "kbcj,ikac->ijab";

/* The density-fitted MP2 energy of each pair of occupied orbitals. */
static const char MP2[] =
    "    v[iajb] = B[Qia] * B[Qjb]\n"
    "    e[ij] = v[iajb] * (2 * v[iajb] - v[ibja]) / (eo[i] + eo[j] - ev[a] - ev[b])\n";

/* A dense tensor of doubles, with a copy on the device and one on the host. */
typedef struct {
    brim_tensor tensor;
    double *host;
    size_t bytes;
} array;

static brim_device *device;
static brim_stream *stream;

static void check(brim_status status) {
    if (status != BRIM_OK) {
        fprintf(stderr, "demo: %s\n", brim_last_error());
        exit(EXIT_FAILURE);
    }
}

/* Its elements are from `lowest` to `lowest + 1`. It borrows the extents. */
static array random_array(int rank, const int64_t *extents, double lowest) {
    size_t count = 1;
    for (int mode = 0; mode < rank; mode++)
        count *= extents[mode];
    array made = {.tensor.layout = {BRIM_F64, rank, extents, NULL},
                  .bytes = count * sizeof(double)};
    check(brim_alloc(brim_device_pinned_pool(device), made.bytes, stream, (void **)&made.host));
    check(brim_alloc(brim_device_pool(device), made.bytes, stream, &made.tensor.data.pointer));
    for (size_t i = 0; i < count; i++)
        made.host[i] = lowest + drand48();
    check(brim_copy(made.tensor.data.pointer, made.host, made.bytes, stream));
    return made;
}

static void download(array x) {
    check(brim_copy(x.host, x.tensor.data.pointer, x.bytes, stream));
    check(brim_stream_synchronize(stream));
}

static void release(array x) {
    check(brim_free(brim_device_pool(device), x.tensor.data.pointer, stream));
    check(brim_free(brim_device_pinned_pool(device), x.host, stream));
}

/* A run on a GPU only queues work, so events on its stream time it. */
static brim_event *start_clock(void) {
    brim_event *start;
    check(brim_event_create(device, &start));
    check(brim_event_record(start, stream));
    return start;
}

static double stop_clock(brim_event *start) {
    brim_event *end = start_clock();
    double seconds;
    check(brim_event_elapsed(start, end, &seconds));
    check(brim_event_destroy(start));
    check(brim_event_destroy(end));
    return seconds;
}

/* Unlike fmax(), it keeps a NaN. */
static double worse(double error, double other) {
    return other > error || isnan(other) ? other : error;
}

static bool report(double error, int samples, double flops, double seconds) {
    bool right = error < 1e-11;
    printf("  result: %s; the largest error in %d sampled elements is %.1e\n",
           right ? "right" : "WRONG", samples, error);
    printf("  rate:   %.1f GFLOP/s (%.2f ms, the best of %d runs)\n", 1e-9 * flops / seconds,
           seconds * 1e3, RUNS);
    return right;
}

/* Here and below, `o` counts the occupied orbitals, and `v` the virtual ones. */
static double ring_error(const double *w, const double *t, const double *r, int64_t o, int64_t v) {
    double largest = 0;
    for (int sample = 0; sample < SAMPLES; sample++) {
        int64_t i = lrand48() % o, j = lrand48() % o, a = lrand48() % v, b = lrand48() % v;
        long double sum = 0;
        for (int64_t k = 0; k < o; k++)
            for (int64_t c = 0; c < v; c++)
                sum += (long double)w[((k * v + b) * v + c) * o + j] *
                       t[((i * o + k) * v + a) * v + c];
        largest = worse(largest, fabs(r[((i * o + j) * v + a) * v + b] - (double)sum));
    }
    return largest;
}

static bool run_einsum(int64_t o, int64_t v) {
    printf("\nan einsum: %s\n", RING);
    const int64_t ovvo[] = {o, v, v, o}, oovv[] = {o, o, v, v};
    array w = random_array(4, ovvo, -0.5), t = random_array(4, oovv, -0.5);
    array r = random_array(4, oovv, 0);

    const brim_plan_options options = {.size = sizeof options, .device = device};
    const brim_tensor inputs[] = {w.tensor, t.tensor};
    double best = INFINITY;
    for (int run = 0; run < RUNS; run++) {
        brim_event *start = start_clock();
        check(brim_einsum(RING, 2, inputs, &r.tensor, &options, NULL));
        best = fmin(best, stop_clock(start));
    }

    download(r);
    double error = ring_error(w.host, t.host, r.host, o, v);
    release(w);
    release(t);
    release(r);
    return report(error, SAMPLES, 2 * pow((double)(o * v), 3), best);
}

/* v[iajb], from B and its extents. */
static long double integral(const double *factors, const int64_t *qov, int64_t i, int64_t a,
                            int64_t j, int64_t b) {
    const int64_t o = qov[1], v = qov[2];
    long double sum = 0;
    for (int64_t q = 0; q < qov[0]; q++)
        sum += (long double)factors[(q * o + i) * v + a] * factors[(q * o + j) * v + b];
    return sum;
}

/* The error is relative, since an energy is a long sum of terms that mostly have one sign. */
static double mp2_error(const double *factors, const int64_t *qov, const double *eo,
                        const double *ev, const double *e) {
    const int64_t o = qov[1], v = qov[2];
    double largest = 0;
    for (int sample = 0; sample < PAIRS; sample++) {
        int64_t i = lrand48() % o, j = lrand48() % o;
        long double sum = 0;
        for (int64_t a = 0; a < v; a++)
            for (int64_t b = 0; b < v; b++) {
                long double direct = integral(factors, qov, i, a, j, b);
                long double exchange = integral(factors, qov, i, b, j, a);
                sum += direct * (2 * direct - exchange) / (eo[i] + eo[j] - ev[a] - ev[b]);
            }
        largest = worse(largest, fabs(e[i * o + j] / (double)sum - 1));
    }
    return largest;
}

static bool run_program(int64_t o, int64_t v) {
    printf("\na program:\n%s", MP2);
    const int64_t q = 3 * v, qov[] = {q, o, v}, oo[] = {o, o};
    array factors = random_array(3, qov, -0.5), e = random_array(2, oo, 0);
    array eo = random_array(1, &o, -2), ev = random_array(1, &v, 1);

    const brim_plan_options plan = {.size = sizeof plan, .device = device};
    const brim_program_options options = {.size = sizeof options, .plan = &plan};
    brim_program *program;
    check(brim_program_create(MP2, &options, &program));
    /* None is a constant, so each run computes all of it. */
    const brim_named_tensor inputs[] = {
        {"B", factors.tensor}, {"eo", eo.tensor}, {"ev", ev.tensor}};
    const brim_named_tensor output = {"e", e.tensor};
    double best = INFINITY;
    for (int run = 0; run < RUNS; run++) {
        brim_event *start = start_clock();
        check(brim_program_run(program, 3, inputs, 1, &output, NULL));
        best = fmin(best, stop_clock(start));
    }
    check(brim_program_destroy(program));

    download(e);
    double error = mp2_error(factors.host, qov, eo.host, ev.host, e.host);
    release(factors);
    release(eo);
    release(ev);
    release(e);
    return report(error, PAIRS, 2 * (double)q * pow((double)(o * v), 2), best);
}

int main(void) {
    brim_device_info info = {.size = sizeof info};
    check(brim_device_get(NULL, NULL, &device));
    check(brim_device_query(device, &info));
    stream = brim_stream_default(device);

    bool on_gpu = strncmp(info.name, "cuda", 4) == 0, on_cpu = strcmp(info.name, "cpu") == 0;
    const int o = on_gpu ? 24 : on_cpu ? 16 : 4, v = 6 * o;
    printf("device: %s (%s)\n", info.name, info.model);
    printf("in f64, with %d occupied and %d virtual orbitals\n", o, v);

    bool einsum_is_right = run_einsum(o, v), program_is_right = run_program(o, v);
    return einsum_is_right && program_is_right ? EXIT_SUCCESS : EXIT_FAILURE;
}
