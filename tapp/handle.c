/* Handles, executors and statuses. Brim's process-wide context does the work, so they hold little.
 */
#include "error.h"

#include <stdlib.h>

enum { KEY_DEVICE_POINTERS = 0 };

typedef struct handle_state {
    bool device_pointers;
} handle_state;

typedef struct executor_state {
    void *cuda_stream; /* first: clients read it, and may pass a stream's address in its place */
    brim_stream *owner;
} executor_state;

static TAPP_error create(intptr_t *object, size_t size, const char *name) {
    if (!object)
        return refuse(ERROR_ARGUMENT, "the place for the new %s is null", name);
    *object = (intptr_t)calloc(1, size);
    return *object ? SUCCESS : refuse(ERROR_OUT_OF_MEMORY, "on the host, for a new %s", name);
}

TAPP_error TAPP_create_handle(TAPP_handle *handle) {
    TAPP_error error = create(handle, sizeof(handle_state), "handle");
    if (error == SUCCESS)
        ((handle_state *)*handle)->device_pointers = true;
    return error;
}

TAPP_error TAPP_destroy_handle(TAPP_handle handle) {
    free((void *)handle);
    return SUCCESS;
}

TAPP_error TAPP_create_executor(TAPP_executor *executor) {
    TAPP_error error = create(executor, sizeof(executor_state), "executor");
    if (error != SUCCESS)
        return error;
    executor_state *self = (executor_state *)*executor;
    brim_device *gpu;
    brim_status status = brim_device_get_current(NULL, &gpu);
    if (status == BRIM_OK && gpu)
        status = brim_stream_create_blocking(gpu, &self->owner);
    self->cuda_stream = brim_stream_handle(self->owner);
    if (status != BRIM_OK) {
        free(self);
        *executor = 0;
    }
    return error_from_status(status);
}

TAPP_error TAPP_destroy_executor(TAPP_executor executor) {
    executor_state *self = (executor_state *)executor;
    brim_status status = brim_stream_destroy(self ? self->owner : NULL);
    free(self);
    return error_from_status(status);
}

TAPP_error TAPP_destroy_status(TAPP_status status) {
    (void)status;
    return SUCCESS;
}

static TAPP_error copy_attribute(TAPP_attr attr, TAPP_key key, const bool *from, bool *to) {
    if (!attr)
        return refuse(ERROR_ARGUMENT, "the handle was never created");
    if (key != KEY_DEVICE_POINTERS)
        return refuse(ERROR_ARGUMENT, "there is no attribute %d, only 0", key);
    if (!from && !to)
        return refuse(ERROR_ARGUMENT, "the pointer to the attribute's value is null");
    if (from)
        ((handle_state *)attr)->device_pointers = *from;
    else
        *to = ((handle_state *)attr)->device_pointers;
    return SUCCESS;
}

TAPP_error TAPP_attr_set(TAPP_attr attr, TAPP_key key, void *value) {
    return copy_attribute(attr, key, value, NULL);
}

TAPP_error TAPP_attr_get(TAPP_attr attr, TAPP_key key, void **value) {
    return copy_attribute(attr, key, NULL, (bool *)value);
}

TAPP_error TAPP_attr_clear(TAPP_attr attr, TAPP_key key) {
    return copy_attribute(attr, key, &(bool){false}, NULL);
}
