/* Views: other layouts over the same elements. */
#include "base/error.h"
#include "base/memory.h"
#include "buffer/buffer.h"
#include "kernel/launch/buffer_arguments.h"
#include "tensor/layout.h"
#include "tensor/type.h"

#include <brim/ops.h>
#include <inttypes.h>
#include <string.h>

static brim_tensor shifted(brim_tensor tensor, int64_t elements) {
    int64_t bytes = elements * type_size(tensor.layout.type);
    if (tensor.data.buffer.record)
        tensor.data.offset += bytes;
    else if (tensor.data.pointer)
        tensor.data.pointer = (char *)tensor.data.pointer + bytes;
    return tensor;
}

static brim_status check_view(const brim_tensor *tensor, const int64_t *extents,
                              const int64_t *strides, const brim_tensor *view) {
    if (!tensor || !view)
        return fail(BRIM_ERROR_ARGUMENT, "the %s is null",
                    tensor ? "place for the view" : "tensor");
    TRY(layout_check(&tensor->layout, "the tensor"));
    if (tensor->layout.rank && (!extents || !strides))
        return fail(BRIM_ERROR_ARGUMENT, "the place for the view's %s is null",
                    extents ? "strides" : "extents");
    return BRIM_OK;
}

static brim_status read_modes(const brim_layout *layout, int count, const int *modes,
                              bool chosen[LAYOUT_MAX_RANK]) {
    memset(chosen, 0, (size_t)layout->rank);
    if (count < 0 || count > layout->rank || (count && !modes))
        return fail(BRIM_ERROR_ARGUMENT, "%d modes of a tensor of rank %d were chosen%s", count,
                    layout->rank, modes ? "" : ", and their array is null");
    for (int i = 0; i < count; i++) {
        if (modes[i] < 0 || modes[i] >= layout->rank)
            return fail(BRIM_ERROR_ARGUMENT, "a tensor of rank %d has no mode %d", layout->rank,
                        modes[i]);
        if (chosen[modes[i]])
            return fail(BRIM_ERROR_ARGUMENT, "mode %d is given twice", modes[i]);
        chosen[modes[i]] = true;
    }
    return BRIM_OK;
}

brim_status brim_tensor_slice(const brim_tensor *tensor, int mode, int64_t start, int64_t count,
                              int64_t step, int64_t *extents, int64_t *strides, brim_tensor *view) {
    TRY(check_view(tensor, extents, strides, view));
    const brim_layout *layout = &tensor->layout;
    if (mode < 0 || mode >= layout->rank)
        return fail(BRIM_ERROR_ARGUMENT, "a tensor of rank %d has no mode %d", layout->rank, mode);
    int64_t extent = layout->extents[mode], last = 0;
    if (count < 0 || step == 0 ||
        (count > 0 &&
         (start < 0 || start >= extent || __builtin_mul_overflow(count - 1, step, &last) ||
          last < -start || last >= extent - start)))
        return fail(BRIM_ERROR_ARGUMENT,
                    "%" PRId64 " indices from %" PRId64 " in steps of %" PRId64
                    " are not a slice of mode %d, whose extent is %" PRId64,
                    count, start, step, mode, extent);
    layout_strides(layout, strides);
    memmove(extents, layout->extents, (size_t)layout->rank * sizeof *extents);
    *view = shifted(*tensor, count ? start * strides[mode] : 0);
    extents[mode] = count;
    strides[mode] *= count > 1 ? step : 1;
    view->layout.extents = extents;
    view->layout.strides = strides;
    return BRIM_OK;
}

brim_status brim_tensor_permute(const brim_tensor *tensor, const int *order, int64_t *extents,
                                int64_t *strides, brim_tensor *view) {
    TRY(check_view(tensor, extents, strides, view));
    int rank = tensor->layout.rank;
    bool chosen[LAYOUT_MAX_RANK];
    TRY(read_modes(&tensor->layout, rank, order, chosen));
    int64_t *old_strides = host_calloc(2 * (size_t)rank, sizeof *old_strides);
    if (!old_strides)
        return BRIM_ERROR_OUT_OF_MEMORY;
    int64_t *old_extents = old_strides + rank;
    layout_strides(&tensor->layout, old_strides);
    for (int i = 0; i < rank; i++)
        old_extents[i] = tensor->layout.extents[i];
    for (int i = 0; i < rank; i++) {
        extents[i] = old_extents[order[i]];
        strides[i] = old_strides[order[i]];
    }
    free(old_strides);
    *view = (brim_tensor){{tensor->layout.type, rank, extents, strides}, tensor->data};
    return BRIM_OK;
}

