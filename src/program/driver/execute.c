/* Runs a variant's nodes in order, those of a loop once for each slice. A temporary comes from the
 * pool just before its first node and goes back after its last, both in stream order. */
#include "base/error.h"
#include "base/integer.h"
#include "base/memory.h"
#include "pool/arena.h"
#include "program/driver/execution.h"
#include "tensor/type.h"
#include "timing/timing.h"

#include <math.h>
#include <string.h>

enum { FEW_TEMPORARIES = 16 };

static const double FLOPS_BETWEEN_REPORTS = 1e7;
/* However small, a node may have to be planned. */
static const double LEAST_FLOPS_OF_A_NODE = 1.5e5;

static void begin_slice(execution *self, const loop *own, int64_t slice) {
    self->short_cuts = self->begun_cuts = 0;
    for (int i = 0; i < own->cut_count; i++) {
        self->parts[i] = slice % own->cuts[i].parts;
        slice /= own->cuts[i].parts;
        self->short_cuts |= (uint64_t)(self->parts[i] + 1 == own->cuts[i].parts) << i;
        self->begun_cuts |= (uint64_t)(self->parts[i] > 0) << i;
    }
    self->short_cuts &= own->short_cuts;
}

static int64_t slice_offset(const execution *self, int number) {
    const program *whole = self->program;
    int64_t elements = 0;
    for (int i = 0; i < whole->values[number].rank; i++) {
        const value_mode *mode = &value_modes(whole, number)[i];
        int at = value_mode_cut(whole, number, i);
        if (at != NONE)
            elements += self->parts[at] * whole->labels[mode->label].width * mode->stride;
    }
    return elements * type_size(whole->values[number].type);
}

static inline void *pointer_to(const execution *self, int number) {
    int storage = self->program->values[number].storage;
    char *whole = storage < program_given_count(self->program) ? self->call->given[storage].pointer
                                                               : *address_of(self, storage);
    return self->begun_cuts ? whole + slice_offset(self, number) : whole;
}

static brim_status allocate(const execution *self, int storage, brim_stream *stream) {
    stream = stream_on_device(stream, home_of(self->call, self->program, storage));
    return scratch_alloc(stream, self->program->values[storage].bytes, address_of(self, storage));
}

static brim_status release(const execution *self, int storage) {
    void **place = address_of(self, storage), *block = *place;
    if (!block || self->has_fixed_addresses)
        return BRIM_OK;
    *place = NULL;
    return scratch_free(stream_on_device(self->stream, home_of(self->call, self->program, storage)),
                        block);
}

/* What is whole in a loop waits for the loop's end. */
static brim_status release_dead_operands(const execution *self, int number) {
    const program *whole = self->program;
    const node *own = &whole->nodes[number];
    for (int operand = NODE_ADDEND; operand < own->operand_count; operand++)
        if (node_ends_lifetime(whole, number, operand) &&
            !(own->loop != NONE && whole->values[node_storage(whole, own, operand)].is_whole))
            TRY(release(self, node_storage(whole, own, operand)));
    return BRIM_OK;
}

static brim_status release_after_loop(const execution *self, const loop *own) {
    const program *whole = self->program;
    int end = own->first_node + own->node_count;
    for (const node *each = whole->nodes + own->first_node; each < whole->nodes + end; each++) {
        for (int operand = NODE_ADDEND; operand < each->operand_count; operand++) {
            int storage = node_storage(whole, each, operand);
            if (storage != NONE && value_is_temporary(&whole->values[storage]) &&
                whole->values[storage].last_node < end)
                TRY(release(self, storage));
        }
    }
    return BRIM_OK;
}

static double flops_of_all_slices(const execution *self) {
    const program *whole = self->program;
    const brim_slice_range *range = self->call->options.slices;
    double flops = 0;
    for (int number = 0; number < whole->node_count; number++) {
        const node *each = &whole->nodes[number];
        if (each->step != NONE && node_is_due(self, number))
            flops += each->flops * (double)(range && each->loop != NONE
                                                ? range->count
                                                : node_loop(whole, each)->slices);
    }
    return flops;
}

/* Reports before each slice but the first, and between steps once they add up to some work. Then it
 * gives the node its share of the whole, for its own reports. */
static brim_status report_before(execution *self, int number) {
    const node *own = &self->program->nodes[number];
    progress *listener = self->call->listener;
    bool is_step = own->step != NONE && (self->call->reads_inputs || !self->call->options.slices);
    if (self->all_flops == 0)
        self->all_flops = fmax(flops_of_all_slices(self), 1);
    double share = is_step ? own->flops / self->all_flops : 0;
    bool starts_slice = number == node_loop(self->program, own)->first_node;
    progress_set_range(listener, self->done, share);
    if (is_step && (self->unreported_flops > FLOPS_BETWEEN_REPORTS ||
                    (starts_slice && self->unreported_flops > 0))) {
        self->unreported_flops = 0;
        TRY(progress_report(listener, 0));
    }
    self->done += share;
    self->unreported_flops += is_step ? fmax(own->flops, LEAST_FLOPS_OF_A_NODE) : 0;
    return BRIM_OK;
}

