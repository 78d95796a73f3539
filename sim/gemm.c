/* cuBLAS's strided batched GEMM: its checks when it is called, and a plain product in stream order.
 * Sums are made in double precision, but the compute type may have the inputs rounded. */
#include "base/integer.h"
#include "driver/device.h"
#include "driver/handle.h"
#include "driver/memory/memory.h"
#include "driver/streams/capture.h"
#include "half.h"

#include <stdlib.h>

enum { STATUS_NOT_INITIALIZED = 1, WORKSPACE_ALIGNMENT = 256, WORKSPACE_SPOILED = 4096 };
enum { TF32_DROPPED_BITS = 13 };

typedef struct gemm_handle {
    device *gpu;
    CUstream stream;
    span workspace;
} gemm_handle;

typedef struct number {
    double real, imaginary;
} number;

typedef struct matrix {
    const char *name;
    uintptr_t address;
    int type, operation;
    int64_t rows, columns, leading, stride; /* as stored */
} matrix;

typedef enum input_rounding { ROUND_NOTHING, ROUND_TO_F32, ROUND_TO_TF32 } input_rounding;

typedef struct gemm {
    matrix a, b, c;
    int64_t k, batch;
    int compute;
    input_rounding rounding;
    number alpha, beta;
    span workspace;
} gemm;

static bool is_complex(int type) {
    return type == CUDA_C_32F || type == CUDA_C_64F;
}

static bool is_half(int type) {
    return type == CUDA_R_16F || type == CUDA_R_16BF;
}

static size_t type_bytes(int type) {
    return is_half(type) ? 2 : type == CUDA_R_32F ? 4 : type == CUDA_C_64F ? 16 : 8;
}

static number load(const void *element, int type) {
    const float *floats = element;
    const double *doubles = element;
    switch (type) {
    case CUDA_R_16F:
        return (number){half_to_float(*(const uint16_t *)element), 0};
    case CUDA_R_16BF:
        return (number){bfloat_to_float(*(const uint16_t *)element), 0};
    case CUDA_R_32F:
    case CUDA_C_32F:
        return (number){floats[0], is_complex(type) ? floats[1] : 0};
    default:
        return (number){doubles[0], is_complex(type) ? doubles[1] : 0};
    }
}

static void store(void *element, int type, number value) {
    if (type == CUDA_R_16F)
        *(uint16_t *)element = half_from_float((float)value.real);
    else if (type == CUDA_R_16BF)
        *(uint16_t *)element = bfloat_from_float((float)value.real);
    else if (type == CUDA_R_32F || type == CUDA_C_32F)
        memcpy(element, (float[]){(float)value.real, (float)value.imaginary}, type_bytes(type));
    else
        memcpy(element, &value, type_bytes(type));
}

static bool is_zero(number value) {
    return value.real == 0 && value.imaginary == 0;
}

/* A real product leaves the imaginary parts out, where an infinity would make NaN of them. */
static void add_product(number *sum, number x, number y, bool complex_type) {
    sum->real += x.real * y.real;
    if (!complex_type)
        return;
    sum->real -= x.imaginary * y.imaginary;
    sum->imaginary += x.real * y.imaginary + x.imaginary * y.real;
}

/* NULL after a fault. */
static char *open_column(device *gpu, const matrix *operand, int64_t item, int64_t column,
                         memory_use use) {
    size_t element = type_bytes(operand->type), bytes = (size_t)operand->rows * element;
    uintptr_t address =
        operand->address + ((size_t)item * operand->stride + column * operand->leading) * element;
    span around;
    if (address % element != 0) {
        device_fault(gpu, CUDA_ERROR_MISALIGNED_ADDRESS,
                     "cuBLAS's GEMM needs %s aligned to %zu bytes, but it is at %p", operand->name,
                     element, (void *)address);
    } else if (!memory_open(gpu, address, bytes, use, &around)) {
        char place[MESSAGE_BYTES];
        memory_describe(address, bytes, place, sizeof place);
        device_fault(gpu, CUDA_ERROR_ILLEGAL_ADDRESS,
                     "cuBLAS's GEMM touched %zu bytes of %s at %p, %s", bytes, operand->name,
                     (void *)address, place);
    }
    return gpu->fault ? NULL : (char *)address;
}

static bool is_switched_on(const char *value) {
    return value && strcmp(value, "1") == 0;
}

/* As in cuBLAS, the environment lowers the precision of a type that is not pedantic. f32 stands for
 * its emulation of f64, at the worst. */
static input_rounding rounding_for(int compute) {
    if (compute == CUBLAS_COMPUTE_32F_FAST_TF32 ||
        (compute == CUBLAS_COMPUTE_32F && is_switched_on(getenv("NVIDIA_TF32_OVERRIDE"))))
        return ROUND_TO_TF32;
    if (compute == CUBLAS_COMPUTE_64F && is_switched_on(getenv("CUBLAS_EMULATE_DOUBLE_PRECISION")))
        return ROUND_TO_F32;
    return ROUND_NOTHING;
}

static float rounded(double value, input_rounding rounding) {
    return rounding == ROUND_TO_TF32 ? float_shorten((float)value, TF32_DROPPED_BITS)
                                     : (float)value;
}

