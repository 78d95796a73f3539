/* What follows from a choice of box. The search calls this thousands of times, so it only counts.
 */
#include "base/integer.h"
#include "contract/gpu/box.h"
#include "tensor/type.h"

#include <limits.h>
#include <math.h>

enum { PLACE_BYTES = 16, TERM_BYTES = 8 };
enum { SHARED_KEPT_BY_DRIVER = 1024, MAX_RESIDENT_BLOCKS = 16 };

static int divide_up(int value, int divisor) {
    return (value + divisor - 1) / divisor;
}

static bool is_aligned(const problem *p, int operand, int elements) {
    return p->alignment[operand] >= elements * type_size(p->type[operand]);
}

bool box_problem_init(box_problem *self, const brim_device *device, const problem *p,
                      box_family family) {
    if (p->input_count < (family == BOX_LANES ? 1 : 2) ||
        (family != BOX_LANES && device->properties.architecture < 80))
        return false;
    self->addend_like_output = p->type[OPERAND_C] == p->type[OPERAND_D];
    for (int i = 0; i < p->mode_count; i++) {
        const int64_t *stride = p->modes[i].stride;
        /* Past its end, one input's zeros would meet the other's infinities. */
        if (p->modes[i].role == MODE_K &&
            (!stride[OPERAND_A] || (p->input_count == 2 && !stride[OPERAND_B])))
            return false;
        self->addend_like_output &= stride[OPERAND_C] == stride[OPERAND_D];
    }
    self->problem = *p;
    self->device = device;
    brim_type first = p->type[OPERAND_A];
    bool alike = p->input_count == 1 || p->type[OPERAND_B] == first;
    self->stored = alike && problem_compute_type(first, first) == p->compute ? first : p->compute;
    self->output_is_native = true;
    for (int operand = 0; operand < OPERAND_COUNT; operand++) {
        self->rank[operand] = problem_memory_order(p, operand, self->order[operand]);
        self->bytes[operand] = (double)problem_elements(p, operand) * type_size(p->type[operand]);
        if (operand >= OPERAND_C)
            self->output_is_native &= p->type[operand] == self->stored && is_aligned(p, operand, 1);
    }
    return true;
}

