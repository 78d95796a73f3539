/* With no limit in the plan, runs fit the pool's limit and what is free of a small simulated card.
 */
#include "tiled/watch.h"

#include <brim/sim.h>
#include <stdlib.h>
#include <string.h>
#include <tapp.h>

enum { MIB = 1 << 20, CARD = 8 * MIB, ROWS = 1200, COLUMNS = 1100 };

static brim_device *open_card(size_t memory, brim_context **context) {
    CHECK_OK(brim_sim_configure(
        &(brim_sim_options){.size = sizeof(brim_sim_options), .memory = memory}));
    brim_device *gpu;
    CHECK_OK(brim_context_create(context));
    CHECK_OK(brim_device_get(*context, "sim", &gpu));
    return gpu;
}

static void close_card(brim_context *context) {
    CHECK_OK(brim_context_destroy(context));
    brim_sim_resources live = {.size = sizeof live};
    CHECK_OK(brim_sim_live(&live));
    CHECK_EQUAL(live.total, 0);
}

/* A is larger than the card. It adds to D, so that doing any part twice would show. */
static void prepare_large(trial *self, brim_device *gpu) {
    trial_from_equation("ik,k->i", BRIM_F64, EXTENTS(ROWS, COLUMNS), self);
    self->exact = self->in_place = true;
    self->beta = (brim_scalar){2, 0};
    trial_prepare(self, gpu, brim_stream_default(gpu));
}

static void check_right(trial *self) {
    const char *problem = trial_verify(self);
    if (problem)
        trial_fail(self, NULL, problem);
    trial_reset(self);
}

static void a_run_fits_what_others_leave_of_the_card(void) {
    brim_context *context;
    brim_device *gpu = open_card(CARD, &context);
    trial self;
    prepare_large(&self, gpu);
    job run = job_of_trial(&self, gpu, "plain");
    size_t held;
    void *taken[4];
    for (int i = 0; i < 4; i++) {
        CHECK_OK(job_run(&run, gpu, &held));
        CHECK(held <= CARD - (size_t)i * 2 * MIB);
        check_right(&self);
        CHECK_OK(brim_alloc(brim_device_pool(gpu), (size_t)2 * MIB, NULL, &taken[i]));
    }
    CHECK_ERROR(job_run(&run, gpu, &held), BRIM_ERROR_OUT_OF_MEMORY, "sim:0");
    CHECK(memcmp(self.operands[TRIAL_D].block, self.operands[TRIAL_D].image,
                 self.operands[TRIAL_D].bytes) == 0);
    for (int i = 0; i < 4; i++)
        CHECK_OK(brim_free(brim_device_pool(gpu), taken[i], NULL));
    brim_plan_destroy(run.plan);
    trial_release(&self);
    close_card(context);
}

/* The given order makes an intermediate of 8 MB. */
static void a_network_is_sliced_to_the_room_that_there_is(void) {
    enum { SIDE = 1000 };
    static double x[SIDE], d[SIDE];
    for (int i = 0; i < SIDE; i++)
        x[i] = i + 1;
    for (size_t taken_bytes = 0; taken_bytes <= (size_t)12 * MIB; taken_bytes += (size_t)12 * MIB) {
        brim_context *context;
        brim_device *gpu = open_card(taken_bytes ? 2 * CARD : CARD / 2, &context);
        void *taken = NULL;
        if (taken_bytes)
            CHECK_OK(brim_alloc(brim_device_pool(gpu), taken_bytes, NULL, &taken));
        brim_tensor input = {{BRIM_F64, 1, EXTENTS(SIDE), NULL}, {.pointer = x}};
        brim_plan_options options = {.size = sizeof options,
                                     .device = gpu,
                                     .strategy = "plain",
                                     .order = (int[]){0, 1, 3, 2}};
        memset(d, 0, sizeof d);
        CHECK_OK(brim_einsum("i,j,j", 3, (brim_tensor[]){input, input, input},
                             &(brim_tensor){input.layout, {.pointer = d}}, &options, NULL));
        for (int i = 0; i < SIDE; i++)
            CHECK(d[i] == x[i] * (SIDE * (SIDE + 1.0) * (2 * SIDE + 1) / 6));
        CHECK_OK(brim_free(brim_device_pool(gpu), taken, NULL));
        close_card(context);
    }
}

