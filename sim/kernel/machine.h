/* What the simulator and a compiled kernel share; it is both C and C++, and includes nothing.
 * Each GPU thread runs on a stack of its own, and traps to the scheduler for every service. So the
 * simulator's code, and any sanitizer in it, only ever sees the host thread's stack. */
#ifndef BRIM_SIM_KERNEL_MACHINE_H
#define BRIM_SIM_KERNEL_MACHINE_H

typedef unsigned long long brim_sim_word;

/* With the meaning of each argument. */
typedef enum brim_sim_trap {
    BRIM_SIM_EXIT,
    BRIM_SIM_ACCESS,       /* address, bytes, whether it writes */
    BRIM_SIM_YIELD,        /* none */
    BRIM_SIM_FAULT,        /* brim_sim_fault, file, line, a value or text, a second value */
    BRIM_SIM_PRINT,        /* format, va_list */
    BRIM_SIM_BARRIER,      /* number, threads or 0 for all, predicate */
    BRIM_SIM_ACTIVE_MASK,  /* 0, line */
    BRIM_SIM_COPY,         /* shared address, source, bytes, how many to read */
    BRIM_SIM_COPY_COMMIT,  /* none */
    BRIM_SIM_COPY_WAIT,    /* groups that may be left */
    BRIM_SIM_COPY_ARRIVE,  /* mbarrier */
    BRIM_SIM_COPY_TENSOR,  /* shared address, tensor map, its 3 coordinates, mbarrier */
    BRIM_SIM_COPY_BULK,    /* shared address, source, bytes, mbarrier */
    BRIM_SIM_PHASE_INIT,   /* mbarrier, count */
    BRIM_SIM_PHASE_ARRIVE, /* mbarrier, bytes to expect */
    BRIM_SIM_PHASE_WAIT,   /* mbarrier, parity */
    /* A warp's collectives. The first argument is the mask. */
    BRIM_SIM_SHUFFLE,  /* value, source lane */
    BRIM_SIM_BALLOT,   /* predicate */
    BRIM_SIM_MATCH,    /* value */
    BRIM_SIM_REDUCE,   /* value, brim_sim_reduction */
    BRIM_SIM_MMA_F64,  /* d, a, b */
    BRIM_SIM_MMA_F16,  /* d, a, b */
    BRIM_SIM_MMA_BF16, /* d, a, b */
    BRIM_SIM_WGMMA_BEGIN,
    BRIM_SIM_WGMMA, /* d, brim_sim_product */
    BRIM_SIM_WGMMA_COMMIT,
    BRIM_SIM_WGMMA_FINISH,
} brim_sim_trap;

/* One wgmma instruction. */
typedef struct brim_sim_product {
    brim_sim_word descriptors[2];
    int transposed[2];
    int type; /* a brim_type */
    int columns, adds;
    const unsigned *registers; /* the lane's four words of A, in place of the first descriptor */
} brim_sim_product;

typedef enum brim_sim_fault {
    BRIM_SIM_MISALIGNED, /* address, alignment */
    BRIM_SIM_ASSERTION,  /* text */
    BRIM_SIM_STOPPED,    /* text */
} brim_sim_fault;

typedef enum brim_sim_reduction {
    BRIM_SIM_ADD,
    BRIM_SIM_MIN,
    BRIM_SIM_MAX,
    BRIM_SIM_AND,
    BRIM_SIM_OR,
    BRIM_SIM_XOR
} brim_sim_reduction;

enum {
    BRIM_SIM_WINDOWS = 1024,
    BRIM_SIM_PAGE_SHIFT = 12,
    BRIM_SIM_STACK_BYTES = 640 << 10, /* CUDA allows a thread 512 KiB of local memory */
    BRIM_SIM_MAX_SHARED_BYTES = 227 << 10,
    BRIM_SIM_SHARED_GAP = 4096, /* unusable bytes behind each shared variable */
};

typedef struct brim_sim_fiber {
    brim_sim_word resume, stack, frame;
} brim_sim_fiber;

