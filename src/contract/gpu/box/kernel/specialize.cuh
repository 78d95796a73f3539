// BRIM_TUNING_SPECIALIZE compiles a kernel with one plan's argument as BOX_SPECIALIZED_WORDS, so
// that the compiler folds it. The arithmetic is the same, and so are the results.
#ifndef BRIM_CONTRACT_GPU_BOX_KERNEL_SPECIALIZE_CUH
#define BRIM_CONTRACT_GPU_BOX_KERNEL_SPECIALIZE_CUH

#include "contract/gpu/box/kernel/parameters.h"

#ifdef BOX_SPECIALIZED_WORDS

constexpr int UNROLL_IF_SPECIALIZED = 16;
#define SELDOM_USED inline

static __device__ constexpr unsigned long long specialized_words[] = {BOX_SPECIALIZED_WORDS};

__device__ inline const box_parameters &compiled_parameters() {
    return *(const box_parameters *)specialized_words;
}

// Indexing an array of the kernel's own copy at run time would move it all to local memory.
__device__ inline const box_digit &digit_at(const box_parameters &, int index) {
    return compiled_parameters().digits[index];
}

__device__ inline const box_grid_mode &grid_mode_at(const box_scheduler_parameters &, int index) {
    return compiled_parameters().scheduler.grid[index];
}

// The compiled argument, with this run's pointers and scalars.
__device__ inline box_parameters specialized(const box_parameters &given) {
    box_parameters p = compiled_parameters();
    const epilogue_parameters compiled = p.epilogue;
    p.epilogue = given.epilogue;
    p.epilogue.has_kernel_type = compiled.has_kernel_type;
    p.epilogue.conjugate_sum = compiled.conjugate_sum;
    p.main_loop.input[0].data = given.main_loop.input[0].data;
    p.main_loop.input[1].data = given.main_loop.input[1].data;
    return p;
}

#else

constexpr int UNROLL_IF_SPECIALIZED = 1;
#define SELDOM_USED __noinline__

__device__ inline const box_digit &digit_at(const box_parameters &p, int index) {
    return p.digits[index];
}

__device__ inline const box_grid_mode &grid_mode_at(const box_scheduler_parameters &p, int index) {
    return p.grid[index];
}

__device__ inline const box_parameters &specialized(const box_parameters &given) {
    return given;
}

#endif

#endif
