/* Scopes. The list of open ones is the record of who leases which device. */
#include "base/error.h"
#include "base/memory.h"
#include "base/options.h"
#include "buffer/buffer.h"
#include "runtime/context.h"
#include "runtime/statistics.h"

#include <brim/scope.h>
#include <stdio.h>
#include <string.h>

typedef struct member {
    struct member *next;
    brim_buffer buffer;
    bool owned, output;
} member;

struct brim_scope {
    brim_scope *next_open, *parent;
    pthread_t thread;
    brim_device *device;
    bool exclusive;
    bool orphaned; /* by a fork that left its thread behind, so it binds nobody */
    brim_stream *stream;
    member *members;
    brim_statistics *report, at_start;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t lease_returned = PTHREAD_COND_INITIALIZER;
static brim_scope *open_scopes;

/* The lock may have been held by a thread that is gone. The list changes by single stores. */
static void resume_in_child(void) {
    pthread_mutex_init(&lock, NULL);
    pthread_cond_init(&lease_returned, NULL);
    for (brim_scope *scope = open_scopes; scope; scope = scope->next_open)
        scope->orphaned |= !pthread_equal(scope->thread, pthread_self());
}

__attribute__((constructor)) static void watch_forks(void) {
    pthread_atfork(NULL, NULL, resume_in_child);
}

static bool encloses(const brim_scope *outer, const brim_scope *scope) {
    while (scope && scope != outer)
        scope = scope->parent;
    return scope != NULL;
}

typedef enum obstacle { OBSTACLE_NONE, OBSTACLE_ELSEWHERE, OBSTACLE_OWN } obstacle;

static obstacle find_obstacle(const brim_scope *scope, const brim_device *device) {
    obstacle found = OBSTACLE_NONE;
    for (const brim_scope *other = open_scopes; other; other = other->next_open) {
        if (other->device != device || other->orphaned || !(other->exclusive || scope->exclusive))
            continue;
        if (!encloses(other, scope)) {
            if (pthread_equal(other->thread, scope->thread))
                return OBSTACLE_OWN;
            found = OBSTACLE_ELSEWHERE;
        } else if (!other->exclusive) {
            /* Two threads that each waited to tighten a shared lease would wait for ever. */
            return OBSTACLE_OWN;
        }
    }
    return found;
}

/* The devices that a scope may lease, which are the first `count` of a kind or else just one. */
typedef struct choice {
    brim_device *first;
    int count;
} choice;

static brim_status read_choice(device_set *devices, const brim_scope_options *options,
                               choice *among) {
    *among = (choice){options->parent ? options->parent->device : NULL, 1};
    const char *name = options->device;
    if (!name && among->first)
        return BRIM_OK;
    if (!name)
        name = getenv("BRIM_DEVICE");
    TRY(device_set_get(devices, options->device, &among->first));
    if (!device_is_gpu(among->first) || (name && strchr(name, ':')))
        return BRIM_OK;
    return device_set_count(devices, among->first->platform->kind, &among->count);
}

static brim_status candidate(const choice *among, unsigned turn, brim_device **device) {
    *device = among->first;
    if (among->count == 1)
        return BRIM_OK;
    char name[32];
    snprintf(name, sizeof name, "%s:%u", among->first->platform->kind, turn % among->count);
    return device_set_get(among->first->set, name, device);
}

/* With the lock held. A lost device is passed over while there is another. */
static brim_status lease(brim_scope *scope, const choice *among) {
    for (;; pthread_cond_wait(&lease_returned, &lock)) {
        bool worth_waiting = false;
        brim_device *device = among->first;
        for (int i = 0; i < among->count; i++) {
            TRY(candidate(among, among->first->next_turn + i, &device));
            obstacle found = device->fatal_error ? OBSTACLE_OWN : find_obstacle(scope, device);
            worth_waiting |= found == OBSTACLE_ELSEWHERE;
            if (found != OBSTACLE_NONE)
                continue;
            if (among->count > 1)
                among->first->next_turn = (unsigned)device->ordinal + 1;
            scope->device = device;
            scope->next_open = open_scopes;
            open_scopes = scope;
            return BRIM_OK;
        }
        if (worth_waiting)
            continue;
        TRY(device_usable(device));
        return fail(BRIM_ERROR_ARGUMENT,
                    "%s cannot be leased while this thread has another scope on it, if either is "
                    "exclusive; nest this scope in an exclusive one, or end that one first",
                    device->name);
    }
}

static void return_lease(brim_scope *scope) {
    pthread_mutex_lock(&lock);
    brim_scope **link = &open_scopes;
    while (*link != scope)
        link = &(*link)->next_open;
    *link = scope->next_open;
    pthread_cond_broadcast(&lease_returned);
    pthread_mutex_unlock(&lock);
}

static bool shares_stream(const brim_scope *scope) {
    return scope->parent && scope->parent->device == scope->device;
}

static brim_status open_leased(brim_scope *scope) {
    scope->at_start.size = sizeof scope->at_start;
    TRY(brim_statistics_query(scope->device, &scope->at_start));
    if (scope->report)
        TRY(statistics_since(scope->device, &scope->at_start, scope->report));
    if (!shares_stream(scope))
        return brim_stream_create(scope->device, &scope->stream);
    scope->stream = scope->parent->stream;
    return BRIM_OK;
}

static brim_status find_devices(const brim_scope_options *options, device_set **devices) {
    *devices = options->parent ? options->parent->device->set : NULL;
    if (!*devices || options->context)
        TRY(context_devices(options->context, devices));
    if (options->parent && options->parent->device->set != *devices)
        return fail(BRIM_ERROR_ARGUMENT, "the parent scope belongs to another context");
    return BRIM_OK;
}

brim_status brim_scope_begin(const brim_scope_options *options, brim_scope **scope) {
    if (!scope)
        return fail(BRIM_ERROR_ARGUMENT, "the place for the scope is null");
    brim_scope_options read;
    device_set *devices;
    choice among;
    TRY(options_read(&read, sizeof read, options, "brim_scope_options"));
    TRY(find_devices(&read, &devices));
    TRY(read_choice(devices, &read, &among));
    brim_scope *made = host_calloc(1, sizeof *made);
    if (!made)
        return BRIM_ERROR_OUT_OF_MEMORY;
    *made = (brim_scope){.parent = read.parent,
                         .thread = pthread_self(),
                         .exclusive = read.exclusive,
                         .report = read.statistics};
    pthread_mutex_lock(&lock);
    brim_status status = lease(made, &among);
    pthread_mutex_unlock(&lock);
    if (status == BRIM_OK) {
        status = open_leased(made);
        if (status != BRIM_OK)
            return_lease(made);
    }
    if (status == BRIM_OK)
        *scope = made;
    else
        free(made);
    return status;
}

brim_device *brim_scope_device(const brim_scope *scope) {
    return scope ? scope->device : NULL;
}

brim_stream *brim_scope_stream(const brim_scope *scope) {
    return scope ? scope->stream : NULL;
}

static void adopt(brim_scope *scope, member *entry) {
    entry->next = scope->members;
    scope->members = entry;
}

brim_status brim_scope_buffer(brim_scope *scope, size_t bytes, brim_buffer *buffer) {
    if (!scope)
        return fail(BRIM_ERROR_ARGUMENT, "the buffer's scope is null");
    member *entry = host_calloc(1, sizeof *entry);
    if (!entry)
        return BRIM_ERROR_OUT_OF_MEMORY;
    brim_status status = buffer_create(scope->device->set, NULL, bytes, buffer);
    if (status != BRIM_OK) {
        free(entry);
        return status;
    }
    *entry = (member){.buffer = *buffer, .owned = true};
    adopt(scope, entry);
    return BRIM_OK;
}

brim_status brim_scope_output(brim_scope *scope, brim_buffer buffer) {
    if (!scope)
        return fail(BRIM_ERROR_ARGUMENT, "the output's scope is null");
    device_set *devices;
    TRY(buffer_devices(buffer, &devices));
    member *entry = scope->members;
    while (entry &&
           (entry->buffer.record != buffer.record || entry->buffer.generation != buffer.generation))
        entry = entry->next;
    if (!entry) {
        entry = host_calloc(1, sizeof *entry);
        if (!entry)
            return BRIM_ERROR_OUT_OF_MEMORY;
        entry->buffer = buffer;
        adopt(scope, entry);
    }
    entry->output = true;
    return BRIM_OK;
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

static brim_status settle(brim_scope *scope, member *entry) {
    brim_status status = BRIM_OK;
    bool exists = buffer_exists(entry->buffer);
    if (exists)
        status = entry->output ? bring_to_host(entry->buffer) : brim_buffer_destroy(entry->buffer);
    if (exists && entry->owned && entry->output && scope->parent) {
        entry->output = false;
        adopt(scope->parent, entry);
    } else {
        free(entry);
    }
    return status;
}

static bool has_open_child(const brim_scope *scope) {
    bool found = false;
    pthread_mutex_lock(&lock);
    for (const brim_scope *other = open_scopes; other; other = other->next_open)
        found |= other->parent == scope;
    pthread_mutex_unlock(&lock);
    return found;
}

static brim_status refuse_open_child(void) {
    return fail(BRIM_ERROR_ARGUMENT, "a scope cannot end while one nested in it is open");
}

brim_status brim_scope_end(brim_scope *scope, brim_status work) {
    if (!scope)
        return work;
    if (has_open_child(scope)) {
        CLEAN_UP(work, refuse_open_child());
        return work;
    }
    /* A fault that the stream reports is the work's own. */
    brim_status status = work;
    CLEAN_UP(status, brim_stream_synchronize(scope->stream));
    bool worked = status == BRIM_OK;
    for (member *entry = scope->members; entry; entry = entry->next)
        CLEAN_UP(status, buffer_abandon(entry->buffer));
    for (member *entry = scope->members, *next; entry; entry = next) {
        next = entry->next;
        CLEAN_UP(status, settle(scope, entry));
    }
    if (!shares_stream(scope))
        CLEAN_UP(status, brim_stream_destroy(scope->stream));
    if (scope->report)
        CLEAN_UP(status, statistics_since(scope->device, &scope->at_start, scope->report));
    return_lease(scope);
    free(scope);
    if (worked && status != BRIM_OK)
        error_prefix("the scope's work succeeded, but cleaning up failed");
    return status;
}
