/* Running plans of many inputs. Values are small integers, so every order gives the same sums. */
#include "contract/target.h"
#include "device/device.h"
#include "einsum/sample.h"
#include "elements.h"

#include <complex.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* "plain" takes no scratch, and has few kernels for the simulator to compile. */
static brim_plan_options options_with(size_t memory_limit, bool plain) {
    brim_plan_options options = target_options(-1);
    options.memory_limit = memory_limit;
    options.strategy = plain || target_is("sim") ? "plain" : NULL;
    return options;
}

static double explained(brim_plan *plan, const char *key) {
    char *explanation;
    CHECK_OK(brim_plan_explain(plan, NULL, (brim_data){0}, NULL, &explanation));
    const char *found = strstr(explanation, key);
    double value = found ? strtod(found + strlen(key), NULL) : 0;
    free(explanation);
    return value;
}

/* Gives the most bytes that the run held. It must hold none afterwards. */
static size_t run_watched(brim_plan *plan, const brim_data *inputs, brim_data output,
                          const brim_run_options *options) {
    brim_pool *pool = brim_device_pool(target_device());
    brim_pool_statistics before = {.size = sizeof before}, after = before;
    CHECK_OK(brim_pool_reset_peaks(pool));
    CHECK_OK(brim_pool_query(pool, &before));
    CHECK_OK(brim_plan_run(plan, inputs, output, options));
    CHECK_OK(brim_pool_query(pool, &after));
    CHECK_EQUAL(after.live, before.live);
    return after.peak_live - before.live;
}

/* The inputs, the output and the addend. */
enum { MAX_ARRAYS = SAMPLE_MAX_INPUTS + 2, MAX_SPAN = 625 };

typedef struct experiment {
    sample network;
    double complex values[MAX_ARRAYS][MAX_SPAN], expected[MAX_SPAN];
    double complex on_host[MAX_ARRAYS][MAX_SPAN]; /* in each operand's own type */
    void *arrays[MAX_ARRAYS];
    brim_data data[MAX_ARRAYS];
    brim_scalar alpha, beta;
    int addend; /* the number of its array */
    bool resident;
} experiment;

static int64_t offset_of(const sample *network, int operand, const int64_t *index) {
    const sample_tensor *tensor = &network->tensors[operand];
    int64_t offset = tensor->origin;
    for (int mode = 0; mode < network->operands[operand].layout.rank; mode++)
        offset += index[tensor->label_numbers[mode]] * tensor->strides[mode];
    return offset;
}

/* One loop over every label at once. */
static void find_expected(experiment *self) {
    const sample *network = &self->network;
    int count = network->input_count;
    double complex sums[MAX_SPAN] = {0};
    bool written[MAX_SPAN] = {false};
    int64_t index[SAMPLE_MAX_LABELS] = {0};
    for (int carry = -1; carry < network->label_count;) {
        double complex term = 1;
        for (int input = 0; input < count; input++) {
            double complex value = self->values[input][offset_of(network, input, index)];
            term *= network->operands[input].conjugate ? conj(value) : value;
        }
        sums[offset_of(network, count, index)] += term;
        written[offset_of(network, count, index)] = true;
        for (carry = 0; carry < network->label_count; index[carry++] = 0)
            if (++index[carry] < network->extents[carry])
                break;
    }
    for (int at = 0; at < MAX_SPAN; at++) {
        double complex value = (self->alpha.real + self->alpha.imag * I) * sums[at] +
                               self->beta.real * self->values[self->addend][at];
        value = network->operands[count].conjugate ? conj(value) : value;
        self->expected[at] = written[at] ? value : self->values[count][at];
    }
}

static void fill_array(test_random *random, experiment *self, int number, bool on_device) {
    int operand = number < self->network.input_count ? number : self->network.input_count;
    const sample_tensor *tensor = &self->network.tensors[operand];
    brim_type type = self->network.operands[operand].layout.type;
    for (int at = 0; at < tensor->span; at++) {
        brim_scalar value = {test_random_chance(random, 0.6) ? 1 : -1, 0};
        value.imag = is_complex(type) ? (double)test_random_between(random, -1, 1) : 0;
        self->values[number][at] = value.real + value.imag * I;
        element_store(type, self->on_host[number], at, value);
    }
    size_t size = brim_type_size(type);
    self->arrays[number] = on_device ? target_alloc(self->on_host[number], tensor->span * size)
                                     : self->on_host[number];
    self->data[number].pointer = (char *)self->arrays[number] + tensor->origin * size;
}

