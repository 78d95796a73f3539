/* One call of a network's plan: its checked arguments, its device and its schedule. */
#ifndef BRIM_EINSUM_NETWORK_CALL_H
#define BRIM_EINSUM_NETWORK_CALL_H

#include "einsum/schedule.h"
#include "program/buffers.h"

typedef struct network_call {
    const schedule *schedule;
    brim_run_options options;
    const brim_data *inputs;
    brim_data output;
    brim_data addend; /* its pointer is null if it is not read */
    bool reads_inputs;
    bool input_is_output;
    brim_device *device;     /* holds the intermediates */
    brim_device *first_home; /* of the operands, or a GPU's if any is on one */
    /* For an explanation with no pointers: it is taken to hold every operand. */
    brim_device *holder;
    bool has_several_homes;
    bool gpu_is_optional; /* Brim chose it for host data */

    /* While it runs. */
    brim_stream *stream;
    brim_stream borrowed; /* stands for a raw stream */
    void **results;       /* of each step, while they are live */
    bool committed;       /* it has written in place, so it cannot be tried again or cancelled */
    progress progress;
    double step_share; /* of the whole run, of the step that is running */
    double done, unreported_flops;
} network_call;

brim_status network_call_read(const schedule *self, const brim_data *inputs, brim_data output,
                              const brim_run_options *options, network_call *c);

/* Checks the pointers and chooses a device. It turns to a schedule with more slices if the
 * intermediates could never fit that device, or if `limit` is under the plan's. */
brim_status network_call_place(schedule *whole, size_t limit, network_call *c);

/* Turns to the schedule for a lower limit. */
brim_status network_call_tighten(schedule *whole, size_t limit, network_call *c);

/* Plans a step, or the delivery after the last, as a placed call would run it. The caller destroys
 * the variant. */
brim_status network_call_preview(const network_call *c, int number, variant **out);

plan_operands schedule_operands(const schedule *self);

#endif
