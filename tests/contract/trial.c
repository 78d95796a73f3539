/* A trial's memory, its reference and its check. Around and between an input's elements there is
 * NaN, which shows in the result if it is used. Around and between D's there are sentinels. */
#include "contract/trial.h"

#include "elements.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { BLOCK_ALIGNMENT = 256, GUARD_BYTES = 256, NAN_BYTE = 0xff, SENTINEL_BYTE = 0x5a };
static const double LARGEST_F16 = 65504, LEAST_F16 = 0x1p-24;

typedef struct number {
    long double real, imag;
} number;

typedef struct expected_element {
    int64_t index; /* from D's origin */
    number value;
    double tolerance; /* before rounding to D's type */
} expected_element;

/* Counts through some of the labels, and keeps each operand's index. */
typedef struct odometer {
    int count;
    int64_t extents[TRIAL_MAX_LABELS], positions[TRIAL_MAX_LABELS];
    int64_t strides[TRIAL_MAX_LABELS][TRIAL_OPERANDS];
    int64_t index[TRIAL_OPERANDS];
    int64_t total;
} odometer;

static uint32_t labels_of(const trial_operand *operand) {
    uint32_t labels = 0;
    for (int mode = 0; operand->present && mode < operand->rank; mode++)
        labels |= 1u << operand->modes[mode];
    return labels;
}

static void odometer_start(const trial *self, uint32_t labels, odometer *out) {
    *out = (odometer){.total = 1};
    for (int label = 0; label < self->label_count; label++) {
        if (!(labels >> label & 1))
            continue;
        for (int i = 0; i < TRIAL_OPERANDS; i++)
            for (int mode = 0; self->operands[i].present && mode < self->operands[i].rank; mode++)
                if (self->operands[i].modes[mode] == label)
                    out->strides[out->count][i] += self->operands[i].strides[mode];
        out->total *= out->extents[out->count++] = self->extents[label];
    }
}

/* After `total` steps it is back at its start. */
static inline void odometer_step(odometer *self) {
    for (int i = 0; i < self->count; i++) {
        int64_t move = ++self->positions[i] < self->extents[i] ? 1 : 1 - self->extents[i];
        for (int operand = 0; operand < TRIAL_OPERANDS; operand++)
            self->index[operand] += move * self->strides[i][operand];
        if (move == 1)
            return;
        self->positions[i] = 0;
    }
}

static void *checked(void *block) {
    CHECK(block != NULL);
    return block;
}

static bool is_zero(brim_scalar value) {
    return value.real == 0 && value.imag == 0;
}

/* An operand's values as the contraction sees them: widened, and conjugated if asked. */
typedef struct values {
    brim_scalar *storage;
    const brim_scalar *origin;
} values;

static values make_image(trial *self, int which, bool is_read, test_random *random) {
    trial_operand *operand = &self->operands[which];
    size_t size = brim_type_size(operand->type);
    int64_t lowest = 0, highest = 0;
    for (int mode = 0; mode < operand->rank; mode++) {
        int64_t reach = (operand->extents[mode] - 1) * operand->strides[mode];
        if (operand->extents[mode] > 0)
            *(reach < 0 ? &lowest : &highest) += reach;
    }
    /* Inputs have no guard, so that a sanitizer sees any read past their ends. */
    size_t guard = which == TRIAL_D ? GUARD_BYTES : 0;
    operand->origin = guard + operand->misalignment + -lowest * size;
    operand->bytes = operand->origin + (highest + 1) * size + guard;
    operand->image = checked(malloc(operand->bytes));
    memset(operand->image, which == TRIAL_D ? SENTINEL_BYTE : NAN_BYTE, operand->bytes);

    brim_scalar *storage = checked(calloc(highest - lowest + 1, sizeof *storage));
    char *origin = operand->image + operand->origin;
    odometer walk;
    odometer_start(self, labels_of(operand), &walk);
    for (int64_t i = 0; i < walk.total; i++, odometer_step(&walk)) {
        int64_t index = walk.index[which];
        if (!is_read) {
            memset(origin + index * (int64_t)size, NAN_BYTE, size);
            continue;
        }
        brim_scalar value = {test_random_real(random), test_random_real(random)};
        if (self->exact)
            value = (brim_scalar){round(2.5 * value.real), round(2.5 * value.imag)};
        element_store(operand->type, origin, index, value);
        value = element_load(operand->type, origin, index);
        if (self->operands[which == TRIAL_D ? TRIAL_C : which].conjugate)
            value.imag = -value.imag;
        storage[index - lowest] = value;
    }
    return (values){storage, storage - lowest};
}

