/* The memory of kept values. Each is a buffer that eviction may discard, and that the next run then
 * fills again. A plain copy of a constant is shared by every variant, of any program, that has the
 * same elements as a constant and wants the same strides. Any other value is shared
 * likewise among the plans of one text. */
#ifndef BRIM_PROGRAM_KEPT_H
#define BRIM_PROGRAM_KEPT_H

#include "device/device.h"
#include "program/program.h"

/* Starts as zeros. */
typedef struct kept_values {
    int count;
    struct kept_value {
        int number; /* in the program */
        brim_buffer buffer;
        struct kept_storage *storage;
        uint64_t promised_at; /* since when its constants have not changed */
    } * values;
    size_t new_bytes; /* of those that no other variant had */
} kept_values;

/* Gives, for each input, the strides of the device's copy of it, or NULL. The caller frees
 * *strides, which is one block. */
brim_status kept_find_strides(const brim_device *device, const program *source,
                              const brim_data *inputs, int64_t ***strides);

/* The buffers take no memory until a run holds them. Release them after a failure too. */
brim_status kept_values_get(brim_device *device, const program *whole, const brim_data *inputs,
                            kept_values *out);
brim_status kept_values_release(kept_values *self);

/* A clock that advances at each call. */
uint64_t kept_now(void);

/* A shared copy that is older than the program does not count: the array may have been filled anew
 * between an older program's last run and this one's creation. */
bool kept_value_is_filled(const struct kept_value *self);
void kept_value_mark_filled(const struct kept_value *self, uint64_t started_at);

/* As buffer_anchor(). */
brim_status kept_value_anchor(const struct kept_value *self, void **pointer);

#endif
