/* The einsum grammar's shapes, messages and limits. Its values are held against NumPy's in the
 * tests of the command line. */
#include "support/check.h"

#include <brim.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MOST = 8 };

/* Shapes are written as digits, with a comma between operands: "23,34". */
static brim_status shape_of(const char *equation, const char *shapes, char result[MOST + 1]) {
    int64_t extents[MOST][MOST], output[MOST];
    brim_layout layouts[MOST] = {{BRIM_F64, 0, extents[0], NULL}};
    int last = 0, rank = 0;
    for (; *shapes; shapes++) {
        if (*shapes == ',') {
            last++;
            layouts[last] = (brim_layout){BRIM_F64, 0, extents[last], NULL};
        } else {
            extents[last][layouts[last].rank++] = *shapes - '0';
        }
    }
    brim_status status = brim_einsum_shape(equation, last + 1, layouts, MOST, &rank, output);
    for (int mode = 0; mode < rank; mode++)
        result[mode] = (char)('0' + output[mode]);
    result[rank] = '\0';
    return status;
}

static brim_status try_shapes(const char *equation, const char *shapes) {
    char unused[MOST + 1];
    return shape_of(equation, shapes, unused);
}

static void shapes_follow_numpy(void) {
    static const char *const cases[][3] = {
        {"ij,jk->ik", "23,34", "24"},
        {" i j , j k -> k i ", "23,34", "42"},
        {"ij,jk", "23,34", "24"},
        {"ba", "23", "32"},
        {"aB", "23", "32"},
        {"ii", "33", ""},
        {"iij", "332", "2"},
        {"", "", ""},
        {",", ",", ""},
        {",i->i", ",5", "5"},
        {"...", "234", "234"},
        {"j...i", "2345", "3452"},
        {"...ij,...jk->...ik", "5123,734", "5724"},
        {"i...,...->i...", "231,4", "234"},
        {"i->...i", "3", "3"},
        {"...i->i", "3", "3"},
        {"ti,ti->t", "12,32", "3"},
        {"i,i->i", "1,0", "0"},
        {"ii,i->i", "11,4", "4"},
        {"βα,α漢", "23,34", "24"},
        {"😀é", "23", "32"},
        {"ab,bc,cd,de", "23,34,45,56", "26"},
    };
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        char shape[MOST + 1];
        CHECK_OK(shape_of(cases[i][0], cases[i][1], shape));
        if (strcmp(shape, cases[i][2]) != 0)
            FAIL("\"%s\" on %s gives %s, not %s", cases[i][0], cases[i][1], shape, cases[i][2]);
    }
}

static void a_malformed_equation_is_pointed_at(void) {
    static const struct {
        const char *equation, *reason;
        int character;
    } cases[] = {
        {"i1,jk", "'1'", 2},
        {"ij,j%s", "'%'", 5},
        {"ij,jk-ik", "\"->\"", 6},
        {"ij,jk>ik", "\"->\"", 6},
        {"ij,jk- >ik", "\"->\"", 6},
        {"ij,jk-", "\"->\"", 6},
        {"ij,jk->i->k", "second", 9},
        {"ij,jk->i,k", "comma", 9},
        {"ij..,jk", "\"...\"", 3},
        {"...ij...,jk", "second", 6},
        {"ij....,jk", "\"...\"", 6},
        {"ij,jk->ii", "repeats label 'i'", 9},
        {"αβ,β?", "'?'", 5},
        {"ij,\tjk", "0x09", 4},
        {"ij,j\xff", "not UTF-8", 5},
        {"ij,j\xce", "not UTF-8", 5},
        {"ij,j\xc1\xab", "not UTF-8", 5},
        {"ij,j\xed\xa0\x80", "not UTF-8", 5},
    };
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        char place[32], caret[32];
        snprintf(place, sizeof place, "character %d ", cases[i].character);
        snprintf(caret, sizeof caret, "\n  %*s", cases[i].character, "^");
        CHECK_ERROR(try_shapes(cases[i].equation, "23,34"), BRIM_ERROR_ARGUMENT, cases[i].reason,
                    place, caret);
    }
}

