/* A job is offered as a number of seats. The caller starts on the tasks at once, and afterwards
 * waits only for workers that took a seat, so that one that wakes late delays nobody. */
#include "base/workers.h"

#include "base/error.h"
#include "base/integer.h"
#include "base/memory.h"
#include "base/system/system.h"

#include <brim/threads.h>
#include <fenv.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>

enum {
    MOST_THREADS = 1024,
    WAIT_NANOSECONDS = 20000000,
    SPIN_NANOSECONDS = 300000,
    SPINS_BETWEEN_YIELDS = 128,
    HUGE_PAGE = 2 << 20,
    CACHE_LINE = 64
};

typedef struct thread_counts {
    _Alignas(8) int16_t usual; /* for a caller that follows no other runtime */
    int16_t most_followed;
    /* For one that borrows that runtime's threads too. Its affinity mask says nothing of theirs:
     * under OMP_PROC_BIND it has one core. */
    int16_t most_borrowed;
} thread_counts;

static atomic_int chosen_count; /* 0 for the default */

static _Thread_local struct {
    int followed, held, holds;
    brim_parallel_region region;
} caller;

static struct {
    _Atomic thread_counts defaults; /* zeros until read */
    atomic_int awake, most_awake;   /* workers that compute or spin, and the last job's limit */
    atomic_bool taken;              /* by a caller, who then owns the next three */
    int started;
    const workers_job *job;
    fenv_t arithmetic; /* the caller's rounding, and whether it flushes subnormals to zero */
    atomic_int seats, finished;
    _Atomic int64_t next_task;
    pthread_mutex_t lock;
    pthread_cond_t offered, done;
} team = {.lock = PTHREAD_MUTEX_INITIALIZER,
          .offered = PTHREAD_COND_INITIALIZER,
          .done = PTHREAD_COND_INITIALIZER};

static pthread_once_t setup_once = PTHREAD_ONCE_INIT;
static pthread_key_t scratch_key;
static bool is_set_up;
static _Thread_local size_t scratch_capacity;

/* The child has none of the threads, and one of them may have held the lock. */
static void forget_workers(void) {
    memset(&team, 0, sizeof team);
    pthread_mutex_init(&team.lock, NULL);
    pthread_cond_init(&team.offered, NULL);
    pthread_cond_init(&team.done, NULL);
}

static void set_up(void) {
    is_set_up = pthread_key_create(&scratch_key, free) == 0 &&
                pthread_atfork(NULL, NULL, forget_workers) == 0;
}

/* 0 if unset and -1 if malformed. OpenMP allows a list, whose first entry is the outer level's. */
static int read_count(const char *variable) {
    const char *value = getenv(variable);
    if (!value || !*value)
        return 0;
    char *end;
    long count = strtol(value, &end, 10);
    end += strspn(end, " \t\r\n");
    return count >= 1 && count <= MOST_THREADS && (!*end || *end == ',') ? (int)count : -1;
}

static thread_counts default_counts(void) {
    thread_counts counts = atomic_load(&team.defaults);
    if (counts.usual)
        return counts;
    pthread_once(&setup_once, set_up);
    int own = read_count("BRIM_NUM_THREADS"), openmp = read_count("OMP_NUM_THREADS");
    counts.most_followed = (int16_t)(own > 0 ? own : min_i64(system_cpus(""), MOST_THREADS));
    counts.most_borrowed = (int16_t)(own > 0 ? own : min_i64(system_cpu_quota(""), MOST_THREADS));
    counts.usual = (int16_t)(own <= 0 && openmp > 0 ? openmp : counts.most_followed);
    atomic_store(&team.defaults, counts);
    return counts;
}

static int count_now(void) {
    int16_t chosen = (int16_t)atomic_load(&chosen_count);
    thread_counts counts = chosen ? (thread_counts){chosen, chosen, chosen} : default_counts();
    int most = caller.region ? counts.most_borrowed : counts.most_followed;
    return caller.followed ? (int)min_i64(caller.followed, most) : counts.usual;
}

int workers_count(void) {
    return caller.holds ? caller.held : count_now();
}

int workers_hold_count(void) {
    if (caller.holds++ == 0)
        caller.held = count_now();
    return caller.held;
}

void workers_release_count(void) {
    caller.holds--;
}

int brim_get_num_threads(void) {
    return workers_count();
}

