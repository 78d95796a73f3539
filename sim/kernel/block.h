/* The one block that is running, and the services that its threads trap to. */
#ifndef BRIM_SIM_KERNEL_BLOCK_H
#define BRIM_SIM_KERNEL_BLOCK_H

#include "driver/device.h"
#include "kernel/module.h"

enum { WARP_SIZE = 32, MAX_WARPS = MAX_BLOCK_THREADS / WARP_SIZE, NAMED_BARRIERS = 16 };

/* For work on the threads' stacks and on shared memory, which a sanitizer would only slow. */
#define NOT_SANITIZED __attribute__((no_sanitize("address", "thread", "undefined")))

typedef struct launch_shape {
    unsigned grid[3], block[3], shared_bytes;
} launch_shape;

/* A bit for each lane. */
typedef uint32_t lanes;

typedef struct warp {
    lanes ready, alive;
    lanes gathering;   /* waiting in a collective */
    lanes asking_mask; /* waiting in __activemask() */
} warp;

typedef struct named_barrier {
    int arrived, votes;
    int expected; /* 0 for all threads that are alive */
    lanes waiting[MAX_WARPS];
} named_barrier;

typedef struct block_state {
    const module *module;
    brim_sim_machine *machine;
    launch_shape shape;
    span parameters;
    int thread_count, warp_count, alive;
    uint32_t ready_warps;
    uint64_t random;
    warp warps[MAX_WARPS];
    named_barrier barriers[NAMED_BARRIERS];
    brim_sim_thread threads[MAX_BLOCK_THREADS];
} block_state;

extern block_state block;

/* Runs a launch to its end, or until the device faults. */
void grid_run(const module *loaded, const launch_shape *shape, span parameters);

/* Faults the device, naming the kernel and the thread. */
void block_fault(int thread, CUresult code, const char *format, ...)
    __attribute__((format(printf, 3, 4)));

static inline bool block_faulted(void) {
    return block.module->gpu->fault != CUDA_SUCCESS;
}

static inline void block_wake(int warp_number, lanes woken) {
    block.warps[warp_number].ready |= woken;
    block.ready_warps |= (uint32_t)(woken != 0) << warp_number;
}

static inline lanes lane_bit(int thread) {
    return 1u << (unsigned)thread % WARP_SIZE;
}

// NOLINTBEGIN(bugprone-macro-parentheses): a declarator takes none
#define FOR_EACH_LANE(lane, set)                                                                   \
    for (lanes lanes_left = (set), lane = 0;                                                       \
         lanes_left && ((lane) = __builtin_ctz(lanes_left), true); lanes_left &= lanes_left - 1)
// NOLINTEND(bugprone-macro-parentheses)

/* A service returns whether the thread goes on. If not, it waits for block_wake(). */

/* access.c. Each is false, or NULL, after a fault. */
bool access_check(int thread, uintptr_t address, size_t bytes, bool writes);
bool access_check_aligned(int thread, uintptr_t address, size_t bytes, const char *what);
void *access_shared(int thread, brim_sim_word address, size_t bytes, const char *what);
void access_spoil_shared(void);

/* barrier.c */
bool barrier_arrive(int thread);
void barrier_note_exit(void);

/* warp.c */
bool warp_gather(int thread);
void warp_note_exit(int warp_number);
bool warp_answer_masks(void);

/* hopper/wgmma.c: serves a warp whose lanes have all come to the same wgmma instruction. */
void wgmma_serve(int warp_number);
void wgmma_reset(void);

/* async.c */
bool async_serve(int thread);
void async_reset(void);
/* Lands the copies that some mbarrier's waiter needs. False if there are none. */
bool async_land_awaited(void);

#endif
