/* The graph is captured from several streams, or *lanes*, so that independent nodes run side by
 * side. Each node takes the lane on which it is predicted to start first. */
#include "program/driver/replay.h"

#include "base/error.h"
#include "base/integer.h"
#include "base/memory.h"
#include "buffer/buffer.h"
#include "kernel/copies/copies.h"
#include "pool/arena.h"
#include "program/driver/execution.h"
#include "program/edit/uses.h"
#include "staging/channel.h"

#include <math.h>

enum { MOST_LANES = 8, ALIGNMENT = 512, SCRATCH_PADDING = 16 * ALIGNMENT };

struct replay {
    brim_buffer buffer;
    brim_graph *graph;
    int first, end; /* the nodes of the body */
    prerequisites needs;
    struct replayed_node {
        int lane;
        double seconds, finish;
        size_t scratch_bytes;
        size_t plain_bytes; /* if it is a copy between equal, dense layouts on the device */
        brim_event *done;   /* while it is captured */
    } * nodes;
    struct replayed_value {
        size_t offset;       /* of a temporary */
        const void *address; /* as the graph has it */
    } * values;
    int lane_count;
    struct lane {
        size_t scratch_offset, scratch_bytes;
        int last_node;
        brim_stream *stream; /* while it is captured */
    } lanes[MOST_LANES];
};

/* The temporary is dense, so the caller's value is too if each label has the same stride in it. */
static size_t plain_bytes(const call *placed, const node *copy) {
    const program *whole = &placed->variant->program;
    int to = copy->operands[NODE_RESULT], from = copy->operands[NODE_FIRST_INPUT];
    int given = whole->values[copy->phase == PHASE_ENTER ? from : to].storage;
    int own = whole->values[copy->phase == PHASE_ENTER ? to : from].storage;
    bool is_plain = own >= program_given_count(whole) && !placed->states[given].is_elsewhere &&
                    whole->values[to].type == whole->values[from].type &&
                    whole->values[to].rank == whole->values[from].rank &&
                    whole->values[own].bytes <= INT32_MAX;
    for (int i = 0; i < whole->values[to].rank && is_plain; i++) {
        const value_mode *written = &value_modes(whole, to)[i], *read = value_modes(whole, from);
        while (read->label != written->label)
            read++;
        is_plain = read->stride == written->stride;
    }
    return is_plain ? whole->values[own].bytes : 0;
}

static brim_status note_instance(call *placed, int number, const node_instance *instance,
                                 void *data) {
    const node *own = &placed->variant->program.nodes[number];
    replay *self = data;
    self->nodes[number].seconds = instance->seconds;
    self->nodes[number].scratch_bytes = instance->peak_bytes;
    self->nodes[number].plain_bytes = own->phase == PHASE_BODY ? 0 : plain_bytes(placed, own);
    return BRIM_OK;
}

static bool is_in_graph(const program *whole, int number) {
    return whole->nodes[number].phase == PHASE_BODY && !whole->nodes[number].is_once;
}

/* Of the lanes that are free in time, the one that has been idle least is taken. That is the lane
 * of the node that it waits for, if it can be. */
static int choose_lane(replay *self, double ready) {
    int best = NONE;
    double best_free = 0;
    for (int lane = 0; lane < self->lane_count; lane++) {
        double free_at = self->nodes[self->lanes[lane].last_node].finish;
        bool is_better =
            free_at <= ready ? best_free > ready || free_at > best_free : free_at < best_free;
        if (best == NONE || is_better) {
            best = lane;
            best_free = free_at;
        }
    }
    if ((best == NONE || best_free > ready) && self->lane_count < MOST_LANES)
        return self->lane_count++;
    return best;
}

static void assign_lanes(replay *self, const program *whole) {
    while (whole->nodes[self->first].phase == PHASE_ENTER)
        self->first++;
    for (self->end = self->first; whole->nodes[self->end].phase == PHASE_BODY; self->end++) {
        struct replayed_node *own = &self->nodes[self->end];
        double ready = 0;
        if (!is_in_graph(whole, self->end))
            continue;
        for (int i = self->needs.first[self->end]; i < self->needs.first[self->end + 1]; i++)
            ready = fmax(ready, self->nodes[self->needs.nodes[i]].finish);
        struct lane *lane = &self->lanes[own->lane = choose_lane(self, ready)];
        own->finish = fmax(ready, self->nodes[lane->last_node].finish) + own->seconds;
        lane->last_node = self->end;
        if (own->scratch_bytes)
            lane->scratch_bytes = max_size(
                lane->scratch_bytes, align_size(own->scratch_bytes, ALIGNMENT) + SCRATCH_PADDING);
    }
}

