/* Writes a chosen tile as the wgmma kernel's argument. */
#include "base/integer.h"
#include "contract/gpu/wgmma/wgmma.h"
#include "tensor/type.h"

#include <string.h>

/* `count` values of a mode make one step of the digit. */
static wgmma_digit digit_of(const problem *p, int mode, int64_t count) {
    const problem_mode *from = &p->modes[mode];
    int64_t input_bytes = count * type_size(p->type[OPERAND_A]);
    return (wgmma_digit){divisor_of(ceil_div(from->extent, count)),
                         {(unsigned)(from->stride[OPERAND_A] * input_bytes / WGMMA_OFFSET_BYTES),
                          (unsigned)(from->stride[OPERAND_B] * input_bytes / WGMMA_OFFSET_BYTES)},
                         from->stride[OPERAND_D] * count * type_size(p->type[OPERAND_D])};
}

static digit_range encode_index(const problem *p, const flat_modes *index, int *used,
                                wgmma_indices *out) {
    digit_range range = {*used, index->count};
    for (int i = 0; i < index->count; i++)
        out->digits[(*used)++] = digit_of(p, index->modes[i], 1);
    return range;
}

static void encode_indices(const wgmma_problem *self, const problem *stored,
                           const wgmma_choice *choice, const wgmma_geometry *geometry,
                           wgmma_indices *out) {
    int used = 0;
    for (int side = 0; side < 2; side++) {
        const wgmma_side *own = &self->sides[side];
        wgmma_lines *lines = &out->lines[side];
        lines->lead = encode_index(stored, &own->lead, &used, out);
        lines->outer = encode_index(stored, &own->outer, &used, out);
        lines->lead_extent = (unsigned)own->lead.extent;
        lines->panel_lines = (unsigned)choice->panel_lines[side];
        lines->lead_panels = divisor_of(geometry->lead_panels[side]);
        lines->panel_slots = divisor_of(geometry->panel_slots[side]);
    }
    out->outer_terms = encode_index(stored, &self->outer_terms, &used, out);
    out->lead_k_steps = divisor_of(geometry->lead_k_steps);
    out->batch = encode_index(stored, &self->batch, &used, out);
    out->entries = (unsigned)choice->entries;
    out->entry_groups = divisor_of(geometry->entry_groups);
    out->entry.extent = divisor_of(1);
    if (self->batch.count > 0) {
        out->entry = digit_of(stored, self->batch.modes[0], 1);
        out->digits[out->batch.first] = digit_of(stored, self->batch.modes[0], choice->entries);
    }
}

/* The contiguous bytes of a panel, which are also the width of its swizzle. */
static unsigned row_bytes(const wgmma_problem *self, const wgmma_choice *choice, int side) {
    return (unsigned)(self->sides[side].along_lines ? choice->panel_lines[side] * self->size
                                                    : choice->step_products * WGMMA_PRODUCT_BYTES);
}

/* The PTX manual has the format of a descriptor. Its "leading" offset is from panel to panel, and
 * is used only by a transposed matrix. Its "stride" offset passes 8 rows. */
static wgmma_input encode_input(const wgmma_problem *self, const wgmma_choice *choice,
                                const wgmma_geometry *geometry, int side) {
    bool along_lines = self->sides[side].along_lines;
    unsigned line_bytes = (unsigned)choice->step_products * WGMMA_PRODUCT_BYTES;
    unsigned panel_bytes = (unsigned)geometry->panel_slots[side] * line_bytes;
    unsigned row = row_bytes(self, choice, side);
    uint64_t leading = along_lines ? panel_bytes : 16, stride = 8 * (uint64_t)row;
    uint64_t swizzle = 8 - ceil_log2(row);
    return (wgmma_input){.descriptor = leading / 16 << 16 | stride / 16 << 32 | swizzle << 62,
                         .along_lines = along_lines,
                         .at = geometry->input_at[side],
                         .panel_bytes = panel_bytes,
                         .copy_bytes = (unsigned)choice->panel_lines[side] * line_bytes,
                         .product_stride = along_lines ? 16 * row : WGMMA_PRODUCT_BYTES};
}