static void draw_experiment(test_random *random, experiment *self) {
    static const brim_type types[] = {BRIM_F64, BRIM_F32, BRIM_C128, BRIM_F16, BRIM_C64, BRIM_BF16};
    int count = (int)test_random_between(random, 3, test_random_chance(random, 0.7) ? 6 : 14);
    sample_draw(random, count, 7, 4, &self->network);
    int type_count = target_is("cpu") && test_random_chance(random, 0.5) ? 6 : 1;
    for (int operand = 0; operand <= count; operand++) {
        /* The output is wide enough to hold every sum exactly. */
        int last = operand == count && type_count > 1 ? 2 : type_count - 1;
        self->network.operands[operand].layout.type = types[test_random_between(random, 0, last)];
        self->network.operands[operand].conjugate = test_random_chance(random, 0.3);
    }
    bool complex_output = is_complex(self->network.operands[count].layout.type);
    self->alpha = (brim_scalar){(double)test_random_between(random, -2, 4), complex_output};
    self->beta = (brim_scalar){(double)test_random_between(random, 0, 2), 0};
    self->addend = count + test_random_chance(random, 0.5);
    self->resident = test_random_chance(random, 0.8);
    for (int number = 0; number < count + 2; number++)
        fill_array(random, self, number, self->resident || test_random_chance(random, 0.5));
    find_expected(self);
}

/* Checks the output, and the gaps in it, and then restores it. */
static void check_output(experiment *self, int trial) {
    int count = self->network.input_count;
    brim_type type = self->network.operands[count].layout.type;
    int64_t span = self->network.tensors[count].span;
    double complex fetched[MAX_SPAN];
    target_copy(fetched, self->arrays[count], span * brim_type_size(type));
    for (int at = 0; at < span; at++) {
        brim_scalar value = element_load(type, fetched, at);
        double complex expected = is_complex(type) ? self->expected[at] : creal(self->expected[at]);
        if (value.real + value.imag * I != expected)
            FAIL("trial %d has %g%+gi at %d, not %g%+gi", trial, value.real, value.imag, at,
                 creal(expected), cimag(expected));
        double complex old = self->values[count][at];
        element_store(type, fetched, at, (brim_scalar){creal(old), cimag(old)});
    }
    target_copy(self->arrays[count], fetched, span * brim_type_size(type));
}

/* Gives the plan's peak memory, or 0 if no slicing fits the limit. */
static size_t try_plan(experiment *self, const brim_plan_options *options, int trial) {
    const sample *network = &self->network;
    int count = network->input_count;
    brim_plan *plan;
    brim_status status =
        brim_plan_network(count, network->operands, &network->operands[count], options, &plan);
    /* A slice of single elements always fits a limit with room for one of each result. */
    if (status == BRIM_ERROR_OUT_OF_MEMORY && options->memory_limit < sizeof(double[2]) * count)
        return 0;
    CHECK_OK(status);
    brim_run_options run = {.size = sizeof run,
                            .alpha = &self->alpha,
                            .beta = &self->beta,
                            .addend = self->data[self->addend]};
    char *explanation;
    status = brim_plan_explain(plan, self->data, self->data[count], &run, &explanation);
    /* Nor may a few hundred bytes have room for tiles of host operands. */
    if (status == BRIM_ERROR_OUT_OF_MEMORY && !self->resident && options->memory_limit < 2048) {
        CHECK_ERROR(status, BRIM_ERROR_OUT_OF_MEMORY, "smallest tiles");
        brim_plan_destroy(plan);
        return 0;
    }
    CHECK_OK(status);
    size_t peak =
        strtoull(strstr(explanation, "peak memory: ") + strlen("peak memory: "), NULL, 10);
    free(explanation);
    size_t held = run_watched(plan, self->data, self->data[count], &run);
    CHECK(peak > 0 || (self->alpha.real == 0 && self->alpha.imag == 0));
    CHECK(!options->memory_limit ||
          (peak <= options->memory_limit && held <= options->memory_limit));
    if (options->strategy)
        CHECK_EQUAL(held, peak);
    check_output(self, trial);
    brim_plan_destroy(plan);
    return peak;
}

