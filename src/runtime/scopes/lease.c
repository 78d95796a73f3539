/* The list of open scopes: which device each leases, and where each thread's work goes. */
#include "base/error.h"
#include "runtime/scopes/scope.h"

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t lease_returned = PTHREAD_COND_INITIALIZER;
static brim_scope *open_scopes; /* the newest first */

/* Its destructor tells a thread's open scopes that their route is gone. */
static pthread_key_t thread_exit;
static bool has_thread_exit;

void scopes_lock(void) {
    pthread_mutex_lock(&lock);
}

void scopes_unlock(void) {
    pthread_mutex_unlock(&lock);
}

static void forget_route(void *gone) {
    scopes_lock();
    for (brim_scope *scope = open_scopes; scope; scope = scope->next_open)
        if (scope->route == gone)
            scope->route = NULL;
    scope_streams_disown(gone);
    scopes_unlock();
}

/* The lock may have been held by a thread that is gone. The lists change by single stores. */
static void resume_in_child(void) {
    pthread_mutex_init(&lock, NULL);
    pthread_cond_init(&lease_returned, NULL);
    for (brim_scope *scope = open_scopes; scope; scope = scope->next_open) {
        scope->orphaned |= !pthread_equal(scope->thread, pthread_self());
        if (scope->orphaned)
            scope->route = NULL;
    }
}

__attribute__((constructor)) static void watch_threads(void) {
    pthread_atfork(NULL, NULL, resume_in_child);
    has_thread_exit = pthread_key_create(&thread_exit, forget_route) == 0;
}

/* With the lock held. */
static void point_route(work_route *own) {
    brim_scope *innermost = NULL, *cycle = NULL;
    for (brim_scope *scope = open_scopes; scope && !cycle; scope = scope->next_open) {
        if (scope->route != own || !scope->stream)
            continue;
        innermost = innermost ? innermost : scope;
        cycle = scope->workspace ? scope : NULL;
    }
    for (int kind = 0; kind < PLATFORM_COUNT && !innermost; kind++)
        own->used_gpus[kind] = 0;
    own->scope = innermost;
    own->stream = innermost ? innermost->stream : NULL;
    own->cycle = cycle;
    own->arena = cycle && cycle->suspensions == 0 ? cycle->arena : NULL;
}

void route_update(const brim_scope *changed) {
    scopes_lock();
    if (changed->route)
        point_route(changed->route);
    scopes_unlock();
}

void scopes_forget_context(const device_set *devices) {
    scopes_lock();
    for (brim_scope *scope = open_scopes; scope; scope = scope->next_open) {
        work_route *own = scope->route;
        if (scope->device->set != devices || !own)
            continue;
        scope->route = NULL;
        point_route(own);
    }
    scopes_unlock();
}

static bool encloses(const brim_scope *outer, const brim_scope *scope) {
    while (scope && scope != outer)
        scope = scope->parent;
    return scope != NULL;
}

/* Waiting helps only with another thread's lease. */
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

/* With the lock held. Leaves scope->device NULL if it is worth waiting. A shared scope waits for
 * the thread's own device, where its data is. An exclusive one takes any that is free. */
static brim_status try_devices(brim_scope *scope, const device_choice *among) {
    bool worth_waiting = false, has_own = true;
    brim_device *device = among->first;
    for (int distance = 0; distance < among->count; distance++) {
        TRY(choice_candidate(among, distance, &device));
        obstacle found = device->fatal_error ? OBSTACLE_OWN : find_obstacle(scope, device);
        if (distance == 0)
            has_own = choice_is_settled(among, device);
        if (found == OBSTACLE_NONE) {
            if (!has_own)
                choice_settle_on(among, device);
            scope->device = device;
            return BRIM_OK;
        }
        worth_waiting |= found == OBSTACLE_ELSEWHERE;
        if (worth_waiting && has_own && !scope->exclusive && distance == 0)
            break;
    }
    if (worth_waiting)
        return BRIM_OK;
    TRY(device_usable(device));
    return fail(BRIM_ERROR_ARGUMENT,
                "%s cannot be leased while this thread has another scope on it, if either is "
                "exclusive; nest this scope in an exclusive one, or end that one first",
                device->name);
}

brim_status lease_take(brim_scope *scope, const device_choice *among) {
    if (!has_thread_exit ||
        (!pthread_getspecific(thread_exit) && pthread_setspecific(thread_exit, &thread_route) != 0))
        return fail(BRIM_ERROR_OUT_OF_MEMORY, "the host is out of memory for a thread's scopes");
    scope->thread = pthread_self();
    scope->route = &thread_route;
    brim_status status;
    scopes_lock();
    while ((status = try_devices(scope, among)) == BRIM_OK && !scope->device)
        pthread_cond_wait(&lease_returned, &lock);
    if (status == BRIM_OK) {
        scope->next_open = open_scopes;
        open_scopes = scope;
    }
    scopes_unlock();
    return status;
}

void lease_return(brim_scope *scope) {
    scopes_lock();
    brim_scope **link = &open_scopes;
    while (*link != scope)
        link = &(*link)->next_open;
    *link = scope->next_open;
    for (brim_scope *other = open_scopes; other; other = other->next_open)
        if (other->parent == scope)
            other->parent = scope->parent;
    if (scope->route)
        point_route(scope->route);
    pthread_cond_broadcast(&lease_returned);
    scopes_unlock();
}

bool scope_has_open_child(const brim_scope *scope) {
    bool found = false;
    scopes_lock();
    for (const brim_scope *other = open_scopes; other; other = other->next_open)
        found |= other->parent == scope && !other->workspace;
    scopes_unlock();
    return found;
}
