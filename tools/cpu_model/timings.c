#include "timings.h"

#include "base/error.h"
#include "base/memory.h"
#include "bench/rows.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

enum { MOST_LABELS = 26, FLAG_COUNT = 6 };

static const char SIDE_NAMES[] = "ABD", FLAG_NAMES[] = "xABDfs";

const named_method blocked_methods[METHOD_COUNT] = {
    {"outer", &outer_method}, {"elementwise", &elementwise_method}, {"dot", &dot_method}};

brim_status timed_case_set_problem(timed_case *self) {
    TRY(case_problem(&self->shape, &self->problem));
    for (int operand = 0; operand < OPERAND_COUNT; operand++)
        self->problem.alignment[operand] = self->alignment;
    return BRIM_OK;
}

static void start_blocking(const timed_case *self, const sample *one, blocking *plan) {
    blocking_start(plan, &self->cpu, blocked_methods[one->method].method, &self->problem,
                   self->threads);
    blocking_assign_inputs(plan, one->swapped);
}

void timed_case_blocking(const timed_case *self, const sample *one, blocking *plan) {
    start_blocking(self, one, plan);
    blocking_reorder(plan, &one->order);
    blocking_order_blocks(plan, one->stationary);
    plan->choice = one->choice;
    blocking_estimate(plan, NULL);
}

/* The flag that FLAG_NAMES[index] stands for. */
static bool *flag_of(sample *one, int index) {
    block_choice *choice = &one->choice;
    bool *flags[FLAG_COUNT] = {&one->swapped,           &choice->packed[SIDE_A],
                               &choice->packed[SIDE_B], &choice->packed[SIDE_D],
                               &choice->follows_d,      &choice->streams};
    return flags[index];
}

static void print_list(const int64_t *values, int count, FILE *out) {
    for (int i = 0; i < count; i++)
        fprintf(out, "%c%" PRId64, i == 0 ? '\t' : ',', values[i]);
}

void timings_print_machine(const machine *cpu, FILE *out) {
    fprintf(out, "machine\t%s\t%" PRId64 "\n", cpu->isa->name, cpu->cache_bytes);
}

void timings_print_case(const timed_case *self, FILE *out) {
    const int64_t *extents = &self->shape.extents['a'];
    int labels = MOST_LABELS;
    while (labels > 1 && extents[labels - 1] == 0)
        labels--;
    fprintf(out, "case\t%s\t%s", brim_type_name(self->shape.type),
            case_write_equation(&self->shape).text);
    print_list(extents, labels, out);
    fprintf(out, "\t%d\t%d\n", self->alignment, self->threads);
    for (int i = 0; i < self->count; i++) {
        sample one = self->samples[i];
        char flags[FLAG_COUNT + 1] = "-", *next = flags;
        for (int flag = 0; flag < FLAG_COUNT; flag++)
            if (*flag_of(&one, flag))
                *next++ = FLAG_NAMES[flag];
        fputs(blocked_methods[one.method].strategy, out);
        for (int place = 0; place < one.order.count; place++)
            fprintf(out, "%c%d", place == 0 ? '\t' : ',', one.order.mode[place]);
        fprintf(out, "\t%c\t%s", SIDE_NAMES[one.stationary], flags);
        print_list(one.choice.extent, self->problem.mode_count, out);
        fprintf(out, one.seconds < 1e-3 ? "\t%.4g\n" : "\t%.0f\n", one.seconds * 1e6);
    }
}

/* Each reader below returns false if its cell or its row is malformed. */

static bool read_list(char *cell, int64_t *values, int capacity, int *count) {
    *count = 0;
    for (char *item; (item = strtok_r(cell, ",", &cell));)
        if (*count == capacity || !parse_integer(item, 0, INT64_MAX, &values[(*count)++]))
            return false;
    return true;
}

static bool read_side(const char *cell, int *side) {
    *side = (int)strcspn(SIDE_NAMES, cell);
    return strlen(cell) == 1 && *side < SIDE_COUNT;
}

static bool read_labels(const char *cell, char *labels) {
    size_t length = strlen(cell);
    if (length > CASE_MAX_RANK || strspn(cell, "abcdefghijklmnopqrstuvwxyz") != length)
        return false;
    memcpy(labels, cell, length + 1);
    return true;
}

static bool read_equation(char *cell, bench_case *shape) {
    char *arrow = strstr(cell, "->"), *comma = strchr(cell, ',');
    if (!arrow)
        return false;
    *arrow = '\0';
    if (comma)
        *comma = '\0';
    shape->input_count = comma ? 2 : 1;
    return read_labels(cell, shape->labels[0]) &&
           read_labels(comma ? comma + 1 : "", shape->labels[1]) &&
           read_labels(arrow + 2, shape->labels[CASE_OUTPUT]);
}

