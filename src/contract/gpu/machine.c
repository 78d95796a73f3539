#include "contract/gpu/machine.h"

#include "base/integer.h"
#include "tensor/type.h"

#include <limits.h>
#include <math.h>

/* The multiply-adds that Brim's kernels can get from an H100's SM in a cycle. */
static const double FITTED_RATES[GPU_UNIT_COUNT] = {[GPU_UNIT_F32] = 128,
                                                    [GPU_UNIT_F64] = 64,
                                                    [GPU_UNIT_TENSOR_F64] = 128,
                                                    [GPU_UNIT_TENSOR_TF32] = 937.5 * 0.65,
                                                    [GPU_UNIT_TENSOR_16_BIT] = 1875 * 0.65};

/* The share of each unit's peak that a large GEMM reaches in cuBLAS, as measured on an H100. */
static const double GEMM_SHARES[GPU_UNIT_COUNT] = {[GPU_UNIT_F32] = 0.78,
                                                   [GPU_UNIT_F64] = 0.88,
                                                   [GPU_UNIT_TENSOR_F64] = 0.88,
                                                   [GPU_UNIT_TENSOR_TF32] = 0.8,
                                                   [GPU_UNIT_TENSOR_16_BIT] = 0.8};

double gpu_copy_rate(const brim_device *device) {
    return 0.9 * device->properties.memory_bytes_per_second;
}

bool gpu_runs_warp_specialized(const brim_device *device) {
    return device->properties.architecture == 90;
}

bool gpu_has_mma(const brim_device *device, gpu_unit unit) {
    return device->properties.architecture >= 80 && device->properties.rates[unit] > 0;
}

bool gpu_multiplies_in_f64(const brim_device *device, brim_type type) {
    const double *rates = device->properties.rates;
    return gpu_has_mma(device, GPU_UNIT_TENSOR_F64) &&
           (type_is_double(type) || rates[GPU_UNIT_TENSOR_F64] >= rates[GPU_UNIT_F32]);
}

gpu_unit gpu_plain_unit(brim_type type) {
    return type_is_double(type) ? GPU_UNIT_F64 : GPU_UNIT_F32;
}

/* A card with no such tensor cores runs their instructions on its plain units. */
static double rate_of(const device_properties *gpu, gpu_unit unit) {
    return gpu->rates[unit] > 0          ? gpu->rates[unit]
           : unit == GPU_UNIT_TENSOR_F64 ? gpu->rates[GPU_UNIT_F64]
                                         : gpu->rates[GPU_UNIT_F32];
}

static double own_rate(const device_properties *gpu, gpu_unit unit) {
    return rate_of(gpu, unit) * (unit >= GPU_UNIT_TENSOR_TF32 ? gpu->mma_share : 1);
}

static double flops_at(const device_properties *gpu, double rate) {
    return 2 * rate * gpu->processors * gpu->clock_hz;
}

double gpu_peak_rate(const brim_device *device, gpu_unit unit) {
    return flops_at(&device->properties, rate_of(&device->properties, unit));
}

double gpu_slowdown(const brim_device *device, gpu_unit unit) {
    return FITTED_RATES[unit] / own_rate(&device->properties, unit);
}

double gpu_arithmetic_margin(const brim_device *device) {
    return device->properties.is_measured ? 1 : 2;
}

double gpu_bound_seconds(const brim_device *device, gpu_unit unit, double flops, double modelled) {
    const device_properties *gpu = &device->properties;
    return fmax(modelled, GPU_LAUNCH_SECONDS + gpu_arithmetic_margin(device) * flops /
                                                   flops_at(gpu, own_rate(gpu, unit)));
}

double gpu_bound_wgmma_seconds(const brim_device *device, gpu_unit unit, double flops,
                               double modelled) {
    return fmax(modelled, GPU_LAUNCH_SECONDS +
                              gpu_arithmetic_margin(device) * flops / gpu_peak_rate(device, unit));
}

