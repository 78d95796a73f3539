/* Networks on a simulated card that is short of memory. */
#include "tiled/watch.h"

#include <stdlib.h>
#include <string.h>

enum { MIB = 1 << 20, SIDE = 1000 };

static double x[SIDE], matrix[SIDE][SIDE], d[SIDE];

typedef struct card {
    brim_context *context;
    brim_device *gpu;
    brim_pool *pool;
    job run;
} card;

/* Plans "i,j,ij->i" on ones, in an order that makes an intermediate of 8 MB. */
static card open_card(size_t pool_limit, size_t taken_bytes, size_t memory_limit) {
    card self = {.run = {.inputs = {{.pointer = x}, {.pointer = x}, {.pointer = matrix}},
                         .output.pointer = d,
                         .options.size = sizeof self.run.options}};
    CHECK_OK(brim_context_create(&self.context));
    CHECK_OK(brim_device_get(self.context, "sim", &self.gpu));
    self.pool = brim_device_pool(self.gpu);
    CHECK_OK(brim_pool_set_limit(self.pool, pool_limit));
    void *taken;
    if (taken_bytes)
        CHECK_OK(brim_alloc(self.pool, taken_bytes, NULL, &taken));
    for (int i = 0; i < SIDE; i++) {
        x[i] = d[i] = 1;
        for (int j = 0; j < SIDE; j++)
            matrix[i][j] = 1;
    }
    brim_layout vector = {BRIM_F64, 1, EXTENTS(SIDE), NULL};
    brim_layout inputs[] = {vector, vector, {BRIM_F64, 2, EXTENTS(SIDE, SIDE), NULL}};
    brim_plan_options options = {.size = sizeof options,
                                 .device = self.gpu,
                                 .strategy = "plain",
                                 .memory_limit = memory_limit,
                                 .order = (int[]){0, 1, 3, 2}};
    CHECK_OK(brim_plan_einsum("i,j,ij->i", 3, inputs, &vector, &options, &self.run.plan));
    return self;
}

static void close_card(card *self, double expected) {
    for (int i = 0; i < SIDE; i++)
        CHECK(d[i] == expected);
    brim_plan_destroy(self->run.plan);
    CHECK_OK(brim_context_destroy(self->context));
}

/* The intermediate fits, but leaves no room for the last step's tiles. */
static void a_run_that_adds_in_place_is_sliced_until_it_has_written(void) {
    card self = open_card((size_t)16 * MIB, (size_t)8 * MIB, 0);
    self.run.options.beta = &(brim_scalar){2, 0};
    size_t held;
    CHECK_OK(job_run(&self.run, self.gpu, &held));
    close_card(&self, SIDE + 2);
}

static brim_status give_up(void *data, size_t bytes, brim_stream *stream, size_t *freed) {
    (void)data, (void)bytes, (void)stream;
    *freed = 0;
    return BRIM_ERROR_CANCELLED;
}

static void a_reclaimer_that_cancels_fails_the_run(void) {
    card self = open_card((size_t)4 * MIB, (size_t)4 * MIB, 0);
    CHECK_OK(brim_pool_add_reclaimer(self.pool, give_up, NULL, 0));
    size_t held;
    CHECK_EQUAL(job_run(&self.run, self.gpu, &held), BRIM_ERROR_CANCELLED);
    close_card(&self, 1);
}

static void an_explanation_with_no_operands_is_sliced_to_the_card(void) {
    card self = open_card((size_t)4 * MIB, 0, 0);
    char *explanation;
    CHECK_OK(brim_plan_explain(self.run.plan, NULL, (brim_data){0}, NULL, &explanation));
    CHECK(strstr(explanation, "slices: 4\n"));
    CHECK_EQUAL(job_explained(&self.run, "slices: "), 4);
    free(explanation);
    close_card(&self, 1);
}

static void wrap_operands(card *self) {
    brim_data *data[] = {&self->run.inputs[0], &self->run.inputs[1], &self->run.inputs[2],
                         &self->run.output};
    for (int i = 0; i < 4; i++) {
        CHECK_OK(brim_buffer_wrap(self->context, data[i]->pointer,
                                  i == 2 ? sizeof matrix : sizeof x, &data[i]->buffer));
        data[i]->pointer = NULL;
    }
}

/* The buffers take half of the limit, and three quarters of the rest is too little. */
static void an_explanation_counts_the_buffers_that_would_move(void) {
    card self = open_card(0, 0, (size_t)16 * MIB);
    wrap_operands(&self);
    size_t explained = job_explained(&self.run, "peak memory: ");
    CHECK_OK(brim_plan_run(self.run.plan, self.run.inputs, self.run.output, NULL));
    brim_pool_statistics pool = {.size = sizeof pool};
    CHECK_OK(brim_pool_query(self.pool, &pool));
    CHECK_EQUAL(explained, pool.peak_live - pool.live);
    CHECK_OK(brim_buffer_destroy(self.run.output.buffer));
    close_card(&self, SIDE);
}

static int never_falling(void *last, double done) {
    CHECK(done >= *(double *)last);
    *(double *)last = done;
    return 0;
}

/* With the buffer on the card, what is left of the limit has room for the first step's tiles but
 * not for the last's. So the run starts again with the buffer on the host. */
static void progress_does_not_fall_when_buffers_give_way(void) {
    brim_device *gpu;
    CHECK_OK(brim_device_get(NULL, "sim", &gpu));
    chain self;
    double last = 0;
    chain_create(8, gpu, 1200, &self);
    brim_data *middle = &self.job.inputs[1];
    middle->pointer = NULL;
    CHECK_OK(brim_buffer_wrap(NULL, self.inputs[1], self.bytes, &middle->buffer));
    self.job.options.progress = never_falling;
    self.job.options.progress_data = &last;
    CHECK_OK(brim_plan_run(self.job.plan, self.job.inputs, self.job.output, &self.job.options));
    CHECK(last > 0.5);
    CHECK_OK(brim_buffer_destroy(middle->buffer));
    chain_check(&self);
    chain_destroy(&self);
}

TEST_MAIN(TEST_CASE(a_run_that_adds_in_place_is_sliced_until_it_has_written),
          TEST_CASE(a_reclaimer_that_cancels_fails_the_run),
          TEST_CASE(an_explanation_with_no_operands_is_sliced_to_the_card),
          TEST_CASE(an_explanation_counts_the_buffers_that_would_move),
          TEST_CASE(progress_does_not_fall_when_buffers_give_way))
