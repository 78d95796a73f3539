/* The text of programs, and the arguments of their calls: what is taken, and how the rest is
 * refused.
 */
#include "support/check.h"

#include <brim.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static double x[] = {1, 2, 3}, a[] = {1, 2, 3, 4, 5, 6, 7, 8, 9};
static const int64_t THREES[] = {3, 3};
static const brim_named_tensor INPUTS[] = {{"x", {{BRIM_F64, 1, THREES, NULL}, {.pointer = x}}},
                                           {"A", {{BRIM_F64, 2, THREES, NULL}, {.pointer = a}}}};

static brim_status create(const char *source, brim_program_options options,
                          brim_program **program) {
    brim_plan_options plan = {.size = sizeof plan};
    CHECK_OK(brim_device_get(NULL, "cpu", &plan.device));
    options.size = sizeof options;
    options.plan = &plan;
    return brim_program_create(source, &options, program);
}

static brim_status parse(const char *source) {
    brim_program *program = NULL;
    brim_status status = create(source, (brim_program_options){0}, &program);
    brim_program_destroy(program);
    return status;
}

/* The scalar that the last statement gives, from x and A. */
static double total_of(const char *source) {
    brim_program *program;
    brim_program_tensor output = {.size = sizeof output};
    double total = NAN;
    CHECK_OK(
        create(source, (brim_program_options){.constant_count = 2, .constants = INPUTS}, &program));
    CHECK_OK(brim_program_query_output(program, 0, &output));
    CHECK_OK(brim_program_run(
        program, 0, NULL, 1,
        &(brim_named_tensor){output.name, {{.type = BRIM_F64}, {.pointer = &total}}}, NULL));
    brim_program_destroy(program);
    return total;
}

static void replace_all(const char *from, char old, const char *with, char *to) {
    for (; *from; from++)
        to = *from == old ? stpcpy(to, with) : mempcpy(to, from, 1);
    *to = '\0';
}

static void version_1_runs_however_it_was_saved(void) {
    static char stored[4096], saved[16384];
    FILE *file = fopen(FORMAT_1, "r");
    CHECK(file && fread(stored, 1, sizeof stored - 1, file) > 0 && fclose(file) == 0);
    CHECK(fabs(total_of(stored) - 177) < 1e-12);
    static const struct {
        char old;
        const char *with;
    } changes[] = {{'\n', "\r\n"}, {'\n', "\r"},      {'\n', " \t\n\n"},
                   {' ', "\t"},    {' ', "\xc2\xa0"}, {'#', "# caf\xe9 ["}};
    for (size_t i = 0; i < sizeof changes / sizeof *changes; i++) {
        replace_all(stored, changes[i].old, changes[i].with, stpcpy(saved, "\xef\xbb\xbf"));
        CHECK(fabs(total_of(saved) - 177) < 1e-12);
    }
    stored[strlen(stored) - 1] = '\0';
    CHECK(fabs(total_of(stored) - 177) < 1e-12);
}

static void arithmetic_is_as_written(void) {
    CHECK(total_of("s[] = 2 - 3 - 4 * 5 / 2 / 4") == -3.5);
    CHECK(total_of("s[] = - -x[i] * -2 + +1") == -11);
    CHECK(total_of("t[i] = (0 * x[i] + 49) / 49; s[] = t[i]") == 3);
    CHECK(total_of("s[] = 1 / x[i] * 6") == 11);
    CHECK(total_of("s[] = (1e17 + x[i] * 0 - 1e17) + x[i]") == 6);
    CHECK(isnan(total_of("s[] = sqrt(-x[i])")));
    CHECK(total_of("s[] = imag(sqrt(-x[i] * x[i] + 0j))") == 6);
}

