/* Hands cuBLAS a problem that is a strided batch of GEMMs as it stands, or a few of them. */
#include "contract/gpu/cublas/gemm.h"

#include "base/error.h"
#include "base/memory.h"
#include "contract/gpu/cublas/blas.h"
#include "contract/gpu/strategies.h"
#include "tensor/type.h"

#include <inttypes.h>

typedef struct gemm_solution {
    solution base;
    gemm_shape shape;
} gemm_solution;

static brim_status plan(const planning *request, const problem *p, solution **offer) {
    gemm_shape shape;
    size_t workspace = blas_workspace_bytes(request->device);
    if (workspace > request->scratch_limit || !gemm_match(request->device, p, &shape))
        return BRIM_OK;
    double seconds = gemm_predict(request->device, p);
    if (seconds >= request->seconds_to_beat)
        return BRIM_OK;
    const cuda_gemm *gemm;
    brim_status loaded = device_gemm(request->device, &gemm);
    if (loaded == BRIM_ERROR_UNAVAILABLE && request->forced)
        return fail_within(BRIM_ERROR_UNSUPPORTED, "strategy \"gemm\" needs cuBLAS");
    if (loaded != BRIM_OK)
        return loaded == BRIM_ERROR_UNAVAILABLE ? BRIM_OK : loaded;
    gemm_solution *self = host_calloc(1, sizeof *self);
    if (!self)
        return BRIM_ERROR_OUT_OF_MEMORY;
    *self = (gemm_solution){
        {.strategy = &gemm_strategy, .seconds = seconds, .scratch_bytes = workspace}, shape};
    *offer = &self->base;
    return BRIM_OK;
}

static int cuda_type(brim_type type) {
    static const int types[] = {
        [BRIM_F16] = CUDA_R_16F, [BRIM_BF16] = CUDA_R_16BF, [BRIM_F32] = CUDA_R_32F,
        [BRIM_F64] = CUDA_R_64F, [BRIM_C64] = CUDA_C_32F,   [BRIM_C128] = CUDA_C_64F};
    return types[type];
}

typedef union blas_scalar {
    _Alignas(16) double wide[2];
    float narrow[2];
} blas_scalar;

static blas_scalar blas_scalar_of(brim_type compute, brim_scalar value) {
    if (type_is_double(compute))
        return (blas_scalar){.wide = {value.real, value.imag}};
    return (blas_scalar){.narrow = {(float)value.real, (float)value.imag}};
}

/* Environment variables can lower the precision of any cuBLAS compute type but a pedantic one. A
 * pedantic type is free for f32 inputs, but slows f64 by a fifth. It would slow 16-bit inputs
 * twentyfold, and they have no bits to lose. */
static int compute_type(const gemm_shape *shape, const blas_use *use) {
    if (type_is_double(shape->compute))
        return use->may_emulate_f64 ? CUBLAS_COMPUTE_64F_PEDANTIC : CUBLAS_COMPUTE_64F;
    if (shape->input_type != shape->compute)
        return CUBLAS_COMPUTE_32F;
    return shape->allow_tf32 ? CUBLAS_COMPUTE_32F_FAST_TF32 : CUBLAS_COMPUTE_32F_PEDANTIC;
}

static brim_status call_gemm(const gemm_shape *shape, const blas_use *use,
                             const run_arguments *arguments, int64_t call) {
    const char *a = arguments->data[shape->swap], *b = arguments->data[!shape->swap];
    char *d = arguments->data[OPERAND_D];
    bool continues_sum = false;
    for (int i = 0; i < shape->loop_count; i++) {
        const problem_mode *loop = &shape->loops[i];
        int64_t index = call % loop->extent;
        call /= loop->extent;
        a += index * loop->stride[OPERAND_A] * type_size(shape->input_type);
        b += index * loop->stride[OPERAND_B] * type_size(shape->input_type);
        d += index * loop->stride[OPERAND_D] * type_size(shape->output_type);
        continues_sum |= loop->role == MODE_K && index > 0;
    }
    blas_scalar alpha = blas_scalar_of(shape->compute, arguments->alpha);
    blas_scalar beta =
        blas_scalar_of(shape->compute, continues_sum ? (brim_scalar){1, 0} : arguments->beta);
    const int64_t *leading = shape->leading, *next = shape->batch.stride;
    int input = cuda_type(shape->input_type);
    int result = use->gemm->cublasGemmStridedBatchedEx(
        use->handle, shape->operation[OPERAND_A], shape->operation[OPERAND_B], (int)shape->m.extent,
        (int)shape->n.extent, (int)shape->k.extent, &alpha, a, input, (int)leading[OPERAND_A],
        next[OPERAND_A], b, input, (int)leading[OPERAND_B], next[OPERAND_B], &beta, d,
        cuda_type(shape->output_type), (int)leading[OPERAND_D], next[OPERAND_D],
        (int)shape->batch.extent, compute_type(shape, use), CUBLAS_GEMM_DEFAULT);
    return blas_check(use, result, "cublasGemmStridedBatchedEx");
}

static brim_status run(const solution *base, const run_arguments *arguments) {
    const gemm_shape *shape = &((const gemm_solution *)base)->shape;
    blas_use use;
    TRY(blas_acquire(arguments->stream, &use));
    brim_status status = BRIM_OK;
    for (int64_t call = 0; call < shape->calls && status == BRIM_OK; call++)
        status = call_gemm(shape, &use, arguments, call);
    CLEAN_UP(status, blas_release(&use));
    return status;
}

static void describe(const solution *base, text *out) {
    const gemm_shape *shape = &((const gemm_solution *)base)->shape;
    static const char operations[] = {
        [CUBLAS_OP_N] = 'N', [CUBLAS_OP_T] = 'T', [CUBLAS_OP_C] = 'C'};
    text_append(
        out, "%c%c m=%" PRId64 " n=%" PRId64 " k=%" PRId64 " batch=%" PRId64 " calls=%" PRId64,
        operations[shape->operation[OPERAND_A]], operations[shape->operation[OPERAND_B]],
        shape->m.extent, shape->n.extent, shape->k.extent, shape->batch.extent, shape->calls);
}

const strategy gemm_strategy = {.name = "gemm", .plan = plan, .run = run, .describe = describe};
