/* Contractions and einsums under every failure. */
#include "faults/inject.h"
#include "faults/sweep.h"
#include "staging/budget.h"

#include <stdlib.h>
#include <string.h>

enum { MOST_OPERANDS = 13, MOST_MODES = 4, LETTERS = 128 };

/* Work that is repeated after a lack of memory must not add twice. */
enum { BETA = 2 };

typedef struct job {
    const char *equation; /* the last term is the output's */
    int64_t extents[LETTERS];
    const char *strategy;
    size_t memory_limit;
    enum { ON_HOST, OUTPUT_ON_DEVICE, ON_DEVICE, IN_BUFFERS } placement;
    brim_tuning tuning;
    bool is_captured, fails_system_files;
    flow_pace pace;
    int telling_repeats;
    const int *order;
    const char *explained; /* words in the plan, if it is the kind that is meant; may be NULL */
} job;

typedef struct shapes {
    int input_count;
    const char *labels[MOST_OPERANDS];
    int64_t extents[MOST_OPERANDS][MOST_MODES];
    brim_layout layouts[MOST_OPERANDS];
    size_t elements[MOST_OPERANDS], offsets[MOST_OPERANDS]; /* the latter among the inputs */
} shapes;

static void read_shapes(const job *given, shapes *out) {
    const char *at = given->equation;
    size_t offset = 0;
    for (int operand = 0; *at; operand++) {
        int rank = (int)strcspn(at, ",-");
        out->input_count = operand;
        out->labels[operand] = at;
        out->layouts[operand] = (brim_layout){BRIM_F64, rank, out->extents[operand], NULL};
        out->elements[operand] = 1;
        for (int mode = 0; mode < rank; mode++)
            out->elements[operand] *= out->extents[operand][mode] = given->extents[(int)at[mode]];
        out->offsets[operand] = offset;
        offset += out->elements[operand];
        at += rank + strspn(at + rank, ",->");
    }
}

static size_t position(const shapes *all, int operand, const int64_t index[LETTERS]) {
    int64_t at = 0;
    for (int mode = 0; mode < all->layouts[operand].rank; mode++)
        at = at * all->extents[operand][mode] + index[(int)all->labels[operand][mode]];
    return (size_t)at;
}

static void sum_directly(const trial *given, double *outputs) {
    const job *wanted = given->variant;
    shapes all = {0};
    read_shapes(wanted, &all);
    for (size_t i = 0; i < all.elements[all.input_count]; i++)
        outputs[i] = BETA * (double)i;
    int64_t index[LETTERS] = {0};
    for (int label = 0; label < LETTERS;) {
        double product = 1;
        for (int input = 0; input < all.input_count; input++)
            product *= given->inputs[all.offsets[input] + position(&all, input, index)];
        outputs[position(&all, all.input_count, index)] += product;
        for (label = 'a'; label < LETTERS && ++index[label] >= wanted->extents[label]; label++)
            index[label] = 0;
    }
}

typedef struct state {
    brim_stream *stream;
    brim_plan *plan;
    void *blocks[MOST_OPERANDS];
    brim_buffer buffers[MOST_OPERANDS];
    int uploaded, attempts;
} state;

static double *on_host(const trial *self, const shapes *all, int operand) {
    return operand < all->input_count ? self->inputs + all->offsets[operand] : self->outputs;
}

static bool is_on_device(const trial *self, const shapes *all, int operand) {
    const job *wanted = self->variant;
    return wanted->placement >= (operand < all->input_count ? ON_DEVICE : OUTPUT_ON_DEVICE);
}