static void a_syntax_error_points_at_its_character(void) {
    static const struct {
        const char *source, *message;
    } cases[] = {
        {"y[i] = x[i]\r\n\ty[i] += x[i] x[i]",
         "line 2, character 15: expected an operator or the end of the statement, but found 'x'\n"
         "   y[i] += x[i] x[i]\n                ^"},
        {"\xef\xbb\xbfy[α] = x[α] − 1",
         "line 1, character 13: expected an operator or the end of the "
         "statement, but found '−' (U+2212)\n  y[α] = x[α] − 1\n              ^"},
        {"y[i] = x[i] +\n x[i]",
         "line 1, character 14: expected another factor (a line ends its statement"},
        {"y[i] = x[i]\n + x[i]", "line 2, character 2: expected a name (a line ends its statement"},
        {"y[i] = (x[i] + 1\nz[i] = y[i]", "line 1, character 8: this parenthesis is not closed"},
        {"y[i] = x[i])", "character 12: expected an operator or the end"},
        {"y[i] = x[i", "character 11: expected a label or ']', but the text ends"},
        {"y[i] = x[0]", "character 10: expected a label, which starts with a letter"},
        {"y[i] = x[i,,j]", "character 12: expected a label or ']', but found ','"},
        {"y[i] = x[i] ** 2", "character 14: expected a number, a tensor or '('"},
        {"y[i] = 2x[i]", "character 9: expected an operator after the number"},
        {"y[i] = 1e999 * x[i]", "character 8: this number is too large"},
        {"y[i] = s * x[i]", "character 8: s has no labels; write them in brackets, or s[] for"},
        {"y[i] = sin(x[i])", "character 8: sin is not a function"},
        {"y[i] *= x[i]", "character 6: expected '=', '+=' or '-='"},
        {"y[i] = x\xe9[i]", "line 1, character 9: byte 0xe9 is not UTF-8"},
        {"y[i] = \x01", "character 8: expected a number, a tensor or '(', but found the control"},
        {" # nothing\n;", "the program has no statement"},
    };
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++)
        CHECK_ERROR(parse(cases[i].source), BRIM_ERROR_ARGUMENT, cases[i].message);
    CHECK_ERROR(parse(NULL), BRIM_ERROR_ARGUMENT, "null");
    CHECK_ERROR(parse("y[ij] = x[i]"), BRIM_ERROR_SHAPE,
                "character 4: label 'j' of y is in no term");
    CHECK_ERROR(parse("y[i] = x[i]\n\nz[] = y[ij]"), BRIM_ERROR_SHAPE,
                "line 3, character 7: y has 2 labels here, but 1 on line 1");
}

static void a_shape_error_names_the_label_and_both_extents(void) {
    brim_program *program;
    double y[4] = {7, 7, 7, 7};
    brim_named_tensor inputs[] = {INPUTS[0], INPUTS[1]};
    brim_named_tensor output = {"y", {{BRIM_F64, 1, (int64_t[]){3}, NULL}, {.pointer = y}}};
    CHECK_OK(create("t[i] = 2 * x[i]\ny[i] = A[ik] * t[k]", (brim_program_options){0}, &program));
    inputs[1].tensor.layout.extents = (int64_t[]){3, 2};
    CHECK_ERROR(brim_program_run(program, 2, inputs, 1, &output, NULL), BRIM_ERROR_SHAPE,
                "line 2, character 18: label 'k' has extent 3 in t, but 2 in A\n"
                "  y[i] = A[ik] * t[k]\n                   ^");
    inputs[1].tensor.layout.extents = (int64_t[]){2, 3};
    CHECK_ERROR(brim_program_run(program, 2, inputs, 1, &output, NULL), BRIM_ERROR_SHAPE,
                "line 2, character 3: label 'i' has extent 2 here, but 3 in the output y");
    inputs[1].tensor.layout.rank = 1;
    CHECK_ERROR(brim_program_run(program, 2, inputs, 1, &output, NULL), BRIM_ERROR_SHAPE,
                "line 2, character 8: A has 2 labels here, but the input has rank 1");
    CHECK_ERROR(
        brim_program_run(program, 1, inputs, 1, &output, NULL), BRIM_ERROR_ARGUMENT,
        "line 2, character 8: A is read before it is assigned, but is not among the inputs");
    CHECK(y[0] == 7 && y[1] == 7 && y[2] == 7);
    brim_program_destroy(program);
}

