/* TAPP, the Tensor Algebra Processing Primitives (arXiv:2601.07827), as Brim implements it:
 *
 *     D = op_D(alpha * op_A(A) * op_B(B) + beta * op_C(C))
 *
 * Link with -lbrim_tapp. For the dialect whose TAPP_create_tensor_info() takes no handle, define
 * BRIM_TAPP_NOHANDLE and link with -lbrim_tapp_nohandle.
 *
 * No object refers to another, so they may be destroyed in any order. Any number of threads may use
 * an object at once, as long as none of them sets or destroys it. */
#ifndef BRIM_TAPP_H
#define BRIM_TAPP_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef intptr_t TAPP_handle;
typedef intptr_t TAPP_executor;
typedef intptr_t TAPP_status;
typedef intptr_t TAPP_tensor_info;
typedef intptr_t TAPP_tensor_product;
typedef intptr_t TAPP_attr;
typedef int TAPP_error;
typedef int TAPP_key;

typedef int TAPP_datatype;
enum {
    TAPP_F32 = 0,
    TAPP_F64 = 1,
    TAPP_C32 = 2, /* two floats */
    TAPP_C64 = 3, /* two doubles */
    TAPP_F16 = 4,
    TAPP_BF16 = 5,
    TAPP_FLOAT = TAPP_F32,
    TAPP_DOUBLE = TAPP_F64,
    TAPP_SCOMPLEX = TAPP_C32,
    TAPP_DCOMPLEX = TAPP_C64
};

/* The least precision to compute in. Brim never goes below the widest operand's, or f32. */
typedef int TAPP_prectype;
enum {
    TAPP_DEFAULT_PREC = -1,
    TAPP_F32F32_ACCUM_F32 = 0,
    TAPP_F64F64_ACCUM_F64 = 1,
    TAPP_F16F16_ACCUM_F16 = 4,
    TAPP_F16F16_ACCUM_F32 = 5,
    TAPP_BF16BF16_ACCUM_F32 = 6
};

typedef int TAPP_element_op;
enum { TAPP_IDENTITY = 0, TAPP_CONJUGATE = 1 };

/* For C, with beta 0 only. To add to D, pass D as C. */
#define TAPP_IN_PLACE NULL

bool TAPP_check_success(TAPP_error error);

/* Writes at most maxlen - 1 characters and a NUL, and returns how many. With maxlen 0 it writes
 * nothing and returns the full length. For this thread's latest error the text has the details. */
size_t TAPP_explain_error(TAPP_error error, size_t maxlen, char *message);

/* A handle holds only its attribute. Here and below, destroying 0 does nothing. */
TAPP_error TAPP_create_handle(TAPP_handle *handle);
TAPP_error TAPP_destroy_handle(TAPP_handle handle);

/* An executor is the address of a cudaStream_t, so the address of the caller's own stream is one
 * too, and 0 is the null stream. One made here holds a new blocking stream on the thread's current
 * GPU. If there is none it holds the null stream: making it never starts CUDA. */
TAPP_error TAPP_create_executor(TAPP_executor *executor);
/* Only for one that was made here. Work that is queued still runs. */
TAPP_error TAPP_destroy_executor(TAPP_executor executor);

/* A status is never written and holds nothing, so this accepts any value. */
TAPP_error TAPP_destroy_status(TAPP_status status);

/* Copies the extents and the strides, which count elements and may have any sign. It does not
 * read the handle. A refused info gives the same error when it is used, and need not be destroyed.
 */
#ifdef BRIM_TAPP_NOHANDLE
TAPP_error TAPP_create_tensor_info(TAPP_tensor_info *info, TAPP_datatype type, int nmode,
                                   const int64_t *extents, const int64_t *strides);
#else
TAPP_error TAPP_create_tensor_info(TAPP_tensor_info *info, TAPP_handle handle, TAPP_datatype type,
                                   int nmode, const int64_t *extents, const int64_t *strides);
#endif
TAPP_error TAPP_destroy_tensor_info(TAPP_tensor_info info);

/* A refused info has no modes. Setting an info does not change the plans made from it. */
int TAPP_get_nmodes(TAPP_tensor_info info);
/* Modes that this adds have extent 1 and stride 0. */
TAPP_error TAPP_set_nmodes(TAPP_tensor_info info, int nmodes);
void TAPP_get_extents(TAPP_tensor_info info, int64_t *extents);
TAPP_error TAPP_set_extents(TAPP_tensor_info info, const int64_t *extents);
void TAPP_get_strides(TAPP_tensor_info info, int64_t *strides);
TAPP_error TAPP_set_strides(TAPP_tensor_info info, const int64_t *strides);

/* Copies what it needs of the infos and the labels, and does not read the handle. A refused plan
 * can still be executed, which gives the same error, and need not be destroyed. */
TAPP_error TAPP_create_tensor_product(TAPP_tensor_product *plan, TAPP_handle handle,
                                      TAPP_element_op op_A, TAPP_tensor_info A,
                                      const int64_t *idx_A, TAPP_element_op op_B,
                                      TAPP_tensor_info B, const int64_t *idx_B,
                                      TAPP_element_op op_C, TAPP_tensor_info C,
                                      const int64_t *idx_C, TAPP_element_op op_D,
                                      TAPP_tensor_info D, const int64_t *idx_D, TAPP_prectype prec);
/* Work that is queued still runs. */
TAPP_error TAPP_destroy_tensor_product(TAPP_tensor_product plan);

/* alpha and beta are host values of D's type. C may be D, and with beta 0 it may be NULL. If no
 * label is summed, A and B may be D too, with its type and its stride for each label. With all
 * operands on a GPU this only queues work on the executor's stream. With any on the host, it
 * returns when D is complete and the host memory is no longer needed. */
TAPP_error TAPP_execute_product(TAPP_tensor_product plan, TAPP_executor executor,
                                TAPP_status *status, const void *alpha, const void *A,
                                const void *B, const void *beta, const void *C, void *D);

/* Executes the products in order, and stops at one that fails. The arrays are in host memory. */
TAPP_error TAPP_execute_batched_product(TAPP_tensor_product plan, TAPP_executor executor,
                                        TAPP_status *status, int num_batches, const void *alpha,
                                        const void **A, const void **B, const void *beta,
                                        const void **C, void **D);

/* `attr` is a handle, and its one key is 0: "pointers are device memory", true at first. `value`
 * points to a bool in both calls. Clearing makes it false. Brim keeps it for the caller, and finds
 * out for itself. */
TAPP_error TAPP_attr_set(TAPP_attr attr, TAPP_key key, void *value);
TAPP_error TAPP_attr_get(TAPP_attr attr, TAPP_key key, void **value);
TAPP_error TAPP_attr_clear(TAPP_attr attr, TAPP_key key);

#ifdef __cplusplus
}
#endif

#endif
