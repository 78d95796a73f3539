/* The worker threads: their number, and jobs from many callers and after a fork. */
#include "base/system/system.h"
#include "base/workers.h"
#include "cpu/child.h"
#include "support/check.h"

#include <brim.h>
#include <dirent.h>
#include <fenv.h>
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum { THREADS = 4, MOST_TASKS = 200, CALLERS = 5 };

static int expected_count;

static void count_is_as_expected(void) {
    CHECK_OK(workers_check_setting());
    CHECK_EQUAL(workers_count(), expected_count);
}

static void count_follows_the_mask(void) {
    cpu_set_t mask;
    CPU_ZERO(&mask);
    CPU_SET(sched_getcpu(), &mask);
    CHECK_EQUAL(sched_setaffinity(0, sizeof mask, &mask), 0);
    CHECK_EQUAL(workers_count(), 1);
}

static void setting_is_refused(void) {
    CHECK_ERROR(workers_check_setting(), BRIM_ERROR_ARGUMENT, "BRIM_NUM_THREADS",
                getenv("BRIM_NUM_THREADS"));
}

static void the_count_follows_the_settings_in_order(void) {
    expected_count = 5;
    in_child(count_is_as_expected, SETTINGS("BRIM_NUM_THREADS", "5", "OMP_NUM_THREADS", "7"));
    expected_count = 7;
    in_child(count_is_as_expected, SETTINGS("BRIM_NUM_THREADS", NULL, "OMP_NUM_THREADS", "7,2"));
    in_child(count_follows_the_mask, SETTINGS("BRIM_NUM_THREADS", "", "OMP_NUM_THREADS", NULL));
    in_child(setting_is_refused, SETTINGS("BRIM_NUM_THREADS", "many"));
    in_child(setting_is_refused, SETTINGS("BRIM_NUM_THREADS", "-2"));
}

static void *count_of_another_thread(void *unused) {
    (void)unused;
    return (void *)(intptr_t)brim_get_num_threads();
}

static void set_and_follow(void) {
    int cpus = system_cpus("");
    CHECK_EQUAL(brim_get_num_threads(), 1);
    CHECK_EQUAL(brim_follow_num_threads(cpus + 5), 0);
    CHECK_EQUAL(brim_get_num_threads(), cpus);
    CHECK_OK(brim_set_num_threads(cpus + 3));
    CHECK_EQUAL(brim_get_num_threads(), cpus + 3);
    CHECK_ERROR(brim_set_num_threads(-1), BRIM_ERROR_ARGUMENT, "-1", "1024");
    CHECK_ERROR(brim_set_num_threads(1025), BRIM_ERROR_ARGUMENT, "1025");
    expected_count = cpus + 3;
    in_child(count_is_as_expected, SETTINGS("BRIM_NUM_THREADS", "1"));

    CHECK_EQUAL(brim_follow_num_threads(2), cpus + 5);
    CHECK_EQUAL(brim_get_num_threads(), 2);
    pthread_t other;
    void *others_count;
    CHECK_EQUAL(pthread_create(&other, NULL, count_of_another_thread, NULL), 0);
    CHECK_EQUAL(pthread_join(other, &others_count), 0);
    CHECK_EQUAL((intptr_t)others_count, cpus + 3);

    CHECK_EQUAL(workers_hold_count(), 2);
    CHECK_EQUAL(brim_follow_num_threads(0), 2);
    CHECK_EQUAL(workers_count(), 2);
    workers_release_count();
    CHECK_EQUAL(workers_count(), cpus + 3);
    CHECK_EQUAL(setenv("OMP_NUM_THREADS", "7", 1), 0);
    CHECK_OK(brim_set_num_threads(0));
    CHECK_EQUAL(workers_count(), 7);
}

static void the_count_is_set_for_the_process_and_followed_by_a_thread(void) {
    in_child(set_and_follow, SETTINGS("BRIM_NUM_THREADS", NULL, "OMP_NUM_THREADS", "1"));
}

static void check_the_cpus_share(void) {
    brim_device *cpu;
    brim_device_info info = {.size = sizeof info};
    CHECK_OK(brim_device_get(NULL, "cpu", &cpu));
    CHECK_OK(brim_device_query(cpu, &info));
    CHECK_EQUAL(info.processors, system_cpus(""));
    CHECK_EQUAL(info.memory, system_memory(""));
}

static void the_cpu_has_what_the_cgroup_allows(void) {
    in_child(check_the_cpus_share, SETTINGS("BRIM_NUM_THREADS", NULL, "OMP_NUM_THREADS", NULL));
}

typedef struct tally {
    int *runs; /* not atomic: the job's end must order them */
    size_t scratch_bytes;
} tally;

