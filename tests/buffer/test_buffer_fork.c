/* A forked child reads the host's buffers as they were at the fork, though they are pinned. */
#include "fixture.h"

#include <sys/wait.h>
#include <unistd.h>

enum { HANG_SECONDS = 120, SMALL = 64, LARGE = MIB };

static rig r;

static void overwrite(brim_buffer buffer) {
    double *values;
    CHECK_OK(brim_buffer_acquire(buffer, BRIM_WRITE, NULL, (void **)&values));
    for (size_t i = 0; i < state_of(buffer).bytes / sizeof *values; i++)
        values[i] = -1;
    CHECK_OK(brim_buffer_release(buffer, NULL));
}

/* As fork(). The child starts once the parent calls finish_child(). */
static pid_t fork_paused(int *gate) {
    int ends[2];
    CHECK_EQUAL(pipe(ends), 0);
    pid_t child = fork();
    CHECK(child >= 0);
    if (child == 0) {
        alarm(HANG_SECONDS);
        CHECK_EQUAL(read(ends[0], &(char){0}, 1), 1);
    }
    close(ends[0]);
    *gate = ends[1];
    return child;
}

static void finish_child(pid_t child, int gate) {
    int status;
    CHECK_EQUAL(write(gate, "", 1), 1);
    CHECK(waitpid(child, &status, 0) == child && status == 0);
    close(gate);
}

static void fork_with(int64_t count) {
    rig_open(&r);
    brim_buffer kept = rig_ramp(&r, count, 1), changed = rig_ramp(&r, count, 2);
    brim_buffer destroyed = rig_ramp(&r, count, 3), downloaded = rig_ramp(&r, count, 0), copy;
    CHECK_OK(brim_buffer_prefetch(downloaded, r.devices[0]));
    CHECK_OK(brim_buffer_copy(downloaded, destroyed, false));
    CHECK_OK(brim_buffer_prefetch(downloaded, r.cpu));
    int first_gate, second_gate;
    pid_t first = fork_paused(&first_gate);
    if (first == 0) {
        CHECK_OK(brim_buffer_duplicate(changed, &copy));
        expect_ramp(copy, 2, 1);
        expect_ramp(destroyed, 3, 1);
        expect_ramp(downloaded, 3, 1);
        expect_ramp(kept, 1, 1);
        overwrite(kept);
        expect_ramp(kept, -1, 0);
        _exit(0);
    }
    overwrite(changed);
    CHECK_OK(brim_buffer_destroy(destroyed));
    rig_ramp(&r, count, 9);
    pid_t second = fork_paused(&second_gate);
    if (second == 0) {
        expect_ramp(changed, -1, 0);
        expect_ramp(kept, 1, 1);
        _exit(0);
    }
    finish_child(first, first_gate);
    finish_child(second, second_gate);
    expect_ramp(kept, 1, 1);
    rig_close(&r);
}

static void neither_process_sees_the_others_writes(void) {
    fork_with(SMALL);
    fork_with(LARGE);
}

static void bytes_that_the_child_lacks_are_an_error_until_it_writes(void) {
    rig_open(&r);
    brim_buffer on_gpu = rig_ramp(&r, SMALL, 0);
    CHECK_OK(rig_apply(&r, 0, NULL, on_gpu, on_gpu, 2, 0));
    int gate;
    pid_t child = fork_paused(&gate);
    if (child == 0) {
        CHECK_ERROR(brim_buffer_acquire(on_gpu, BRIM_READ, NULL, &(void *){NULL}),
                    BRIM_ERROR_FORKED, "lost with");
        overwrite(on_gpu);
        expect_ramp(on_gpu, -1, 0);
        _exit(0);
    }
    finish_child(child, gate);
    expect_ramp(on_gpu, 0, 2);
    rig_close(&r);
}

TEST_MAIN(TEST_CASE(neither_process_sees_the_others_writes),
          TEST_CASE(bytes_that_the_child_lacks_are_an_error_until_it_writes))
