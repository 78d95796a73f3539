/* The GPU's chains, against their definition. */
#include "chain/gpu_sample.h"

#include "contract/target.h"
#include "elements.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static char description[1024]; /* of the last solution */

static chain_solution *solve(const gpu_sample *s, unsigned attempt, size_t scratch_limit) {
    planning request = planning_on(NULL, target_device());
    request.attempt = attempt;
    request.scratch_limit = scratch_limit;
    chain_solution *offer;
    CHECK_OK(gpu_chain_strategy.plan(&request, &s->chain.p, &offer));
    if (!offer)
        return NULL;
    CHECK(offer->scratch_bytes <= scratch_limit);
    text out = {0};
    char *line;
    gpu_chain_strategy.describe(offer, &out);
    CHECK_OK(text_finish(&out, &line));
    snprintf(description, sizeof description, "%s", line);
    free(line);
    return offer;
}

/* It is false if the strategy declines. */
static bool check(gpu_sample *s, unsigned attempt, size_t scratch_limit) {
    chain_solution *offer = solve(s, attempt, scratch_limit);
    if (offer) {
        printf("%s with %s: %s\n", s->steps, s->extents, description);
        gpu_sample_check(s, offer);
        gpu_chain_strategy.destroy(offer);
    }
    gpu_sample_free(s);
    return offer != NULL;
}

static void random_chains_match(void) {
    int count = test_is_thorough() ? 150 : target_is("sim") ? 6 : 24, served = 0;
    for (int i = 0; i < count; i++) {
        test_random random = test_random_start((uint64_t)i);
        gpu_sample *s = gpu_sample_draw(&random, target_is("sim") || i % 2 ? 100000 : 3000000);
        served += check(s, i % 3 ? (unsigned)i : 0, i % 5 == 4 ? 0 : SIZE_MAX);
    }
    CHECK(served > count * 2 / 3);
}

#define LAPLACE                                                                                    \
    "eijk=il,eljk;eijk=@0jl,@1eilk;eijk=@0kl,@1eijl;"                                              \
    "eijk=eijk,0eijk,eijk,1eijk,eijk,2eijk|01*23*+45*+;"                                           \
    "eijk=@3eijk,0eijk,eijk,1eijk,eijk,2eijk|01*23*+45*+;"                                         \
    "eijk=@4eijk,0eijk,@6eijk,1eijk,eijk,2eijk|01*23*+45*+;"                                       \
    "eijk=@0li,3eljk;eijk=@0lj,4eilk+6;eijk=@0lk,5eijl+7"

static void branches_meet_again(void) {
    CHECK(check(gpu_sample_of(LAPLACE, "e=37,i=5,j=5,k=5,l=5", BRIM_F64), 0, SIZE_MAX));
}

/* Sums of 21 and 13 terms are padded, and the last tile is ragged. */
static void an_infinity_stays_in_its_row(void) {
    gpu_sample *s = gpu_sample_of("ej=ei,ij;ek=0ej,jk", "e=1001,i=21,j=13,k=22", BRIM_F64);
    for (int tensor = CHAIN_FIRST_INPUT; tensor < CHAIN_FIRST_INPUT + 3; tensor++)
        for (int64_t i = 0; i < s->arrays[tensor].count; i++) {
            double *element = (double *)s->arrays[tensor].contents + i;
            *element = tensor == CHAIN_FIRST_INPUT && i % 100 == 0 ? INFINITY : fabs(*element);
        }
    CHECK(check(s, 0, SIZE_MAX));
    CHECK(!target_is("sim") || strstr(description, "mma"));
}

/* Past the end of g, the expression would be infinite. */
static void a_summed_class_is_split(void) {
    for (int limited = 0; limited < 2; limited++) {
        gpu_sample *s = gpu_sample_of("gp=gp,g|01an+/n1/+;pq=0gp,gq", "g=30001,p=9,q=10", BRIM_F64);
        CHECK(check(s, 0, limited ? 0 : SIZE_MAX));
        CHECK_EQUAL(strstr(description, "splits=") == NULL, limited);
    }
}