/* No two temporaries share memory, which would make one wait for another. Gives the size. */
static size_t assign_offsets(replay *self, const program *whole) {
    size_t bytes = 0;
    for (int number = 0; number < whole->value_count; number++) {
        const program_value *own = &whole->values[number];
        self->values[number].offset = bytes;
        if (own->kind == VALUE_TEMPORARY && own->first_node != NONE &&
            !whole->nodes[own->writer].is_once)
            bytes += align_size(own->bytes, ALIGNMENT);
    }
    for (struct lane *each = self->lanes; each < self->lanes + self->lane_count; each++) {
        each->scratch_offset = bytes;
        bytes += each->scratch_bytes;
    }
    return bytes;
}

static brim_status lay_out(replay *self, call *placed) {
    const program *whole = &placed->variant->program;
    self->nodes = host_calloc(whole->node_count + 1, sizeof *self->nodes);
    self->values = host_calloc(whole->value_count, sizeof *self->values);
    if (!self->nodes || !self->values)
        return BRIM_ERROR_OUT_OF_MEMORY;
    for (int lane = 0; lane < MOST_LANES; lane++)
        self->lanes[lane].last_node = whole->node_count;
    TRY(prerequisites_find(whole, &self->needs));
    TRY(call_preview(placed, note_instance, self));
    assign_lanes(self, whole);
    size_t bytes = assign_offsets(self, whole), outside = 0;
    for (int number = 0; number < whole->node_count; number++)
        if (whole->nodes[number].phase != PHASE_BODY)
            outside = max_size(outside, self->nodes[number].scratch_bytes);
    if (self->lane_count == 0 || whole->kept_bytes + bytes + outside > placed->limit)
        return BRIM_OK;
    return buffer_create_discardable(placed->plan->devices, bytes, &self->buffer);
}

brim_status replay_create(call *placed) {
    replay *made = host_calloc(1, sizeof *made), *none = NULL;
    brim_status status = made ? lay_out(made, placed) : BRIM_ERROR_OUT_OF_MEMORY;
    if (status != BRIM_OK || !atomic_compare_exchange_strong(&placed->variant->replay, &none, made))
        CLEAN_UP(status, replay_destroy(made));
    return status;
}

brim_status replay_destroy(replay *self) {
    if (!self)
        return BRIM_OK;
    brim_status status = brim_graph_destroy(self->graph);
    if (buffer_exists(self->buffer))
        CLEAN_UP(status, brim_buffer_destroy(self->buffer));
    prerequisites_release(&self->needs);
    free(self->nodes);
    free(self->values);
    free(self);
    return status;
}

bool replay_fits(const replay *self) {
    return self->buffer.record != NULL;
}

brim_buffer replay_buffer(const replay *self) {
    return self->buffer;
}

static brim_status capture_node(replay *self, execution *run, char *block, int number) {
    struct replayed_node *own = &self->nodes[number];
    const struct lane *lane = &self->lanes[own->lane];
    for (int i = self->needs.first[number]; i < self->needs.first[number + 1]; i++) {
        const struct replayed_node *needed = &self->nodes[self->needs.nodes[i]];
        if (needed->done && needed->lane != own->lane)
            TRY(brim_stream_wait(lane->stream, needed->done));
    }
    arena scratch = {lane->stream, block + lane->scratch_offset, .capacity = lane->scratch_bytes};
    run->stream = lane->stream;
    scratch_take_from(&scratch);
    brim_status status = execute_nodes(run, number, number + 1);
    scratch_take_from(NULL);
    return status == BRIM_OK ? mark_stream(&own->done, lane->stream) : status;
}

/* The first lane is being captured. The others join it at an event, and it waits for them all. */
static brim_status capture_lanes(replay *self, execution *run, char *block) {
    brim_event **start = &self->nodes[run->program->node_count].done;
    TRY(mark_stream(start, self->lanes[0].stream));
    for (int lane = 1; lane < self->lane_count; lane++)
        TRY(brim_stream_wait(self->lanes[lane].stream, *start));
    for (int number = self->first; number < self->end; number++)
        if (is_in_graph(run->program, number))
            TRY(capture_node(self, run, block, number));
    for (int lane = 1; lane < self->lane_count; lane++)
        TRY(brim_stream_wait(self->lanes[0].stream, self->nodes[self->lanes[lane].last_node].done));
    return BRIM_OK;
}

