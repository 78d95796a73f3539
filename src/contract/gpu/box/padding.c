/* Pads a box in shared memory so that a warp's accesses fall in different banks. The box keeps its
 * operand's order; each stride in turn is tried against a few of the kernel's real accesses. */
#include "base/integer.h"
#include "contract/gpu/box/box.h"
#include "contract/gpu/machine.h"
#include "tensor/type.h"

#include <string.h>

enum { WARP = 32, BANK_BYTES = 128, MAX_SAMPLES = 3, MAX_BOX_MODES = 16 };

/* A few of the accesses that a warp makes to one box: each lane's coordinate in each mode. */
typedef struct accesses {
    int modes[MAX_BOX_MODES], mode_count; /* those of the operand's box, in its order */
    int element_size;
    /* The first of `modes` whose stride may be padded. */
    int after_run;
    /* For a shifted thread map: the elements in a chunk, and in all the chunks of a run. */
    int shifted_vector, run_elements;
    int64_t global_stride[MAX_BOX_MODES];
    int sample_count;
    unsigned short coordinate[MAX_SAMPLES][WARP][MAX_BOX_MODES];
} accesses;

typedef struct flat_index {
    int modes[PROBLEM_MAX_MODES], count;
} flat_index;

static void set_coordinates(const accesses *self, const box_choice *choice, const flat_index *flat,
                            int index, unsigned short *coordinate) {
    for (int i = 0; i < flat->count && index; i++) {
        int tile = choice->tile[flat->modes[i]];
        for (int j = 0; j < self->mode_count; j++)
            if (self->modes[j] == flat->modes[i])
                coordinate[j] = (unsigned short)(index % tile);
        index /= tile;
    }
}

static void sample_elementwise(accesses *self, const box_problem *box, const box_choice *choice,
                               const box_geometry *geometry) {
    flat_index outputs = {.count = 0}, terms;
    for (int i = 0; i < box->rank[OPERAND_D]; i++)
        if (choice->tile[i] > 1)
            outputs.modes[outputs.count++] = i;
    terms.count = box_flat_modes(box, choice, geometry, MODE_K, terms.modes);
    int output_threads = geometry->shape[OPERAND_D].partition.threads;
    int busy = output_threads * geometry->inner_threads * geometry->outer_threads;
    self->sample_count = (int)min_i64(self->sample_count, ceil_div(busy, WARP));
    for (int thread = 0; thread < self->sample_count * WARP && thread < busy; thread++) {
        unsigned short *coordinate = self->coordinate[thread / WARP][thread % WARP];
        int part = thread / output_threads;
        set_coordinates(self, choice, &outputs, thread % output_threads, coordinate);
        set_coordinates(self, choice, &terms,
                        part % geometry->inner_threads +
                            part / geometry->inner_threads * geometry->inner_terms,
                        coordinate);
    }
}

/* In an mma, lane / 4 picks a row of A or D, or a column of B. lane % 4 picks a term, or a column
 * of D. */
static void sample_mma(accesses *self, const box_problem *box, const box_choice *choice,
                       const box_geometry *geometry, int operand) {
    flat_index outer, inner;
    outer.count =
        box_flat_modes(box, choice, geometry, operand == OPERAND_B ? MODE_N : MODE_M, outer.modes);
    inner.count =
        box_flat_modes(box, choice, geometry, operand == OPERAND_D ? MODE_N : MODE_K, inner.modes);
    int spacing = self->element_size == 2 ? 2 : 1, size = type_size(box->stored);
    for (int sample = 0; sample < self->sample_count; sample++) {
        for (int lane = 0; lane < WARP; lane++) {
            unsigned short *coordinate = self->coordinate[sample][lane];
            int across = lane / 4;
            if (operand == OPERAND_B && !geometry->paired_columns)
                across = across % 2 ? SECOND_COLUMN(across / 2, size) : across / 2;
            set_coordinates(self, choice, &outer, 8 * sample + across, coordinate);
            set_coordinates(self, choice, &inner,
                            (operand == OPERAND_D ? 1 : spacing) * (4 * sample + lane % 4),
                            coordinate);
        }
    }
}

/* The wavefronts, or passes through the banks, that the accesses take. Those of 8 or 16 bytes are
 * served a half or a quarter of a warp at a time. */
