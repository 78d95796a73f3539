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

/* Few drawn cases are near to plain matrix products, so more of those are picked out. */
static bool add_low_ranks(int count, uint32_t seed, double scale, case_list *cases) {
    enum { MOST_LABELS = 6, DRAWN_FOR_EACH = 8 };
    case_list drawn = {0};
    bool fine = draw_cases(count * DRAWN_FOR_EACH, seed, scale, &drawn);
    for (int i = 0; fine && i < drawn.count; i++)
        if (drawn.cases[i].extents['a' + MOST_LABELS] == 0)
            fine = case_list_add(cases, &drawn.cases[i]);
    free(drawn.cases);
    return fine;
}

static void vary_cases(case_list *cases) {
    for (int i = 0; i < cases->count; i++) {
        bench_case *each = &cases->cases[i];
        char *output = each->labels[CASE_OUTPUT];
        if (each->input_count == 1 && i % 4 == 3) {
            output[strlen(output) / 2] = '\0'; /* a sum of one operand */
        } else if (each->input_count == 1 && i % 4 > 0) {
            /* An element-wise product, or the sum of one. */
            memcpy(each->labels[1], i / 4 % 2 ? output : each->labels[0], CASE_MAX_RANK + 1);
            output[i % 4 == 1 ? 1 : CASE_MAX_RANK] = '\0';
            each->input_count = 2;
        } else if (each->input_count == 2 && i % 5 == 0 &&
                   case_elements(each, 0) > case_elements(each, 1)) {
            drop_free_modes_of_b(each);
        }
    }
}

static bool draw(char **argv, case_list *cases) {
    int64_t count, seed, megabytes;
    if (!parse_integer_option("COUNT", argv[0], 1, 1000, &count) ||
        !parse_integer_option("SEED", argv[1], 0, UINT32_MAX, &seed) ||
        !parse_integer_option("MEGABYTES", argv[2], 1, 500, &megabytes))
        return false;
    double scale = (double)megabytes / 2000; /* the most that a case for a GPU has */
    bool fine = draw_training_cases((int)count, (uint32_t)seed, scale, cases);
    vary_cases(cases);
    return fine && add_low_ranks((int)count, ~(uint32_t)seed, scale, cases);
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