/* Between the harness's copy of an operand and its block or buffer. */
static brim_status move(trial *self, const shapes *all, int operand, brim_access access) {
    const job *wanted = self->variant;
    state *own = self->state;
    size_t bytes = all->elements[operand] * sizeof(double);
    void *host = on_host(self, all, operand), *held;
    if (wanted->placement == IN_BUFFERS) {
        brim_buffer *buffer = &own->buffers[operand];
        if (!buffer->record)
            TRY(brim_buffer_create(self->context, bytes, buffer));
        TRY(brim_buffer_acquire(*buffer, access, NULL, &held));
        memcpy(access == BRIM_READ ? host : held, access == BRIM_READ ? held : host, bytes);
        return brim_buffer_release(*buffer, NULL);
    }
    if (!is_on_device(self, all, operand))
        return BRIM_OK;
    if (!own->blocks[operand])
        TRY(brim_alloc(brim_device_pool(self->device), bytes, own->stream, &own->blocks[operand]));
    held = own->blocks[operand];
    return brim_copy(access == BRIM_READ ? host : held, access == BRIM_READ ? held : host, bytes,
                     own->stream);
}

/* An input goes only once, so that a failed run's damage to it would show. */
static brim_status upload(trial *self, const shapes *all) {
    state *own = self->state;
    if (own->attempts++ > 0)
        TRY(brim_stream_synchronize(own->stream));
    for (size_t i = 0; i < all->elements[all->input_count]; i++)
        self->outputs[i] = (double)i;
    for (int operand = own->uploaded; operand <= all->input_count; operand++) {
        own->uploaded = operand;
        TRY(move(self, all, operand, BRIM_WRITE));
    }
    return BRIM_OK;
}

/* The inputs come back too, to show any change. */
static brim_status download(trial *self, const shapes *all) {
    state *own = self->state;
    for (int operand = 0; operand <= all->input_count; operand++)
        TRY(move(self, all, operand, BRIM_READ));
    return brim_stream_synchronize(own->stream);
}

/* The program's own calls of the driver do not fail. */
static void begin_capture(const brim_stream *stream) {
    const cuda_driver *driver = stream->device->driver;
    inject_pause();
    CHECK(driver->cuCtxSetCurrent(stream->device->context) == 0 &&
          driver->cuStreamBeginCapture(stream->handle, CU_STREAM_CAPTURE_MODE_GLOBAL) == 0);
    inject_resume();
}

/* A run that fails must not have spoilt the capture. */
static void end_capture(const brim_stream *stream, bool launches) {
    const cuda_driver *driver = stream->device->driver;
    CUgraph graph;
    CUgraphExec executable;
    inject_pause();
    CHECK_EQUAL(driver->cuStreamEndCapture(stream->handle, &graph), 0);
    if (launches)
        CHECK(driver->cuGraphInstantiate(&executable, graph, 0) == 0 &&
              driver->cuGraphLaunch(executable, stream->handle) == 0 &&
              driver->cuStreamSynchronize(stream->handle) == 0 &&
              driver->cuGraphExecDestroy(executable) == 0);
    CHECK_EQUAL(driver->cuGraphDestroy(graph), 0);
    inject_await_destructors();
    inject_resume();
}

static brim_status run_plan(trial *self, const shapes *all) {
    const job *wanted = self->variant;
    state *own = self->state;
    brim_data data[MOST_OPERANDS] = {0};
    for (int operand = 0; operand <= all->input_count; operand++) {
        data[operand].buffer = own->buffers[operand];
        data[operand].pointer =
            is_on_device(self, all, operand) ? own->blocks[operand] : on_host(self, all, operand);
    }
    brim_run_options run = {sizeof run, .beta = &(brim_scalar){BETA, 0}, .stream = own->stream};
    if (wanted->is_captured)
        begin_capture(own->stream);
    brim_status status = brim_plan_run(own->plan, data, data[all->input_count], &run);
    if (wanted->is_captured)
        end_capture(own->stream, status == BRIM_OK);
    if (status != BRIM_OK || !wanted->explained)
        return status;
    char *explanation;
    TRY(brim_plan_explain(own->plan, data, data[all->input_count], &run, &explanation));
    if (!strstr(explanation, wanted->explained))
        FAIL("the plan does not say \"%s\":\n%s", wanted->explained, explanation);
    free(explanation);
    return BRIM_OK;
}