static void random_networks_match_a_loop_sliced_or_not(void) {
    static experiment self;
    int trials = target_is("cpu") ? 400 : 30, sliced = 0;
    for (int trial = 0; trial < trials; trial++) {
        test_random random = test_random_start(trial);
        draw_experiment(&random, &self);
        int order[2 * SAMPLE_MAX_INPUTS];
        sample_draw_order(&random, self.network.input_count, order);
        brim_plan_options options = options_with(0, trial % 2 || !target_is("cpu"));
        options.order = trial % 3 ? NULL : order;
        size_t peak = try_plan(&self, &options, trial);
        options.memory_limit = peak / test_random_between(&random, 2, 4);
        sliced += try_plan(&self, &options, trial) > 0;
        for (int number = 0; number < self.network.input_count + 2; number++)
            if (self.arrays[number] != self.on_host[number])
                target_free(self.arrays[number]);
    }
    CHECK(sliced > trials / 3);
}

/* The first range takes beta and the addend, and the others add to the output. */
static void run_in_ranges(test_random *random, experiment *self, brim_plan *plan) {
    int count = self->network.input_count;
    int64_t slices = brim_plan_slice_count(plan), start = test_random_between(random, 0, slices);
    brim_slice_range range = {start, test_random_between(random, 0, slices - start)};
    brim_run_options run = {.size = sizeof run,
                            .alpha = &self->alpha,
                            .beta = &self->beta,
                            .addend = self->data[self->addend],
                            .slices = &range};
    run_watched(plan, self->data, self->data[count], &run);
    run.beta = &(brim_scalar){1, 0};
    run.addend = (brim_data){0};
    for (int64_t done = range.count; done < slices; done += range.count) {
        range.first = (start + done) % slices;
        int64_t left = slices - (done > range.first ? done : range.first);
        range.count = test_random_between(random, 0, left);
        run_watched(plan, self->data, self->data[count], &run);
    }
}

static void any_cuts_and_ranges_add_up_to_the_whole(void) {
    static experiment self;
    int trials = target_is("cpu") ? 300 : 12, sliced = 0;
    for (int trial = 0; trial < trials; trial++) {
        test_random random = test_random_start(1000 + trial);
        draw_experiment(&random, &self);
        const sample *network = &self.network;
        int count = network->input_count, order[2 * SAMPLE_MAX_INPUTS];
        /* Adding to a conjugated output would conjugate what it holds. */
        self.network.operands[count].conjugate = false;
        find_expected(&self);
        brim_cut cuts[SAMPLE_MAX_LABELS];
        brim_plan_options options = options_with(0, trial % 2 || !target_is("cpu"));
        sample_draw_order(&random, count, order);
        options.order = order;
        options.cuts = cuts;
        for (unsigned tries = target_is("cpu") ? 1 + trial % 5 : 2, taken = 0; tries > 0; tries--) {
            int input = (int)test_random_between(&random, 0, count - 1);
            const sample_tensor *own = &network->tensors[input];
            if (network->operands[input].layout.rank == 0 || own->extents[0] < 2 ||
                taken >> own->label_numbers[0] & 1)
                continue;
            taken |= 1U << own->label_numbers[0];
            cuts[options.cut_count++] = (brim_cut){own->labels[0], tries % 2 ? own->extents[0] : 2};
        }
        try_plan(&self, &options, trial);
        brim_plan *plan;
        brim_path_info info = {.size = sizeof info};
        const brim_operand *output = &network->operands[count];
        CHECK_OK(brim_plan_network(count, network->operands, output, &options, &plan));
        CHECK_OK(brim_network_path(count, network->operands, output, &options, order, NULL, &info));
        CHECK_EQUAL(brim_plan_slice_count(plan), info.slice_count);
        CHECK(!options.strategy || explained(plan, "peak memory: ") <= info.peak_memory);
        sliced += info.slice_count > 1;
        if (trial % 4 == 0 && target_is("cpu")) {
            brim_plan_destroy(plan);
            options.strategy = "fused";
            CHECK_OK(brim_plan_network(count, network->operands, output, &options, &plan));
        }
        run_in_ranges(&random, &self, plan);
        check_output(&self, trial);
        brim_plan_destroy(plan);
        for (int number = 0; number < count + 2; number++)
            if (self.arrays[number] != self.on_host[number])
                target_free(self.arrays[number]);
    }
    CHECK(sliced > trials / 3);
}

