// The kernels that run before and after the 16-bit products of a split f32 product.
#include "contract/gpu/split_f32/kernel/finish.cuh"
#include "contract/gpu/split_f32/kernel/split.cuh"
