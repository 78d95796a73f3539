/* Fits the cost model of the CPU's blocked strategies to a processor. */
#include "timings.h"

#include <stdlib.h>
#include <string.h>

static const char usage[] = "usage: cpu_model measure FILE COUNT SEED MEGABYTES\n"
                            "       cpu_model measure FILE TABLE\n"
                            "       cpu_model fit FILE > weights.c";

/* Every drawn case has free modes in both inputs. Without B's, it is a matrix times a vector. */
static void drop_free_modes_of_b(bench_case *self) {
    for (int operand = 1; operand < CASE_OPERANDS; operand++) {
        char *kept = self->labels[operand];
        for (const char *label = kept; *label; label++) {
            if (strchr(self->labels[0], *label))
                *kept++ = *label;
            else
                self->extents[(unsigned char)*label] = 0;
        }
        *kept = '\0';
    }
}

static void vary_cases(case_list *cases) {
    for (int i = 0; i < cases->count; i++) {
        bench_case *each = &cases->cases[i];
        if (each->input_count == 1 && i % 3 > 0) {
            /* An element-wise product, or the sum of one. */
            memcpy(each->labels[1], each->labels[i % 2 * CASE_OUTPUT], CASE_MAX_RANK + 1);
            each->labels[CASE_OUTPUT][i % 3 == 1 ? 1 : CASE_MAX_RANK] = '\0';
            each->input_count = 2;
        } else if (each->input_count == 2 && i % 5 == 0 &&
                   case_elements(each, 0) > case_elements(each, 1)) {
            drop_free_modes_of_b(each);
        }
    }
}

static bool draw(char **argv, case_list *cases) {
    int64_t count, seed, megabytes;
    bool fine = parse_integer_option("COUNT", argv[0], 1, CASE_MAX_COUNT / 2, &count) &&
                parse_integer_option("SEED", argv[1], 0, UINT32_MAX, &seed) &&
                parse_integer_option("MEGABYTES", argv[2], 1, 500, &megabytes) &&
                draw_training_cases((int)count, (uint32_t)seed, (double)megabytes / 2000, cases);
    vary_cases(cases);
    return fine;
}

int main(int argc, char **argv) {
    if (argc == 3 && strcmp(argv[1], "fit") == 0)
        return !fit_timings(argv[2]);
    if ((argc != 4 && argc != 6) || strcmp(argv[1], "measure") != 0) {
        print_error("%s", usage);
        return EXIT_USAGE;
    }
    case_list cases = {0};
    bool fine = (argc == 4 ? read_case_table(argv[3], &cases) : draw(argv + 3, &cases)) &&
                time_cases(&cases, argv[2]);
    free(cases.cases);
    return !fine;
}
