/* A plan: a checked contraction, and a variant for each placement that it has met. */
#ifndef BRIM_PROGRAM_PLAN_H
#define BRIM_PROGRAM_PLAN_H

#include "contract/check.h"
#include "device/device_set.h"
#include "program/variant.h"
#include "tensor/overlap.h"

#include <stdatomic.h>

#define INPUT_OVERLAP_RULE                                                                         \
    "write the result somewhere else, unless that input is the output exactly and no label is "    \
    "summed"

/* What a later layer supplies for a plan that it makes out of other plans. */
typedef struct composite_calls {
    brim_status (*run)(brim_plan *plan, const brim_data *inputs, brim_data output,
                       const brim_run_options *options);
    brim_status (*explain)(brim_plan *plan, const brim_data *inputs, brim_data output,
                           const brim_run_options *options, char **explanation);
    void (*destroy)(brim_plan *plan);
} composite_calls;

struct brim_plan {
    /* NULL for one contraction. Otherwise the public calls go straight to these. */
    const composite_calls *composite;
    contraction contraction;
    device_set *devices;
    brim_device *device; /* NULL to choose for each run */
    char *strategy;      /* NULL unless forced */
    size_t memory_limit; /* SIZE_MAX for none */
    brim_tuning tuning;
    /* It goes on untuned if it lacks the memory. A network's slices can leave a step too little
     * under any limit. */
    bool tuning_is_optional;
    footprint footprints[OPERAND_COUNT];
    bool output_may_overlap_itself;
    /* Whether each may be D exactly: it is laid out as D and, for an input, no label is summed. */
    bool may_be_output[OPERAND_D];
    _Atomic(brim_device *) device_for_host_data; /* chosen once */
    /* Only ever pushed onto, so that runs take no lock. */
    _Atomic(variant *) variants;
};

/* As brim_plan_contraction(), with options that have been read. */
brim_status plan_create(device_set *devices, const brim_operand *const operands[OPERAND_COUNT],
                        const brim_plan_options *options, brim_plan **plan);

static inline bool scalar_is_zero(brim_scalar value) {
    return value.real == 0 && value.imag == 0;
}

static inline bool run_reads_inputs(const brim_run_options *options) {
    return !options->alpha || !scalar_is_zero(*options->alpha);
}

static inline bool run_reads_addend(const brim_run_options *options) {
    return options->beta && !scalar_is_zero(*options->beta);
}

/* Refuses two streams, one of another context, and a complex scalar unless `compute` is complex. */
brim_status plan_check_run_options(const brim_plan *plan, brim_type compute,
                                   const brim_run_options *options);

/* Checks an operand that is in no buffer. `name` is for the message. */
brim_status data_check_pointer(const brim_data *data, brim_type type, const char *name);

/* The device whose memory a checked pointer is in. */
brim_status plan_find_home(const brim_plan *plan, const brim_data *data, brim_device **home);

/* As brim_plan_run() of one contraction with no buffers and an output that is not empty. It sets
 * *committed once D has changed in a way that forbids running again or stopping, and never clears
 * it. With NULL, D is an intermediate, which a cancel may spoil. `input_is_output` says that D is
 * an input of the whole, if not of this part. */
brim_status plan_run_part(brim_plan *plan, const brim_data *inputs, brim_data output,
                          const brim_run_options *options, bool input_is_output, bool *committed);

/* The device that the plan, a run's stream or the environment names, or NULL. */
brim_status plan_named_device(const brim_plan *plan, brim_stream *stream, brim_device **device);

/* The GPU to consider for host work that should take the CPU this long, or NULL. */
brim_status plan_gpu_for_host_data(const brim_plan *plan, double cpu_seconds, brim_device **gpu);

/* Whether a GPU that Brim chose for host data gives way to the CPU after this failure. */
static inline bool plan_may_stay_on_cpu(brim_status status) {
    return status == BRIM_ERROR_OUT_OF_MEMORY || status == BRIM_ERROR_FORKED;
}

/* Plans what a run would do with aligned operands. Only `home`, `limit`, `addend_is_output` and
 * `input_is_output` of the placement are read. The caller destroys the variant. The stream may be
 * NULL. */
brim_status plan_preview(brim_plan *plan, brim_stream *stream, const placement *where,
                         variant **out);

/* The prepared variant for a placement, or NULL if no run has made it yet. The plan owns it. */
const variant *plan_find_variant(const brim_plan *plan, const placement *where);

/* Finds or makes it. `arguments` are those of the run that needs it; the CPU needs none. */
brim_status plan_variant(brim_plan *plan, const placement *where, const run_arguments *arguments,
                         const variant **found);

#endif
