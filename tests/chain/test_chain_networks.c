/* When networks are fused, and what holds for them on every device. */
#include "chain/network.h"
#include "contract/target.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

/* Two small matrices act on each of many vectors. */
static const char *const TWO_FACTORS[] = {"ab", "bc", "cd", "ad"};

static bool is_fused(const network *self) {
    return strstr(self->explanation, "fused into step") != NULL;
}

static double explained(const network *self, const char *words) {
    const char *at = strstr(self->explanation, words);
    CHECK(at);
    return strtod(at + strlen(words), NULL);
}

/* The CPU has its own test, for each instruction set. Each trial here compiles a kernel. */
static void random_networks_match_the_reference(void) {
    int count = target_is("cpu") ? 0 : target_is("sim") ? 5 : 30;
    if (count)
        CHECK(check_random_networks(0, count).fused > count / 2);
}

/* Plans it from layouts alone, with default options but for the strategy. */
static void explain_two_factors(network *self, int64_t vectors, int64_t side,
                                const char *strategy) {
    int64_t extents[][2] = {{vectors, side}, {side, side}, {side, side}, {vectors, side}};
    brim_operand operands[4];
    int64_t labels[][2] = {{0, 1}, {1, 2}, {2, 3}, {0, 3}};
    for (int i = 0; i < 4; i++)
        operands[i] = (brim_operand){{BRIM_F64, 2, extents[i], NULL}, labels[i], false};
    brim_plan_options options = {sizeof options, .device = target_device(), .strategy = strategy,
                                 .order = (const int[]){0, 1, 3, 2}};
    free(self->explanation);
    CHECK_OK(brim_plan_network(3, operands, operands + 3, &options, &self->plan));
    CHECK_OK(brim_plan_explain(self->plan, NULL, (brim_data){0}, NULL, &self->explanation));
    brim_plan_destroy(self->plan);
}

static void only_what_gains_is_fused(void) {
    network self = {0};
    explain_two_factors(&self, 2000000, 8, NULL);
    CHECK(is_fused(&self) && explained(&self, "peak memory: ") < 1 << 20);
    explain_two_factors(&self, 2000000, 8, "unfused");
    CHECK(!is_fused(&self) && explained(&self, "peak memory: ") >= 2000000 * 8.0 * sizeof(double));
    explain_two_factors(&self, 1000, 8, NULL);
    CHECK(!is_fused(&self));
    explain_two_factors(&self, 3000, 3000, NULL);
    CHECK(!is_fused(&self));
    free(self.explanation);
}

/* The intermediate is ten times the limit, and the last slice is short. */
static void a_chain_runs_under_a_limit(void) {
    network self;
    network_start(&self, BRIM_F64, TWO_FACTORS, (int64_t[]){1009, 5, 7, 6});
    self.options.memory_limit = 5600;
    network_plan(&self);
    CHECK(is_fused(&self) && explained(&self, "peak memory: ") <= 5600);
    CHECK_OK(network_run(&self, NULL));
    expect(&self, 1, 0, &self.arrays[OUTPUT]);
    check_output(&self, 1e-13);
    network_close(&self);
}

/* The cut is along the output's rows, so the range leaves some of those to be written as zeros. */
static void a_chain_runs_a_range_of_slices(void) {
    network self;
    network_start(&self, BRIM_F64, TWO_FACTORS, (int64_t[]){1009, 5, 7, 6});
    self.options.memory_limit = 5600;
    network_plan(&self);
    int64_t slices = brim_plan_slice_count(self.plan);
    CHECK(is_fused(&self) && slices > 3);
    brim_run_options options = {.size = sizeof options, .slices = &(brim_slice_range){0, 3}};
    brim_data output = array_tensor(&self.arrays[OUTPUT]).data;
    CHECK_OK(brim_plan_run(self.plan, self.inputs, output, &options));
    options.slices = &(brim_slice_range){3, slices - 3};
    options.beta = &(brim_scalar){1, 0};
    CHECK_OK(brim_plan_run(self.plan, self.inputs, output, &options));
    expect(&self, 1, 0, &self.arrays[OUTPUT]);
    check_output(&self, 1e-13);
    network_close(&self);
}

static void a_chain_can_be_captured(void) {
    if (target_is("cpu"))
        return;
    network self;
    brim_graph *graph;
    brim_run_options options = {.size = sizeof options};
    network_start(&self, BRIM_F64, TWO_FACTORS, (int64_t[]){1009, 5, 7, 6});
    network_plan(&self);
    brim_data output = array_tensor(&self.arrays[OUTPUT]).data;
    CHECK_OK(brim_stream_create(target_device(), &options.stream));
    CHECK_OK(brim_capture_begin(options.stream));
    CHECK_OK(brim_plan_run(self.plan, self.inputs, output, &options));
    CHECK_OK(brim_capture_end(options.stream, &graph));
    expect(&self, 1, 0, &self.arrays[OUTPUT]);
    CHECK_OK(brim_graph_launch(graph, options.stream));
    CHECK_OK(brim_stream_synchronize(options.stream));
    check_output(&self, 1e-13);
    CHECK_OK(brim_graph_destroy(graph));
    CHECK_OK(brim_stream_destroy(options.stream));
    network_close(&self);
}

