/* The user's own CUDA C++ kernels, compiled at run time and launched with checks. */
#ifndef BRIM_KERNEL_H
#define BRIM_KERNEL_H

#include <brim/stream.h>
#include <brim/tensor.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* A __global__ function, or a template of one, on one device. Any threads may launch it at once. */
typedef struct brim_kernel brim_kernel;

typedef struct brim_kernel_options {
    size_t size; /* sizeof(brim_kernel_options) */
    /* The parameter list, such as "int n, const float *x". With one, the kernel is compiled at once
     * and must match it. Without, it is compiled at its first launch with each set of types. */
    const char *signature;
    const char *file_name; /* what the compiler's log calls the source; "kernel.cu" */
    /* NVRTC's options, one a string and then NULL: {"-DTILE=32", "--use_fast_math", NULL}. */
    const char *const *compiler_options;
} brim_kernel_options;

/* `name` is the kernel's, as C++ spells it: "scale", "mine::scale" or "scale<float, 4>".
 * The device must be a GPU, real or simulated. It copies the strings. */
brim_status brim_kernel_create(brim_device *device, const char *source, const char *name,
                               const brim_kernel_options *options, brim_kernel **kernel);

/* Queued launches and captured graphs stay valid. This may wait for the device, so no stream of it
 * may be in a capture. NULL does nothing. */
brim_status brim_kernel_destroy(brim_kernel *kernel);

/* The type of a value, or of what a pointer points to. Each brim_type has the same number here. */
typedef enum brim_arg_type {
    BRIM_ARG_OPAQUE = 0, /* none of those below: a struct, a float4, a pointer or void */
    BRIM_ARG_F16 = 1,
    BRIM_ARG_BF16 = 2,
    BRIM_ARG_F32 = 3,
    BRIM_ARG_F64 = 4,
    BRIM_ARG_C64 = 5,
    BRIM_ARG_C128 = 6,
    BRIM_ARG_BOOL = 7,
    BRIM_ARG_I8 = 8,
    BRIM_ARG_I16 = 9,
    BRIM_ARG_I32 = 10,
    BRIM_ARG_I64 = 11,
    BRIM_ARG_U8 = 12,
    BRIM_ARG_U16 = 13,
    BRIM_ARG_U32 = 14,
    BRIM_ARG_U64 = 15
} brim_arg_type;

/* One argument of a launch: a plain value, made by the functions below. Its fields are private. */
typedef struct brim_arg {
    int32_t kind, type;
    union {
        uint64_t bits[2];
        struct {
            const void *address;
            size_t bytes;
        } reference;
    } value;
} brim_arg;

/* A number, copied from *value now. */
brim_arg brim_arg_value(brim_arg_type type, const void *value);

/* A pointer to device, managed or pinned memory, or NULL. */
brim_arg brim_arg_pointer(brim_arg_type element, const void *pointer);

/* A tensor, for a brim_view<T, RANK> parameter. The argument borrows *tensor, which each launch
 * reads before it returns. */
brim_arg brim_arg_tensor(const brim_tensor *tensor);

/* As brim_arg_tensor(), which both reads and writes a tensor in a buffer. With BRIM_WRITE, the
 * kernel must write every element of the tensor; the rest of the buffer is kept. */
brim_arg brim_arg_tensor_access(const brim_tensor *tensor, brim_access access);

/* A buffer, for a pointer parameter. The launch acquires and releases it. Here and for a tensor in
 * a buffer, BRIM_READ needs a parameter whose elements are const. */
brim_arg brim_arg_buffer(brim_arg_type element, brim_buffer buffer, brim_access access);

/* A struct passed by value, of which only the size is checked. The argument borrows *value, which
 * each launch copies before it returns. */
brim_arg brim_arg_struct(const void *value, size_t bytes);

#ifndef __cplusplus
/* These two take the type from the C expression, which they evaluate once. */
#define BRIM_VALUE(x) brim_arg_value(BRIM_ARG_TYPE_OF(x), &(__typeof__((void)0, (x))){x})
#define BRIM_POINTER(p) brim_arg_pointer(BRIM_ARG_TYPE_OF(*(p)), (p))

// clang-format off
#define BRIM_ARG_TYPE_OF(x) _Generic((x), \
    float: BRIM_ARG_F32, double: BRIM_ARG_F64, \
    float _Complex: BRIM_ARG_C64, double _Complex: BRIM_ARG_C128, \
    _Bool: BRIM_ARG_BOOL, char: (char)-1 < 1 ? BRIM_ARG_I8 : BRIM_ARG_U8, \
    signed char: BRIM_ARG_I8, short: BRIM_ARG_I16, int: BRIM_ARG_I32, \
    long: BRIM_ARG_I64, long long: BRIM_ARG_I64, \
    unsigned char: BRIM_ARG_U8, unsigned short: BRIM_ARG_U16, unsigned: BRIM_ARG_U32, \
    unsigned long: BRIM_ARG_U64, unsigned long long: BRIM_ARG_U64, \
    default: BRIM_ARG_OPAQUE)
// clang-format on
#endif

/* Sizes along x, y and z. The axes past `count` are left 0, and have size 1. */
typedef struct brim_dimensions {
    int count; /* 1 to 3 */
    int64_t sizes[3];
} brim_dimensions;

/* There is no default. 40 blocks of 16 by 16 threads are
 * {.grid = {1, {40}}, .block = {2, {16, 16}}}. */
typedef struct brim_launch_config {
    brim_dimensions grid;  /* blocks */
    brim_dimensions block; /* threads in each */
    size_t shared_bytes;   /* for an extern __shared__ array */
} brim_launch_config;

/* Checks the configuration and the arguments, and queues the kernel on a stream of its device.
 * No argument is converted: an int is not a float, nor an int64_t. A null stream is that of the
 * thread's scope if that is on the kernel's device, and else the default one. The memory that
 * arguments point to must stay valid until the kernel has run. A fault in the kernel is returned by
 * a later call, such as brim_stream_synchronize(). */
brim_status brim_launch(brim_kernel *kernel, const brim_launch_config *config, int arg_count,
                        const brim_arg *args, brim_stream *stream);

/* As brim_launch(), on at least n threads along x, in blocks of the size that fills the device
 * best. The kernel must skip the threads past n. With n = 0 it checks, and launches nothing. */
brim_status brim_forall(brim_kernel *kernel, int64_t n, int arg_count, const brim_arg *args,
                        brim_stream *stream);

#ifdef __cplusplus
}
#endif

#if defined(__cplusplus) && __cplusplus >= 201703L
#include <brim/cxx.hpp>
#endif

#endif
