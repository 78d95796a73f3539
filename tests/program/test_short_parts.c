/* Slices whose last part is short. Values are small integers, so every order gives the same sums.
 */
#include "contract/target.h"

#include <stdlib.h>
#include <string.h>

enum { MOST_MATRICES = 5 };

/* A product of dense f64 matrices, of which number i has extents[i] rows. */
typedef struct chain {
    int count;
    int64_t extents[MOST_MATRICES + 1];
    double *values[MOST_MATRICES + 1]; /* on the host; the output comes last */
    brim_data data[MOST_MATRICES + 1];
    bool is_trace; /* of the product, which is then square */
} chain;

static size_t elements_of(const chain *self, int operand) {
    if (operand < self->count)
        return (size_t)(self->extents[operand] * self->extents[operand + 1]);
    return self->is_trace ? 1 : (size_t)(self->extents[0] * self->extents[self->count]);
}

static void fill(test_random *random, chain *self, bool on_device) {
    for (int operand = 0; operand <= self->count; operand++) {
        size_t elements = elements_of(self, operand);
        double *values = self->values[operand] = malloc(elements * sizeof *values);
        CHECK(values);
        for (size_t i = 0; i < elements; i++)
            values[i] = (double)test_random_between(random, -2, 2);
        self->data[operand].pointer =
            on_device ? target_alloc(values, elements * sizeof *values) : values;
    }
}

static void release(chain *self) {
    for (int operand = 0; operand <= self->count; operand++) {
        if (self->data[operand].pointer != self->values[operand])
            target_free(self->data[operand].pointer);
        free(self->values[operand]);
    }
}

/* One row of the first matrix at a time, through all the others. */
static double *expect(const chain *self, double alpha, double beta) {
    enum { WIDEST = 1024 };
    size_t elements = elements_of(self, self->count);
    double *expected = calloc(elements, sizeof *expected);
    CHECK(expected);
    for (size_t i = 0; i < elements; i++)
        expected[i] = beta * self->values[self->count][i];
    for (int64_t row = 0; row < self->extents[0]; row++) {
        double vector[WIDEST] = {0};
        vector[row] = alpha;
        for (int m = 0; m < self->count; m++) {
            double next[WIDEST] = {0};
            for (int64_t i = 0; i < self->extents[m]; i++)
                for (int64_t j = 0; j < self->extents[m + 1]; j++)
                    next[j] += vector[i] * self->values[m][i * self->extents[m + 1] + j];
            memcpy(vector, next, sizeof vector);
        }
        for (int64_t j = 0; j < self->extents[self->count] && !self->is_trace; j++)
            expected[row * self->extents[self->count] + j] += vector[j];
        expected[0] += self->is_trace ? vector[row] : 0;
    }
    return expected;
}

static brim_plan *plan_chain(const chain *self, size_t limit, const int *order) {
    int64_t labels[MOST_MATRICES + 1], ends[] = {0, self->count};
    const int64_t outer[] = {self->extents[0], self->extents[self->count]};
    brim_operand inputs[MOST_MATRICES];
    for (int i = 0; i <= self->count; i++)
        labels[i] = self->is_trace ? i % self->count : i;
    for (int i = 0; i < self->count; i++)
        inputs[i] = (brim_operand){{BRIM_F64, 2, &self->extents[i], NULL}, &labels[i], false};
    brim_operand output = {{BRIM_F64, self->is_trace ? 0 : 2, outer, NULL}, ends, false};
    brim_plan_options options = target_options(-1);
    options.memory_limit = limit;
    options.order = order;
    options.strategy = target_is("sim") ? "plain" : NULL;
    brim_plan *plan;
    CHECK_OK(brim_plan_network(self->count, inputs, &output, &options, &plan));
    return plan;
}

/* Runs it against the reference, within the limit. The caller frees the explanation. */
static char *check_chain(const chain *self, size_t limit, const int *order, double alpha,
                         double beta) {
    brim_plan *plan = plan_chain(self, limit, order);
    brim_run_options run = {
        .size = sizeof run, .alpha = &(brim_scalar){alpha, 0}, .beta = &(brim_scalar){beta, 0}};
    size_t bytes = elements_of(self, self->count) * sizeof(double);
    double *expected = expect(self, alpha, beta), *found = malloc(bytes);
    char *explanation;
    brim_pool *pool = brim_device_pool(target_device());
    brim_pool_statistics before = {.size = sizeof before}, after = before;
    CHECK_OK(brim_plan_explain(plan, self->data, self->data[self->count], &run, &explanation));
    CHECK_OK(brim_pool_reset_peaks(pool));
    CHECK_OK(brim_pool_query(pool, &before));
    CHECK_OK(brim_plan_run(plan, self->data, self->data[self->count], &run));
    CHECK_OK(brim_pool_query(pool, &after));
    CHECK(found && after.live == before.live && after.peak_live - before.live <= limit);
    target_copy(found, self->data[self->count].pointer, bytes);
    for (size_t i = 0; i < bytes / sizeof *found; i++)
        if (found[i] != expected[i])
            FAIL("element %zu is %g, not %g, with\n%s", i, found[i], expected[i], explanation);
    free(found);
    free(expected);
    brim_plan_destroy(plan);
    return explanation;
}

