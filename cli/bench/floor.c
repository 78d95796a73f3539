/* The floor of a case is the time that the device needs to do its flops at the rate of a large
 * GEMM, or to move its bytes at the rate of a copy, whichever is longer. Each rate is the best of
 * several runs, so that noise cannot flatter a result. */
#include "bench/contraction/operands.h"
#include "bench/contraction/pairing.h"
#include "bench/measure.h"

#include <dlfcn.h>
#include <math.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { TYPE_SLOTS = BRIM_C128 + 1, RATE_RUNS = 5, LEAST_SIDE = 64, MOST_SIDE = 8192 };
static const double LONG_ENOUGH_SECONDS = 0.03;

typedef struct rates {
    double flops[TYPE_SLOTS];
    double bytes; /* read plus written */
} rates;

/* The peers' times on this card were held against these rates, of cuBLAS and of a device copy. */
static const char REFERENCE_CARD[] = "NVIDIA H100 80GB HBM3";
static const rates REFERENCE_RATES = {
    .flops = {[BRIM_F16] = 786e12,
              [BRIM_BF16] = 786e12,
              [BRIM_F32] = 52e12,
              [BRIM_F64] = 60e12,
              [BRIM_C64] = 54e12,
              [BRIM_C128] = 60e12},
    .bytes = 3e12,
};

/* The Fortran interface passes scalars by address, so one type fits all four precisions. */
typedef void blas_gemm(const char *transpose_a, const char *transpose_b, const int *m, const int *n,
                       const int *k, const void *alpha, const void *a, const int *lda,
                       const void *b, const int *ldb, const void *beta, void *c, const int *ldc);

typedef struct blas_call {
    blas_gemm *gemm;
    int side;
    bench_operands operands;
} blas_call;

static bool call_blas(void *argument) {
    static const float float_one[2] = {1, 0};
    static const double double_one[2] = {1, 0}, zero[2] = {0, 0};
    const blas_call *call = argument;
    brim_type type = call->operands.description->type;
    const void *one = type == BRIM_F32 || type == BRIM_C64 ? (const void *)float_one : double_one;
    const brim_data *data = call->operands.inputs;
    const int *n = &call->side;
    call->gemm("N", "N", n, n, n, one, data[0].pointer, n, data[1].pointer, n, zero,
               call->operands.output.pointer, n);
    return true;
}

static bool time_blas(void *blas, brim_device *device, const bench_case *square, double *best) {
    static const char *const names[TYPE_SLOTS][2] = {[BRIM_F32] = {"sgemm_", "scipy_sgemm_"},
                                                     [BRIM_F64] = {"dgemm_", "scipy_dgemm_"},
                                                     [BRIM_C64] = {"cgemm_", "scipy_cgemm_"},
                                                     [BRIM_C128] = {"zgemm_", "scipy_zgemm_"}};
    blas_call call = {.side = (int)square->extents['i']};
    for (int i = 0; i < 2 && !call.gemm; i++)
        call.gemm = (blas_gemm *)dlsym(blas, names[square->type][i]);
    if (!call.gemm)
        return complain("the BLAS library has no %s", names[square->type][0]);
    double seconds[RATE_RUNS] = {0};
    bool ok = operands_create(square, device, &call.operands) &&
              measure_calls(device, call_blas, &call, RATE_RUNS, seconds);
    *best = seconds[0];
    return operands_release(&call.operands) && ok;
}

/* With no `blas`, the GEMM is the one that Brim plans. Sizes double until a run is long enough. */
static bool measure_gemm(void *blas, brim_device *device, brim_type type, double *rate) {
    bench_case square = {"the floor's GEMM", type, 2, .labels = {"ik", "kj", "ij"}};
    if (blas && brim_type_size(type) == 2)
        square.type = BRIM_F32;
    const bench_settings settings = {.device = device, .runs = RATE_RUNS};
    measurement taken = {.seconds = 0};
    for (int side = LEAST_SIDE; side <= MOST_SIDE && taken.seconds < LONG_ENOUGH_SECONDS;
         side *= 2) {
        square.extents['i'] = square.extents['j'] = square.extents['k'] = side;
        if (blas ? !time_blas(blas, device, &square, &taken.seconds)
                 : !measure_case(&square, &settings, &taken))
            return false;
        *rate = fmax(*rate, case_flops(&square) / taken.seconds);
    }
    return true;
}