static void a_long_f32_sum_is_accurate(void) {
    gpu_sample *s = gpu_sample_of("g=g,g;=0g,g", "g=1000003", BRIM_F32);
    for (int tensor = CHAIN_FIRST_INPUT; tensor < CHAIN_FIRST_INPUT + 3; tensor++)
        for (int64_t i = 0; i < s->arrays[tensor].count; i++)
            ((float *)s->arrays[tensor].contents)[i] = 0.7F;
    CHECK(check(s, 0, 0));
}

static void halves_stay_on_the_tensor_cores(void) {
    const char *steps = "bls=bln,bsn;bls=0bls,bls;blp=1bls,bsp";
    /* With too little work to fill the GPU, smaller items on the other units are quicker. */
    const char *extents =
        target_is("sim") ? "b=9,l=40,s=36,n=32,p=24" : "b=300,l=40,s=36,n=32,p=24";
    for (brim_type type = BRIM_F16; type <= BRIM_BF16; type++) {
        CHECK(check(gpu_sample_of(steps, extents, type), 0, SIZE_MAX));
        const char *first = strstr(description, "mma16");
        CHECK(first && strstr(first + 1, type == BRIM_F16 ? "tf32" : "mma16"));
    }
}

/* Through the public API. Rows are 2^30 elements apart, in the input and in the result. */
static void offsets_pass_32_bits(void) {
    enum { ROWS = 6, COLUMNS = 4 };
    const int64_t apart = INT64_C(1) << 30, *strides = INT64S(apart, 1);
    size_t bytes = (size_t)((ROWS - 1) * apart + 2 * (int64_t)COLUMNS) * sizeof(uint16_t);
    uint16_t *memory = target_alloc(NULL, bytes), row[COLUMNS];
    for (int i = 0; i < ROWS; i++) {
        for (int j = 0; j < COLUMNS; j++)
            element_store(BRIM_F16, row, j, (brim_scalar){i + 1, 0});
        target_copy(memory + i * apart, row, sizeof row);
    }
    brim_layout spread = {BRIM_F16, 2, INT64S(ROWS, COLUMNS), strides};
    brim_tensor ones = target_series(DENSE(BRIM_F16, COLUMNS, COLUMNS), 1, 0);
    brim_tensor inputs[] = {
        {spread, {.pointer = memory}}, ones, target_series(DENSE(BRIM_F16, ROWS, COLUMNS), 0, 1)};
    brim_plan_options options = target_options(-1);
    options.strategy = "fused";
    CHECK_OK(brim_einsum("ei,ij,ej->ej", 3, inputs,
                         &(brim_tensor){spread, {.pointer = memory + COLUMNS}}, &options, NULL));
    for (int i = 0; i < ROWS; i++) {
        target_copy(row, memory + i * apart + COLUMNS, sizeof row);
        for (int j = 0; j < COLUMNS; j++)
            CHECK_EQUAL(element_load(BRIM_F16, row, j).real, (i + 1) * COLUMNS * (i * COLUMNS + j));
    }
    for (int i = 0; i < 3; i++)
        target_free(inputs[i].data.pointer);
}

static void a_chain_that_cannot_win_is_declined(void) {
    gpu_sample *s = gpu_sample_of("ej=ei,ij;ek=0ej,jk", "e=5000,i=8,j=8,k=8", BRIM_F32);
    chain_solution *offer = solve(s, 0, SIZE_MAX), *second;
    planning request = planning_on(NULL, target_device());
    request.seconds_to_beat = 0.9 * offer->seconds;
    CHECK_OK(gpu_chain_strategy.plan(&request, &s->chain.p, &second));
    CHECK(second == NULL);
    gpu_chain_strategy.destroy(offer);
    gpu_sample_free(s);
}

TEST_MAIN(TEST_CASE(branches_meet_again), TEST_CASE(an_infinity_stays_in_its_row),
          TEST_CASE(a_summed_class_is_split), TEST_CASE(a_long_f32_sum_is_accurate),
          TEST_CASE(halves_stay_on_the_tensor_cores), TEST_CASE(offsets_pass_32_bits),
          TEST_CASE(a_chain_that_cannot_win_is_declined), TEST_CASE(random_chains_match))
