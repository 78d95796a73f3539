#include "bench/program/tensors.h"

#include "bench/cycle.h"
#include "elements.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

/* The length is prime, so that a wrong stride or offset reads other values. */
enum { CYCLE_LENGTH = 65521 };

double tensors_bytes(const tensor_list *self) {
    double bytes = 0;
    for (int i = 0; i < self->count; i++)
        bytes += (double)layout_bytes(&self->tensors[i].tensor.layout);
    return bytes;
}

bool tensors_create(const tensor_list *model, brim_device *home, tensor_list *out) {
    *out = (tensor_list){.tensors = allocate(model->count, sizeof *out->tensors), .home = home};
    if (!out->tensors)
        return false;
    for (; out->count < model->count; out->count++) {
        brim_named_tensor *made = &out->tensors[out->count];
        made->name = model->tensors[out->count].name;
        made->tensor.layout = model->tensors[out->count].tensor.layout;
        if (brim_alloc(brim_device_pool(home), layout_bytes(&made->tensor.layout), NULL,
                       &made->tensor.data.pointer) != BRIM_OK)
            return complain("cannot allocate %s: %s", made->name, brim_last_error());
    }
    return true;
}

bool tensors_release(tensor_list *self) {
    bool ok = true;
    for (int i = 0; ok && self->home && i < self->count; i++)
        ok = succeeded(
            brim_free(brim_device_pool(self->home), self->tensors[i].tensor.data.pointer, NULL));
    free(self->tensors);
    *self = (tensor_list){0};
    return ok;
}

static void draw_cycle(const char *name, brim_type type, value_range range, size_t length,
                       void *cycle) {
    unsigned short state[3] = {1, 2, 3};
    for (const char *at = name; *at; at++) {
        state[0] ^= (unsigned char)*at;
        nrand48(state);
    }
    double width = range.high - range.low;
    for (size_t i = 0; i < length; i++) {
        double real = range.low + width * erand48(state), imag = width * (erand48(state) - 0.5);
        element_store(type, cycle, (int64_t)i, (brim_scalar){real, imag});
    }
}

bool tensors_draw(const tensor_list *self, const value_range *ranges) {
    void *cycle = allocate(CYCLE_LENGTH, sizeof(brim_scalar));
    bool ok = cycle != NULL;
    for (int i = 0; ok && i < self->count; i++) {
        const brim_tensor *tensor = &self->tensors[i].tensor;
        size_t size = brim_type_size(tensor->layout.type), bytes = layout_bytes(&tensor->layout);
        size_t length = bytes / size < CYCLE_LENGTH ? bytes / size : CYCLE_LENGTH;
        draw_cycle(self->tensors[i].name, tensor->layout.type, ranges[i], length, cycle);
        ok = cycle_repeat(self->home, tensor->data.pointer, bytes, cycle, length * size);
    }
    free(cycle);
    return ok;
}

bool tensors_fill_with_nan(const tensor_list *self) {
    static const unsigned char nan_in_every_type[] = {0xff, 0xff};
    bool ok = true;
    for (int i = 0; ok && i < self->count; i++) {
        const brim_tensor *tensor = &self->tensors[i].tensor;
        ok = cycle_repeat(self->home, tensor->data.pointer, layout_bytes(&tensor->layout),
                          nan_in_every_type, sizeof nan_in_every_type);
    }
    return ok;
}

/* Nothing here knows how many roundings lead to an element, or how much cancels. So half of the
 * type's digits must agree, at the scale of the largest element. */
static bool compare(const void *found, const brim_named_tensor *expected, const char *name) {
    brim_type type = expected->tensor.layout.type;
    int64_t count = (int64_t)(layout_bytes(&expected->tensor.layout) / brim_type_size(type));
    double largest = 0;
    for (int64_t i = 0; i < count; i++) {
        brim_scalar value = element_load(type, expected->tensor.data.pointer, i);
        if (!isfinite(value.real) || !isfinite(value.imag))
            return complain("%s cannot be checked: with random inputs, %s is not finite. The "
                            "column \"ranges\" can bound them, as in x=0.5:1.5",
                            name, expected->name);
        largest = fmax(largest, fabs(value.real) + fabs(value.imag));
    }
    double tolerance = largest * exp2(-significand_bits(type) / 2.0);
    for (int64_t i = 0; i < count; i++) {
        brim_scalar a = element_load(type, found, i);
        brim_scalar b = element_load(type, expected->tensor.data.pointer, i);
        if (!(fabs(a.real - b.real) + fabs(a.imag - b.imag) <= tolerance))
            return complain("%s is wrong: element %" PRId64
                            " of %s is %.17g%+.17gi, not %.17g%+.17gi",
                            name, i, expected->name, a.real, a.imag, b.real, b.imag);
    }
    return true;
}

bool tensors_check(const tensor_list *self, const tensor_list *expected, const char *name) {
    bool ok = true;
    for (int i = 0; ok && i < self->count; i++) {
        const brim_tensor *tensor = &self->tensors[i].tensor;
        size_t bytes = layout_bytes(&tensor->layout);
        void *found = allocate(bytes, 1);
        ok = found && copy_and_wait(self->home, found, tensor->data.pointer, bytes) &&
             compare(found, &expected->tensors[i], name);
        free(found);
    }
    return ok;
}
