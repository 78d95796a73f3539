/* Products of several operands, fused on the CPU. */
#include "chain/cpu_arrays.h"
#include "cpu/child.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_INPUTS = 6, OUTPUT = MOST_INPUTS, MOST_LABELS = 9, MOST_POINTS = 150000 };

typedef struct network {
    int input_count;
    int64_t extents[LETTERS];
    char labels[MOST_INPUTS + 1][ARRAY_MAX_RANK + 1];
    bool conjugate[MOST_INPUTS + 1];
    array arrays[MOST_INPUTS + 1];
    brim_data inputs[MOST_INPUTS];
    brim_plan *plan;
    char *explanation;
} network;

static int slot(const network *self, int number) {
    return number < self->input_count ? number : OUTPUT;
}

static void plan_network(network *self, const int *order) {
    brim_operand operands[MOST_INPUTS + 1];
    int64_t labels[MOST_INPUTS + 1][ARRAY_MAX_RANK];
    for (int number = 0; number <= self->input_count; number++) {
        int i = slot(self, number);
        brim_tensor tensor = array_tensor(&self->arrays[i]);
        for (int mode = 0; mode < tensor.layout.rank; mode++)
            labels[i][mode] = (unsigned char)self->labels[i][mode];
        operands[i] = (brim_operand){tensor.layout, labels[i], self->conjugate[i]};
        if (i != OUTPUT)
            self->inputs[i] = tensor.data;
    }
    brim_plan_options options = fused_options();
    options.order = order;
    CHECK_OK(
        brim_plan_network(self->input_count, operands, &operands[OUTPUT], &options, &self->plan));
    CHECK_OK(brim_plan_explain(self->plan, NULL, (brim_data){0}, NULL, &self->explanation));
}

static brim_status run_network(network *self, const brim_run_options *options) {
    return brim_plan_run(self->plan, self->inputs, array_tensor(&self->arrays[OUTPUT]).data,
                         options);
}

static void release_network(network *self) {
    for (int number = 0; number <= self->input_count; number++)
        array_release(&self->arrays[slot(self, number)]);
    brim_plan_destroy(self->plan);
    free(self->explanation);
}

/* The addend is laid out as the output, and may be it. */
static void expect(network *self, double complex alpha, double complex beta, const array *addend) {
    labelled factors[MOST_INPUTS];
    for (int i = 0; i < self->input_count; i++)
        factors[i] = (labelled){&self->arrays[i], self->labels[i], self->conjugate[i]};
    array *output = &self->arrays[OUTPUT];
    for (int64_t at = 0; at < output->span; at++)
        output->values[at] =
            beta * (is_complex(output->type) ? addend->values[at] : creal(addend->values[at]));
    reference_add((labelled){output, self->labels[OUTPUT], false}, alpha, factors,
                  self->input_count, self->extents);
}

static void check_output(const network *self, double tolerance) {
    if (array_matches(&self->arrays[OUTPUT], tolerance))
        return;
    for (int number = 0; number <= self->input_count; number++) {
        const array *own = &self->arrays[slot(self, number)];
        printf("%s %s", brim_type_name(own->type), self->labels[slot(self, number)]);
        for (int mode = 0; mode < own->rank; mode++)
            printf(" %lld:%lld", (long long)own->extents[mode], (long long)own->strides[mode]);
        printf("\n");
    }
    FAIL("a wrong result from\n%s", self->explanation);
}

/* Some labels are short, and one or two take up the rest of the points. */
static int draw_extents(test_random *random, network *self) {
    static const int SHORT[] = {2, 2, 3, 3, 4, 5, 6, 7, 8, 9, 13, 16, 17, 35};
    int64_t left = MOST_POINTS >> test_random_between(random, 0, 2) * 2;
    int count = 1, wanted = (int)test_random_between(random, 2, MOST_LABELS);
    for (; count < wanted && left >= 70; count++)
        left /= self->extents[count] = SHORT[test_random_between(random, 0, 13)];
    if (count < MOST_LABELS && left > 400 && test_random_chance(random, 0.5))
        left /= self->extents[count++] = test_random_between(random, 20, 140);
    self->extents[0] = test_random_between(random, left / 2 + 1, left);
    return count;
}