static void check_on_buffers(size_t card, size_t taken_bytes, size_t limit) {
    brim_context *context;
    brim_device *gpu = open_card(card, &context);
    void *taken;
    CHECK_OK(brim_alloc(brim_device_pool(gpu), taken_bytes, NULL, &taken));
    trial self;
    prepare_large(&self, gpu);
    self.memory_limit = limit;
    job run = job_of_trial(&self, gpu, "plain");
    brim_data *data[] = {&run.inputs[0], &run.inputs[1], &run.output};
    for (int i = 0; i < 3; i++) {
        const trial_operand *operand = &self.operands[i < 2 ? i : TRIAL_D];
        *data[i] = (brim_data){.offset = (int64_t)operand->origin};
        CHECK_OK(brim_buffer_wrap(context, operand->block, operand->bytes, &data[i]->buffer));
    }
    run.options.addend = (brim_data){0};
    CHECK_OK(brim_pool_reset_peaks(brim_device_pool(gpu)));
    CHECK_OK(brim_plan_run(run.plan, run.inputs, run.output, &run.options));
    brim_pool_statistics pool = {.size = sizeof pool};
    CHECK_OK(brim_pool_query(brim_device_pool(gpu), &pool));
    brim_buffer_state state = {.size = sizeof state};
    CHECK_OK(brim_buffer_query(run.inputs[0].buffer, &state));
    CHECK_EQUAL(state.device == gpu, limit >= 2 * state.bytes + MIB);
    CHECK(!limit || pool.peak_live - taken_bytes <= limit);
    if (limit && state.device != gpu) {
        CHECK(job_explained(&run, "tiles: ") > 1);
        CHECK_EQUAL(job_explained(&run, "peak memory: "), pool.peak_live - taken_bytes);
    }
    for (int i = 0; i < 3; i++)
        CHECK_OK(brim_buffer_destroy(data[i]->buffer));
    check_right(&self);
    CHECK_OK(brim_free(brim_device_pool(gpu), taken, NULL));
    brim_plan_destroy(run.plan);
    trial_release(&self);
    close_card(context);
}

static void buffers_that_cannot_come_to_the_card_stream(void) {
    check_on_buffers(CARD, 1, 0);
    check_on_buffers((size_t)2 * CARD, CARD, 0);
    check_on_buffers((size_t)8 * CARD, 1, (size_t)2 * MIB);
    check_on_buffers((size_t)8 * CARD, 1, (size_t)4 * CARD);
}

/* cuBLAS's workspace is larger than this card. The run adds to D, so it must find that out first.
 */
static void operands_in_place_get_a_step_whose_scratch_fits(void) {
    brim_context *context;
    brim_device *gpu = open_card(CARD, &context);
    trial self;
    trial_from_equation("ik,kj->ij", BRIM_F64, EXTENTS(256, 256, 256), &self);
    self.in_place = true;
    self.beta = (brim_scalar){2, 0};
    for (int which = 0; which < TRIAL_OPERANDS; which++)
        self.operands[which].on_gpu = true;
    trial_prepare(&self, gpu, brim_stream_default(gpu));
    job run = job_of_trial(&self, gpu, NULL);
    size_t held;
    CHECK(job_explained(&run, "peak memory: ") > CARD);
    CHECK_OK(job_run(&run, gpu, &held));
    check_right(&self);
    brim_plan_destroy(run.plan);
    trial_release(&self);
    close_card(context);
}

static void tiles_are_sent_once_where_there_is_room_to_keep_them(void) {
    brim_context *context;
    brim_device *gpu = open_card(CARD, &context);
    trial self;
    trial_from_equation("ik,jk->ij", BRIM_F64, EXTENTS(2000, 40, 10), &self);
    self.memory_limit = 128 << 10;
    trial_prepare(&self, gpu, brim_stream_default(gpu));
    job run = job_of_trial(&self, gpu, "plain");
    int64_t before = brim_sim_calls("cuMemcpyAsync");
    size_t held, tiles = job_explained(&run, "tiles: ");
    CHECK_OK(job_run(&run, gpu, &held));
    CHECK(tiles > 8);
    CHECK_EQUAL(brim_sim_calls("cuMemcpyAsync") - before, 2 * tiles + 1);
    check_right(&self);
    brim_plan_destroy(run.plan);
    trial_release(&self);
    close_card(context);
}

