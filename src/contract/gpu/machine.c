#include "contract/gpu/machine.h"

#include "tensor/type.h"

#include <math.h>

double gpu_copy_rate(const brim_device *device) {
    return 0.9 * device->properties.memory_bytes_per_second;
}

bool gpu_runs_warp_specialized(const brim_device *device) {
    return device->properties.architecture == 90;
}

bool gpu_has_fast_f64(const brim_device *device) {
    return device->properties.architecture >= 80 && device->properties.f64_slowdown <= 2;
}

/* For one SM. Only sm_90's are measured; the rest follow the published unit counts. */
static double flops_per_cycle(const brim_device *device, brim_type type, bool allow_tf32) {
    int architecture = device->properties.architecture;
    double f32 = architecture <= 80 ? 128 : 256;
    double tensor = !gpu_has_fast_f64(device) ? 512 : architecture == 80 ? 1700 : 3000;
    if (type_is_16_bit(type))
        return tensor;
    if (!type_is_double(type))
        return allow_tf32 && architecture >= 80 ? tensor / 2 : 0.78 * f32;
    return gpu_has_fast_f64(device) ? 0.88 * f32 : 0.88 * f32 / device->properties.f64_slowdown;
}

double gpu_gemm_rate(const brim_device *device, brim_type type, bool allow_tf32) {
    const device_properties *gpu = &device->properties;
    return flops_per_cycle(device, type, allow_tf32) * gpu->processors * gpu->clock_hz;
}

brim_type gpu_common_input_type(const problem *p) {
    brim_type first = p->type[OPERAND_A];
    bool alike = p->input_count < 2 || p->type[OPERAND_B] == first;
    return alike && problem_compute_type(first, first) == p->compute ? first : p->compute;
}

double gpu_least_seconds(const brim_device *device, const problem *p) {
    return fmax(problem_bytes(p) / gpu_copy_rate(device),
                problem_flops(p) / gpu_gemm_rate(device, gpu_common_input_type(p), p->allow_tf32));
}

bool gpu_is_small(const problem *p) {
    return problem_flops(p) < 1e9 && problem_bytes(p) < 16e6;
}

double gpu_products_per_element(const problem *p) {
    double elements = (double)problem_elements(p, OPERAND_D);
    for (int input = 0; input < p->input_count; input++)
        elements += (double)problem_elements(p, input);
    return problem_flops(p) / (type_is_complex(p->compute) ? 8 : 2) / elements;
}
