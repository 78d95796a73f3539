/* Each thread's own device of a kind, and the others that its scopes may take in its place. */
#include "base/error.h"
#include "runtime/context.h"
#include "runtime/scopes/scope.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Threads take the GPUs of each kind in turn. Only numbers are kept, to suit any context. */
static atomic_uint next_turn[PLATFORM_COUNT];
static _Thread_local struct {
    int ordinals[PLATFORM_COUNT]; /* plus 1; negated for a turn that is not yet a device; else 0 */
    char chosen[16];              /* the name given to brim_thread_set_device(), or empty */
} affinity;

brim_status choice_read(device_set *devices, const char *name, device_choice *among) {
    if (!name && affinity.chosen[0])
        name = affinity.chosen;
    among->count = 1;
    TRY(device_set_get(devices, name, &among->first));
    name = name ? name : getenv("BRIM_DEVICE");
    among->is_auto = !name || !*name || strcmp(name, "auto") == 0;
    if (!device_is_gpu(among->first) || (name && strchr(name, ':')))
        return BRIM_OK;
    return device_set_count(devices, among->first->platform->kind, &among->count);
}

static int *own_ordinal(const brim_device *of_the_kind) {
    int kind = 0;
    while (platform_get(kind) != of_the_kind->platform)
        kind++;
    int *own = &affinity.ordinals[kind];
    if (*own == 0)
        *own = -(int)(next_turn[kind]++ % (1u << 30)) - 1;
    return own;
}

brim_status choice_candidate(const device_choice *among, int distance, brim_device **device) {
    *device = among->first;
    if (among->count == 1)
        return BRIM_OK;
    int ordinal = (abs(*own_ordinal(among->first)) - 1 + distance) % among->count;
    if (among->is_auto)
        return device_set_auto(among->first->set, ordinal, device);
    char name[32];
    snprintf(name, sizeof name, "%s:%d", among->first->platform->kind, ordinal);
    return device_set_get(among->first->set, name, device);
}

bool choice_is_settled(const device_choice *among, const brim_device *own) {
    return among->count == 1 || (*own_ordinal(own) > 0 && !own->fatal_error);
}

void choice_settle_on(const device_choice *among, const brim_device *device) {
    if (among->count > 1)
        *own_ordinal(device) = device->ordinal + 1;
}

brim_status brim_thread_get_device(brim_context *context, const char *kind, brim_device **device) {
    if (!device)
        return fail(BRIM_ERROR_ARGUMENT, "the place for the device is null");
    device_set *devices;
    device_choice among;
    brim_device *found;
    TRY(context_devices(context, &devices));
    TRY(choice_read(devices, kind, &among));
    int distance = 0;
    do
        TRY(choice_candidate(&among, distance, &found));
    while (found->fatal_error && ++distance < among.count);
    choice_settle_on(&among, found);
    *device = found;
    return BRIM_OK;
}

void brim_thread_set_device(brim_device *device) {
    snprintf(affinity.chosen, sizeof affinity.chosen, "%s", device ? device->name : "");
    for (int kind = 0; kind < PLATFORM_COUNT; kind++) {
        if (!device)
            affinity.ordinals[kind] = 0;
        else if (device->platform == platform_get(kind))
            affinity.ordinals[kind] = device->ordinal + 1;
    }
}
