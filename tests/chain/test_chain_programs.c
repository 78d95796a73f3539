/* Random programs in the manner of a spectral-element operator, fused. Their tensors are
 * fields [eij], in which a small matrix acts along i or j, and expressions act on each point. */
#include "chain/arrays.h"
#include "contract/target.h"
#include "cpu/child.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MATRIX, WEIGHT, FIRST_FIELD, INPUTS = FIRST_FIELD + 3, MOST_STATEMENTS = 6 };
enum { MOST_TENSORS = INPUTS + MOST_STATEMENTS };

static const char *const NAMES[MOST_TENSORS] = {"D",  "w",  "u",  "v",  "g", "t0",
                                                "t1", "t2", "t3", "t4", "t5"};

typedef struct writer {
    test_random random;
    int64_t extents[LETTERS];
    brim_type type;
    int count;
    array arrays[MOST_TENSORS];
    FILE *text;
} writer;

/* The first term of a statement reads the one before, so that every statement is needed. */
static int pick_field(writer *self, bool is_first) {
    return is_first ? self->count - 1
                    : (int)test_random_between(&self->random, FIRST_FIELD, self->count - 1);
}

static void write_product(writer *self, labelled to, double scale, bool is_first) {
    static const char *const FORMS[][2] = {{"il", "elj"}, {"lj", "eil"}, {"jl", "eli"}};
    const char *const *form = FORMS[test_random_between(&self->random, 0, 2)];
    int field = pick_field(self, is_first);
    bool conjugates = test_random_chance(&self->random, 0.3);
    fprintf(self->text, "%s(D[%s]) * %s[%s]", conjugates ? "conj" : "", form[0], NAMES[field],
            form[1]);
    labelled factors[] = {{&self->arrays[MATRIX], form[0], conjugates},
                          {&self->arrays[field], form[1], false}};
    reference_add(to, scale, factors, 2, self->extents);
}

static void write_expression(writer *self, labelled to, double scale, bool is_first) {
    int field = pick_field(self, is_first), other = pick_field(self, false);
    const char *labels = test_random_chance(&self->random, 0.3) ? "eji" : "eij";
    int form = (int)test_random_between(&self->random, 0, 3);
    array mapped = self->arrays[other];
    CHECK((mapped.values = malloc((size_t)mapped.span * sizeof *mapped.values)));
    for (int64_t at = 0; at < mapped.span; at++) {
        double complex x = self->arrays[other].values[at];
        mapped.values[at] = form == 0 ? 1 / (2 + cabs(x)) : form == 1 ? exp(-cabs(x)) : x;
    }
    static const char *const BEFORE[] = {"/ (2 + abs(", "* exp(-abs(", "* ((", "* w[e] * (("};
    fprintf(self->text, "%s[eij] %s%s[%s]))", NAMES[field], BEFORE[form], NAMES[other], labels);
    labelled factors[] = {{&self->arrays[field], "eij", false},
                          {&mapped, labels, false},
                          {&self->arrays[WEIGHT], "e", false}};
    reference_add(to, scale, factors, 2 + (form == 3), self->extents);
    free(mapped.values);
}

static void write_statement(writer *self, const char *labels, array_form form) {
    array *made = &self->arrays[self->count];
    *made = array_draw(&self->random, self->type, labels, self->extents, form, true);
    for (int64_t at = 0; at < made->span; at++)
        made->values[at] *= 0;
    fprintf(self->text, "%s[%s] =", NAMES[self->count], labels);
    for (int term = 0, terms = (int)test_random_between(&self->random, 1, 3); term < terms;
         term++) {
        double scale = test_random_chance(&self->random, 0.6) ? 1 : -0.5;
        fprintf(self->text, scale == 1 ? " + " : " - 0.5 * ");
        (test_random_chance(&self->random, 0.5) ? write_product : write_expression)(
            self, (labelled){made, labels, false}, scale, term == 0);
    }
    fprintf(self->text, "\n");
    self->count++;
}

static void draw_inputs(writer *self) {
    static const brim_type TYPES[] = {BRIM_F64, BRIM_F64, BRIM_F32, BRIM_C64, BRIM_C128};
    test_random *random = &self->random;
    int64_t points = test_random_between(random, 2, 12);
    self->type = TYPES[test_random_between(random, 0, 4)];
    self->extents['i' - 'a'] = self->extents['j' - 'a'] = self->extents['l' - 'a'] = points;
    self->extents['e' - 'a'] = test_random_between(random, 2, 8000 / points / points);
    bool is_dense = test_random_chance(random, 0.5);
    for (; self->count < INPUTS; self->count++) {
        const char *labels = self->count == MATRIX ? "ij" : self->count == WEIGHT ? "e" : "eij";
        /* A real or a 16-bit input may meet any other. */
        brim_type type =
            self->count != INPUTS - 1 && test_random_chance(random, 0.15) ? BRIM_F16 : self->type;
        self->arrays[self->count] = array_draw(random, type, labels, self->extents,
                                               is_dense ? ARRAY_DENSE : ARRAY_REPEATING, false);
    }
}

