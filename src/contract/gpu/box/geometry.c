/* What follows from a choice of box. The search calls this very often, so it only counts. */
#include "base/integer.h"
#include "contract/gpu/box/box.h"
#include "tensor/type.h"

#include <limits.h>
#include <math.h>

enum { PLACE_BYTES = 16, TERM_BYTES = 8 };
enum { SHARED_KEPT_BY_DRIVER = 1024, MAX_RESIDENT_BLOCKS = 16 };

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
                      (choice->kind != BOX_ELEMENTWISE || mode->role == MODE_K);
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

static bool fit_elementwise(const box_problem *self, const box_choice *choice, box_geometry *out) {
    const box_cover *cover = &out->shape[OPERAND_D].cover;
    if (out->steps > 1 && cover->iterations > BOX_OUTPUTS_AT_ONCE)
        return false;
    int modes[PROBLEM_MAX_MODES];
    out->run_length = box_flat_modes(self, choice, out, MODE_K, modes) ? choice->tile[modes[0]] : 1;
    int spare = cover->iterations == 1 ? choice->threads / cover->threads : 1;
    out->run_threads = box_divide_up(out->run_length, box_divide_up(out->run_length, spare));
    out->runs_at_once =
        (int)min_i64(out->extent[MODE_K] / out->run_length, spare / out->run_threads);
    for (out->kernel = box_kernels;; out->kernel++)
        if (box_kernel_serves(out->kernel, BOX_ELEMENTWISE, self->stored) &&
            (out->kernel->rows == 1) == (cover->iterations == 1))
            return true;
}

/* Takes the fragments that keep the busiest warp busy for the shortest time. */
static bool fit_fragments(const box_problem *self, const box_choice *choice, box_geometry *out) {
    int warps = choice->threads / 32, products = type_is_complex(self->stored) ? 4 : 1;
    int best = INT_MAX;
    out->kernel = NULL;
    for (const box_kernel *each = box_kernels; each < box_kernels + box_kernel_count; each++) {
        if (!box_kernel_serves(each, choice->kind, self->stored) ||
            (choice->fragments && choice->fragments != each - box_kernels))
            continue;
        int row_units = box_divide_up(out->extent[MODE_M], 16 * each->rows);
        int column_units = box_divide_up(out->extent[MODE_N], 8 * each->columns);
        int units = row_units * column_units * out->extent[MODE_BATCH];
        int work = 2 * products * each->rows * each->columns + 2 * each->rows + each->columns + 2;
        int time = box_divide_up(units, warps) * work * (each->blocks == 2 ? 5 : 4);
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
    if (choice->kind == BOX_ELEMENTWISE) {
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
    out->k_steps_per_split = ceil_div(out->steps, wanted);
    out->splits = ceil_div(out->steps, out->k_steps_per_split);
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
        out->paired_columns = first->stride[OPERAND_D] == 1 && box_is_aligned(p, OPERAND_C, 2) &&
                              box_is_aligned(p, OPERAND_D, 2);
        for (int i = 1; i < p->mode_count; i++)
            out->paired_columns &= p->modes[i].stride[OPERAND_D] % 2 == 0;
    }
    return true;
}

bool box_geometry_init(const box_problem *self, const box_choice *choice, box_geometry *out) {
    if (!count_boxes(self, choice, out))
        return false;
    for (int input = 0; input < self->problem.input_count; input++)
        box_shape_init(self, choice, input, &out->shape[input]);
    box_shape_init(self, choice, OPERAND_D, &out->shape[OPERAND_D]);
    out->term_leader = out->shape[OPERAND_B].elements > out->shape[OPERAND_A].elements;
    out->paired_columns = false;
    if (!(choice->kind == BOX_ELEMENTWISE ? fit_elementwise : fit_fragments)(self, choice, out) ||
        !map_shared_memory(self, choice, out))
        return false;
    share_out_jobs(self, choice, out);
    order_grid(self, choice, out);
    if (choice->packed)
        return !choice->direct && out->shape[OPERAND_D].chunks && out->splits == 1;
    return !choice->direct || check_direct_stores(self, choice, out);
}
