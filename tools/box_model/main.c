/* Fits the box kernels' cost model to a GPU. */
#include "samples.h"

#include <stdlib.h>
#include <string.h>

static const char usage[] = "usage: box_model measure SAMPLES BOXES COUNT SEED [TABLE...]\n"
                            "       box_model fit SAMPLES... > box_weights.c";

/* Random extents are seldom aligned, and real ones often are. */
static void align_every_third(case_list *cases) {
    for (int i = 0; i < cases->count; i++) {
        for (int letter = 0; i / 6 % 3 == 0 && letter < LETTER_CODES; letter++) {
            int64_t *extent = &cases->cases[i].extents[letter], unit = *extent >= 12  ? 8
                                                                       : *extent >= 4 ? 4
                                                                                      : 1;
            *extent = (*extent + unit / 2 - (unit > 1)) / unit * unit;
        }
    }
}

/* Every fourth random case also lends its largest tensor to a permutation. */
static bool add_permutations(case_list *cases) {
    for (int i = 0, count = cases->count; i < count; i += 4) {
        bench_case copy = cases->cases[i + i / 4 % 2 < count ? i + i / 4 % 2 : i];
        int largest = 0;
        for (int operand = 1; operand < CASE_OPERANDS; operand++)
            if (case_elements(&copy, operand) > case_elements(&copy, largest))
                largest = operand;
        char *from = copy.labels[0], *to = copy.labels[CASE_OUTPUT];
        memmove(from, copy.labels[largest], CASE_MAX_RANK + 1);
        memcpy(to, from, CASE_MAX_RANK + 1);
        strfry(to);
        copy.labels[1][0] = '\0';
        copy.input_count = 1;
        strncat(copy.name, "_permuted", CASE_MAX_NAME - strlen(copy.name));
        if (!case_list_add(cases, &copy))
            return false;
    }
    return true;
}

static bool measure(int argc, char **argv) {
    int64_t boxes, count, seed;
    case_list cases = {0};
    bool fine = parse_integer_option("BOXES", argv[1], 0, MOST_SAMPLES, &boxes) &&
                parse_integer_option("COUNT", argv[2], 0, CASE_MAX_COUNT / 2, &count) &&
                parse_integer_option("SEED", argv[3], 0, UINT32_MAX, &seed) &&
                draw_cases((int)count, (uint32_t)seed, 0.5, &cases);
    align_every_third(&cases);
    fine = fine && add_permutations(&cases);
    for (int i = 4; fine && i < argc; i++)
        fine = read_case_table(argv[i], &cases);
    fine = fine && measure_cases(&cases, (int)boxes, argv[0]);
    free(cases.cases);
    return fine;
}

int main(int argc, char **argv) {
    if (argc >= 6 && strcmp(argv[1], "measure") == 0)
        return !measure(argc - 2, argv + 2);
    if (argc >= 3 && strcmp(argv[1], "fit") == 0)
        return !fit_weights(argv + 2, argc - 2);
    print_error("%s", usage);
    return EXIT_USAGE;
}
