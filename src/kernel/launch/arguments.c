#include "kernel/launch/arguments.h"

#include "base/error.h"
#include "base/integer.h"
#include "buffer/buffer.h"
#include "tensor/layout.h"
#include "tensor/type.h"

#include <string.h>

brim_arg brim_arg_value(brim_arg_type type, const void *value) {
    /* Copies of fixed sizes, which compile to single loads. */
    uint64_t low = 0, high = 0;
    size_t size = value ? arg_type_size(type) : 0;
    if (size == 4)
        memcpy(&low, value, 4);
    else if (size >= 8)
        memcpy(&low, value, 8);
    else if (size == 2)
        memcpy(&low, value, 2);
    else if (size == 1)
        memcpy(&low, value, 1);
    if (size == 16)
        memcpy(&high, (const char *)value + 8, 8);
    /* A null value makes an argument of no kind, which the launch refuses. */
    return (brim_arg){value ? KIND_VALUE : 0, type, {{low, high}}};
}

brim_arg brim_arg_pointer(brim_arg_type element, const void *pointer) {
    return (brim_arg){KIND_POINTER, element, .value.reference = {pointer, 0}};
}

brim_arg brim_arg_tensor(const brim_tensor *tensor) {
    return (brim_arg){tensor ? KIND_TENSOR : 0, .value.reference = {tensor, 0}};
}

brim_arg brim_arg_struct(const void *value, size_t bytes) {
    return (brim_arg){value ? KIND_STRUCT : 0, .value.reference = {value, bytes}};
}

static argument_label label(const argument_list *list, int index) {
    return declaration_label(list->declared, index, list->count);
}

/* Prefixes the message that has just been set with the kernel and the argument at fault. */
static brim_status blame(const argument_list *list, int index, brim_status status) {
    return fail_within(status, "%s, %s", list->title, label(list, index).characters);
}

static brim_status too_many_bytes(void) {
    return fail(BRIM_ERROR_TOO_LARGE, "with this one, the arguments pass the limit of %d bytes",
                KERNEL_MAX_PARAMETER_BYTES);
}

/* Lays a tensor out as a brim_view, *used words into list->views. */
static brim_status read_tensor(argument_list *list, int index, int *used) {
    const brim_tensor *tensor = list->args[index].value.reference.address;
    const brim_layout *layout = &tensor->layout;
    TRY(layout_check(layout, "the tensor"));
    int axes = layout->rank ? layout->rank : 1, words = 1 + 2 * axes;
    if (words > COUNT_OF(list->views) - *used)
        return too_many_bytes();
    int64_t *view = &list->views[*used], *extents = view + 1, *strides = extents + axes;
    *used += words;
    bool empty = false;
    extents[0] = strides[0] = 0;
    for (int axis = 0; axis < layout->rank; axis++)
        empty |= (extents[axis] = layout->extents[axis]) == 0;
    layout_strides(layout, strides);
    if (!empty && !tensor->data.pointer)
        return fail(BRIM_ERROR_ARGUMENT, "the tensor has elements, but its pointer is null");
    if (tensor->data.offset)
        return offset_without_buffer("the tensor", tensor->data.offset);
    view[0] = empty ? 0 : (intptr_t)tensor->data.pointer;
    list->types[index] =
        (kernel_parameter){KIND_TENSOR, false, layout->type, (uint32_t)layout->rank};
    list->addresses[index] = view;
    return BRIM_OK;
}

static brim_status read_argument(argument_list *list, int index, int *used) {
    const brim_arg *arg = &list->args[index];
    if (arg->kind == KIND_TENSOR)
        return read_tensor(list, index, used);
    if (arg->kind == KIND_STRUCT) {
        if (arg->value.reference.bytes > KERNEL_MAX_PARAMETER_BYTES)
            return too_many_bytes();
        list->types[index] =
            (kernel_parameter){KIND_STRUCT, false, 0, (uint32_t)arg->value.reference.bytes};
        list->addresses[index] = (void *)arg->value.reference.address;
        return BRIM_OK;
    }
    if (arg->kind != KIND_VALUE && arg->kind != KIND_POINTER)
        return fail(BRIM_ERROR_ARGUMENT, "it is unset, or was made from a null value, tensor or "
                                         "struct; make it with one of the brim_arg_ functions");
    if (arg->type == BRIM_ARG_OPAQUE && arg->kind == KIND_VALUE)
        return fail(BRIM_ERROR_ARGUMENT,
                    "it is not a number; pass it with BRIM_POINTER() or brim_arg_struct()");
    if (arg->type != BRIM_ARG_OPAQUE && !arg_type_size(arg->type))
        return fail(BRIM_ERROR_ARGUMENT, "its type, %d, is not a brim_arg_type", arg->type);
    list->types[index] = (kernel_parameter){(uint8_t)arg->kind, false, (uint16_t)arg->type, 0};
    list->addresses[index] = (void *)&arg->value;
    return BRIM_OK;
}

