/* The CPU's timings, and their table. cost_models/model.h defines case and sample. Here a sample is
 * one blocking. The table is tab-separated text, with three kinds of row:
 *
 *     machine   INSTRUCTION_SET  L2_BYTES
 *     case      TYPE  EQUATION  EXTENTS  ALIGNMENT  THREADS
 *     STRATEGY  ORDER  STATIONARY  FLAGS  BLOCK  MICROSECONDS
 *
 * A case belongs to the machine above it, and a sample to the case above it. Operands are dense and
 * row-major. EXTENTS are those of the labels a, b, c and so on, with 0 for an unused one. BLOCK has
 * an extent for each mode of the canonical problem. ORDER lists those modes as they lie within a
 * block, innermost first, or names the lead side that orders them. FLAGS is "-" or some of: x for
 * exchanged inputs; A, B and D for a packed side; f for `follows_d`; and s for `streams`. */
#ifndef BRIM_TOOLS_CPU_MODEL_TIMINGS_H
#define BRIM_TOOLS_CPU_MODEL_TIMINGS_H

#include "contract/cpu/blocked.h"
#include "training.h"

enum { WEIGHT_COUNT = sizeof(blocking_weights) / sizeof(double), MOST_SAMPLES = 16 };

typedef union weight_array {
    blocking_weights named;
    double values[WEIGHT_COUNT];
} weight_array;

typedef struct named_method {
    const char *strategy;
    const block_method *method;
} named_method;

enum { METHOD_COUNT = 3 };
extern const named_method blocked_methods[METHOD_COUNT];

typedef struct sample {
    int method; /* an index into blocked_methods */
    bool swapped;
    int stationary;
    mode_sequence order; /* within a block */
    block_choice choice;
    double seconds;
} sample;

typedef struct timed_case {
    machine cpu;
    bench_case shape;
    int alignment, threads; /* the alignment is every operand's */
    problem problem;
    int count;
    sample samples[MOST_SAMPLES];
} timed_case;

/* Sets the problem from the shape and the alignment. */
brim_status timed_case_set_problem(timed_case *self);

/* Makes a sample's blocking, with its estimate. The blocking points to self->cpu. */
void timed_case_blocking(const timed_case *self, const sample *one, blocking *plan);

void timings_print_machine(const machine *cpu, FILE *out);
void timings_print_case(const timed_case *self, FILE *out);

/* Appends the table's cases to *cases, which the caller frees even after a failure. Their machines
 * have the weights that were compiled in. Complains if it fails. */
bool timings_read(const char *path, timed_case **cases, int *count);

#endif
