/* What follows from a choice of box. The search calls this for every box that it tries, so anything
 * slow, such as the padding, waits for encode.c. */
#include "base/integer.h"
#include "contract/gpu/box/box.h"
#include "tensor/type.h"

#include <limits.h>
#include <math.h>

/* The sizes of a Position and of an InputOffsets, in kernel/index.cuh. */
enum { POSITION_BYTES = 16, TERM_BYTES = 8 };
enum { SHARED_KEPT_BY_DRIVER = 1024, MAX_RESIDENT_BLOCKS = 16 };

/* Counts the elements and boxes, and checks the limits of the kernels' argument. */
static bool count_boxes(const box_problem *self, const box_choice *choice, box_geometry *out) {
    const problem *p = &self->problem;
    double extent[MODE_ROLE_COUNT] = {1, 1, 1, 1}, elements[OPERAND_COUNT] = {1, 1, 1, 1};
    int ragged_modes = 0, digits = 3;
    out->output_boxes = out->k_steps = 1;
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
        *(mode->role == MODE_K ? &out->k_steps : &out->output_boxes) *= out->count[i];
    }
    for (int operand = 0; operand < OPERAND_COUNT; operand++) {
        if (elements[operand] > BOX_MAX_ELEMENTS)
            return false;
        out->shape[operand].elements = (int)elements[operand];
    }
    for (int role = 0; role < MODE_ROLE_COUNT; role++)
        out->extent[role] = (int)extent[role];
    /* In an edge word the coordinates take at most 16 bits. Each ragged mode, and a shifted run,
     * may add a guard bit and a bit of rounding. */
    return 16 + 2 * (ragged_modes + 1) <= BOX_EDGE_BITS && digits <= BOX_MAX_DIGITS &&
           out->output_boxes < INT_MAX / 2 && out->k_steps < INT_MAX / 2;
}

/* Orders the grid modes so that boxes that share memory run at the same time. First come the modes
 * that a large input lacks, since those boxes read the same bytes. The rest go by their smallest
 * stride in a large operand, since near boxes share cache lines and pages. */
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
    /* For direct stores, a role follows D's order if it has a mode within D's first 256 bytes. */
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
    /* A mode that only D has is an M mode too, and comes last. */
    for (int mode = 0; leader == OPERAND_A && role == MODE_M && mode < p->mode_count; mode++)
        if (p->modes[mode].role == role && !p->modes[mode].stride[leader] && choice->tile[mode] > 1)
            modes[count++] = mode;
    return count;
}

/* Shares the sums among any threads that D's box leaves idle, and chooses the kernel. */
static bool fit_elementwise(const box_problem *self, const box_choice *choice, box_geometry *out) {
    const box_partition *partition = &out->shape[OPERAND_D].partition;
    if (out->k_steps > 1 && partition->iterations > BOX_OUTPUTS_AT_ONCE)
        return false;
    int modes[PROBLEM_MAX_MODES];
    out->inner_terms =
        box_flat_modes(self, choice, out, MODE_K, modes) ? choice->tile[modes[0]] : 1;
    int spare = partition->iterations == 1 ? choice->threads / partition->threads : 1;
    out->inner_threads = box_divide_up(out->inner_terms, box_divide_up(out->inner_terms, spare));
    out->outer_threads =
        (int)min_i64(out->extent[MODE_K] / out->inner_terms, spare / out->inner_threads);
    for (out->kernel = box_kernels;; out->kernel++)
        if (box_kernel_serves(out->kernel, BOX_ELEMENTWISE, self->stored) &&
            (out->kernel->rows == 1) == (partition->iterations == 1))
            return true;
}

/* Chooses the kernel whose warp tiles give the busiest warp the least work. */
static bool fit_mma(const box_problem *self, const box_choice *choice, box_geometry *out) {
    int warps = choice->threads / 32, products = type_is_complex(self->stored) ? 4 : 1;
    int best = INT_MAX;
    out->kernel = NULL;
    for (const box_kernel *each = box_kernels; each < box_kernels + box_kernel_count; each++) {
        if (!box_kernel_serves(each, choice->kind, self->stored) ||
            (choice->kernel_index && choice->kernel_index != each - box_kernels))
            continue;
        int tiles_along_rows = box_divide_up(out->extent[MODE_M], 16 * each->rows);
        int tiles_along_columns = box_divide_up(out->extent[MODE_N], 8 * each->columns);
        int warp_tiles = tiles_along_rows * tiles_along_columns * out->extent[MODE_BATCH];
        int work = 2 * products * each->rows * each->columns + 2 * each->rows + each->columns + 2;
        int time = box_divide_up(warp_tiles, warps) * work * (each->blocks == 2 ? 5 : 4);
        if (time >= best || (out->k_steps > 1 && warp_tiles > warps))
            continue;
        best = time;
        out->kernel = each;
        out->tiles_along_rows = tiles_along_rows;
        out->tiles_along_columns = tiles_along_columns;
        out->warp_tiles = warp_tiles;
    }
    return out->kernel != NULL;
}

static unsigned reserve(box_shared_layout *layout, int64_t bytes) {
    unsigned start = layout->total;
    layout->total += (unsigned)(bytes + 15) & ~15u;
    return start;
}

