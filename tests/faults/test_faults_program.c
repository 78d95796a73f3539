/* Programs under every failure. */
#include "faults/sweep.h"

#include <stdlib.h>
#include <string.h>

enum { SIDE = 4, ELEMENTS = SIDE * SIDE };

/* It has a kept product, a shared operand, two branches and an element-wise node. */
static const char SOURCE[] = "C[ij] = A[ik] * A[kj]; p[ij] = A[ik] * x[kj]; q[ij] = x[ik] * x[kj]\n"
                             "y[ij] = p[ik] * q[kj] + C[ik] * q[kj]; y[ij] += x[ij] * x[ji]";

typedef struct job {
    const char *name;
    bool is_constant, on_device;
    size_t memory_limit;
    int runs;
    const char *strategy;
} job;

typedef struct state {
    brim_program *program, *reverse;
    void *x, *y;
} state;

static void multiply(const double *a, const double *b, double *product) {
    for (int i = 0; i < ELEMENTS * SIDE; i++)
        product[i / SIDE] +=
            a[i / ELEMENTS * SIDE + i % SIDE] * b[i % SIDE * SIDE + i / SIDE % SIDE];
}

static void evaluate(const trial *given, double *y) {
    const double *a = given->inputs, *x = a + ELEMENTS;
    double left[ELEMENTS] = {0}, right[ELEMENTS] = {0};
    multiply(a, a, left);
    multiply(a, x, left);
    multiply(x, x, right);
    for (int i = 0; i < ELEMENTS; i++)
        y[i] = x[i] * x[i % SIDE * SIDE + i / SIDE];
    multiply(left, right, y);
}

static brim_named_tensor matrix(const char *name, void *data) {
    static const int64_t extents[] = {SIDE, SIDE};
    return (brim_named_tensor){name, {{BRIM_F64, 2, extents, NULL}, {.pointer = data}}};
}

static brim_status make(trial *self) {
    const job *wanted = self->variant;
    state *own = self->state;
    brim_plan_options plan = {sizeof plan, .device = self->device, .strategy = wanted->strategy,
                              .memory_limit = wanted->memory_limit};
    brim_named_tensor constant = matrix("A", self->inputs);
    brim_program_options options = {sizeof options, &plan, .constant_count = wanted->is_constant,
                                    &constant};
    if (!own->program)
        TRY(brim_program_create(SOURCE, &options, &own->program));
    if (!wanted->on_device)
        return BRIM_OK;
    if (!own->x)
        TRY(brim_alloc(brim_device_pool(self->device), sizeof(double[2 * ELEMENTS]), NULL,
                       &own->x));
    own->y = (double *)own->x + ELEMENTS;
    return brim_copy(own->x, self->inputs + ELEMENTS, sizeof(double[ELEMENTS]),
                     brim_stream_default(self->device));
}

static brim_status run(trial *self) {
    const job *wanted = self->variant;
    state *own = self->state;
    TRY(trial_open(self));
    TRY(make(self));
    brim_named_tensor inputs[] = {matrix("x", own->x ? own->x : self->inputs + ELEMENTS),
                                  matrix("A", self->inputs)};
    brim_named_tensor output = matrix("y", own->x ? own->y : self->outputs);
    for (int i = 0; i < wanted->runs; i++)
        TRY(brim_program_run(own->program, 2 - wanted->is_constant, inputs, 1, &output, NULL));
    if (own->x)
        TRY(brim_copy(self->outputs, own->y, sizeof(double[ELEMENTS]),
                      brim_stream_default(self->device)));
    return brim_device_synchronize(self->device);
}

/* The gradient of the sum of g * x * A with respect to x is g * A. Here g is x too. */
static void evaluate_gradient(const trial *given, double *gradient) {
    for (int i = 0; i < ELEMENTS; i++)
        gradient[i] = given->inputs[i] * given->inputs[ELEMENTS + i];
}

