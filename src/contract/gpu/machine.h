/* What a GPU can do in a second, for the strategies' predictions. */
#ifndef BRIM_CONTRACT_GPU_MACHINE_H
#define BRIM_CONTRACT_GPU_MACHINE_H

#include "contract/problem.h"
#include "device/device.h"

/* The least time that a kernel takes. */
#define GPU_LAUNCH_SECONDS 3e-6

/* The bytes that a large copy reads plus writes in a second. */
double gpu_copy_rate(const brim_device *device);

/* The real flops in a second of a large GEMM whose inputs have this type. */
double gpu_gemm_rate(const brim_device *device, brim_type type, bool allow_tf32);

/* Whether its f64 tensor cores keep up with its f32 units. */
bool gpu_has_fast_f64(const brim_device *device);

/* Whether it runs the warp-specialized kernels, whose producer warps hand their registers to the
 * consumers. Of the targets that Brim compiles for, only sm_90a has that instruction. */
bool gpu_runs_warp_specialized(const brim_device *device);

/* The type in which the inputs are multiplied: their own if they share one that is summed in
 * `compute`, and else `compute`. */
brim_type gpu_common_input_type(const problem *p);

/* The time to move a problem's bytes or to do its flops, whichever is longer. */
double gpu_least_seconds(const brim_device *device, const problem *p);

/* Whether a problem runs so briefly that a second search would cost more than it could gain. */
bool gpu_is_small(const problem *p);

/* The arithmetic intensity: multiply-adds for each element that is read or written. */
double gpu_products_per_element(const problem *p);

#endif
