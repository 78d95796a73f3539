/* Random programs in the manner of coupled-cluster equations, against a dense evaluation. Each
 * statement makes amplitudes [ijab] from earlier ones. */
#include "contract/target.h"
#include "sparse/sample.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { LADDER, FOCK, OCCUPIED, ENERGY, FIRST_AMPLITUDES, INPUTS = FIRST_AMPLITUDES + 2 };
enum { MOST_STATEMENTS = 4, MOST_TENSORS = INPUTS + MOST_STATEMENTS, FORMS = 11 };

static const char *const NAMES[MOST_TENSORS] = {"V", "f",  "g",  "e",  "u",
                                                "v", "t0", "t1", "t2", "t3"};
static const char *const INPUT_LABELS[INPUTS] = {"abcd", "ab", "ij", "a", "ijab", "ijab"};

typedef struct writer {
    test_random random;
    space space;
    brim_type type;
    unsigned form; /* that every tensor has */
    int count;
    sample tensors[MOST_TENSORS];
    FILE *text;
} writer;

static double complex inverse_beside_3(double complex x) {
    return 1 / (3 + x);
}

static double complex magnitude(double complex x) {
    return cabs(x);
}

static double complex decay(double complex x) {
    return exp(-cabs(x));
}

static double complex real_part(double complex x) {
    return creal(x);
}

/* The forms of a term. X and Y stand for amplitudes, and the function applies to the last factor.
 */
static const struct form {
    const char *text;
    struct form_factor {
        int tensor; /* or 'X' or 'Y' */
        const char *labels;
    } factors[3];
    double complex (*function)(double complex);
} FORM[FORMS] = {
    {"f[ac] * X[ijcb]", {{FOCK, "ac"}, {'X', "ijcb"}}, NULL},
    {"V[abcd] * X[ijcd]", {{LADDER, "abcd"}, {'X', "ijcd"}}, NULL},
    {"X[jiab]", {{'X', "jiab"}}, NULL},
    {"X[ijab] / (3 + e[b])", {{'X', "ijab"}, {ENERGY, "b"}}, inverse_beside_3},
    {"X[ijab] * abs(Y[ijba])", {{'X', "ijab"}, {'Y', "ijba"}}, magnitude},
    {"X[ijab] * exp(-abs(Y[ijab]))", {{'X', "ijab"}, {'Y', "ijab"}}, decay},
    {"g[ik] * X[kjac] * f[cb]", {{OCCUPIED, "ik"}, {'X', "kjac"}, {FOCK, "cb"}}, NULL},
    {"g[ij] * f[ba] * real(X[ijab])", {{OCCUPIED, "ij"}, {FOCK, "ba"}, {'X', "ijab"}}, real_part},
    {"X[ijab] * f[cc]", {{'X', "ijab"}, {FOCK, "cc"}}, NULL},
    {"abs(X[ijac])", {{'X', "ijac"}}, magnitude}, /* it broadcasts along b */
    {"X[ijab] / (3 + V[abba])", {{'X', "ijab"}, {LADDER, "abba"}}, inverse_beside_3},
};

static void write_term(writer *self, factor to, double scale, bool is_first) {
    const struct form *form;
    do
        form = &FORM[test_random_between(&self->random, 0, FORMS - 1)];
    while (is_first && !strchr(strchr(form->text, '['), 'b'));
    int y = (int)test_random_between(&self->random, FIRST_AMPLITUDES, self->count - 1);
    int x = is_first ? self->count - 1
                     : (int)test_random_between(&self->random, FIRST_AMPLITUDES, self->count - 1);
    fputs(is_first ? " " : scale == 1 ? " + " : " - 0.5 * ", self->text);
    for (const char *next = form->text; *next; next++)
        if (*next == 'X' || *next == 'Y')
            fputs(NAMES[*next == 'X' ? x : y], self->text);
        else
            fputc(*next, self->text);
    factor factors[3];
    int count = 0;
    for (const struct form_factor *each = form->factors; count < 3 && each->labels; each++) {
        int tensor = each->tensor == 'X' ? x : each->tensor == 'Y' ? y : each->tensor;
        factors[count++] = (factor){&self->tensors[tensor], each->labels, false};
    }
    CHECK(count > 0);
    const sample *last = factors[count - 1].sample;
    sample mapped = sample_zeros(&self->space, last->labels);
    for (int64_t i = 0; i < mapped.elements; i++)
        mapped.values[i] = form->function ? form->function(last->values[i]) : last->values[i];
    factors[count - 1].sample = &mapped;
    reference_add(to, scale, factors, count);
    sample_release(&mapped);
}

