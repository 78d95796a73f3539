/* Slices, permutations and sub-tensors, and the cache that their tables go through. */
#include "fixture.h"

#include "buffer/constant.h"

static const char SOURCE[] =
    "__global__ void sum_each(double *sums, brim_view<const double, 2> part,\n"
    "                         const int64_t *offsets) {\n"
    "    part.data += offsets[blockIdx.x];\n"
    "    sums[blockIdx.x] = 0;\n"
    "    for (int64_t i = 0; i < part.size(); i++)\n"
    "        sums[blockIdx.x] += part[i];\n"
    "}\n";

static void slices_and_permutations_share_elements(void) {
    double values[3][4][5] = {{{0}}};
    int64_t extents[3], strides[3];
    brim_tensor whole = {{BRIM_F64, 3, (int64_t[]){3, 4, 5}, NULL}, {.pointer = values}}, view;
    CHECK_OK(brim_tensor_slice(&whole, 2, 4, 3, -2, extents, strides, &view));
    CHECK_OK(brim_tensor_permute(&view, (int[]){2, 0, 1}, extents, strides, &view));
    CHECK(extents[0] == 3 && extents[1] == 3 && extents[2] == 4);
    for (int i = 0; i < 36; i++) {
        int a = i / 12, b = i / 4 % 3, c = i % 4;
        CHECK((double *)view.data.pointer + a * strides[0] + b * strides[1] + c * strides[2] ==
              &values[b][c][4 - 2 * a]);
    }
    CHECK_ERROR(brim_tensor_slice(&whole, 1, 1, 3, 2, extents, strides, &view), BRIM_ERROR_ARGUMENT,
                "3 indices from 1 in steps of 2", "extent is 4");
    CHECK_ERROR(brim_tensor_slice(&whole, 1, 1, 3, INT64_MAX, extents, strides, &view),
                BRIM_ERROR_ARGUMENT, "not a slice");
    CHECK_ERROR(brim_tensor_permute(&whole, (int[]){0, 1, 1}, extents, strides, &view),
                BRIM_ERROR_ARGUMENT, "mode 1 is given twice");
}

static void a_view_is_sliced_again_in_its_own_arrays(void) {
    double values[24];
    int64_t extents[] = {4, 6}, strides[] = {6, 1};
    brim_tensor view = {{BRIM_F64, 2, extents, strides}, {.pointer = values}};
    CHECK_OK(brim_tensor_slice(&view, 0, 3, 2, -2, extents, strides, &view));
    CHECK_OK(brim_tensor_slice(&view, 1, 1, 2, 3, extents, strides, &view));
    CHECK(view.data.pointer == &values[19]);
    CHECK(extents[0] == 2 && extents[1] == 2 && strides[0] == -12 && strides[1] == 3);
}

static void a_kernel_takes_subtensors(void) {
    rig r;
    rig_open(&r);
    brim_kernel *kernel;
    brim_buffer sums;
    brim_tensor whole = {{BRIM_F64, 4, (int64_t[]){2, 3, 4, 5}, NULL},
                         {.buffer = rig_ramp(&r, 120, 0)}};
    CHECK_OK(brim_buffer_create(r.context, 8 * sizeof(double), &sums));
    CHECK_OK(brim_kernel_create(r.devices[0], SOURCE, "sum_each", NULL, &kernel));
    for (int round = 0; round < 2; round++) {
        brim_subtensors *parts;
        brim_tensor first;
        CHECK_OK(brim_subtensors_create(&whole, 2, (int[]){3, 1}, &parts));
        CHECK_EQUAL(brim_subtensors_count(parts), 8);
        CHECK_ERROR(brim_subtensors_get(parts, 8, &first), BRIM_ERROR_ARGUMENT, "8 among 8");
        CHECK_OK(brim_subtensors_get(parts, 0, &first));
        brim_arg args[] = {brim_arg_buffer(BRIM_ARG_F64, sums, BRIM_WRITE),
                           brim_arg_tensor_access(&first, BRIM_READ), brim_arg_offsets(parts)};
        brim_launch_config config = {.grid = {1, {8}}, .block = {1, {1}}};
        CHECK_OK(brim_launch(kernel, &config, 3, args, NULL));
        brim_subtensors_destroy(parts);
    }
    CHECK_EQUAL(statistics_of(r.devices[0]).uploaded, 120 * sizeof(double) + 8 * sizeof(int64_t));
    double expected[8] = {0}, *values;
    for (int i = 0; i < 120; i++)
        expected[i / 60 * 4 + i / 5 % 4] += i;
    CHECK_OK(brim_buffer_acquire(sums, BRIM_READ, NULL, (void **)&values));
    for (int i = 0; i < 8; i++)
        CHECK(values[i] == expected[i]);
    CHECK_OK(brim_buffer_release(sums, NULL));
    CHECK_OK(brim_kernel_destroy(kernel));
    rig_close(&r);
}

static void the_constant_cache_is_bounded(void) {
    enum { MADE = CONSTANT_CACHE_ENTRIES + 10 };
    rig r;
    rig_open(&r);
    brim_buffer buffers[MADE];
    for (int i = 0; i < MADE; i++) {
        CHECK_OK(constant_get(r.devices[0], &i, sizeof i, &buffers[i]));
        if (i > 0)
            CHECK_OK(constant_put(r.devices[0], buffers[i]));
    }
    for (int i = 0; i < MADE; i++)
        CHECK_EQUAL(buffer_exists(buffers[i]), i == 0 || i >= MADE - CONSTANT_CACHE_ENTRIES);
    rig_close(&r);
}

static void an_offset_needs_a_buffer(void) {
    rig r;
    rig_open(&r);
    double values[4] = {0};
    brim_layout vector = {BRIM_F64, 1, (int64_t[]){1}, NULL};
    brim_tensor plain = {vector, {.pointer = values}}, output = {vector, {.pointer = &values[3]}};
    brim_tensor inputs[] = {plain, plain, {vector, {.pointer = values, .offset = 8}}};
    brim_plan_options here = {sizeof here, .context = r.context};
    CHECK_ERROR(brim_einsum("i,i->i", 2, &inputs[1], &output, &here, NULL), BRIM_ERROR_ARGUMENT,
                "offset 8");
    CHECK_ERROR(brim_einsum("i,i,i->i", 3, inputs, &output, &here, NULL), BRIM_ERROR_ARGUMENT,
                "input 2", "offset 8");
    CHECK_ERROR(brim_average(r.context, 3, inputs, NULL), BRIM_ERROR_ARGUMENT, "tensor 2",
                "offset 8");
    CHECK_ERROR(rig_launch(&r, 0, NULL, &output, &inputs[2], 1, 0), BRIM_ERROR_ARGUMENT,
                "offset 8");
    rig_close(&r);
}

TEST_MAIN(TEST_CASE(an_offset_needs_a_buffer), TEST_CASE(slices_and_permutations_share_elements),
          TEST_CASE(a_view_is_sliced_again_in_its_own_arrays), TEST_CASE(a_kernel_takes_subtensors),
          TEST_CASE(the_constant_cache_is_bounded))
