/* Each input repeats a random cycle of prime length, so gigabytes are filled by a few copies on the
 * device, and the host knows any element without fetching it. The check compares a sample of the
 * output with sums in long double, and searches all of it for the NaN that it started as. */
#include "bench/operands.h"

#include "bench/cycle.h"
#include "elements.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

/* Two different primes: a wrong stride or offset reads other values. */
static const int64_t CYCLE_LENGTHS[2] = {65521, 65519};

enum {
    LARGEST_ELEMENT = 16,
    FOLD_WIDTH = 1 << 16,
    LEAST_SAMPLES = 4,
    MOST_SAMPLES = 1024,
    TERMS_TO_CHECK = 1 << 22 /* over all samples */
};

static bool allocate_repeating(bench_operands *self, int operand, const void *cycle,
                               int64_t length) {
    size_t size = brim_type_size(self->description->type);
    size_t bytes = (size_t)case_elements(self->description, operand) * size;
    void **array = &self->data[operand].pointer;
    return succeeded(brim_alloc(brim_device_pool(self->device), bytes, NULL, array)) &&
           cycle_repeat(self->device, *array, bytes, cycle, length * size);
}

bool operands_create(const bench_case *description, brim_device *device, bench_operands *out) {
    *out = (bench_operands){.description = description, .device = device};
    unsigned short state[3] = {1, 2, 3};
    void *cycle = allocate(CYCLE_LENGTHS[0], LARGEST_ELEMENT);
    bool ok = cycle != NULL;
    for (int input = 0; ok && input < 2; input++) {
        brim_scalar *values = out->cycles[input] = allocate(CYCLE_LENGTHS[input], sizeof *values);
        ok = values != NULL;
        if (ok && input == description->input_count) {
            values[0].real = 1; /* the one element of the input that is not there */
            break;
        }
        for (int64_t i = 0; ok && i < CYCLE_LENGTHS[input]; i++) {
            brim_scalar drawn = {2 * erand48(state) - 1, 2 * erand48(state) - 1};
            element_store(description->type, cycle, i, drawn);
            values[i] = element_load(description->type, cycle, i);
        }
        ok = ok && allocate_repeating(out, input, cycle, CYCLE_LENGTHS[input]);
    }
    if (ok) {
        memset(cycle, 0xff, CYCLE_LENGTHS[0] * LARGEST_ELEMENT); /* NaN in every type */
        ok = allocate_repeating(out, CASE_OUTPUT, cycle, CYCLE_LENGTHS[0]);
    }
    free(cycle);
    return ok;
}

bool operands_release(bench_operands *self) {
    bool ok = true;
    for (int i = 0; ok && i < CASE_OPERANDS; i++)
        ok = succeeded(brim_free(brim_device_pool(self->device), self->data[i].pointer, NULL));
    free(self->cycles[0]);
    free(self->cycles[1]);
    return ok;
}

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

typedef struct exact_sum {
    long double real, imag;
    double squares; /* of the terms */
} exact_sum;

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
static int64_t draw_element(const loop_nest *nest, int sample, unsigned short *state) {
    int64_t element = 0;
    for (int i = 0; i < nest->output_rank; i++) {
        int64_t extent = nest->loops[i].extent;
        bool last = sample == 0 || (sample % 3 == 0 && erand48(state) < 0.5);
        element =
            element * extent + (last ? extent - 1 : (int64_t)(erand48(state) * (double)extent));
    }
    return element;
}

static bool check_element(const bench_operands *self, const loop_nest *nest, int64_t element) {
    brim_type type = self->description->type;
    size_t size = brim_type_size(type);
    brim_scalar bytes;
    if (!copy_and_wait(self->device, &bytes,
                       (char *)self->data[CASE_OUTPUT].pointer + element * size, size))
        return false;
    brim_scalar actual = element_load(type, &bytes, 0);
    exact_sum exact = sum_element(self, nest, element);
    /* With random signs, partial sums are about sqrt(squares), and their roundings add up as a
     * random walk. The worst-case bound would pass any answer to a long sum in f32. */
    double typical = sqrt(exact.squares) + (double)hypotl(exact.real, exact.imag);
    int sum_bits = significand_bits(size == 2 ? BRIM_F32 : type);
    double tolerance = typical * (ldexp(32 * sqrt((double)nest->terms), -sum_bits) +
                                  ldexp(2, -significand_bits(type))) +
                       (type == BRIM_F16 ? 0x1p-24 : 0);
    return hypotl(actual.real - exact.real, actual.imag - exact.imag) <= tolerance ||
           complain("%s is wrong: element %" PRId64 " is %.17g%+.17gi, not %.17Lg%+.17Lgi",
                    self->description->name, element, actual.real, actual.imag, exact.real,
                    exact.imag);
}

static bool check_samples(const bench_operands *self) {
    loop_nest nest;
    nest_loops(self->description, &nest);
    int64_t elements = (int64_t)case_elements(self->description, CASE_OUTPUT);
    int samples = (int)fmin(fmax(TERMS_TO_CHECK / (double)nest.terms, LEAST_SAMPLES), MOST_SAMPLES);
    unsigned short state[3] = {4, 5, 6};
    for (int i = 0; i < samples && i < elements; i++)
        if (!check_element(self, &nest, elements <= samples ? i : draw_element(&nest, i, state)))
            return false;
    return true;
}

/* Sums the output's whole rows of FOLD_WIDTH elements on the device, which keeps any NaN. */
static bool fold_rows(const bench_operands *self, int64_t rows, void *sums) {
    const int64_t extents[] = {rows, FOLD_WIDTH};
    brim_type type = self->description->type;
    brim_tensor input = {{type, 2, extents, NULL}, self->data[CASE_OUTPUT]};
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
                            (char *)self->data[CASE_OUTPUT].pointer + (elements - rest) * size,
                            rest * size);
    for (int64_t i = 0; ok && i < FOLD_WIDTH + rest; i++) {
        brim_scalar value = element_load(type, seen, i);
        if (isnan(value.real) || isnan(value.imag))
            ok = complain("%s is wrong: some of the output is NaN or was never written",
                          self->description->name);
    }
    free(seen);
    return ok;
}

bool operands_check(const bench_operands *self) {
    return check_samples(self) && check_all_written(self);
}
