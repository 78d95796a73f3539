/* What a GPU can do in a second, for the strategies' predictions. */
#ifndef BRIM_CONTRACT_GPU_MACHINE_H
#define BRIM_CONTRACT_GPU_MACHINE_H

#include "contract/problem.h"
#include "device/device.h"

/* What a kernel takes however little it does. */
#define GPU_LAUNCH_SECONDS 3e-6

/* Bytes read plus written by a large copy. */
double gpu_copy_rate(const brim_device *device);

/* Real flops of a large GEMM whose inputs have this type. */
double gpu_gemm_rate(const brim_device *device, brim_type type, bool allow_tf32);

/* Whether its f64 tensor cores keep up with its f32 units. */
bool gpu_has_fast_f64(const brim_device *device);

/* Whether it runs the warp-specialized kernels, whose copying warps hand their registers to those
 * that multiply. Only sm_90a has that instruction among the targets that Brim compiles for. */
bool gpu_runs_warp_specialized(const brim_device *device);

/* The time to move its bytes or to do its flops, whichever is longer. */
double gpu_least_seconds(const brim_device *device, const problem *p);

/* Whether a problem is too quick to repay more than one search. */
bool gpu_is_small(const problem *p);

/* How often each element that is read or written is used, on average. */
double gpu_products_per_element(const problem *p);

#endif
