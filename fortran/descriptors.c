#include "descriptors.h"

TAPP_error read_layout(const CFI_cdesc_t *array, const char *name, layout *out) {
    static const CFI_type_t types[] = {[TAPP_F32] = CFI_type_float,
                                       [TAPP_F64] = CFI_type_double,
                                       [TAPP_C32] = CFI_type_float_Complex,
                                       [TAPP_C64] = CFI_type_double_Complex};
    *out = (layout){.rank = array->rank};
    while (out->type <= TAPP_C64 && types[out->type] != array->type)
        out->type++;
    if (out->type > TAPP_C64)
        return REFUSE("%s is not real or complex of kind c_float or c_double", name);
    CFI_index_t element = (CFI_index_t)array->elem_len;
    for (int mode = 0; mode < out->rank; mode++) {
        const CFI_dim_t *dimension = &array->dim[mode];
        if (mode == out->rank - 1 && dimension->extent == -1)
            return REFUSE("%s is an assumed-size array; pass a section with a last bound", name);
        out->extents[mode] = dimension->extent > 0 ? dimension->extent : 0;
        if (dimension->extent <= 1)
            continue;
        if (dimension->sm % element)
            return REFUSE("dimension %d of %s steps by %td bytes, which is no multiple of its "
                          "elements' %td; pass a copy",
                          mode + 1, name, dimension->sm, element);
        out->strides[mode] = dimension->sm / element;
    }
    return 0;
}

bool read_number(const CFI_cdesc_t *number, double complex *value) {
    const void *at = number->base_addr;
    if (number->type == CFI_type_int32_t)
        *value = *(const int32_t *)at;
    else if (number->type == CFI_type_int64_t)
        *value = (double)*(const int64_t *)at;
    else if (number->type == CFI_type_float)
        *value = *(const float *)at;
    else if (number->type == CFI_type_double)
        *value = *(const double *)at;
    else if (number->type == CFI_type_float_Complex)
        *value = *(const float complex *)at;
    else if (number->type == CFI_type_double_Complex)
        *value = *(const double complex *)at;
    else
        return false;
    return true;
}
