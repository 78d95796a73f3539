/* The first use of each library under every failure. None may be remembered once it has passed. */
#include "faults/stand_in.h"
#include "faults/sweep.h"

#include <stdlib.h>

static void copy_input(const trial *given, double *outputs) {
    outputs[0] = given->inputs[0];
}

static void pose_as_cuda(trial *self) {
    (void)self;
    stand_in_begin();
}

static brim_status load_everything(trial *self) {
    brim_device *gpu;
    const cuda_gemm *gemm;
    TRY(trial_open(self));
    TRY(brim_device_get(self->context, "cuda", &gpu));
    TRY(device_gemm(gpu, &gemm));
    brim_layout scalar = {.type = BRIM_F64};
    brim_plan_options options = {sizeof options, .device = gpu, .strategy = "plain"};
    TRY(brim_einsum("->", 1, &(brim_tensor){scalar, {.pointer = self->inputs}},
                    &(brim_tensor){scalar, {.pointer = self->outputs}}, &options, NULL));
    char *description;
    TRY(brim_device_describe(gpu, &description));
    free(description);
    return BRIM_OK;
}

static brim_status clean_up(trial *self, brim_status status) {
    (void)self;
    return status;
}

static void the_simulator_and_nvidias_libraries_are_loaded(void) {
    sweep(&(flow){.name = "loading",
                  .input_count = 1,
                  .output_count = 1,
                  .reference = copy_input,
                  .set_up = pose_as_cuda,
                  .work = load_everything,
                  .clean_up = clean_up,
                  .telling_call = "nvrtcGetCUBIN"});
}

TEST_MAIN(TEST_CASE(the_simulator_and_nvidias_libraries_are_loaded))