static inline void add_product(number *sum, number a, brim_scalar b) {
    sum->real += a.real * b.real - a.imag * b.imag;
    sum->imag += a.real * b.imag + a.imag * b.real;
}

static inline double magnitude(brim_scalar value) {
    return fabs(value.real) + fabs(value.imag);
}

/* The allowed error as a share of the sum of magnitudes. Roundings of either sign grow as the root
 * of their count; a lost term in a long sum is left to the exact trials to find. */
static double relative_tolerance(const trial *self, int64_t terms) {
    if (self->exact)
        return 0;
    int bits = significand_bits(self->precision == BRIM_PRECISION_F64 ? BRIM_F64 : BRIM_F32);
    for (int i = 0; i < TRIAL_OPERANDS; i++)
        if (self->operands[i].present && significand_bits(self->operands[i].type) > bits)
            bits = significand_bits(self->operands[i].type);
    bool tf32 = self->precision == BRIM_PRECISION_TF32 && bits == significand_bits(BRIM_F32);
    return ldexp(8 + 2 * sqrt((double)terms), -bits) + (tf32 ? 0x1p-9 : 0);
}

static void compute_reference(trial *self, const values *inputs) {
    static const brim_scalar one = {1, 0};
    const trial_operand *d = &self->operands[TRIAL_D];
    const brim_scalar *b = self->operands[TRIAL_B].present ? inputs[TRIAL_B].origin : &one;
    odometer kept, summed;
    odometer_start(self, labels_of(d), &kept);
    odometer_start(self, ~labels_of(d), &summed);
    self->expected_count = kept.total;
    self->expected = checked(calloc(kept.total + 1, sizeof *self->expected));
    double tolerance = relative_tolerance(self, summed.total);
    for (int64_t i = 0; i < kept.total; i++, odometer_step(&kept)) {
        number sum = {0, 0}, result = {0, 0};
        double magnitudes = 0;
        for (int64_t k = 0; k < summed.total; k++, odometer_step(&summed)) {
            brim_scalar x = inputs[TRIAL_A].origin[kept.index[TRIAL_A] + summed.index[TRIAL_A]];
            brim_scalar y = b[kept.index[TRIAL_B] + summed.index[TRIAL_B]];
            add_product(&sum, (number){x.real, x.imag}, y);
            magnitudes += magnitude(x) * magnitude(y);
        }
        brim_scalar c = inputs[self->in_place ? TRIAL_D : TRIAL_C].origin[kept.index[TRIAL_C]];
        add_product(&result, sum, self->alpha);
        add_product(&result, (number){c.real, c.imag}, self->beta);
        result.imag *= !is_complex(d->type) ? 0 : d->conjugate ? -1 : 1;
        magnitudes = magnitudes * magnitude(self->alpha) + magnitude(c) * magnitude(self->beta);
        self->expected[i] = (expected_element){kept.index[TRIAL_D], result, tolerance * magnitudes};
    }
}

static void copy_block(const trial *self, const trial_operand *operand, void *to,
                       const void *from) {
    if (operand->on_gpu) {
        CHECK_OK(brim_copy(to, from, operand->bytes, self->stream));
        CHECK_OK(brim_stream_synchronize(self->stream));
    } else {
        memcpy(to, from, operand->bytes);
    }
}

/* NULL for plain host memory. */
static brim_pool *pool_of(const trial *self, const trial_operand *operand) {
    if (operand->on_gpu)
        return brim_device_pool(self->gpu);
    return operand->pinned ? brim_device_pinned_pool(self->gpu) : NULL;
}

static bool has_block(const trial *self, int which) {
    return self->operands[which].present && !(which == TRIAL_C && self->in_place);
}