box_cover box_cover_digits(const int *extents, int count, int threads) {
    box_cover cover = {.piece = 1, .threads = 1, .iterations = 1};
    while (cover.split < count && cover.threads * extents[cover.split] <= threads)
        cover.threads *= extents[cover.split++];
    if (cover.split == count)
        return cover;
    cover.iterations = divide_up(extents[cover.split], threads / cover.threads);
    cover.piece = divide_up(extents[cover.split], cover.iterations);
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
    shape->vector = p->type[input] == self->stored && is_aligned(p, input, 1);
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

static void measure_shape(const box_problem *self, const box_choice *choice, int operand,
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
    bool fed = choice->family == BOX_FED && operand != OPERAND_D;
    shape->cover = box_cover_digits(digits, count, fed ? RING_COPYING_THREADS : choice->threads);
}

/* Counts the elements and boxes, and checks the limits of the kernels' argument. */
static bool count_boxes(const box_problem *self, const box_choice *choice, box_geometry *out) {
    const problem *p = &self->problem;
    double extent[MODE_ROLE_COUNT] = {1, 1, 1, 1}, elements[OPERAND_COUNT] = {1, 1, 1, 1};
    int ragged_modes = 0, digits = 3;
    out->output_boxes = out->steps = 1;
    out->output_grid_modes = out->grid_modes = 0;
    for (int i = 0; i < p->mode_count; i++) {
        const problem_mode *mode = &p->modes[i];
        int tile = choice->tile[i];
        out->count[i] = tile == 1 ? mode->extent : ceil_div(mode->extent, tile);
        if (tile > 1) {
            extent[mode->role] *= tile;
            for (int operand = 0; operand < OPERAND_COUNT; operand++)
                elements[operand] *= mode->stride[operand] ? tile : 1;
            digits += (mode->role == MODE_BATCH ? 3 : 2) +
                      (choice->family != BOX_LANES || mode->role == MODE_K);
        }
        ragged_modes += out->count[i] * tile != mode->extent;
        if (out->count[i] == 1)
            continue;
        if (out->grid_modes == BOX_MAX_GRID_MODES)
            return false;
        out->grid[out->grid_modes++] = i;
        out->output_grid_modes += mode->role != MODE_K;
        *(mode->role == MODE_K ? &out->steps : &out->output_boxes) *= out->count[i];
    }
    for (int operand = 0; operand < OPERAND_COUNT; operand++) {
        if (elements[operand] > BOX_MAX_ELEMENTS)
            return false;
        out->shape[operand].elements = (int)elements[operand];
    }
    for (int role = 0; role < MODE_ROLE_COUNT; role++)
        out->extent[role] = (int)extent[role];
    /* A box's coordinates take 16 bits at most, and each field, a shifted run's too, adds a bit and
     * rounds up. */
    return 16 + 2 * (ragged_modes + 1) <= BOX_EDGE_BITS && digits <= BOX_MAX_DIGITS &&
           out->output_boxes < INT_MAX / 2 && out->steps < INT_MAX / 2;
}

/* First the modes that a large input lacks, so that the boxes that reuse its bytes run together;
 * then by the smallest step through any large operand, so that those that share a line or a page
 * do. */
static void order_grid(const box_problem *self, const box_choice *choice, box_geometry *out) {
    double largest =
        fmax(fmax(self->bytes[OPERAND_A], self->bytes[OPERAND_B]), self->bytes[OPERAND_D]);
    double large = fmin(largest, self->device->properties.l2_bytes) / 4;
    double keys[BOX_MAX_GRID_MODES];
    for (int i = 0; i < out->grid_modes; i++) {
        int mode = out->grid[i];
        double nearest = 0x1p60, lacking = 0;
        for (int operand = 0; operand < OPERAND_COUNT; operand++) {
            int64_t stride = abs_i64(self->problem.modes[mode].stride[operand]);
            if (operand == OPERAND_C || self->bytes[operand] < large)
                continue;
            if (stride)
                nearest = fmin(nearest, (double)stride * choice->tile[mode]);
            else if (operand != OPERAND_D)
                lacking = self->bytes[operand];
        }
        double key = nearest - lacking * 0x1p20;
        int at = i, first = i < out->output_grid_modes ? 0 : out->output_grid_modes;
        for (; at > first && key < keys[at - 1]; at--) {
            keys[at] = keys[at - 1];
            out->grid[at] = out->grid[at - 1];
        }
        keys[at] = key;
        out->grid[at] = mode;
    }
}

int box_flat_modes(const box_problem *self, const box_choice *choice, const box_geometry *geometry,
                   mode_role role, int modes[PROBLEM_MAX_MODES]) {
    const problem *p = &self->problem;
    int leader = role == MODE_K ? geometry->term_leader : role == MODE_N ? OPERAND_B : OPERAND_A;
    /* Direct stores want D's order for the modes that make up its first two cache lines. */
    int bytes = type_size(self->stored);
    for (int i = 0; choice->direct && i < self->rank[OPERAND_D] && bytes < 256; i++) {
        if (p->modes[i].role == role)
            leader = OPERAND_D;
        bytes *= choice->tile[i];
    }
    int count = 0;
    for (int i = 0; i < self->rank[leader]; i++) {
        int mode = self->order[leader][i];
        if (p->modes[mode].role == role && choice->tile[mode] > 1)
            modes[count++] = mode;
    }
    /* Neither input has a mode that D only repeats along. */
    for (int mode = 0; leader == OPERAND_A && role == MODE_M && mode < p->mode_count; mode++)
        if (p->modes[mode].role == role && !p->modes[mode].stride[leader] && choice->tile[mode] > 1)
            modes[count++] = mode;
    return count;
}

static bool fit_lanes(const box_problem *self, const box_choice *choice, box_geometry *out) {
    const box_cover *cover = &out->shape[OPERAND_D].cover;
    if (out->steps > 1 && cover->iterations > BOX_OUTPUTS_AT_ONCE)
        return false;
    int modes[PROBLEM_MAX_MODES];
    out->run_length = box_flat_modes(self, choice, out, MODE_K, modes) ? choice->tile[modes[0]] : 1;
    int spare = cover->iterations == 1 ? choice->threads / cover->threads : 1;
    out->run_threads = divide_up(out->run_length, divide_up(out->run_length, spare));
    out->runs_at_once =
        (int)min_i64(out->extent[MODE_K] / out->run_length, spare / out->run_threads);
    for (out->kernel = box_kernels;; out->kernel++)
        if (box_kernel_serves(out->kernel, BOX_LANES, self->stored) &&
            (out->kernel->rows == 1) == (cover->iterations == 1))
            return true;
}

/* Takes the fragments that keep the busiest warp busy for the shortest time. */
static bool fit_fragments(const box_problem *self, const box_choice *choice, box_geometry *out) {
    int warps = choice->threads / 32, products = type_is_complex(self->stored) ? 4 : 1;
    int best = INT_MAX;
    out->kernel = NULL;
    for (const box_kernel *each = box_kernels; each < box_kernels + box_kernel_count; each++) {
        if (!box_kernel_serves(each, choice->family, self->stored) ||
            (choice->fragments && choice->fragments != each - box_kernels))
            continue;
        int row_units = divide_up(out->extent[MODE_M], 16 * each->rows);
        int column_units = divide_up(out->extent[MODE_N], 8 * each->columns);
        int units = row_units * column_units * out->extent[MODE_BATCH];
        int work = 2 * products * each->rows * each->columns + 2 * each->rows + each->columns + 2;
        int time = divide_up(units, warps) * work * (each->blocks == 2 ? 5 : 4);
        if (time >= best || (out->steps > 1 && units > warps))
            continue;
        best = time;
        out->kernel = each;
        out->row_units = row_units;
        out->column_units = column_units;
        out->units = units;
    }
    return out->kernel != NULL;
}

static unsigned take(box_shared_map *map, int64_t bytes) {
    unsigned start = map->total;
    map->total += (unsigned)(bytes + 15) & ~15u;
    return start;
}

static bool map_shared_memory(const box_problem *self, const box_choice *choice,
                              box_geometry *out) {
    box_shared_map *map = &out->shared;
    *map = (box_shared_map){.total = RING_STAGE_BYTES * RING_MAX_STAGES};

    const box_shape *output = &out->shape[OPERAND_D];
    if (!choice->direct) {
        map->walk_table[OPERAND_D] = take(map, (int64_t)output->cover.iterations * PLACE_BYTES);
        if (!self->addend_like_output)
            map->walk_table[OPERAND_C] = take(map, output->cover.iterations * INT64_C(8));
    }
    if (choice->family == BOX_LANES) {
        map->term_table = take(map, (int64_t)out->extent[MODE_K] / out->run_length * TERM_BYTES);
        if (out->kernel->rows == 1)
            map->scratch = take(map, (int64_t)choice->threads * type_size(self->problem.compute));
    } else {
        map->term_table = take(map, round_up(out->extent[MODE_K] + 1, 16) * TERM_BYTES);
        map->row_table = take(map, (int64_t)out->row_units * out->kernel->rows * 16 * PLACE_BYTES);
        map->column_table =
            take(map, (int64_t)out->column_units * out->kernel->columns * 8 * PLACE_BYTES);
        map->batch_table = take(map, (int64_t)out->extent[MODE_BATCH] * PLACE_BYTES);
        if (!choice->direct)
            map->scratch =
                take(map, (int64_t)output->reserved * box_held_size(self, choice, OPERAND_D));
    }
    for (int input = 0; input < self->problem.input_count; input++) {
        const box_shape *shape = &out->shape[input];
        if (shape->reserved > BOX_MAX_ELEMENTS)
            return false;
        int64_t bytes = (int64_t)shape->reserved * type_size(self->stored);
        map->walk_table[input] =
            take(map, round_up(shape->cover.iterations, BOX_COPIES_AT_ONCE) * PLACE_BYTES);
        map->stage_bytes[input] = shape->resident ? 0 : (unsigned)bytes;
        map->buffer[input] = take(map, shape->resident ? bytes : bytes * choice->stages);
    }
    map->job_table =
        take(map, (int64_t)(choice->jobs_per_block ? choice->jobs_per_block : BOX_MAX_JOBS) *
                      BOX_JOB_BYTES);
    return map->total <= (unsigned)self->device->properties.max_shared_per_block;
}

static void share_out_jobs(const box_problem *self, const box_choice *choice, box_geometry *out) {
    const device_properties *gpu = &self->device->properties;
    int by_memory = gpu->shared_per_processor / ((int)out->shared.total + SHARED_KEPT_BY_DRIVER);
    int by_registers = out->kernel->blocks * BOX_MAX_THREADS / choice->threads;
    out->resident_blocks =
        (int)max_i64(1, min_i64(min_i64(by_memory, by_registers), MAX_RESIDENT_BLOCKS));
    int64_t slots = (int64_t)out->resident_blocks * gpu->processors;
    int64_t wanted = max_i64(1, choice->split_waves * slots / out->output_boxes);
    out->steps_per_split = ceil_div(out->steps, wanted);
    out->splits = ceil_div(out->steps, out->steps_per_split);
    int64_t jobs = out->output_boxes * out->splits;
    int64_t waves = ceil_div(jobs, slots * BOX_MAX_JOBS);
    out->jobs_per_block =
        choice->jobs_per_block ? choice->jobs_per_block : ceil_div(jobs, slots * waves);
    out->blocks = ceil_div(jobs, out->jobs_per_block);
}

/* Whether the fragments can be stored as they are, and two columns at a time. */
static bool check_direct_stores(const box_problem *self, const box_choice *choice,
                                box_geometry *out) {
    const problem *p = &self->problem;
    int size = type_size(self->stored);
    bool split = out->splits > 1;
    if (split ? self->stored != p->compute : !self->output_is_native || !self->addend_like_output)
        return false;
    const problem_mode *first = &p->modes[0];
    out->paired_columns = size < 16 && p->mode_count > 0 && first->role == MODE_N &&
                          (first->extent | choice->tile[0]) % 2 == 0;
    if (out->paired_columns && !split) {
        out->paired_columns = first->stride[OPERAND_D] == 1 && is_aligned(p, OPERAND_C, 2) &&
                              is_aligned(p, OPERAND_D, 2);
        for (int i = 1; i < p->mode_count; i++)
            out->paired_columns &= p->modes[i].stride[OPERAND_D] % 2 == 0;
    }
    return true;
}

bool box_measure(const box_problem *self, const box_choice *choice, box_geometry *out) {
    if (!count_boxes(self, choice, out))
        return false;
    for (int input = 0; input < self->problem.input_count; input++)
        measure_shape(self, choice, input, &out->shape[input]);
    measure_shape(self, choice, OPERAND_D, &out->shape[OPERAND_D]);
    out->term_leader = out->shape[OPERAND_B].elements > out->shape[OPERAND_A].elements;
    out->paired_columns = false;
    if (!(choice->family == BOX_LANES ? fit_lanes : fit_fragments)(self, choice, out) ||
        !map_shared_memory(self, choice, out))
        return false;
    share_out_jobs(self, choice, out);
    order_grid(self, choice, out);
    if (choice->packed)
        return !choice->direct && out->shape[OPERAND_D].chunks && out->splits == 1;
    return !choice->direct || check_direct_stores(self, choice, out);
}
