/* The orders that are found, costed here from sets of labels, and the limits of planning. */
#include "einsum/sample.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { ELEMENT_COST = 16 };

static double product(const sample *network, unsigned labels) {
    double size = 1;
    for (int number = 0; number < network->label_count; number++)
        size *= labels >> number & 1 ? (double)network->extents[number] : 1;
    return size;
}

/* The labels of every operand but two. A used operand has none. */
static unsigned others(const unsigned *sets, int count, int a, int b) {
    unsigned labels = 0;
    for (int i = 0; i < count; i++)
        labels |= i == a || i == b ? 0 : sets[i];
    return labels;
}

/* Puts the output's labels in sets[0] and the inputs' after it, less those that only one has. */
static void find_sets(const sample *network, unsigned *sets) {
    int count = network->input_count + 1;
    for (int operand = 0; operand < count; operand++)
        for (int mode = 0; mode < network->operands[operand].layout.rank; mode++)
            sets[(operand + 1) % count] |= 1U << network->tensors[operand].label_numbers[mode];
    for (int i = 1; i < count; i++)
        sets[i] &= others(sets, count, i, i);
}

/* Appends the step's result to the sets, and gives its cost. */
static double take_step(const sample *network, unsigned *sets, int count, int a, int b) {
    unsigned both = sets[a] | sets[b];
    sets[count] = both & others(sets, count, a, b);
    sets[a] = sets[b] = 0;
    return product(network, both) + ELEMENT_COST * product(network, sets[count]);
}

static double cost_of(const sample *network, const int *order) {
    unsigned sets[2 * SAMPLE_MAX_INPUTS] = {0};
    find_sets(network, sets);
    double cost = 0;
    for (int step = 0; step < network->input_count - 1; step++, order += 2)
        cost +=
            take_step(network, sets, network->input_count + 1 + step, order[0] + 1, order[1] + 1);
    return cost;
}

/* Tries every way to finish an order, whose operands so far are the bits of `live`. */
static double least_cost(const sample *network, int *order, int step, unsigned live) {
    int made = network->input_count + step;
    CHECK(made >= 0 && made < 2 * SAMPLE_MAX_INPUTS);
    if (step == network->input_count - 1)
        return cost_of(network, order);
    double least = INFINITY;
    for (int a = 0; a < made; a++) {
        for (int b = 0; b < a; b++) {
            if (!(live >> a & live >> b & 1))
                continue;
            memcpy(order + (ptrdiff_t)2 * step, (int[]){a, b}, sizeof(int[2]));
            unsigned next = live ^ 1U << a ^ 1U << b ^ 1U << made;
            least = fmin(least, least_cost(network, order, step + 1, next));
        }
    }
    return least;
}

static brim_status find_order(const sample *network, brim_plan_options options, int *order) {
    options.size = sizeof options;
    return brim_network_order(network->input_count, network->operands,
                              &network->operands[network->input_count], &options, order);
}

static void a_few_inputs_get_the_cheapest_order(void) {
    test_random random = test_random_start(1);
    for (int trial = 0; trial < 200; trial++) {
        sample network;
        int order[2 * SAMPLE_MAX_INPUTS] = {0}, count = 2 + trial % 5;
        sample_draw(&random, count, 8, 12, &network);
        CHECK_OK(find_order(&network, (brim_plan_options){0}, order));
        double found = cost_of(&network, order);
        CHECK(found <= least_cost(&network, order, 0, (1U << count) - 1) * (1 + 1e-12));
    }
}

