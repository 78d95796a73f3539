/* Runs blocks one after another, and a block's threads in a seeded order. One warp runs for as long
 * as it can, so warps drift as far apart as the kernel's barriers allow. */
#include "kernel/block.h"

#include "base/integer.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>

enum {
    GUARD_BYTES = 68 << 10, /* so that the stride is an odd number of pages, for the TLB */
    STACK_STRIDE = BRIM_SIM_STACK_BYTES + GUARD_BYTES,
    STACK_STAGGER = 9 * 64, /* keeps the stacks' tops out of each other's cache sets */
    STACK_STAGGERS = 64,
    QUANTUM_BITS = 16,
};

/* A block that reads this often, with no write that others can see, is taken to spin for ever. */
static const int64_t IDLE_LIMIT = 1ll << 32;

block_state block;

/* A thread has a stack only from its first turn to its exit, since opening one takes a system call
 * and a page fault, and threads that never wait can all use the same. */
static struct {
    char *mapping;
    int opened, spare_count;
    uintptr_t spare[MAX_BLOCK_THREADS];
} stacks;

void block_fault(int thread, CUresult code, const char *format, ...) {
    char cause[MESSAGE_BYTES];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(cause, sizeof cause, format, arguments);
    va_end(arguments);
    const unsigned *outer = block.machine->block_index, *inner = block.threads[thread].index;
    device_fault(block.module->gpu, code,
                 "kernel %.200s, block (%u, %u, %u), thread (%u, %u, %u): %s", block.module->name,
                 outer[0], outer[1], outer[2], inner[0], inner[1], inner[2], cause);
}

