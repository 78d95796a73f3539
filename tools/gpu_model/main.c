/* Fits the box kernels' cost model to a GPU. */
#include "samples.h"

#include <stdlib.h>
#include <string.h>

static const char usage[] = "usage: gpu_model measure SAMPLES BOXES COUNT SEED [TABLE...]\n"
                            "       gpu_model fit SAMPLES... > weights.c";

static bool measure(int argc, char **argv) {
    int64_t boxes, count, seed;
    case_list cases = {0};
    bool fine = parse_integer_option("BOXES", argv[1], 0, MOST_SAMPLES, &boxes) &&
                parse_integer_option("COUNT", argv[2], 0, CASE_MAX_COUNT / 2, &count) &&
                parse_integer_option("SEED", argv[3], 0, UINT32_MAX, &seed) &&
                draw_training_cases((int)count, (uint32_t)seed, 0.5, &cases);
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