static brim_status contract(trial *self) {
    const job *wanted = self->variant;
    state *own = self->state;
    shapes all = {0};
    read_shapes(wanted, &all);
    TRY(trial_open(self));
    if (!own->stream)
        TRY(brim_stream_create(self->device, &own->stream));
    brim_plan_options options = {sizeof options,
                                 .device = self->device,
                                 .strategy = wanted->strategy,
                                 .memory_limit = wanted->memory_limit,
                                 .tuning = wanted->tuning,
                                 .order = wanted->order};
    if (!own->plan)
        TRY(brim_plan_einsum(wanted->equation, all.input_count, all.layouts,
                             &all.layouts[all.input_count], &options, &own->plan));
    TRY(upload(self, &all));
    TRY(run_plan(self, &all));
    return wanted->placement != ON_HOST ? download(self, &all) : BRIM_OK;
}

static brim_status clean_up(trial *self, brim_status status) {
    state *own = self->state;
    brim_plan_destroy(own->plan);
    for (int operand = 0; operand < MOST_OPERANDS; operand++) {
        CLEAN_UP(status,
                 brim_free(brim_device_pool(self->device), own->blocks[operand], own->stream));
        CLEAN_UP(status, brim_buffer_destroy(own->buffers[operand]));
    }
    CLEAN_UP(status, brim_stream_destroy(own->stream));
    return status;
}

static bool on_cpu(void) {
    return strcmp(test_device_name(), "cpu") == 0;
}

/* A job with no telling call for the CPU is for a GPU alone. */
static void sweep_job(const job *wanted, const char *call_on_cpu, const char *call_on_gpu) {
    if (on_cpu() && !call_on_cpu)
        return;
    shapes all = {0};
    read_shapes(wanted, &all);
    sweep(&(flow){.name = wanted->equation,
                  .variant = wanted,
                  .state_bytes = sizeof(state),
                  .input_count = all.offsets[all.input_count],
                  .output_count = all.elements[all.input_count],
                  .reference = sum_directly,
                  .work = contract,
                  .clean_up = clean_up,
                  .fails_system_files = wanted->fails_system_files,
                  .pace = wanted->pace,
                  .telling_repeats = wanted->telling_repeats,
                  .telling_call = on_cpu() ? call_on_cpu : call_on_gpu});
}

/* On the CPU it is large enough for the worker threads. */
static void a_contraction_of_host_data(void) {
    int64_t n = on_cpu() ? 96 : 4;
    sweep_job(&(job){.equation = "aib,bj->jai",
                     {['a'] = 3, ['b'] = n, ['i'] = n, ['j'] = n},
                     .fails_system_files = true},
              "pthread_create", "cuMemcpyAsync");
}

static void a_contraction_through_temporaries(void) {
    sweep_job(&(job){"iak,kj->ij",
                     {['a'] = 2, ['i'] = 4, ['j'] = 3, ['k'] = 5},
                     .strategy = "presum",
                     .placement = ON_DEVICE},
              "mmap", "cuLaunchKernel");
}

static void a_matrix_product(void) {
    sweep_job(&(job){"ik,kj->ij",
                     {['i'] = 4, ['j'] = 3, ['k'] = 5},
                     .strategy = on_cpu() ? "outer" : "gemm",
                     .placement = ON_DEVICE},
              "aligned_alloc", "cublasGemmStridedBatchedEx");
}

/* Threads or blocks each sum a part, and the parts are then joined. */
static void a_long_sum_is_split(void) {
    sweep_job(&(job){"ki,k->i",
                     {['i'] = 2, ['k'] = on_cpu() ? 1 << 18 : 1 << 12},
                     on_cpu() ? NULL : "elementwise",
                     .placement = ON_DEVICE,
                     .pace = on_cpu() ? PACE_QUICK : PACE_SLOWEST,
                     .telling_repeats = !on_cpu()},
              "posix_memalign", "cuLaunchKernel");
}

