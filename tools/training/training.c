#include "training.h"

#include "base/error.h"
#include "einsum/lower.h"
#include "program/nodes/contraction.h"

#include <string.h>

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

bool draw_training_cases(int count, uint32_t seed, double scale, case_list *cases) {
    bool fine = draw_cases(count, seed, scale, cases);
    align_every_third(cases);
    return fine && add_permutations(cases);
}

brim_status case_problem(const bench_case *from, problem *p) {
    int64_t labels[CASE_OPERANDS][CASE_MAX_RANK], extents[CASE_OPERANDS][CASE_MAX_RANK];
    brim_operand operands[CASE_OPERANDS];
    for (int operand = 0; operand < CASE_OPERANDS; operand++) {
        int rank = 0;
        for (const char *label = from->labels[operand]; *label; label++, rank++) {
            labels[operand][rank] = (unsigned char)*label;
            extents[operand][rank] = case_extent(from, *label);
        }
        operands[operand] =
            (brim_operand){{from->type, rank, extents[operand], NULL}, labels[operand], false};
    }
    labelled_operands given = {
        .input_count = from->input_count, .inputs = operands, .output = &operands[CASE_OUTPUT]};
    network labelled;
    program lowered;
    node_problem found;
    TRY(network_create(&given, &labelled));
    brim_status status = lower_network(&labelled, &(brim_plan_options){0}, NULL, &lowered);
    if (status == BRIM_OK)
        status = contraction_problem(&lowered, lowered.nodes, 0, &found);
    program_release(&lowered);
    network_release(&labelled);
    TRY(status);
    int64_t shift[OPERAND_COUNT];
    *p = found.problem;
    problem_drop_addend(p);
    problem_normalize(p, shift);
    return BRIM_OK;
}
