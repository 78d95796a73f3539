/* Asynchronous copies and mbarriers. A copy spoils its target at once and lands as late as the
 * waits allow, so both reading too early and overwriting too early give garbage. */
#include "kernel/block.h"
#include "kernel/hopper/tensor_map.h"

#include <stdlib.h>
#include <string.h>

enum { MAX_ARRIVALS = (1 << 20) - 1, MAX_EXPECTED_BYTES = (1 << 20) - 1, BARRIER_MARK = 0x25 };

typedef enum step_kind { STEP_COPY, STEP_COMMIT, STEP_ARRIVE, STEP_TENSOR, STEP_BULK } step_kind;

typedef struct step {
    void *to; /* or the mbarrier */
    step_kind kind;
    union {
        struct {
            const void *from;
            unsigned short bytes, read_bytes; /* the rest become zeros */
        };
        tensor_copy tensor;
        struct {
            void *to;
            const void *from;
            unsigned bytes;
        } bulk;
    };
} step;

/* What a thread has started and not finished, oldest first. */
typedef struct backlog {
    step *steps;
    size_t first, end, capacity;
    int groups, arrivals; /* the second counts tensor and bulk copies too */
} backlog;

/* As it lies in shared memory. `awaited` counts the bytes of tensor copies, in units of 16. */
typedef struct mbarrier {
    uint64_t expected : 20, mark : 6, pending : 20, parity : 1, awaited : 17;
} mbarrier;

static backlog backlogs[MAX_BLOCK_THREADS];
static lanes phase_waiters[MAX_WARPS];

void async_reset(void) {
    static int used_threads;
    for (int i = 0; i < used_threads; i++)
        backlogs[i] = (backlog){.steps = backlogs[i].steps, .capacity = backlogs[i].capacity};
    used_threads = block.thread_count;
    memset(phase_waiters, 0, sizeof phase_waiters);
}

static bool push(int thread, step next) {
    backlog *log = &backlogs[thread];
    if (log->end == log->capacity && log->first > log->capacity / 2) {
        log->end -= log->first;
        memmove(log->steps, log->steps + log->first, log->end * sizeof next);
        log->first = 0;
    } else if (log->end == log->capacity) {
        step *steps = reallocarray(log->steps, 2 * log->capacity + 16, sizeof next);
        if (!steps) {
            block_fault(thread, CUDA_ERROR_LAUNCH_FAILED, "the host is out of memory");
            return false;
        }
        log->steps = steps;
        log->capacity = 2 * log->capacity + 16;
    }
    log->steps[log->end++] = next;
    log->groups += next.kind == STEP_COMMIT;
    log->arrivals += next.kind >= STEP_ARRIVE;
    return true;
}

static bool check_initialized(int thread, const mbarrier *barrier) {
    if (barrier->mark != BARRIER_MARK)
        block_fault(thread, ERROR_ILLEGAL_INSTRUCTION,
                    "an mbarrier was used before it was initialized, or was overwritten");
    return !block_faulted();
}

static mbarrier *awaited_by(int thread) {
    return (mbarrier *)(block.module->origin + block.threads[thread].arguments[0]);
}

/* Counts arrivals, and bytes that are expected or, if negative, delivered. */
static bool arrive(int thread, mbarrier *barrier, unsigned arrivals, int64_t bytes) {
    if (bytes % 16 != 0 || bytes > MAX_EXPECTED_BYTES)
        block_fault(thread, ERROR_ILLEGAL_INSTRUCTION, "no tensor copies can deliver %lld bytes",
                    (long long)bytes);
    if (!check_initialized(thread, barrier))
        return false;
    barrier->pending -= arrivals;
    barrier->awaited += (uint64_t)(bytes / 16);
    if (barrier->pending != 0 || barrier->awaited != 0)
        return true;
    barrier->pending = barrier->expected;
    barrier->parity ^= 1;
    for (int i = 0; i < block.warp_count; i++)
        FOR_EACH_LANE (lane, phase_waiters[i])
            if (awaited_by(i * WARP_SIZE + (int)lane) == barrier) {
                phase_waiters[i] &= ~(1u << lane);
                block_wake(i, 1u << lane);
            }
    return true;
}

/* Plain loops, since a sanitizer's memcpy would be most of the cost. */
__attribute__((no_sanitize("address", "thread"))) static void
move_halves(void *to, unsigned bytes, const void *from, unsigned read_bytes, uint16_t otherwise) {
    for (unsigned i = 0; i < bytes / sizeof otherwise; i++)
        ((volatile uint16_t *)to)[i] =
            i < read_bytes / sizeof otherwise ? ((const uint16_t *)from)[i] : otherwise;
}

static void land_bulk(int thread, const step *copy) {
    move_halves(copy->bulk.to, copy->bulk.bytes, copy->bulk.from, copy->bulk.bytes, 0);
    arrive(thread, copy->to, 0, -(int64_t)copy->bulk.bytes);
}

static void finish_oldest(int thread) {
    backlog *log = &backlogs[thread];
    const step *oldest = &log->steps[log->first++];
    log->groups -= oldest->kind == STEP_COMMIT;
    log->arrivals -= oldest->kind >= STEP_ARRIVE;
    if (oldest->kind == STEP_COPY)
        move_halves(oldest->to, oldest->bytes, oldest->from, oldest->read_bytes, 0);
    else if (oldest->kind == STEP_ARRIVE)
        arrive(thread, oldest->to, 1, 0);
    else if (oldest->kind == STEP_BULK)
        land_bulk(thread, oldest);
    else if (oldest->kind == STEP_TENSOR && tensor_copy_land(thread, &oldest->tensor))
        arrive(thread, oldest->to, 0, -(int64_t)tensor_copy_bytes(&oldest->tensor));
}