/* Contracts copies of `vector` and `matrix`, as the equation's terms have one label or two. */
static void check_einsum(const char *equation, brim_tensor vector, brim_tensor matrix,
                         brim_layout result, const double *expected) {
    brim_tensor inputs[16], output = target_series(result, NAN, 0);
    int count = 0;
    for (const char *term = equation; *term != '>'; term += strcspn(term, ",-") + 1)
        inputs[count++] = strcspn(term, ",-") == 1 ? vector : matrix;
    brim_plan_options options = options_with(0, false);
    CHECK_OK(brim_einsum(equation, count, inputs, &output, &options, NULL));
    CHECK_HOLDS(output, expected);
    target_free(output.data.pointer);
    target_free(vector.data.pointer);
    target_free(matrix.data.pointer);
}

static void a_dense_graph_is_planned(void) {
    check_einsum("a,b,c,d,ab,ac,ad,bc,bd,cd->ab", target_series(DENSE(BRIM_F64, 2), 1, 1),
                 target_series(DENSE(BRIM_F64, 2, 2), 1, 1), DENSE(BRIM_F64, 2, 2),
                 DOUBLES(297, 5092, 7638, 89872));
}

static void extents_of_one_broadcast_and_of_zero_sum_to_zero(void) {
    check_einsum("i,ij,j->ij", target_series(DENSE(BRIM_F64, 2), 2, 1),
                 target_series(DENSE(BRIM_F64, 1, 2), 1, 9), DENSE(BRIM_F64, 2, 2),
                 DOUBLES(4, 60, 6, 90));
    check_einsum("i,ij,ij->i", target_series(DENSE(BRIM_F64, 2), 1, 1),
                 target_series(DENSE(BRIM_F64, 2, 0), 1, 1), DENSE(BRIM_F64, 2), DOUBLES(0, 0));
}

static void a_shared_label_makes_no_large_intermediate(void) {
    brim_layout matrix = DENSE(BRIM_F64, 500, 500);
    brim_plan_options options = options_with(0, true);
    brim_plan *plan;
    CHECK_OK(brim_plan_einsum("ij,jk,kl,jk->il", 4, (brim_layout[]){matrix, matrix, matrix, matrix},
                              &matrix, &options, &plan));
    CHECK_EQUAL(explained(plan, "peak memory: "), sizeof(double[2][500][500]));
    CHECK_EQUAL(explained(plan, "\nflops: "), 2 * (2 * 500 * 500 * 500 + 500 * 500));
    brim_plan_destroy(plan);
}

/* Halving 48 leaves 3 rows, and a third of that is one, but two fit. */
static void slices_are_as_wide_as_fits(void) {
    brim_layout matrix = DENSE(BRIM_F64, 48, 48);
    brim_plan_options options = options_with(sizeof(double[2][48]), false);
    brim_plan *plan;
    CHECK_OK(brim_plan_einsum("ij,jk,kl", 3, (brim_layout[]){matrix, matrix, matrix}, &matrix,
                              &options, &plan));
    CHECK_EQUAL(explained(plan, "slices: "), 24);
    CHECK_EQUAL(explained(plan, "\nflops: "), 4 * 48 * 48 * 48);
    brim_plan_destroy(plan);
}

static void a_chain_outlasts_the_alphabet(void) {
    enum { COUNT = 60 };
    brim_tensor shear = {DENSE(BRIM_F64, 2, 2),
                         {.pointer = target_alloc(DOUBLES(1, 1, 0, 1), sizeof(double[4]))}};
    brim_tensor inputs[COUNT], output = target_series(shear.layout, NAN, 0);
    char equation[5 * COUNT + 1];
    for (size_t i = 0; i < COUNT; i++) {
        inputs[i] = shear;
        snprintf(equation + 5 * i, 6, "\xd0%c\xd0%c%s", (char)(0x80 + i), (char)(0x81 + i),
                 i + 1 < COUNT ? "," : "");
    }
    brim_plan_options options = options_with(0, false);
    CHECK_OK(brim_einsum(equation, COUNT, inputs, &output, &options, NULL));
    CHECK_HOLDS(output, DOUBLES(1, COUNT, 0, 1));
    target_free(shear.data.pointer);
    target_free(output.data.pointer);
}

