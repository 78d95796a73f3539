/* Beginning and ending a scope. */
#include "runtime/scopes/scope.h"

#include "base/error.h"
#include "base/memory.h"
#include "base/options.h"
#include "runtime/context.h"
#include "runtime/statistics.h"

static brim_status open_leased(brim_scope *scope) {
    scope->at_start.size = sizeof scope->at_start;
    if (scope->report) {
        TRY(brim_statistics_query(scope->device, &scope->at_start));
        TRY(statistics_since(scope->device, &scope->at_start, scope->report));
    }
    TRY(device_usable(scope->device));
    if (scope->parent && scope->parent->device == scope->device)
        scope->stream = scope->parent->stream;
    if (scope->workspace)
        return workspace_open_cycle(scope);
    scope->owns_stream = !scope->stream;
    return scope->owns_stream ? scope_stream_take(scope->device, &scope->stream) : BRIM_OK;
}

brim_status scope_open(const brim_scope *wanted, const device_choice *among, brim_scope **scope) {
    brim_scope *made = host_calloc(1, sizeof *made);
    if (!made)
        return BRIM_ERROR_OUT_OF_MEMORY;
    *made = *wanted;
    brim_status status = lease_take(made, among);
    if (status == BRIM_OK && (status = open_leased(made)) != BRIM_OK)
        lease_return(made);
    if (status != BRIM_OK) {
        free(made);
        return status;
    }
    made->errors_at_start = error_count();
    made->default_stream_uses_at_start = thread_route.default_stream_uses;
    device_set_retain(made->device->set);
    route_update(made);
    *scope = made;
    return BRIM_OK;
}

static brim_status find_devices(const brim_scope_options *options, device_set **devices) {
    *devices = options->parent ? options->parent->device->set : NULL;
    if (!*devices || options->context)
        TRY(context_devices(options->context, devices));
    if (options->parent && options->parent->device->set != *devices)
        return fail(BRIM_ERROR_ARGUMENT, "the parent scope belongs to another context");
    return device_set_check_open(*devices);
}

brim_status brim_scope_begin(const brim_scope_options *options, brim_scope **scope) {
    if (!scope)
        return fail(BRIM_ERROR_ARGUMENT, "the place for the scope is null");
    brim_scope_options read;
    device_set *devices;
    TRY(options_read(&read, sizeof read, options, "brim_scope_options"));
    TRY(find_devices(&read, &devices));
    device_choice among = {read.parent ? read.parent->device : NULL, 1};
    if (read.device || !read.parent)
        TRY(choice_read(devices, read.device, &among));
    const brim_scope wanted = {
        .parent = read.parent, .exclusive = read.exclusive, .report = read.statistics};
    return scope_open(&wanted, &among, scope);
}

brim_scope *brim_scope_current(void) {
    return thread_route.scope;
}

brim_device *brim_scope_device(const brim_scope *scope) {
    return scope ? scope->device : NULL;
}

brim_stream *brim_scope_stream(const brim_scope *scope) {
    return scope && !scope->device->is_closed ? scope->stream : NULL;
}

static brim_status check_may_end(const brim_scope *scope) {
    if (scope_has_open_child(scope))
        return fail(BRIM_ERROR_ARGUMENT, "a scope cannot end while one nested in it is open");
    scopes_lock();
    bool is_elsewhere = scope->workspace && scope->route && scope->route != &thread_route;
    scopes_unlock();
    if (is_elsewhere)
        return fail(BRIM_ERROR_ARGUMENT,
                    "only the thread that began a workspace's cycle can end it");
    return BRIM_OK;
}

/* The thread's message is the work's only if it came with that status, and since the scope began.
 */
static void describe_failed_work(const brim_scope *scope, brim_status work) {
    bool is_older =
        pthread_equal(scope->thread, pthread_self()) && error_count() == scope->errors_at_start;
    if (work != BRIM_OK && (is_older || error_status() != work))
        (void)fail(work, "the scope's work failed with %s, and set no message with brim_fail()",
                   brim_status_name(work));
}

static bool has_used_default_stream(const brim_scope *scope) {
    scopes_lock();
    bool used =
        scope->route && scope->route->default_stream_uses != scope->default_stream_uses_at_start;
    scopes_unlock();
    return used;
}

/* A stream that cannot be waited for is not given to another scope. */
static brim_status wait_for_work(brim_scope *scope) {
    brim_status status = brim_stream_synchronize(scope->stream);
    scope->owns_stream &= status == BRIM_OK;
    if (status == BRIM_OK && has_used_default_stream(scope))
        status = brim_stream_synchronize(&scope->device->default_stream);
    return status;
}

static brim_status close_scope(brim_scope *scope, brim_status status) {
    /* A fault that the stream reports is the work's own. */
    if (!scope->workspace)
        CLEAN_UP(status, wait_for_work(scope));
    bool worked = status == BRIM_OK;
    status = members_settle(scope, status);
    if (scope->report)
        CLEAN_UP(status, statistics_since(scope->device, &scope->at_start, scope->report));
    if (worked && status != BRIM_OK)
        error_prefix("the scope's work succeeded, but cleaning up failed");
    return status;
}

brim_status brim_scope_end(brim_scope *scope, brim_status work) {
    if (!scope)
        return work;
    describe_failed_work(scope, work);
    brim_status status = work, refusal = BRIM_OK;
    CLEAN_UP(status, refusal = check_may_end(scope));
    if (refusal != BRIM_OK)
        return status;
    device_set *devices = scope->device->set;
    bool has_context = !scope->device->is_closed;
    if (has_context) {
        status = close_scope(scope, status);
    } else {
        CLEAN_UP(status, device_set_check_open(devices));
        status = members_settle(scope, status);
    }
    lease_return(scope);
    if (scope->workspace)
        workspace_close_cycle(scope);
    if (scope->owns_stream && has_context)
        scope_stream_give_back(scope->stream);
    free(scope);
    CLEAN_UP(status, device_set_release(devices));
    return status;
}
