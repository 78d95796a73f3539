/* Products of several operands, fused on the CPU. */
#include "chain/cpu/weights.h"
#include "chain/network.h"
#include "contract/cpu/machine.h"
#include "cpu/child.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static uint64_t first_trial;

/* These networks would fit whole in a large cache, and so have no tiles to test. */
static void assume_a_small_cache(void) {
    const machine *cpu;
    CHECK_OK(machine_get(&cpu));
    ((machine *)cpu)->cache_bytes = 64 << 10;
}

static cpu_chain_weights *own_weights(void) {
    const machine *cpu;
    CHECK_OK(machine_get(&cpu));
    return chain_weights_of(cpu);
}

/* Nor would tiles repay their overhead in such small networks. */
static void favour_tiles(cpu_chain_weights *weights) {
    weights->tile_start = 0;
    weights->spilled_byte = weights->crowded_byte = 1;
}

static void run_random_networks(void) {
    assume_a_small_cache();
    favour_tiles(own_weights());
    int count = test_is_thorough() ? 2500 : 100;
    fusion_counts counts = check_random_networks(first_trial, count);
    CHECK(counts.fused > count * 3 / 4 && counts.tiled > count / 4);
}

static void random_networks_match_the_reference(void) {
    static const char *const ISAS[] = {"portable", "avx2", "avx512"};
    for (int i = 0; i < 6; i++) {
        first_trial = (uint64_t)i * 10000;
        in_child(run_random_networks,
                 SETTINGS("BRIM_CPU_ISA", ISAS[i / 2], "BRIM_NUM_THREADS", i % 2 ? "3" : "1"));
    }
}

static void start_weighted_sum(network *self, int64_t terms, int64_t rows, int64_t columns) {
    assume_a_small_cache();
    network_start(self, BRIM_F32, (const char *const[]){"ab", "a", "ac", "bc"},
                  (int64_t[]){terms, rows, columns, 0});
    network_plan(self);
    CHECK(strstr(self->explanation, "fused, "));
}

static void repeat_a_split_sum(void) {
    network self;
    start_weighted_sum(&self, 80021, 9, 11);
    CHECK(strstr(self.explanation, "splits the sum"));
    float first[9 * 11];
    for (int run = 0; run < 8; run++) {
        CHECK_OK(network_run(&self, NULL));
        if (run == 0)
            memcpy(first, self.arrays[OUTPUT].block, sizeof first);
        CHECK(!memcmp((const char *)first, self.arrays[OUTPUT].block, sizeof first));
    }
    expect(&self, 1, 0, &self.arrays[OUTPUT]);
    check_output(&self, 1e-4);
    network_close(&self);
}

static void a_split_sum_repeats_bit_for_bit(void) {
    in_child(repeat_a_split_sum, SETTINGS("BRIM_NUM_THREADS", "4"));
}

/* With equal terms, the error of a running sum would grow with its length. */
static void sum_equal_terms(void) {
    enum { TERMS = 1000003 };
    network self;
    start_weighted_sum(&self, TERMS, 2, 2);
    for (int i = 0; i < self.input_count; i++)
        for (int64_t at = 0; at < self.arrays[i].span; at++)
            ((float *)self.arrays[i].block)[at] = i == 0 ? 0.1f : 1;
    CHECK_OK(network_run(&self, NULL));
    for (int64_t at = 0; at < self.arrays[OUTPUT].span; at++)
        self.arrays[OUTPUT].values[at] = (double)0.1f * TERMS;
    check_output(&self, 3e-6 * 0.1 * TERMS);
    network_close(&self);
}

static void a_long_sum_is_accurate(void) {
    in_child(sum_equal_terms, SETTINGS("BRIM_NUM_THREADS", "1"));
}

/* The tiles are then the largest that can be prefetched. */
static void favour_threads_and_long_runs(cpu_chain_weights *weights) {
    weights->memory_byte = weights->l3_byte = 1;
    weights->tile_start = 1e5;
    weights->unprefetched_byte = 10;
}

/* A tile of the result is one run, or a run for each column. The last tile is short, and the runs
 * start anywhere in a cache line. With an addend the same plan writes in place. */
static void stream_results_out(void) {
    assume_a_small_cache();
    favour_threads_and_long_runs(own_weights());
    for (int i = 0; i < 2; i++) {
        network self;
        network_start(&self, i ? BRIM_F16 : BRIM_F32,
                      (const char *const[]){"ab", "bc", "cd", i ? "da" : "ad"},
                      (int64_t[]){800011, 2, 2, 2});
        network_plan(&self);
        CHECK(strstr(self.explanation, "streams out") && !strstr(self.explanation, "tile whole"));
        for (brim_scalar beta = {0, 0}; beta.real <= 1; beta.real++) {
            CHECK_OK(
                network_run(&self, &(brim_run_options){sizeof(brim_run_options), .beta = &beta}));
            expect(&self, 1, beta.real, &self.arrays[OUTPUT]);
            check_output(&self, 1e-5);
        }
        network_close(&self);
    }
}

static void a_large_result_streams_out(void) {
    in_child(stream_results_out, SETTINGS("BRIM_NUM_THREADS", "8"));
}

/* It lets through the reports that come before any tile is done. */
static int cancel(void *data, double done) {
    *(double *)data = done;
    return done > 0;
}

static void cancel_a_run(void) {
    /* Modes that overlap make a run of many seconds from a small array. */
    enum { LONG = 1 << 14 };
    static float zeros[2 * LONG + 64], output[64 * 64];
    int64_t extents[] = {LONG, LONG, 64}, strides[] = {1, 1, 1};
    brim_tensor wide = {{BRIM_F32, 3, extents, strides}, {.pointer = zeros}};
    brim_tensor inputs[] = {wide, {{BRIM_F32, 2, extents, strides}, {.pointer = zeros}}, wide};
    brim_plan_options plan = fused_options();
    double done = 0;
    CHECK_ERROR(
        brim_einsum(
            "xab,xa,xac->bc", 3, inputs,
            &(brim_tensor){{BRIM_F32, 2, (int64_t[]){64, 64}, NULL}, {.pointer = output}}, &plan,
            &(brim_run_options){
                .size = sizeof(brim_run_options), .progress = cancel, .progress_data = &done}),
        BRIM_ERROR_CANCELLED, "cancelled");
    CHECK(done > 0 && done < 1);
}

static void a_long_run_can_be_cancelled(void) {
    in_child(cancel_a_run, SETTINGS("BRIM_NUM_THREADS", "2"));
}

TEST_MAIN(TEST_CASE(random_networks_match_the_reference),
          TEST_CASE(a_split_sum_repeats_bit_for_bit), TEST_CASE(a_long_sum_is_accurate),
          TEST_CASE(a_large_result_streams_out), TEST_CASE(a_long_run_can_be_cancelled))
