/* Planning for the skinny kernel, which is for products of few terms. Those are bound by memory, so
 * it spends as little as it can on each element: it has no shared memory and no barrier.
 *
 * Each thread sums a *tile* of D in registers. Neighbouring threads have neighbouring tiles in D's
 * own order, so the stores are coalesced, and L1 gathers the inputs.
 *
 *   side       0 for A and a tile's rows, which are from M modes; 1 for B and its columns
 *   line       a row or a column
 *   held mode  one along which a tile's lines differ
 *   cut mode   a side's last held mode, of which a tile may have only a piece
 *   digit      what the tiles count along one mode, in a thread's number
 *
 * The search varies a skinny_choice, and a skinny_geometry follows from that. */
#ifndef BRIM_CONTRACT_GPU_SKINNY_SKINNY_H
#define BRIM_CONTRACT_GPU_SKINNY_SKINNY_H

#include "contract/gpu/cost/weights.h"
#include "contract/gpu/encode.h"
#include "contract/gpu/skinny/kernel/parameters.h"

/* kernels.c */

typedef struct skinny_kernel {
    int lines[2];
    int largest_size; /* of the elements that it is compiled for */
} skinny_kernel;

extern const skinny_kernel skinny_kernels[];
extern const int skinny_kernel_count;

/* How many blocks the kernel's registers let an SM hold. */
int skinny_resident_blocks(const skinny_kernel *kernel, brim_type type);

/* Writes the kernel's entry, and returns its source. */
const char *skinny_kernel_entry(const skinny_kernel *kernel, brim_type type,
                                char entry[KERNEL_ENTRY_CAPACITY]);

/* geometry.c */

typedef struct skinny_problem {
    problem problem;
    const brim_device *device;
    double floor_seconds; /* from correction_floor() */
    bool evicts_output;   /* from gpu_should_evict_output() */
    int size, terms;      /* of an element, and of a sum */
    double bytes[OPERAND_COUNT];
    /* From problem_memory_order(). */
    int order[OPERAND_COUNT][PROBLEM_MAX_MODES], rank[OPERAND_COUNT];
    int side_modes[2][SKINNY_MAX_DIGITS], side_rank[2]; /* by falling stride in D */
} skinny_problem;

/* False if the kernel cannot do the problem. */
bool skinny_problem_init(skinny_problem *self, const brim_device *device, const problem *p,
                         bool swap);

typedef struct skinny_choice {
    bool swap;
    int lines[2];      /* those of one of skinny_kernels */
    int first_held[2]; /* in side_modes; the next ones are held too, as far as they fit */
} skinny_choice;

/* How the tiles divide a mode: index = digit * digit_step + line * line_step. */
typedef struct skinny_division {
    int digits, digit_step;
    int lines, line_step;
} skinny_division;

typedef struct skinny_geometry {
    const skinny_kernel *kernel;
    skinny_division modes[SKINNY_MAX_DIGITS]; /* D's */
    int cut_mode[2];                          /* -1 if a side holds none */
    int lines[2];                             /* in a whole tile */
    int64_t tiles;
} skinny_geometry;

/* False if the choice does not fit the problem. */
bool skinny_geometry_init(const skinny_problem *self, const skinny_choice *choice,
                          skinny_geometry *out);

/* encode.c: all of the argument but the pointers and the scalars. */
void skinny_encode(const skinny_problem *self, const skinny_geometry *geometry,
                   skinny_parameters *out);

/* cost.c: the seconds that the formulas give, and those with their correction. The first appends
 * the correction's features to `told`, unless that is NULL. */
double skinny_model(const skinny_weights *weights, const skinny_problem *self,
                    const skinny_geometry *geometry, features *told);
double skinny_predict(const skinny_weights *weights, const skinny_problem *self,
                      const skinny_geometry *geometry);

/* search.c: returns the best choice's seconds, or infinity if the kernel cannot do the problem. */
double skinny_search(const skinny_weights *weights, const brim_device *device, const problem *p,
                     skinny_choice *best);

/* strategy.c: offers a solution for one choice, or none if that does not fit. It is for the tests
 * and for timing the model's samples. */
brim_status skinny_offer(brim_device *device, const problem *p, const skinny_choice *choice,
                         solution **offer);

#endif