/* A run that then succeeds has tried again, which it may only do from a D that is as it was. */
static void any_call_may_run_out_of_memory(void) {
    for (int64_t nth = 2, failed = 1; failed || nth % 2; nth++) {
        brim_context *context;
        brim_device *gpu = open_card(CARD, &context);
        trial self;
        trial_from_equation("ik,kj->ji", BRIM_F64, EXTENTS(12, 14, 16), &self);
        self.in_place = true;
        self.beta = (brim_scalar){2, 0};
        self.memory_limit = 4096;
        self.operands[TRIAL_D].on_gpu = nth % 2 == 0;
        trial_prepare(&self, gpu, brim_stream_default(gpu));
        job run = job_of_trial(&self, gpu, "plain");
        CHECK_OK(brim_plan_run(run.plan, run.inputs, run.output, &run.options));
        trial_reset(&self);
        CHECK_OK(brim_pool_trim(brim_device_pool(gpu), 0));
        CHECK_OK(brim_sim_fail(NULL, nth / 2, 2, false));
        brim_status status = brim_plan_run(run.plan, run.inputs, run.output, &run.options);
        failed = brim_sim_stop_failing();
        if (status == BRIM_OK)
            check_right(&self);
        else
            CHECK(failed && status == BRIM_ERROR_OUT_OF_MEMORY);
        brim_plan_destroy(run.plan);
        trial_release(&self);
        CHECK_OK(brim_context_destroy(context));
    }
}

/* It comes last, since the default context keeps its device. */
static void tapp_streams_under_the_pools_limit(void) {
    CHECK_OK(brim_sim_configure(NULL));
    CHECK_EQUAL(setenv("BRIM_DEVICE", "sim", 1), 0);
    brim_device *gpu;
    CHECK_OK(brim_device_get(NULL, "sim", &gpu));
    CHECK_OK(brim_pool_set_limit(brim_device_pool(gpu), (size_t)4 * MIB));
    trial self;
    prepare_large(&self, gpu);
    TAPP_handle handle;
    TAPP_tensor_info info[TRIAL_OPERANDS];
    TAPP_tensor_product product;
    const trial_operand *operands = self.operands;
    CHECK_EQUAL(TAPP_create_handle(&handle), 0);
    for (int i = 0; i < TRIAL_OPERANDS; i++)
        CHECK_EQUAL(TAPP_create_tensor_info(&info[i], handle, TAPP_F64, operands[i].rank,
                                            operands[i].extents, operands[i].strides),
                    0);
    CHECK_EQUAL(TAPP_create_tensor_product(
                    &product, handle, TAPP_IDENTITY, info[0], operands[0].labels, TAPP_IDENTITY,
                    info[1], operands[1].labels, TAPP_IDENTITY, info[2], operands[2].labels,
                    TAPP_IDENTITY, info[3], operands[3].labels, TAPP_DEFAULT_PREC),
                0);
    void *d = trial_data(&self, TRIAL_D).pointer;
    CHECK_EQUAL(TAPP_execute_product(product, 0, NULL, &self.alpha.real,
                                     trial_data(&self, TRIAL_A).pointer,
                                     trial_data(&self, TRIAL_B).pointer, &self.beta.real, d, d),
                0);
    check_right(&self);
    brim_pool_statistics pool = {.size = sizeof pool};
    CHECK_OK(brim_pool_query(brim_device_pool(gpu), &pool));
    CHECK(pool.peak_live > 0 && pool.peak_reserved <= (size_t)4 * MIB);
    TAPP_destroy_tensor_product(product);
    for (int i = 0; i < TRIAL_OPERANDS; i++)
        TAPP_destroy_tensor_info(info[i]);
    TAPP_destroy_handle(handle);
    trial_release(&self);
}

TEST_MAIN(TEST_CASE(a_run_fits_what_others_leave_of_the_card),
          TEST_CASE(a_network_is_sliced_to_the_room_that_there_is),
          TEST_CASE(buffers_that_cannot_come_to_the_card_stream),
          TEST_CASE(operands_in_place_get_a_step_whose_scratch_fits),
          TEST_CASE(tiles_are_sent_once_where_there_is_room_to_keep_them),
          TEST_CASE(any_call_may_run_out_of_memory), TEST_CASE(tapp_streams_under_the_pools_limit))
