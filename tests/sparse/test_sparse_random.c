/* Random networks of block-sparse and dense tensors, against the dense result. */
#include "contract/target.h"
#include "sparse/sample.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_ELEMENTS = 20000 };

typedef struct network_kind {
    int least_inputs, most_inputs, most_sections, widest;
    double most_points;
    double host_chance; /* of each operand */
    bool is_limited;
} network_kind;

typedef struct network {
    test_random random;
    space space;
    int count;
    char labels[MOST_FACTORS + 1][SAMPLE_MAX_RANK + 1]; /* the output's are last */
    int64_t numbers[MOST_FACTORS + 1][SAMPLE_MAX_RANK];
    brim_type type;
    bool mixes_types;
    sample inputs[MOST_FACTORS];
    brim_operand operands[MOST_FACTORS];
    brim_data data[MOST_FACTORS];
} network;

static void append(char *labels, char letter) {
    size_t length = strlen(labels);
    if (length == SAMPLE_MAX_RANK - 1)
        return;
    labels[length] = letter;
    labels[length + 1] = 0;
}

/* Most letters join two operands. Those of a family often go together, as symmetric ones do. */
static void draw_labels(network *self, const network_kind *kind) {
    test_random *random = &self->random;
    char all[LETTERS + 1] = "", pool[] = "abijxycdkl";
    int holders[3] = {0};
    memset(self->labels, 0, sizeof self->labels);
    if (test_random_chance(random, 0.5))
        test_random_shuffle(random, pool);
    for (int i = 0, wanted = (int)test_random_between(random, 1, 7); i < wanted; i++) {
        all[i] = pool[i];
        if (space_points(&self->space, all) > kind->most_points)
            break;
        int count = test_random_chance(random, 0.75) ? 2 : (int)test_random_between(random, 1, 3);
        for (int j = 0; j < 3 && (i % 2 == 0 || test_random_chance(random, 0.5)); j++) {
            holders[j] = (int)test_random_between(random, 0, self->count - (j == 0));
            if (j == 1 && holders[1] == holders[0] && test_random_chance(random, 0.8))
                holders[1] = self->count;
        }
        for (int j = 0; j < count; j++) {
            bool is_in_input = strchr(self->labels[holders[0]], pool[i]);
            char *labels = self->labels[holders[j]];
            if (holders[j] < self->count || (is_in_input && !strchr(labels, pool[i])))
                append(labels, pool[i]);
        }
    }
    for (int operand = 0; operand <= self->count; operand++) {
        if (test_random_chance(random, 0.6))
            test_random_shuffle(random, self->labels[operand]);
        for (int mode = 0; self->labels[operand][mode]; mode++)
            self->numbers[operand][mode] = (unsigned char)self->labels[operand][mode];
    }
}

static double count_elements(const network *self, int operand) {
    double elements = 1;
    for (const char *letter = self->labels[operand]; *letter; letter++)
        elements *= (double)self->space.extents[*letter - 'a'];
    return elements;
}

static brim_type draw_type(network *self) {
    return self->mixes_types ? (brim_type)test_random_between(&self->random, BRIM_F16, BRIM_C128)
                             : self->type;
}

static unsigned draw_form(test_random *random, const network_kind *kind) {
    unsigned form = test_random_chance(random, 0.15) ? SAMPLE_DENSE : 0;
    form |= test_random_chance(random, 0.3) ? SAMPLE_SCATTERED : 0;
    form |= test_random_chance(random, 0.3) ? SAMPLE_SCALED : 0;
    form |= test_random_chance(random, 0.5) ? SAMPLE_SYMMETRIC : 0;
    return form | (test_random_chance(random, kind->host_chance) ? SAMPLE_ON_HOST : 0);
}

static void draw_inputs(network *self, const network_kind *kind, int round) {
    test_random *random = &self->random;
    self->space = space_draw(random, kind->most_sections, kind->widest);
    self->count = (int)test_random_between(random, kind->least_inputs, kind->most_inputs);
    self->type = (brim_type)(BRIM_F16 + round % 6);
    /* Each mixture is a kernel to compile, which is slow on the simulator. */
    self->mixes_types = test_random_chance(random, target_is("cpu") ? 0.2 : 0.03);
    for (bool is_too_large = true; is_too_large;) {
        draw_labels(self, kind);
        is_too_large = false;
        for (int operand = 0; operand <= self->count; operand++)
            is_too_large |= count_elements(self, operand) > MOST_ELEMENTS;
    }
    for (int input = 0; input < self->count; input++) {
        brim_type type = draw_type(self);
        unsigned form = draw_form(random, kind) & (input == 0 ? ~(unsigned)SAMPLE_DENSE : ~0U);
        self->inputs[input] = sample_draw(
            random, &self->space, type, self->labels[input], form,
            test_random_chance(random, 0.03) ? 0 : 0.7 + 0.3 * test_random_real(random));
        brim_tensor tensor = sample_tensor(&self->inputs[input]);
        self->operands[input] =
            (brim_operand){tensor.layout, self->numbers[input], test_random_chance(random, 0.2)};
        self->data[input] = tensor.data;
    }
}