static unsigned draw_form(writer *self) {
    test_random *random = &self->random;
    return self->form | (test_random_chance(random, 0.12) ? SAMPLE_DENSE : 0) |
           (test_random_chance(random, 0.2) ? SAMPLE_SCATTERED | SAMPLE_SCALED : 0) |
           (test_random_chance(random, 0.5) ? SAMPLE_SYMMETRIC : 0);
}

/* The caller frees the text. */
static char *write_program(writer *self) {
    char *text;
    size_t length;
    CHECK((self->text = open_memstream(&text, &length)));
    for (self->count = 0; self->count < INPUTS; self->count++)
        self->tensors[self->count] =
            sample_draw(&self->random, &self->space, self->type, INPUT_LABELS[self->count],
                        draw_form(self), test_random_chance(&self->random, 0.04) ? 0 : 0.5);
    for (int left = (int)test_random_between(&self->random, 1, MOST_STATEMENTS); left > 0; left--) {
        sample *made = &self->tensors[self->count];
        *made = sample_zeros(&self->space, "ijab");
        fprintf(self->text, "%s[ijab] =", NAMES[self->count]);
        for (int term = 0, terms = (int)test_random_between(&self->random, 1, 3); term < terms;
             term++)
            write_term(self, (factor){made, "ijab", false},
                       term && test_random_chance(&self->random, 0.5) ? -0.5 : 1, term == 0);
        fputc('\n', self->text);
        self->count++;
    }
    fprintf(self->text, "s[] = %s[ijab] * u[ijab]\n", NAMES[self->count - 1]);
    CHECK_EQUAL(fclose(self->text), 0);
    return text;
}

/* Names that the text does not read cannot be given. */
static int list_inputs(const writer *self, const char *text, unsigned constants, bool are_constant,
                       brim_named_tensor *out) {
    int count = 0;
    for (int input = 0; input < INPUTS; input++) {
        char written[8];
        snprintf(written, sizeof written, "%s[", NAMES[input]);
        if (strstr(text, written) && (constants >> input & 1) == are_constant)
            out[count++] = (brim_named_tensor){NAMES[input], sample_tensor(&self->tensors[input])};
    }
    return count;
}

static double tolerance_for(const writer *self) {
    double largest = 1;
    for (int number = INPUTS; number < self->count; number++)
        for (int64_t i = 0; i < self->tensors[number].elements; i++)
            largest = fmax(largest, cabs(self->tensors[number].values[i]));
    return largest * (self->type == BRIM_F64 || self->type == BRIM_C128 ? 1e-12 : 1e-4);
}

static bool run_program(writer *self, const char *text, size_t limit) {
    test_random *random = &self->random;
    unsigned constants = (unsigned)test_random_bits(random) & ((1 << FIRST_AMPLITUDES) - 1);
    int wanted[] = {self->count - 1, (int)test_random_between(random, INPUTS, self->count - 1)};
    const char *names[] = {"s", NAMES[wanted[0]], NAMES[wanted[1]]};
    int output_count = wanted[0] == wanted[1] ? 2 : 3;
    brim_named_tensor fixed[INPUTS], inputs[INPUTS], outputs[3];
    brim_plan_options plan = target_options(-1);
    plan.strategy = test_random_chance(random, 0.15) ? "as_written" : NULL;
    plan.memory_limit = limit;
    brim_program_options options = {
        sizeof options, &plan, output_count, names, list_inputs(self, text, constants, true, fixed),
        fixed};
    brim_program *program;
    CHECK_OK(brim_program_create(text, &options, &program));
    int input_count = list_inputs(self, text, constants, false, inputs);
    brim_blocks *reached[3];
    CHECK_OK(brim_program_blocks(program, input_count, inputs, reached));
    CHECK(!reached[0]);

    sample results[3], scalar = sample_zeros(&self->space, "");
    reference_add((factor){&scalar, "", false}, 1,
                  (factor[]){{&self->tensors[wanted[0]], "ijab", false},
                             {&self->tensors[FIRST_AMPLITUDES], "ijab", false}},
                  2);
    bool is_whole[3], matches = true;
    for (int i = 0; i < output_count; i++) {
        is_whole[i] = i == 0 || test_random_chance(random, 0.5);
        results[i] =
            is_whole[i]
                ? sample_around(&self->space, self->type, i ? "ijab" : "", reached[i], self->form)
                : sample_draw(random, &self->space, self->type, "ijab", draw_form(self), 0.6);
        if (!is_whole[i])
            brim_blocks_destroy(reached[i]);
    }
    /* The second run finds what the first has kept. */
    for (int run = 0; run < 2 && matches; run++) {
        for (int i = 0; i < output_count; i++)
            outputs[i] = (brim_named_tensor){names[i], sample_tensor(&results[i])};
        CHECK_OK(brim_program_run(program, input_count, inputs, output_count, outputs, NULL));
        for (int i = 0; i < output_count; i++)
            matches &=
                sample_matches(&results[i], (i ? &self->tensors[wanted[i - 1]] : &scalar)->values,
                               tolerance_for(self) * (i ? 1 : 30), is_whole[i]);
    }
    for (int i = 0; i < output_count; i++)
        sample_release(&results[i]);
    sample_release(&scalar);
    CHECK_OK(brim_program_destroy(program));
    return matches;
}