/* Reads A or B so that K runs fastest. */
static bool pack(device *gpu, const gemm *job, const matrix *operand, int64_t item, number *to) {
    bool rows_are_k = (operand == &job->b) == (operand->operation == CUBLAS_OP_N);
    for (int64_t column = 0; column < operand->columns; column++) {
        const char *from = open_column(gpu, operand, item, column, USE_READ);
        if (!from)
            return false;
        for (int64_t row = 0; row < operand->rows; row++) {
            number value = load(from + row * type_bytes(operand->type), operand->type);
            if (operand->operation == CUBLAS_OP_C)
                value.imaginary = -value.imaginary;
            if (job->rounding != ROUND_NOTHING)
                value = (number){rounded(value.real, job->rounding),
                                 rounded(value.imaginary, job->rounding)};
            to[rows_are_k ? column * job->k + row : row * job->k + column] = value;
        }
    }
    return true;
}

static void multiply(device *gpu, const gemm *job, int64_t item, number *a, number *b) {
    int64_t k = is_zero(job->alpha) ? 0 : job->k;
    if (k > 0 && !(pack(gpu, job, &job->a, item, a) && pack(gpu, job, &job->b, item, b)))
        return;
    int type = job->c.type;
    bool complex_type = is_complex(type);
    for (int64_t column = 0; column < job->c.columns; column++) {
        char *element = open_column(gpu, &job->c, item, column, USE_WRITE);
        for (int64_t row = 0; element && row < job->c.rows; row++, element += type_bytes(type)) {
            number sum = {0}, result = {0};
            for (int64_t i = 0; i < k; i++)
                add_product(&sum, a[row * k + i], b[column * k + i], complex_type);
            if (k > 0)
                add_product(&result, job->alpha, sum, complex_type);
            if (!is_zero(job->beta))
                add_product(&result, job->beta, load(element, type), complex_type);
            store(element, type, result);
        }
    }
}

/* Writes to both ends, so that a workspace that is freed or shared too early shows. */
static void spoil_workspace(device *gpu, span workspace) {
    size_t bytes = workspace.end - workspace.start;
    size_t spoiled = (size_t)min_i64((int64_t)bytes, WORKSPACE_SPOILED);
    if (!memory_allows(gpu, workspace.start, bytes, USE_WRITE) ||
        !memory_set(workspace.start, GARBAGE, spoiled) ||
        !memory_set(workspace.end - spoiled, GARBAGE, spoiled))
        device_fault(gpu, CUDA_ERROR_ILLEGAL_ADDRESS,
                     "cuBLAS's workspace of %zu bytes at %p is not device memory", bytes,
                     (void *)workspace.start);
}

static void run_gemm(device *gpu, const void *arguments) {
    const gemm *job = arguments;
    spoil_workspace(gpu, job->workspace);
    number *a = calloc((size_t)(job->c.rows * job->k) + 1, sizeof *a);
    number *b = calloc((size_t)(job->c.columns * job->k) + 1, sizeof *b);
    if (!a || !b)
        device_fault(gpu, CUDA_ERROR_LAUNCH_FAILED, "the host has no memory for a GEMM");
    for (int64_t item = 0; a && b && item < job->batch && !gpu->fault; item++)
        multiply(gpu, job, item, a, b);
    free(a);
    free(b);
    memory_close();
}

static bool types_supported(const gemm *job) {
    int in = job->a.type, out = job->c.type;
    bool single = in == CUDA_R_32F || in == CUDA_C_32F;
    if (job->b.type != in)
        return false;
    if (job->compute == CUBLAS_COMPUTE_64F || job->compute == CUBLAS_COMPUTE_64F_PEDANTIC)
        return out == in && (in == CUDA_R_64F || in == CUDA_C_64F);
    if (job->compute != CUBLAS_COMPUTE_32F && job->compute != CUBLAS_COMPUTE_32F_PEDANTIC &&
        job->compute != CUBLAS_COMPUTE_32F_FAST_TF32)
        return false;
    if (in == CUDA_R_16BF && sim.options.architecture < 80)
        return false;
    return single ? out == in : is_half(in) && (out == in || out == CUDA_R_32F);
}

/* Gives the operand, whose extents are those after its operation, its extents as stored. */
static int check_operand(matrix *operand) {
    if (operand->operation < CUBLAS_OP_N || operand->operation > CUBLAS_OP_C || operand->rows < 0 ||
        operand->columns < 0)
        return REFUSE(CUBLAS_STATUS_INVALID_VALUE, "%s has a bad operation or a negative extent",
                      operand->name);
    if (operand->operation != CUBLAS_OP_N) {
        int64_t rows = operand->columns;
        operand->columns = operand->rows;
        operand->rows = rows;
    }
    if (operand->leading < max_i64(operand->rows, 1))
        return REFUSE(CUBLAS_STATUS_INVALID_VALUE, "%s has %d rows but a leading dimension of %d",
                      operand->name, (int)operand->rows, (int)operand->leading);
    return CUBLAS_STATUS_SUCCESS;
}