static bool advance_sections(const space *in, const char *letters, int *at) {
    for (; *letters; at[*letters++ - 'a'] = 0)
        if (++at[*letters - 'a'] < in->counts[*letters - 'a'])
            return true;
    return false;
}

/* The result must have a block just where some choice of the summed sections meets a block of every
 * input, and must list them in order. */
static void check_reached(const network *self, const sample *result) {
    char summed[LETTERS + 1] = "";
    for (int input = 0; input < self->count; input++)
        for (const char *letter = self->labels[input]; *letter; letter++)
            if (!strchr(result->labels, *letter) && !strchr(summed, *letter))
                summed[strlen(summed)] = *letter;
    int at[LETTERS] = {0};
    do {
        bool is_reached = false;
        do {
            bool meets = true;
            for (int input = 0; input < self->count && meets && !is_reached; input++)
                meets = sample_has_block(&self->inputs[input], at);
            is_reached |= meets;
        } while (advance_sections(&self->space, summed, at));
        CHECK_EQUAL(sample_has_block(result, at), is_reached);
    } while (advance_sections(&self->space, result->labels, at));
    brim_blocks_description found = {.size = sizeof found};
    CHECK_OK(brim_blocks_query(result->blocks, &found));
    for (int64_t block = 1; block < found.block_count; block++) {
        const int32_t *own = found.coordinates + block * found.rank;
        int mode = 0;
        while (mode + 1 < found.rank && own[mode] == own[mode - found.rank])
            mode++;
        CHECK(own[mode] > own[mode - found.rank]);
    }
}

static sample make_output(network *self, const network_kind *kind, bool is_reached) {
    const char *labels = self->labels[self->count];
    brim_type type = draw_type(self);
    unsigned form = draw_form(&self->random, kind);
    if (!is_reached)
        return sample_draw(&self->random, &self->space, type, labels, form, 0.7);
    brim_blocks *blocks;
    CHECK_OK(brim_network_blocks(self->count, self->operands, (int)strlen(labels),
                                 self->numbers[self->count], &blocks));
    sample result = sample_around(&self->space, type, labels, blocks, form);
    check_reached(self, &result);
    return result;
}

/* The least limit that a plan accepts, among the powers of 2. It counts the plans with slices. */
static brim_plan *plan_tightly(const network *self, const brim_operand *output, int *sliced) {
    brim_plan_options options = target_options(-1);
    brim_plan *plan;
    brim_status status;
    options.memory_limit = 8;
    while ((status = brim_plan_network(self->count, self->operands, output, &options, &plan)) ==
           BRIM_ERROR_OUT_OF_MEMORY)
        options.memory_limit *= 2;
    CHECK_OK(status);
    char *text;
    CHECK_OK(brim_plan_explain(plan, NULL, (brim_data){0}, NULL, &text));
    const char *slices = strstr(text, "slices: "), *peak = strstr(text, "peak memory: ");
    *sliced += slices && strtol(slices + strlen("slices: "), NULL, 10) > 1;
    CHECK(!peak || strtoull(peak + strlen("peak memory: "), NULL, 10) <= options.memory_limit);
    free(text);
    return plan;
}