static void a_sliced_einsum(void) {
    sweep_job(&(job){"ab,bc,cd,da->a",
                     {['a'] = 2, ['b'] = 2, ['c'] = 2, ['d'] = 2},
                     .strategy = "plain",
                     .memory_limit = 48,
                     .placement = ON_DEVICE,
                     .explained = "sliced:"},
              "mmap", "cuLaunchKernel");
}

/* It adds in place, so the short part must be planned before the full one is written. */
static void a_sliced_einsum_with_a_short_part(void) {
    sweep_job(&(job){"ab,bc,c->a",
                     {['a'] = 3, ['b'] = 1, ['c'] = 1},
                     .strategy = "plain",
                     .memory_limit = 16,
                     .order = (const int[]){0, 1, 3, 2},
                     .placement = ON_DEVICE,
                     .explained = "the last of 1"},
              "mmap", "cuLaunchKernel");
}

/* Each slice's operands stream through the GPU. */
static void a_sliced_einsum_of_host_data(void) {
    sweep_job(&(job){"ai,bi,aj,bj->a",
                     {['a'] = 12, ['b'] = 12, ['i'] = 12, ['j'] = 12},
                     "plain",
                     2048,
                     ON_HOST,
                     .pace = PACE_SLOWEST,
                     .explained = "sliced:"},
              NULL, "cuMemHostAlloc");
}

/* It takes several tiles of the output, each of several terms, and some are ragged or scattered. */
static void a_tiled_contraction(void) {
    sweep_job(&(job){"ki,kj->ij",
                     {['i'] = 11, ['j'] = 6, ['k'] = 13},
                     "plain",
                     1536,
                     ON_HOST,
                     .explained = "tiles:"},
              NULL, "cuStreamWaitEvent");
}

/* It is large enough to be planned again, in smaller tiles, when memory runs out. */
static void tiles_are_added_to_an_output_on_the_device(void) {
    sweep_job(&(job){"ik,k->i",
                     {['i'] = 2, ['k'] = BUDGET_LEAST_BYTES / 16},
                     "plain",
                     0,
                     OUTPUT_ON_DEVICE,
                     .pace = PACE_SLOW},
              NULL, "cuEventRecord");
}

/* Over ten operands, the order comes from the other search. That needs no GPU. */
static void an_einsum_of_many_operands(void) {
    job chain = {.equation = on_cpu() ? "ab,bc,cd,de,ef,fg,gh,hi,ij,jk,kl,lm->am" : "ab,bc,cd->ad",
                 .strategy = "plain"};
    for (const char *at = chain.equation; *at; at++)
        chain.extents[(int)*at] = *at >= 'a' ? 2 : 0;
    sweep_job(&chain, "reallocarray", "cuLaunchKernel");
}

enum { RING_SIDE = 4096 };

/* Two products and a dot product, which can be cut with nothing repeated. */
static void count_ring(const trial *given, double *outputs) {
    (void)given;
    outputs[0] = (2.0 * RING_SIDE + 1) * RING_SIDE * RING_SIDE;
}

static brim_status search_ring(trial *self) {
    const int64_t labels[] = {0, 1, 2, 3, 0}, extents[] = {RING_SIDE, RING_SIDE};
    brim_operand inputs[4];
    for (int i = 0; i < 4; i++)
        inputs[i] = (brim_operand){{BRIM_F64, 2, extents, NULL}, labels + i, false};
    brim_plan_options options = {.size = sizeof options, .memory_limit = 64 << 20};
    brim_path_info info = {.size = sizeof info};
    TRY(brim_network_path(4, inputs, &(brim_operand){.layout.type = BRIM_F64}, &options,
                          (int[6]){0}, NULL, &info));
    self->outputs[0] = info.multiply_adds;
    return BRIM_OK;
}

