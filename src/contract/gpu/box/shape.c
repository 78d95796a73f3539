/* One operand's box: its contiguous runs, the copies that move them, and the threads that do so. */
#include "base/integer.h"
#include "contract/gpu/box/box.h"

box_cover box_cover_digits(const int *extents, int count, int threads) {
    box_cover cover = {.piece = 1, .threads = 1, .iterations = 1};
    while (cover.split < count && cover.threads * extents[cover.split] <= threads)
        cover.threads *= extents[cover.split++];
    if (cover.split == count)
        return cover;
    cover.iterations = box_divide_up(extents[cover.split], threads / cover.threads);
    cover.piece = box_divide_up(extents[cover.split], cover.iterations);
    cover.threads *= cover.piece;
    for (int i = cover.split + 1; i < count; i++)
        cover.iterations *= extents[i];
    return cover;
}

/* Finds the contiguous run, and returns how many modes it spans. */
static int measure_run(const box_problem *self, const box_choice *choice, int operand,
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
    shape->run_alignment = (int)(starts & -starts);
    return spanned;
}

/* The widest copy that is aligned, and that neither a box's edge nor the tensor's cuts. */
static void choose_vector(const box_problem *self, const box_choice *choice, int input, int spanned,
                          box_shape *shape) {
    const problem *p = &self->problem;
    int size = type_size(self->stored);
    shape->group = self->rank[input] > 0;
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
            shape->group = i + 1;
            return;
        }
    }
}

int box_held_size(const box_problem *self, const box_choice *choice, int operand) {
    return type_size(operand == OPERAND_D && !choice->packed ? self->problem.compute
                                                             : self->stored);
}

/* Makes the walk a shifted one, over the whole run, if that takes fewer copies. */
static void try_shifting(const box_problem *self, int operand, int spanned, box_shape *shape) {
    int size = type_size(self->stored);
    int chunks = (int)ceil_div(shape->run_bytes + 16 - min_i64(16, shape->run_alignment), 16);
    if (!shape->vector || INT64_C(3) * chunks * shape->vector * size > 2 * shape->run_bytes)
        return;
    for (int i = 0; i < spanned; i++)
        if (self->problem.modes[self->order[operand][i]].stride[operand] < 0)
            return;
    shape->vector = 16 / size;
    shape->group = spanned;
    shape->chunks = chunks;
}

/* Rows of a few sectors get room for up to 48 bytes of padding each. */
static int room_with_padding(int elements, int row_elements, int size) {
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
    int spanned = measure_run(self, choice, operand, shape);
    shape->vector = 1;
    shape->chunks = 0;
    shape->group = self->rank[operand] > 0;
    if (operand != OPERAND_D)
        choose_vector(self, choice, operand, spanned, shape);
    if (operand == OPERAND_D
            ? choice->packed && self->output_is_native && p->addend == ADDEND_UNUSED
            : choice->shifted && self->device->properties.architecture >= 80)
        try_shifting(self, operand, spanned, shape);
    int digits[PROBLEM_MAX_MODES], count = 1, shifted_size = shape->chunks * shape->vector;
    digits[0] = 1;
    shape->resident = true;
    for (int i = 0; i < self->rank[operand]; i++) {
        int mode = self->order[operand][i], tile = choice->tile[mode];
        shape->resident &= tile == p->modes[mode].extent;
        if (i < shape->group || digits[0] == 1) {
            digits[0] *= tile;
        } else if (tile > 1) {
            digits[count++] = tile;
            if (shape->chunks)
                shifted_size =
                    tile *
                    box_shifted_stride(shifted_size, p->modes[mode].stride[operand], shape->vector);
        }
    }
    int size = box_held_size(self, choice, operand);
    shape->reserved = room_with_padding(shape->elements, digits[0], size);
    if (shape->chunks)
        shape->reserved =
            (int)max_i64(shape->reserved, round_up(shifted_size + shape->vector, shape->vector));
    digits[0] = shape->chunks       ? shape->chunks
                : shape->vector > 1 ? digits[0] / shape->vector
                                    : digits[0];
    bool is_ws = choice->kind == BOX_MMA_WS && operand != OPERAND_D;
    shape->cover = box_cover_digits(digits, count, is_ws ? PRODUCER_THREADS : choice->threads);
}
