#include "cases.h"

#include "base/integer.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { GENERAL_CASES = 24, MATRIX_PRODUCTS = 12, MOST_LABELS_A_ROLE = 3 };

/* What draw_training_cases() gives at a scale of 1. */
static const double UNSCALED_BYTES = 2e9;

/* With this many flops for each byte allowed, a product's time is about that of the other cases. */
static const double MOST_FLOPS_A_BYTE = 25;

/* Turns a case into a matrix times a vector. */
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

/* Every drawn case is a permutation, or has free modes in both inputs. This adds the other kinds.
 */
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

static double draw_logarithmic(unsigned short *state, double low, double high) {
    return low * pow(high / low, erand48(state));
}

static void insert_label(unsigned short *state, char *labels, char label) {
    int rank = (int)strlen(labels), place = (int)(nrand48(state) % (rank + 1));
    labels[rank] = labels[place];
    labels[place] = label;
}

/* A matrix product with M, N and K each split into a few labels, in any order. The general cases
 * have many small extents, so few of them are bound by arithmetic as these can be. */
static void draw_matrix_product(unsigned short *state, bench_case *self) {
    char label = 'a';
    for (int lacking = 0; lacking < CASE_OPERANDS; lacking++) {
        double left = draw_logarithmic(state, 12, 40000);
        for (int labels = 1 + (int)(nrand48(state) % MOST_LABELS_A_ROLE); labels > 0; labels--) {
            double even = pow(left, 1.0 / labels);
            double wanted = labels > 1 ? draw_logarithmic(state, even / 2, even * 2) : even;
            int64_t extent = max_i64((int64_t)wanted, 2);
            if (extent >= 12 && erand48(state) < 0.4)
                extent = round_up(extent, 8);
            left /= (double)extent;
            self->extents[(unsigned char)label] = extent;
            for (int operand = 0; operand < CASE_OPERANDS; operand++)
                if (operand != lacking)
                    insert_label(state, self->labels[operand], label);
            label++;
        }
    }
}

static bool add_matrix_products(unsigned short *state, double bytes, case_list *cases) {
    for (int added = 0; added < MATRIX_PRODUCTS;) {
        bench_case next = {.type = BRIM_F32 + added % 4, .input_count = 2};
        draw_matrix_product(state, &next);
        if (case_bytes(&next) > bytes || case_bytes(&next) < bytes / 20 ||
            case_flops(&next) > MOST_FLOPS_A_BYTE * bytes)
            continue;
        if (!case_list_add(cases, &next))
            return false;
        added++;
    }
    return true;
}

bool draw_cpu_cases(unsigned short *state, double bytes, case_list *cases) {
    if (!draw_training_cases(GENERAL_CASES, (uint32_t)nrand48(state), bytes / UNSCALED_BYTES,
                             cases))
        return false;
    vary_cases(cases);
    if (!add_matrix_products(state, bytes, cases))
        return false;
    for (int i = cases->count - 1; i > 0; i--) {
        bench_case *other = &cases->cases[nrand48(state) % (i + 1)], last = cases->cases[i];
        cases->cases[i] = *other;
        *other = last;
    }
    return true;
}
