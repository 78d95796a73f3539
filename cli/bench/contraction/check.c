/* Compares a sample of the output with sums on the host, and searches all of it for the NaN that it
 * started as. */
#include "bench/contraction/check.h"

#include "bench/contraction/reference.h"
#include "bench/cycle.h"
#include "elements.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

enum {
    FOLD_WIDTH = 1 << 16,
    LEAST_SAMPLES = 4,
    LEAST_NETWORK_SAMPLES = 2, /* since each may read all of the inputs */
    MOST_SAMPLES = 1024,
    TERMS_TO_CHECK = 1 << 22, /* over all samples */
    NETWORK_TERMS_TO_CHECK = 1 << 26
};

typedef struct loop {
    int64_t extent;
    int64_t step[2]; /* through each input's cycle */
} loop;

/* The output's modes in order, then the summed ones. */
typedef struct loop_nest {
    loop loops[LETTER_CODES];
    int output_rank, count;
    int64_t terms; /* in each sum */
} loop_nest;

static void add_loop(const bench_case *description, char label, loop_nest *nest) {
    loop *added = &nest->loops[nest->count++];
    *added = (loop){.extent = case_extent(description, label)};
    for (int input = 0; input < 2; input++)
        for (const char *mode = description->labels[input]; *mode; mode++)
            added->step[input] =
                added->step[input] * case_extent(description, *mode) + (*mode == label ? 1 : 0);
    for (int input = 0; input < 2; input++)
        added->step[input] %= CYCLE_LENGTHS[input];
}

static void nest_loops(const bench_case *description, loop_nest *nest) {
    const char *kept = description->labels[CASE_OUTPUT];
    *nest = (loop_nest){.output_rank = (int)strlen(kept), .terms = 1};
    for (const char *label = kept; *label; label++)
        add_loop(description, *label, nest);
    for (int label = 1; label < LETTER_CODES; label++) {
        if (description->extents[label] && !strchr(kept, label)) {
            add_loop(description, (char)label, nest);
            nest->terms *= description->extents[label];
        }
    }
    if (nest->count == nest->output_rank)
        nest->loops[nest->count++] = (loop){.extent = 1};
}

/* Finds the places in the cycles for the `position`th turn of loops `first` to `last` - 1. */
static void advance(const loop_nest *nest, int first, int last, int64_t position, int64_t at[2]) {
    for (int i = last - 1; i >= first; i--) {
        int64_t index = position % nest->loops[i].extent;
        position /= nest->loops[i].extent;
        for (int input = 0; input < 2; input++)
            at[input] = (at[input] + index % CYCLE_LENGTHS[input] * nest->loops[i].step[input]) %
                        CYCLE_LENGTHS[input];
    }
}

static exact_sum sum_element(const bench_operands *self, const loop_nest *nest, int64_t element) {
    const loop *inner = &nest->loops[nest->count - 1];
    long double real = 0, imag = 0;
    double squares = 0;
    int64_t start[2] = {0, 0};
    advance(nest, 0, nest->output_rank, element, start);
    for (int64_t outer = 0; outer < nest->terms / inner->extent; outer++) {
        int64_t at[2] = {start[0], start[1]};
        advance(nest, nest->output_rank, nest->count - 1, outer, at);
        for (int64_t i = 0; i < inner->extent; i++) {
            brim_scalar a = self->cycles[0][at[0]], b = self->cycles[1][at[1]];
            real += (long double)a.real * b.real - (long double)a.imag * b.imag;
            imag += (long double)a.real * b.imag + (long double)a.imag * b.real;
            squares += (a.real * a.real + a.imag * a.imag) * (b.real * b.real + b.imag * b.imag);
            for (int input = 0; input < 2; input++) {
                at[input] += inner->step[input];
                at[input] -= at[input] >= CYCLE_LENGTHS[input] ? CYCLE_LENGTHS[input] : 0;
            }
        }
    }
    return (exact_sum){real, imag, squares};
}

/* Faults gather at the edges of tiles, so a third of the samples favour each mode's last index. */
static int64_t draw_element(const bench_case *description, int sample, unsigned short *state) {
    int64_t element = 0;
    for (const char *label = description->labels[CASE_OUTPUT]; *label; label++) {
        int64_t extent = case_extent(description, *label);
        bool last = sample == 0 || (sample % 3 == 0 && erand48(state) < 0.5);
        element =
            element * extent + (last ? extent - 1 : (int64_t)(erand48(state) * (double)extent));
    }
    return element;
}

/* The error that is allowed, as a share of a typical result. With random signs, roundings add up as
 * a random walk. The worst-case bound would pass any answer to a long sum in f32. */
static double allowed_error(const bench_operands *self, double terms) {
    const bench_case *description = self->description;
    brim_type type = description->type;
    bool is_short = brim_type_size(type) == 2;
    /* A 16-bit network may round each of its intermediates as it does the result. */
    double roundings = 2;
    if (is_short && case_is_network(description))
        roundings += 3 * sqrt(description->input_count - 2);
    /* TF32 has the bits of f16, and each input may be rounded to it. */
    bool is_tf32 = self->may_round_to_tf32 && significand_bits(type) == significand_bits(BRIM_F32);
    return (is_tf32 ? ldexp(4 * sqrt(description->input_count), -significand_bits(BRIM_F16)) : 0) +
           ldexp(32 * sqrt(terms), -significand_bits(is_short ? BRIM_F32 : type)) +
           ldexp(roundings, -significand_bits(type));
}

