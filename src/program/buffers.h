/* Runs of a plan on buffers: each is acquired, and the run is made on pointers. Buffers that may
 * not or cannot all come to the GPU are acquired on the host, and stream from there. */
#ifndef BRIM_PROGRAM_BUFFERS_H
#define BRIM_PROGRAM_BUFFERS_H

#include "program/plan.h"

/* The operands of a plan with any number of inputs. */
typedef struct plan_operands {
    int input_count; /* those that a run reads, unless alpha is 0 */
    /* The inputs come first, then the output and then the addend. */
    const footprint *(*footprint_of)(const brim_plan *plan, int input_count, int operand);
    /* As brim_plan_run() with no buffers, under what they leave of the plan's limit. */
    brim_status (*run)(brim_plan *plan, const brim_data *inputs, brim_data output,
                       const brim_run_options *options, size_t limit);
} plan_operands;

static inline bool data_is_given(brim_data data) {
    return data.pointer || data.buffer.record;
}

/* Offsets into a buffer are not compared. */
static inline bool data_has_same_base(brim_data first, brim_data second) {
    return first.pointer == second.pointer && first.buffer.record == second.buffer.record;
}

/* An addend anywhere in the output's buffer counts too. */
static inline bool run_adds_in_place(const brim_run_options *options, brim_data output) {
    brim_data addend = options->addend;
    return run_reads_addend(options) &&
           (!data_is_given(addend) || data_has_same_base(addend, output));
}

static inline bool run_overwrites_input(int input_count, const brim_data *inputs, brim_data output,
                                        const brim_run_options *options) {
    bool found = false;
    for (int i = 0; inputs && i < input_count; i++)
        found |= data_has_same_base(inputs[i], output) && inputs[i].offset == output.offset;
    return found && run_reads_inputs(options);
}

static inline bool run_has_buffers(int input_count, const brim_data *inputs, brim_data output,
                                   const brim_run_options *options) {
    bool found = output.buffer.record || options->addend.buffer.record;
    for (int i = 0; inputs && i < input_count; i++)
        found |= inputs[i].buffer.record != NULL;
    return found;
}

/* As brim_plan_run(), with options that have been read and an output that is not empty. */
brim_status run_on_buffers(brim_plan *plan, plan_operands operands, const brim_data *inputs,
                           brim_data output, const brim_run_options *options);

/* Says where such a run would compute, or NULL if it would choose, where it would hold the buffers,
 * and what they would leave of the limit. With no `inputs`, both devices are the device that is
 * named, or else the best one. */
brim_status buffers_preview(brim_plan *plan, plan_operands operands, const brim_data *inputs,
                            brim_data output, const brim_run_options *options, brim_device **device,
                            brim_device **holder, size_t *limit);

#endif
