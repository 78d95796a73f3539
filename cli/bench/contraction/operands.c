/* Each input repeats a random cycle of prime length, so gigabytes are filled by a few copies on the
 * device, and the host knows any element without fetching it. */
#include "bench/contraction/operands.h"

#include "bench/cycle.h"
#include "elements.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

const int64_t CYCLE_LENGTHS[CASE_MAX_INPUTS] = {65521, 65519, 65497, 65479, 65449, 65447,
                                                65437, 65423, 65419, 65413, 65407, 65393,
                                                65381, 65371, 65357, 65353};

enum { LARGEST_ELEMENT = 16 };

static bool allocate_repeating(bench_operands *self, int operand, const void *cycle, int64_t length,
                               brim_data *out) {
    size_t size = brim_type_size(self->description->type);
    size_t bytes = (size_t)case_elements(self->description, operand) * size;
    return succeeded(brim_alloc(brim_device_pool(self->device), bytes, NULL, &out->pointer)) &&
           cycle_repeat(self->device, out->pointer, bytes, cycle, length * size);
}

/* A network's sums multiply, and would overflow f16. Smaller inputs keep its result near 1. */
static double input_bound(const bench_case *description) {
    if (!case_is_network(description))
        return 1;
    double bound = sqrt(3); /* for a variance of 1 */
    for (int label = 1; label < LETTER_CODES; label++)
        if (description->extents[label] && !strchr(description->labels[CASE_OUTPUT], label))
            bound *= pow((double)description->extents[label], -0.5 / description->input_count);
    return bound;
}

bool operands_create(const bench_case *description, brim_device *device, bench_operands *out) {
    *out = (bench_operands){.description = description, .device = device};
    unsigned short state[3] = {1, 2, 3};
    void *cycle = allocate(CYCLE_LENGTHS[0], LARGEST_ELEMENT);
    bool ok = cycle != NULL;
    double bound = input_bound(description);
    for (int input = 0; ok && (input < 2 || input < description->input_count); input++) {
        brim_scalar *values = out->cycles[input] = allocate(CYCLE_LENGTHS[input], sizeof *values);
        ok = values != NULL;
        if (ok && input == description->input_count) {
            values[0].real = 1; /* the one element of the input that is not there */
            break;
        }
        for (int64_t i = 0; ok && i < CYCLE_LENGTHS[input]; i++) {
            brim_scalar drawn = {bound * (2 * erand48(state) - 1),
                                 bound * (2 * erand48(state) - 1)};
            element_store(description->type, cycle, i, drawn);
            values[i] = element_load(description->type, cycle, i);
        }
        ok = ok && allocate_repeating(out, operand_of_input(input), cycle, CYCLE_LENGTHS[input],
                                      &out->inputs[input]);
    }
    if (ok) {
        memset(cycle, 0xff, CYCLE_LENGTHS[0] * LARGEST_ELEMENT); /* NaN in every type */
        ok = allocate_repeating(out, CASE_OUTPUT, cycle, CYCLE_LENGTHS[0], &out->output);
    }
    free(cycle);
    return ok;
}

bool operands_release(bench_operands *self) {
    brim_pool *pool = brim_device_pool(self->device);
    bool ok = succeeded(brim_free(pool, self->output.pointer, NULL));
    for (int input = 0; input < CASE_MAX_INPUTS; input++) {
        ok = ok && succeeded(brim_free(pool, self->inputs[input].pointer, NULL));
        free(self->cycles[input]);
    }
    return ok;
}
