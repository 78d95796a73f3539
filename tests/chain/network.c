#include "chain/network.h"

#include "contract/target.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_LABELS = 9, MOST_POINTS = 150000 };

static int slot(const network *self, int number) {
    return number < self->input_count ? number : OUTPUT;
}

void network_plan(network *self) {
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
    CHECK_OK(brim_plan_network(self->input_count, operands, &operands[OUTPUT], &self->options,
                               &self->plan));
    CHECK_OK(brim_plan_explain(self->plan, NULL, (brim_data){0}, NULL, &self->explanation));
}

brim_status network_run(network *self, const brim_run_options *options) {
    return brim_plan_run(self->plan, self->inputs, array_tensor(&self->arrays[OUTPUT]).data,
                         options);
}

void network_close(network *self) {
    for (int number = 0; number <= self->input_count; number++)
        array_release(&self->arrays[slot(self, number)]);
    brim_plan_destroy(self->plan);
    free(self->explanation);
}

void expect(network *self, double complex alpha, double complex beta, const array *addend) {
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

void check_output(const network *self, double tolerance) {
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

/* Sums of small integers are exact, unless a GPU rounds the intermediates of a 16-bit network. Then
 * each step errs by half a unit of terms whose signs are random. */
static double rounding_of_intermediates(const network *self) {
    double terms = 1;
    bool is_summed[LETTERS] = {0};
    for (int number = 0; number <= self->input_count; number++) {
        int i = slot(self, number);
        if (target_is("cpu") || brim_type_size(self->arrays[i].type) != 2)
            return 0;
        for (const char *label = self->labels[i]; *label; label++)
            is_summed[*label - 'a'] = i != OUTPUT;
    }
    for (int letter = 0; letter < LETTERS; letter++)
        terms *= is_summed[letter] ? (double)self->extents[letter] : 1;
    return ldexp(self->input_count * sqrt(terms), -significand_bits(self->arrays[OUTPUT].type));
}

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
    CHECK_OK(network_run(self, &options));
    expect(self, alpha.real + I * alpha.imag, beta.real + I * beta.imag, is_apart ? apart : output);
    check_output(self, 2 * rounding_of_intermediates(self));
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
    self->arrays[OUTPUT] =
        array_draw(random, type, self->labels[OUTPUT], self->extents, form, true);
    *apart = array_draw(&again, type, self->labels[OUTPUT], self->extents, form, true);
    /* In the order of the inputs, the inner tensors are larger than a search would leave them. */
    int order[2 * MOST_INPUTS];
    for (int step = 0, *next = order; step < self->input_count - 1; step++) {
        *next++ = step > 0 ? self->input_count + step - 1 : 0;
        *next++ = step + 1;
    }
    self->options = fused_options();
    self->options.order = test_random_chance(random, 0.6) ? order : NULL;
    network_plan(self);
}

fusion_counts check_random_networks(uint64_t first, int count) {
    fusion_counts counts = {0};
    for (int trial = 0; trial < count; trial++) {
        test_random random = test_random_start(first + (uint64_t)trial);
        network self;
        array apart;
        draw_network(&random, &self, &apart);
        try_scalars(&random, &self, &apart);
        bool is_fused = strstr(self.explanation, "fused, ");
        counts.fused += is_fused;
        counts.tiled += is_fused && !strstr(self.explanation, "tile whole");
        array_release(&apart);
        network_close(&self);
    }
    return counts;
}

void network_start(network *self, brim_type type, const char *const labels[4],
                   const int64_t extents[4]) {
    static const int FROM_THE_LEFT[] = {0, 1, 3, 2};
    test_random random = test_random_start(1);
    *self =
        (network){3, {extents[0], extents[1], extents[2], extents[3]}, .options = fused_options()};
    self->options.order = FROM_THE_LEFT;
    for (int number = 0; number <= self->input_count; number++) {
        int i = slot(self, number);
        snprintf(self->labels[i], sizeof self->labels[i], "%s", labels[number]);
        self->arrays[i] =
            array_draw(&random, type, labels[number], self->extents, ARRAY_DENSE, false);
    }
}
