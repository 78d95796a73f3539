/* The lock, the checks that open every entry point, and the threads that run callbacks. */
#include "driver/call.h"

#include "driver/control.h"
#include "driver/device.h"

#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

enum { CALLBACK_GRACE_NANOSECONDS = 50000000, NANOSECONDS = 1000000000 };

simulator sim;
_Thread_local host_thread this_thread;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t callback_ended = PTHREAD_COND_INITIALIZER;
static pthread_once_t fork_handler_once = PTHREAD_ONCE_INIT;
static int (*interceptor)(const char *function);
static bool forked;
static int running_callbacks;
static _Thread_local bool started_callback;

static void after_fork_in_child(void) {
    forked = sim.started;
    pthread_mutex_init(&lock, NULL);
}

static void add_fork_handler(void) {
    pthread_atfork(NULL, NULL, after_fork_in_child);
}

bool sim_lock(void) {
    if (forked) {
        call_explain(CUDA_ERROR_NOT_INITIALIZED, "this process was forked after cuInit");
        return false;
    }
    pthread_once(&fork_handler_once, add_fork_handler);
    pthread_mutex_lock(&lock);
    return true;
}

/* A seed gives the same order of work only if each callback ends within the call that starts it. A
 * callback may itself be waiting for the caller, so this wait has a deadline. */
static void let_callbacks_end(void) {
    struct timespec deadline;
    clock_gettime(CLOCK_REALTIME, &deadline);
    deadline.tv_nsec += CALLBACK_GRACE_NANOSECONDS;
    deadline.tv_sec += deadline.tv_nsec / NANOSECONDS;
    deadline.tv_nsec %= NANOSECONDS;
    while (running_callbacks > 0)
        if (pthread_cond_timedwait(&callback_ended, &lock, &deadline) != 0)
            break;
}

void sim_unlock(void) {
    if (started_callback)
        let_callbacks_end();
    started_callback = false;
    this_thread.function = NULL;
    pthread_mutex_unlock(&lock);
}

void call_explain(int code, const char *format, ...) {
    int used = 0;
    if (this_thread.function)
        used = snprintf(this_thread.message, MESSAGE_BYTES, "%s: ", this_thread.function);
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(this_thread.message + used, MESSAGE_BYTES - used, format, arguments);
    va_end(arguments);
    this_thread.refusal = code;
}

static CUresult check_needs(call_needs needs) {
    if (this_thread.in_callback)
        return REFUSE(ERROR_NOT_PERMITTED, "a callback may not call the driver");
    if (needs >= NEEDS_INIT && !sim.started)
        return REFUSE(CUDA_ERROR_NOT_INITIALIZED, "cuInit has not been called");
    if (needs >= NEEDS_CONTEXT)
        RETURN_IF_ERROR(device_check_current());
    return needs >= NEEDS_HEALTH ? this_thread.current->fault : CUDA_SUCCESS;
}

void call_intercept(int (*decide)(const char *function)) {
    interceptor = decide;
}

call call_enter(const char *function, call_needs needs) {
    int intercepted = interceptor ? interceptor(function) : 0;
    if (!sim_lock())
        return (call){false, CUDA_ERROR_NOT_INITIALIZED};
    this_thread.function = function;
    CUresult planned = control_count_call(function);
    if (intercepted)
        planned = REFUSE(intercepted, "failed as a test asked");
    return (call){true, planned ? planned : check_needs(needs)};
}

void call_leave(const call *entered) {
    if (entered->locked)
        sim_unlock();
}

typedef struct callback {
    CUhostFn function, done;
    void *data, *context;
} callback;

static void *callback_main(void *argument) {
    callback *job = argument;
    this_thread.in_callback = true;
    job->function(job->data);
    pthread_mutex_lock(&lock);
    if (job->done)
        job->done(job->context);
    free(job);
    running_callbacks--;
    pthread_cond_broadcast(&callback_ended);
    pthread_mutex_unlock(&lock);
    return NULL;
}

bool callback_start(CUhostFn function, void *data, CUhostFn done, void *context) {
    callback *job = malloc(sizeof *job);
    if (!job)
        return false;
    *job = (callback){function, done, data, context};
    pthread_t thread;
    if (pthread_create(&thread, NULL, callback_main, job) != 0) {
        free(job);
        return false;
    }
    pthread_detach(thread);
    running_callbacks++;
    started_callback = true;
    return true;
}

void callback_wait(void) {
    pthread_cond_wait(&callback_ended, &lock);
}

void *array_grow(void *array, size_t count, size_t element_bytes) {
    bool full = (count & (count - 1)) == 0;
    return full ? reallocarray(array, count ? 2 * count : 1, element_bytes) : array;
}