/* Adding each slice's 1 to an f16 output would stall at 2048. */
static void a_sliced_sum_is_rounded_once(void) {
    if (!target_is("cpu"))
        return; /* the loop over slices is the same on every device, and this one is long */
    brim_tensor ones = target_series(DENSE(BRIM_F16, 4096), 1, 0);
    brim_tensor output = target_series(SCALAR(BRIM_F16), NAN, 0);
    brim_plan_options options = options_with(sizeof(float[3]), false);
    CHECK_OK(brim_einsum("i,i,i", 3, (brim_tensor[]){ones, ones, ones}, &output, &options, NULL));
    CHECK_HOLDS(output, DOUBLES(4096));
    target_free(ones.data.pointer);
    target_free(output.data.pointer);
}

/* The given order makes an intermediate of 8 MiB, which the best one would not. */
static void megabytes_are_sliced_to_the_limit(void) {
    enum { SIDE = 1024, LIMIT = 3 << 20 };
    brim_tensor series = target_series(DENSE(BRIM_F64, SIDE), 1, 1);
    brim_layout layouts[] = {series.layout, series.layout, series.layout};
    double expected[SIDE];
    for (int i = 0; i < SIDE; i++)
        expected[i] = (i + 1) * (SIDE * (SIDE + 1.0) * (2 * SIDE + 1) / 6);
    for (size_t limit = 0; limit <= LIMIT; limit += LIMIT) {
        brim_tensor output = target_series(series.layout, NAN, 0);
        brim_plan_options options = options_with(limit, true);
        options.order = (int[]){0, 1, 3, 2};
        brim_plan *plan;
        CHECK_OK(brim_plan_einsum("i,j,j", 3, layouts, &output.layout, &options, &plan));
        size_t held = run_watched(plan, (brim_data[]){series.data, series.data, series.data},
                                  output.data, NULL);
        CHECK_EQUAL(held, limit ? 2 << 20 : 8 << 20);
        CHECK_HOLDS(output, expected);
        brim_plan_destroy(plan);
        target_free(output.data.pointer);
    }
    target_free(series.data.pointer);
}

/* The cube of [[1, 2], [3, 4]], a row or a column at a time. */
static brim_plan *plan_cube(brim_layout matrix) {
    brim_plan_options options = options_with(sizeof(double[2]), false);
    brim_plan *plan;
    CHECK_OK(brim_plan_einsum("ij,jk,kl", 3, (brim_layout[]){matrix, matrix, matrix}, &matrix,
                              &options, &plan));
    CHECK_EQUAL(explained(plan, "slices: "), 2);
    return plan;
}

/* The step that adds to a block's sums has no room for a second block to time itself on. */
static void a_sliced_sum_may_be_measured(void) {
    brim_tensor series = target_series(DENSE(BRIM_F64, 8), 1, 1);
    brim_tensor output = target_series(SCALAR(BRIM_F64), NAN, 0);
    brim_plan_options options = options_with(sizeof(double[3]), true);
    options.tuning = BRIM_TUNING_MEASURE;
    CHECK_OK(
        brim_einsum("i,i,i", 3, (brim_tensor[]){series, series, series}, &output, &options, NULL));
    CHECK_HOLDS(output, DOUBLES(36 * 36));
    target_free(series.data.pointer);
    target_free(output.data.pointer);
}

static void a_refused_run_leaves_the_output(void) {
    brim_tensor a = target_series(DENSE(BRIM_F64, 2, 2), 1, 1), d = target_series(a.layout, 5, 1);
    brim_plan *plan = plan_cube(a.layout);
    brim_data inputs[] = {a.data, a.data, a.data};
    brim_run_options run = {.size = sizeof run, .alpha = &(brim_scalar){1, 1}};
    brim_pool_statistics before = {.size = sizeof before}, after = before;
    CHECK_OK(brim_pool_query(brim_device_pool(target_device()), &before));
    CHECK_ERROR(brim_plan_run(plan, inputs, d.data, &run), BRIM_ERROR_ARGUMENT, "imaginary");
    CHECK_OK(brim_pool_query(brim_device_pool(target_device()), &after));
    CHECK_EQUAL(after.allocations, before.allocations);
    CHECK_ERROR(brim_plan_run(plan, NULL, d.data, NULL), BRIM_ERROR_ARGUMENT, "inputs is null");
    run = (brim_run_options){.size = sizeof run, .slices = &(brim_slice_range){1, 2}};
    CHECK_ERROR(brim_plan_run(plan, inputs, d.data, &run), BRIM_ERROR_ARGUMENT, "slices 0 to 1");
    inputs[2].pointer = (char *)a.data.pointer + 1;
    CHECK_ERROR(brim_plan_run(plan, inputs, d.data, NULL), BRIM_ERROR_ARGUMENT, "input 2",
                "aligned");
    inputs[1].place = (brim_place)7;
    CHECK_ERROR(brim_plan_run(plan, inputs, d.data, NULL), BRIM_ERROR_ARGUMENT,
                "input 1 has place 7");
    inputs[1].pointer = NULL;
    CHECK_ERROR(brim_plan_run(plan, inputs, d.data, NULL), BRIM_ERROR_ARGUMENT, "input 1 is null");
    inputs[0] = d.data;
    CHECK_ERROR(brim_plan_run(plan, inputs, d.data, NULL), BRIM_ERROR_OVERLAP, "input 0");
    CHECK_HOLDS(d, DOUBLES(5, 6, 7, 8));
    CHECK_EQUAL(run_watched(plan, (brim_data[]){a.data, a.data, a.data}, d.data, NULL), 16);
    CHECK_HOLDS(d, DOUBLES(37, 54, 81, 118));
    brim_plan_destroy(plan);
    target_free(a.data.pointer);
    target_free(d.data.pointer);
}

