/* The definition, as nested loops on one thread in double precision. It accepts every problem. */
#include "base/memory.h"
#include "contract/cpu/kernels/element.h"
#include "contract/cpu/strategies.h"

/* A longer sum is taken in halves, so that its error grows with the logarithm of its length. */
enum { LONGEST_RUNNING_SUM = 1024 };

enum { TERMS_BETWEEN_COUNTS = 1 << 16 };

typedef struct plain_solution {
    solution base;
    problem p;
    int kept_count; /* D's modes, which come before the summed ones */
} plain_solution;

/* The terms summed since the last report of progress. */
typedef struct tally {
    progress *listener;
    int64_t terms;
    bool cancelled;
} tally;

static void count_terms(tally *done, int64_t terms) {
    if (!done->listener || (done->terms += terms) < TERMS_BETWEEN_COUNTS)
        return;
    done->cancelled = !progress_count(done->listener, done->terms);
    done->terms = 0;
}

typedef struct position {
    int64_t offset[OPERAND_COUNT];
} position;

static position moved(position at, const problem_mode *mode, int64_t count) {
    for (int operand = 0; operand < OPERAND_COUNT; operand++)
        at.offset[operand] += count * mode->stride[operand];
    return at;
}

static inline brim_scalar load(const problem *p, const run_arguments *arguments, int operand,
                               position at) {
    return element_load(arguments->data[operand], at.offset[operand], p->type[operand],
                        p->conjugate[operand]);
}

static inline brim_scalar term(const problem *p, const run_arguments *arguments, position at) {
    brim_scalar a = load(p, arguments, OPERAND_A, at);
    return p->input_count == 1 ? a : scalar_product(a, load(p, arguments, OPERAND_B, at));
}

/* Sums over `count` indices of mode `last`, and over all of the summed modes before it. */
static brim_scalar sum(const plain_solution *self, const run_arguments *arguments, position at,
                       int last, int64_t count, tally *done) {
    if (done->cancelled)
        return (brim_scalar){0, 0};
    const problem_mode *mode = &self->p.modes[last];
    if (count > LONGEST_RUNNING_SUM)
        return scalar_sum(
            sum(self, arguments, at, last, count / 2, done),
            sum(self, arguments, moved(at, mode, count / 2), last, count - count / 2, done));
    brim_scalar total = {0, 0};
    for (int64_t i = 0; i < count; i++)
        total = scalar_sum(
            total, last == self->kept_count
                       ? term(&self->p, arguments, moved(at, mode, i))
                       : sum(self, arguments, moved(at, mode, i), last - 1, mode[-1].extent, done));
    if (last == self->kept_count)
        count_terms(done, count);
    return total;
}

static void write_element(const plain_solution *self, const run_arguments *arguments, position at,
                          tally *done) {
    const problem *p = &self->p;
    brim_scalar total = {0, 0}, addend = {0, 0};
    bool has_inputs = p->input_count > 0, has_c = arguments->data[OPERAND_C] != NULL;
    if (has_inputs) {
        int last = p->mode_count - 1;
        total = last < self->kept_count
                    ? term(p, arguments, at)
                    : sum(self, arguments, at, last, p->modes[last].extent, done);
    }
    if (has_c)
        addend = load(p, arguments, OPERAND_C, at);
    if (p->mode_count == self->kept_count)
        count_terms(done, 1);
    element_epilogue(arguments->alpha, has_inputs ? &total : NULL, arguments->beta,
                     has_c ? &addend : NULL, arguments->data[OPERAND_D], at.offset[OPERAND_D],
                     p->type[OPERAND_D]);
}

static void write_modes(const plain_solution *self, const run_arguments *arguments, position at,
                        int count, tally *done) {
    if (count == 0) {
        write_element(self, arguments, at, done);
        return;
    }
    const problem_mode *mode = &self->p.modes[count - 1];
    for (int64_t i = 0; i < mode->extent && !done->cancelled; i++)
        write_modes(self, arguments, moved(at, mode, i), count - 1, done);
}

static brim_status plain_run(const solution *base, const run_arguments *arguments) {
    const plain_solution *self = (const plain_solution *)base;
    if (arguments->progress)
        progress_expect(arguments->progress,
                        problem_elements(&self->p, OPERAND_D) * problem_extent(&self->p, MODE_K));
    write_modes(self, arguments, (position){{0}}, self->kept_count,
                &(tally){.listener = arguments->progress});
    return BRIM_OK;
}

static brim_status plain_plan(const planning *request, const problem *p, solution **offer) {
    double terms = 1, outputs = 1;
    int kept_count = 0;
    for (int i = 0; i < p->mode_count; i++) {
        terms *= (double)p->modes[i].extent;
        if (p->modes[i].role != MODE_K) {
            outputs *= (double)p->modes[i].extent;
            kept_count++;
        }
    }
    double seconds = 2e-8 + 4e-9 * terms + 1e-8 * outputs;
    if (seconds >= request->seconds_to_beat)
        return BRIM_OK;
    plain_solution *self = host_calloc(1, sizeof *self);
    if (!self)
        return BRIM_ERROR_OUT_OF_MEMORY;
    *self = (plain_solution){{.strategy = &cpu_plain, .seconds = seconds}, *p, kept_count};
    *offer = &self->base;
    return BRIM_OK;
}

const strategy cpu_plain = {.name = "plain", .plan = plain_plan, .run = plain_run};
