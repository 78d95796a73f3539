/* Plans: D = alpha * A * B + beta * C, prepared from layouts and run often. */
#ifndef BRIM_PLAN_H
#define BRIM_PLAN_H

#include <brim/stream.h>
#include <brim/tensor.h>
#include <stdbool.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Any threads may run a plan at once, while none destroys it. */
typedef struct brim_plan brim_plan;

/* A label in D is kept and any other is summed. One repeated in a tensor takes its diagonal. */
typedef struct brim_operand {
    brim_layout layout;
    const int64_t *labels; /* one for each mode; any values */
    bool conjugate;        /* on D, conjugates the whole result */
} brim_operand;

typedef enum brim_precision {
    BRIM_PRECISION_DEFAULT = 0, /* that of the widest operand, and at least f32 */
    BRIM_PRECISION_F64 = 1,     /* f64, whatever the operands */
    BRIM_PRECISION_TF32 = 2,    /* the default, but f32 inputs may be rounded to TF32 */
    /* The default, but a GPU may do an f32 or c64 product as three 16-bit ones, as accurately. */
    BRIM_PRECISION_SPLIT = 3
} brim_precision;

/* What a plan may spend, in its first run on each placement, to make later runs faster. It applies
 * where a GPU computes and holds every operand. */
typedef enum brim_tuning {
    BRIM_TUNING_NONE = 0,
    /* Compiles kernels for this one shape, in a second or two. The results keep their bits. */
    BRIM_TUNING_SPECIALIZE = 1,
    /* Times some dozens of ways to compute it, and waits for them. Their order of summation
     * differs, so another plan of the same shape may round differently. */
    BRIM_TUNING_MEASURE = 2
} brim_tuning;

/* Told the share of a run, or of a search for an order, that is done, from 0 to 1 and never
 * falling. It is called on the calling thread, and may call Brim. Short work may never call it, and
 * none promises a report of 1. Any result but 0 cancels: it is called no more, and the call returns
 * BRIM_ERROR_CANCELLED. Some of the output may have been written, and nothing else has.
 * A run in place, whose output is also its addend or an input, leaves that all old or all new. It
 * is cancelled only before its first write to it. After that it finishes, and returns BRIM_OK. */
typedef int (*brim_progress)(void *data, double done);

/* A label that is divided into parts, all but the last of one width. In an equation, a letter's
 * label is its code point. */
typedef struct brim_cut {
    int64_t label;
    int64_t parts;
} brim_cut;

typedef struct brim_plan_options {
    size_t size;           /* sizeof(brim_plan_options) */
    brim_context *context; /* not needed with a device */
    /* Where to compute. By default: the run's stream's device, else BRIM_DEVICE, else the GPU that
     * holds an operand, else whichever of the CPU and the first usable GPU should finish first. */
    brim_device *device;
    brim_precision precision;
    brim_tuning tuning;
    /* Forces a strategy by name, for tests and comparisons. A run that it cannot serve fails with
     * BRIM_ERROR_UNSUPPORTED. Strategies come and go between releases. "fused" makes the longest
     * chains of steps that the device can run, and "unfused" makes none. */
    const char *strategy;
    /* The most bytes that a run takes at once from the pool of the device that computes: for tiles
     * of operands that live elsewhere, for scratch and for intermediates. With 0, only the pool's
     * limit and the device's free memory bound it, as they always do. */
    size_t memory_limit;

    /* The rest are for plans of three inputs or more. */

    /* Two operands for each of the n - 1 steps, in place of a search. The n inputs are operands 0
     * to n - 1, and the result of step s is operand n + s. */
    const int *order;
    /* Multiplies the length of the search for an order, which at 1 follows the cost of the run and
     * takes up to about 20 s of one core. Up to 10000; 0 is 1. */
    size_t search_effort;
    brim_progress progress; /* for the planning call, not for the plan's runs; none by default */
    void *progress_data;
    /* Labels to cut, as brim_network_path() gives them with its order. The plan cuts further only
     * if the memory needs that. */
    const brim_cut *cuts;
    size_t cut_count;
} brim_plan_options;

/* Checks the operands and copies what it needs of them. It starts no device.
 * With no `b`, the plan permutes, scales, traces or sums A. With no `c`, C is laid out as D.
 * A real D gets the real part of a complex result. */
brim_status brim_plan_contraction(const brim_operand *a, const brim_operand *b,
                                  const brim_operand *c, const brim_operand *d,
                                  const brim_plan_options *options, brim_plan **plan);

typedef struct brim_scalar {
    double real, imag;
} brim_scalar;

/* The slices from `first` up to `first + count`, which may be none. */
typedef struct brim_slice_range {
    int64_t first, count;
} brim_slice_range;

/* A plan's result is the sum of its slices, one for each combination of the parts of its cuts. It
 * is 1 if there are no cuts, and 0 for NULL. */
int64_t brim_plan_slice_count(const brim_plan *plan);

typedef struct brim_run_options {
    size_t size;              /* sizeof(brim_run_options) */
    const brim_scalar *alpha; /* 1 by default; with 0 the inputs are not read */
    const brim_scalar *beta;  /* 0 by default; with 0, C is not read */
    brim_data addend;         /* C; by default the output itself */
    brim_stream *stream;      /* the device's default stream by default */
    void *cuda_stream;        /* a raw CUstream in place of `stream`; not used after the call */
    brim_progress progress;   /* none by default */
    void *progress_data;
    /* Alpha scales the sum of only these slices, and not of all. A slice is 0 in the elements that
     * it does not reach, so all of the output is written. If the plan's cuts do not fit the device,
     * the run fails with BRIM_ERROR_OUT_OF_MEMORY. */
    const brim_slice_range *slices;
} brim_run_options;

/* Runs a plan on one `inputs` entry for each of its inputs. Each may be host or device memory.
 * When all are on the GPU that computes, this only queues work, and can be captured in a graph.
 * Otherwise the others stream through the device in tiles, whatever their size, and it returns when
 * the output is complete and the inputs are no longer needed. Buffers are acquired on the GPU that
 * computes if they fit, or else on the host, and cannot be captured.
 * The output may be C exactly: the same elements, of one type, with the same stride for each label.
 * If no label is summed it may be inputs exactly too, as in r = r * d. Any other overlap is
 * refused. */
brim_status brim_plan_run(brim_plan *plan, const brim_data *inputs, brim_data output,
                          const brim_run_options *options);

/* Says what brim_plan_run() would do with the same arguments, and runs nothing. With no `inputs`,
 * all operands are taken to be aligned and on the plan's device. The text is for people, but has a
 * line "strategy: NAME". The caller frees *explanation with free(). */
brim_status brim_plan_explain(brim_plan *plan, const brim_data *inputs, brim_data output,
                              const brim_run_options *options, char **explanation);

/* An estimate of the host memory that a plan holds, for a cache of plans to count. It grows when a
 * run prepares for operands in new places. It is 0 for NULL. */
size_t brim_plan_host_bytes(const brim_plan *plan);

/* Work that is queued or captured still runs. NULL does nothing. */
void brim_plan_destroy(brim_plan *plan);

#ifdef __cplusplus
}
#endif

#endif
