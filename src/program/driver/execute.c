/* Runs a variant's nodes in order, once for each slice. A temporary comes from the pool just before
 * its node and goes back after its last reader, both in stream order. */
#include "base/error.h"
#include "base/memory.h"
#include "pool/arena.h"
#include "program/driver/instances.h"
#include "tensor/type.h"
#include "timing/timing.h"

#include <math.h>
#include <string.h>

enum { FEW_TEMPORARIES = 16 };

static const double FLOPS_BETWEEN_REPORTS = 1e7;
/* However small, a node may have to be planned. */
static const double LEAST_FLOPS_OF_A_NODE = 1.5e5;

typedef struct execution {
    call *call;
    const program *program;
    brim_stream *stream;
    void **temporaries; /* NULL where one is not live */

    /* The slice that is running. */
    int64_t term;                    /* its number within its block */
    uint64_t short_cuts;             /* those that are at their short part */
    int64_t parts[PROGRAM_MAX_CUTS]; /* the number of each cut's part */

    /* For the listener. */
    double done, unreported_flops, slice_flops;
} execution;

static void begin_slice(execution *self, int64_t slice) {
    const program *whole = self->program;
    self->term = slice % whole->block_slices;
    self->short_cuts = 0;
    for (int i = 0; i < whole->cut_count; i++) {
        self->parts[i] = slice % whole->cuts[i].parts;
        slice /= whole->cuts[i].parts;
        self->short_cuts |= (uint64_t)(self->parts[i] + 1 == whole->cuts[i].parts) << i;
    }
    self->short_cuts &= whole->short_cuts;
}

static int64_t slice_offset(const execution *self, int number) {
    const program *whole = self->program;
    int64_t elements = 0;
    for (int i = 0; i < whole->values[number].rank; i++) {
        const value_mode *mode = &value_modes(whole, number)[i];
        const program_label *label = &whole->labels[mode->label];
        if (label->cut != NONE)
            elements += self->parts[label->cut] * label->width * mode->stride;
    }
    return elements * type_size(whole->values[number].type);
}

/* NULL for one of the caller's values. */
static inline void **temporary_of(const execution *self, int number) {
    int index = number - program_given_count(self->program);
    return index < 0 ? NULL : &self->temporaries[index];
}

static inline void *pointer_to(const execution *self, int number) {
    if (number >= program_given_count(self->program))
        return *temporary_of(self, number);
    char *whole = self->call->given[number].pointer;
    return self->program->cut_count > 0 ? whole + slice_offset(self, number) : whole;
}

static brim_stream *stream_of_temporary(const execution *self, int number) {
    return stream_on_device(self->stream, place_value(self->call, self->program, number).home);
}

static brim_status allocate(const execution *self, int number) {
    brim_stream *stream = stream_of_temporary(self, number);
    return scratch_alloc(stream, self->program->values[number].bytes, temporary_of(self, number));
}

static brim_status release(const execution *self, int number) {
    void **place = temporary_of(self, number), *block = *place;
    brim_stream *stream = stream_of_temporary(self, number);
    *place = NULL;
    return scratch_free(stream, block);
}

static brim_status release_dead_inputs(const execution *self, int node_number) {
    const node *own = &self->program->nodes[node_number];
    for (int input = NODE_FIRST_INPUT; input < own->operand_count; input++)
        if (node_ends_lifetime(self->program, node_number, input))
            TRY(release(self, own->operands[input]));
    return BRIM_OK;
}

/* Reports before each slice but the first, and between steps once they add up to some work. Then it
 * gives the node its share of the whole, for its own reports. */
static brim_status report_before(execution *self, int number) {
    const node *own = &self->program->nodes[number];
    progress *listener = self->call->listener;
    bool is_step = own->step != NONE;
    double share = is_step ? own->flops / self->slice_flops / (double)self->program->slices : 0;
    progress_set_range(listener, self->done, share);
    if (is_step && (self->unreported_flops > FLOPS_BETWEEN_REPORTS ||
                    (number == 0 && self->unreported_flops > 0))) {
        self->unreported_flops = 0;
        TRY(progress_report(listener, 0));
    }
    self->done += share;
    self->unreported_flops += is_step ? fmax(own->flops, LEAST_FLOPS_OF_A_NODE) : 0;
    return BRIM_OK;
}

/* Whether a write to the output would spoil what a second attempt has to read. */
static inline bool writes_in_place(const call *self) {
    return self->addend_is_output || self->input_is_output || self->operand_may_overlap_output;
}

static inline void set_arguments(const execution *self, const node *own, const placement *where,
                                 node_arguments *out) {
    call *c = self->call;
    for (int operand = 0; operand < own->operand_count; operand++)
        out->data[operand] =
            where->operands[operand].home ? pointer_to(self, own->operands[operand]) : NULL;
    out->alpha = own->is_scaled ? c->alpha : (brim_scalar){1, 0};
    out->beta = own->is_scaled ? c->beta : (brim_scalar){where->addend_is_result, 0};
    out->stream = self->stream;
    out->progress = NULL;
    bool commits =
        own->operands[NODE_RESULT] == program_output(self->program) && writes_in_place(c);
    out->committed = commits ? &c->committed : NULL;
}

