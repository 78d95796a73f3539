/* What a GPU can do in a second, for the strategies' predictions. */
#ifndef BRIM_CONTRACT_GPU_MACHINE_H
#define BRIM_CONTRACT_GPU_MACHINE_H

#include "contract/problem.h"
#include "device/device.h"

/* The least time that a kernel takes. */
#define GPU_LAUNCH_SECONDS 3e-6

/* The bytes that a large copy reads plus writes in a second. */
double gpu_copy_rate(const brim_device *device);

/* The most real flops in a second. */
double gpu_peak_rate(const brim_device *device, gpu_unit unit);

/* The unit for a type's multiply-adds outside the tensor cores. */
gpu_unit gpu_plain_unit(brim_type type);

/* Whether cuBLAS takes inputs of a type, the unit in which it multiplies them, and the real flops
 * in a second of a large GEMM. */
bool gpu_gemm_takes(const brim_device *device, brim_type type);
gpu_unit gpu_gemm_unit(const brim_device *device, brim_type type, bool allow_tf32);
double gpu_gemm_rate(const brim_device *device, brim_type type, bool allow_tf32);

/* The flops a second of f32 as three 16-bit products, or 0 on a card that cannot split. */
double gpu_split_rate(const brim_device *device);

/* The most bytes that a solution's copies of its operands may take, within a limit. */
size_t gpu_temporary_limit(const brim_device *device, size_t scratch_limit);

/* Whether Brim's kernels can use this kind of tensor core. */
bool gpu_has_mma(const brim_device *device, gpu_unit unit);

/* Whether the f64 tensor cores are the quickest unit for a type of 32 bits or more. They are for
 * f32 and c64 too, where they keep up with the f32 units. */
bool gpu_multiplies_in_f64(const brim_device *device, brim_type type);

/* The cost models count an H100's cycles. This multiplies those that a unit is busy. */
double gpu_slowdown(const brim_device *device, gpu_unit unit);

/* Where Brim's kernels were never measured, they are trusted with only a part of a unit's peak, so
 * that cuBLAS gets whatever is bound by arithmetic. This is the peak over that part. */
double gpu_arithmetic_margin(const brim_device *device);

/* A model's time for one of Brim's kernels, raised to what its flops need with that margin. */
double gpu_bound_seconds(const brim_device *device, gpu_unit unit, double flops, double modelled);

/* Like gpu_bound_seconds(), for the kernels that use wgmma, which can reach the unit's peak. */
double gpu_bound_wgmma_seconds(const brim_device *device, gpu_unit unit, double flops,
                               double modelled);

/* How many times as many cycles a wgmma takes on this card as on an H100. */
double gpu_wgmma_slowdown(const brim_device *device);

/* Whether it runs the warp-specialized kernels, whose producer warps hand their registers to the
 * consumers. Of the targets that Brim compiles for, only sm_90a has that instruction. */
bool gpu_runs_warp_specialized(const brim_device *device);

/* The type in which the inputs are multiplied: their own if they share one that is summed in
 * `compute`, and else `compute`. */
brim_type gpu_common_input_type(const problem *p);

/* Whether a problem has two inputs, and operands of one type that are aligned to its size, with
 * offsets that fit an int and with C laid out as D. It has under 2^30 terms and elements of D. */
bool gpu_is_uniform_product(const problem *p);

/* The time to move a problem's bytes or to do its flops, whichever is longer. */
double gpu_least_seconds(const brim_device *device, const problem *p);

/* Whether a problem runs so briefly that a second search would cost more than it could gain. */
bool gpu_is_small(const problem *p);

/* Whether L2 may evict D's lines before any others, since D is too large to stay there anyway. */
bool gpu_may_evict_output(const brim_device *device, const problem *p);

/* Whether L2 should evict D's lines first. That makes a product up to a fifth faster if D is most
 * of its traffic, and can slow other products. */
bool gpu_should_evict_output(const brim_device *device, const problem *p);

/* The arithmetic intensity: multiply-adds for each element that is read or written. */
double gpu_products_per_element(const problem *p);

#endif
