/* Any text as an equation, with shapes that mostly suit it. A refusal must be UTF-8. What is
 * accepted must plan, and on inputs of ones each output element must count its terms. */
#include "fuzz/fuzz.h"

#include <brim.h>
#include <locale.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_INPUTS = 40, MOST_MODES = 24, MOST_ELEMENTS = 4096, MOST_TERMS = 1 << 16 };

typedef struct shapes {
    int count;
    brim_layout layouts[MOST_INPUTS];
    int64_t extents[MOST_INPUTS][MOST_MODES];
    double iterations; /* the product of the distinct labels' extents */
} shapes;

static void add_mode(shapes *all, int64_t extent) {
    brim_layout *layout = &all->layouts[all->count - 1];
    if (layout->rank < MOST_MODES)
        all->extents[all->count - 1][layout->rank++] = extent;
}

static void add_input(shapes *all) {
    if (all->count == MOST_INPUTS)
        return;
    all->layouts[all->count] = (brim_layout){BRIM_F64, 0, all->extents[all->count], NULL};
    all->count++;
}

/* A label's extent follows from its last byte, and is 0 for a 'Z'. Each "..." is one mode of 2. */
static void guess_shapes(const char *text, shapes *all) {
    *all = (shapes){.iterations = 1};
    add_input(all);
    for (const char *at = text; *at && *at != '-';) {
        size_t size = strncmp(at, "...", 3) == 0 ? 3 : 1;
        while ((at[size] & 0xc0) == 0x80)
            size++;
        int64_t extent = *at == '.' ? 2 : *at == 'Z' ? 0 : 1 + (unsigned char)at[size - 1] % 3;
        if (*at == ',') {
            add_input(all);
        } else if (*at != ' ') {
            add_mode(all, extent);
            if (!memmem(text, (size_t)(at - text), at, size))
                all->iterations *= (double)extent;
        }
        at += size;
    }
}

static double elements_of(const brim_layout *layout) {
    double count = 1;
    for (int mode = 0; mode < layout->rank; mode++)
        count *= (double)layout->extents[mode];
    return count;
}

static void run_on_ones(brim_plan *plan, const shapes *all, const brim_layout *output) {
    static double ones[MOST_ELEMENTS], results[MOST_ELEMENTS];
    brim_data inputs[MOST_INPUTS];
    double count = elements_of(output), largest = count;
    for (int i = 0; i < all->count; i++) {
        largest = fmax(largest, elements_of(&all->layouts[i]));
        inputs[i] = (brim_data){.pointer = ones, .place = BRIM_PLACE_HOST};
    }
    if (largest > MOST_ELEMENTS || all->iterations > MOST_TERMS)
        return;
    for (int i = 0; i < (int)largest; i++) {
        ones[i] = 1;
        results[i] = NAN;
    }
    REQUIRE(brim_plan_run(plan, inputs, (brim_data){.pointer = results}, NULL) == BRIM_OK);
    for (int i = 0; i < (int)count; i++)
        REQUIRE(results[i] == all->iterations / count);
}

static void check_refusal(brim_status status) {
    static bool has_locale;
    has_locale = has_locale || setlocale(LC_CTYPE, "C.UTF-8");
    REQUIRE(status == BRIM_ERROR_ARGUMENT || status == BRIM_ERROR_SHAPE ||
            status == BRIM_ERROR_TOO_LARGE);
    REQUIRE(has_locale && *brim_last_error() && mbstowcs(NULL, brim_last_error(), 0) != SIZE_MAX);
}

static void try_equation(const char *text) {
    shapes all;
    guess_shapes(text, &all);
    int64_t extents[MOST_INPUTS * MOST_MODES];
    brim_layout output = {BRIM_F64, 0, extents, NULL};
    brim_plan_options options = {.size = sizeof options};
    brim_plan *plan = NULL;
    REQUIRE(brim_device_get(NULL, "cpu", &options.device) == BRIM_OK);
    brim_status status = brim_einsum_shape(text, all.count, all.layouts, MOST_INPUTS * MOST_MODES,
                                           &output.rank, extents);
    if (status == BRIM_OK) {
        status = brim_plan_einsum(text, all.count, all.layouts, &output, &options, &plan);
        REQUIRE(status == BRIM_OK || status == BRIM_ERROR_TOO_LARGE);
    }
    if (status == BRIM_OK)
        run_on_ones(plan, &all, &output);
    else
        check_refusal(status);
    brim_plan_destroy(plan);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    char *text = strndup((const char *)data, size);
    REQUIRE(text);
    try_equation(text);
    free(text);
    return 0;
}
