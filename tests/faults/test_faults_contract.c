/* Contractions and einsums under every failure. */
#include "contract/room.h"
#include "faults/sweep.h"

#include <string.h>

enum { MOST_OPERANDS = 13, MOST_MODES = 4, LETTERS = 128 };

/* Work that is repeated after a lack of memory must not add twice. */
enum { BETA = 2 };

typedef struct job {
    const char *equation; /* the last term is the output's */
    int64_t extents[LETTERS];
    const char *strategy;
    size_t memory_limit;
    enum { ON_HOST, OUTPUT_ON_DEVICE, ON_DEVICE } placement;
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
    int uploaded, attempts;
} state;

static double *on_host(const trial *self, const shapes *all, int operand) {
    return operand < all->input_count ? self->inputs + all->offsets[operand] : self->outputs;
}

static bool is_on_device(const trial *self, const shapes *all, int operand) {
    const job *wanted = self->variant;
    return wanted->placement >= (operand < all->input_count ? ON_DEVICE : OUTPUT_ON_DEVICE);
}

/* An input goes only once, so that a failed run's damage to it would show. */
static brim_status upload(trial *self, const shapes *all) {
    state *own = self->state;
    if (own->attempts++ > 0)
        TRY(brim_stream_synchronize(own->stream));
    for (size_t i = 0; i < all->elements[all->input_count]; i++)
        self->outputs[i] = (double)i;
    for (int operand = own->uploaded; operand <= all->input_count; operand++) {
        void **block = &own->blocks[operand];
        size_t bytes = all->elements[operand] * sizeof(double);
        own->uploaded = operand;
        if (!is_on_device(self, all, operand))
            continue;
        if (!*block)
            TRY(brim_alloc(brim_device_pool(self->device), bytes, own->stream, block));
        TRY(brim_copy(*block, on_host(self, all, operand), bytes, own->stream));
    }
    return BRIM_OK;
}

/* The inputs come back too, to show any change. */
static brim_status download(trial *self, const shapes *all) {
    state *own = self->state;
    for (int operand = 0; operand <= all->input_count; operand++)
        if (is_on_device(self, all, operand))
            TRY(brim_copy(on_host(self, all, operand), own->blocks[operand],
                          all->elements[operand] * sizeof(double), own->stream));
    return brim_stream_synchronize(own->stream);
}

static brim_status contract(trial *self) {
    const job *wanted = self->variant;
    state *own = self->state;
    shapes all = {0};
    read_shapes(wanted, &all);
    TRY(trial_open(self));
    if (!own->stream)
        TRY(brim_stream_create(self->device, &own->stream));
    brim_plan_options options = {sizeof options, .device = self->device,
                                 .strategy = wanted->strategy,
                                 .memory_limit = wanted->memory_limit};
    if (!own->plan)
        TRY(brim_plan_einsum(wanted->equation, all.input_count, all.layouts,
                             &all.layouts[all.input_count], &options, &own->plan));
    TRY(upload(self, &all));
    brim_data data[MOST_OPERANDS] = {0};
    for (int operand = 0; operand <= all.input_count; operand++)
        data[operand].pointer =
            is_on_device(self, &all, operand) ? own->blocks[operand] : on_host(self, &all, operand);
    brim_run_options run = {sizeof run, .beta = &(brim_scalar){BETA, 0}, .stream = own->stream};
    TRY(brim_plan_run(own->plan, data, data[all.input_count], &run));
    return wanted->placement != ON_HOST ? download(self, &all) : BRIM_OK;
}

static brim_status clean_up(trial *self, brim_status status) {
    state *own = self->state;
    brim_plan_destroy(own->plan);
    for (int operand = 0; operand < MOST_OPERANDS; operand++)
        CLEAN_UP(status,
                 brim_free(brim_device_pool(self->device), own->blocks[operand], own->stream));
    CLEAN_UP(status, brim_stream_destroy(own->stream));
    return status;
}

static bool on_cpu(void) {
    return strcmp(test_device_name(), "cpu") == 0;
}

static void sweep_job(const job *wanted, const char *call_on_cpu, const char *call_on_gpu) {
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
                  .is_slow = all.elements[0] * sizeof(double) >= ROOM_LEAST_BYTES,
                  .telling_call = on_cpu() ? call_on_cpu : call_on_gpu});
}

/* On the CPU it is large enough for the worker threads. */
static void a_contraction_of_host_data(void) {
    int64_t n = on_cpu() ? 96 : 4;
    sweep_job(&(job){.equation = "aib,bj->jai", {['a'] = 3, ['b'] = n, ['i'] = n, ['j'] = n}},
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

static void a_sliced_einsum(void) {
    sweep_job(&(job){"ab,bc,cd,da->a",
                     {['a'] = 2, ['b'] = 2, ['c'] = 2, ['d'] = 2},
                     .strategy = "plain",
                     .memory_limit = 48,
                     .placement = ON_DEVICE},
              "mmap", "cuLaunchKernel");
}

/* It takes several tiles of the output, each of several terms, and some are ragged or scattered. */
static void a_tiled_contraction(void) {
    if (on_cpu())
        return;
    sweep_job(&(job){"ki,kj->ij", {['i'] = 11, ['j'] = 6, ['k'] = 13}, "plain", 1536, ON_HOST},
              NULL, "cuStreamWaitEvent");
}

/* It is large enough to be planned again, in smaller tiles, when memory runs out. */
static void tiles_are_added_to_an_output_on_the_device(void) {
    if (on_cpu())
        return;
    sweep_job(
        &(job){"ik,k->i", {['i'] = 2, ['k'] = ROOM_LEAST_BYTES / 16}, "plain", 0, OUTPUT_ON_DEVICE},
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

TEST_MAIN(TEST_CASE(a_contraction_of_host_data), TEST_CASE(a_contraction_through_temporaries),
          TEST_CASE(a_matrix_product), TEST_CASE(a_sliced_einsum), TEST_CASE(a_tiled_contraction),
          TEST_CASE(tiles_are_added_to_an_output_on_the_device),
          TEST_CASE(an_einsum_of_many_operands))