static void a_sliced_run_is_captured(void) {
    if (target_is("cpu"))
        return; /* it has no graphs */
    brim_device *device = target_device();
    brim_tensor a = target_series(DENSE(BRIM_F64, 2, 2), 1, 1), d = target_series(a.layout, 5, 1);
    brim_plan *plan = plan_cube(a.layout);
    brim_stream *stream;
    CUcontext previous;
    CUgraph graph;
    CUgraphExec launchable;
    CHECK_OK(brim_stream_create(device, &stream));
    CHECK_OK(device_enter(device, &previous));
    brim_run_options run = {.size = sizeof run, .cuda_stream = stream->handle};
    CHECK_OK(DRIVER(device, cuStreamBeginCapture, stream->handle, CU_STREAM_CAPTURE_MODE_GLOBAL));
    brim_pool_statistics before = {.size = sizeof before}, after = before;
    CHECK_OK(brim_pool_query(brim_device_pool(device), &before));
    CHECK_ERROR(brim_plan_run(plan, (brim_data[]){a.data, a.data, a.data},
                              (brim_data){.pointer = (double[4]){0}}, &run),
                BRIM_ERROR_UNSUPPORTED, "captured");
    CHECK_OK(brim_pool_query(brim_device_pool(device), &after));
    CHECK_EQUAL(after.allocations, before.allocations);
    CHECK_OK(brim_plan_run(plan, (brim_data[]){a.data, a.data, a.data}, d.data, &run));
    CHECK_OK(DRIVER(device, cuStreamEndCapture, stream->handle, &graph));
    brim_plan_destroy(plan);
    CHECK_HOLDS(d, DOUBLES(5, 6, 7, 8));
    CHECK_OK(DRIVER(device, cuGraphInstantiate, &launchable, graph, 0));
    CHECK_OK(DRIVER(device, cuGraphLaunch, launchable, stream->handle));
    CHECK_OK(brim_stream_synchronize(stream));
    CHECK_HOLDS(d, DOUBLES(37, 54, 81, 118));
    CHECK_OK(DRIVER(device, cuGraphExecDestroy, launchable));
    CHECK_OK(DRIVER(device, cuGraphDestroy, graph));
    CHECK_OK(device_leave(device, previous, BRIM_OK));
    CHECK_OK(brim_stream_destroy(stream));
    target_free(a.data.pointer);
    target_free(d.data.pointer);
}

TEST_MAIN(TEST_CASE(any_cuts_and_ranges_add_up_to_the_whole), TEST_CASE(a_dense_graph_is_planned),
          TEST_CASE(extents_of_one_broadcast_and_of_zero_sum_to_zero),
          TEST_CASE(a_shared_label_makes_no_large_intermediate),
          TEST_CASE(slices_are_as_wide_as_fits), TEST_CASE(a_chain_outlasts_the_alphabet),
          TEST_CASE(a_sliced_sum_is_rounded_once), TEST_CASE(a_sliced_sum_may_be_measured),
          TEST_CASE(megabytes_are_sliced_to_the_limit), TEST_CASE(a_refused_run_leaves_the_output),
          TEST_CASE(a_sliced_run_is_captured),
          TEST_CASE(random_networks_match_a_loop_sliced_or_not))
