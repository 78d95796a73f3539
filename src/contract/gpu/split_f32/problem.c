/* The shapes of a split product: of its scratch, its two 16-bit products and its kernels' grids. */
#include "base/integer.h"
#include "contract/gpu/machine.h"
#include "contract/gpu/split_f32/split_f32.h"
#include "tensor/type.h"

#include <limits.h>
#include <math.h>

enum { SCRATCH_ALIGNMENT = 256, HALF_BYTES = 2 };

static const mode_role LINE_ROLES[2] = {MODE_M, MODE_N};

static bool types_suit(const problem *p) {
    for (int operand = 0; operand < OPERAND_COUNT; operand++)
        if (p->type[operand] != p->compute || p->alignment[operand] < type_size(p->compute))
            return false;
    return p->input_count == 2 && !type_is_double(p->compute);
}

static bool find_roles(split_f32_problem *self) {
    const problem *p = &self->problem;
    for (int role = 0; role < MODE_ROLE_COUNT; role++)
        self->roles[role] = (problem_mode){.extent = 1, .role = (mode_role)role};
    for (const problem_mode *mode = p->modes; mode < p->modes + p->mode_count; mode++) {
        /* A second mode of rows or of columns can serve as the batch. */
        bool is_second = self->roles[mode->role].extent > 1 && mode->role != MODE_K;
        problem_mode *place = &self->roles[is_second ? MODE_BATCH : mode->role];
        if (place->extent > 1 || mode->extent >= INT_MAX / 8)
            return false;
        *place = *mode;
    }
    return self->roles[MODE_K].extent > 1;
}

static size_t take_scratch(split_f32_problem *self, double bytes) {
    size_t at = self->bytes;
    self->bytes += align_size((size_t)fmin(bytes, 0x1p60), SCRATCH_ALIGNMENT);
    return at;
}

static int64_t tiles_of(const split_f32_problem *self, mode_role role) {
    return ceil_div(self->roles[role].extent, SPLIT_F32_TILE);
}

static int64_t input_blocks(const split_f32_problem *self, int side) {
    return self->batches[side] * tiles_of(self, LINE_ROLES[side]) * tiles_of(self, MODE_K);
}

static int64_t output_blocks(const split_f32_problem *self) {
    return self->roles[MODE_BATCH].extent * tiles_of(self, MODE_M) * tiles_of(self, MODE_N);
}

bool split_f32_problem_init(split_f32_problem *self, const problem *p) {
    if (!types_suit(p) || p->mode_count == 0 || p->mode_count > MODE_ROLE_COUNT)
        return false;
    *self = (split_f32_problem){.problem = *p,
                                .swap = p->modes[0].role == MODE_M,
                                .parts = type_is_complex(p->compute) ? 2 : 1};
    if (self->swap)
        problem_swap_inputs(&self->problem);
    if (!find_roles(self))
        return false;
    self->length = tiles_of(self, MODE_K) * SPLIT_F32_TILE * self->parts;
    const problem_mode *batch = &self->roles[MODE_BATCH];
    double lines[2];
    for (int side = 0; side < 2; side++) {
        self->batches[side] = batch->stride[side] ? batch->extent : 1;
        lines[side] = (double)(self->batches[side] * self->roles[LINE_ROLES[side]].extent);
        self->ranges_at[side] = take_scratch(self, lines[side] * sizeof(line_range));
    }
    for (int side = 0; side < 2; side++)
        self->halves_at[side] = take_scratch(self, lines[side] * (side ? self->parts : 1) * 2 *
                                                       (double)self->length * HALF_BYTES);
    self->sums_at =
        take_scratch(self, (double)problem_elements(p, OPERAND_D) * type_size(p->compute));
    return max_i64(input_blocks(self, 0) + input_blocks(self, 1), output_blocks(self)) < INT_MAX;
}