static void shapes_that_disagree_are_named(void) {
    CHECK_ERROR(try_shapes("iβ,βk", "23,45"), BRIM_ERROR_SHAPE, "'β'", "3 in input 0",
                "4 in input 1");
    CHECK_ERROR(try_shapes("i,i,i", "1,3,4"), BRIM_ERROR_SHAPE, "'i'", "3 in input 1",
                "4 in input 2");
    CHECK_ERROR(try_shapes("i,ii", "3,13"), BRIM_ERROR_SHAPE, "'i'", "input 1", "1 and 3");
    CHECK_ERROR(try_shapes("...,...", "23,4"), BRIM_ERROR_SHAPE, "\"...\"", "3 in input 0", "4 in");
    CHECK_ERROR(try_shapes("ij,jk", "23,345"), BRIM_ERROR_SHAPE, "input 1 has rank 3", "2 labels");
    CHECK_ERROR(try_shapes("i...j", "2"), BRIM_ERROR_SHAPE, "input 0 has rank 1", "2 labels");
    CHECK_ERROR(try_shapes("ij->iz", "23"), BRIM_ERROR_SHAPE, "'z'", "no input", "character 6");
    CHECK_ERROR(try_shapes("...i->i", "23"), BRIM_ERROR_SHAPE, "output lacks \"...\"");
    CHECK_ERROR(try_shapes("ij,jk", "23"), BRIM_ERROR_ARGUMENT, "2 inputs", "1 was given");

    brim_layout input = {BRIM_F64, 2, (int64_t[]){2, 3}, NULL}, output = input;
    brim_plan *plan;
    CHECK_ERROR(brim_plan_einsum("ij->ji", 1, &input, &output, NULL, &plan), BRIM_ERROR_SHAPE,
                "'j'", "3 in input 0", "2 in the output");
    CHECK_ERROR(brim_plan_einsum("ij->i", 1, &input, &output, NULL, &plan), BRIM_ERROR_SHAPE,
                "output has rank 2", "rank 1");
}

static brim_error_details details_of(const char *equation, const char *shapes) {
    brim_error_details details = {.size = sizeof details};
    CHECK(try_shapes(equation, shapes) != BRIM_OK && brim_last_error_details(&details));
    return details;
}

static void a_fault_comes_with_its_details(void) {
    brim_error_details found = details_of("iβ,βk", "23,45");
    CHECK(found.has_label && found.label == 0x3b2 && found.position == 0);
    CHECK(found.operands[0] == 0 && found.operands[1] == 1);
    CHECK(found.extents[0] == 3 && found.extents[1] == 4);
    CHECK(strcmp(found.reason, "{label} has extent 3 in input 0 but 4 in input 1") == 0);
    found = details_of("β...j->...jz", "2345");
    CHECK(found.has_label && found.label == 'z' && found.position == 12);
    CHECK(found.operands[0] == 1 && found.operands[1] == -1);
    found = details_of("...,...", "23,4");
    CHECK(!found.has_label && strcmp(found.reason, brim_last_error()) == 0);
    found = details_of("i{", "23");
    CHECK(!found.has_label && found.position == 2 && found.operands[0] == -1);
    CHECK(strcmp(found.reason, "'{' is not a label (use letters)") == 0);

    /* An older program's struct is filled no further than its size. */
    found = (brim_error_details){.size = offsetof(brim_error_details, label), .position = -5};
    CHECK(brim_last_error_details(&found) && found.reason && found.position == -5);
    CHECK(!brim_last_error_details(NULL));
    CHECK(try_shapes("ij,jk", "23") != BRIM_OK && !brim_last_error_details(&found));
}