static void bad_arguments_are_refused(void) {
    brim_program *program, *reverse;
    double y[6];
    brim_named_tensor outputs[] = {{"y", {INPUTS[0].tensor.layout, {.pointer = y}}},
                                   {"z", {INPUTS[0].tensor.layout, {.pointer = y + 2}}}};
    const char *source = "y[i] = A[ik] * x[k]; z[i] = 2 * y[i]",
               *names[] = {"y", "z", "z", "x", "w"};
    CHECK_ERROR(create(source, (brim_program_options){.output_count = 3, names}, &program),
                BRIM_ERROR_ARGUMENT, "z is named twice");
    CHECK_ERROR(create(source, (brim_program_options){.output_count = 1, names + 3}, &program),
                BRIM_ERROR_ARGUMENT, "\"x\" is only read");
    CHECK_ERROR(create(source, (brim_program_options){.output_count = 1, names + 4}, &program),
                BRIM_ERROR_ARGUMENT, "\"w\" is assigned by no statement");
    CHECK_OK(
        create(source, (brim_program_options){.output_count = 2, names, 1, INPUTS + 1}, &program));
    CHECK_ERROR(brim_program_run(program, 2, INPUTS, 2, outputs, NULL), BRIM_ERROR_ARGUMENT,
                "A is a constant");
    CHECK_ERROR(brim_program_run(program, 1, outputs, 2, outputs, NULL), BRIM_ERROR_ARGUMENT,
                "no input named \"y\"; it has A, x");
    CHECK_ERROR(brim_program_run(program, 1, INPUTS, 1, outputs, NULL), BRIM_ERROR_ARGUMENT,
                "z is not given");
    CHECK_ERROR(brim_program_run(program, 1, INPUTS, 2, outputs, NULL), BRIM_ERROR_OVERLAP,
                "output z", "output y");
    outputs[1].tensor.data.pointer = a + 6;
    CHECK_ERROR(brim_program_run(program, 1, INPUTS, 2, outputs, NULL), BRIM_ERROR_OVERLAP,
                "input A", "constant");
    outputs[1].tensor.data.pointer = NULL;
    CHECK_ERROR(brim_program_run(program, 1, INPUTS, 2, outputs, NULL), BRIM_ERROR_ARGUMENT,
                "output z is null");
    brim_run_options scaled = {sizeof scaled, .alpha = &(brim_scalar){2, 0}};
    CHECK_ERROR(brim_program_run(program, 1, INPUTS, 2, outputs, &scaled), BRIM_ERROR_ARGUMENT,
                "no alpha");
    CHECK_ERROR(brim_program_reverse(program, 1, names, 1, names, &reverse), BRIM_ERROR_ARGUMENT,
                "no input named \"y\"");
    brim_program_destroy(program);
}

static void the_reverse_outlives_its_program(void) {
    brim_program *program, *reverse;
    double one = 1, gradient[3];
    CHECK_OK(create("s[] = x[i] * A[ij] * x[j]",
                    (brim_program_options){.constant_count = 1, INPUTS + 1}, &program));
    CHECK_OK(brim_program_reverse(program, 1, (const char *[]){"x"}, 1, (const char *[]){"s"},
                                  &reverse));
    brim_program_destroy(program);
    brim_named_tensor inputs[] = {INPUTS[0], {"grad(s)", {{.type = BRIM_F64}, {.pointer = &one}}}};
    CHECK_OK(brim_program_run(
        reverse, 2, inputs, 1,
        &(brim_named_tensor){"grad(x)", {INPUTS[0].tensor.layout, {.pointer = gradient}}}, NULL));
    CHECK(gradient[0] == 14 + 30 && gradient[1] == 32 + 36 && gradient[2] == 50 + 42);
    brim_program_destroy(reverse);
}

