/* Filling in the parts that every kernel's argument has. */
#ifndef BRIM_CONTRACT_GPU_ENCODE_H
#define BRIM_CONTRACT_GPU_ENCODE_H

#include "contract/gpu/device/epilogue_parameters.h"
#include "contract/gpu/device/scheduler_parameters.h"
#include "contract/strategy.h"

/* The bytes for a kernel's entry, such as "gett<float>". */
enum { KERNEL_ENTRY_CAPACITY = 64 };

/* For a value from 1 to 2^31. */
fast_divisor divisor_of(int64_t value);

/* A batch of products, cut into jobs. device/scheduler_parameters.h has the words. */
typedef struct tile_schedule {
    int64_t lines[2], tile_lines[2];
    int64_t terms, terms_per_split;
    int64_t batches, inner_batches;
    int64_t strip_width;
} tile_schedule;

/* All but `split_stride`. There must be under 2^31 jobs. */
scheduler_parameters scheduler_for(const tile_schedule *schedule);

/* What the problem fixes, apart from `has_kernel_type`. */
epilogue_parameters epilogue_for_problem(const problem *p);

/* What each run brings: C, D, alpha and beta. */
void epilogue_set_arguments(epilogue_parameters *out, const run_arguments *arguments);

/* Whether a main loop conjugates B. The epilogue then conjugates the sum if A is conjugated. */
static inline bool main_loop_conjugates_b(const problem *p) {
    return p->conjugate[OPERAND_A] != p->conjugate[OPERAND_B];
}

#endif