static void count_run(const void *shared, int64_t task, void *scratch) {
    const tally *self = shared;
    CHECK_EQUAL((uintptr_t)scratch % 64, 0);
    memset(scratch, (int)task, self->scratch_bytes);
    sched_yield();
    CHECK_EQUAL(((unsigned char *)scratch)[self->scratch_bytes - 1], task);
    self->runs[task]++;
}

static void *run_jobs(void *sequence) {
    test_random random = test_random_start((uintptr_t)sequence);
    for (int round = 0; round < 30; round++) {
        int runs[MOST_TASKS] = {0};
        tally shared = {runs, (size_t)test_random_between(&random, 1, 20000)};
        workers_job job = {count_run,
                           &shared,
                           test_random_between(&random, 0, MOST_TASKS),
                           shared.scratch_bytes,
                           (int)test_random_between(&random, 1, THREADS + 1),
                           NULL};
        CHECK_OK(workers_run(&job));
        for (int task = 0; task < MOST_TASKS; task++)
            CHECK_EQUAL(runs[task], task < job.task_count);
    }
    return NULL;
}

static void call_from_many_threads(void) {
    pthread_t callers[CALLERS];
    for (uintptr_t i = 0; i < CALLERS; i++)
        CHECK_EQUAL(pthread_create(&callers[i], NULL, run_jobs, (void *)i), 0);
    for (int i = 0; i < CALLERS; i++)
        CHECK_EQUAL(pthread_join(callers[i], NULL), 0);
}

static void each_task_runs_once_whoever_calls(void) {
    in_child(call_from_many_threads, SETTINGS("BRIM_NUM_THREADS", "4"));
}

static pthread_barrier_t meeting;

static void meet(const void *shared, int64_t task, void *scratch) {
    (void)shared, (void)task, (void)scratch;
    pthread_barrier_wait(&meeting);
}

/* Hangs unless each task has a thread of its own. */
static void all_threads_take_part(void) {
    CHECK_EQUAL(pthread_barrier_init(&meeting, NULL, THREADS), 0);
    for (int round = 0; round < 20; round++)
        CHECK_OK(
            workers_run(&(workers_job){.run = meet, .task_count = THREADS, .threads = THREADS}));
}

static void note_thread(const void *shared, int64_t task, void *scratch) {
    (void)scratch;
    ((pthread_t *)shared)[task] = pthread_self();
    nanosleep(&(struct timespec){.tv_nsec = 100000}, NULL);
}

static void raise_and_lower_the_count(void) {
    CHECK_OK(brim_set_num_threads(THREADS));
    all_threads_take_part();
    for (int count = 2; count > 0; count--) {
        pthread_t ran_on[MOST_TASKS];
        CHECK_OK(brim_set_num_threads(count));
        CHECK_OK(workers_run(&(workers_job){note_thread, ran_on, MOST_TASKS, 0, THREADS, NULL}));
        pthread_t helper = pthread_self();
        for (int task = 0; task < MOST_TASKS; task++) {
            if (count == 2 && pthread_equal(helper, pthread_self()))
                helper = ran_on[task];
            CHECK(pthread_equal(ran_on[task], pthread_self()) ||
                  pthread_equal(ran_on[task], helper));
        }
    }
    CHECK_OK(brim_set_num_threads(THREADS));
    all_threads_take_part();
}

static void jobs_follow_a_count_that_changes(void) {
    in_child(raise_and_lower_the_count, SETTINGS("BRIM_NUM_THREADS", "1"));
}

static void meet_rounding_up(const void *shared, int64_t task, void *scratch) {
    meet(shared, task, scratch);
    volatile float least = 0x1p-40f;
    CHECK(1 + least > 1);
}

static void change_the_rounding(void) {
    all_threads_take_part();
    CHECK_EQUAL(fesetround(FE_UPWARD), 0);
    CHECK_OK(workers_run(
        &(workers_job){.run = meet_rounding_up, .task_count = THREADS, .threads = THREADS}));
}

/* Or else a result would depend on which thread took which task. */
static void workers_round_as_their_caller_does(void) {
    in_child(change_the_rounding, SETTINGS("BRIM_NUM_THREADS", "4"));
}

static void fork_after_working(void) {
    all_threads_take_part();
#ifdef __SANITIZE_THREAD__
    printf("  skipped the fork: TSan cannot start threads in the child of a threaded process\n");
#else
    if (test_is_emulated())
        printf(
            "  skipped the fork: qemu cannot start threads in the child of a threaded process\n");
    else
        in_child(all_threads_take_part, SETTINGS("BRIM_NUM_THREADS", "4"));
#endif
    all_threads_take_part();
}

static void a_forked_child_starts_workers_of_its_own(void) {
    in_child(fork_after_working, SETTINGS("BRIM_NUM_THREADS", "4"));
}

