/* One call of a plan, on its way through the driver.
 *
 * The call is opened once. Then each *attempt* binds the operands, chooses a device and a variant,
 * and executes that. If memory is refused, run.c changes one thing and makes another attempt.
 * An explanation takes the same path, but executes nothing. */
#ifndef BRIM_PROGRAM_DRIVER_CALL_H
#define BRIM_PROGRAM_DRIVER_CALL_H

#include "program/plan.h"

/* Where one of the caller's values is in this attempt. */
typedef struct binding {
    char *pointer;
    brim_device *home;       /* whose memory holds it; NULL if it is not read */
    bool may_overlap_output; /* in a network: a bounded search could not tell */
} binding;

enum { FEW_BINDINGS = 8 };

typedef struct call {
    /* From call_open(). */
    brim_plan *plan;
    const brim_data *inputs, *outputs;
    brim_run_options options;
    brim_scalar alpha, beta;
    bool reads_inputs, reads_addend;
    bool is_routed;               /* the stream in `options` is the scope's, not the caller's */
    progress *listener;           /* NULL unless the caller gave a callback */
    struct held_buffers *buffers; /* NULL unless an operand is in one */
    planner planner;
    int threads; /* the CPU's count, which is held until call_close() */

    /* What failed attempts have taught. */
    size_t lowered_limit; /* SIZE_MAX until memory is refused */
    bool stays_on_cpu;
    bool keeps_nothing;      /* it is being captured, and the kept values are not there */
    bool is_worth_repeating; /* the last attempt failed only to set keeps_nothing */

    /* From call_bind(). */
    binding *given;
    given_state *states; /* for statements */
    enum {
        MEMORY_UNKNOWN,
        MEMORY_ALL_HOST,
        MEMORY_MIXED
    } memory; /* whether any pointer can be a GPU's */
    bool addend_is_output, input_is_output, has_pinned_operand;
    bool operand_may_overlap_output;

    /* From call_place(). */
    brim_device *device;
    bool gpu_is_optional; /* Brim chose it for host data */
    bool is_staged;       /* some node has an operand that is not on the device */
    size_t limit;
    variant *variant;

    /* From call_execute(). */
    size_t
        needed_bytes; /* the most of the pool that the attempt has asked for; 0 before it starts */
    bool committed;   /* it has written in place, so it cannot be tried again or cancelled */

    progress own_listener;
    binding few_bindings[FEW_BINDINGS];
} call;

/* bind.c */

/* Reads and checks the options. Close the call after a failure too. */
brim_status call_open(call *self, brim_plan *plan, const brim_data *inputs,
                      const brim_data *outputs, const brim_run_options *options);
void call_close(call *self);

/* One of the caller's values, as it was given. It is all zeros for an addend that is the output. */
static inline brim_data call_operand(const call *self, int operand) {
    const program *source = &self->plan->source;
    return operand < source->input_count      ? self->inputs[operand]
           : operand < program_addend(source) ? self->outputs[operand - source->input_count]
                                              : self->options.addend;
}

/* Checks the pointers, finds where they live, and tests them for overlap. */
brim_status call_bind(call *self);
/* For an explanation that has no pointers: every operand is aligned, and on `holder`. */
void call_bind_to(call *self, brim_device *holder);

/* For an explanation of statements: binds the operands that have pointers, and no others. */
brim_status call_bind_pointers(call *self);

/* place.c */

/* The device that the plan, the call's stream or the environment names, or NULL. */
brim_status call_named_device(const call *self, brim_device **device);
/* The GPU that holds a bound operand, the output's first; or NULL. */
brim_device *call_gpu_with_an_operand(const call *self);
/* Chooses the device, unless one is given, and then the limit and the variant. */
brim_status call_place(call *self, brim_device *device);

/* For operands that are all on the host: whether a GPU should finish before the CPU, transfers
 * included. */
brim_status call_is_quicker_on(call *self, brim_device *gpu, bool *is_quicker);

/* Whether a GPU that Brim chose for host data gives way to the CPU after this failure. Slices that
 * only the GPU needs may be too many, or may overlap an input. */
static inline bool gpu_may_give_way(brim_status status) {
    return status == BRIM_ERROR_OUT_OF_MEMORY || status == BRIM_ERROR_FORKED ||
           status == BRIM_ERROR_TOO_LARGE || status == BRIM_ERROR_OVERLAP;
}

/* execute.c */

/* Runs every node of every slice. The stream is as in node_arguments. */
brim_status call_execute(call *self, brim_stream *stream);

/* explain_statements.c */

/* The call is open. */
brim_status call_explain_statements(call *self, text *out);

#endif
