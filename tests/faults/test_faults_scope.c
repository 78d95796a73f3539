/* Scopes and buffers under every failure. */
#include "faults/sweep.h"

#include <string.h>

/* Beside its ballast, a GPU's pool holds two buffers. The host holds one. Only the start of each is
 * used. */
enum { TERMS = 3, COUNT = 4, BYTES = 1024, DEVICE_LIMIT = 2 << 20 };

typedef struct state {
    bool spills;
    void *ballast;
    brim_buffer terms[TERMS];
    int written;
} state;

static void add_terms(const trial *given, double *outputs) {
    for (int i = 0; i < TERMS * COUNT; i++)
        outputs[i % COUNT] += given->inputs[i];
}

static brim_status access_on_host(brim_buffer buffer, brim_access access, double *values) {
    void *pointer;
    TRY(brim_buffer_acquire(buffer, access, NULL, &pointer));
    if (values)
        memcpy(access == BRIM_READ ? values : pointer, access == BRIM_READ ? pointer : values,
               sizeof(double[COUNT]));
    return brim_buffer_release(buffer, NULL);
}

/* The terms outlast a failed attempt, which must not lose them. */
static brim_status write_terms(trial *self) {
    state *own = self->state;
    TRY(trial_open(self));
    if (device_is_gpu(self->device) && !own->ballast) {
        TRY(brim_pool_set_limit(self->device->pool, DEVICE_LIMIT));
        TRY(brim_alloc(self->device->pool, DEVICE_LIMIT - 2 * BYTES, NULL, &own->ballast));
    }
    if (!own->spills)
        TRY(brim_context_set_host_limit(self->context, BYTES, self->folder));
    own->spills = true;
    for (; own->written < TERMS; own->written++) {
        brim_buffer *term = &own->terms[own->written];
        if (!term->record)
            TRY(brim_buffer_create(self->context, BYTES, term));
        TRY(access_on_host(*term, BRIM_READ_WRITE, self->inputs + (size_t)own->written * COUNT));
    }
    return BRIM_OK;
}

static brim_status add_up(trial *self, brim_scope *scope, brim_buffer *sum) {
    state *own = self->state;
    brim_layout layout = {BRIM_F64, 1, (int64_t[]){COUNT}, NULL};
    brim_plan_options plan = {sizeof plan, .device = self->device, .strategy = "plain"};
    brim_run_options run = {sizeof run, .beta = &(brim_scalar){1, 0},
                            .stream = brim_scope_stream(scope)};
    brim_buffer made;
    TRY(brim_scope_buffer(scope, BYTES, &made));
    TRY(brim_scope_output(scope, made));
    *sum = made;
    for (int i = 0; i < TERMS; i++)
        TRY(brim_einsum("i->i", 1, &(brim_tensor){layout, {.buffer = own->terms[i]}},
                        &(brim_tensor){layout, {.buffer = made}}, &plan, &run));
    return BRIM_OK;
}

static brim_status run_scope(trial *self) {
    TRY(write_terms(self));
    brim_scope_options options = {sizeof options, self->context, .device = self->device->name,
                                  .exclusive = true};
    brim_scope *scope;
    brim_buffer sum = {0};
    TRY(brim_scope_begin(&options, &scope));
    brim_status status = brim_scope_end(scope, add_up(self, scope, &sum));
    if (status == BRIM_OK)
        status = access_on_host(sum, BRIM_READ, self->outputs);
    CLEAN_UP(status, brim_buffer_destroy(sum));
    TRY(status);

    brim_device *cpu;
    brim_statistics on_host = {.size = sizeof on_host}, on_device = on_host;
    CHECK_OK(brim_device_get(self->context, "cpu", &cpu));
    CHECK_OK(brim_statistics_query(cpu, &on_host));
    CHECK_OK(brim_statistics_query(self->device, &on_device));
    CHECK(on_host.spilled > 0 && on_host.restored > 0 && on_device.evictions > 0);
    return BRIM_OK;
}

static brim_status clean_up(trial *self, brim_status status) {
    state *own = self->state;
    for (int i = 0; i < TERMS; i++)
        CLEAN_UP(status, brim_buffer_destroy(own->terms[i]));
    CLEAN_UP(status, brim_free(brim_device_pool(self->device), own->ballast, NULL));
    return status;
}

static void a_scope_evicts_and_spills(void) {
    sweep(&(flow){.name = "a scope",
                  .state_bytes = sizeof(state),
                  .input_count = (size_t)TERMS * COUNT,
                  .output_count = COUNT,
                  .reference = add_terms,
                  .work = run_scope,
                  .clean_up = clean_up,
                  .telling_call = "pread"});
}

static void average_terms(const trial *given, double *outputs) {
    for (int i = 0; i < COUNT; i++)
        outputs[i] = (given->inputs[i] + given->inputs[COUNT + i]) / 2;
}

/* On the simulator the second term goes from one GPU straight to the other, and a GPU sums. */
static brim_status travel(trial *self) {
    state *own = self->state;
    brim_device *far;
    TRY(trial_open(self));
    TRY(brim_device_get(self->context, device_is_gpu(self->device) ? "sim:1" : "cpu", &far));
    for (int i = 0; i < TERMS; i++)
        if (!own->terms[i].record)
            TRY(brim_buffer_create(self->context, BYTES, &own->terms[i]));
    for (int i = 0; i < 2; i++)
        TRY(access_on_host(own->terms[i], BRIM_READ_WRITE, self->inputs + (size_t)i * COUNT));
    TRY(brim_buffer_prefetch(own->terms[2], far));
    TRY(brim_buffer_copy(own->terms[2], own->terms[1], false));
    TRY(brim_buffer_prefetch(own->terms[2], self->device));
    TRY(access_on_host(own->terms[2], BRIM_READ_WRITE, NULL));
    TRY(brim_buffer_prefetch(own->terms[0], self->device));
    brim_layout layout = {BRIM_F64, 1, (int64_t[]){COUNT}, NULL};
    brim_tensor pair[] = {{layout, {.buffer = own->terms[0]}}, {layout, {.buffer = own->terms[2]}}};
    return brim_average(self->context, 2, pair, &(brim_tensor){layout, {.pointer = self->outputs}});
}

static void buffers_travel_and_are_averaged(void) {
    sweep(
        &(flow){.name = "travelling buffers",
                .state_bytes = sizeof(state),
                .input_count = (size_t)2 * COUNT,
                .output_count = COUNT,
                .reference = average_terms,
                .work = travel,
                .clean_up = clean_up,
                .telling_call = strcmp(test_device_name(), "cpu") ? "cuMemcpyPeerAsync" : "mmap"});
}

TEST_MAIN(TEST_CASE(a_scope_evicts_and_spills), TEST_CASE(buffers_travel_and_are_averaged))