static inline brim_status run_node(execution *self, int number) {
    call *c = self->call;
    const node *own = &self->program->nodes[number];
    if (c->listener)
        TRY(report_before(self, number));
    void **result = temporary_of(self, own->operands[NODE_RESULT]);
    if (result && !*result)
        TRY(allocate(self, own->operands[NODE_RESULT]));

    placement where;
    node_arguments arguments;
    bool adds = node_accumulates(own) && self->term % own->restart >= own->period;
    place_node(c, own, self->short_cuts, adds, &where);
    set_arguments(self, own, &where, &arguments);
    const node_instance *instance = find_instance(c->variant->instances[number], own, &where);
    if (!instance)
        TRY(call_add_instance(c, number, &where, &arguments, &instance));
    if (own->live_bytes + instance->peak_bytes > c->needed_bytes)
        c->needed_bytes = own->live_bytes + instance->peak_bytes;
    if (instance->seconds > PROGRESS_SHORTEST_SECONDS || instance->tiles > 1)
        arguments.progress = c->listener;

    timing_span *span;
    TRY(timing_begin(self->stream, &span));
    brim_status status = own->kind->run(instance, &arguments);
    if (status == BRIM_OK && arguments.progress)
        status = progress_status(c->listener);
    TRY(TIMING_END(span, status, "%s of %.3g flops by %s", own->kind->name, own->flops,
                   instance->strategy));
    return self->temporaries ? release_dead_inputs(self, number) : BRIM_OK;
}

static inline bool runs_in_this_slice(const execution *self, const node *own) {
    int64_t terms = self->term + 1;
    return own->period == 1 || terms % own->period == 0 || terms == self->program->block_slices;
}

static inline brim_status run_slices(execution *self) {
    const program *whole = self->program;
    int first_node = call_first_node(self->call);
    /* With alpha 0 nothing adds up, so only the last slice of each block runs. */
    int64_t stride = self->call->reads_inputs ? 1 : whole->block_slices;
    for (int64_t slice = stride - 1; slice < whole->slices; slice += stride) {
        if (whole->cut_count > 0)
            begin_slice(self, slice);
        for (int number = first_node; number < whole->node_count; number++)
            if (runs_in_this_slice(self, &whole->nodes[number]))
                TRY(run_node(self, number));
    }
    return BRIM_OK;
}

/* For a run that uses more than one device, and so has to wait on the host. */
static brim_status wait_for_earlier_work(const call *self, brim_stream *stream) {
    bool captured;
    TRY(stream_is_captured(stream, &captured));
    if (captured)
        return fail(BRIM_ERROR_UNSUPPORTED,
                    "a contraction can be captured in a graph only if %s computes it and holds "
                    "every operand",
                    stream->device->name);
    /* That work may still be writing a host operand. Staging waits for it when it needs to. */
    return stream->device == self->device ? BRIM_OK : brim_stream_synchronize(stream);
}

static double flops_of_a_slice(const program *whole) {
    double flops = 0;
    for (const node *each = whole->nodes; each < whole->nodes + whole->node_count; each++)
        flops += each->step != NONE ? each->flops : 0;
    return flops;
}

brim_status call_execute(call *self, brim_stream *stream) {
    const program *whole = &self->variant->program;
    self->needed_bytes = whole->peak_bytes;
    if (self->is_staged || stream->device != self->device)
        TRY(wait_for_earlier_work(self, stream));
    if (whole->short_cuts && (writes_in_place(self) || self->plan->strategy))
        TRY(call_prepare_short_parts(self, stream));

    execution run; /* `parts` is large, and is set for each slice */
    run.call = self;
    run.program = whole;
    run.stream = stream;
    run.temporaries = NULL;
    run.term = 0;
    run.short_cuts = 0;
    run.done = run.unreported_flops = 0;
    run.slice_flops = self->listener ? flops_of_a_slice(whole) : 0;
    void *few[FEW_TEMPORARIES];
    int first = program_given_count(whole), count = whole->value_count - first;
    if (count > 0) {
        run.temporaries = count > FEW_TEMPORARIES ? host_calloc(count, sizeof *few)
                                                  : memset((void *)few, 0, count * sizeof *few);
        if (!run.temporaries)
            return BRIM_ERROR_OUT_OF_MEMORY;
    }
    brim_status status = run_slices(&run);
    if (count == 0)
        return status;
    for (int number = first; number < whole->value_count && status != BRIM_OK; number++)
        CLEAN_UP(status, release(&run, number));
    if (run.temporaries != few)
        free((void *)run.temporaries);
    /* A staged node returns when it is done, but the nodes after it may only have been queued. */
    return status == BRIM_OK && self->is_staged ? brim_stream_synchronize(stream) : status;
}