typedef struct brim_sim_thread {
    brim_sim_fiber fiber;
    brim_sim_word stack_start;
    brim_sim_word arguments[5], result;
    brim_sim_trap trap;
    unsigned index[3];
} brim_sim_thread;

/* Addresses that are known to be allowed. */
typedef struct brim_sim_window {
    brim_sim_word start, bytes;
} brim_sim_window;

typedef struct brim_sim_machine {
    brim_sim_fiber scheduler;
    brim_sim_thread *thread; /* null outside a launch */
    int quantum;             /* accesses left until the thread must yield */
    int wrote;               /* to memory that other threads can see */
    const char *parameters;
    char *shared_origin; /* what shared addresses count from */
    unsigned block_index[3], block_extents[3], grid_extents[3];
    brim_sim_window windows[2][BRIM_SIM_WINDOWS]; /* for reads, and for writes */
} brim_sim_machine;

/* The one symbol that a module exports. */
typedef struct brim_sim_kernel {
    brim_sim_machine *machine;
    void (*start)(void);
    int parameter_count;
    const unsigned *sizes, *alignments;
} brim_sim_kernel;

static inline __attribute__((always_inline)) unsigned brim_sim_window_slot(brim_sim_word address) {
    brim_sim_word page = address >> BRIM_SIM_PAGE_SHIFT;
    return (unsigned)(page ^ page / BRIM_SIM_WINDOWS) % BRIM_SIM_WINDOWS;
}

/* Declares every register lost, so the compiler saves only those in use. It is inline because a
 * call that never returns would upset the processor's prediction of returns. */
static inline __attribute__((always_inline)) void brim_sim_switch(brim_sim_fiber *from,
                                                                  brim_sim_fiber *to) {
#if defined(__x86_64__)
    __asm__ volatile("leaq 1f(%%rip), %%rax\n"
                     "movq %%rax, (%0)\n"
                     "movq %%rsp, 8(%0)\n"
                     "movq %%rbp, 16(%0)\n"
                     "movq 8(%1), %%rsp\n"
                     "movq 16(%1), %%rbp\n"
                     "jmpq *(%1)\n"
                     "1:"
                     : "+D"(from), "+S"(to)
                     :
                     : "rax", "rbx", "rcx", "rdx", "r8", "r9", "r10", "r11", "r12", "r13", "r14",
                       "r15", "xmm0", "xmm1", "xmm2", "xmm3", "xmm4", "xmm5", "xmm6", "xmm7",
                       "xmm8", "xmm9", "xmm10", "xmm11", "xmm12", "xmm13", "xmm14", "xmm15", "cc",
                       "memory");
#elif defined(__aarch64__)
    register brim_sim_fiber *saved __asm__("x0") = from;
    register brim_sim_fiber *loaded __asm__("x1") = to;
    __asm__ volatile("adr x16, 1f\n"
                     "mov x17, sp\n"
                     "stp x16, x17, [x0]\n"
                     "str x29, [x0, 16]\n"
                     "ldp x16, x17, [x1]\n"
                     "ldr x29, [x1, 16]\n"
                     "mov sp, x17\n"
                     "br x16\n"
                     "1: hint 36" /* bti j */
                     : "+r"(saved), "+r"(loaded)
                     :
                     : "x2", "x3", "x4", "x5", "x6", "x7", "x8", "x9", "x10", "x11", "x12", "x13",
                       "x14", "x15", "x16", "x17", "x18", "x19", "x20", "x21", "x22", "x23", "x24",
                       "x25", "x26", "x27", "x28", "x30", "v0", "v1", "v2", "v3", "v4", "v5", "v6",
                       "v7", "v8", "v9", "v10", "v11", "v12", "v13", "v14", "v15", "v16", "v17",
                       "v18", "v19", "v20", "v21", "v22", "v23", "v24", "v25", "v26", "v27", "v28",
                       "v29", "v30", "v31", "cc", "memory");
#else
#error "the simulator runs on x86-64 and AArch64"
#endif
}

#endif