static void draw_labels(test_random *random, network *self, int label_count) {
    bool is_used[LETTERS] = {0};
    for (int number = 0; number <= self->input_count; number++) {
        bool is_output = number == self->input_count;
        double share = number == 0 ? 0.8 : is_output ? 0.65 : 0.35;
        char *first = self->labels[slot(self, number)], *next = first;
        for (int label = 0; label < label_count; label++) {
            if (!test_random_chance(random, share) || (is_output && !is_used[label]))
                continue;
            is_used[label] = true;
            *next++ = (char)('a' + label);
        }
        if (!is_output && next > first && self->extents[next[-1] - 'a'] < 6 &&
            test_random_chance(random, 0.1))
            next[0] = next[-1];
    }
}

static brim_type draw_type(test_random *random) {
    static const brim_type TYPES[] = {BRIM_F16, BRIM_BF16, BRIM_F32, BRIM_F32,
                                      BRIM_F64, BRIM_F64,  BRIM_C64, BRIM_C128};
    return TYPES[test_random_between(random, 0, 7)];
}

static brim_scalar draw_scalar(test_random *random, bool may_be_complex) {
    return (brim_scalar){test_random_chance(random, 0.5) ? 2 : -0.5,
                         may_be_complex && test_random_chance(random, 0.5) ? 1 : 0};
}

/* Sums of small integers are exact, so only the output's own rounding is allowed for. */
static void try_scalars(test_random *random, network *self, const array *apart) {
    array *output = &self->arrays[OUTPUT];
    brim_scalar alpha = {1, 0}, beta = {0, 0};
    brim_run_options options = {.size = sizeof options, .alpha = &alpha, .beta = &beta};
    if (test_random_chance(random, 0.4))
        alpha = draw_scalar(random, is_complex(output->type));
    if (test_random_chance(random, 0.4))
        beta = draw_scalar(random, is_complex(output->type));
    bool is_apart = test_random_chance(random, 0.5);
    if (is_apart)
        options.addend = array_tensor(apart).data;
    CHECK_OK(run_network(self, &options));
    expect(self, alpha.real + I * alpha.imag, beta.real + I * beta.imag, is_apart ? apart : output);
    check_output(self, 0);
}

static void draw_network(test_random *random, network *self, array *apart) {
    *self = (network){.input_count = (int)test_random_between(random, 3, MOST_INPUTS)};
    draw_labels(random, self, draw_extents(random, self));
    brim_type type = draw_type(random);
    bool mixes = test_random_chance(random, 0.25), is_dense = test_random_chance(random, 0.3);
    for (int i = 0; i < self->input_count; i++) {
        self->arrays[i] = array_draw(random, mixes ? draw_type(random) : type, self->labels[i],
                                     self->extents, is_dense ? ARRAY_DENSE : ARRAY_REPEATING, true);
        self->conjugate[i] = test_random_chance(random, 0.3);
    }
    type = mixes ? draw_type(random) : type;
    array_form form = is_dense ? ARRAY_DENSE : ARRAY_SCATTERED;
    test_random again = *random;
    self->arrays[OUTPUT] = array_draw(random, type, self->labels[OUTPUT], self->extents, form, true);
    *apart = array_draw(&again, type, self->labels[OUTPUT], self->extents, form, true);
    /* In the order of the inputs, the inner tensors are larger than a search would leave them. */
    int order[2 * MOST_INPUTS];
    for (int step = 0, *next = order; step < self->input_count - 1; step++) {
        *next++ = step > 0 ? self->input_count + step - 1 : 0;
        *next++ = step + 1;
    }
    plan_network(self, test_random_chance(random, 0.6) ? order : NULL);
}

static uint64_t first_trial;

static void run_random_networks(void) {
    int count = test_is_thorough() ? 2500 : 100, fused = 0, cut = 0;
    for (int trial = 0; trial < count; trial++) {
        test_random random = test_random_start(first_trial + (uint64_t)trial);
        network self;
        array apart;
        draw_network(&random, &self, &apart);
        try_scalars(&random, &self, &apart);
        fused += strstr(self.explanation, "fused, ") != NULL;
        cut += strstr(self.explanation, "fused, ") && !strstr(self.explanation, "tile whole");
        array_release(&apart);
        release_network(&self);
    }
    CHECK(fused > count * 3 / 4 && cut > count / 4);
}