/* Whether a write to a network's output would spoil what a second attempt has to read. */
static inline bool writes_in_place(const call *self) {
    return self->addend_is_output || self->input_is_output || self->operand_may_overlap_output;
}

static inline bool commits(const execution *self, const node *own) {
    if (own->phase == PHASE_LEAVE)
        return self->call->states[node_storage(self->program, own, NODE_RESULT)].overlaps;
    return own->operands[NODE_RESULT] == program_output(self->program) &&
           writes_in_place(self->call);
}

static inline void set_arguments(const execution *self, const node *own, const placement *where,
                                 node_arguments *out) {
    call *c = self->call;
    for (int operand = 0; operand < own->operand_count; operand++)
        out->data[operand] =
            where->operands[operand].home ? pointer_to(self, own->operands[operand]) : NULL;
    out->alpha = own->is_scaled ? c->alpha : own->alpha;
    // NOLINTNEXTLINE(clang-analyzer-core.uninitialized.Assign): every node has this place
    bool adds = where->operands[NODE_ADDEND].home;
    out->beta = own->is_scaled ? c->beta : adds ? own->beta : (brim_scalar){0, 0};
    out->progress = NULL;
    out->committed = commits(self, own) ? &c->committed : NULL;
}

/* For a node that is not scaled: whether it reads its addend in this slice. */
static inline bool adds(const execution *self, const node *own) {
    if (own->restart > 0)
        return self->term % own->restart >= own->period;
    return own->summed_cuts ? (own->summed_cuts & self->begun_cuts) != 0
                            : own->operands[NODE_ADDEND] != NONE;
}

static inline __attribute__((always_inline)) brim_status run_node(execution *self, int number,
                                                                  brim_stream *stream) {
    call *c = self->call;
    const node *own = &self->program->nodes[number];
    if (c->listener)
        TRY(report_before(self, number));
    int result = node_storage(self->program, own, NODE_RESULT);
    if (result >= program_given_count(self->program) && !*address_of(self, result))
        TRY(allocate(self, result, stream));

    placement where;
    node_arguments arguments;
    place_node(c, own, self->short_cuts, adds(self, own), &where);
    set_arguments(self, own, &where, &arguments);
    arguments.stream = stream;
    const node_instance *instance = find_instance(c->variant->instances[number], own, &where);
    if (!instance)
        TRY(call_add_instance(c, number, &where, &arguments, &instance));
    if (own->live_bytes + instance->peak_bytes > c->needed_bytes)
        c->needed_bytes = own->live_bytes + instance->peak_bytes;
    if (instance->seconds > PROGRESS_SHORTEST_SECONDS || instance->tiles > 1)
        arguments.progress = c->listener;

    timing_span *span;
    TRY(timing_begin(stream, &span));
    brim_status status = own->kind->run(instance, &arguments);
    /* See aside.c. A block-sparse node with no pairs streams nothing, and only queues its work. */
    if (stream != self->stream)
        CLEAN_UP(status, brim_stream_synchronize(stream));
    if (status == BRIM_OK && arguments.progress)
        status = progress_status(c->listener);
    return TIMING_END(span, status, "%s of %.3g flops by %s: %s", own->kind->name, own->flops,
                      instance->strategy, c->plan->title);
}

/* A node that is passed over still ends the lives of its operands. */
static inline __attribute__((always_inline)) brim_status reach_node(execution *self, int number,
                                                                    brim_stream *stream) {
    if (node_is_due(self, number) && !(self->program->nodes[number].idle_cuts & self->begun_cuts))
        TRY(run_node(self, number, stream));
    return self->addresses ? release_dead_operands(self, number) : BRIM_OK;
}

static bool ends_period(const execution *self, const node *own) {
    return own->period == 1 || (self->term + 1) % own->period == 0 || self->term + 1 == self->terms;
}

/* Runs slices of one block, and the loop's nodes from `first` on. */
static brim_status run_terms(execution *self, const loop *own, int first, brim_slice_range slices) {
    self->terms = slices.count;
    for (self->term = 0; self->term < self->terms; self->term++) {
        begin_slice(self, own, slices.first + self->term);
        for (int number = first; number < own->first_node + own->node_count; number++)
            if (ends_period(self, &self->program->nodes[number]))
                TRY(reach_node(self, number, self->stream));
    }
    return BRIM_OK;
}

/* Runs one slice of each block of the output that a range does not reach, from the scaled node on.
 */
static brim_status run_blocks_outside(execution *self, brim_slice_range range) {
    const loop *own = network_loop(self->program);
    int scaled = program_scaled_node(self->program);
    for (int64_t start = 0; start < own->slices; start += own->block_slices)
        if (start + own->block_slices <= range.first || start >= range.first + range.count)
            TRY(run_terms(self, own, scaled, (brim_slice_range){start, 1}));
    return BRIM_OK;
}

