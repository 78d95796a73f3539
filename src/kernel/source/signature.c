#include "kernel/source/signature.h"

#include "base/error.h"
#include "base/integer.h"
#include "base/memory.h"

#include <stdio.h>
#include <string.h>

static const struct {
    const char *name;
    size_t size;
} types[] = {
    [BRIM_ARG_OPAQUE] = {"void", 0},     [BRIM_ARG_F16] = {"brim_f16", 2},
    [BRIM_ARG_BF16] = {"brim_bf16", 2},  [BRIM_ARG_F32] = {"float", 4},
    [BRIM_ARG_F64] = {"double", 8},      [BRIM_ARG_C64] = {"brim_c64", 8},
    [BRIM_ARG_C128] = {"brim_c128", 16}, [BRIM_ARG_BOOL] = {"bool", 1},
    [BRIM_ARG_I8] = {"int8_t", 1},       [BRIM_ARG_I16] = {"int16_t", 2},
    [BRIM_ARG_I32] = {"int32_t", 4},     [BRIM_ARG_I64] = {"int64_t", 8},
    [BRIM_ARG_U8] = {"uint8_t", 1},      [BRIM_ARG_U16] = {"uint16_t", 2},
    [BRIM_ARG_U32] = {"uint32_t", 4},    [BRIM_ARG_U64] = {"uint64_t", 8},
};

size_t arg_type_size(int type) {
    return type >= 0 && type < COUNT_OF(types) ? types[type].size : 0;
}

const char *arg_type_name(int type) {
    return types[arg_type_size(type) ? type : BRIM_ARG_OPAQUE].name;
}

type_phrase parameter_phrase(kernel_parameter parameter) {
    type_phrase phrase;
    char *out = phrase.characters;
    size_t capacity = sizeof phrase.characters;
    const char *name = parameter.type == BRIM_ARG_OPAQUE ? "opaque" : arg_type_name(parameter.type);
    if (parameter.kind == KIND_STRUCT)
        snprintf(out, capacity, "a struct of %u bytes", parameter.amount);
    else if (parameter.kind == KIND_TENSOR)
        snprintf(out, capacity, "brim_view<%s, %u>", name, parameter.amount);
    else
        snprintf(out, capacity, "%s%s", name, parameter.kind == KIND_POINTER ? " *" : "");
    return phrase;
}

void signature_append_table(text *source) {
    text_append(source, "extern \"C\" {\n"
                        "__device__ auto brim_parameters = brim_table_of<brim_kernel_type>();\n"
                        "}\n");
}

brim_status signature_read(const void *image, size_t image_size, kernel_parameter **parameters,
                           int *count) {
    static const uint64_t marker[2] = {0x6769736d69726221, 0x9d1c5be2a7f04c83};
    struct {
        uint64_t marker[2], count;
    } header;
    const char *table = memmem(image, image_size, marker, sizeof marker);
    size_t left = table ? image_size - (size_t)(table - (const char *)image) : 0;
    if (left >= sizeof header)
        memcpy(&header, table, sizeof header);
    if (left < sizeof header || header.count > (left - sizeof header) / sizeof **parameters)
        return fail(BRIM_ERROR_COMPILE,
                    "the compiled code lacks its table of parameters; leave out "
                    "compiler options that change the kind of output");
    if (header.count > KERNEL_MAX_PARAMETERS)
        return fail(BRIM_ERROR_TOO_LARGE, "the kernel has %d parameters; the limit is %d",
                    (int)header.count, KERNEL_MAX_PARAMETERS);
    *parameters = host_calloc(header.count, sizeof **parameters);
    if (!*parameters)
        return BRIM_ERROR_OUT_OF_MEMORY;
    memcpy(*parameters, table + sizeof header, header.count * sizeof **parameters);
    *count = (int)header.count;
    return BRIM_OK;
}