enum { MOST_SUBTENSORS = 1 << 26 };

struct brim_subtensors {
    brim_tensor first;
    int64_t count;
    int64_t *offsets;
    int64_t values[]; /* the extents, the strides, the whole tensor's strides, and the offsets */
};

static brim_status count_subtensors(const brim_layout *layout, const bool *chosen, int64_t *count) {
    double product = 1;
    for (int mode = 0; mode < layout->rank; mode++)
        if (!chosen[mode])
            product = layout->extents[mode] ? product * (double)layout->extents[mode] : 0;
    if (product > MOST_SUBTENSORS)
        return fail(BRIM_ERROR_TOO_LARGE, "there would be %.0f sub-tensors, and the limit is %d",
                    product, MOST_SUBTENSORS);
    *count = (int64_t)product;
    return BRIM_OK;
}

brim_status brim_subtensors_create(const brim_tensor *tensor, int mode_count, const int *modes,
                                   brim_subtensors **subtensors) {
    if (!tensor || !subtensors)
        return fail(BRIM_ERROR_ARGUMENT, "the %s is null",
                    tensor ? "place for the sub-tensors" : "tensor");
    const brim_layout *layout = &tensor->layout;
    int64_t count;
    TRY(layout_check(layout, "the tensor"));
    bool chosen[LAYOUT_MAX_RANK];
    TRY(read_modes(layout, mode_count, modes, chosen));
    TRY(count_subtensors(layout, chosen, &count));
    /* A launch sees only the first, so all of them are held against the buffer now. */
    if (tensor->data.buffer.record)
        TRY(buffer_use_for_layout(layout, tensor->data, BRIM_READ, &(brim_buffer_use){0}));
    size_t values = 2 * (size_t)mode_count + (size_t)layout->rank + (size_t)count;
    brim_subtensors *made = host_calloc(1, sizeof *made + values * sizeof(int64_t));
    if (!made)
        return BRIM_ERROR_OUT_OF_MEMORY;
    int64_t *extents = made->values, *strides = extents + mode_count, *whole = strides + mode_count;
    layout_strides(layout, whole);
    for (int i = 0; i < mode_count; i++) {
        extents[i] = layout->extents[modes[i]];
        strides[i] = whole[modes[i]];
    }
    made->first = (brim_tensor){{layout->type, mode_count, extents, strides}, tensor->data};
    made->count = count;
    made->offsets = whole + layout->rank;
    int64_t filled = 1;
    for (int mode = layout->rank - 1; mode >= 0 && count; mode--) {
        if (chosen[mode])
            continue;
        for (int64_t i = filled; i < filled * layout->extents[mode]; i++)
            made->offsets[i] = made->offsets[i - filled] + whole[mode];
        filled *= layout->extents[mode];
    }
    *subtensors = made;
    return BRIM_OK;
}

void brim_subtensors_destroy(brim_subtensors *subtensors) {
    free(subtensors);
}

int64_t brim_subtensors_count(const brim_subtensors *subtensors) {
    return subtensors ? subtensors->count : 0;
}

brim_status brim_subtensors_get(const brim_subtensors *subtensors, int64_t index,
                                brim_tensor *view) {
    if (!subtensors || !view)
        return fail(BRIM_ERROR_ARGUMENT, "the sub-tensors, or the place for the view, are null");
    if (index < 0 || index >= subtensors->count)
        return fail(BRIM_ERROR_ARGUMENT, "there is no sub-tensor %" PRId64 " among %" PRId64, index,
                    subtensors->count);
    *view = shifted(subtensors->first, subtensors->offsets[index]);
    return BRIM_OK;
}

brim_arg brim_arg_offsets(const brim_subtensors *subtensors) {
    if (!subtensors)
        return (brim_arg){0};
    return argument_constant(BRIM_ARG_I64, subtensors->offsets,
                             (size_t)subtensors->count * sizeof(int64_t));
}