static void an_equation_is_spelt_out_as_labels(void) {
    brim_layout inputs[] = {{.rank = 4, .extents = (int64_t[]){5, 1, 2, 3}},
                            {.rank = 3, .extents = (int64_t[]){3, 4, 1}}};
    int64_t labels[14] = {0};
    int rank;
    CHECK_OK(brim_einsum_labels("...ij,j...a", 2, inputs, 0, 10, &rank, labels));
    CHECK(rank == 4 && labels[0] == 0);
    CHECK_OK(brim_einsum_labels("...ij,j...a", 2, inputs, 0, 11, &rank, labels));
    const int64_t expected[] = {-2, 0x110000, 'i', 'j', 'j', -1, 'a', -2, -1, 'a', 'i'};
    CHECK(memcmp(labels, expected, sizeof expected) == 0);
    CHECK_ERROR(brim_einsum_labels("...ij,j...a->i", 2, inputs, 0, 14, &rank, labels),
                BRIM_ERROR_SHAPE, "output lacks");
    CHECK_OK(brim_einsum_labels("...ij,j...a->i", 2, inputs, BRIM_EINSUM_SUM_ELLIPSIS, 14, &rank,
                                labels));
    CHECK(rank == 1 && labels[7] == 'i');
    CHECK_ERROR(brim_einsum_labels("i", 1, inputs, 2, 0, &rank, NULL), BRIM_ERROR_ARGUMENT,
                "flags");
    CHECK_ERROR(brim_einsum_labels("i", 1, inputs, 0, 1, &rank, NULL), BRIM_ERROR_ARGUMENT,
                "labels are null");
}

static void null_arguments_are_refused(void) {
    brim_layout layout = {BRIM_F64, 1, (int64_t[]){2}, NULL},
                no_extents = {BRIM_F64, 1, NULL, NULL};
    brim_tensor tensor = {.layout = layout};
    brim_plan *plan;
    int rank;
    CHECK_ERROR(brim_einsum_shape(NULL, 1, &layout, 0, &rank, NULL), BRIM_ERROR_ARGUMENT,
                "equation");
    CHECK_ERROR(brim_einsum_shape("i", 1, NULL, 0, &rank, NULL), BRIM_ERROR_ARGUMENT, "inputs");
    CHECK_ERROR(brim_einsum_shape("i", 1, &no_extents, 0, &rank, NULL), BRIM_ERROR_ARGUMENT,
                "input 0");
    CHECK_ERROR(brim_einsum_shape("i", 1, &layout, 0, NULL, NULL), BRIM_ERROR_ARGUMENT, "rank");
    CHECK_ERROR(brim_einsum_shape("i", 1, &layout, 1, &rank, NULL), BRIM_ERROR_ARGUMENT, "extents");
    CHECK_ERROR(brim_plan_einsum("i", 1, &layout, NULL, NULL, &plan), BRIM_ERROR_ARGUMENT,
                "output");
    CHECK_ERROR(brim_einsum("i", 1, &tensor, NULL, NULL, NULL), BRIM_ERROR_ARGUMENT, "output");
    CHECK_ERROR(brim_einsum("i", -1, &tensor, &tensor, NULL, NULL), BRIM_ERROR_ARGUMENT, "-1");
    CHECK_OK(brim_einsum_shape("i", 1, &layout, 0, &rank, NULL));
    CHECK_EQUAL(rank, 1);
}

static void the_longest_equation_is_read_and_a_longer_one_refused(void) {
    enum {
        LENGTH = BRIM_EINSUM_MAX_LENGTH,
        INPUTS = BRIM_NETWORK_MAX_INPUTS,
        RANK = LENGTH / INPUTS - 1
    };
    static char equation[LENGTH + 2];
    static brim_layout inputs[INPUTS];
    static int64_t extents[RANK];
    memset(equation, 'a', LENGTH);
    for (size_t i = 0; i < INPUTS; i++) {
        equation[i * (RANK + 1) + RANK] = ',';
        inputs[i] = (brim_layout){BRIM_F64, RANK, extents, NULL};
    }
    int rank;
    equation[LENGTH - 1] = '!';
    CHECK_ERROR(brim_einsum_shape(equation, INPUTS, inputs, 0, &rank, NULL), BRIM_ERROR_ARGUMENT,
                "character 1048576 ", "aa!\n");
    CHECK(strlen(brim_last_error()) < 200);
    equation[LENGTH - 1] = ' ';
    CHECK_OK(brim_einsum_shape(equation, INPUTS, inputs, 0, &rank, NULL));
    CHECK_EQUAL(rank, 0);
    equation[LENGTH] = ' ';
    CHECK_ERROR(brim_einsum_shape(equation, INPUTS, inputs, 0, &rank, NULL), BRIM_ERROR_TOO_LARGE,
                "1048576 bytes");
}

