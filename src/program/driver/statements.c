/* A run of statements holds their kept values, fills those that are missing, and replays a graph if
 * it has one. */
#include "base/error.h"
#include "base/memory.h"
#include "buffer/buffer.h"
#include "program/driver/execution.h"
#include "program/driver/replay.h"

typedef struct holding {
    execution *run;
    const kept_values *kept;
    replay *replay;        /* NULL unless its memory is held too, as the last use */
    brim_buffer_use *uses; /* one for each kept value */
    bool was_evicted;      /* a value went between the look at it and the hold */
} holding;

/* Going backward, a node is due if a missing value, or a node that is due, needs its result. */
static void find_due_nodes(const holding *self, bool *is_wanted, bool *is_due) {
    const program *whole = self->run->program;
    for (int i = 0; i < self->kept->count; i++)
        is_wanted[self->kept->values[i].number] = self->uses[i].access == BRIM_WRITE;
    for (int number = whole->node_count - 1; number >= 0; number--) {
        const node *each = &whole->nodes[number];
        is_due[number] = each->is_once && is_wanted[node_storage(whole, each, NODE_RESULT)];
        for (int operand = NODE_ADDEND; operand < each->operand_count && is_due[number];
             operand++) {
            int storage = node_storage(whole, each, operand);
            if (storage != NONE && whole->values[storage].kind != VALUE_KEPT)
                is_wanted[storage] = true;
        }
    }
}

static brim_status execute_all(execution *self) {
    brim_status status = self->program->streams ? aside_open(self) : BRIM_OK;
    if (status == BRIM_OK)
        status = execute_nodes(self, 0, self->program->node_count);
    CLEAN_UP(status, aside_close(self));
    return status;
}

static brim_status fill_and_execute(const holding *self) {
    const program *whole = self->run->program;
    bool *is_wanted =
        host_calloc((size_t)whole->value_count + whole->node_count, sizeof *is_wanted);
    if (!is_wanted)
        return BRIM_ERROR_OUT_OF_MEMORY;
    find_due_nodes(self, is_wanted, is_wanted + whole->value_count);
    self->run->is_due = is_wanted + whole->value_count;
    uint64_t started_at = kept_now();
    brim_status status = execute_all(self->run);
    self->run->is_due = NULL;
    free(is_wanted);
    for (int i = 0; i < self->kept->count && status == BRIM_OK; i++)
        if (self->uses[i].access == BRIM_WRITE)
            kept_value_mark_filled(&self->kept->values[i], started_at);
    return status;
}

static brim_status execute_held(void *data) {
    holding *self = data;
    bool is_missing = false;
    for (int i = 0; i < self->kept->count; i++) {
        bool is_filled = kept_value_is_filled(&self->kept->values[i]);
        *address_of(self->run, self->kept->values[i].number) = self->uses[i].pointer;
        self->was_evicted |= !is_filled && self->uses[i].access == BRIM_READ;
        is_missing |= !is_filled;
    }
    if (self->was_evicted)
        return BRIM_OK;
    if (is_missing)
        return fill_and_execute(self);
    if (self->replay)
        return replay_run(self->replay, self->run, self->uses[self->kept->count].pointer);
    return execute_all(self->run);
}

static brim_status hold_and_execute(holding *self) {
    const call *own = self->run->call;
    int count = self->kept->count;
    do {
        bool is_missing = false, is_crowded;
        for (int i = 0; i < count; i++) {
            const struct kept_value *each = &self->kept->values[i];
            self->uses[i] = (brim_buffer_use){
                each->buffer, kept_value_is_filled(each) ? BRIM_READ : BRIM_WRITE, NULL};
            is_missing |= self->uses[i].access == BRIM_WRITE;
        }
        /* Timing needs each node's own launch. */
        self->replay = is_missing || own->device->timing ? NULL : own->variant->replay;
        if (self->replay && !replay_fits(self->replay))
            self->replay = NULL;
        if (self->replay)
            self->uses[count] = (brim_buffer_use){replay_buffer(self->replay), BRIM_WRITE, NULL};
        self->was_evicted = false;
        TRY(buffers_operate_once(self->uses, count + (self->replay != NULL),
                                 stream_on_device(self->run->stream, own->device), false,
                                 execute_held, self, &is_crowded));
    } while (self->was_evicted);
    return BRIM_OK;
}

/* The caller's graph keeps addresses, so what it reads stays where it is from now on. If something
 * is missing, the graph has to compute it in every launch. */
static brim_status execute_captured(execution *self) {
    call *own = self->call;
    const kept_values *kept = &own->variant->kept;
    bool is_missing = false;
    for (int i = 0; i < kept->count; i++)
        is_missing |= !kept_value_is_filled(&kept->values[i]);
    for (int i = 0; i < kept->count && !is_missing; i++) {
        void **address = address_of(self, kept->values[i].number);
        own->plan->is_captured = true;
        TRY(kept_value_anchor(&kept->values[i], address));
        is_missing = !*address;
    }
    if (!is_missing)
        return execute_all(self);
    own->keeps_nothing = own->is_worth_repeating = true;
    return fail(BRIM_ERROR_UNSUPPORTED, "the kept values are not on %s", own->device->name);
}

brim_status execute_statements(execution *self) {
    variant *own = self->call->variant;
    bool captured;
    if (own->kept.count == 0 && !self->program->is_replayed)
        return execute_all(self);
    TRY(stream_is_captured(self->stream, &captured));
    if (captured)
        return execute_captured(self);
    /* The instances are all there after one run, and a program that runs once needs no graph. */
    if (self->program->is_replayed && own->has_run && !own->replay)
        TRY(replay_create(self->call));
    holding held = {self, &own->kept, .uses = host_calloc(own->kept.count + 1, sizeof *held.uses)};
    brim_status status = held.uses ? hold_and_execute(&held) : BRIM_ERROR_OUT_OF_MEMORY;
    free(held.uses);
    if (status == BRIM_OK && !own->has_run)
        own->has_run = true;
    return status;
}