/* Finishes each thread's steps up to its first arrival at the barrier. */
static bool land_for(const mbarrier *barrier) {
    bool landed = false;
    for (int thread = 0; thread < block.thread_count; thread++) {
        backlog *log = &backlogs[thread];
        size_t at = log->arrivals ? log->first : log->end;
        while (at < log->end && (log->steps[at].kind < STEP_ARRIVE || log->steps[at].to != barrier))
            at++;
        landed |= at < log->end;
        while (at < log->end && log->first <= at)
            finish_oldest(thread);
    }
    return landed;
}

bool async_land_awaited(void) {
    const mbarrier *tried = NULL;
    for (int i = 0; i < block.warp_count; i++)
        FOR_EACH_LANE (lane, phase_waiters[i]) {
            const mbarrier *barrier = awaited_by(i * WARP_SIZE + (int)lane);
            if (barrier != tried && land_for(barrier))
                return true;
            tried = barrier;
        }
    return false;
}

static bool start_copy(int thread, const brim_sim_word *arguments) {
    unsigned bytes = (unsigned)arguments[2];
    uintptr_t from = arguments[1];
    unsigned read_bytes = (unsigned)arguments[3];
    if (read_bytes > bytes) {
        block_fault(thread, ERROR_ILLEGAL_INSTRUCTION,
                    "an asynchronous copy of %u bytes cannot read %d", bytes, (int)read_bytes);
        return false;
    }
    void *to = access_shared(thread, arguments[0], bytes, "an asynchronous copy's target");
    /* PTX asks for an aligned source, and makes no exception for one that is not read. */
    if (!to || !access_check_aligned(thread, from, bytes, "an asynchronous copy's source") ||
        (read_bytes && !access_check(thread, from, read_bytes, false)))
        return false;
    move_halves(to, bytes, NULL, 0, UINT16_MAX);
    block.machine->wrote = true;
    return push(thread,
                (step){to, STEP_COPY, .from = (const void *)from, .bytes = (unsigned short)bytes,
                       .read_bytes = (unsigned short)read_bytes});
}

static bool start_tensor_copy(int thread, const brim_sim_word *arguments) {
    step next = {.to = access_shared(thread, arguments[3], sizeof(mbarrier), "an mbarrier"),
                 .kind = STEP_TENSOR};
    return next.to && check_initialized(thread, next.to) &&
           tensor_copy_start(thread, arguments[0], arguments[1], (const int *)arguments[2],
                             &next.tensor) &&
           push(thread, next);
}

static bool start_bulk_copy(int thread, const brim_sim_word *arguments) {
    const unsigned bytes = (unsigned)arguments[2];
    step next = {access_shared(thread, arguments[3], sizeof(mbarrier), "an mbarrier"), STEP_BULK,
                 .bulk = {.from = (const void *)arguments[1], .bytes = bytes}};
    if (!next.to || !check_initialized(thread, next.to) ||
        !access_check_aligned(thread, bytes, 16, "a bulk copy's length") ||
        !access_check_aligned(thread, arguments[1], 16, "a bulk copy's source") ||
        !access_check(thread, arguments[1], bytes, false))
        return false;
    for (unsigned at = 0; at < bytes; at += 16)
        if (!access_shared(thread, arguments[0] + at, 16, "a bulk copy's target"))
            return false;
    next.bulk.to = (char *)block.module->origin + arguments[0];
    move_halves(next.bulk.to, bytes, NULL, 0, UINT16_MAX);
    block.machine->wrote = true;
    return push(thread, next);
}

static bool serve_mbarrier(int thread, brim_sim_trap kind, const brim_sim_word *arguments) {
    mbarrier *barrier = access_shared(thread, arguments[0], sizeof *barrier, "an mbarrier");
    if (!barrier)
        return false;
    if (kind == BRIM_SIM_PHASE_INIT) {
        if (arguments[1] < 1 || arguments[1] > MAX_ARRIVALS)
            block_fault(thread, ERROR_ILLEGAL_INSTRUCTION, "an mbarrier cannot count %d arrivals",
                        (int)arguments[1]);
        *barrier =
            (mbarrier){.expected = arguments[1], .pending = arguments[1], .mark = BARRIER_MARK};
    }
    if (!check_initialized(thread, barrier))
        return false;
    if (kind == BRIM_SIM_PHASE_ARRIVE)
        return arrive(thread, barrier, 1, (int64_t)arguments[1]);
    if (kind == BRIM_SIM_COPY_ARRIVE)
        return push(thread, (step){.to = barrier, .kind = STEP_ARRIVE});
    if (kind == BRIM_SIM_PHASE_INIT || barrier->parity != arguments[1])
        return true;
    phase_waiters[thread / WARP_SIZE] |= lane_bit(thread);
    return false;
}

bool async_serve(int thread) {
    const brim_sim_thread *self = &block.threads[thread];
    switch (self->trap) {
    case BRIM_SIM_COPY:
        return start_copy(thread, self->arguments);
    case BRIM_SIM_COPY_TENSOR:
        return start_tensor_copy(thread, self->arguments);
    case BRIM_SIM_COPY_BULK:
        return start_bulk_copy(thread, self->arguments);
    case BRIM_SIM_COPY_COMMIT:
        return push(thread, (step){.kind = STEP_COMMIT});
    case BRIM_SIM_COPY_WAIT:
        while ((brim_sim_word)backlogs[thread].groups > self->arguments[0])
            finish_oldest(thread);
        return !block_faulted();
    default:
        return serve_mbarrier(thread, self->trap, self->arguments);
    }
}