static bool run_network(network *self, const network_kind *kind, int *sliced) {
    test_random *random = &self->random;
    bool is_reached = test_random_chance(random, 0.5), has_complex = false;
    sample result = make_output(self, kind, is_reached);
    factor factors[MOST_FACTORS];
    for (int input = 0; input < self->count; input++) {
        factors[input] =
            (factor){&self->inputs[input], self->labels[input], self->operands[input].conjugate};
        has_complex |= is_complex(self->inputs[input].type);
    }
    brim_scalar alpha = {(double)test_random_between(random, -2, 4) / 2, has_complex ? 0.5 : 0};
    brim_scalar beta = {is_reached ? 0 : (double)test_random_between(random, -1, 2) / 2, 0};
    alpha.imag *= test_random_chance(random, 0.3);
    beta.imag = beta.real != 0 && has_complex && test_random_chance(random, 0.3);

    brim_tensor output = sample_tensor(&result);
    brim_operand d = {output.layout, self->numbers[self->count], test_random_chance(random, 0.1)};
    brim_run_options run = {.size = sizeof run, .alpha = &alpha, .beta = &beta};
    brim_plan_options options = target_options(-1);
    brim_plan *plan;
    sample own_addend = {0};
    factor addend = {&result, result.labels, false};
    if (self->count <= 2 && beta.real != 0 && test_random_chance(random, 0.4)) {
        own_addend = make_output(self, kind, false);
        addend = (factor){&own_addend, result.labels, test_random_chance(random, 0.3)};
        brim_tensor tensor = sample_tensor(&own_addend);
        run.addend = tensor.data;
        CHECK_OK(brim_plan_contraction(self->operands, self->count == 2 ? self->operands + 1 : NULL,
                                       &(brim_operand){tensor.layout, d.labels, addend.conjugate},
                                       &d, &options, &plan));
    } else if (kind->is_limited) {
        plan = plan_tightly(self, &d, sliced);
    } else {
        CHECK_OK(brim_plan_network(self->count, self->operands, &d, &options, &plan));
    }
    CHECK_OK(brim_plan_run(plan, self->data, output.data, &run));
    brim_plan_destroy(plan);

    sample wanted = sample_zeros(&self->space, result.labels);
    factor to = {&wanted, wanted.labels, false};
    reference_add(to, __builtin_complex(alpha.real, alpha.imag), factors, self->count);
    reference_add(to, __builtin_complex(beta.real, beta.imag), &addend, 1);
    double largest = 1;
    for (int64_t i = 0; i < wanted.elements; i++) {
        wanted.values[i] = d.conjugate ? conj(wanted.values[i]) : wanted.values[i];
        largest = fmax(largest, cabs(wanted.values[i]));
    }
    /* Sums of a few products of eighths are exact, even in f32. */
    bool matches =
        (result.type == BRIM_F16 && largest > 3e4) ||
        sample_matches(&result, wanted.values, self->count > 2 ? 1e-5 * largest : 0, is_reached);
    sample_release(&wanted);
    sample_release(&own_addend);
    sample_release(&result);
    return matches;
}

static void run_networks(uint64_t sequence, network_kind kind, int rounds) {
    int sliced = 0;
    rounds = target_is("sim") ? rounds / 10 : rounds;
    for (int round = 0; round < rounds * (test_is_thorough() ? 20 : 1); round++) {
        network self = {.random = test_random_start(sequence << 32 | (uint64_t)round)};
        draw_inputs(&self, &kind, round);
        bool matches = run_network(&self, &kind, &sliced);
        for (int input = 0; input <= self.count && !matches; input++)
            printf("%s%s", input == self.count ? "->" : input ? "," : "", self.labels[input]);
        if (!matches)
            FAIL(", in round %d", round);
        for (int input = 0; input < self.count; input++)
            sample_release(&self.inputs[input]);
    }
    CHECK(!kind.is_limited || sliced > rounds / 10);
}

static void small_blocks_match_the_dense_result(void) {
    run_networks(1, (network_kind){1, 2, 4, 3, .most_points = 1e4}, 1200);
}

static void large_blocks_match_the_dense_result(void) {
    run_networks(2, (network_kind){2, 2, 3, 40, .most_points = 1e6}, 120);
}

static void networks_match_the_dense_result(void) {
    run_networks(3, (network_kind){3, MOST_FACTORS, 3, 3, .most_points = 5e3}, 400);
}

static void sliced_networks_match_the_dense_result(void) {
    run_networks(4, (network_kind){3, 4, 4, 3, .most_points = 5e3, .is_limited = true}, 200);
}

static void operands_on_the_host_stream(void) {
    if (!target_is("cpu"))
        run_networks(5, (network_kind){1, 3, 4, 5, .most_points = 2e4, .host_chance = 0.6}, 400);
}

TEST_MAIN(TEST_CASE(small_blocks_match_the_dense_result),
          TEST_CASE(large_blocks_match_the_dense_result),
          TEST_CASE(networks_match_the_dense_result),
          TEST_CASE(sliced_networks_match_the_dense_result), TEST_CASE(operands_on_the_host_stream))
