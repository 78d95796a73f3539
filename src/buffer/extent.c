/* Where a tensor lies in its buffer. */
#include "base/error.h"
#include "buffer/buffer.h"
#include "tensor/layout.h"
#include "tensor/type.h"

#include <inttypes.h>

static bool has_no_gaps(const footprint *bytes) {
    int64_t filled = bytes->element_size;
    for (int i = 0; i < bytes->mode_count; i++) {
        if (bytes->modes[i].stride > filled)
            return false;
        filled += bytes->modes[i].stride * bytes->modes[i].last;
    }
    return true;
}

brim_status buffer_use_for(brim_data data, const footprint *bytes, brim_access access,
                           brim_buffer_use *use) {
    if (data.pointer)
        return fail(BRIM_ERROR_ARGUMENT, "it has both a pointer and a buffer");
    brim_buffer_state state = {.size = sizeof state};
    TRY(brim_buffer_query(data.buffer, &state));
    int64_t size = (int64_t)state.bytes;
    if (data.offset < 0 || data.offset > size)
        return fail(BRIM_ERROR_ARGUMENT,
                    "its offset, %" PRId64 ", is outside its buffer of %" PRId64 " bytes",
                    data.offset, size);
    if (bytes && (data.offset + bytes->low < 0 || data.offset + bytes->high > size))
        return fail(BRIM_ERROR_ARGUMENT,
                    "it spans bytes %" PRId64 " to %" PRId64 " of a buffer of %" PRId64 " bytes",
                    data.offset + bytes->low, data.offset + bytes->high, size);
    bool whole = bytes && bytes->high - bytes->low == size && has_no_gaps(bytes);
    *use = (brim_buffer_use){.buffer = data.buffer,
                             .access = access == BRIM_WRITE && !whole ? BRIM_READ_WRITE : access};
    return BRIM_OK;
}

brim_status buffer_use_for_layout(const brim_layout *layout, brim_data data, brim_access access,
                                  brim_buffer_use *use) {
    TRY(layout_check(layout, "the tensor"));
    for (int i = 0; i < layout->rank; i++)
        if (layout->extents[i] == 0)
            return buffer_use_for(data, NULL, access, use);
    footprint bytes;
    footprint_start(&bytes, type_size(layout->type));
    int64_t dense = 1;
    for (int i = layout->rank - 1; i >= 0; i--) {
        int64_t extent = layout->extents[i], stride = layout->strides ? layout->strides[i] : dense;
        if (extent == 1 || stride == 0)
            continue;
        if (bytes.mode_count == FOOTPRINT_MAX_MODES)
            return fail(BRIM_ERROR_TOO_LARGE, "it steps along more than %d modes",
                        FOOTPRINT_MAX_MODES);
        footprint_add_mode(&bytes, extent, stride);
        dense = layout->strides ? 1 : dense * extent;
    }
    return buffer_use_for(data, &bytes, access, use);
}