static void every_call_refuses_at_the_same_limits(void) {
    enum {
        INPUTS = BRIM_NETWORK_MAX_INPUTS + 1,
        RANK = 4096,
        FULL = BRIM_EINSUM_MAX_LENGTH / RANK
    };
    static const struct {
        int count, rank;
        const char *reason;
    } cases[] = {{INPUTS, 0, "from 1 to 16384"},
                 {1, RANK + 1, "input 0 has rank 4097, and the limit is 4096"},
                 {3, 1 << 21, "the limit is 4096"},
                 {FULL + 1, RANK, "1048576 modes"}};
    static char equation[4 * INPUTS + 1];
    static brim_layout layouts[INPUTS];
    static brim_tensor tensors[INPUTS];
    static int64_t extents[RANK + 1];
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        int count = cases[i].count, rank;
        for (size_t input = 0; input < (size_t)count; input++) {
            snprintf(equation + 4 * input, 5, "...%s", input + 1 < (size_t)count ? "," : "");
            tensors[input].layout = layouts[input] =
                (brim_layout){BRIM_F64, cases[i].rank, extents, NULL};
        }
        brim_plan *plan;
        CHECK_ERROR(brim_einsum_shape(equation, count, layouts, 0, &rank, NULL),
                    BRIM_ERROR_TOO_LARGE, cases[i].reason);
        CHECK_ERROR(brim_plan_einsum(equation, count, layouts, layouts, NULL, &plan),
                    BRIM_ERROR_TOO_LARGE, cases[i].reason);
        CHECK_ERROR(brim_einsum(equation, count, tensors, tensors, NULL, NULL),
                    BRIM_ERROR_TOO_LARGE, cases[i].reason);
    }
}

/* The numbers that an equation's labels get would mean nothing to its writer. */
static void later_refusals_name_modes_and_steps(void) {
    brim_layout matrix = {BRIM_F64, 2, (int64_t[]){1 << 22, 1 << 22}, NULL}, folded = matrix;
    brim_layout inputs[] = {matrix, matrix, matrix};
    folded.strides = (int64_t[]){0, 1};
    brim_plan *plan;
    CHECK_ERROR(brim_plan_einsum("ij->ji", 1, inputs, &folded, NULL, &plan), BRIM_ERROR_OVERLAP,
                "its mode 0 has");
    CHECK_ERROR(brim_plan_einsum("ij,jk", 2, inputs, &matrix, NULL, &plan), BRIM_ERROR_TOO_LARGE,
                "2^63 at mode 1 of B");
    CHECK_ERROR(brim_plan_einsum("ij,jk,kl", 3, inputs, &matrix, NULL, &plan), BRIM_ERROR_TOO_LARGE,
                "step 1 of the order", "2^63");
    brim_layout windows = {BRIM_F64, 2, (int64_t[]){1 << 30, 1 << 30}, (int64_t[]){1, 1}};
    CHECK_ERROR(
        brim_plan_einsum("ij->", 1, &windows, &(brim_layout){.type = BRIM_F64}, NULL, &plan),
        BRIM_ERROR_TOO_LARGE, "A has 1152921504606846976 elements", "2^60 bytes");
}

TEST_MAIN(TEST_CASE(shapes_follow_numpy), TEST_CASE(a_malformed_equation_is_pointed_at),
          TEST_CASE(shapes_that_disagree_are_named), TEST_CASE(a_fault_comes_with_its_details),
          TEST_CASE(an_equation_is_spelt_out_as_labels), TEST_CASE(null_arguments_are_refused),
          TEST_CASE(every_call_refuses_at_the_same_limits),
          TEST_CASE(later_refusals_name_modes_and_steps),
          TEST_CASE(the_longest_equation_is_read_and_a_longer_one_refused))
