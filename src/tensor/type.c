#include "tensor/type.h"

size_t brim_type_size(brim_type type) {
    return brim_type_name(type) ? (size_t)type_size(type) : 0;
}

const char *brim_type_name(brim_type type) {
    return type >= BRIM_F16 && type <= BRIM_C128 ? TYPE_TRAITS[type].name : NULL;
}