typedef struct copy_call {
    brim_device *device;
    char *to;
    const char *from;
    size_t bytes;
    int threads; /* 0 on a GPU */
} copy_call;

/* Copies one share, while a new thread does the same for the rest. Returns NULL on failure. */
static void *copy_shares(void *argument) {
    const copy_call *call = argument;
    size_t share = call->bytes / call->threads;
    copy_call rest = {call->device, call->to + share, call->from + share, call->bytes - share,
                      call->threads - 1};
    pthread_t thread;
    void *result = argument;
    if (rest.threads > 0 && pthread_create(&thread, NULL, copy_shares, &rest) != 0)
        return NULL;
    memcpy(call->to, call->from, share);
    if (rest.threads > 0)
        pthread_join(thread, &result);
    return result ? argument : NULL;
}

static bool call_copy(void *argument) {
    const copy_call *call = argument;
    if (call->threads > 0)
        return copy_shares(argument) || complain("cannot start %d threads", call->threads);
    return succeeded(
        brim_copy(call->to, call->from, call->bytes, brim_stream_default(call->device)));
}

static bool measure_copy(brim_device *device, int threads, double *rate) {
    /* 512 MiB each way, which is past any cache. */
    const bench_case array = {
        "the floor's copy", BRIM_F64, 1, {"i", "", "i"}, .extents = {['i'] = 1 << 26}};
    bench_operands operands;
    double seconds[RATE_RUNS];
    bool ok = operands_create(&array, device, &operands);
    copy_call call = {device, operands.output.pointer, operands.inputs[0].pointer,
                      (size_t)case_bytes(&array) / 2, threads};
    ok = ok && measure_calls(device, call_copy, &call, RATE_RUNS, seconds);
    if (ok)
        *rate = case_bytes(&array) / seconds[0];
    return operands_release(&operands) && ok;
}

static bool measure_rates(brim_device *device, void *blas, int threads, const case_list *list,
                          rates *out) {
    bool ok = measure_copy(device, threads, &out->bytes);
    for (int i = 0; ok && i < list->count; i++) {
        brim_type type = list->cases[i].type;
        if (out->flops[type] == 0)
            ok = measure_gemm(blas, device, type, &out->flops[type]);
    }
    return ok;
}

bool measure_floors(const bench_settings *settings, case_list *list) {
    brim_device_info info = {.size = sizeof info};
    if (!succeeded(brim_device_query(settings->device, &info)))
        return false;
    rates found = {.bytes = 0};
    if (strcmp(info.name, "cpu") == 0) {
        void *blas = dlopen(settings->blas ? settings->blas : "libopenblas.so.0", RTLD_NOW);
        if (!blas && settings->blas)
            return complain("cannot load the BLAS library: %s", dlerror());
        if (!blas) {
            printf("# no floor: it needs OpenBLAS, installed or named by --blas (%s)\n", dlerror());
            return true;
        }
        bool ok = measure_rates(settings->device, blas, info.processors, list, &found);
        dlclose(blas); /* which ends its threads */
        if (!ok)
            return false;
        printf("# floor, from OpenBLAS and a copy on %d threads:", info.processors);
    } else if (strncmp(info.name, "cuda", 4) == 0 && strcmp(info.model, REFERENCE_CARD) == 0) {
        found = REFERENCE_RATES;
        printf("# floor, from this card's reference rates:");
    } else {
        if (!measure_rates(settings->device, NULL, 0, list, &found))
            return false;
        printf("# floor, from a device copy and the GEMM that Brim plans:");
    }
    for (brim_type type = BRIM_F16; type <= BRIM_C128; type++)
        if (found.flops[type] > 0)
            printf(" %s %.1f GFLOP/s,", brim_type_name(type), found.flops[type] / 1e9);
    printf(" copy %.1f GB/s\n", found.bytes / 1e9);
    for (bench_case *each = list->cases; each < list->cases + list->count; each++) {
        double flops;
        if (!cheapest_flops(each, &flops))
            return false;
        each->floor_us =
            1e6 * fmax(flops / found.flops[each->type], case_bytes(each) / found.bytes);
    }
    return true;
}