/* The start, the middle `count` times, and the end. The caller frees it. */
static char *repeated(const char *start, const char *middle, size_t count, const char *end) {
    char *whole = malloc(strlen(start) + count * strlen(middle) + strlen(end) + 1);
    CHECK(whole);
    char *next = stpcpy(whole, start);
    for (size_t i = 0; i < count; i++)
        next = stpcpy(next, middle);
    memcpy(next, end, strlen(end) + 1);
    return whole;
}

/* It is taken with `count` of the middle, and refused with one more. */
static void check_limit(const char *start, const char *middle, size_t count, const char *end,
                        const char *message) {
    char *at_limit = repeated(start, middle, count, end),
         *over = repeated(start, middle, count + 1, end);
    CHECK_OK(parse(at_limit));
    CHECK_ERROR(parse(over), BRIM_ERROR_TOO_LARGE, message);
    CHECK(strlen(brim_last_error()) < 400);
    free(at_limit);
    free(over);
}

static void the_limits_are_as_stated(void) {
    check_limit("s[]=1#", " ", BRIM_PROGRAM_MAX_LENGTH - 6, "", "16777216 bytes");
    check_limit("s[]=x[]", "+x[]", BRIM_PROGRAM_MAX_FACTORS - 1, "", "262144 factors");
    check_limit("s[]=x[", "i", BRIM_PROGRAM_MAX_RANK, "]", "64 labels");
    check_limit("s[]=", "x", BRIM_PROGRAM_MAX_NAME, "[]", "255 bytes");
    char *closing = repeated("x[i]", ")", BRIM_PROGRAM_MAX_DEPTH, "");
    char *deepest = repeated("s[]=", "-abs(", BRIM_PROGRAM_MAX_DEPTH, closing);
    char *too_deep = repeated("s[]=", "(", 1000000, "");
    CHECK(total_of(deepest) == -6);
    CHECK_ERROR(parse(too_deep), BRIM_ERROR_TOO_LARGE, "character 105", "100 deep");
    free(closing);
    free(deepest);
    free(too_deep);
}

static void an_index_space_past_any_size_is_refused(void) {
    brim_program *program;
    brim_named_tensor input = {
        "x", {{BRIM_F64, 1, (int64_t[]){1 << 22}, (int64_t[]){0}}, {.pointer = x}}};
    brim_named_tensor output = {"s", {{.type = BRIM_F64}, {.pointer = a}}};
    CHECK_OK(create("\ns[] = exp(x[i] + x[j] + x[k])", (brim_program_options){0}, &program));
    CHECK_ERROR(brim_program_run(program, 1, &input, 1, &output, NULL), BRIM_ERROR_TOO_LARGE,
                "line 2", "2^63");
    brim_program_destroy(program);
}

static void the_options_of_a_network_are_refused(void) {
    brim_program *program;
    brim_plan_options plan = {.size = sizeof plan, .cuts = &(brim_cut){'i', 3}, .cut_count = 1};
    brim_program_options options = {.size = sizeof options, .plan = &plan};
    CHECK_ERROR(brim_program_create("s[] = x[i]", &options, &program), BRIM_ERROR_ARGUMENT,
                "no cuts");
    plan = (brim_plan_options){.size = sizeof plan, .order = (int[]){0, 1}};
    CHECK_ERROR(brim_program_create("s[] = x[i]", &options, &program), BRIM_ERROR_ARGUMENT,
                "no order");
}

TEST_MAIN(TEST_CASE(version_1_runs_however_it_was_saved), TEST_CASE(arithmetic_is_as_written),
          TEST_CASE(a_syntax_error_points_at_its_character),
          TEST_CASE(a_shape_error_names_the_label_and_both_extents),
          TEST_CASE(bad_arguments_are_refused), TEST_CASE(the_reverse_outlives_its_program),
          TEST_CASE(the_limits_are_as_stated), TEST_CASE(an_index_space_past_any_size_is_refused),
          TEST_CASE(the_options_of_a_network_are_refused))