static bool read_machine(const row *cells, machine *cpu) {
    *cpu =
        (machine){instruction_set_named(row_cell(cells, 1)), .weights = &fitted_blocking_weights};
    return cpu->isa && parse_integer(row_cell(cells, 2), 1, INT32_MAX, &cpu->cache_bytes);
}

static bool read_case(const row *cells, const machine *cpu, timed_case *self) {
    *self = (timed_case){.cpu = *cpu, .shape.type = BRIM_F16};
    while (strcmp(row_cell(cells, 1), brim_type_name(self->shape.type)) != 0)
        if (self->shape.type++ == BRIM_C128)
            return false;
    int labels;
    int64_t alignment, threads;
    if (!cpu->isa || !read_equation(row_cell(cells, 2), &self->shape) ||
        !read_list(row_cell(cells, 3), &self->shape.extents['a'], MOST_LABELS, &labels) ||
        !parse_integer(row_cell(cells, 4), 1, PROBLEM_MAX_ALIGNMENT, &alignment) ||
        !parse_integer(row_cell(cells, 5), 1, INT16_MAX, &threads))
        return false;
    self->alignment = (int)alignment;
    self->threads = (int)threads;
    return timed_case_set_problem(self) == BRIM_OK;
}

static bool read_block(char *cell, const problem *p, int64_t *extent) {
    int count;
    if (!read_list(cell, extent, PROBLEM_MAX_MODES, &count) || count != p->mode_count)
        return false;
    for (int mode = 0; mode < count; mode++)
        if (extent[mode] < 1 || extent[mode] > p->modes[mode].extent)
            return false;
    return count > 0;
}

static bool read_order(char *cell, const timed_case *self, sample *one) {
    int lead;
    if (read_side(cell, &lead)) {
        blocking plan;
        start_blocking(self, one, &plan);
        blocking_order_within(&plan, lead);
        one->order = plan.in_tables;
        return true;
    }
    int64_t modes[PROBLEM_MAX_MODES];
    if (!read_list(cell, modes, PROBLEM_MAX_MODES, &one->order.count) ||
        one->order.count != self->problem.mode_count)
        return false;
    uint64_t seen = 0;
    for (int i = 0; i < one->order.count; i++) {
        if (modes[i] >= one->order.count || seen >> modes[i] & 1)
            return false;
        seen |= UINT64_C(1) << modes[i];
        one->order.mode[i] = (uint8_t)modes[i];
    }
    return true;
}

static bool read_sample(const row *cells, timed_case *self) {
    sample one = {0};
    while (strcmp(row_cell(cells, 0), blocked_methods[one.method].strategy) != 0)
        if (++one.method == METHOD_COUNT)
            return false;
    const char *flags = row_cell(cells, 3);
    for (int flag = 0; flag < FLAG_COUNT; flag++)
        *flag_of(&one, flag) = strchr(flags, FLAG_NAMES[flag]) != NULL;
    char *end;
    one.seconds = strtod(row_cell(cells, 5), &end) * 1e-6;
    if (*end || !isfinite(one.seconds) || one.seconds <= 0 || self->count == MOST_SAMPLES ||
        (flags[strspn(flags, FLAG_NAMES)] && strcmp(flags, "-") != 0) ||
        !read_order(row_cell(cells, 1), self, &one) ||
        !read_side(row_cell(cells, 2), &one.stationary) ||
        !read_block(row_cell(cells, 4), &self->problem, one.choice.extent))
        return false;
    self->samples[self->count++] = one;
    return true;
}

bool timings_read(const char *path, timed_case **cases, int *count) {
    lines reader;
    if (!lines_open(&reader, path))
        return false;
    machine cpu = {0};
    for (row cells; !reader.failed && row_next(&reader, &cells);) {
        if (strcmp(row_cell(&cells, 0), "machine") == 0) {
            if (!read_machine(&cells, &cpu))
                lines_fail(&reader, "this is no machine that this build has kernels for");
        } else if (strcmp(row_cell(&cells, 0), "case") == 0) {
            timed_case *more = host_realloc(*cases, *count + 1, sizeof *more);
            *cases = more ? more : *cases;
            if (!more)
                lines_fail(&reader, "there is no memory for this case");
            else if (!read_case(&cells, &cpu, &more[(*count)++]))
                lines_fail(&reader, "this is not a valid case of a machine above it");
        } else if (*count == 0 || !read_sample(&cells, &(*cases)[*count - 1])) {
            lines_fail(&reader, "this is not a valid sample of a case above it");
        }
    }
    return lines_close(&reader);
}
