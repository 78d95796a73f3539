/* A GPU multiplies 16-bit operands many times faster than f32 ones. If all of the caller's tensors
 * are bf16, the temporaries that large products read are too, since bf16 has the range of f32. An
 * f16 temporary could overflow, so it stays f32, and those products may use TF32, which has the
 * precision of f16. */
#include "contract/gpu/machine.h"
#include "program/nodes/contraction.h"
#include "program/passes/cost.h"
#include "tensor/type.h"

static chain_rounding find_rounding(const program *whole) {
    bool all_16_bit = whole->precision != BRIM_PRECISION_F64;
    bool all_bf16 = true;
    for (int number = 0; number < program_addend(whole); number++) {
        const program_value *own = &whole->values[number];
        if (own->reads == 0 && own->writer == NONE)
            continue;
        all_16_bit &= type_is_16_bit(own->type);
        all_bf16 &= own->type == BRIM_BF16;
    }
    if (all_16_bit)
        return all_bf16 ? ROUNDING_BF16 : ROUNDING_TF32;
    return whole->precision == BRIM_PRECISION_TF32 ? ROUNDING_TF32 : ROUNDING_NONE;
}

static bool is_large_product(const program *whole, const node *own) {
    return node_is_product(own) && node_points(whole, own) >= LEAST_POINTS_TO_NARROW;
}

/* One that is added to would be rounded more than once. */
static bool can_be_narrowed(const program *whole, int storage) {
    const program_value *own = &whole->values[storage];
    return own->type == BRIM_BF16 || (own->kind != VALUE_GIVEN && own->type == BRIM_F32 &&
                                      !node_accumulates(&whole->nodes[own->writer]));
}

brim_status pass_narrow(program *whole, pass_context *context) {
    if (!context->on_gpu || !gpu_has_mma(context->device, GPU_UNIT_TENSOR_TF32))
        return BRIM_OK;
    program_find_uses(whole);
    whole->rounding = find_rounding(whole);
    for (node *each = whole->nodes; each < whole->nodes + whole->node_count; each++) {
        if (whole->rounding == ROUNDING_NONE || !is_large_product(whole, each))
            continue;
        int first = node_storage(whole, each, NODE_FIRST_INPUT),
            second = node_storage(whole, each, NODE_FIRST_INPUT + 1);
        if (whole->rounding == ROUNDING_BF16 && can_be_narrowed(whole, first) &&
            can_be_narrowed(whole, second))
            whole->values[first].type = whole->values[second].type = BRIM_BF16;
        else
            each->allows_tf32 = true;
    }
    for (program_value *each = whole->values; each < whole->values + whole->value_count; each++)
        each->type = whole->values[each->storage].type;
    return BRIM_OK;
}