brim_status arguments_read(argument_list *list) {
    if (list->count < 0 || list->count > KERNEL_MAX_PARAMETERS)
        return fail(BRIM_ERROR_ARGUMENT, "%s: the count of arguments is %d, not 0 to %d",
                    list->title, list->count, KERNEL_MAX_PARAMETERS);
    if (list->count > 0 && !list->args)
        return fail(BRIM_ERROR_ARGUMENT, "%s: the array of %d arguments is null", list->title,
                    list->count);
    for (int i = 0, used = 0; i < list->count; i++) {
        brim_status status = read_argument(list, i, &used);
        if (status != BRIM_OK)
            return blame(list, i, status);
    }
    return BRIM_OK;
}

/* The pointer in a pointer or a tensor argument, and 0 for any other. */
static uintptr_t pointer_in(const argument_list *list, int index) {
    uintptr_t pointer = 0;
    if (list->types[index].kind == KIND_POINTER || list->types[index].kind == KIND_TENSOR)
        memcpy(&pointer, list->addresses[index], sizeof pointer);
    return pointer;
}

static bool fits(kernel_parameter given, kernel_parameter wanted) {
    if (given.kind != wanted.kind)
        return false;
    if (given.kind == KIND_POINTER)
        return given.type == wanted.type || wanted.type == TYPE_ANY;
    return given.type == wanted.type && given.amount == wanted.amount;
}

static brim_status wrong_count(const argument_list *list, const kernel_function *function) {
    int wanted = function->parameter_count;
    if (list->count > wanted)
        return fail(BRIM_ERROR_ARGUMENT, "%s takes %d arguments, not %d: argument %d is extra",
                    list->title, wanted, list->count, wanted + 1);
    return fail(BRIM_ERROR_ARGUMENT, "%s takes %d arguments, not %d: %s, %s, is missing",
                list->title, wanted, list->count,
                declaration_label(list->declared, list->count, wanted).characters,
                parameter_phrase(function->parameters[list->count]).characters);
}

brim_status arguments_match(const argument_list *list, const kernel_function *function) {
    if (list->count != function->parameter_count)
        return wrong_count(list, function);
    for (int i = 0; i < list->count; i++) {
        kernel_parameter wanted = function->parameters[i];
        if (!fits(list->types[i], wanted))
            return blame(list, i,
                         fail(BRIM_ERROR_ARGUMENT, "the kernel takes %s, but was given %s",
                              parameter_phrase(wanted).characters,
                              parameter_phrase(list->types[i]).characters));
        uintptr_t pointer = pointer_in(list, i);
        unsigned alignment =
            wanted.kind == KIND_TENSOR ? (unsigned)type_alignment(wanted.type) : wanted.amount;
        if (pointer & (alignment - 1))
            return blame(list, i,
                         fail(BRIM_ERROR_ARGUMENT,
                              "%p is not aligned to %u bytes, as its type needs", (void *)pointer,
                              alignment));
    }
    return BRIM_OK;
}

/* A write to a buffer that is held for reading would leave its other copies stale, and no one told.
 */
brim_status arguments_check_access(const argument_list *list, const kernel_function *function,
                                   bool *must_wait) {
    *must_wait = false;
    for (int i = 0; i < list->count; i++) {
        uintptr_t pointer = pointer_in(list, i);
        if (!pointer)
            continue;
        argument_origin origin = (argument_origin)list->args[i].value.reference.bytes;
        buffer_loan loan =
            origin == ORIGIN_RAW ? buffer_loan_at((void *)pointer) : (buffer_loan){0};
        *must_wait |= loan.is_on_host;
        if ((origin == ORIGIN_READ_BUFFER || loan.is_read_only) &&
            !function->parameters[i].is_const)
            return blame(
                list, i,
                fail(BRIM_ERROR_ARGUMENT,
                     "its buffer is held only for reading, but the kernel takes %s and so may "
                     "write it; make the elements const, or ask for BRIM_READ_WRITE",
                     parameter_phrase(function->parameters[i]).characters));
    }
    return BRIM_OK;
}

brim_status arguments_check_pointers(const argument_list *list, brim_device *device,
                                     device_ranges *known) {
    for (int i = 0; i < list->count; i++) {
        uintptr_t pointer = pointer_in(list, i);
        if (!pointer || device_ranges_contain(known, pointer))
            continue;
        bool accessible;
        TRY(pointer_is_accessible(device, known, pointer, &accessible));
        /* A pointer just past the end of an array is valid too. */
        if (!accessible && list->types[i].kind == KIND_POINTER)
            TRY(pointer_is_accessible(device, known, pointer - 1, &accessible));
        if (!accessible)
            return blame(list, i,
                         fail(BRIM_ERROR_ARGUMENT,
                              "%p is not memory that %s can reach; take it from the device's pool "
                              "or its pinned pool",
                              (void *)pointer, device->name));
    }
    return BRIM_OK;
}
