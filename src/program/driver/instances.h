/* The placement of a node in a placed call, and its instance for that. */
#ifndef BRIM_PROGRAM_DRIVER_INSTANCES_H
#define BRIM_PROGRAM_DRIVER_INSTANCES_H

#include "base/integer.h"
#include "program/driver/call.h"

/* The bytes from one part of each cut to the next, or-ed together. */
uintptr_t part_offset_bits(const program *whole, int number);

static inline brim_device *home_of(const call *self, const program *whole, int storage) {
    value_kind kind = whole->values[storage].kind;
    return kind == VALUE_GIVEN      ? self->given[storage].home
           : kind == VALUE_STAND_IN ? self->given[program_output(whole)].home
           : kind == VALUE_SPILLED  ? device_set_cpu(self->plan->devices)
                                    : self->device;
}

static inline struct operand_place place_value(const call *self, const program *whole, int number) {
    int storage = whole->values[number].storage;
    uintptr_t bits = PROBLEM_MAX_ALIGNMENT;
    if (storage < program_given_count(whole))
        bits |= (uintptr_t)self->given[storage].pointer;
    /* One instance serves all slices, so it has the alignment that they have in common. */
    if (whole->loop_count > 0)
        bits |= part_offset_bits(whole, number);
    return (struct operand_place){home_of(self, whole, storage), (int)lowest_bit((int64_t)bits)};
}

/* `short_cuts` are those at their short part. `adds` is for a node that is not scaled: it reads its
 * addend, which it may not do in its first slice. */
static inline void place_node(const call *self, const node *own, uint64_t short_cuts, bool adds,
                              placement *out) {
    const program *whole = &self->variant->program;
    bool writes_output = own->operands[NODE_RESULT] == program_output(whole);
    bool reads_addend = own->is_scaled ? self->reads_addend : adds;
    bool reads_inputs = self->reads_inputs || !own->is_scaled;
    out->device = self->device;
    out->limit = self->limit == SIZE_MAX ? SIZE_MAX : self->limit - own->live_bytes;
    /* A stand-in on the host is copied to the output there, and not through the GPU. */
    if (writes_output && self->variant->situation.stand_in == STAND_IN_ELSEWHERE &&
        !device_is_gpu(self->given[program_output(whole)].home)) {
        out->device = self->given[program_output(whole)].home;
        out->limit = SIZE_MAX;
    }
    out->threads = device_is_gpu(out->device) && !self->is_staged ? 0 : self->threads;
    out->short_cuts = short_cuts & own->cuts;
    out->addend_is_result =
        own->is_scaled ? writes_output && self->addend_is_output : adds && node_accumulates(own);
    out->input_is_result = writes_output && self->input_is_output;
    for (int operand = 0; operand < own->operand_count; operand++) {
        bool is_read =
            operand == NODE_RESULT || (operand == NODE_ADDEND ? reads_addend : reads_inputs);
        out->operands[operand] = is_read ? place_value(self, whole, own->operands[operand])
                                         : (struct operand_place){NULL, PROBLEM_MAX_ALIGNMENT};
    }
}

/* The first node that the call runs. */
static inline int call_first_node(const call *self) {
    return self->reads_inputs ? 0 : program_scaled_node(&self->variant->program);
}

/* With alpha 0, the steps between one scaled node and the next are passed over. */
static inline bool call_runs_node(const call *self, const node *own) {
    return self->reads_inputs || own->is_scaled || own->step == NONE;
}

node_request call_node_request(call *self, int number, const placement *where);

/* Plans, prepares and tunes an instance of node `number`, and gives it to the plan. `arguments` are
 * those of the run that needs it. With NULL it is not measured. */
brim_status call_add_instance(call *self, int number, const placement *where,
                              const node_arguments *arguments, const node_instance **added);

/* Calls `visit` with the instance of each node, for full parts and then for each combination of
 * short ones. An instance that no run has made yet is planned, but not prepared or kept. */
typedef brim_status (*instance_visitor)(call *self, int number, const node_instance *instance,
                                        void *data);
brim_status call_preview(call *self, instance_visitor visit, void *data);

/* What a call is predicted to take. */
typedef struct call_cost {
    double seconds, once_seconds; /* of every run, and of filling the kept values */
    size_t peak_bytes;
} call_cost;

/* The predicted time of all the slices that an instance runs. */
double instance_seconds(const program *whole, int number, const node_instance *instance);

/* A visitor whose `data` is a call_cost. */
brim_status add_instance_cost(call *self, int number, const node_instance *instance, void *data);

/* Makes the instances for short parts, and makes sure of their memory. A run has written some of
 * the output by the time that it comes to them. That is too late to be refused memory in place, or
 * to find that a forced strategy declines. */
brim_status call_prepare_short_parts(call *self, brim_stream *stream);

#endif