static void run_programs(uint64_t sequence, int rounds, unsigned form, size_t limit) {
    static const brim_type TYPES[] = {BRIM_F64, BRIM_C128, BRIM_F32, BRIM_C64};
    for (int round = 0; round < rounds * (test_is_thorough() ? 10 : 1); round++) {
        writer self = {test_random_start(sequence << 32 | (uint64_t)round), .form = form};
        self.type = TYPES[round % (target_is("sim") ? 1 : 4)];
        self.space = space_draw(&self.random, 3, 3);
        char *text = write_program(&self);
        if (!run_program(&self, text, limit))
            FAIL("in round %d of\n%s", round, text);
        free(text);
        for (int number = 0; number < self.count; number++)
            sample_release(&self.tensors[number]);
    }
}

static void random_programs_match_the_dense_result(void) {
    run_programs(1, target_is("sim") ? 12 : 200, 0, 0);
}

static void tensors_on_the_host_stream_and_temporaries_spill(void) {
    if (!target_is("cpu"))
        run_programs(2, target_is("sim") ? 4 : 40, SAMPLE_ON_HOST, 24 << 10);
}

static brim_program *create(const char *text) {
    brim_program *program;
    brim_plan_options plan = target_options(-1);
    CHECK_OK(brim_program_create(
        text, &(brim_program_options){sizeof(brim_program_options), .plan = &plan}, &program));
    return program;
}

static const space SPACE = {
    .counts = {['a' - 'a'] = 3, 3, 3, ['i' - 'a'] = 2, 2},
    .sections = {['a' - 'a'] = {2, 1, 3}, {2, 1, 3}, {2, 1, 3}, ['i' - 'a'] = {2, 2}, {2, 2}},
    .extents = {['a' - 'a'] = 6, 6, 6, ['i' - 'a'] = 4, 4}};

static void an_output_may_be_an_input(void) {
    test_random random = test_random_start(3);
    sample x = sample_draw(&random, &SPACE, BRIM_F64, "ab", SAMPLE_SCATTERED, 0.7);
    sample wanted = sample_zeros(&SPACE, "ab");
    reference_add((factor){&wanted, "ab", false}, 1,
                  (factor[]){{&x, "ac", false}, {&x, "bc", false}}, 2);
    brim_program *program = create("y[ab] = x[ac] * x[bc]");
    brim_tensor tensor = sample_tensor(&x);
    CHECK_OK(brim_program_run(program, 1, &(brim_named_tensor){"x", tensor}, 1,
                              &(brim_named_tensor){"y", tensor}, NULL));
    CHECK(sample_matches(&x, wanted.values, 0, false));
    CHECK_OK(brim_program_destroy(program));
    sample_release(&x);
    sample_release(&wanted);
}

/* The product runs beside the first statement, since p is on the host. But it has no pairs, so
 * nothing streams, and only its zeros are queued. */
static void a_product_with_nothing_to_stream_is_complete_before_it_is_read(void) {
    test_random random = test_random_start(6);
    sample x = sample_draw(&random, &SPACE, BRIM_F64, "ab", SAMPLE_DENSE, 1);
    sample p = sample_draw(&random, &SPACE, BRIM_F64, "ij", SAMPLE_ON_HOST, 1);
    sample q = sample_draw(&random, &SPACE, BRIM_F64, "ij", 0, 0);
    sample y = sample_around(&SPACE, BRIM_F64, "ab", NULL, 0), wanted = sample_zeros(&SPACE, "ab");
    reference_add((factor){&wanted, "ab", false}, 1,
                  (factor[]){{&x, "ac", false}, {&x, "cb", false}}, 2);
    brim_program *program =
        create("t[ab] = x[ac] * x[cb]; e[] = p[ij] * q[ij]; y[ab] = t[ab] * exp(e[])");
    brim_named_tensor inputs[] = {
        {"x", sample_tensor(&x)}, {"p", sample_tensor(&p)}, {"q", sample_tensor(&q)}};
    CHECK_OK(brim_program_run(program, 3, inputs, 1, &(brim_named_tensor){"y", sample_tensor(&y)},
                              NULL));
    CHECK(sample_matches(&y, wanted.values, 0, true));
    CHECK_OK(brim_program_destroy(program));
    sample *all[] = {&x, &p, &q, &y, &wanted};
    for (int i = 0; i < 5; i++)
        sample_release(all[i]);
}

