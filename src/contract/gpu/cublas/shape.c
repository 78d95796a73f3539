/* Finds the strided batch of GEMMs that a problem is, or a few of them. */
#include "contract/gpu/cublas/gemm.h"

#include "contract/gpu/machine.h"
#include "tensor/type.h"

#include <limits.h>

static bool types_suit(const problem *p) {
    brim_type input = gpu_common_input_type(p), output = p->type[OPERAND_D];
    for (int operand = 0; operand < OPERAND_COUNT; operand++)
        if (p->alignment[operand] < type_size(p->type[operand]))
            return false;
    return p->input_count == 2 && p->type[OPERAND_A] == input && p->type[OPERAND_B] == input &&
           (output == input || output == p->compute) && p->addend != ADDEND_APART &&
           !p->conjugate[OPERAND_C] && !p->input_is_output;
}

/* Removes and returns the mode that cuBLAS gets for a role: one with stride 1 in some operand, or
 * else the largest. Any mode of D can serve as the batch. */
static problem_mode take_mode(problem *p, mode_role role) {
    int best = -1;
    double best_score = 0;
    for (int i = 0; i < p->mode_count; i++) {
        const problem_mode *mode = &p->modes[i];
        const int64_t *stride = mode->stride;
        bool is_unit = stride[OPERAND_A] == 1 || stride[OPERAND_B] == 1;
        double score = (double)mode->extent;
        if (role != MODE_BATCH)
            score += stride[OPERAND_D] == 1 ? 0x1p64 : is_unit ? 0x1p63 : 0;
        bool suits = role == MODE_BATCH
                         ? mode->role != MODE_K && stride[OPERAND_A] >= 0 && stride[OPERAND_B] >= 0
                         : mode->role == role;
        if (suits && mode->extent <= INT_MAX && score > best_score) {
            best = i;
            best_score = score;
        }
    }
    if (best < 0)
        return (problem_mode){.extent = 1, .role = role};
    problem_mode taken = p->modes[best];
    p->modes[best] = p->modes[--p->mode_count];
    return taken;
}

/* The leading dimension of an operand whose `rows` are contiguous, or 0 if it is no such matrix. */
static int64_t leading_dimension(const problem_mode *rows, const problem_mode *columns,
                                 int operand) {
    if (rows->extent > 1 && rows->stride[operand] != 1)
        return 0;
    int64_t leading = columns->extent > 1 ? columns->stride[operand] : rows->extent;
    return leading >= rows->extent && leading <= INT_MAX ? leading : 0;
}

/* cuBLAS conjugates only what it transposes. */
static bool match_input(const problem *p, int input, const problem_mode *rows,
                        const problem_mode *columns, gemm_shape *out) {
    out->operation[input] = CUBLAS_OP_N;
    out->leading[input] = p->conjugate[input] ? 0 : leading_dimension(rows, columns, input);
    if (out->leading[input])
        return true;
    out->operation[input] = p->conjugate[input] ? CUBLAS_OP_C : CUBLAS_OP_T;
    out->leading[input] = leading_dimension(columns, rows, input);
    return out->leading[input] != 0;
}

bool gemm_match(const brim_device *device, const problem *given, gemm_shape *out) {
    if (!types_suit(given) || !gpu_gemm_takes(device, given->type[OPERAND_A]))
        return false;
    problem p = *given;
    *out = (gemm_shape){.swap = p.mode_count > 0 && p.modes[0].role == MODE_N,
                        .calls = 1,
                        .input_type = p.type[OPERAND_A],
                        .output_type = p.type[OPERAND_D],
                        .compute = p.compute,
                        .allow_tf32 =
                            p.allow_tf32 && device->properties.rates[GPU_UNIT_TENSOR_TF32] > 0};
    if (out->swap)
        problem_swap_inputs(&p);
    out->m = take_mode(&p, MODE_M);
    out->n = take_mode(&p, MODE_N);
    out->k = take_mode(&p, MODE_K);
    out->batch = take_mode(&p, MODE_BATCH);
    for (int i = 0; i < p.mode_count; i++) {
        /* Adding into a 16-bit D would round each part of the sum. */
        if (p.modes[i].extent > GEMM_MOST_CALLS / out->calls ||
            (p.modes[i].role == MODE_K && out->output_type != out->compute))
            return false;
        out->calls *= p.modes[i].extent;
        out->loops[out->loop_count++] = p.modes[i];
    }
    out->leading[OPERAND_D] = leading_dimension(&out->m, &out->n, OPERAND_D);
    return out->leading[OPERAND_D] && match_input(&p, OPERAND_A, &out->m, &out->k, out) &&
           match_input(&p, OPERAND_B, &out->k, &out->n, out);
}
