// A block's shared memory, warp-uniform values, and fast division.
#ifndef BRIM_CONTRACT_GPU_DEVICE_BLOCK_CUH
#define BRIM_CONTRACT_GPU_DEVICE_BLOCK_CUH

#include "contract/gpu/device/element.cuh"
#include "contract/gpu/device/parameters.h"

extern __shared__ __align__(16) unsigned char block_shared[];

template <class T> __device__ inline T *shared_at(unsigned offset) {
    return (T *)(block_shared + offset);
}

// Takes a value that is the same in all of a warp's lanes, and keeps it in a register. Otherwise
// the compiler reloads a parameter at each use, and assumes that a value from memory may diverge.
template <class T> __device__ inline T warp_uniform(T value) {
    if constexpr (Element<T>::is_complex)
        return {warp_uniform(value.real), warp_uniform(value.imag)};
    else
        return __shfl_sync(~0u, value, 0);
}

// The same for a pointer to global memory.
template <class T> __device__ inline T *warp_uniform_pointer(T *pointer) {
    pointer = (T *)warp_uniform((unsigned long long)pointer);
#ifndef BRIM_SIM
    __builtin_assume(__isGlobal(pointer));
#endif
    return pointer;
}

__device__ inline unsigned quotient(unsigned n, const fast_divisor &by) {
    return (__umulhi(n, by.multiplier) + n) >> by.shift;
}

// Returns the remainder, and leaves the quotient in `n`.
__device__ inline unsigned take_digit(unsigned &n, const fast_divisor &by) {
    const unsigned whole = n;
    n = quotient(n, by);
    return whole - n * by.value;
}

#endif
