#include "contract/gpu/machine.h"

#include "tensor/type.h"

double gpu_copy_rate(const brim_device *device) {
    return 0.9 * device->properties.memory_bytes_per_second;
}

bool gpu_has_fast_f64(const brim_device *device) {
    return device->properties.architecture >= 80 && device->properties.f64_slowdown <= 2;
}

/* For one multiprocessor. Only sm_90's are measured; the rest follow the published unit counts. */
static double flops_per_cycle(const brim_device *device, brim_type type, bool allow_tf32) {
    int architecture = device->properties.architecture;
    double f32 = architecture <= 80 ? 128 : 256;
    double tensor = !gpu_has_fast_f64(device) ? 512 : architecture == 80 ? 1700 : 3000;
    if (type_size(type) == 2)
        return tensor;
    if (!type_is_double(type))
        return allow_tf32 && architecture >= 80 ? tensor / 2 : 0.78 * f32;
    return gpu_has_fast_f64(device) ? 0.88 * f32 : 0.88 * f32 / device->properties.f64_slowdown;
}

double gpu_gemm_rate(const brim_device *device, brim_type type, bool allow_tf32) {
    const device_properties *gpu = &device->properties;
    return flops_per_cycle(device, type, allow_tf32) * gpu->processors * gpu->clock_hz;
}
