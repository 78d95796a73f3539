/* Where a block's elements lie: in an operand, in its packed copy, and in a write buffer. */
#include "contract/cpu/blocking/blocking.h"

/* Rows that are a multiple of this apart would map to too few sets of the L1 cache. */
enum { ALIASING_STRIDE = 512 };

int64_t blocking_pack_layout(const blocking *plan, int side, const int64_t *extent,
                             int64_t *stride) {
    const mode_sequence *order = &plan->in_packs[side];
    int vector_bytes = plan->cpu->isa->vector_bytes;
    bool has_lanes = plan->method->has_lanes[side], padded = false;
    int64_t bytes = plan->size;
    for (int i = 0; i < order->count; i++) {
        int mode = order->mode[i];
        if (!padded && !(has_lanes && plan->p.modes[mode].role == plan->method->lane_role)) {
            if (has_lanes)
                bytes = (bytes + vector_bytes - 1) & -vector_bytes;
            bool aliases = bytes % ALIASING_STRIDE == 0;
            padded = has_lanes || aliases;
            if (aliases)
                bytes += CACHE_LINE;
        }
        stride[mode] = bytes;
        bytes *= extent[mode];
    }
    return round_up(bytes, CACHE_LINE);
}

int64_t blocking_pack_capacity(const blocking *plan, int side) {
    /* The extra is for an edge block, which may need padding where a full one does not. */
    int64_t stride[PROBLEM_MAX_MODES];
    int64_t bytes = blocking_pack_layout(plan, side, plan->choice.extent, stride);
    return round_up(bytes + bytes / (ALIASING_STRIDE / CACHE_LINE), CACHE_LINE) + CACHE_LINE;
}

int64_t blocking_write_buffer_layout(const blocking *plan, const int64_t *extent, int64_t *stride) {
    const mode_sequence *order = &plan->by_stride[SIDE_D];
    int64_t bytes = type_size(plan->p.type[OPERAND_D]);
    bool in_run = true;
    for (int i = 0; i < order->count; i++) {
        int mode = order->mode[i];
        if (in_run && extent[mode] > 1 && byte_stride(&plan->p, mode, OPERAND_D) != bytes) {
            in_run = false;
            /* An odd number of lines spreads the runs over all of the cache's sets. */
            bytes = round_up(bytes, CACHE_LINE) | CACHE_LINE;
        }
        stride[mode] = bytes;
        bytes *= extent[mode];
    }
    return bytes;
}

void blocking_copy(const blocking *plan, int operand, const int64_t *extent,
                   const int64_t *own_stride, const int64_t *packed_stride, copy_request *request) {
    const problem *p = &plan->p;
    bool unpacks = operand == OPERAND_D;
    int side = side_of(operand);
    const mode_sequence *order = unpacks ? &plan->by_stride[side] : &plan->in_packs[side];
    request->isa = plan->cpu->isa;
    request->types.from = unpacks ? p->compute : p->type[operand];
    request->types.to = unpacks ? p->type[operand] : p->compute;
    request->types.conjugate = operand == OPERAND_C && p->conjugate[operand];
    request->converted_side = unpacks ? SIDE_TO : SIDE_FROM;
    request->shape.count = 0;
    for (int i = 0; i < order->count; i++) {
        int mode = order->mode[i];
        int64_t own = own_stride ? own_stride[mode] : byte_stride(p, mode, operand),
                packed = packed_stride[mode];
        loop_nest_append(&request->shape,
                         (axis){extent[mode], {unpacks ? packed : own, unpacks ? own : packed}});
    }
}

void blocking_direct_copy(const blocking *plan, const int64_t *extent, const int64_t *d_stride,
                          copy_request *request) {
    const problem *p = &plan->p;
    request->isa = plan->cpu->isa;
    request->types = (conversion){p->type[OPERAND_A], p->type[OPERAND_D], false};
    request->converted_side = ONE_PHASE;
    request->shape.count = 0;
    for (int mode = 0; mode < p->mode_count; mode++)
        loop_nest_append(&request->shape,
                         (axis){extent[mode], {byte_stride(p, mode, OPERAND_A), d_stride[mode]}});
}

void blocking_span(const blocking *plan, int side, const int64_t *extent, block_span *span) {
    const mode_sequence *order = &plan->by_stride[side];
    span->start = 0;
    span->run_bytes = type_size(plan->p.type[operand_of(side)]);
    span->run_count = 1;
    span->runs.count = 0;
    for (int i = 0; i < order->count; i++) {
        int mode = order->mode[i];
        int64_t stride = byte_stride(&plan->p, mode, operand_of(side));
        if (stride < 0) {
            span->start += stride * (extent[mode] - 1);
            stride = -stride;
        }
        if (stride < span->run_bytes + CACHE_LINE) {
            span->run_bytes += stride * (extent[mode] - 1);
        } else {
            loop_nest_append(&span->runs, (axis){extent[mode], {stride}});
            span->run_count *= (double)extent[mode];
        }
    }
}