static bool open_stack(void) {
    if (!stacks.mapping) {
        void *mapped = mmap(NULL, (size_t)MAX_BLOCK_THREADS * STACK_STRIDE + GUARD_BYTES, PROT_NONE,
                            MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
        if (mapped == MAP_FAILED)
            return false;
        stacks.mapping = mapped;
    }
    char *start = stacks.mapping + (size_t)stacks.opened * STACK_STRIDE + GUARD_BYTES;
    if (mprotect(start, BRIM_SIM_STACK_BYTES, PROT_READ | PROT_WRITE) != 0)
        return false;
    stacks.opened++;
    stacks.spare[stacks.spare_count++] = (uintptr_t)start;
    return true;
}

static bool give_stack(brim_sim_thread *thread) {
#ifdef __x86_64__
    const size_t return_address_bytes = sizeof(void *);
#else
    const size_t return_address_bytes = 0;
#endif
    if (stacks.spare_count == 0 && !open_stack()) {
        device_fault(block.module->gpu, CUDA_ERROR_LAUNCH_FAILED, "no host memory for stacks: %m");
        return false;
    }
    thread->stack_start = stacks.spare[--stacks.spare_count];
    size_t unused = (1 + thread->stack_start / STACK_STRIDE % STACK_STAGGERS) * STACK_STAGGER;
    thread->fiber = (brim_sim_fiber){
        (uintptr_t)block.module->kernel->start,
        thread->stack_start + BRIM_SIM_STACK_BYTES - unused - return_address_bytes, 0};
    return true;
}

static void take_stack_back(brim_sim_thread *thread) {
    if (thread->stack_start)
        stacks.spare[stacks.spare_count++] = thread->stack_start;
    thread->stack_start = 0;
}

static void start_threads(void) {
    for (int i = 0; i < block.thread_count; i++)
        block.threads[i].trap = BRIM_SIM_YIELD;
    for (int i = 0; i < block.warp_count; i++) {
        int left = block.thread_count - i * WARP_SIZE;
        block.warps[i] = (warp){.alive = left < WARP_SIZE ? lane_bit(left) - 1 : UINT32_MAX};
        block_wake(i, block.warps[i].alive);
    }
    block.alive = block.thread_count;
}

static int pick_bit(uint32_t bits, uint64_t random) {
    unsigned turn = random % 32;
    return (int)((__builtin_ctz(bits >> turn | bits << (32 - turn) % 32) + turn) % 32);
}

static void report_fault(int thread, const brim_sim_word *arguments) {
    char place[MESSAGE_BYTES / 2] = "";
    if (arguments[1])
        snprintf(place, sizeof place, " at %s:%d", (const char *)arguments[1], (int)arguments[2]);
    if (arguments[0] == BRIM_SIM_MISALIGNED)
        block_fault(thread, CUDA_ERROR_MISALIGNED_ADDRESS, "%#llx is not aligned to %d bytes%s",
                    arguments[3], (int)arguments[4], place);
    else if (arguments[0] == BRIM_SIM_ASSERTION)
        block_fault(thread, ERROR_ASSERT, "assert(%s) failed%s", (const char *)arguments[3], place);
    else
        block_fault(thread, CUDA_ERROR_LAUNCH_FAILED, "%s%s", (const char *)arguments[3], place);
}

/* Returns whether the thread can go on. */
static bool serve(int thread) {
    brim_sim_thread *self = &block.threads[thread];
    const brim_sim_word *arguments = self->arguments;
    warp *own = &block.warps[thread / WARP_SIZE];
    switch (self->trap) {
    case BRIM_SIM_EXIT:
        take_stack_back(self);
        own->alive &= ~lane_bit(thread);
        block.alive--;
        warp_note_exit(thread / WARP_SIZE);
        barrier_note_exit();
        return false;
    case BRIM_SIM_ACCESS:
        return access_check(thread, arguments[0], arguments[1], arguments[2]);
    case BRIM_SIM_YIELD:
        return true;
    case BRIM_SIM_FAULT:
        report_fault(thread, arguments);
        return false;
    case BRIM_SIM_PRINT:
        self->result = vprintf((const char *)arguments[0], *(va_list *)arguments[1]);
        fflush(stdout);
        return true;
    case BRIM_SIM_BARRIER:
        return barrier_arrive(thread);
    case BRIM_SIM_ACTIVE_MASK:
        own->asking_mask |= lane_bit(thread);
        return false;
    default:
        return self->trap >= BRIM_SIM_SHUFFLE ? warp_gather(thread) : async_serve(thread);
    }
}

/* Kept apart and plain, since the switch loses every register. */
__attribute__((no_sanitize("address", "thread"))) static void resume(brim_sim_thread *thread) {
    block.machine->thread = thread;
    brim_sim_switch(&block.machine->scheduler, &thread->fiber);
}

/* Runs a thread until it waits, yields or has used up the quantum. */
static void run_thread(int thread) {
    brim_sim_thread *self = &block.threads[thread];
    int warp_number = thread / WARP_SIZE;
    block.warps[warp_number].ready &= ~lane_bit(thread);
    if (!self->stack_start && !give_stack(self))
        return;
    /* A waiter looks again when it wakes: the phase may have passed it by. */
    if (self->trap == BRIM_SIM_PHASE_WAIT && !async_serve(thread))
        return;
    do {
        resume(self);
        if (!serve(thread))
            return;
    } while (block.machine->quantum >= 0 && self->trap != BRIM_SIM_YIELD);
    self->trap = BRIM_SIM_YIELD;
    block.machine->quantum = -1;
    block_wake(warp_number, lane_bit(thread));
}

/* Returns how many reads its turn stands for: a thread that yields is charged the whole quantum. */
static int64_t run_warp(int warp_number) {
    uint64_t random = random_next(&block.random);
    int quantum = (int)(random >> 32) & ((1 << random % QUANTUM_BITS) - 1);
    const warp *running = &block.warps[warp_number];
    block.machine->quantum = quantum;
    while (running->ready && block.machine->quantum >= 0 && !block_faulted())
        run_thread(warp_number * WARP_SIZE + pick_bit(running->ready, random_next(&block.random)));
    if (!running->ready)
        block.ready_warps &= ~(1u << warp_number);
    return block.machine->quantum < 0 ? quantum : 0;
}

static const char *describe_wait(const brim_sim_thread *thread) {
    switch (thread->trap) {
    case BRIM_SIM_BARRIER:
        return thread->arguments[1] ? "a numbered barrier" : "__syncthreads()";
    case BRIM_SIM_PHASE_WAIT:
        return "an mbarrier";
    default:
        return thread->trap >= BRIM_SIM_SHUFFLE ? "a warp collective" : "a loop";
    }
}

/* Names the first waiter, and the first that waits for something else. */
static void report_deadlock(const char *problem) {
    int first = -1;
    char other[MESSAGE_BYTES / 4] = "";
    for (int i = 0; i < block.thread_count && !*other; i++) {
        if (!(block.warps[i / WARP_SIZE].alive & lane_bit(i)))
            continue;
        if (first < 0)
            first = i;
        else if (block.threads[i].trap != block.threads[first].trap)
            snprintf(other, sizeof other, ", and thread number %d in %s", i,
                     describe_wait(&block.threads[i]));
    }
    block_fault(first, ERROR_LAUNCH_TIMEOUT, "deadlock: %s; this one of the %d left is in %s%s",
                problem, block.alive, describe_wait(&block.threads[first]), other);
}

static bool release_latecomers(void) {
    return warp_answer_masks() || async_land_awaited();
}

static void run_block(void) {
    enum { PATIENCE = 1 << 24 }; /* idle reads, before late work is done for a spinner's sake */
    access_spoil_shared();
    async_reset();
    wgmma_reset();
    start_threads();
    int64_t idle = 0, next_release = PATIENCE;
    while (block.alive > 0 && !block_faulted()) {
        if (!block.ready_warps) {
            if (!release_latecomers())
                report_deadlock("no thread can go on");
            continue;
        }
        block.machine->wrote = false;
        idle += run_warp(pick_bit(block.ready_warps, random_next(&block.random)));
        if (block.machine->wrote) {
            idle = 0;
            next_release = PATIENCE;
        } else if (idle > IDLE_LIMIT) {
            report_deadlock("threads spin and write nothing (blocks run one at a time here)");
        } else if (idle > next_release) {
            release_latecomers();
            next_release += PATIENCE;
        }
    }
}

static void split_index(uint64_t number, const unsigned extents[3], unsigned index[3]) {
    for (int axis = 0; axis < 3; axis++) {
        index[axis] = number % extents[axis];
        number /= extents[axis];
    }
}

/* Any step that shares no factor with the count visits every block once. */
static void run_blocks(void) {
    const unsigned *grid = block.shape.grid;
    uint64_t count = (uint64_t)grid[0] * grid[1] * grid[2];
    uint64_t number = random_next(&block.random) % count, step = random_next(&block.random) % count;
    while (greatest_common_divisor((int64_t)count, (int64_t)step) != 1)
        step++;
    for (uint64_t i = 0; i < count && !block_faulted(); i++) {
        number = (number + step) % count;
        split_index(number, grid, block.machine->block_index);
        run_block();
    }
}

void grid_run(const module *loaded, const launch_shape *shape, span parameters) {
    brim_sim_machine *machine = loaded->kernel->machine;
    memset(&block, 0, offsetof(block_state, threads));
    block.module = loaded;
    block.machine = machine;
    block.shape = *shape;
    block.parameters = parameters;
    block.thread_count = (int)(shape->block[0] * shape->block[1] * shape->block[2]);
    block.warp_count = (block.thread_count + WARP_SIZE - 1) / WARP_SIZE;
    block.random = random_next(&sim.random);
    for (int i = 0; i < block.thread_count; i++)
        split_index((uint64_t)i, shape->block, block.threads[i].index);
    memset(machine->windows, 0, sizeof machine->windows);
    memcpy(machine->block_extents, shape->block, sizeof shape->block);
    memcpy(machine->grid_extents, shape->grid, sizeof shape->grid);
    machine->parameters = (const char *)parameters.start;
    machine->shared_origin = (char *)loaded->origin;
    run_blocks();
    for (int i = 0; i < block.thread_count; i++)
        take_stack_back(&block.threads[i]); /* of those that a fault stopped */
    machine->thread = NULL;
    memory_close();
}
