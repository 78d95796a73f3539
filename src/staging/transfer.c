#include "staging/transfer.h"

#include "base/error.h"
#include "base/integer.h"
#include "base/workers.h"
#include "tensor/type.h"

enum {
    MOST_SHARES = 32,
    CHUNKS_A_TILE = 4,
    /* The driver stages this much of pageable memory as quickly as we would. */
    SMALL_COPY = 64 << 10,
    SHORTEST_ROW = 256, /* for the driver to copy */
    LONG_ROW = 4096     /* for memcpy() to beat a planned copy */
};

static void find_axes(const problem *tile, int operand, const mode_order *order, transfer *self) {
    self->bytes = (size_t)self->element_size;
    for (int i = 0; i < order->count; i++) {
        const problem_mode *mode = &tile->modes[order->modes[i]];
        if (mode->extent == 1)
            continue;
        int64_t stride = mode->stride[operand] * self->element_size;
        struct transfer_axis *last = self->axis_count ? &self->axes[self->axis_count - 1] : NULL;
        if (last && last->stride * last->extent == stride)
            last->extent *= mode->extent;
        else
            self->axes[self->axis_count++] = (struct transfer_axis){mode->extent, stride};
        self->bytes *= (size_t)mode->extent;
    }
    if (self->axis_count == 0)
        self->axes[self->axis_count++] = (struct transfer_axis){1, self->element_size};
}

int64_t transfer_chunk_limit(size_t tile_bytes) {
    int64_t least = TRANSFER_LEAST_SHARE * min_i64(workers_count(), MOST_SHARES);
    return min_i64(max_i64((int64_t)tile_bytes / CHUNKS_A_TILE, least), 2 * least);
}

static void find_chunks(transfer *self) {
    int64_t most = transfer_chunk_limit(self->bytes);
    int64_t index_bytes = self->element_size;
    while (self->cut + 1 < self->axis_count && self->axes[self->cut].extent <= most / index_bytes)
        index_bytes *= self->axes[self->cut++].extent;
    int64_t extent = self->axes[self->cut].extent;
    self->index_bytes = (size_t)index_bytes;
    self->width = ceil_div(extent, ceil_div(extent, most / index_bytes));
    self->chunks = ceil_div(extent, self->width);
    for (int i = self->cut + 1; i < self->axis_count; i++)
        self->chunks *= self->axes[i].extent;
}

static bool is_contiguous(const transfer *self) {
    if (self->listed)
        return !self->listed->pack;
    return self->axis_count == 1 && self->axes[0].stride == self->element_size;
}

bool transfer_packs_by_rows(const transfer *self, const brim_device *home) {
    return !device_is_gpu(home) &&
           (self->listed ? is_contiguous(self) : transfer_row_bytes(self) >= LONG_ROW);
}

static brim_status plan_pack(brim_device *home, const problem *tile, int operand,
                             const transfer *self, int64_t width, planned *out) {
    problem spread = {.mode_count = self->cut + 1, .type = {tile->type[operand]}};
    int64_t alignment = tile->alignment[operand];
    for (int i = 0; i < self->axis_count; i++) {
        const struct transfer_axis *axis = &self->axes[i];
        spread.modes[i] = (problem_mode){
            i == self->cut ? width : axis->extent, {axis->stride / self->element_size}, MODE_M};
        if (i >= self->cut && self->chunks > 1)
            alignment |= axis->stride * (i == self->cut ? self->width : 1);
    }
    spread.alignment[0] = (int)lowest_bit(alignment);
    problem dense = spread, copy;
    mode_order order = {.count = dense.mode_count};
    for (int i = 0; i < order.count; i++)
        order.modes[i] = i;
    mode_order_apply(&order, &dense, 0);
    if (operand == OPERAND_D)
        problem_copy(&dense, 0, &spread, 0, &copy);
    else
        problem_copy(&spread, 0, &dense, 0, &copy);
    planning request = planning_on(NULL, home);
    return planner_solve(&request, &copy, out);
}

bool transfer_goes_directly(const transfer *self, const brim_device *home, bool pinned) {
    if (is_contiguous(self))
        return pinned || device_is_gpu(home) || self->bytes <= SMALL_COPY;
    if (!pinned || self->listed || transfer_row_bytes(self) < SHORTEST_ROW)
        return false;
    int64_t row = transfer_row_bytes(self), pitch = self->axes[1].stride;
    if (row >= TRANSFER_LONG_COPY)
        return true;
    return pitch >= row && pitch <= INT32_MAX &&
           (self->axis_count == 2 || row * self->axes[1].extent >= TRANSFER_LONG_COPY);
}

brim_status transfer_plan(brim_device *home, const problem *tile, int operand,
                          const mode_order *order, transfer *out) {
    *out = (transfer){.element_size = type_size(tile->type[operand])};
    find_axes(tile, operand, order, out);
    find_chunks(out);
    if (transfer_goes_directly(out, home, false) || transfer_packs_by_rows(out, home))
        return BRIM_OK;
    TRY(plan_pack(home, tile, operand, out, out->width, &out->pack[0]));
    int64_t rest = out->axes[out->cut].extent % out->width;
    return rest ? plan_pack(home, tile, operand, out, rest, &out->pack[1]) : BRIM_OK;
}

brim_status transfer_prepare(transfer *self) {
    TRY(planned_prepare(&self->pack[0]));
    return planned_prepare(&self->pack[1]);
}

void transfer_destroy(transfer *self) {
    planned_destroy(&self->pack[0]);
    planned_destroy(&self->pack[1]);
}
