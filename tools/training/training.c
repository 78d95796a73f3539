#include "training.h"

#include "base/error.h"
#include "base/integer.h"
#include "einsum/lower.h"
#include "program/nodes/contraction.h"
#include "tensor/type.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

/* Random extents are seldom multiples of 4 or 8, and real ones often are. The cases cycle through
 * the six types, so this takes every third cycle. */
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

static void shuffle(char *labels, unsigned short *state) {
    for (long i = (long)strlen(labels) - 1; i > 0; i--) {
        long other = nrand48(state) % (i + 1);
        char label = labels[i];
        labels[i] = labels[other];
        labels[other] = label;
    }
}

/* Adds a permutation of the largest tensor of every fourth case. */
static bool add_permutations(uint32_t seed, case_list *cases) {
    unsigned short state[3] = {1, (unsigned short)seed, (unsigned short)(seed >> 16)};
    for (int i = 0, count = cases->count; i < count; i += 4) {
        bench_case copy = cases->cases[i + i / 4 % 2 < count ? i + i / 4 % 2 : i];
        int largest = 0;
        for (int operand = 1; operand < CASE_OPERANDS; operand++)
            if (case_elements(&copy, operand) > case_elements(&copy, largest))
                largest = operand;
        char *from = copy.labels[0], *to = copy.labels[CASE_OUTPUT];
        memmove(from, copy.labels[largest], CASE_MAX_RANK + 1);
        memcpy(to, from, CASE_MAX_RANK + 1);
        shuffle(to, state);
        copy.labels[1][0] = '\0';
        copy.input_count = 1;
        for (int letter = 1; letter < LETTER_CODES; letter++)
            if (!strchr(from, letter))
                copy.extents[letter] = 0;
        strncat(copy.name, "_permuted", CASE_MAX_NAME - strlen(copy.name));
        if (!case_list_add(cases, &copy))
            return false;
    }
    return true;
}

bool draw_training_cases(int count, uint32_t seed, double scale, case_list *cases) {
    bool fine = draw_cases(count, seed, scale, cases);
    align_every_third(cases);
    return fine && add_permutations(seed, cases);
}

static bool is_in(const bench_case *self, int operand, char label) {
    return strchr(self->labels[operand], label) != NULL;
}

/* Lays an operand out as TTGT would: as a batch of matrices, whose sides each keep the order of the
 * other operand that has them. */
static void make_matrices(bench_case *self, int operand, bool transposed) {
    char made[CASE_MAX_RANK + 1] = "", *next = made;
    for (int part = 0; part < 3; part++) {
        int leader = (operand + 1 + (part + transposed) % 2) % CASE_OPERANDS;
        for (const char *label = self->labels[leader]; *label; label++)
            if (is_in(self, operand, *label) &&
                is_in(self, 3 - operand - leader, *label) == (part == 0))
                *next++ = *label;
    }
    memcpy(self->labels[operand], made, sizeof made);
}

bool draw_rearranged_cases(int count, uint32_t seed, double scale, case_list *cases) {
    unsigned short state[3] = {7, (unsigned short)seed, (unsigned short)(seed >> 16)};
    bool fine = draw_cases(count, seed, scale, cases);
    for (bench_case *each = cases->cases; each < cases->cases + cases->count; each++)
        for (int operand = 0; operand < CASE_OPERANDS; operand++)
            if (erand48(state) < 0.9 - 2 * case_elements(each, operand) *
                                           (double)brim_type_size(each->type) / case_bytes(each))
                make_matrices(each, operand, nrand48(state) % 2);
    return fine;
}

/* The summed labels come first, and then the rest as D has them. */
static void take_output_order(bench_case *self, int input) {
    char made[CASE_MAX_RANK + 1] = "", *next = made;
    for (const char *label = self->labels[input]; *label; label++)
        if (!is_in(self, CASE_OUTPUT, *label))
            *next++ = *label;
    for (const char *label = self->labels[CASE_OUTPUT]; *label; label++)
        if (is_in(self, input, *label))
            *next++ = *label;
    memcpy(self->labels[input], made, sizeof made);
}

bool draw_cases_in_output_order(int count, uint32_t seed, double scale, case_list *cases) {
    bool fine = draw_cases(count, seed, scale, cases);
    for (bench_case *each = cases->cases; each < cases->cases + cases->count; each++)
        for (int input = 0; input < CASE_OUTPUT; input++)
            if (4 * case_elements(each, input) < case_elements(each, CASE_OUTPUT))
                take_output_order(each, input);
    return fine;
}

bool draw_16_bit_cases(int count, uint32_t seed, double scale, case_list *cases) {
    bool fine = draw_cases(3 * count, seed, scale, cases);
    int kept = 0;
    for (int i = 0; i < cases->count; i++) {
        if (type_is_16_bit(cases->cases[i].type)) {
            cases->cases[kept] = cases->cases[i];
            cases->cases[kept++].type = BRIM_BF16;
        }
    }
    cases->count = kept;
    return fine;
}

bool draw_16_bit_matrices(int count, uint32_t seed, double scale, case_list *cases) {
    bool fine = draw_16_bit_cases(count, seed, scale, cases);
    for (bench_case *each = cases->cases; each < cases->cases + cases->count; each++) {
        int64_t terms = 1, *last = NULL;
        for (const char *label = each->labels[0]; *label; label++) {
            if (!is_in(each, CASE_OUTPUT, *label)) {
                last = &each->extents[(unsigned char)*label];
                terms *= *last;
                *last = 1;
            }
        }
        if (last)
            *last = round_up(terms, 8);
        for (int input = 0; input < 2; input++)
            make_matrices(each, input, input == 1);
    }
    return fine;
}

static void draw_matrix_product(unsigned short *state, bench_case *out) {
    static const char *const orders[CASE_OPERANDS][2] = {{"mk", "km"}, {"kn", "nk"}, {"mn", "nm"}};
    static const int multiples[] = {1, 8, 8, 64};
    bool is_batched = erand48(state) < 0.3;
    int multiple = multiples[nrand48(state) % COUNT_OF(multiples)];
    for (int operand = 0; operand < CASE_OPERANDS; operand++)
        snprintf(out->labels[operand], sizeof out->labels[operand], "%s%s", is_batched ? "b" : "",
                 orders[operand][nrand48(state) % 2]);
    out->extents['b'] = is_batched ? (int64_t)(2 * pow(2000, erand48(state))) : 0;
    /* Each side is from 8 to 32,768, or in a fifth of the draws up to a million. */
    for (const char *label = "mnk"; *label; label++) {
        double range = erand48(state) < 0.2 ? 1 << 17 : 1 << 12;
        out->extents[(unsigned char)*label] =
            round_up((int64_t)(8 * pow(range, erand48(state))), multiple);
    }
}

bool draw_matrix_products(int count, uint32_t seed, double scale, case_list *cases) {
    unsigned short state[3] = {2, (unsigned short)seed, (unsigned short)(seed >> 16)};
    for (int i = 0; i < count; i++) {
        bench_case next = {.type = BRIM_F16 + i % (BRIM_C128 - BRIM_F16 + 1), .input_count = 2};
        snprintf(next.name, sizeof next.name, "random_matrices%d", i);
        do
            draw_matrix_product(state, &next);
        while (case_bytes(&next) < 4e7 * scale || case_bytes(&next) > 2e9 * scale ||
               case_flops(&next) > 1e12 * scale);
        if (!case_list_add(cases, &next))
            return false;
    }
    return true;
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