static void check_explained(char *explanation, const char *words) {
    if (!strstr(explanation, words))
        FAIL("the plan does not say \"%s\":\n%s", words, explanation);
    free(explanation);
}

static void a_prime_extent_takes_as_few_slices_as_a_round_one(void) {
    static const struct {
        int64_t side;
        const char *cut;
    } cases[] = {{100, "into 2 parts of 50\n"}, {97, "into 2 parts of 56, the last of 41\n"}};
    test_random random = test_random_start(0);
    for (int i = 0; i < 2; i++) {
        int64_t side = cases[i].side;
        chain self = {.count = 3, .extents = {side, side, side, side}};
        fill(&random, &self, true);
        check_explained(check_chain(&self, 60000, NULL, 1, 0), cases[i].cut);
        release(&self);
    }
}

/* Two indices of the long label fit, so the sum has 99 terms and is taken in groups. */
static void a_long_sum_may_end_in_a_short_part(void) {
    test_random random = test_random_start(1);
    chain self = {.count = 3, .extents = {1, 3, 197, 1}};
    fill(&random, &self, true);
    check_explained(check_chain(&self, sizeof(double[4]), (int[]){0, 1, 3, 2}, 2, -1),
                    "into 99 parts of 2, the last of 1\n");
    release(&self);
}

static void random_chains_of_primes_match_a_loop(void) {
    static const int64_t primes[] = {2, 3, 5, 7, 11, 13, 17, 23, 37, 67, 101};
    int trials = target_is("cpu") ? 300 : 16, with_short_parts = 0;
    for (int trial = 0; trial < trials; trial++) {
        test_random random = test_random_start(2 + trial);
        chain self = {.count = (int)test_random_between(&random, 3, MOST_MATRICES),
                      .is_trace = test_random_chance(&random, 0.3)};
        for (int i = 0; i <= self.count; i++)
            self.extents[i] = primes[test_random_between(&random, 0, target_is("sim") ? 8 : 10)];
        if (self.is_trace)
            self.extents[self.count] = self.extents[0];
        bool on_device = test_random_chance(&random, 0.7);
        fill(&random, &self, on_device);
        /* From the left, whatever that costs, so that the intermediates are often large. */
        int order[2 * MOST_MATRICES] = {0, 1};
        for (int step = 1; step < self.count - 1; step++) {
            order[2 * (size_t)step] = self.count + step - 1;
            order[2 * (size_t)step + 1] = step + 1;
        }
        int64_t bytes = self.extents[0] * self.extents[2] * (int64_t)sizeof(double);
        size_t least = on_device || target_is("cpu") ? 64 : 4096;
        size_t limit = least + (size_t)(bytes / test_random_between(&random, 2, 9));
        char *explanation =
            check_chain(&self, limit, order, (double)test_random_between(&random, 0, 5),
                        (double)test_random_between(&random, -1, 1));
        with_short_parts += strstr(explanation, "the last of") != NULL;
        free(explanation);
        release(&self);
    }
    CHECK(with_short_parts > trials / 8);
}

/* The CPU's "outer" takes these products at full width, and declines a part that is 1 wide. */
static void a_declined_short_part_leaves_the_output(void) {
    if (!target_is("cpu"))
        return; /* the strategy is the CPU's */
    brim_tensor a = target_series(DENSE(BRIM_F64, 11), 1, 1),
                d = target_series(DENSE(BRIM_F64, 13, 9, 11), 1, 0);
    brim_tensor b = target_series(DENSE(BRIM_F64, 11, 9, 13), 1, 1),
                c = target_series(DENSE(BRIM_F64, 9, 13), 1, 1);
    static double ones[13 * 9 * 11];
    target_copy(ones, d.data.pointer, sizeof ones);
    int refusals = 0;
    for (size_t limit = 64; limit < sizeof ones; limit += 24) {
        brim_plan_options options = target_options(-1);
        options.strategy = "outer";
        options.memory_limit = limit;
        target_copy(d.data.pointer, ones, sizeof ones);
        brim_status status =
            brim_einsum("d,dca,ca->acd", 3, (brim_tensor[]){a, b, c}, &d, &options, NULL);
        CHECK(status == BRIM_OK || status == BRIM_ERROR_UNSUPPORTED);
        if (status != BRIM_OK)
            CHECK_HOLDS(d, ones);
        refusals += status != BRIM_OK;
    }
    CHECK(refusals > 0);
    target_free(a.data.pointer);
    target_free(b.data.pointer);
    target_free(c.data.pointer);
    target_free(d.data.pointer);
}

TEST_MAIN(TEST_CASE(a_declined_short_part_leaves_the_output),
          TEST_CASE(a_prime_extent_takes_as_few_slices_as_a_round_one),
          TEST_CASE(a_long_sum_may_end_in_a_short_part),
          TEST_CASE(random_chains_of_primes_match_a_loop))
