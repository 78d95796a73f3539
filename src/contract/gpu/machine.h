/* What a GPU can do in a second, for the strategies' predictions. */
#ifndef BRIM_CONTRACT_GPU_MACHINE_H
#define BRIM_CONTRACT_GPU_MACHINE_H

#include "device/device.h"

#include <brim/tensor.h>

/* What a kernel takes however little it does. */
#define GPU_LAUNCH_SECONDS 3e-6

/* Bytes read plus written by a large copy. */
double gpu_copy_rate(const brim_device *device);

/* Real flops of a large GEMM whose inputs have this type. */
double gpu_gemm_rate(const brim_device *device, brim_type type, bool allow_tf32);

/* Whether its f64 tensor cores keep up with its f32 units. */
bool gpu_has_fast_f64(const brim_device *device);

#endif