static int living_threads(void) {
    DIR *folder = opendir("/proc/self/task");
    CHECK(folder != NULL);
    int count = 0;
    for (struct dirent *entry; (entry = readdir(folder));)
        count += entry->d_name[0] != '.';
    closedir(folder);
    return count;
}

static void run_alone(void) {
    int runs[MOST_TASKS] = {0}, before = living_threads();
    CHECK_OK(workers_run(&(workers_job){count_run, &(tally){runs, 1}, MOST_TASKS, 1, 1, NULL}));
    CHECK_OK(workers_run(&(workers_job){count_run, &(tally){runs, 1}, 1, 1, THREADS, NULL}));
    CHECK_EQUAL(runs[0], 2);
    CHECK_EQUAL(living_threads(), before);
}

static void a_job_for_one_thread_starts_no_other(void) {
    in_child(run_alone, SETTINGS("BRIM_NUM_THREADS", "4"));
}

typedef struct region_call {
    void (*function)(void *);
    void *data;
} region_call;

static _Thread_local bool is_lent;

static void *run_lent(void *given) {
    const region_call *call = given;
    is_lent = true;
    call->function(call->data);
    CHECK_EQUAL(fegetround(), FE_TONEAREST);
    return NULL;
}

static void lend_threads(void (*function)(void *), void *data, unsigned count, unsigned flags) {
    CHECK(count == 0 && flags == 0);
    pthread_t lent[THREADS + 2];
    region_call call = {function, data};
    int rounding = fegetround();
    fesetround(FE_TONEAREST);
    for (int i = 0; i < THREADS + 2; i++)
        CHECK_EQUAL(pthread_create(&lent[i], NULL, run_lent, &call), 0);
    fesetround(rounding);
    function(data);
    for (int i = 0; i < THREADS + 2; i++)
        CHECK_EQUAL(pthread_join(lent[i], NULL), 0);
}

static atomic_int lent_threads_seen;

static void count_lent_threads(const void *callers, int64_t task, void *scratch) {
    static _Thread_local bool is_counted;
    CHECK(is_lent || pthread_equal(pthread_self(), *(const pthread_t *)callers));
    CHECK_EQUAL(fegetround(), FE_UPWARD);
    lent_threads_seen += is_lent && !is_counted;
    is_counted = true;
    if (task < THREADS)
        meet(NULL, task, scratch);
    sched_yield();
}

static void borrow_threads(void) {
    CHECK(brim_borrow_threads(lend_threads) == NULL);
    run_jobs(NULL);
    pthread_t self = pthread_self();
    CHECK_EQUAL(pthread_barrier_init(&meeting, NULL, THREADS), 0);
    fesetround(FE_UPWARD);
    CHECK_OK(workers_run(&(workers_job){count_lent_threads, &self, MOST_TASKS, 0, 100, NULL}));
    CHECK_EQUAL(lent_threads_seen, THREADS - 1);
    CHECK(brim_borrow_threads(NULL) == lend_threads);
}

static void borrowed_threads_run_a_job_and_keep_their_rounding(void) {
    in_child(borrow_threads, SETTINGS("BRIM_NUM_THREADS", "4"));
}

/* OMP_PROC_BIND binds the first thread to one core, and its team to the others. */
static void borrow_while_bound(void) {
    count_follows_the_mask();
    brim_follow_num_threads(THREADS);
    CHECK_EQUAL(workers_count(), 1);
    brim_borrow_threads(lend_threads);
    int64_t quota = system_cpu_quota("");
    CHECK_EQUAL(workers_count(), quota < THREADS ? quota : THREADS);
    CHECK_OK(brim_set_num_threads(1));
    CHECK_EQUAL(workers_count(), 1);
}

static void the_callers_mask_does_not_bound_borrowed_threads(void) {
    in_child(borrow_while_bound, SETTINGS("BRIM_NUM_THREADS", NULL, "OMP_NUM_THREADS", NULL));
}

TEST_MAIN(TEST_CASE(the_count_follows_the_settings_in_order),
          TEST_CASE(the_count_is_set_for_the_process_and_followed_by_a_thread),
          TEST_CASE(the_cpu_has_what_the_cgroup_allows),
          TEST_CASE(jobs_follow_a_count_that_changes), TEST_CASE(each_task_runs_once_whoever_calls),
          TEST_CASE(a_forked_child_starts_workers_of_its_own),
          TEST_CASE(borrowed_threads_run_a_job_and_keep_their_rounding),
          TEST_CASE(the_callers_mask_does_not_bound_borrowed_threads),
          TEST_CASE(workers_round_as_their_caller_does),
          TEST_CASE(a_job_for_one_thread_starts_no_other))
