// A kernel that is compiled for one plan has that plan's argument as BOX_FIXED_WORDS, so that the
// compiler folds it. The arithmetic is the same, and so are the results.
#ifndef BRIM_CONTRACT_GPU_BOX_KERNEL_SPECIALIZE_CUH
#define BRIM_CONTRACT_GPU_BOX_KERNEL_SPECIALIZE_CUH

#include "contract/gpu/box/kernel/parameters.h"

#ifdef BOX_FIXED_WORDS

constexpr int UNROLL_IF_FIXED = 16;
#define SELDOM_USED inline

static __device__ constexpr unsigned long long fixed_words[] = {BOX_FIXED_WORDS};

// For the arrays that are indexed at run time, which would move the whole copy to local memory.
__device__ inline const box_parameters &arrays_of(const box_parameters &) {
    return *(const box_parameters *)fixed_words;
}

__device__ inline box_parameters with_fixed_values(const box_parameters &given) {
    box_parameters p = arrays_of(given);
    const epilogue_parameters planned = p.output;
    p.output = given.output;
    p.output.native = planned.native;
    p.output.conjugate_b = planned.conjugate_b;
    p.output.conjugate_sum = planned.conjugate_sum;
    p.input[0].data = given.input[0].data;
    p.input[1].data = given.input[1].data;
    return p;
}

#else

constexpr int UNROLL_IF_FIXED = 1;
#define SELDOM_USED __noinline__

__device__ inline const box_parameters &arrays_of(const box_parameters &p) {
    return p;
}

__device__ inline const box_parameters &with_fixed_values(const box_parameters &given) {
    return given;
}

#endif

#endif
