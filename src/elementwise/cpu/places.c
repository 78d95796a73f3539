/* Lays out a thread's scratch memory, and decides which operands need buffers in it. */
#include "base/error.h"
#include "base/integer.h"
#include "base/memory.h"
#include "elementwise/cpu/solution.h"

/* Rows a large power of two apart would share few sets of the cache. */
static int64_t staggered(int64_t bytes) {
    return bytes % (4 * (int64_t)CACHE_LINE) == 0 ? bytes + CACHE_LINE : bytes;
}

place cpu_pass_reserve(cpu_pass *self, unsigned axes, int element_bytes, bool is_strip) {
    place made = {BASE_SCRATCH, is_strip, (int64_t)self->scratch_bytes, {0}};
    int64_t bytes = (int64_t)self->kernels->lanes * element_bytes;
    if (axes >> COLUMNS & 1) {
        made.stride[COLUMNS] = element_bytes;
        bytes = round_up(self->length[COLUMNS] * element_bytes, bytes);
    }
    if (axes >> ROWS & 1) {
        made.stride[ROWS] = is_strip ? bytes : staggered(bytes);
        bytes = made.stride[ROWS] * (is_strip ? self->strip_rows : self->length[ROWS]);
    }
    if (axes >> PLANES & 1) {
        made.stride[PLANES] = staggered(bytes);
        bytes = is_strip ? bytes : made.stride[PLANES] * self->length[PLANES];
    }
    self->scratch_bytes += (size_t)round_up(bytes, CACHE_LINE);
    return made;
}

/* Whether an operand has one stride along an axis, in bytes. If not, *stride is some stride. */
static bool find_stride(const elementwise_problem *p, const tile_axis *along, int operand,
                        int64_t *stride) {
    int64_t inner = 1, first = 0;
    bool is_regular = true;
    *stride = 0;
    for (int i = 0; i < along->order.count; i++) {
        const elementwise_mode *mode = &p->modes[along->order.modes[i]];
        int64_t own = mode->stride[operand] * type_size(p->type[operand]);
        first = i == 0 ? own : first;
        is_regular &= own % inner == 0 && own / inner == first;
        *stride = *stride ? *stride : own;
        inner *= mode->extent;
    }
    return is_regular;
}

/* `offsets` starts as zeros. */
static void list_offsets(const elementwise_problem *p, const cpu_tiling *tiling, int number,
                         int operand, int64_t *offsets) {
    const mode_order *order = &tiling->axes[number].order;
    int64_t count = 1;
    for (int i = 0; i < order->count; i++) {
        int mode = order->modes[i];
        axis next = {tiling->width[mode],
                     {p->modes[mode].stride[operand] * type_size(p->type[operand])}};
        count = loop_nest_extend_offsets(&next, 1, 0, offsets, count);
    }
}

static brim_status place_in_buffer(cpu_pass *self, const elementwise_problem *p,
                                   const cpu_tiling *tiling, int operand, unsigned axes) {
    cpu_operand *own = &self->operands[operand];
    size_t entries = 0;
    for (int i = 0; i < AXIS_COUNT; i++)
        entries += (size_t)self->length[i];
    int64_t *offsets = own->tables = host_calloc(entries, sizeof *offsets);
    if (!offsets)
        return BRIM_ERROR_OUT_OF_MEMORY;
    self->base.host_bytes += entries * sizeof *offsets;
    for (int part = 0; part < own->parts; part++)
        own->places[part] = cpu_pass_reserve(self, axes, self->real_bytes, false);
    own->is_buffered = true;
    own->map.type = p->type[operand];
    own->map.part_bytes = own->places[own->parts - 1].offset - own->places[0].offset;
    for (int i = 0; i < AXIS_COUNT; offsets += self->length[i++]) {
        list_offsets(p, tiling, i, operand, offsets);
        own->map.offsets[i] = offsets;
        own->map.stride[i] = own->places[0].stride[i];
    }
    return BRIM_OK;
}

static brim_status place_operand(cpu_pass *self, const elementwise_problem *p,
                                 const cpu_tiling *tiling, int operand) {
    cpu_operand *own = &self->operands[operand];
    brim_type type = p->type[operand];
    place *direct = &own->places[0];
    own->parts = 1 + type_is_complex(type);
    own->map.dense_axis = AXIS_COUNT;
    direct->base = operand;
    bool is_direct = own->parts == 1 && type_size(type) == self->real_bytes;
    for (int i = AXIS_COUNT - 1; i >= 0; i--) {
        bool is_regular = find_stride(p, &tiling->axes[i], operand, &direct->stride[i]);
        is_direct &= is_regular;
        if (is_regular && direct->stride[i] == type_size(type))
            own->map.dense_axis = i;
    }
    unsigned axes = place_axes(direct);
    /* The addend is the first factor of a product. */
    if (operand == ELEMENTWISE_ADDEND)
        axes |= place_axes(&self->operands[ELEMENTWISE_RESULT].places[0]) & 1u << COLUMNS;
    if (is_direct && (own->map.dense_axis == COLUMNS || !(axes >> COLUMNS & 1)))
        return BRIM_OK;
    return place_in_buffer(self, p, tiling, operand, axes);
}

/* The rounded sums have the same layout, in the kernels' type, so one loop converts them all. */
static void place_sums(cpu_pass *self) {
    unsigned axes = place_axes(&self->operands[ELEMENTWISE_RESULT].places[0]);
    for (int part = 0; part < self->value_parts; part++)
        self->sums[part] = cpu_pass_reserve(self, axes, sizeof(double), false);
    int64_t start = self->sums[0].offset, end = (int64_t)self->scratch_bytes;
    int64_t shrink = (int64_t)sizeof(double) / self->real_bytes;
    self->sum_count = (end - start) / (int64_t)sizeof(double);
    for (int part = 0; part < self->value_parts; part++) {
        place *rounded = &self->rounded_sums[part];
        *rounded = self->sums[part];
        rounded->offset = shrink == 1 ? rounded->offset : end + (rounded->offset - start) / shrink;
        for (int i = 0; i < AXIS_COUNT; i++)
            rounded->stride[i] /= shrink;
    }
    if (shrink > 1)
        self->scratch_bytes += (size_t)round_up((end - start) / shrink, CACHE_LINE);
}

brim_status cpu_pass_place_operands(cpu_pass *self, const elementwise_problem *p,
                                    const cpu_tiling *tiling, const lowered *code) {
    self->operand_count = p->operand_count;
    self->value_parts = 1 + (code->value[1] != NO_PART);
    if (!(self->operands = host_calloc((size_t)p->operand_count, sizeof *self->operands)))
        return BRIM_ERROR_OUT_OF_MEMORY;
    TRY(place_operand(self, p, tiling, ELEMENTWISE_RESULT));
    if (p->addend != ADDEND_UNUSED)
        TRY(place_operand(self, p, tiling, ELEMENTWISE_ADDEND));
    for (const instruction *own = code->instructions; own < code->instructions + code->count; own++)
        if (own->code == OP_LOAD && !self->operands[own->operand].parts)
            TRY(place_operand(self, p, tiling, own->operand));
    if (pass_extent(p, true) > 1)
        place_sums(self);
    return BRIM_OK;
}
