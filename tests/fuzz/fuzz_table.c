/* Any bytes as a table of cases, and then as the table of their peers. Each must read the same as
 * Windows saves it. Brim must accept each case's equation, and its row as `--list` prints it. */
#include "bench/case.h"
#include "fuzz/fuzz.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void require_same(const case_list *first, const case_list *second) {
    REQUIRE(first->count == second->count);
    for (int i = 0; i < first->count; i++) {
        const bench_case *a = &first->cases[i], *b = &second->cases[i];
        REQUIRE(strcmp(a->name, b->name) == 0 && a->type == b->type);
        REQUIRE(strcmp(case_write_equation(a).text, case_write_equation(b).text) == 0);
        REQUIRE(memcmp(a->extents, b->extents, sizeof a->extents) == 0);
        REQUIRE(a->floor_us == b->floor_us && a->best_peer_us == b->best_peer_us);
    }
}

static void check_equation(const bench_case *self) {
    int64_t extents[CASE_MAX_INPUTS][CASE_MAX_RANK];
    brim_layout inputs[CASE_MAX_INPUTS];
    for (int input = 0; input < self->input_count; input++)
        inputs[input] = case_layout(self, operand_of_input(input), extents[input]);
    int rank;
    REQUIRE(brim_einsum_shape(case_write_equation(self).text, self->input_count, inputs, 0, &rank,
                              NULL) == BRIM_OK);
}

static void check_listing(const case_list *list) {
    char *text;
    size_t size;
    FILE *out = open_memstream(&text, &size);
    REQUIRE(out);
    case_list_print(list, out);
    fclose(out);
    case_list again = {0};
    REQUIRE(read_case_table(fuzz_file(text, size), &again));
    require_same(list, &again);
    free(again.cases);
    free(text);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    case_list plain = {0}, windows = {0};
    bool accepted = read_case_table(fuzz_file(data, size), &plain);
    REQUIRE(read_case_table(fuzz_file_from_windows(data, size), &windows) == accepted);
    for (int i = 0; i < plain.count; i++)
        check_equation(&plain.cases[i]);
    check_listing(&plain);
    accepted = read_peer_table(fuzz_file(data, size), &plain);
    REQUIRE(read_peer_table(fuzz_file_from_windows(data, size), &windows) == accepted);
    require_same(&plain, &windows);
    free(plain.cases);
    free(windows.cases);
    return 0;
}