static void a_search_repeats_and_gains_from_effort(void) {
    test_random random = test_random_start(2);
    double over_random = 0, over_default = 0;
    for (int trial = 0; trial < 100; trial++) {
        sample network;
        int order[2 * SAMPLE_MAX_INPUTS] = {0}, again[2 * SAMPLE_MAX_INPUTS] = {0};
        sample_draw(&random, 11 + trial % 6, SAMPLE_MAX_LABELS, 12, &network);
        CHECK_OK(find_order(&network, (brim_plan_options){0}, order));
        CHECK_OK(find_order(&network, (brim_plan_options){0}, again));
        CHECK(memcmp(order, again, sizeof order) == 0);
        CHECK_OK(find_order(&network, (brim_plan_options){.order = order}, again));
        double found = cost_of(&network, order);
        CHECK_OK(find_order(&network, (brim_plan_options){.search_effort = 25}, again));
        over_default += log(cost_of(&network, again) / found);
        sample_draw_order(&random, network.input_count, again);
        over_random += log(found / cost_of(&network, again));
    }
    CHECK(over_random / 100 < log(0.1));
    CHECK(over_default < 0);
}

/* One label that every input has, and then no label that two have. */
static void the_most_inputs_are_ordered(void) {
    enum { COUNT = BRIM_NETWORK_MAX_INPUTS };
    static brim_operand inputs[COUNT + 1];
    static int64_t labels[COUNT];
    static int order[2 * COUNT];
    brim_operand scalar = {.layout = {.type = BRIM_F32}};
    brim_plan_options given = {.size = sizeof given, .order = order};
    static const int64_t extent = 3;
    for (int64_t apart = 0; apart < 2; apart++) {
        for (int i = 0; i < COUNT; i++) {
            labels[i] = i * apart;
            inputs[i] = (brim_operand){{BRIM_F32, 1, &extent, NULL}, &labels[i], false};
        }
        CHECK_OK(brim_network_order(COUNT, inputs, &scalar, NULL, order));
        CHECK_OK(brim_network_order(COUNT, inputs, &scalar, &given, order));
    }
    CHECK_ERROR(brim_network_order(COUNT + 1, inputs, &scalar, NULL, order), BRIM_ERROR_TOO_LARGE,
                "16385", "16384");
}

/* Each input joins one of a few hubs to one of many tips. Summing a tip at a time takes a few
 * passes over the hubs' 2^HUBS values for each, while a result with many tips would have no bound.
 */
static void stars_with_the_same_tips_are_summed_tip_by_tip(void) {
    enum { HUBS = 12, TIPS = 130, COUNT = HUBS * TIPS };
    static brim_operand inputs[COUNT];
    static int64_t labels[COUNT][2];
    static const int64_t extents[] = {2, 2};
    test_random random = test_random_start(3);
    for (int i = 0; i < COUNT; i++) {
        int64_t *other = labels[test_random_between(&random, 0, i)];
        memmove(labels[i], other, sizeof *labels);
        other[0] = -1 - i % HUBS;
        other[1] = i / HUBS;
        inputs[i] = (brim_operand){{BRIM_F64, 2, extents, NULL}, labels[i], false};
    }
    brim_plan_options options = {.size = sizeof options};
    brim_plan *plan;
    char *explanation;
    CHECK_OK(brim_device_get(NULL, "cpu", &options.device));
    CHECK_OK(brim_plan_network(COUNT, inputs, &(brim_operand){.layout.type = BRIM_F64}, &options,
                               &plan));
    CHECK_OK(brim_plan_explain(plan, NULL, (brim_data){0}, NULL, &explanation));
    CHECK(strtod(strstr(explanation, "flops: ") + strlen("flops: "), NULL) < 16 * TIPS << HUBS);
    free(explanation);
    brim_plan_destroy(plan);
}

static brim_status plan_three(const char *equation, int64_t extent, brim_plan_options options) {
    brim_layout vector = {BRIM_F64, 1, &extent, NULL};
    brim_layout matrix = {BRIM_F64, 2, (int64_t[]){extent, extent}, (int64_t[]){0, 0}};
    brim_plan *plan = NULL;
    options.size = sizeof options;
    brim_status status = brim_plan_einsum(equation, 3, (brim_layout[]){matrix, matrix, matrix},
                                          &vector, &options, &plan);
    brim_plan_destroy(plan);
    return status;
}

