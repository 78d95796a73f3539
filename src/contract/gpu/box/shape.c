/* One operand's box: its contiguous runs, the copies that move them, and the threads that do so. */
#include "base/integer.h"
#include "contract/gpu/box/box.h"

box_partition box_partition_digits(const int *extents, int count, int threads) {
    box_partition partition = {.piece = 1, .threads = 1, .iterations = 1};
    while (partition.whole_digits < count &&
           partition.threads * extents[partition.whole_digits] <= threads)
        partition.threads *= extents[partition.whole_digits++];
    if (partition.whole_digits == count)
        return partition;
    partition.iterations =
        box_divide_up(extents[partition.whole_digits], threads / partition.threads);
    partition.piece = box_divide_up(extents[partition.whole_digits], partition.iterations);
    partition.threads *= partition.piece;
    for (int i = partition.whole_digits + 1; i < count; i++)
        partition.iterations *= extents[i];
    return partition;
}

/* Finds the contiguous run, and returns how many modes it spans. */
static int find_run(const box_problem *self, const box_choice *choice, int operand,
                    box_shape *shape) {
    const problem *p = &self->problem;
    int64_t run = 1, starts = 0, size = type_size(p->type[operand]);
    int spanned = 0;
    for (int i = 0; i < self->rank[operand]; i++) {
        int mode = self->order[operand][i];
        int64_t stride = abs_i64(p->modes[mode].stride[operand]);
        if (spanned == i && stride == run) {
            run *= choice->tile[mode];
            spanned++;
            starts |= choice->tile[mode] < p->modes[mode].extent ? run : 0;
        } else {
            starts |= stride;
        }
    }
    /* The best alignment that is recorded stands for any better one. */
    starts = starts * size | 128 | p->alignment[operand] % PROBLEM_MAX_ALIGNMENT;
    shape->run_bytes = run * size;
    shape->run_alignment = (int)lowest_bit(starts);
    return spanned;
}

/* Chooses the widest aligned copy that never straddles the edge of a box or of the tensor. */
static void choose_vector(const box_problem *self, const box_choice *choice, int input, int spanned,
                          box_shape *shape) {
    const problem *p = &self->problem;
    int size = type_size(self->stored);
    shape->vector_modes = self->rank[input] > 0;
    shape->vector = p->type[input] == self->stored && box_is_aligned(p, input, 1);
    if (!shape->vector)
        return;
    for (int vector = (int)min_i64(16, shape->run_alignment) / size; vector > 1; vector /= 2) {
        for (int i = 0; i < spanned; i++) {
            const problem_mode *mode = &p->modes[self->order[input][i]];
            int64_t stride = mode->stride[input];
            if (stride < 0)
                break;
            int tile = choice->tile[self->order[input][i]];
            if ((tile * stride | mode->extent * stride) & (vector - 1))
                continue;
            shape->vector = vector;
            shape->vector_modes = i + 1;
            return;
        }
    }
}

int box_shared_element_size(const box_problem *self, const box_choice *choice, int operand) {
    return type_size(operand == OPERAND_D && !choice->packed ? self->problem.compute
                                                             : self->stored);
}

/* Makes the thread map shifted, if that saves at least a third of the copies. */
static void try_shifting(const box_problem *self, int operand, int spanned, box_shape *shape) {
    int size = type_size(self->stored);
    int chunks = (int)ceil_div(shape->run_bytes + 16 - min_i64(16, shape->run_alignment), 16);
    if (!shape->vector || INT64_C(3) * chunks * shape->vector * size > 2 * shape->run_bytes)
        return;
    for (int i = 0; i < spanned; i++)
        if (self->problem.modes[self->order[operand][i]].stride[operand] < 0)
            return;
    shape->vector = 16 / size;
    shape->vector_modes = spanned;
    shape->chunks = chunks;
}

/* The elements to reserve before the padding is known: up to 48 bytes for each long row, and an
 * eighth more for short rows. */
static int size_with_padding(int elements, int row_elements, int size) {
    int row_bytes = row_elements * size;
    int padding = row_elements == elements ? 0
                  : row_bytes < 64
                      ? elements / 8
                      : elements / row_elements * (int)min_i64(row_bytes / 3, 48) / size;
    return (elements + padding + 128 / size) & ~(16 / size - 1);
}

void box_shape_init(const box_problem *self, const box_choice *choice, int operand,
                    box_shape *shape) {
    const problem *p = &self->problem;
    int spanned = find_run(self, choice, operand, shape);
    shape->vector = 1;
    shape->chunks = 0;
    shape->vector_modes = self->rank[operand] > 0;
    if (operand != OPERAND_D)
        choose_vector(self, choice, operand, spanned, shape);
    if (operand == OPERAND_D
            ? choice->packed && self->output_has_kernel_type && p->addend == ADDEND_UNUSED
            : choice->shifted && self->device->properties.architecture >= 80)
        try_shifting(self, operand, spanned, shape);
    int digits[PROBLEM_MAX_MODES], count = 1, shifted_size = shape->chunks * shape->vector;
    digits[0] = 1;
    shape->is_loaded_once = true;
    for (int i = 0; i < self->rank[operand]; i++) {
        int mode = self->order[operand][i], tile = choice->tile[mode];
        shape->is_loaded_once &= tile == p->modes[mode].extent;
        if (i < shape->vector_modes || digits[0] == 1) {
            digits[0] *= tile;
        } else if (tile > 1) {
            digits[count++] = tile;
            if (shape->chunks)
                shifted_size =
                    tile *
                    box_shifted_stride(shifted_size, p->modes[mode].stride[operand], shape->vector);
        }
    }
    int size = box_shared_element_size(self, choice, operand);
    shape->reserved = size_with_padding(shape->elements, digits[0], size);
    if (shape->chunks)
        shape->reserved =
            (int)max_i64(shape->reserved, round_up(shifted_size + shape->vector, shape->vector));
    digits[0] = shape->chunks       ? shape->chunks
                : shape->vector > 1 ? digits[0] / shape->vector
                                    : digits[0];
    bool is_ws = choice->kind == BOX_MMA_WS && operand != OPERAND_D;
    shape->partition =
        box_partition_digits(digits, count, is_ws ? PRODUCER_THREADS : choice->threads);
}