static int count_wavefronts(const accesses *self, const int *stride) {
    int word_bytes = (int)max_i64(4, self->element_size), banks = BANK_BYTES / word_bytes;
    int total = 0;
    for (int first = 0; first < self->sample_count * WARP; first += banks) {
        unsigned char depth[WARP] = {0};
        int words[WARP][WARP], deepest = 0;
        for (int thread = first; thread < first + banks; thread++) {
            int offset = 0;
            for (int j = 0; j < self->mode_count; j++)
                offset += self->coordinate[thread / WARP][thread % WARP][j] * stride[j];
            int word = self->element_size == 2 ? offset / 2 : offset;
            int bank = word & (banks - 1), seen = 0;
            while (seen < depth[bank] && words[bank][seen] != word)
                seen++;
            if (seen == depth[bank])
                words[bank][depth[bank]++] = word;
            deepest = depth[bank] > deepest ? depth[bank] : deepest;
        }
        total += deepest;
    }
    return total;
}

/* Makes the strides after number `from` dense, and returns the box's size. */
static int pack_after(const accesses *self, const box_choice *choice, int from, int *stride) {
    for (int j = from + 1; j < self->mode_count; j++) {
        stride[j] = stride[j - 1] * choice->tile[self->modes[j - 1]];
        if (self->shifted_vector && j >= self->after_run)
            stride[j] = box_shifted_stride(j == self->after_run ? self->run_elements : stride[j],
                                           self->global_stride[j], self->shifted_vector);
    }
    int last = self->mode_count - 1;
    return stride[last] * choice->tile[self->modes[last]] + self->shifted_vector;
}

static bool varies(const accesses *self, int digit) {
    for (int thread = 0; thread < self->sample_count * WARP; thread++)
        if (self->coordinate[thread / WARP][thread % WARP][digit])
            return true;
    return false;
}

static void pad_stride(const accesses *self, const box_choice *choice, const box_shape *shape,
                       int digit, int *stride) {
    int dense = stride[digit], best = dense, fewest = count_wavefronts(self, stride);
    int ideal = self->sample_count * (int)max_i64(1, self->element_size / 4);
    int unit = (int)max_i64(shape->vector, self->element_size == 2 ? 2 : 1);
    for (int padding = unit; padding * self->element_size < BANK_BYTES && fewest > ideal;
         padding += unit) {
        stride[digit] = dense + padding;
        if (pack_after(self, choice, digit, stride) > shape->reserved)
            break;
        int wavefronts = count_wavefronts(self, stride);
        if (wavefronts < fewest) {
            fewest = wavefronts;
            best = stride[digit];
        }
    }
    stride[digit] = best;
    pack_after(self, choice, digit, stride);
}

void box_pad(const box_problem *self, const box_choice *choice, const box_geometry *geometry,
             int operand, int stride[PROBLEM_MAX_MODES]) {
    const box_shape *shape = &geometry->shape[operand];
    accesses seen = {.element_size = box_shared_element_size(self, choice, operand),
                     .shifted_vector = shape->chunks ? shape->vector : 0,
                     .after_run = 1,
                     .sample_count = gpu_is_small(&self->problem) ? 1 : MAX_SAMPLES,
                     .run_elements = shape->chunks * shape->vector};

    for (int i = 0; i < self->rank[operand]; i++) {
        int mode = self->order[operand][i];
        if (choice->tile[mode] > 1) {
            seen.global_stride[seen.mode_count] = self->problem.modes[mode].stride[operand];
            seen.modes[seen.mode_count++] = mode;
        }
        if (i < shape->vector_modes && seen.mode_count > 0)
            seen.after_run = seen.mode_count;
    }
    memset(stride, 0, PROBLEM_MAX_MODES * sizeof *stride);
    if (seen.mode_count == 0)
        return;
    if (choice->kind == BOX_ELEMENTWISE)
        sample_elementwise(&seen, self, choice, geometry);
    else
        sample_mma(&seen, self, choice, geometry, operand);

    int strides[MAX_BOX_MODES] = {1};
    pack_after(&seen, choice, 0, strides);
    for (int digit = seen.after_run; digit < seen.mode_count; digit++)
        if (varies(&seen, digit))
            pad_stride(&seen, choice, shape, digit, strides);
    for (int digit = 0; digit < seen.mode_count; digit++)
        stride[seen.modes[digit]] = strides[digit];
}