static void a_gradient_has_the_blocks_that_are_asked_for(void) {
    test_random random = test_random_start(4);
    sample x = sample_draw(&random, &SPACE, BRIM_F64, "iab", 0, 0.6);
    sample w = sample_draw(&random, &SPACE, BRIM_F64, "bc", 0, 0.6);
    sample seed = sample_draw(&random, &SPACE, BRIM_F64, "iac", 0, 0.6);
    sample gradient = sample_draw(&random, &SPACE, BRIM_F64, "iab", 0, 0.6);
    sample wanted = sample_zeros(&SPACE, "iab");
    reference_add((factor){&wanted, "iab", false}, 2,
                  (factor[]){{&x, "iab", false}, {&w, "bc", false}, {&seed, "iac", false}}, 3);
    brim_program *forward = create("y[iac] = x[iab] * x[iab] * w[bc]"), *reverse;
    CHECK_OK(brim_program_reverse(forward, 1, (const char *[]){"x"}, 1, (const char *[]){"y"},
                                  &reverse));
    brim_named_tensor inputs[] = {
        {"x", sample_tensor(&x)}, {"w", sample_tensor(&w)}, {"grad(y)", sample_tensor(&seed)}};
    CHECK_OK(brim_program_run(reverse, 3, inputs, 1,
                              &(brim_named_tensor){"grad(x)", sample_tensor(&gradient)}, NULL));
    CHECK(sample_matches(&gradient, wanted.values, 0, false));
    CHECK_OK(brim_program_destroy(forward));
    CHECK_OK(brim_program_destroy(reverse));
    sample *all[] = {&x, &w, &seed, &gradient, &wanted};
    for (int i = 0; i < 5; i++)
        sample_release(all[i]);
}

/* One block of 4 in each of 1,000 sections. Dense, a denominator would take 128 MB. */
static void a_denominator_exists_only_where_it_divides(void) {
    enum { SECTIONS = 1000 };
    static int64_t extents[2 * SECTIONS];
    static int32_t coordinates[2 * SECTIONS];
    for (int i = 0; i < 2 * SECTIONS; i++) {
        extents[i] = 4;
        coordinates[i] = i / 2;
    }
    brim_blocks *blocks;
    CHECK_OK(brim_blocks_create(&(brim_blocks_description){sizeof(brim_blocks_description), 2,
                                                           (int[]){SECTIONS, SECTIONS}, extents,
                                                           SECTIONS, .coordinates = coordinates},
                                &blocks));
    brim_program *program = create("t[ia] = r[ia] / (e[i] - e[a] + 1)");
    brim_named_tensor inputs[] = {{"r", {.layout = brim_blocks_layout(blocks, BRIM_F64)}},
                                  {"e", {.layout = DENSE(BRIM_F64, 4 * (int64_t)SECTIONS)}}};
    char *text;
    CHECK_OK(brim_program_explain(program, 2, inputs, 0, NULL, NULL, &text));
    const char *peak = strstr(text, "peak memory: ");
    CHECK(peak && strtoull(peak + strlen("peak memory: "), NULL, 10) < 2 << 20);
    free(text);
    CHECK_OK(brim_program_destroy(program));
    brim_blocks_destroy(blocks);
}

static void sections_that_disagree_are_named(void) {
    test_random random = test_random_start(5);
    space other = SPACE;
    other.sections[0][0] = 1;
    other.sections[0][1] = 2;
    sample x = sample_draw(&random, &SPACE, BRIM_F64, "ia", 0, 1);
    sample y = sample_draw(&random, &other, BRIM_F64, "ab", 0, 1);
    brim_program *program = create("t[ia] = 2 * x[ia]\nz[ib] = t[ic] * y[cb]");
    brim_blocks *reached;
    CHECK_ERROR(brim_program_blocks(
                    program, 2,
                    (brim_named_tensor[]){{"x", sample_tensor(&x)}, {"y", sample_tensor(&y)}},
                    &reached),
                BRIM_ERROR_SHAPE, "mode 1 of input x has extent 2 in section 0",
                "mode 0 of input y", "extent 1 in section 0");
    CHECK_OK(brim_program_destroy(program));
    sample_release(&x);
    sample_release(&y);
}

TEST_MAIN(TEST_CASE(random_programs_match_the_dense_result),
          TEST_CASE(tensors_on_the_host_stream_and_temporaries_spill),
          TEST_CASE(an_output_may_be_an_input),
          TEST_CASE(a_product_with_nothing_to_stream_is_complete_before_it_is_read),
          TEST_CASE(a_gradient_has_the_blocks_that_are_asked_for),
          TEST_CASE(a_denominator_exists_only_where_it_divides),
          TEST_CASE(sections_that_disagree_are_named))