static wgmma_store_parameters encode_store(const wgmma_choice *choice, const wgmma_geometry *g) {
    if (g->transposes) {
        int threads = WGMMA_STORE_THREADS / (choice->entries / 8),
            pieces = (int)min_i64(g->slots[1] / 8, 8);
        return (wgmma_store_parameters){.width = 8,
                                        .transposed = true,
                                        .fast_side = 1,
                                        .entries = divisor_of(choice->entries / 8),
                                        .fast_pieces = divisor_of(pieces),
                                        .slow_pieces = (unsigned)(threads / pieces)};
    }
    return (wgmma_store_parameters){.width = (unsigned)g->width,
                                    .shifted = choice->stores == WGMMA_SHIFTED,
                                    .fast_side = (unsigned)g->fast_side,
                                    .held_side = (unsigned)g->held_side,
                                    .entries = divisor_of(choice->entries),
                                    .fast_pieces = divisor_of(g->pieces[g->fast_side]),
                                    .slow_pieces = (unsigned)g->pieces[!g->fast_side]};
}

void wgmma_encode(const wgmma_problem *self, const problem *stored, const wgmma_choice *choice,
                  const wgmma_geometry *geometry, wgmma_parameters *out) {
    memset(out, 0, sizeof *out);
    out->epilogue = epilogue_for_problem(stored);
    if (choice->evicts)
        out->epilogue.store_policy = L2_EVICT_FIRST;
    out->store = encode_store(choice, geometry);
    out->buffer = geometry->buffer;
    out->main_loop = (wgmma_main_loop_parameters){
        .input = {encode_input(self, choice, geometry, 0), encode_input(self, choice, geometry, 1)},
        .stages = (unsigned)geometry->stages,
        .stage_bytes = geometry->stage_bytes,
        .step_terms = (unsigned)geometry->step_terms,
        .step_products = (unsigned)choice->step_products};
    out->scheduler =
        scheduler_for(&(tile_schedule){.lines = {geometry->panels[0], geometry->panels[1]},
                                       .tile_lines = {choice->panels[0], choice->panels[1]},
                                       .terms = geometry->k_steps,
                                       .terms_per_split = geometry->k_steps_per_split,
                                       .batches = geometry->batches,
                                       .inner_batches = geometry->inner_batches,
                                       .strip_width = geometry->strip_width});
    encode_indices(self, stored, choice, geometry, &out->indices);
}

/* A map has the two leads, the contiguous one first. Its third mode has a stride of 16 bytes, so
 * that one coordinate can hold the offset of any number of outer modes. */
brim_status wgmma_encode_map(const wgmma_problem *self, const wgmma_choice *choice, int side,
                             brim_device *device, void *data, void *map) {
    const wgmma_side *own = &self->sides[side];
    const flat_modes *fast = own->along_lines ? &own->lead : &self->lead_terms;
    const flat_modes *slow = own->along_lines ? &self->lead_terms : &own->lead;
    int64_t slow_stride = slow->count
                              ? self->problem.modes[slow->modes[0]].stride[side] * self->size
                              : WGMMA_OFFSET_BYTES;
    unsigned row = row_bytes(self, choice, side);
    int rows = own->along_lines ? choice->step_products * WGMMA_PRODUCT_BYTES / self->size
                                : choice->panel_lines[side];
    const uint64_t extents[] = {(uint64_t)fast->extent, (uint64_t)slow->extent, INT32_MAX};
    const uint64_t strides[] = {(uint64_t)slow_stride, WGMMA_OFFSET_BYTES};
    const uint32_t box[] = {row / (unsigned)self->size, (uint32_t)rows, 1}, steps[] = {1, 1, 1};
    return DRIVER(device, cuTensorMapEncodeTiled, map,
                  self->size == 2 ? CU_TENSOR_MAP_DATA_TYPE_UINT16
                                  : CU_TENSOR_MAP_DATA_TYPE_TFLOAT32,
                  3, data, extents, strides, box, steps, CU_TENSOR_MAP_INTERLEAVE_NONE,
                  CU_TENSOR_MAP_SWIZZLE_32B + (int)ceil_log2(row / 32),
                  wgmma_has_long_rows(self, side) && (uintptr_t)data % 256 == 0
                      ? CU_TENSOR_MAP_L2_PROMOTION_L2_256B
                      : CU_TENSOR_MAP_L2_PROMOTION_NONE,
                  CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE);
}
