#include "tensor/type.h"

size_t brim_type_size(brim_type type) {
    return brim_type_name(type) ? (size_t)type_size(type) : 0;
}

const char *brim_type_name(brim_type type) {
    static const char *const names[] = {
        [BRIM_F16] = "f16", [BRIM_BF16] = "bf16", [BRIM_F32] = "f32",
        [BRIM_F64] = "f64", [BRIM_C64] = "c64",   [BRIM_C128] = "c128"};
    return type >= BRIM_F16 && type <= BRIM_C128 ? names[type] : NULL;
}
