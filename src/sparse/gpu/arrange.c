/* Choosing the sides and the order of the modes, from the layouts of the dearest pair. */
#include "base/integer.h"
#include "sparse/cut.h"
#include "sparse/gpu/groups.h"

#include <string.h>

typedef struct sample {
    int64_t extents[PROBLEM_MAX_MODES];
    /* Their sizes. A mode that an operand does not move along has the greatest. */
    int64_t strides[OPERAND_COUNT][PROBLEM_MAX_MODES];
    int fastest[OPERAND_COUNT]; /* -1 for a block of one element */
    double terms;               /* of its whole sum */
} sample;

static void find_dearest_pair(const sparse_problem *p, int64_t *sum, int64_t *pair) {
    double most = 0;
    for (int64_t i = 0; i < p->operands[OPERAND_D].count; i++) {
        double elements = (double)sum_elements(p, i);
        for (int64_t j = p->sums[i].first_pair; j < p->sums[i].first_pair + p->sums[i].pair_count;
             j++) {
            double work = elements * (double)sparse_pair_terms(p, j);
            if (work > most) {
                most = work;
                *sum = i;
                *pair = j;
            }
        }
    }
}

static void take_sample(const sparse_problem *p, sample *out) {
    int64_t sum = 0, pair = 0;
    find_dearest_pair(p, &sum, &pair);
    load_sum_extents(p, sum, out->extents);
    load_pair_extents(p, pair, out->extents);
    const int64_t blocks[3] = {p->pairs[pair].a, p->pairs[pair].b, sum};
    for (int i = 0; i < 3; i++) {
        int operand = MATRICES[i];
        int64_t least = INT64_MAX;
        out->fastest[operand] = -1;
        for (int mode = 0; mode < p->mode_count; mode++) {
            int64_t stride =
                out->extents[mode] > 1 ? sparse_strides(p, operand, blocks[i])[mode] : 0;
            out->strides[operand][mode] = stride ? abs_i64(stride) : INT64_MAX;
            if (out->strides[operand][mode] < least) {
                least = out->strides[operand][mode];
                out->fastest[operand] = mode;
            }
        }
    }
    out->terms = (double)sum_terms(p, sum);
}

static bool is_fastest_in(const sparse_problem *p, const sample *seen, int operand, int role) {
    return seen->fastest[operand] >= p->first_mode[role] &&
           seen->fastest[operand] < p->first_mode[role + 1];
}

/* By rising stride in an operand. */
static void list_modes(const sparse_problem *p, const sample *seen, int role, int operand,
                       int index, arrangement *out) {
    const int64_t *strides = seen->strides[operand];
    int *modes = out->modes[index];
    for (int mode = p->first_mode[role]; mode < p->first_mode[role + 1]; mode++) {
        int at = out->mode_counts[index]++;
        for (; at > 0 && strides[modes[at - 1]] > strides[mode]; at--)
            modes[at] = modes[at - 1];
        modes[at] = mode;
    }
}

static int64_t run_along(const sample *seen, int operand, const arrangement *self, int index) {
    int64_t run = 1;
    for (int i = 0; i < self->mode_counts[index]; i++) {
        int mode = self->modes[index][i];
        if (seen->strides[operand][mode] != run)
            break;
        run *= seen->extents[mode];
    }
    return run;
}

bool arrange(const grouping *joined, bool rows_are_large, arrangement *out) {
    /* An input is read again for each tile of the other side, and D is written once. From this many
     * terms on, the input's order of modes matters more than D's. */
    enum { LONG_SUM = 192 };
    const sparse_problem *p = joined->problem;
    memset(out, 0, sizeof *out);
    for (int role = 0; role < MODE_ROLE_COUNT; role++)
        if (p->first_mode[role + 1] - p->first_mode[role] > INDEX_MAX_MODES)
            return false;
    sample seen;
    take_sample(p, &seen);
    double sizes[2] = {0};
    for (const group *each = joined->groups; each < joined->groups + joined->count; each++)
        for (int input = 0; input < 2; input++)
            sizes[input] += (double)each->lines[input] * (double)each->terms * (double)each->batch;
    int larger = sizes[1] > sizes[0];
    out->operands[0] = rows_are_large ? larger : is_fastest_in(p, &seen, OPERAND_D, MODE_M);
    out->operands[1] = !out->operands[0];
    for (int side = 0; side < 2; side++) {
        int input = out->operands[side], role = MODE_M + input;
        bool follows_input = is_fastest_in(p, &seen, input, role) &&
                             (!is_fastest_in(p, &seen, OPERAND_D, role) || seen.terms >= LONG_SUM);
        list_modes(p, &seen, role, follows_input ? input : OPERAND_D, side, out);
        out->input_elements[side] = sizes[input];
        out->along_terms[side] = is_fastest_in(p, &seen, input, MODE_K);
    }
    list_modes(p, &seen, MODE_K, is_fastest_in(p, &seen, larger, MODE_K) ? larger : !larger,
               INDEX_TERM, out);
    list_modes(p, &seen, MODE_BATCH, OPERAND_D, INDEX_BATCH, out);
    for (int side = 0; side < 2; side++) {
        bool along_terms = out->along_terms[side] && !rows_are_large;
        out->input_runs[side] =
            run_along(&seen, out->operands[side], out, along_terms ? INDEX_TERM : side);
        out->output_runs[side] = run_along(&seen, OPERAND_D, out, side);
    }
    return true;
}