static brim_status keep_nothing(trial *self, brim_status status) {
    (void)self;
    return status;
}

static void a_costly_network_is_searched_within_a_limit(void) {
    if (on_cpu())
        sweep(&(flow){"the long search", NULL, 1, 1, 1, count_ring, .work = search_ring,
                      .clean_up = keep_nothing, .telling_call = "aligned_alloc",
                      .pace = PACE_SLOWEST});
}

static void a_contraction_of_buffers(void) {
    sweep_job(&(job){"ik,jk->ij",
                     {['i'] = 4, ['j'] = 3, ['k'] = 5},
                     "plain",
                     .placement = IN_BUFFERS,
                     .pace = on_cpu() ? PACE_QUICK : PACE_SLOWEST},
              "mmap", "cuLaunchKernel");
}

static void an_einsum_of_buffers(void) {
    sweep_job(&(job){"ab,bc,c->a",
                     {['a'] = 2, ['b'] = 3, ['c'] = 2},
                     "plain",
                     0,
                     IN_BUFFERS,
                     .explained = "step 0",
                     .pace = on_cpu() ? PACE_QUICK : PACE_SLOWEST},
              "mmap", "cuLaunchKernel");
}

static void a_plan_is_specialized(void) {
    sweep_job(&(job){"ik,k->i",
                     {['i'] = 4, ['k'] = 5},
                     "elementwise",
                     0,
                     ON_DEVICE,
                     BRIM_TUNING_SPECIALIZE,
                     .pace = PACE_SLOWEST,
                     .explained = "specialized"},
              NULL, "cuLaunchKernel");
}

/* It adds into D, so the candidates write to a temporary. One wins, and one loses. */
static void a_plan_is_measured(void) {
    sweep_job(&(job){"ik,kj->ij",
                     {['i'] = 4, ['j'] = 4, ['k'] = 300},
                     .placement = ON_DEVICE,
                     .tuning = BRIM_TUNING_MEASURE,
                     .telling_repeats = 2,
                     .pace = PACE_SLOWEST},
              NULL, "cuEventElapsedTime");
}

/* The first run, which starts cuBLAS and takes its workspace. */
static void a_matrix_product_is_captured(void) {
    sweep_job(&(job){"ik,kj->ij",
                     {['i'] = 4, ['j'] = 3, ['k'] = 5},
                     "gemm",
                     0,
                     ON_DEVICE,
                     .is_captured = true},
              NULL, "cuGraphRetainUserObject");
}

/* The first run, which compiles and takes temporaries. */
static void a_permuted_product_is_captured(void) {
    sweep_job(&(job){"aib,bja->ij",
                     {['a'] = 2, ['b'] = 3, ['i'] = 4, ['j'] = 3},
                     "ttgt",
                     0,
                     ON_DEVICE,
                     .is_captured = true},
              NULL, "cuGraphRetainUserObject");
}

TEST_MAIN(TEST_CASE(a_contraction_of_host_data), TEST_CASE(a_contraction_through_temporaries),
          TEST_CASE(a_matrix_product), TEST_CASE(a_long_sum_is_split), TEST_CASE(a_sliced_einsum),
          TEST_CASE(a_sliced_einsum_with_a_short_part), TEST_CASE(a_sliced_einsum_of_host_data),
          TEST_CASE(a_tiled_contraction), TEST_CASE(tiles_are_added_to_an_output_on_the_device),
          TEST_CASE(an_einsum_of_many_operands),
          TEST_CASE(a_costly_network_is_searched_within_a_limit),
          TEST_CASE(a_contraction_of_buffers), TEST_CASE(an_einsum_of_buffers),
          TEST_CASE(a_plan_is_specialized), TEST_CASE(a_plan_is_measured),
          TEST_CASE(a_matrix_product_is_captured), TEST_CASE(a_permuted_product_is_captured))
