/* Draws contractions that are in no table: ranks 2 to 10, extents 2 to 400, with and without batch
 * modes, in every type. erand48() is fixed by POSIX, so a seed gives the same cases everywhere. */
#include "bench/case.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { LEAST_RANK = 2, MOST_RANK = 10, LEAST_EXTENT = 2, MOST_EXTENT = 400, EXTENT_TRIES = 2000 };
static const double LEAST_BYTES = 0.2e9, MOST_BYTES = 2e9, MOST_FLOPS = 1e12;

/* Both ends included. */
static int draw_between(unsigned short *state, int low, int high) {
    return low + (int)(erand48(state) * (high - low + 1));
}

static double draw_logarithmic(unsigned short *state, double low, double high) {
    return low * pow(high / low, erand48(state));
}

/* Puts the label at a random place in each of the operands in the bit mask. */
static void add_label(unsigned short *state, bench_case *self, char label, int operands) {
    for (int operand = 0; operand < CASE_OPERANDS; operand++) {
        if (operands >> operand & 1) {
            char *labels = self->labels[operand];
            int rank = (int)strlen(labels), place = draw_between(state, 0, rank);
            labels[rank] = labels[place];
            labels[place] = label;
        }
    }
}

/* Returns how many labels it drew, from 'a' on, or 0 if a rank is out of range. */
static int draw_labels(unsigned short *state, bench_case *self) {
    enum { IN_A = 1, IN_B = 2, IN_OUTPUT = 1 << CASE_OUTPUT };
    static const int roles[] = {IN_A | IN_B | IN_OUTPUT, IN_A | IN_OUTPUT, IN_B | IN_OUTPUT,
                                IN_A | IN_B};
    int label_count = 0;
    memset(self->labels, 0, sizeof self->labels);
    for (int role = 0; role < 4; role++) {
        int count = role == 0 ? draw_between(state, -1, 2) : draw_between(state, 1, 5);
        for (int i = 0; i < count; i++)
            add_label(state, self, (char)('a' + label_count++), roles[role]);
    }
    for (int operand = 0; operand < CASE_OPERANDS; operand++)
        if (strlen(self->labels[operand]) < LEAST_RANK || strlen(self->labels[operand]) > MOST_RANK)
            return 0;
    return label_count;
}

/* Retrying the extents alone keeps high ranks, which seldom fit at once, as likely as low ones. */
static bool draw_extents(unsigned short *state, bench_case *self, int label_count, double scale) {
    memset(self->extents, 0, sizeof self->extents);
    for (int attempt = 0; label_count > 0 && attempt < EXTENT_TRIES; attempt++) {
        double most = fmin(draw_logarithmic(state, 8, 4 * MOST_EXTENT), MOST_EXTENT);
        for (int i = 0; i < label_count; i++)
            self->extents['a' + i] = (int64_t)draw_logarithmic(state, LEAST_EXTENT, most + 1);
        double bytes = case_bytes(self) / scale;
        if (bytes >= LEAST_BYTES && bytes <= MOST_BYTES && case_flops(self) / scale <= MOST_FLOPS)
            return true;
    }
    return false;
}

bool draw_cases(int count, uint32_t seed, double scale, case_list *list) {
    unsigned short state[3] = {0x330e, (unsigned short)seed, (unsigned short)(seed >> 16)};
    for (int i = 0; i < count; i++) {
        bench_case next = {.type = BRIM_F16 + i % (BRIM_C128 - BRIM_F16 + 1), .input_count = 2};
        snprintf(next.name, sizeof next.name, "random%d_%s", i, brim_type_name(next.type));
        while (!draw_extents(state, &next, draw_labels(state, &next), scale))
            continue;
        if (!case_list_add(list, &next))
            return false;
    }
    return true;
}
