#include "ops/average.h"

#include "base/error.h"
#include "base/memory.h"
#include "buffer/buffer.h"
#include "einsum/lower.h"
#include "program/plan.h"
#include "tensor/layout.h"
#include "tensor/type.h"

#include <inttypes.h>

typedef struct averaging {
    device_set *devices;
    int count, total; /* the total includes any output */
    const brim_tensor *tensors, *output;
    brim_tensor sum;
    int64_t *labels;
    brim_plan **plans; /* for each tensor, the one that adds it and the one that writes it */
    brim_device *last_home;
} averaging;

static const brim_tensor *tensor_at(const averaging *job, int index) {
    return index < job->count ? &job->tensors[index] : job->output;
}

static brim_status check_extents(const brim_layout *layout, const brim_layout *first) {
    TRY(layout_check(layout, "it"));
    if (layout->rank != first->rank)
        return fail(BRIM_ERROR_SHAPE, "its rank is %d, but that of tensor 0 is %d", layout->rank,
                    first->rank);
    for (int i = 0; i < layout->rank; i++)
        if (layout->extents[i] != first->extents[i])
            return fail(BRIM_ERROR_SHAPE,
                        "its mode %d has extent %" PRId64 ", but that of tensor 0 has %" PRId64, i,
                        layout->extents[i], first->extents[i]);
    return BRIM_OK;
}

/* A buffer that lives nowhere is served where the sum is. */
static brim_status find_home(averaging *job, const brim_tensor *tensor) {
    if (!tensor->data.buffer.record) {
        if (!tensor->data.pointer)
            return fail(BRIM_ERROR_ARGUMENT, "its pointer is null");
        if (tensor->data.offset)
            return offset_without_buffer("it", tensor->data.offset);
        if ((uintptr_t)tensor->data.pointer % type_alignment(tensor->layout.type))
            return fail(BRIM_ERROR_ARGUMENT, "its pointer is not aligned as its type needs");
        return device_set_locate(job->devices, tensor->data.pointer, &job->last_home);
    }
    device_set *owner;
    brim_buffer_state state = {.size = sizeof state};
    TRY(buffer_use_for_layout(&tensor->layout, tensor->data, BRIM_READ, &(brim_buffer_use){0}));
    TRY(buffer_devices(tensor->data.buffer, &owner));
    if (owner != job->devices)
        return fail(BRIM_ERROR_ARGUMENT, "its buffer belongs to another context");
    if (tensor->data.offset % type_alignment(tensor->layout.type))
        return fail(BRIM_ERROR_ARGUMENT, "its offset is not aligned as its type needs");
    TRY(buffer_check_writable(tensor->data.buffer));
    TRY(brim_buffer_query(tensor->data.buffer, &state));
    if (state.device)
        job->last_home = state.device;
    return BRIM_OK;
}

static brim_status plan_copy(const averaging *job, const brim_tensor *from, const brim_tensor *to,
                             brim_plan **plan) {
    brim_operand a = {.layout = from->layout, .labels = job->labels};
    brim_operand d = {.layout = to->layout, .labels = job->labels};
    return plan_operands(job->devices,
                         &(labelled_operands){.input_count = 1, .inputs = &a, .output = &d},
                         &(brim_plan_options){.device = job->last_home}, plan);
}

static brim_status plan_tensor(averaging *job, int index) {
    const brim_tensor *tensor = tensor_at(job, index);
    TRY(find_home(job, tensor));
    if (index < job->count)
        TRY(plan_copy(job, tensor, &job->sum, &job->plans[index]));
    return plan_copy(job, &job->sum, tensor, &job->plans[job->total + index]);
}

static brim_status blame(const averaging *job, int index, brim_status status) {
    if (index < job->count)
        return fail_within(status, "tensor %d of the average", index);
    return fail_within(status, "the output of the average");
}

static brim_status plan_and_run(averaging *job) {
    for (int i = 0; i < job->sum.layout.rank; i++)
        job->labels[i] = i;
    for (int i = 0; i < job->total; i++) {
        brim_status status = plan_tensor(job, i);
        if (status != BRIM_OK)
            return blame(job, i, status);
    }
    for (int i = 0; i < job->count; i++)
        TRY(brim_plan_run(job->plans[i], &job->tensors[i].data, job->sum.data,
                          &(brim_run_options){.size = sizeof(brim_run_options),
                                              .stream = &job->plans[i]->device->default_stream,
                                              .beta = &(brim_scalar){i > 0, 0}}));
    brim_run_options mean = {.size = sizeof mean, .alpha = &(brim_scalar){1.0 / job->count, 0}};
    for (int i = job->total - 1; i >= 0; i--) {
        brim_plan *plan = job->plans[job->total + i];
        mean.stream = &plan->device->default_stream;
        TRY(brim_plan_run(plan, &job->sum.data, tensor_at(job, i)->data, &mean));
    }
    for (int i = 0; i < job->total; i++)
        if (tensor_at(job, i)->data.pointer)
            TRY(brim_stream_synchronize(&job->plans[job->total + i]->device->default_stream));
    return BRIM_OK;
}

/* Sets the sum's layout, and gives its size. */
static brim_status shape_sum(averaging *job, size_t *bytes) {
    job->sum.layout = job->tensors[0].layout;
    job->sum.layout.type = BRIM_F64;
    job->sum.layout.strides = NULL;
    for (int i = 0; i < job->total; i++) {
        const brim_layout *layout = &tensor_at(job, i)->layout;
        brim_status status = check_extents(layout, &job->tensors[0].layout);
        if (status != BRIM_OK)
            return blame(job, i, status);
        if (type_is_complex(layout->type))
            job->sum.layout.type = BRIM_C128;
    }
    TRY(layout_check(&job->sum.layout, "the sum"));
    *bytes = (size_t)type_size(job->sum.layout.type);
    for (int i = 0; i < job->sum.layout.rank; i++)
        *bytes *= (size_t)job->sum.layout.extents[i];
    return BRIM_OK;
}

brim_status average(device_set *devices, int count, const brim_tensor *tensors,
                    const brim_tensor *output) {
    if (count < 1 || count == INT32_MAX || !tensors)
        return fail(BRIM_ERROR_ARGUMENT, "an average needs tensors, but their count is %d%s", count,
                    tensors ? "" : " and their array is null");
    averaging job = {.devices = devices,
                     .count = count,
                     .total = count + (output != NULL),
                     .tensors = tensors,
                     .output = output,
                     .last_home = device_set_cpu(devices)};
    size_t bytes, plan_count = 2 * (size_t)job.total;
    TRY(shape_sum(&job, &bytes));
    if (bytes == 0)
        return BRIM_OK;
    TRY(buffer_create(devices, NULL, bytes, &job.sum.data.buffer));
    job.labels = host_calloc(job.sum.layout.rank, sizeof *job.labels);
    job.plans = host_calloc(plan_count, sizeof(brim_plan *));
    brim_status status = job.labels && job.plans ? plan_and_run(&job) : BRIM_ERROR_OUT_OF_MEMORY;
    CLEAN_UP(status, brim_buffer_destroy(job.sum.data.buffer));
    for (size_t i = 0; job.plans && i < plan_count; i++)
        brim_plan_destroy(job.plans[i]);
    free(job.plans);
    free(job.labels);
    return status;
}