brim_status brim_set_num_threads(int count) {
    if (count < 0 || count > MOST_THREADS)
        return fail(BRIM_ERROR_ARGUMENT,
                    "the thread count is %d, but must be from 1 to %d, or 0 for the default", count,
                    MOST_THREADS);
    if (count == 0)
        atomic_store(&team.defaults, (thread_counts){0});
    atomic_store(&chosen_count, count);
    return BRIM_OK;
}

int brim_follow_num_threads(int count) {
    int before = caller.followed;
    caller.followed = count > 0 ? count : 0;
    return before;
}

brim_parallel_region brim_borrow_threads(brim_parallel_region region) {
    brim_parallel_region before = caller.region;
    caller.region = region;
    return before;
}

brim_status workers_check_setting(void) {
    if (read_count("BRIM_NUM_THREADS") < 0)
        return fail(BRIM_ERROR_ARGUMENT,
                    "BRIM_NUM_THREADS is '%s'; set it to a number from 1 to %d",
                    getenv("BRIM_NUM_THREADS"), MOST_THREADS);
    return BRIM_OK;
}

/* The thread's scratch memory, kept until it exits. A large one asks for huge pages: they spread
 * evenly over the cache's sets, where small ones collide at random. */
static void *thread_scratch(size_t bytes) {
    void *scratch = pthread_getspecific(scratch_key);
    if (scratch && bytes <= scratch_capacity)
        return scratch;
    size_t alignment = bytes > HUGE_PAGE / 8 ? HUGE_PAGE : CACHE_LINE;
    size_t capacity = (size_t)round_up((int64_t)bytes + 1, (int64_t)alignment);
    void *grown = aligned_alloc(alignment, capacity);
    if (!grown || pthread_setspecific(scratch_key, grown) != 0) {
        free(grown);
        return NULL;
    }
    free(scratch);
    if (alignment == HUGE_PAGE)
        madvise(grown, capacity, MADV_HUGEPAGE);
    scratch_capacity = capacity;
    return grown;
}

static int64_t nanoseconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * INT64_C(1000000000) + now.tv_nsec;
}

/* Tells the core that this is a spin, so that its other thread gets the cycles. */
static void relax(void) {
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    __asm__ volatile("isb"); /* "yield" takes no time on most cores */
#endif
}

/* Calls often come in quick succession, and waking a thread is slow. False if it gave up. */
static bool spin_until(atomic_int *value, int least) {
    int64_t deadline = nanoseconds() + SPIN_NANOSECONDS;
    do {
        for (int i = 0; i < SPINS_BETWEEN_YIELDS; i++, relax())
            if (atomic_load(value) >= least)
                return true;
        sched_yield();
    } while (nanoseconds() < deadline);
    return false;
}

static void sleep_until(atomic_int *value, int least, pthread_cond_t *change) {
    pthread_mutex_lock(&team.lock);
    while (atomic_load(value) < least)
        pthread_cond_wait(change, &team.lock);
    pthread_mutex_unlock(&team.lock);
}

/* Taking the lock makes sure that a thread which is about to sleep has seen the change. */
static void wake_sleepers(pthread_cond_t *change, int most) {
    pthread_mutex_lock(&team.lock);
    pthread_mutex_unlock(&team.lock);
    for (int i = 0; i < most; i++)
        pthread_cond_signal(change);
}

static void take_tasks(const workers_job *job, _Atomic int64_t *next, void *scratch) {
    for (int64_t task; (task = atomic_fetch_add(next, 1)) < job->task_count;)
        job->run(job->shared, task, scratch);
}

static bool take_seat(void) {
    int seats = atomic_load(&team.seats);
    while (seats > 0)
        if (atomic_compare_exchange_weak(&team.seats, &seats, seats - 1))
            return true;
    return false;
}

/* Returns whether it slept. Workers that a lower count has left over do not spin. */
static bool await_offer(void) {
    bool is_left_over = atomic_load(&team.awake) > atomic_load(&team.most_awake);
    if (!is_left_over && spin_until(&team.seats, 1))
        return false;
    atomic_fetch_sub(&team.awake, 1);
    sleep_until(&team.seats, 1, &team.offered);
    atomic_fetch_add(&team.awake, 1);
    return true;
}

static void *work(void *unused) {
    pthread_setname_np(pthread_self(), "brim-worker");
    atomic_fetch_add(&team.awake, 1);
    for (;;) {
        bool slept = await_offer();
        if (!take_seat())
            continue;
        /* The call spreads as a tree, since each wake takes some microseconds. */
        if (slept)
            wake_sleepers(&team.offered, (int)min_i64(atomic_load(&team.seats), 2));
        fesetenv(&team.arithmetic);
        void *scratch = thread_scratch(team.job->scratch_bytes);
        if (scratch)
            take_tasks(team.job, &team.next_task, scratch);
        atomic_fetch_add(&team.finished, 1);
        wake_sleepers(&team.done, 1);
    }
    return unused;
}