static int submit_gemm(const gemm_handle *library, const gemm *job) {
    stream *target;
    if (device_check_current() || stream_find_healthy(library->stream, &target))
        return CUBLAS_STATUS_EXECUTION_FAILED;
    if (this_thread.current != library->gpu || target->queue->gpu != library->gpu)
        return REFUSE(CUBLAS_STATUS_EXECUTION_FAILED,
                      "the handle, its stream and the current context differ in device");
    work piece = {.run = run_gemm, .arguments = job, .argument_bytes = sizeof *job};
    return stream_submit(target, &piece) ? CUBLAS_STATUS_EXECUTION_FAILED : CUBLAS_STATUS_SUCCESS;
}

#define FIND_LIBRARY(handle)                                                                       \
    gemm_handle *library = handle_find(HANDLE_GEMM, handle);                                       \
    if (!library)                                                                                  \
    return STATUS_NOT_INITIALIZED

int cublasGemmStridedBatchedEx(cublasHandle_t handle, int op_a, int op_b, int m, int n, int k,
                               const void *alpha, const void *a, int type_a, int lda,
                               long long stride_a, const void *b, int type_b, int ldb,
                               long long stride_b, const void *beta, void *c, int type_c, int ldc,
                               long long stride_c, int batch, int compute, int algorithm) {
    ENTER(NEEDS_NOTHING);
    FIND_LIBRARY(handle);
    gemm job = {.a = {"A", (uintptr_t)a, type_a, op_a, m, k, lda, stride_a},
                .b = {"B", (uintptr_t)b, type_b, op_b, k, n, ldb, stride_b},
                .c = {"C", (uintptr_t)c, type_c, CUBLAS_OP_N, m, n, ldc, stride_c},
                .k = k,
                .batch = batch,
                .compute = compute,
                .rounding = rounding_for(compute),
                .workspace = library->workspace};
    RETURN_IF_ERROR(check_operand(&job.a));
    RETURN_IF_ERROR(check_operand(&job.b));
    RETURN_IF_ERROR(check_operand(&job.c));
    if (batch < 0 || !alpha || !beta || algorithm < CUBLAS_GEMM_DEFAULT)
        return REFUSE(CUBLAS_STATUS_INVALID_VALUE, "bad batch count, alpha, beta or algorithm");
    if (!types_supported(&job))
        return REFUSE(CUBLAS_STATUS_NOT_SUPPORTED, "no GEMM has types %d, %d, %d and compute %d",
                      type_a, type_b, type_c, compute);
    if (m == 0 || n == 0 || batch == 0)
        return CUBLAS_STATUS_SUCCESS;
    int scalar_type = is_half(type_c) ? CUDA_R_32F : type_c;
    job.alpha = load(alpha, scalar_type);
    job.beta = load(beta, scalar_type);
    return submit_gemm(library, &job);
}

int cublasCreate(cublasHandle_t *handle) {
    ENTER(NEEDS_NOTHING);
    if (!handle || device_check_current() || this_thread.current->fault ||
        capture_forbid_unsafe_call())
        return STATUS_NOT_INITIALIZED;
    void *opened;
    gemm_handle *library = handle_open(HANDLE_GEMM, sizeof *library, &opened);
    if (!library)
        return CUBLAS_STATUS_ALLOC_FAILED;
    library->gpu = this_thread.current;
    sim.live.gemm_handles++;
    *handle = opened;
    return CUBLAS_STATUS_SUCCESS;
}

/* It waits for the device, as cuBLAS does. */
int cublasDestroy(cublasHandle_t handle) {
    ENTER(NEEDS_NOTHING);
    FIND_LIBRARY(handle);
    handle_close(HANDLE_GEMM, handle);
    sim.live.gemm_handles--;
    queue_finish_device(library->gpu);
    free(library);
    return CUBLAS_STATUS_SUCCESS;
}

int cublasSetStream(cublasHandle_t handle, CUstream stream_handle) {
    ENTER(NEEDS_NOTHING);
    FIND_LIBRARY(handle);
    library->stream = stream_handle;
    library->workspace = (span){0};
    return CUBLAS_STATUS_SUCCESS;
}

int cublasSetWorkspace(cublasHandle_t handle, void *workspace, size_t bytes) {
    ENTER(NEEDS_NOTHING);
    FIND_LIBRARY(handle);
    uintptr_t start = (uintptr_t)workspace;
    if (start % WORKSPACE_ALIGNMENT != 0)
        return REFUSE(CUBLAS_STATUS_INVALID_VALUE, "%p is not aligned to %d bytes", workspace,
                      WORKSPACE_ALIGNMENT);
    library->workspace = (span){start, start ? start + bytes : 0};
    return CUBLAS_STATUS_SUCCESS;
}

int cublasSetMathMode(cublasHandle_t handle, int mode) {
    ENTER(NEEDS_NOTHING);
    FIND_LIBRARY(handle);
    if (mode & ~CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION)
        return REFUSE(CUBLAS_STATUS_INVALID_VALUE, "math mode %d is not simulated", mode);
    return CUBLAS_STATUS_SUCCESS;
}
