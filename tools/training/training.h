/* The contractions that the cost models are fitted on. */
#ifndef BRIM_TOOLS_TRAINING_H
#define BRIM_TOOLS_TRAINING_H

#include "bench/case.h"
#include "contract/problem.h"

/* As draw_cases(), into an empty list, with more aligned extents and with some permutations. */
bool draw_training_cases(int count, uint32_t seed, double scale, case_list *cases);

/* As draw_cases(), with some of the smaller operands laid out as matrices, as TTGT leaves them. */
bool draw_rearranged_cases(int count, uint32_t seed, double scale, case_list *cases);

/* Likewise, with the small inputs in D's order, which is TTGT's other layout. */
bool draw_cases_in_output_order(int count, uint32_t seed, double scale, case_list *cases);

/* The 16-bit cases of draw_cases(), all in bf16, into an empty list. */
bool draw_16_bit_cases(int count, uint32_t seed, double scale, case_list *cases);

/* The same with inputs as TTGT leaves them: matrices, with one aligned summed mode. */
bool draw_16_bit_matrices(int count, uint32_t seed, double scale, case_list *cases);

/* Plain and batched matrix products, in every type and transposition, of up to 2 GB * scale. */
bool draw_matrix_products(int count, uint32_t seed, double scale, case_list *cases);

/* Contractions of few modes with repeated or round extents, and some of qubits, in every size of
 * element. They have 0.1 to 2 GB * scale. */
bool draw_regular_cases(int count, uint32_t seed, double scale, case_list *cases);

/* Regular cases in which a small operand meets a large one, in any order of its modes. */
bool draw_lopsided_cases(int count, uint32_t seed, double scale, case_list *cases);

/* Regular cases and matrix products that are bound by arithmetic. None has 16 bits. */
bool draw_heavy_cases(int count, uint32_t seed, double scale, case_list *cases);

/* Contractions in bf16, with inputs whose rows start on 16 bytes. */
bool draw_tensor_core_cases(int count, uint32_t seed, double scale, case_list *cases);

/* The result is canonical, and has no C. */
brim_status case_problem(const bench_case *from, problem *p);

#endif
