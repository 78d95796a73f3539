#include "kernel/launch/buffer_arguments.h"

#include "base/error.h"
#include "base/memory.h"
#include "buffer/constant.h"
#include "kernel/launch/arguments.h"
#include "kernel/source/signature.h"

/* Kinds that only arguments have. A buffer's is KIND_BUFFER plus its access. */
enum { KIND_CONSTANT = 15, KIND_BUFFER = 16 };

brim_arg brim_arg_buffer(brim_arg_type element, brim_buffer buffer, brim_access access) {
    int known = access >= BRIM_READ && access <= BRIM_READ_WRITE ? (int)access : 0;
    return (brim_arg){
        KIND_BUFFER + known, element, {{(uintptr_t)buffer.record, buffer.generation}}};
}

brim_arg brim_arg_tensor_access(const brim_tensor *tensor, brim_access access) {
    brim_arg arg = brim_arg_tensor(tensor);
    arg.type = (int32_t)access;
    return arg;
}

brim_arg argument_constant(brim_arg_type element, const void *values, size_t bytes) {
    return (brim_arg){KIND_CONSTANT, element, .value.reference = {values, bytes}};
}

static bool has_buffer(const brim_arg *arg) {
    if (arg->kind == KIND_TENSOR)
        return ((const brim_tensor *)arg->value.reference.address)->data.buffer.record != NULL;
    return arg->kind >= KIND_CONSTANT && arg->kind <= KIND_BUFFER + BRIM_READ_WRITE;
}

bool arguments_have_buffers(const brim_arg *args, int count) {
    for (int i = 0; args && i < count && count <= KERNEL_MAX_PARAMETERS; i++)
        if (has_buffer(&args[i]))
            return true;
    return false;
}

typedef struct resolution {
    const buffer_launch *call;
    brim_arg *args;
    brim_tensor *tensors;
    brim_buffer_use *uses; /* one for each argument that has a buffer, in order */
    int use_count;
} resolution;

static brim_status read_use(const brim_arg *arg, brim_device *device, brim_buffer_use *use) {
    if (arg->kind == KIND_TENSOR) {
        const brim_tensor *tensor = arg->value.reference.address;
        brim_access access = arg->type ? (brim_access)arg->type : BRIM_READ_WRITE;
        return buffer_use_for_layout(&tensor->layout, tensor->data, access, use);
    }
    if (arg->kind == KIND_CONSTANT) {
        use->access = BRIM_READ;
        return constant_get(device, arg->value.reference.address, arg->value.reference.bytes,
                            &use->buffer);
    }
    device_set *devices;
    use->buffer = (brim_buffer){(void *)(uintptr_t)arg->value.bits[0], arg->value.bits[1]};
    use->access = (brim_access)(arg->kind - KIND_BUFFER);
    if (arg->kind == KIND_BUFFER)
        return fail(BRIM_ERROR_ARGUMENT, "its access is not a brim_access");
    return buffer_devices(use->buffer, &devices);
}

static brim_status launch_held(void *data) {
    const resolution *self = data;
    const buffer_launch *call = self->call;
    const brim_buffer_use *use = self->uses;
    for (int i = 0; i < call->count; i++) {
        const brim_arg *arg = &call->args[i];
        self->args[i] = *arg;
        if (!has_buffer(arg))
            continue;
        bool is_read_only = use->access == BRIM_READ && !call->runs_nothing;
        char *start = use++->pointer;
        if (arg->kind == KIND_TENSOR) {
            const brim_tensor *tensor = arg->value.reference.address;
            self->tensors[i] =
                (brim_tensor){tensor->layout, {.pointer = start + tensor->data.offset}};
            self->args[i] = brim_arg_tensor(&self->tensors[i]);
        } else {
            self->args[i] = brim_arg_pointer((brim_arg_type)arg->type, start);
        }
        self->args[i].value.reference.bytes =
            is_read_only ? ORIGIN_READ_BUFFER : ORIGIN_WRITTEN_BUFFER;
    }
    return call->launch(call->data, self->args, call->count);
}

static brim_status resolve(resolution *self) {
    const buffer_launch *call = self->call;
    for (int i = 0; i < call->count; i++) {
        if (!has_buffer(&call->args[i]))
            continue;
        brim_buffer_use *use = &self->uses[self->use_count];
        brim_status status = read_use(&call->args[i], call->stream->device, use);
        if (status != BRIM_OK)
            return fail_within(status, "%s, %s", call->title,
                               declaration_label(call->declared, i, call->count).characters);
        self->use_count++;
        if (call->runs_nothing)
            use->access = BRIM_READ;
    }
    return buffers_operate(self->uses, self->use_count, call->stream, launch_held, self);
}

brim_status arguments_with_buffers(const buffer_launch *call) {
    resolution self = {.call = call,
                       .args = host_calloc(call->count, sizeof *self.args),
                       .tensors = host_calloc(call->count, sizeof *self.tensors),
                       .uses = host_calloc(call->count, sizeof *self.uses)};
    brim_status status = BRIM_ERROR_OUT_OF_MEMORY;
    if (self.args && self.tensors && self.uses)
        status = resolve(&self);
    for (int i = 0, used = 0; used < self.use_count; i++) {
        if (call->args[i].kind == KIND_CONSTANT)
            CLEAN_UP(status, constant_put(call->stream->device, self.uses[used].buffer));
        used += has_buffer(&call->args[i]);
    }
    free(self.args);
    free(self.tensors);
    free(self.uses);
    return status;
}
