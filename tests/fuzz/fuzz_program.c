/* Any text as a program. A refusal must be UTF-8. What is accepted must run, and give the same as
 * it is written, as the passes leave it, and under a tight limit. */
#include "fuzz/fuzz.h"

#include <brim.h>
#include <locale.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_INPUTS = 16, MOST_LABELS = 24, MOST_ELEMENTS = 256, MOST_LENGTH = 400 };

static bool is_utf8(const char *message) {
    static bool has_locale;
    has_locale = has_locale || setlocale(LC_CTYPE, "C.UTF-8");
    return has_locale && *message && mbstowcs(NULL, message, 0) != SIZE_MAX;
}

static brim_status create(const char *source, const char *strategy, size_t limit,
                          brim_program **program) {
    brim_plan_options plan = {sizeof plan, .strategy = strategy, .memory_limit = limit};
    REQUIRE(brim_device_get(NULL, "cpu", &plan.device) == BRIM_OK);
    return brim_program_create(
        source, &(brim_program_options){sizeof(brim_program_options), .plan = &plan}, program);
}

typedef struct tensors {
    int count;
    brim_named_tensor inputs[MOST_INPUTS], output;
    int64_t extents[MOST_INPUTS][BRIM_PROGRAM_MAX_RANK];
    int64_t elements; /* of the output */
} tensors;

static int64_t count_elements(const brim_layout *layout) {
    int64_t count = 1;
    for (int mode = 0; mode < layout->rank && count <= MOST_ELEMENTS; mode++)
        count *= layout->extents[mode];
    return count;
}

/* Extents follow from their classes, and so agree. It is false if the inputs would be large. */
static bool make_inputs(const brim_program *program, tensors *out) {
    static double values[MOST_ELEMENTS + MOST_INPUTS];
    int labels = 0;
    for (int i = 0; i < MOST_ELEMENTS + MOST_INPUTS; i++)
        values[i] = 1 + (i * 37 % 16) / 16.0;
    if ((out->count = brim_program_input_count(program)) > MOST_INPUTS)
        return false;
    for (int i = 0; i < out->count; i++) {
        brim_program_tensor input = {.size = sizeof input};
        REQUIRE(brim_program_query_input(program, i, &input) == BRIM_OK);
        for (int mode = 0; mode < input.rank; mode++)
            out->extents[i][mode] =
                (const int[]){2, 3, 2, 2, 1, 2, 2, 0}[input.extent_classes[mode] % 8];
        out->inputs[i] = (brim_named_tensor){
            input.name, {{BRIM_F64, input.rank, out->extents[i], NULL}, {.pointer = values + i}}};
        labels += input.rank;
        if (labels > MOST_LABELS || count_elements(&out->inputs[i].tensor.layout) > MOST_ELEMENTS)
            return false;
    }
    return true;
}

/* It is false if the limit is too low. The results are pairs of doubles. */
static bool run(const char *source, const char *strategy, size_t limit, tensors *given,
                double *results) {
    brim_program *program;
    REQUIRE(create(source, strategy, limit, &program) == BRIM_OK);
    given->output.tensor.data.pointer = results;
    brim_status status =
        brim_program_run(program, given->count, given->inputs, 1, &given->output, NULL);
    REQUIRE(status == BRIM_OK || (limit && status == BRIM_ERROR_OUT_OF_MEMORY));
    brim_program_destroy(program);
    return status == BRIM_OK;
}

/* Only text whose numbers are one digit, and that has no function, division or subtraction, is sure
 * to be well conditioned. */
static bool is_tame(const char *source) {
    for (const char *at = source; *at; at++)
        if (strchr("/-.", *at) ||
            (*at >= '0' && *at <= '9' && at[1] > '/' && at[1] != ';' && at[1] != ']') ||
            (*at == '(' && at > source && !strchr("=+*( ", at[-1])))
            return false;
    return true;
}

static void compare_runs(const char *source, tensors *given) {
    static double expected[2 * MOST_ELEMENTS], found[2 * MOST_ELEMENTS];
    REQUIRE(run(source, "as_written", 0, given, expected));
    for (size_t limit = 0; limit <= 256; limit += 256) {
        bool compares = run(source, NULL, limit, given, found) && is_tame(source);
        for (int i = 0; compares && i < 2 * given->elements; i++)
            REQUIRE(!(expected[i] < 1e100) || fabs(found[i] - expected[i]) <= 1e-10 * expected[i]);
    }
}

/* The most different labels of a statement is at most this. */
static int count_label_bytes(const char *source) {
    bool is_seen[256] = {false}, is_inside = false;
    int count = 0;
    for (const unsigned char *at = (const unsigned char *)source; *at; at++) {
        count += is_inside && (*at == ',' || *at > 127 || !is_seen[*at]);
        is_seen[*at] |= is_inside;
        is_inside = *at == '[' || (is_inside && *at != ']');
    }
    return count;
}

static void try_program(const char *source) {
    brim_program *program = NULL;
    brim_status status = create(source, NULL, 0, &program);
    tensors given;
    brim_layout *layouts;
    REQUIRE(status == BRIM_OK || (status <= BRIM_ERROR_TOO_LARGE && is_utf8(brim_last_error())));
    if (status == BRIM_OK && make_inputs(program, &given)) {
        brim_program_tensor output = {.size = sizeof output};
        char *explanation;
        REQUIRE(brim_program_query_output(program, 0, &output) == BRIM_OK);
        REQUIRE(brim_program_shapes(program, given.count, given.inputs, &layouts) == BRIM_OK);
        layouts->type = BRIM_C128;
        given.output = (brim_named_tensor){output.name, {.layout = *layouts}};
        given.elements = count_elements(layouts);
        if (given.elements <= MOST_ELEMENTS && count_label_bytes(source) <= 12 &&
            strlen(source) <= MOST_LENGTH) {
            REQUIRE(brim_program_explain(program, given.count, given.inputs, 0, NULL, NULL,
                                         &explanation) == BRIM_OK);
            REQUIRE(is_utf8(explanation));
            free(explanation);
            compare_runs(source, &given);
        }
        free(layouts);
    }
    brim_program_destroy(program);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    char *source = strndup((const char *)data, size);
    REQUIRE(source);
    try_program(source);
    free(source);
    return 0;
}
