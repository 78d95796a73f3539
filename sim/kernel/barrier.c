/* __syncthreads() and the numbered barriers. */
#include "kernel/block.h"

static void release_if_full(named_barrier *barrier) {
    if (barrier->arrived == 0 ||
        barrier->arrived < (barrier->expected ? barrier->expected : block.alive))
        return;
    for (int i = 0; i < block.warp_count; i++) {
        FOR_EACH_LANE (lane, barrier->waiting[i])
            block.threads[i * WARP_SIZE + lane].result = barrier->votes;
        block_wake(i, barrier->waiting[i]);
        barrier->waiting[i] = 0;
    }
    barrier->arrived = barrier->votes = 0;
}

bool barrier_arrive(int thread) {
    const brim_sim_word *arguments = block.threads[thread].arguments;
    int number = (int)arguments[0], expected = (int)arguments[1];
    if (number < 0 || number >= NAMED_BARRIERS || expected < 0 || expected % WARP_SIZE != 0) {
        block_fault(thread, ERROR_ILLEGAL_INSTRUCTION,
                    "barrier %d of %d threads: the number must be 0 to 15, and the count a "
                    "positive multiple of 32",
                    number, expected);
        return false;
    }
    named_barrier *barrier = &block.barriers[number];
    if (barrier->arrived > 0 && barrier->expected != expected) {
        block_fault(thread, ERROR_ILLEGAL_INSTRUCTION,
                    "barrier %d is in use for %d threads and for %d (0 is the whole block)", number,
                    barrier->expected, expected);
        return false;
    }
    barrier->expected = expected;
    barrier->arrived++;
    barrier->votes += (int)arguments[2];
    barrier->waiting[thread / WARP_SIZE] |= lane_bit(thread);
    release_if_full(barrier);
    return false;
}

/* __syncthreads() does not wait for threads that have returned. */
void barrier_note_exit(void) {
    release_if_full(&block.barriers[0]);
}