static bool lay_out_shared_memory(const box_problem *self, const box_choice *choice,
                                  box_geometry *out) {
    box_shared_layout *layout = &out->shared;
    *layout = (box_shared_layout){.total = RING_STAGE_BYTES * RING_MAX_STAGES};

    const box_shape *output = &out->shape[OPERAND_D];
    if (!choice->direct) {
        layout->map_table[OPERAND_D] =
            reserve(layout, (int64_t)output->partition.iterations * POSITION_BYTES);
        if (!self->addend_like_output)
            layout->map_table[OPERAND_C] =
                reserve(layout, output->partition.iterations * INT64_C(8));
    }
    if (choice->kind == BOX_ELEMENTWISE) {
        layout->term_table =
            reserve(layout, (int64_t)out->extent[MODE_K] / out->inner_terms * TERM_BYTES);
        if (out->kernel->rows == 1)
            layout->scratch =
                reserve(layout, (int64_t)choice->threads * type_size(self->problem.compute));
    } else {
        layout->term_table = reserve(layout, round_up(out->extent[MODE_K] + 1, 16) * TERM_BYTES);
        layout->row_table = reserve(layout, (int64_t)out->tiles_along_rows * out->kernel->rows *
                                                16 * POSITION_BYTES);
        layout->column_table = reserve(layout, (int64_t)out->tiles_along_columns *
                                                   out->kernel->columns * 8 * POSITION_BYTES);
        layout->batch_table = reserve(layout, (int64_t)out->extent[MODE_BATCH] * POSITION_BYTES);
        if (!choice->direct)
            layout->scratch = reserve(layout, (int64_t)output->reserved *
                                                  box_shared_element_size(self, choice, OPERAND_D));
    }
    for (int input = 0; input < self->problem.input_count; input++) {
        const box_shape *shape = &out->shape[input];
        if (shape->reserved > BOX_MAX_ELEMENTS)
            return false;
        int64_t bytes = (int64_t)shape->reserved * type_size(self->stored);
        layout->map_table[input] = reserve(
            layout, round_up(shape->partition.iterations, BOX_COPIES_AT_ONCE) * POSITION_BYTES);
        layout->stage_bytes[input] = shape->is_loaded_once ? 0 : (unsigned)bytes;
        layout->buffer[input] =
            reserve(layout, shape->is_loaded_once ? bytes : bytes * choice->stages);
    }
    layout->job_table =
        reserve(layout, (int64_t)(choice->jobs_per_block ? choice->jobs_per_block : BOX_MAX_JOBS) *
                            BOX_JOB_BYTES);
    return layout->total <= (unsigned)self->device->properties.max_shared_per_block;
}

/* Sets the splits, the blocks, and the jobs of each block. */
static void schedule_jobs(const box_problem *self, const box_choice *choice, box_geometry *out) {
    const device_properties *gpu = &self->device->properties;
    int by_memory = gpu->shared_per_processor / ((int)out->shared.total + SHARED_KEPT_BY_DRIVER);
    int by_registers = out->kernel->blocks * BOX_MAX_THREADS / choice->threads;
    out->resident_blocks =
        (int)max_i64(1, min_i64(min_i64(by_memory, by_registers), MAX_RESIDENT_BLOCKS));
    int64_t slots = (int64_t)out->resident_blocks * gpu->processors;
    int64_t wanted = max_i64(1, choice->split_waves * slots / out->output_boxes);
    out->k_steps_per_split = ceil_div(out->k_steps, wanted);
    out->splits = ceil_div(out->k_steps, out->k_steps_per_split);
    int64_t jobs = out->output_boxes * out->splits;
    int64_t waves = ceil_div(jobs, slots * BOX_MAX_JOBS);
    out->jobs_per_block =
        choice->jobs_per_block ? choice->jobs_per_block : ceil_div(jobs, slots * waves);
    out->blocks = ceil_div(jobs, out->jobs_per_block);
}

/* Whether D can be stored directly. It also finds whether two columns make one aligned store. */
static bool check_direct_stores(const box_problem *self, const box_choice *choice,
                                box_geometry *out) {
    const problem *p = &self->problem;
    int size = type_size(self->stored);
    bool split = out->splits > 1;
    if (split ? self->stored != p->compute
              : !self->output_has_kernel_type || !self->addend_like_output)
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
    if (!(choice->kind == BOX_ELEMENTWISE ? fit_elementwise : fit_mma)(self, choice, out) ||
        !lay_out_shared_memory(self, choice, out))
        return false;
    schedule_jobs(self, choice, out);
    order_grid(self, choice, out);
    if (choice->packed)
        return !choice->direct && out->shape[OPERAND_D].chunks && out->splits == 1;
    return !choice->direct || check_direct_stores(self, choice, out);
}

double box_boxes_until_continued(const box_problem *self, const box_choice *choice,
                                 const box_geometry *geometry, int operand, bool *is_summed) {
    int64_t next = geometry->shape[operand].run_bytes / type_size(self->problem.type[operand]);
    double boxes = 1;
    for (int i = 0; i < geometry->grid_modes; i++) {
        int mode = geometry->grid[i];
        if (i == geometry->output_grid_modes)
            boxes = 1;
        *is_summed = i >= geometry->output_grid_modes;
        if (abs_i64(self->problem.modes[mode].stride[operand]) * choice->tile[mode] == next)
            return boxes;
        boxes *= (double)geometry->count[mode];
    }
    *is_summed = false;
    return 1;
}

/* The bytes beyond a run's ends are wasted, unless they are few or are read before L2 drops them.
 */
bool box_prefetches(const box_problem *self, const box_choice *choice, const box_geometry *geometry,
                    int input) {
    const box_shape *shape = &geometry->shape[input];
    if (!choice->hints || input >= self->problem.input_count)
        return false;
    if (shape->run_bytes >= 4096 || (shape->run_bytes | shape->run_alignment) % CACHE_LINE == 0)
        return true;
    bool is_summed;
    double boxes = box_boxes_until_continued(self, choice, geometry, input, &is_summed);
    return boxes <= (is_summed ? 1 : 64);
}