double gpu_wgmma_slowdown(const brim_device *device) {
    return 1875 / device->properties.rates[GPU_UNIT_TENSOR_16_BIT];
}

gpu_unit gpu_gemm_unit(const brim_device *device, brim_type type, bool allow_tf32) {
    gpu_unit tensor = type_is_double(type)   ? GPU_UNIT_TENSOR_F64
                      : type_is_16_bit(type) ? GPU_UNIT_TENSOR_16_BIT
                      : allow_tf32           ? GPU_UNIT_TENSOR_TF32
                                             : GPU_UNIT_F32;
    bool has_it = device->properties.rates[tensor] > 0 && gpu_gemm_takes(device, type);
    return has_it ? tensor : gpu_plain_unit(type);
}

double gpu_gemm_rate(const brim_device *device, brim_type type, bool allow_tf32) {
    gpu_unit unit = gpu_gemm_unit(device, type, allow_tf32);
    return GEMM_SHARES[unit] * gpu_peak_rate(device, unit);
}

double gpu_split_rate(const brim_device *device) {
    return gpu_runs_warp_specialized(device) ? gpu_gemm_rate(device, BRIM_F16, false) / 3 : 0;
}

size_t gpu_temporary_limit(const brim_device *device, size_t scratch_limit) {
    return min_size(device->properties.memory / 4, scratch_limit);
}

bool gpu_gemm_takes(const brim_device *device, brim_type type) {
    return type != BRIM_BF16 || device->properties.architecture >= 80;
}

brim_type gpu_common_input_type(const problem *p) {
    brim_type first = p->type[OPERAND_A];
    bool alike = p->input_count < 2 || p->type[OPERAND_B] == first;
    return alike && problem_compute_type(first, first) == p->compute ? first : p->compute;
}

bool gpu_is_uniform_product(const problem *p) {
    brim_type type = p->type[OPERAND_D];
    if (p->input_count != 2 || gpu_common_input_type(p) != type ||
        !problem_is_like_output(p, OPERAND_C))
        return false;
    for (int operand = 0; operand < OPERAND_COUNT; operand++) {
        footprint reach;
        problem_footprint(p, operand, &reach);
        if (p->type[operand] != type || p->alignment[operand] < type_size(type) ||
            (reach.high - reach.low) / type_size(type) > INT_MAX)
            return false;
    }
    return problem_extent(p, MODE_K) < INT_MAX / 2 && problem_elements(p, OPERAND_D) < INT_MAX / 2;
}

double gpu_least_seconds(const brim_device *device, const problem *p) {
    /* The best shapes run so much faster than most large ones. */
    const double best_shape = 1.07;
    double rate = best_shape * gpu_gemm_rate(device, gpu_common_input_type(p), p->allow_tf32);
    if (p->allow_split && !type_is_double(p->compute))
        rate = fmax(rate, gpu_split_rate(device));
    return fmax(problem_bytes(p) / gpu_copy_rate(device), problem_flops(p) / rate);
}

bool gpu_is_small(const problem *p) {
    return problem_flops(p) < 1e9 && problem_bytes(p) < 16e6;
}

static double output_bytes(const problem *p) {
    return (double)problem_elements(p, OPERAND_D) * type_size(p->type[OPERAND_D]);
}

bool gpu_may_evict_output(const brim_device *device, const problem *p) {
    return output_bytes(p) > device->properties.l2_bytes;
}

bool gpu_should_evict_output(const brim_device *device, const problem *p) {
    return output_bytes(p) > 0.7 * problem_bytes(p) && gpu_may_evict_output(device, p);
}

double gpu_products_per_element(const problem *p) {
    double elements = (double)problem_elements(p, OPERAND_D);
    for (int input = 0; input < p->input_count; input++)
        elements += (double)problem_elements(p, input);
    return problem_flops(p) / (type_is_complex(p->compute) ? 8 : 2) / elements;
}