static bool check_element(const bench_operands *self, int64_t element, exact_sum exact,
                          double terms) {
    brim_type type = self->description->type;
    size_t size = brim_type_size(type);
    brim_scalar bytes;
    if (!copy_and_wait(self->device, &bytes, (char *)self->output.pointer + element * size, size))
        return false;
    brim_scalar actual = element_load(type, &bytes, 0);
    /* With random signs, partial sums are about sqrt(squares). */
    double typical = sqrt(exact.squares) + (double)hypotl(exact.real, exact.imag);
    double tolerance = typical * allowed_error(self, terms) + (type == BRIM_F16 ? 0x1p-24 : 0);
    return hypotl(actual.real - exact.real, actual.imag - exact.imag) <= tolerance ||
           complain("%s is wrong: element %" PRId64 " is %.17g%+.17gi, not %.17Lg%+.17Lgi",
                    self->description->name, element, actual.real, actual.imag, exact.real,
                    exact.imag);
}

/* Returns how many it chose: all of a small output, or about `wanted`. */
static int choose_samples(const bench_case *description, double wanted,
                          int64_t chosen[MOST_SAMPLES]) {
    double elements = case_elements(description, CASE_OUTPUT);
    int count = (int)fmin(fmin(wanted, MOST_SAMPLES), elements);
    unsigned short state[3] = {4, 5, 6};
    for (int i = 0; i < count; i++)
        chosen[i] = count == elements ? i : draw_element(description, i, state);
    return count;
}

static bool check_samples(const bench_operands *self) {
    loop_nest nest;
    nest_loops(self->description, &nest);
    int64_t chosen[MOST_SAMPLES];
    double terms = (double)nest.terms;
    int count =
        choose_samples(self->description, fmax(TERMS_TO_CHECK / terms, LEAST_SAMPLES), chosen);
    for (int i = 0; i < count; i++)
        if (!check_element(self, chosen[i], sum_element(self, &nest, chosen[i]), terms))
            return false;
    return true;
}

/* About how many additions lead to an element, in any good order: a step sums over labels of the
 * inputs that it takes in. The product of all summed extents would allow far too much. */
static double network_terms(const bench_case *description) {
    label_set kept = label_set_of(description->labels[CASE_OUTPUT]);
    double terms = 0;
    for (int input = 0; input < description->input_count; input++)
        terms += label_set_size(description, label_set_of(case_input(description, input)) & ~kept);
    return terms;
}

static bool check_network_samples(const bench_operands *self) {
    network_reference reference;
    int64_t chosen[MOST_SAMPLES];
    bool ok = network_reference_create(self, &reference);
    double wanted = NETWORK_TERMS_TO_CHECK / fmax(reference.multiply_adds, 1);
    int count = choose_samples(self->description, fmax(wanted, LEAST_NETWORK_SAMPLES), chosen);
    double terms = network_terms(self->description);
    for (int i = 0; ok && i < count; i++) {
        network_sum sum;
        ok = network_reference_element(&reference, chosen[i], &sum) &&
             check_element(self, chosen[i], (exact_sum){sum.real, sum.imag, sum.squares}, terms);
    }
    network_reference_release(&reference);
    return ok;
}

/* Sums the output's whole rows of FOLD_WIDTH elements on the device, which keeps any NaN. */
static bool fold_rows(const bench_operands *self, int64_t rows, void *sums) {
    const int64_t extents[] = {rows, FOLD_WIDTH};
    brim_type type = self->description->type;
    brim_tensor input = {{type, 2, extents, NULL}, self->output};
    brim_tensor output = {{type, 1, extents + 1, NULL}, {.pointer = sums}};
    brim_plan_options options = {.size = sizeof options, .device = self->device};
    return succeeded(brim_einsum("ij->j", 1, &input, &output, &options, NULL));
}

static bool check_all_written(const bench_operands *self) {
    brim_type type = self->description->type;
    size_t size = brim_type_size(type);
    int64_t elements = (int64_t)case_elements(self->description, CASE_OUTPUT);
    int64_t rows = elements / FOLD_WIDTH, rest = elements % FOLD_WIDTH;
    char *seen = allocate(FOLD_WIDTH + rest, size);
    bool ok = seen && (rows == 0 || fold_rows(self, rows, seen)) &&
              copy_and_wait(self->device, seen + FOLD_WIDTH * size,
                            (char *)self->output.pointer + (elements - rest) * size, rest * size);
    for (int64_t i = 0; ok && i < FOLD_WIDTH + rest; i++) {
        brim_scalar value = element_load(type, seen, i);
        if (isnan(value.real) || isnan(value.imag))
            ok = complain("%s is wrong: some of the output is NaN or was never written",
                          self->description->name);
    }
    free(seen);
    return ok;
}

bool check_output_against(const bench_operands *self,
                          exact_sum (*reference)(const bench_operands *self, int64_t element),
                          double terms) {
    int64_t chosen[MOST_SAMPLES];
    int count = choose_samples(self->description, MOST_SAMPLES, chosen);
    for (int i = 0; i < count; i++)
        if (!check_element(self, chosen[i], reference(self, chosen[i]), terms))
            return false;
    return check_all_written(self);
}

bool check_output(const bench_operands *self) {
    return (case_is_network(self->description) ? check_network_samples : check_samples)(self) &&
           check_all_written(self);
}