static void scale_array(array *self, double by) {
    for (int64_t at = 0; at < self->span; at++) {
        element_store(self->type, self->block, at, (brim_scalar){by * creal(self->values[at]), 0});
        self->values[at] = element_load(self->type, self->block, at).real;
    }
}

/* The intermediate is near 2^20, far past the range of f16. The bound is the error of rounding it
 * to the type's precision, as a library that multiplies two at a time does. */
static void a_16_bit_chain_neither_overflows_nor_loses_more_than_its_type(void) {
    static const brim_type TYPES[] = {BRIM_F16, BRIM_BF16};
    enum { SIDE = 32 };
    for (int i = 0; i < 2; i++) {
        network self;
        network_start(&self, TYPES[i], TWO_FACTORS, (int64_t[]){200, SIDE, SIDE, SIDE});
        scale_array(&self.arrays[0], 0x1p10);
        scale_array(&self.arrays[1], 0x1p10);
        scale_array(&self.arrays[2], 0x1p-12);
        network_plan(&self);
        CHECK(is_fused(&self));
        CHECK_OK(network_run(&self, NULL));
        expect(&self, 1, 0, &self.arrays[OUTPUT]);
        check_output(&self, ldexp(0x1p8 * SIDE / 2, -significand_bits(TYPES[i])));
        network_close(&self);
    }
}

/* The products are large, and not worth fusing, so the intermediate's bytes show its type. */
static void a_large_bf16_intermediate_is_bf16_on_a_gpu(void) {
    enum { SIDE = 16384 };
    static const struct {
        brim_type type;
        brim_precision precision;
        int gpu_bytes;
    } cases[] = {{BRIM_BF16, BRIM_PRECISION_DEFAULT, 2},
                 {BRIM_F16, BRIM_PRECISION_DEFAULT, 4},
                 {BRIM_BF16, BRIM_PRECISION_F64, 8}};
    for (int i = 0; i < 3 && !target_is("cpu"); i++) {
        network self;
        brim_layout square = DENSE(cases[i].type, SIDE, SIDE);
        brim_plan_options options = {sizeof options, .device = target_device(),
                                     .precision = cases[i].precision};
        CHECK_OK(brim_plan_einsum("ab,bc,cd->ad", 3, (brim_layout[]){square, square, square},
                                  &square, &options, &self.plan));
        CHECK_OK(brim_plan_explain(self.plan, NULL, (brim_data){0}, NULL, &self.explanation));
        double bytes = explained(&self, "peak memory: ") / SIDE / SIDE;
        CHECK(bytes >= cases[i].gpu_bytes && (cases[i].gpu_bytes > 2 || bytes < 4));
        free(self.explanation);
        brim_plan_destroy(self.plan);
    }
}

enum { MANY = 48 };

/* It has the labels from `first` on, each of extent 2, and one element. */
static brim_operand repeating_operand(brim_type type, int first, int rank) {
    static int64_t labels[2 * MANY], extents[MANY], strides[MANY];
    for (int i = 0; i < 2 * MANY; i++) {
        labels[i] = i;
        extents[i / 2] = 2;
    }
    return (brim_operand){{type, rank, extents, strides}, labels + first, false};
}

/* A problem has at most 64 labels, but a step has more until it is refused or its cuts drop out. */
static void a_step_may_have_over_64_labels(void) {
    enum { HALF = 33, CUTS = 40 };
    network self = {.options = fused_options()};
    brim_operand scalar = repeating_operand(BRIM_F16, 0, 0);
    brim_operand inputs[] = {repeating_operand(BRIM_F16, 0, MANY),
                             repeating_operand(BRIM_F16, MANY, MANY), scalar, scalar};
    brim_plan_options options = {sizeof options, .order = (const int[]){0, 1, 2, 3}};
    CHECK_ERROR(brim_plan_network(3, inputs, &scalar, &options, &self.plan), BRIM_ERROR_TOO_LARGE,
                "step 0", "overflows 2^63");

    brim_cut cuts[CUTS];
    for (int i = 0; i < CUTS; i++)
        cuts[i] = (brim_cut){i, 2};
    for (int i = 0; i < 4; i++)
        inputs[i] = repeating_operand(BRIM_F32, i % 2 * HALF, HALF);
    self.options.order = (const int[]){0, 1, 4, 2, 5, 3};
    self.options.cuts = cuts;
    self.options.cut_count = CUTS;
    CHECK_OK(brim_plan_network(4, inputs, &scalar, &self.options, &self.plan));
    CHECK_OK(brim_plan_explain(self.plan, NULL, (brim_data){0}, NULL, &self.explanation));
    CHECK(is_fused(&self) && explained(&self, "slices: ") == 0x1p40);
    free(self.explanation);
    brim_plan_destroy(self.plan);
}

TEST_MAIN(TEST_CASE(random_networks_match_the_reference), TEST_CASE(only_what_gains_is_fused),
          TEST_CASE(a_chain_runs_under_a_limit), TEST_CASE(a_chain_runs_a_range_of_slices),
          TEST_CASE(a_chain_can_be_captured),
          TEST_CASE(a_16_bit_chain_neither_overflows_nor_loses_more_than_its_type),
          TEST_CASE(a_large_bf16_intermediate_is_bf16_on_a_gpu),
          TEST_CASE(a_step_may_have_over_64_labels))
