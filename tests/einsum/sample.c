#include "einsum/sample.h"

static void lay_out(test_random *random, sample *self, int operand, int rank) {
    sample_tensor *tensor = &self->tensors[operand];
    int fastest = (int)test_random_between(random, 0, SAMPLE_MAX_RANK);
    tensor->span = 1;
    for (int i = 0; i < rank; i++) {
        int mode = (fastest + i) % rank, number = tensor->label_numbers[mode];
        tensor->labels[mode] = (number - 3) * INT64_C(1000000000039);
        tensor->extents[mode] = self->extents[number];
        tensor->strides[mode] = tensor->span;
        if (test_random_chance(random, 0.2)) {
            tensor->origin += (tensor->extents[mode] - 1) * tensor->span;
            tensor->strides[mode] = -tensor->span;
        }
        tensor->span *= tensor->extents[mode] + test_random_chance(random, 0.2);
    }
    self->operands[operand] =
        (brim_operand){{BRIM_F64, rank, tensor->extents, tensor->strides}, tensor->labels, false};
}

void sample_draw(test_random *random, int input_count, int label_count, int largest_extent,
                 sample *out) {
    *out = (sample){.input_count = input_count};
    for (int input = 0; input < input_count; input++) {
        int rank = (int)test_random_between(random, test_random_chance(random, 0.7) ? 2 : 0,
                                            SAMPLE_MAX_RANK);
        for (int mode = 0; mode < rank; mode++) {
            int number = (int)test_random_between(random, 0, label_count - 1);
            if (number >= out->label_count) {
                number = out->label_count++;
                int least = test_random_chance(random, 0.8) ? 2 : 1;
                out->extents[number] = test_random_between(random, least, largest_extent);
            }
            out->tensors[input].label_numbers[mode] = number;
        }
        lay_out(random, out, input, rank);
    }
    int rank = 0;
    for (int number = 0; number < out->label_count && rank < SAMPLE_MAX_RANK; number++)
        if (test_random_chance(random, 0.3))
            out->tensors[input_count].label_numbers[rank++] = number;
    lay_out(random, out, input_count, rank);
}

void sample_draw_order(test_random *random, int input_count, int *order) {
    int live[SAMPLE_MAX_INPUTS] = {0}, count = input_count;
    for (int input = 0; input < input_count; input++)
        live[input] = input;
    for (int step = 0; step < input_count - 1; step++) {
        for (int side = 0; side < 2; side++) {
            int64_t at = test_random_between(random, 0, --count);
            *order++ = live[at];
            live[at] = live[count];
        }
        live[count++] = input_count + step;
    }
}
