// A block's shared memory, and the values that its warps hold.
#ifndef BRIM_CONTRACT_GPU_DEVICE_BLOCK_CUH
#define BRIM_CONTRACT_GPU_DEVICE_BLOCK_CUH

#include "contract/gpu/device/element.cuh"
#include "contract/gpu/device/parameters.h"

extern __shared__ __align__(16) unsigned char block_shared[];

template <class T> __device__ inline T *shared_at(unsigned offset) {
    return (T *)(block_shared + offset);
}

// A value that a warp's lanes agree on, held in a register. The compiler would otherwise read a
// parameter again at each use, and treat a value from memory as if lanes could differ.
template <class T> __device__ inline T held(T value) {
    if constexpr (Element<T>::is_complex)
        return {held(value.real), held(value.imag)};
    else
        return __shfl_sync(~0u, value, 0);
}

template <class T> __device__ inline T *held_pointer(T *pointer) {
    pointer = (T *)held((unsigned long long)pointer);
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