/* Returns how many there are, up to `wanted`: the job runs with fewer too. Signals are left to the
 * program's own threads, all but a worker's own faults: blocked, those skip the program's handler.
 */
static int start_workers(int wanted) {
    if (team.started >= wanted)
        return wanted;
    sigset_t all, before;
    sigfillset(&all);
    sigdelset(&all, SIGBUS);
    sigdelset(&all, SIGSEGV);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    pthread_t thread;
    while (team.started < wanted && pthread_create(&thread, NULL, work, NULL) == 0) {
        pthread_detach(thread);
        team.started++;
    }
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return team.started;
}

static void call_while_waiting(const workers_job *job, int helpers) {
    while (atomic_load(&team.finished) < helpers) {
        job->while_waiting(job->shared);
        struct timespec until;
        clock_gettime(CLOCK_REALTIME, &until);
        until.tv_nsec += WAIT_NANOSECONDS;
        until.tv_sec += until.tv_nsec / 1000000000;
        until.tv_nsec %= 1000000000;
        pthread_mutex_lock(&team.lock);
        if (atomic_load(&team.finished) < helpers)
            pthread_cond_timedwait(&team.done, &team.lock, &until);
        pthread_mutex_unlock(&team.lock);
    }
}

/* A job on the threads of another runtime. */
typedef struct borrowed_job {
    const workers_job *job;
    pthread_t caller;
    void *callers_scratch;
    fenv_t arithmetic;
    atomic_int seats;
    _Atomic int64_t next_task;
} borrowed_job;

static void work_in_region(void *data) {
    borrowed_job *self = data;
    if (pthread_equal(pthread_self(), self->caller)) {
        take_tasks(self->job, &self->next_task, self->callers_scratch);
    } else if (atomic_fetch_sub(&self->seats, 1) > 0) {
        fenv_t own;
        fegetenv(&own);
        fesetenv(&self->arithmetic);
        void *scratch = thread_scratch(self->job->scratch_bytes);
        if (scratch)
            take_tasks(self->job, &self->next_task, scratch);
        fesetenv(&own);
    }
}

static void share_tasks(const workers_job *job, void *scratch) {
    int count = job->threads > 1 ? workers_count() : 1;
    int threads = (int)min_i64(min_i64(job->threads, count), job->task_count);
    if (threads > 1 && caller.region) {
        borrowed_job shared = {job, pthread_self(), scratch, .seats = threads - 1};
        fegetenv(&shared.arithmetic);
        /* A smaller team than its usual one would make libgomp end the other threads. */
        caller.region(work_in_region, &shared, 0, 0);
        return;
    }
    if (threads <= 1 || atomic_exchange(&team.taken, true)) {
        for (int64_t task = 0; task < job->task_count; task++)
            job->run(job->shared, task, scratch);
        return;
    }
    atomic_store(&team.most_awake, count - 1);
    int seats = start_workers(threads - 1);
    team.job = job;
    fegetenv(&team.arithmetic);
    atomic_store(&team.next_task, 0);
    atomic_store(&team.finished, 0);
    atomic_store(&team.seats, seats);
    wake_sleepers(&team.offered, (int)min_i64(seats, 2));
    take_tasks(job, &team.next_task, scratch);
    int helpers = seats - atomic_exchange(&team.seats, 0);
    if (job->while_waiting)
        call_while_waiting(job, helpers);
    if (!spin_until(&team.finished, helpers))
        sleep_until(&team.finished, helpers, &team.done);
    atomic_store(&team.taken, false);
}

brim_status workers_run(const workers_job *job) {
    /* A progress callback may start a job inside a task, which still needs the thread's scratch. */
    static _Thread_local int depth;
    pthread_once(&setup_once, set_up);
    void *scratch = depth > 0   ? host_alloc_aligned(job->scratch_bytes + 1)
                    : is_set_up ? thread_scratch(job->scratch_bytes)
                                : NULL;
    if (!scratch)
        return fail(BRIM_ERROR_OUT_OF_MEMORY,
                    "the host is out of memory: a thread asked for %zu bytes to work in",
                    job->scratch_bytes);
    depth++;
    share_tasks(job, scratch);
    if (--depth > 0)
        free(scratch);
    return BRIM_OK;
}