void trial_prepare(trial *self, brim_device *gpu, brim_stream *stream) {
    self->gpu = gpu;
    self->stream = stream;
    test_random random = test_random_start(~self->number);
    values inputs[TRIAL_OPERANDS] = {{0}};
    for (int which = 0; which < TRIAL_OPERANDS; which++) {
        trial_operand *operand = &self->operands[which];
        if (!has_block(self, which))
            continue;
        bool is_read = which < TRIAL_C
                           ? !is_zero(self->alpha)
                           : !is_zero(self->beta) && (which == TRIAL_C || self->in_place);
        inputs[which] = make_image(self, which, is_read, &random);
        void *block = NULL;
        if (pool_of(self, operand))
            CHECK_OK(brim_alloc(pool_of(self, operand), operand->bytes, stream, &block));
        else
            CHECK_EQUAL(posix_memalign(&block, BLOCK_ALIGNMENT, operand->bytes), 0);
        operand->block = checked(block);
        copy_block(self, operand, operand->block, operand->image);
    }
    CHECK(inputs[TRIAL_A].origin && inputs[TRIAL_D].origin);
    compute_reference(self, inputs);
    self->result = checked(malloc(self->operands[TRIAL_D].bytes));
    for (int which = 0; which < TRIAL_OPERANDS; which++)
        free(inputs[which].storage);
}

void trial_reset(trial *self) {
    const trial_operand *d = &self->operands[TRIAL_D];
    copy_block(self, d, d->block, d->image);
}

static bool is_close(brim_type type, double actual, long double wanted, double tolerance) {
    long double largest = fabsl(wanted) + tolerance;
    if (type == BRIM_F16 && isinf(actual))
        return largest > LARGEST_F16 && (actual > 0) == (wanted > 0);
    long double rounding = largest / (long double)(1ull << significand_bits(type));
    return fabsl(actual - wanted) <= tolerance + rounding + (type == BRIM_F16 ? LEAST_F16 : 0);
}

/* Checks D's elements in `block`, and puts their old bytes back there. */
static const char *verify_elements(trial *self, char *block) {
    const trial_operand *d = &self->operands[TRIAL_D];
    int64_t size = (int64_t)brim_type_size(d->type), wrong = 0;
    const expected_element *first = NULL;
    for (const expected_element *each = self->expected;
         each < self->expected + self->expected_count; each++) {
        brim_scalar actual = element_load(d->type, block + d->origin, each->index);
        if ((!is_close(d->type, actual.real, each->value.real, each->tolerance) ||
             !is_close(d->type, actual.imag, each->value.imag, each->tolerance)) &&
            wrong++ == 0)
            first = each;
        int64_t at = (int64_t)d->origin + each->index * size;
        memcpy(block + at, d->image + at, size);
    }
    if (!first)
        return NULL;
    brim_scalar actual = element_load(d->type, self->result + d->origin, first->index);
    snprintf(self->problem, sizeof self->problem,
             "%" PRId64 " of %" PRId64 " elements are wrong: D[%" PRId64
             "] is %.17g%+.17gi, not %.17Lg%+.17Lgi within %.3g",
             wrong, self->expected_count, first->index, actual.real, actual.imag, first->value.real,
             first->value.imag, first->tolerance);
    return self->problem;
}

static const char *verify_output(trial *self, char *block) {
    const trial_operand *d = &self->operands[TRIAL_D];
    if (self->result_is_right && memcmp(block, self->result, d->bytes) == 0)
        return NULL;
    memcpy(self->result, block, d->bytes);
    const char *problem = verify_elements(self, block);
    if (!problem && memcmp(block, d->image, d->bytes) != 0)
        problem = "memory around or between D's elements was written";
    self->result_is_right = !problem;
    return problem;
}

const char *trial_verify(trial *self) {
    const char *problem = NULL;
    /* A call with a host operand must have finished by itself, so nothing waits before this. */
    for (int which = TRIAL_D; which >= 0 && !problem; which--) {
        const trial_operand *operand = &self->operands[which];
        if (!has_block(self, which))
            continue;
        if (operand->on_gpu && brim_stream_synchronize(self->stream) != BRIM_OK) {
            snprintf(self->problem, sizeof self->problem, "%s", brim_last_error());
            return self->problem;
        }
        char *block = checked(malloc(operand->bytes));
        copy_block(self, operand, block, operand->block);
        if (which == TRIAL_D)
            problem = verify_output(self, block);
        else if (memcmp(block, operand->image, operand->bytes) != 0)
            problem = "an input was written";
        free(block);
    }
    return problem;
}