static void bad_options_are_refused(void) {
    const char *chain = "ij,jk,kl->i";
    CHECK_ERROR(plan_three(chain, 4, (brim_plan_options){.order = (int[]){0, 3, 1, 2}}),
                BRIM_ERROR_ARGUMENT, "step 0", "operand 3", "0 to 2");
    CHECK_ERROR(plan_three(chain, 4, (brim_plan_options){.order = (int[]){0, 1, -1, 3}}),
                BRIM_ERROR_ARGUMENT, "step 1", "operand -1");
    CHECK_ERROR(plan_three(chain, 4, (brim_plan_options){.order = (int[]){0, 1, 1, 3}}),
                BRIM_ERROR_ARGUMENT, "step 1", "operand 1 a second time");
    CHECK_ERROR(plan_three(chain, 4, (brim_plan_options){.search_effort = 10001}),
                BRIM_ERROR_ARGUMENT, "10001", "10000");
    CHECK_ERROR(plan_three(chain, 4, (brim_plan_options){.precision = (brim_precision)4}),
                BRIM_ERROR_ARGUMENT, "precision");
    CHECK_ERROR(plan_three(chain, 4, (brim_plan_options){.memory_limit = 7}),
                BRIM_ERROR_OUT_OF_MEMORY, "7 bytes", "even when sliced");
    const char *ring = "ij,jk,ki->i";
    CHECK_ERROR(plan_three(ring, INT64_C(1) << 30, (brim_plan_options){0}), BRIM_ERROR_TOO_LARGE,
                "step 0", "memory limit");
    CHECK_ERROR(plan_three(ring, INT64_C(1) << 30, (brim_plan_options){.memory_limit = 64}),
                BRIM_ERROR_TOO_LARGE, "2^40 slices");
}

static void bad_labels_are_refused(void) {
    brim_operand vector = {{BRIM_F32, 1, (int64_t[]){3}, NULL}, (int64_t[]){-70}, false};
    brim_operand inputs[] = {vector, vector, vector}, output = vector;
    brim_plan *plan;
    CHECK_ERROR(brim_plan_network(0, inputs, &output, NULL, &plan), BRIM_ERROR_ARGUMENT, "is 0");
    CHECK_ERROR(brim_plan_network(3, NULL, &output, NULL, &plan), BRIM_ERROR_ARGUMENT, "inputs");
    CHECK_ERROR(brim_plan_network(3, inputs, NULL, NULL, &plan), BRIM_ERROR_ARGUMENT, "output");
    output.layout.strides = (int64_t[]){0};
    CHECK_ERROR(brim_plan_network(3, inputs, &output, NULL, &plan), BRIM_ERROR_OVERLAP, "itself");
    output.labels = (int64_t[]){8};
    CHECK_ERROR(brim_plan_network(3, inputs, &output, NULL, &plan), BRIM_ERROR_SHAPE,
                "label 8 is in no input");
    inputs[2].layout.extents = (int64_t[]){4};
    CHECK_ERROR(brim_plan_network(3, inputs, &vector, NULL, &plan), BRIM_ERROR_SHAPE,
                "label -70 has extent 3 in input 1 but 4 in input 2");
    inputs[1].labels = NULL;
    CHECK_ERROR(brim_plan_network(3, inputs, &vector, NULL, &plan), BRIM_ERROR_ARGUMENT, "input 1",
                "labels are null");
    inputs[0].layout.rank = -1;
    CHECK_ERROR(brim_plan_network(3, inputs, &vector, NULL, &plan), BRIM_ERROR_ARGUMENT, "input 0",
                "negative rank");
}

TEST_MAIN(TEST_CASE(a_few_inputs_get_the_cheapest_order),
          TEST_CASE(a_search_repeats_and_gains_from_effort), TEST_CASE(the_most_inputs_are_ordered),
          TEST_CASE(stars_with_the_same_tips_are_summed_tip_by_tip),
          TEST_CASE(bad_options_are_refused), TEST_CASE(bad_labels_are_refused))