static void random_networks_match_the_reference(void) {
    static const char *const ISAS[] = {"portable", "avx2", "avx512"};
    for (int i = 0; i < 6; i++) {
        first_trial = (uint64_t)i * 10000;
        in_child(run_random_networks,
                 SETTINGS("BRIM_CPU_ISA", ISAS[i / 2], "BRIM_NUM_THREADS", i % 2 ? "3" : "1"));
    }
}

/* A dense network of three inputs, multiplied from the left. `extents` are those of a, b and c. */
static void start_network(network *self, brim_type type, const char *const labels[4],
                          const int64_t extents[3]) {
    test_random random = test_random_start(1);
    *self = (network){.input_count = 3, .extents = {extents[0], extents[1], extents[2]}};
    for (int number = 0; number <= self->input_count; number++) {
        int i = slot(self, number);
        snprintf(self->labels[i], sizeof self->labels[i], "%s", labels[number]);
        self->arrays[i] =
            array_draw(&random, type, labels[number], self->extents, ARRAY_DENSE, false);
    }
    plan_network(self, (int[]){0, 1, 3, 2});
    CHECK(strstr(self->explanation, "fused, "));
}

static const char *const WEIGHTED_SUM[] = {"ab", "a", "ac", "bc"};

static void repeat_a_split_sum(void) {
    network self;
    start_network(&self, BRIM_F32, WEIGHTED_SUM, (int64_t[]){20011, 9, 11});
    CHECK(strstr(self.explanation, "splits the sum"));
    float first[9 * 11];
    for (int run = 0; run < 8; run++) {
        CHECK_OK(run_network(&self, NULL));
        if (run == 0)
            memcpy(first, self.arrays[OUTPUT].block, sizeof first);
        CHECK(!memcmp((const char *)first, self.arrays[OUTPUT].block, sizeof first));
    }
    expect(&self, 1, 0, &self.arrays[OUTPUT]);
    check_output(&self, 1e-4);
    release_network(&self);
}

static void a_split_sum_repeats_bit_for_bit(void) {
    in_child(repeat_a_split_sum, SETTINGS("BRIM_NUM_THREADS", "4"));
}

/* With equal terms, the error of a running sum would grow with its length. */
static void sum_equal_terms(void) {
    enum { TERMS = 1000003 };
    network self;
    start_network(&self, BRIM_F32, WEIGHTED_SUM, (int64_t[]){TERMS, 2, 2});
    for (int i = 0; i < self.input_count; i++)
        for (int64_t at = 0; at < self.arrays[i].span; at++)
            ((float *)self.arrays[i].block)[at] = i == 0 ? 0.1f : 1;
    CHECK_OK(run_network(&self, NULL));
    for (int64_t at = 0; at < self.arrays[OUTPUT].span; at++)
        self.arrays[OUTPUT].values[at] = (double)0.1f * TERMS;
    check_output(&self, 3e-6 * 0.1 * TERMS);
    release_network(&self);
}

static void a_long_sum_is_accurate(void) {
    in_child(sum_equal_terms, SETTINGS("BRIM_NUM_THREADS", "1"));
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
    CHECK_ERROR(brim_einsum("xab,xa,xac->bc", 3, inputs,
                            &(brim_tensor){{BRIM_F32, 2, (int64_t[]){64, 64}, NULL}, {.pointer = output}},
                            &plan,
                            &(brim_run_options){.size = sizeof(brim_run_options), .progress = cancel, .progress_data = &done}),
                BRIM_ERROR_CANCELLED, "cancelled");
    CHECK(done > 0 && done < 1);
}

static void a_long_run_can_be_cancelled(void) {
    in_child(cancel_a_run, SETTINGS("BRIM_NUM_THREADS", "2"));
}

TEST_MAIN(TEST_CASE(random_networks_match_the_reference),
          TEST_CASE(a_split_sum_repeats_bit_for_bit), TEST_CASE(a_long_sum_is_accurate),
          TEST_CASE(a_long_run_can_be_cancelled))