void trial_release(trial *self) {
    for (int which = 0; which < TRIAL_OPERANDS; which++) {
        trial_operand *operand = &self->operands[which];
        if (pool_of(self, operand))
            CHECK_OK(brim_free(pool_of(self, operand), operand->block, self->stream));
        else
            free(operand->block);
        free(operand->image);
    }
    free(self->expected);
    free(self->result);
}

brim_operand trial_view(const trial *self, int which) {
    const trial_operand *operand = &self->operands[which];
    return (brim_operand){{operand->type, operand->rank, operand->extents,
                           operand->row_major ? NULL : operand->strides},
                          operand->labels,
                          operand->conjugate};
}

brim_data trial_data(const trial *self, int which) {
    const trial_operand *operand =
        &self->operands[which == TRIAL_C && self->in_place ? TRIAL_D : which];
    bool stated = !operand->on_gpu && self->number % 2 == 1;
    return (brim_data){.pointer = operand->block ? operand->block + operand->origin : NULL,
                       .place = stated ? BRIM_PLACE_HOST : BRIM_PLACE_UNKNOWN};
}

brim_status trial_plan(const trial *self, brim_device *device, const char *strategy,
                       brim_plan **plan) {
    brim_operand a = trial_view(self, TRIAL_A), b = trial_view(self, TRIAL_B);
    brim_operand c = trial_view(self, TRIAL_C), d = trial_view(self, TRIAL_D);
    brim_plan_options options = {.size = sizeof options,
                                 .device = device,
                                 .precision = self->precision,
                                 .strategy = strategy,
                                 .memory_limit = self->memory_limit};
    return brim_plan_contraction(&a, self->operands[TRIAL_B].present ? &b : NULL,
                                 self->addend_is_like_output && !c.conjugate ? NULL : &c, &d,
                                 &options, plan);
}

brim_run_options trial_run_options(const trial *self) {
    brim_run_options options = {
        .size = sizeof options, .alpha = &self->alpha, .beta = &self->beta, .stream = self->stream};
    if (!self->in_place || self->number % 4 < 2)
        options.addend = trial_data(self, TRIAL_C);
    return options;
}

brim_status trial_run(const trial *self, brim_plan *plan) {
    brim_data inputs[] = {trial_data(self, TRIAL_A), trial_data(self, TRIAL_B)};
    brim_run_options options = trial_run_options(self);
    return brim_plan_run(plan, inputs, trial_data(self, TRIAL_D), &options);
}

static void print_operand(const trial_operand *operand, char name) {
    printf("  %c: %s%s on the %s, misaligned by %d; extent*stride", name,
           operand->conjugate ? "conjugated " : "", brim_type_name(operand->type),
           operand->on_gpu   ? "GPU"
           : operand->pinned ? "host, pinned"
                             : "host",
           operand->misalignment);
    for (int mode = 0; mode < operand->rank; mode++)
        printf(" %c=%" PRId64 "*%" PRId64, 'a' + operand->modes[mode], operand->extents[mode],
               operand->strides[mode]);
    printf("\n");
}

void trial_fail(const trial *self, brim_plan *plan, const char *problem) {
    flockfile(stdout); /* for good, so that other threads' failures do not mix with this one */
    char *kept = checked(strdup(problem)), *explanation;
    printf("trial %" PRIu64 ": alpha %g%+gi, beta %g%+gi, precision %d%s%s\n", self->number,
           self->alpha.real, self->alpha.imag, self->beta.real, self->beta.imag, self->precision,
           self->in_place ? ", in place" : "", self->exact ? ", small integers" : "");
    for (int which = 0; which < TRIAL_OPERANDS; which++)
        if (self->operands[which].present)
            print_operand(&self->operands[which], (char)('A' + which));
    brim_data inputs[] = {trial_data(self, TRIAL_A), trial_data(self, TRIAL_B)};
    brim_run_options options = trial_run_options(self);
    if (plan && brim_plan_explain(plan, inputs, trial_data(self, TRIAL_D), &options,
                                  &explanation) == BRIM_OK)
        printf("%s\n", explanation);
    FAIL("trial %" PRIu64 ": %s", self->number, kept);
}