static brim_status explain_and_reverse(trial *self) {
    state *own = self->state;
    TRY(trial_open(self));
    brim_plan_options plan = {sizeof plan, .device = self->device};
    if (!own->program)
        TRY(brim_program_create(
            "y[ij] = x[ij] * A[ij]",
            &(brim_program_options){sizeof(brim_program_options), .plan = &plan}, &own->program));
    if (!own->reverse)
        TRY(brim_program_reverse(own->program, 1, (const char *[]){"x"}, 1, (const char *[]){"y"},
                                 &own->reverse));
    brim_named_tensor inputs[] = {matrix("x", self->inputs + ELEMENTS), matrix("A", self->inputs),
                                  matrix("grad(y)", self->inputs + ELEMENTS)};
    brim_named_tensor output = matrix("grad(x)", self->outputs);
    char *explanation;
    TRY(brim_program_explain(own->reverse, 3, inputs, 0, NULL, NULL, &explanation));
    free(explanation);
    return brim_program_run(own->reverse, 3, inputs, 1, &output, NULL);
}

static brim_status clean_up(trial *self, brim_status status) {
    state *own = self->state;
    CLEAN_UP(status, brim_program_destroy(own->program));
    CLEAN_UP(status, brim_program_destroy(own->reverse));
    if (own->x)
        CLEAN_UP(status, brim_free(brim_device_pool(self->device), own->x, NULL));
    return status;
}

static bool on_cpu(void) {
    return strcmp(test_device_name(), "cpu") == 0;
}

/* Buffers' records are never freed. The harness cannot see what one from before the faults points
 * to, so these have all that they will need by then. */
static void leave_used_records(trial *self) {
    brim_buffer_use uses[4];
    for (int i = 0; i < 4; i++) {
        uses[i].access = BRIM_READ;
        CHECK_OK(brim_buffer_create(self->context, 1, &uses[i].buffer));
    }
    CHECK_OK(brim_buffers_acquire(4, uses, NULL));
    CHECK_OK(brim_buffers_release(4, uses, NULL));
    for (int i = 0; i < 4; i++)
        CHECK_OK(brim_buffer_destroy(uses[i].buffer));
}

/* The CPU's sweeps fail each call of the planning, which is the same for a GPU. */
static void plan_ahead(trial *self) {
    const job *wanted = self->variant;
    state *own = self->state;
    char *explanation;
    CHECK_OK(trial_open(self));
    leave_used_records(self);
    CHECK_OK(make(self));
    brim_named_tensor inputs[] = {matrix("x", own->x ? own->x : self->inputs + ELEMENTS),
                                  matrix("A", self->inputs)};
    CHECK_OK(brim_program_explain(own->program, 2 - wanted->is_constant, inputs, 0, NULL, NULL,
                                  &explanation));
    free(explanation);
}

static flow flow_of(const job *wanted, const char *telling_call) {
    return (flow){wanted->name,
                  wanted,
                  sizeof(state),
                  (size_t)2 * ELEMENTS,
                  ELEMENTS,
                  evaluate,
                  .set_up = on_cpu() ? NULL : plan_ahead,
                  .work = run,
                  .clean_up = clean_up,
                  .telling_call = telling_call,
                  .pace = PACE_SLOWEST};
}

static void constants_and_a_graph(void) {
    flow own = flow_of(&(job){"constants", true, !on_cpu(), 0, 2, NULL},
                       on_cpu() ? "calloc" : "cuGraphLaunch");
    sweep(&own);
}

static void a_tight_limit(void) {
    flow own = flow_of(&(job){"a tight limit", false, false, on_cpu() ? 200 : 1200, 1, NULL},
                       on_cpu() ? "calloc" : "cuStreamWaitEvent");
    sweep(&own);
}

static void a_chain_on_the_cpu(void) {
    const job wanted = {.name = "a chain", .runs = 1, .strategy = "fused"};
    flow own = flow_of(&wanted, "calloc");
    if (on_cpu())
        sweep(&own);
}

static void a_reverse_pass(void) {
    flow own = flow_of(&(job){.name = "reverse"}, "calloc");
    own.reference = evaluate_gradient;
    own.work = explain_and_reverse;
    if (on_cpu())
        sweep(&own);
}

TEST_MAIN(TEST_CASE(constants_and_a_graph), TEST_CASE(a_tight_limit), TEST_CASE(a_chain_on_the_cpu),
          TEST_CASE(a_reverse_pass))
