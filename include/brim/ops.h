/* Views, which copy no elements, and averaging. All of them take pointers and buffers alike. */
#ifndef BRIM_OPS_H
#define BRIM_OPS_H

#include <brim/kernel.h>

#ifdef __cplusplus
extern "C" {
#endif

/* In these two, the view borrows `extents` and `strides`, which get `rank` values each. The view
 * may be the tensor itself, and the arrays its own. */

/* Keeps `count` indices of one mode: start, start + step and so on. The step may be negative. */
brim_status brim_tensor_slice(const brim_tensor *tensor, int mode, int64_t start, int64_t count,
                              int64_t step, int64_t *extents, int64_t *strides, brim_tensor *view);

/* Mode i of the view is mode order[i] of the tensor. */
brim_status brim_tensor_permute(const brim_tensor *tensor, const int *order, int64_t *extents,
                                int64_t *strides, brim_tensor *view);

/* The sub-tensors that span chosen modes: one for each index of the other modes, in row-major
 * order. They share a layout, and differ by an offset. Any threads may use this at once. */
typedef struct brim_subtensors brim_subtensors;

/* Mode i of each is mode modes[i] of the tensor. There may be up to 2^26 of them. It copies the
 * layout, and does not keep a buffer alive. */
brim_status brim_subtensors_create(const brim_tensor *tensor, int mode_count, const int *modes,
                                   brim_subtensors **subtensors);

/* Queued launches still run. NULL does nothing. */
void brim_subtensors_destroy(brim_subtensors *subtensors);

/* 0 for NULL. */
int64_t brim_subtensors_count(const brim_subtensors *subtensors);

/* The view borrows its layout from `subtensors`. */
brim_status brim_subtensors_get(const brim_subtensors *subtensors, int64_t index,
                                brim_tensor *view);

/* For a `const int64_t *` parameter: the elements from the first sub-tensor to each. Pass the first
 * one too, with brim_arg_tensor(). The argument borrows `subtensors` until the launch returns. The
 * table is cached on the device, and shared by content. */
brim_arg brim_arg_offsets(const brim_subtensors *subtensors);

/* Leaves the mean of `count` tensors of the same extents in each of them, and in `output` unless
 * that is NULL. They may differ in type, strides and device. The sum is taken in double precision,
 * in order, and multiplied by 1 / count. Buffers must be of the context, and not held by this
 * thread. Memory behind a pointer is used on its device's default stream, and is complete on
 * return. If a refusal comes from an argument, nothing has been written. */
brim_status brim_average(brim_context *context, int count, const brim_tensor *tensors,
                         const brim_tensor *output);

#ifdef __cplusplus
}
#endif

#endif
