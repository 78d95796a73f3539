/* A scope's *members*: the buffers that it owns, and those that are named as its outputs. */
#include "base/error.h"
#include "base/memory.h"
#include "buffer/buffer.h"
#include "runtime/scopes/scope.h"

typedef struct member {
    struct member *next;
    brim_buffer buffer;
    bool owned, output;
} member;

static void adopt(brim_scope *scope, member *entry) {
    entry->next = scope->members;
    scope->members = entry;
}

/* The arena of the nearest cycle that the scope is or is nested in, and so cannot outlast. */
static arena *arena_of(const brim_scope *scope) {
    while (scope && !scope->workspace)
        scope = scope->parent;
    return scope && scope->suspensions == 0 ? scope->arena : NULL;
}

brim_status brim_scope_buffer(brim_scope *scope, size_t bytes, brim_buffer *buffer) {
    if (!scope)
        return fail(BRIM_ERROR_ARGUMENT, "the buffer's scope is null");
    TRY(device_set_check_open(scope->device->set));
    member *entry = host_calloc(1, sizeof *entry);
    if (!entry)
        return BRIM_ERROR_OUT_OF_MEMORY;
    brim_status status = buffer_create(scope->device->set, NULL, bytes, buffer);
    if (status != BRIM_OK) {
        free(entry);
        return status;
    }
    arena *source = arena_of(scope);
    void *memory = source ? arena_take(source, bytes) : NULL;
    if (memory)
        buffer_place_in_arena(*buffer, memory, source->stream);
    *entry = (member){.buffer = *buffer, .owned = true};
    adopt(scope, entry);
    return BRIM_OK;
}

brim_status buffer_create_in_cycle(device_set *devices, size_t bytes, brim_buffer *buffer) {
    brim_scope *cycle = thread_route.arena ? thread_route.cycle : NULL;
    if (cycle && cycle->device->set == devices && !device_is_inherited(cycle->device))
        return brim_scope_buffer(cycle, bytes, buffer);
    return buffer_create(devices, NULL, bytes, buffer);
}

/* The link to the buffer's entry, or to the end of the list. */
static member **find_member(brim_scope *scope, brim_buffer buffer) {
    member **link = &scope->members;
    while (*link && ((*link)->buffer.record != buffer.record ||
                     (*link)->buffer.generation != buffer.generation))
        link = &(*link)->next;
    return link;
}

brim_status brim_scope_output(brim_scope *scope, brim_buffer buffer) {
    if (!scope)
        return fail(BRIM_ERROR_ARGUMENT, "the output's scope is null");
    device_set *devices;
    TRY(buffer_devices(buffer, &devices));
    member *entry = *find_member(scope, buffer);
    if (!entry) {
        entry = host_calloc(1, sizeof *entry);
        if (!entry)
            return BRIM_ERROR_OUT_OF_MEMORY;
        entry->buffer = buffer;
        adopt(scope, entry);
    }
    entry->output = true;
    /* If it has not used its place in the arena yet, it will need no copy out of there. */
    if (scope->workspace && entry->owned)
        buffer_place_in_arena(buffer, NULL, NULL);
    return BRIM_OK;
}

brim_status brim_scope_detach(brim_scope *scope, brim_buffer buffer) {
    if (!scope)
        return fail(BRIM_ERROR_ARGUMENT, "the scope to detach from is null");
    device_set *devices;
    TRY(buffer_devices(buffer, &devices));
    for (; scope; scope = scope->parent) {
        member **link = find_member(scope, buffer), *entry = *link;
        if (!entry || !entry->owned)
            continue;
        TRY(buffer_leave_arena(buffer));
        *link = entry->next;
        free(entry);
        return BRIM_OK;
    }
    return fail(
        BRIM_ERROR_ARGUMENT,
        "the buffer to detach belongs neither to the scope nor to one that it is nested in");
}

static brim_status bring_to_host(brim_buffer buffer) {
    brim_buffer_state state = {.size = sizeof state};
    void *bytes;
    TRY(brim_buffer_query(buffer, &state));
    if (!state.device)
        return BRIM_OK;
    TRY(brim_buffer_acquire(buffer, BRIM_READ, NULL, &bytes));
    return brim_buffer_release(buffer, NULL);
}

/* The next cycle reuses the arena, so an output that cannot leave it must go. */
static brim_status move_out_of_cycle(brim_buffer buffer) {
    brim_status status = buffer_leave_arena(buffer);
    if (status == BRIM_OK)
        return BRIM_OK;
    CLEAN_UP(status, brim_buffer_destroy(buffer));
    return fail_within(status, "an output could not leave its workspace, and is gone");
}

static brim_status settle(brim_scope *scope, member *entry) {
    brim_status status = BRIM_OK;
    bool exists = buffer_exists(entry->buffer);
    if (exists && !entry->output)
        status = brim_buffer_destroy(entry->buffer);
    else if (exists && !scope->workspace)
        status = bring_to_host(entry->buffer);
    else if (exists && entry->owned)
        status = move_out_of_cycle(entry->buffer);
    /* Another thread, such as a garbage collector's, may have destroyed it meanwhile. */
    if (status == BRIM_ERROR_ARGUMENT && !buffer_exists(entry->buffer))
        status = BRIM_OK;
    if (exists && entry->owned && entry->output && scope->parent) {
        entry->output = false;
        adopt(scope->parent, entry);
    } else {
        free(entry);
    }
    return status;
}

brim_status members_settle(brim_scope *scope, brim_status status) {
    for (member *entry = scope->members; entry; entry = entry->next)
        CLEAN_UP(status, buffer_abandon(entry->buffer));
    for (member *entry = scope->members, *next; entry; entry = next) {
        next = entry->next;
        CLEAN_UP(status, settle(scope, entry));
    }
    return status;
}