/* Returns whether any of it was fused. */
static bool check_program(const writer *self, const char *text) {
    brim_plan_options plan = fused_options();
    brim_program *program;
    CHECK_OK(brim_program_create(
        text, &(brim_program_options){.size = sizeof(brim_program_options), .plan = &plan},
        &program));
    brim_named_tensor inputs[INPUTS];
    int count = 0;
    for (int i = 0; i < INPUTS; i++)
        if (strstr(text, (char[]){NAMES[i][0], '[', 0}))
            inputs[count++] = (brim_named_tensor){NAMES[i], array_tensor(&self->arrays[i])};
    const array *result = &self->arrays[self->count - 1];
    brim_named_tensor output = {NAMES[self->count - 1], array_tensor(result)};
    char *explanation;
    CHECK_OK(brim_program_explain(program, count, inputs, 1, &output, NULL, &explanation));
    CHECK_OK(brim_program_run(program, count, inputs, 1, &output, NULL));
    /* A sum's error goes with the size and the number of its terms, however small it turns out. */
    double terms = (double)self->arrays[self->count - 2].span / (double)result->span;
    double largest = 0;
    for (const array *each = self->arrays; each <= result; each++)
        for (int64_t at = 0; at < each->span; at++)
            largest = fmax(largest, cabs(each->values[at]));
    if (!array_matches(result, ldexp(largest * (256 + 4 * terms), -significand_bits(self->type))))
        FAIL("a wrong result from\n%s%s", text, explanation);
    bool is_fused = strstr(explanation, "fused, ");
    free(explanation);
    CHECK_OK(brim_program_destroy(program));
    return is_fused;
}

static uint64_t first_trial;

static void run_random_programs(void) {
    static const char *const OUTPUTS[] = {"eij", "eij", "jie", "ij", "e", "ei", ""};
    /* Each trial on a GPU compiles a kernel. */
    int count = target_is("cpu")   ? (test_is_thorough() ? 1500 : 60)
                : target_is("sim") ? 3
                                   : 20,
        fused = 0;
    for (int trial = 0; trial < count; trial++) {
        char *text;
        size_t length;
        writer self = {.random = test_random_start(first_trial + (uint64_t)trial)};
        CHECK((self.text = open_memstream(&text, &length)));
        draw_inputs(&self);
        for (int64_t left = test_random_between(&self.random, 1, MOST_STATEMENTS - 1); left; left--)
            write_statement(&self, "eij", ARRAY_DENSE);
        write_statement(&self, OUTPUTS[test_random_between(&self.random, 0, 6)], ARRAY_SCATTERED);
        CHECK_EQUAL(fclose(self.text), 0);
        fused += check_program(&self, text);
        free(text);
        for (int i = 0; i < self.count; i++)
            array_release(&self.arrays[i]);
    }
    CHECK(fused > count * (target_is("cpu") ? 3 : 2) / 4);
}

static void random_programs_match_the_reference(void) {
    if (!target_is("cpu")) {
        run_random_programs();
        return;
    }
    in_child(run_random_programs, SETTINGS("BRIM_NUM_THREADS", "1"));
    first_trial = 10000;
    in_child(run_random_programs, SETTINGS("BRIM_NUM_THREADS", "3"));
}

/* A GPU makes K from a bf16 intermediate for the first run, which has only bf16 tensors. */
static void an_f32_run_takes_no_value_that_a_16_bit_run_has_kept(void) {
    static const char *const CONSTANTS[][2] = {{"A", "ab"}, {"B", "bc"}, {"C", "cd"}};
    const int64_t extents[LETTERS] = {200, 32, 32, 32};
    test_random random = test_random_start(20000);
    array arrays[3];
    labelled factors[4];
    brim_named_tensor constants[3];
    for (int i = 0; i < 3; i++) {
        arrays[i] = array_draw(&random, BRIM_BF16, CONSTANTS[i][1], extents, ARRAY_DENSE, false);
        factors[i] = (labelled){&arrays[i], CONSTANTS[i][1], false};
        constants[i] = (brim_named_tensor){CONSTANTS[i][0], array_tensor(&arrays[i])};
    }
    brim_plan_options plan = fused_options();
    brim_program_options options = {sizeof options, &plan, .constant_count = 3,
                                    .constants = constants};
    brim_program *program;
    CHECK_OK(brim_program_create("K[ad] = A[ab] * B[bc] * C[cd]; y[ad] = K[ad] * x[ad]", &options,
                                 &program));
    for (int is_f32 = 0; is_f32 < 2; is_f32++) {
        brim_type type = is_f32 ? BRIM_F32 : BRIM_BF16;
        array x = array_draw(&random, type, "ad", extents, ARRAY_DENSE, false);
        array y = array_draw(&random, type, "ad", extents, ARRAY_DENSE, false);
        CHECK_OK(brim_program_run(program, 1, &(brim_named_tensor){"x", array_tensor(&x)}, 1,
                                  &(brim_named_tensor){"y", array_tensor(&y)}, NULL));
        memset(y.values, 0, (size_t)y.span * sizeof *y.values);
        factors[3] = (labelled){&x, "ad", false};
        reference_add((labelled){&y, "ad", false}, 1, factors, 4, extents);
        CHECK(array_matches(&y, ldexp(256, -significand_bits(type))));
        array_release(&x);
        array_release(&y);
    }
    CHECK_OK(brim_program_destroy(program));
    for (int i = 0; i < 3; i++)
        array_release(&arrays[i]);
}

TEST_MAIN(TEST_CASE(random_programs_match_the_reference),
          TEST_CASE(an_f32_run_takes_no_value_that_a_16_bit_run_has_kept))