/* Those blocks are written as if alpha were 0. A chain cannot leave its inputs unread, so they take
 * the variant that suits any device, which has the same cuts and values but no chains. */
static brim_status scale_other_blocks(execution *self, brim_slice_range range) {
    call *c = self->call;
    variant *placed = c->variant, *unfused = placed;
    brim_scalar alpha = c->alpha;
    if (c->addend_is_output && scalar_is_one(c->beta) &&
        !self->program->nodes[program_scaled_node(self->program)].conjugate[NODE_RESULT])
        return BRIM_OK;
    if (placed->situation.device)
        TRY(plan_variant(c->plan, (situation){.limit = placed->situation.limit}, NULL, NULL,
                         &unfused));
    c->variant = unfused;
    c->alpha = (brim_scalar){0, 0};
    c->reads_inputs = false;
    self->program = &unfused->program;
    brim_status status = run_blocks_outside(self, range);
    c->variant = placed;
    c->alpha = alpha;
    c->reads_inputs = true;
    self->program = &placed->program;
    return status;
}

static brim_status run_blocks(execution *self, const loop *own, int first) {
    const brim_slice_range *given = self->call->options.slices;
    brim_slice_range range = given ? *given : (brim_slice_range){0, own->slices};
    for (int64_t start = range.first, end = start + range.count, count; start < end;
         start += count) {
        count = min_i64(own->block_slices - start % own->block_slices, end - start);
        /* With alpha 0 nothing adds up, so one slice of each block is enough. */
        TRY(run_terms(self, own, first,
                      (brim_slice_range){start, self->call->reads_inputs ? count : 1}));
    }
    return given ? scale_other_blocks(self, range) : BRIM_OK;
}

static brim_status run_loop(execution *self, const loop *own, int first) {
    int end = own->first_node + own->node_count;
    bool is_due = false;
    for (int number = first; number < end; number++)
        is_due |= node_is_due(self, number);
    if (is_due)
        TRY(run_blocks(self, own, first));
    begin_slice(self, &NO_LOOP, 0);
    return release_after_loop(self, own);
}

brim_status execute_nodes(execution *self, int first, int end) {
    const program *whole = self->program;
    for (int number = first; number < end;) {
        const loop *around = node_loop(whole, &whole->nodes[number]);
        brim_stream *stream = self->stream;
        if (self->aside)
            TRY(aside_reach(self, number, &stream));
        TRY(around->node_count ? run_loop(self, around, number) : reach_node(self, number, stream));
        number = around->node_count ? around->first_node + around->node_count : number + 1;
    }
    return BRIM_OK;
}

/* For a run that uses more than one device, and so has to wait on the host. */
static brim_status wait_for_earlier_work(const call *self, brim_stream *stream) {
    bool captured;
    TRY(stream_is_captured(stream, &captured));
    if (captured)
        return fail(
            BRIM_ERROR_UNSUPPORTED,
            program_has_statements(&self->plan->source)
                ? "a program can be captured in a graph only if %s computes it and holds "
                  "every tensor; run it once before, to bring its constants there"
                : "a contraction can be captured in a graph only if %s computes it and holds "
                  "every operand",
            stream->device->name);
    /* That work may still be writing a host operand. Staging waits for it when it needs to. */
    return stream->device == self->device ? BRIM_OK : brim_stream_synchronize(stream);
}

brim_status call_execute(call *self, brim_stream *stream) {
    const program *whole = &self->variant->program;
    bool has_statements = program_has_statements(whole);
    self->needed_bytes = whole->peak_bytes;
    if (self->is_staged || stream->device != self->device)
        TRY(wait_for_earlier_work(self, stream));
    if (!has_statements && network_loop(whole)->short_cuts &&
        (writes_in_place(self) || self->plan->strategy))
        TRY(call_prepare_short_parts(self, stream));

    execution run; /* `parts` is large, and is set for each slice */
    memset(&run, 0, offsetof(execution, parts));
    run.call = self;
    run.program = whole;
    run.stream = stream;
    run.done = run.unreported_flops = run.all_flops = 0;
    void *few[FEW_TEMPORARIES];
    int first = program_given_count(whole), count = whole->value_count - first;
    if (count > 0) {
        run.addresses = count > FEW_TEMPORARIES
                            ? (void **)host_calloc(count, sizeof *few)
                            : (void **)memset((void *)few, 0, count * sizeof *few);
        if (!run.addresses)
            return BRIM_ERROR_OUT_OF_MEMORY;
    }
    brim_status status = has_statements
                             ? execute_statements(&run)
                             : execute_nodes(&run, call_first_node(self), whole->node_count);
    if (count == 0)
        return status;
    for (int number = first; number < whole->value_count && status != BRIM_OK; number++)
        if (value_is_temporary(&whole->values[number]))
            CLEAN_UP(status, release(&run, number));
    if (run.addresses != few)
        free((void *)run.addresses);
    /* A staged node returns when it is done, but the nodes after it may only have been queued. */
    return status == BRIM_OK && self->is_staged ? brim_stream_synchronize(stream) : status;
}