static brim_status capture_on_streams(replay *self, const execution *run, char *block) {
    call unheard = *run->call;
    execution captured = *run;
    unheard.listener = NULL;
    unheard.planner = (planner){0};
    captured.call = &unheard;
    for (int lane = 0; lane < self->lane_count; lane++)
        TRY(brim_stream_create(run->stream->device, &self->lanes[lane].stream));
    TRY(brim_capture_begin(self->lanes[0].stream));
    brim_status status = capture_lanes(self, &captured, block);
    CLEAN_UP(status,
             brim_capture_end(self->lanes[0].stream, status == BRIM_OK ? &self->graph : NULL));
    planner_release(&unheard.planner);
    return status;
}

/* Another library's thread spoils a capture by waiting for the device. A later run tries again. */
static brim_status capture(replay *self, const execution *run, char *block) {
    brim_device *device = run->stream->device;
    if (!device_begin_own_capture(device))
        return BRIM_OK;
    brim_status status = capture_on_streams(self, run, block);
    device_end_own_capture(device);
    if (status == BRIM_ERROR_DRIVER &&
        brim_last_driver_error() == CUDA_ERROR_STREAM_CAPTURE_INVALIDATED)
        status = BRIM_OK;
    for (int number = 0; number <= run->program->node_count; number++) {
        CLEAN_UP(status, brim_event_destroy(self->nodes[number].done));
        self->nodes[number].done = NULL;
    }
    for (struct lane *each = self->lanes; each < self->lanes + self->lane_count; each++) {
        CLEAN_UP(status, brim_stream_destroy(each->stream));
        each->stream = NULL;
    }
    return status;
}

/* Gives the temporaries their places, and says whether any address in the graph has changed. */
static bool set_addresses(replay *self, execution *run, char *block) {
    const program *whole = run->program;
    bool has_changed = false;
    for (int number = 0; number < whole->value_count; number++) {
        const program_value *own = &whole->values[number];
        const void *address = NULL;
        if (own->kind == VALUE_TEMPORARY)
            *address_of(run, number) = block + self->values[number].offset;
        if (own->kind != VALUE_GIVEN)
            address = *address_of(run, number);
        else if (number < whole->input_count && own->dependence == ON_CONSTANTS)
            address = run->call->given[number].pointer;
        has_changed |= address != self->values[number].address;
        self->values[number].address = address;
    }
    run->has_fixed_addresses = true;
    return has_changed;
}

static void *address_in_run(const execution *run, const node *user, int operand) {
    int storage = node_storage(run->program, user, operand);
    return storage < program_given_count(run->program) ? run->call->given[storage].pointer
                                                       : *address_of(run, storage);
}

/* The plain ones among the copies in or out share a launch. That comes last, and needs no memory.
 */
static brim_status execute_copies(const replay *self, execution *run, int first, int end) {
    copy_batch plain = {.stream = run->stream};
    for (int number = first; number < end; number++)
        if (!self->nodes[number].plain_bytes)
            TRY(execute_nodes(run, number, number + 1));
    for (int number = first; number < end; number++) {
        const node *each = &run->program->nodes[number];
        if (!self->nodes[number].plain_bytes)
            continue;
        if (each->phase == PHASE_LEAVE)
            run->call->committed |=
                run->call->states[node_storage(run->program, each, NODE_RESULT)].overlaps;
        TRY(copy_batch_add(&plain, address_in_run(run, each, NODE_RESULT),
                           address_in_run(run, each, NODE_FIRST_INPUT),
                           self->nodes[number].plain_bytes));
    }
    return copy_batch_flush(&plain);
}

brim_status replay_run(replay *self, execution *run, char *block) {
    if (set_addresses(self, run, block) && self->graph) {
        brim_graph *stale = self->graph;
        self->graph = NULL;
        TRY(brim_graph_destroy(stale));
    }
    if (!self->graph)
        TRY(capture(self, run, block));
    TRY(execute_copies(self, run, 0, self->first));
    TRY(self->graph ? brim_graph_launch(self->graph, run->stream)
                    : execute_nodes(run, self->first, self->end));
    return execute_copies(self, run, self->end, run->program->node_count);
}