void split_f32_product(const split_f32_problem *self, bool is_high, problem *out) {
    int64_t rows = self->roles[MODE_M].extent, columns = self->roles[MODE_N].extent * self->parts;
    int64_t pitch = 2 * self->length, all = rows * columns;
    *out = (problem){.input_count = 2,
                     .type = {BRIM_F16, BRIM_F16, BRIM_F32, BRIM_F32},
                     .compute = BRIM_F32,
                     .adds_outside = is_high,
                     .addend = is_high ? ADDEND_IN_PLACE : ADDEND_UNUSED,
                     .mode_count = 4,
                     .modes = {{columns, {0, pitch, 1, 1}, MODE_N},
                               {rows, {pitch, 0, columns, columns}, MODE_M},
                               {self->roles[MODE_BATCH].extent,
                                {self->batches[0] > 1 ? rows * pitch : 0,
                                 self->batches[1] > 1 ? columns * pitch : 0, all, all},
                                MODE_BATCH},
                               {is_high ? self->length : pitch, {1, 1}, MODE_K}}};
    for (int operand = 0; operand < OPERAND_COUNT; operand++)
        out->alignment[operand] = PROBLEM_MAX_ALIGNMENT;
}

static bool is_along_lines(const split_f32_problem *self, int side) {
    int64_t line = abs_i64(self->roles[LINE_ROLES[side]].stride[side]);
    return line > 0 && line < abs_i64(self->roles[MODE_K].stride[side]);
}

/* The bytes that are moved for each of an operand's, along a mode: up to a sector an element. */
static double spread(const split_f32_problem *self, mode_role role, int operand) {
    return fmin(fmax(1, (double)abs_i64(self->roles[role].stride[operand])), 8.0 / self->parts);
}

double split_f32_kernel_seconds(const split_f32_problem *self, const brim_device *device) {
    /* The share of a copy's rate that these kernels reach on an H100. */
    const double efficiency = 0.8;
    double tile_bytes = (double)SPLIT_F32_TILE * SPLIT_F32_TILE * type_size(self->problem.compute);
    double tiles =
        (double)output_blocks(self) *
        (1 + spread(self, MODE_N, OPERAND_D) * (self->problem.addend == ADDEND_UNUSED ? 1 : 2));
    for (int side = 0; side < 2; side++)
        tiles += (double)input_blocks(self, side) *
                 (2 * spread(self, is_along_lines(self, side) ? LINE_ROLES[side] : MODE_K, side) +
                  (side ? self->parts : 1));
    return (SPLIT_F32_KERNEL_COUNT + 1) * GPU_LAUNCH_SECONDS +
           tiles * tile_bytes / (efficiency * gpu_copy_rate(device));
}

void split_f32_encode(const split_f32_problem *self, split_f32_parameters *out,
                      int64_t blocks[SPLIT_F32_KERNEL_COUNT]) {
    const problem *p = &self->problem;
    const problem_mode *terms = &self->roles[MODE_K], *batch = &self->roles[MODE_BATCH];
    const int64_t size = type_size(p->compute);
    /* A scaled number loses at most 2^-36, and its factor is under 2^15. Above this bound, all
     * such losses together are under the root of the terms' count times 2^-23 of the sum. */
    *out = (split_f32_parameters){.epilogue = epilogue_for_problem(p),
                                  .terms = (unsigned)terms->extent,
                                  .term_tiles = divisor_of(tiles_of(self, MODE_K)),
                                  .blocks_of_a = (unsigned)input_blocks(self, 0),
                                  .least_trusted = 8 * sqrtf((float)(terms->extent * self->parts))};
    out->epilogue.conjugate_sum = false;
    for (int side = 0; side < 2; side++) {
        const problem_mode *lines = &self->roles[LINE_ROLES[side]];
        out->input[side] =
            (split_f32_input){.line_stride = lines->stride[side] * size,
                              .term_stride = terms->stride[side] * size,
                              .batch_stride = batch->stride[side] * size,
                              .lines = (unsigned)lines->extent,
                              .batches = (unsigned)self->batches[side],
                              .line_tiles = divisor_of(tiles_of(self, LINE_ROLES[side])),
                              .along_lines = is_along_lines(self, side),
                              .conjugate = p->conjugate[side]};
    }
    for (int i = 0; i < 3; i++) {
        const problem_mode *mode = i < 2 ? &self->roles[LINE_ROLES[i]] : batch;
        out->c_stride[i] = mode->stride[OPERAND_C] * size;
        out->d_stride[i] = mode->stride[OPERAND_D] * size;
    }
    blocks[SPLIT_F32_FIND_RANGES] = blocks[SPLIT_F32_SPLIT_INPUTS] =
        input_blocks(self, 0) + input_blocks(self, 1);
    blocks[SPLIT_F32_FINISH] = output_blocks(self);
}
