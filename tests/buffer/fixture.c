#include "fixture.h"

#include <stdio.h>
#include <string.h>

static const char SOURCE[] =
    "__global__ void affine(brim_view<double, 1> y, brim_view<const double, 1> x, double scale,\n"
    "                       double shift) {\n"
    "    for (int64_t i = brim_thread_index(); i < y.size(); i += gridDim.x * blockDim.x)\n"
    "        y(i) = scale * x(i) + shift;\n"
    "}\n";

bool rig_is_simulated(void) {
    return strcmp(test_device_name(), "sim") == 0;
}

void rig_open(rig *self) {
    *self = (rig){0};
    test_random random = test_random_start(0);
    brim_sim_options options = {sizeof options, .seed = test_random_bits(&random) | 1,
                                .devices = RIG_MOST_DEVICES};
    if (rig_is_simulated())
        CHECK_OK(brim_sim_configure(&options));
    CHECK_OK(brim_context_create(&self->context));
    CHECK_OK(brim_device_get(self->context, "cpu", &self->cpu));
    CHECK_OK(brim_device_count(self->context, test_device_name(), &self->device_count));
    if (self->device_count > RIG_MOST_DEVICES)
        self->device_count = RIG_MOST_DEVICES;
    for (int i = 0; i < self->device_count; i++) {
        char name[32];
        snprintf(name, sizeof name, "%s:%d", test_device_name(), i);
        CHECK_OK(brim_device_get(self->context, name, &self->devices[i]));
    }
}

void rig_close(rig *self) {
    for (int i = 0; i < self->device_count; i++)
        CHECK_OK(brim_kernel_destroy(self->kernels[i]));
    CHECK_OK(brim_context_destroy(self->context));
    if (!rig_is_simulated())
        return;
    brim_sim_resources live = {.size = sizeof live};
    CHECK_OK(brim_sim_live(&live));
    CHECK_EQUAL(live.total, 0);
}

brim_kernel *rig_kernel(rig *self, int device) {
    if (!self->kernels[device])
        CHECK_OK(brim_kernel_create(self->devices[device], SOURCE, "affine", NULL,
                                    &self->kernels[device]));
    return self->kernels[device];
}

brim_status rig_launch(rig *self, int device, brim_stream *stream, const brim_tensor *y,
                       const brim_tensor *x, double scale, double shift) {
    brim_arg args[] = {brim_arg_tensor_access(y, BRIM_WRITE), brim_arg_tensor_access(x, BRIM_READ),
                       BRIM_VALUE(scale), BRIM_VALUE(shift)};
    brim_launch_config config = {.grid = {1, {1}}, .block = {1, {rig_is_simulated() ? 2 : 256}}};
    return brim_launch(rig_kernel(self, device), &config, 4, args, stream);
}

brim_status rig_apply(rig *self, int device, brim_stream *stream, brim_buffer y, brim_buffer x,
                      double scale, double shift) {
    brim_layout layout = {BRIM_F64, 1, (int64_t[]){(int64_t)(state_of(y).bytes / sizeof(double))},
                          NULL};
    return rig_launch(self, device, stream, &(brim_tensor){layout, {.buffer = y}},
                      &(brim_tensor){layout, {.buffer = x}}, scale, shift);
}

brim_buffer rig_ramp(rig *self, int64_t count, double first) {
    brim_buffer buffer;
    double *values;
    CHECK_OK(brim_buffer_create(self->context, count * sizeof *values, &buffer));
    CHECK_OK(brim_buffer_acquire(buffer, BRIM_WRITE, NULL, (void **)&values));
    for (int64_t i = 0; i < count; i++)
        values[i] = first + (double)i;
    CHECK_OK(brim_buffer_release(buffer, NULL));
    return buffer;
}

void expect_ramp(brim_buffer buffer, double first, double step) {
    double *values;
    size_t count = state_of(buffer).bytes / sizeof *values;
    CHECK_OK(brim_buffer_acquire(buffer, BRIM_READ, NULL, (void **)&values));
    for (size_t i = 0; i < count; i++)
        if (values[i] != first + (double)i * step)
            FAIL("element %zu is %g, not %g", i, values[i], first + (double)i * step);
    CHECK_OK(brim_buffer_release(buffer, NULL));
}

brim_buffer_state state_of(brim_buffer buffer) {
    brim_buffer_state state = {.size = sizeof state};
    CHECK_OK(brim_buffer_query(buffer, &state));
    return state;
}

brim_statistics statistics_of(brim_device *device) {
    brim_statistics statistics = {.size = sizeof statistics};
    CHECK_OK(brim_statistics_query(device, &statistics));
    return statistics;
}
