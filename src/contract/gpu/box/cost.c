/* A box kernel keeps several parts of the GPU busy at once: DRAM, L2, its merging of partly written
 * sectors, and each multiprocessor's issue slots, shared memory and tensor cores. Each block also
 * waits on its own chain of latencies. The time is the 4-norm of those, since they overlap but not
 * perfectly.
 *
 * Weights named dram_* are in bytes or shares of bytes; issue_*, shared_*, l2_*, partial_*,
 * tensor*, wait_* and ws_* are mostly cycles. */
#include "contract/gpu/box/box.h"

#include "base/integer.h"
#include "contract/gpu/cost/sectors.h"
#include "contract/gpu/machine.h"
#include "contract/gpu/split_k.h"
#include "tensor/type.h"

#include <math.h>

/* A multiprocessor's cycles, and one block's. */
typedef struct cycles {
    double issue, shared, tensor, l2, partial;
    double waiting;
} cycles;

typedef struct model {
    const gpu_weights *w;
    const box_problem *box;
    const box_choice *choice;
    const box_geometry *g;
    double warps, size;
    cycles step, job, block;
    double copy_waiting; /* in each step */
} model;

/* How often an input comes from DRAM: again for each box that does not run while it is in L2. */
static double times_read(const model *m, int input) {
    const box_geometry *g = m->g;
    const device_properties *gpu = &m->box->device->properties;
    double spanned = g->shape[input].elements * m->size * (double)g->k_steps_per_split;
    double boxes = 1, times = 1;
    for (int i = 0; i < g->output_grid_modes; i++) {
        double count = (double)g->count[g->grid[i]];
        if (m->box->problem.modes[g->grid[i]].stride[input])
            spanned *= count;
        else if (boxes >= gpu->processors * g->resident_blocks && spanned > gpu->l2_bytes / 4.0)
            times *= count;
        boxes *= count;
    }
    return times;
}

/* Whether the box that continues an operand's runs is among those that run at the same time. */
static bool runs_are_continued(const model *m, int operand) {
    const box_geometry *g = m->g;
    int64_t next = g->shape[operand].run_bytes / type_size(m->box->problem.type[operand]);
    double boxes = 1;
    for (int i = 0; i < g->grid_modes; i++) {
        int mode = g->grid[i];
        if (i == g->output_grid_modes)
            boxes = 1;
        if (abs_i64(m->box->problem.modes[mode].stride[operand]) * m->choice->tile[mode] == next)
            return boxes <= 64;
        boxes *= (double)g->count[mode];
    }
    return true;
}

static double pages_touched(const model *m, int operand) {
    const double page_elements = (2 << 20) / m->size;
    double pages = 1;
    for (int i = m->box->rank[operand] - 1; i >= 0; i--) {
        int mode = m->box->order[operand][i];
        double apart = (double)abs_i64(m->box->problem.modes[mode].stride[operand]) / page_elements;
        if (apart < 1)
            return pages * larger(1, apart * m->choice->tile[mode]);
        pages *= m->choice->tile[mode];
    }
    return pages;
}

/* Blocks that each take consecutive jobs work far from each other. From 0 to 1. */
static double spread(const model *m) {
    return m->choice->jobs_per_block ? 1 - 1.0 / m->choice->jobs_per_block : 0;
}

static double dram_bytes(const model *m) {
    const gpu_weights *w = m->w;
    double total = 0;
    for (int operand = 0; operand < OPERAND_COUNT; operand++) {
        if (operand != OPERAND_D && operand >= m->box->problem.input_count)
            continue;
        const box_shape *shape = &m->g->shape[operand];
        double run = (double)shape->run_bytes, moved = run;
        bool whole_sectors = (shape->run_alignment | shape->run_bytes) % SECTOR == 0;
        if (!runs_are_continued(m, operand))
            moved = blocks_touched(run, shape->run_alignment, 2 * SECTOR) * 2 * SECTOR +
                    w->dram_far_run;
        if (operand == OPERAND_D) {
            moved = moved * w->dram_write + w->dram_write_run +
                    (whole_sectors ? 0
                                   : w->dram_unaligned_write +
                                         (m->g->jobs_per_block > 2 ? w->dram_drifting_write : 0));
        } else {
            moved += w->dram_read_run + (shape->run_alignment < LINE ? w->dram_unaligned_read : 0);
            moved *= times_read(m, operand) *
                     (shape->vector * m->size < 16 ? 1 + w->dram_narrow_copy : 1);
        }
        total += m->box->bytes[operand] / run * moved *
                 (1 + w->dram_pages * sqrt(pages_touched(m, operand)));
    }
    return total * w->dram * (1 + w->dram_spread * spread(m));
}

static void add_copies(model *m) {
    const gpu_weights *w = m->w;
    bool is_ws = m->choice->kind == BOX_MMA_WS;
    /* Narrow copies pass through L1, which has only what shared memory leaves. */
    double used = (double)m->g->shared.total * m->g->resident_blocks /
                  m->box->device->properties.shared_per_processor;
    double crowding = larger(0, used - 0.7) / 0.3;
    for (int input = 0; input < m->box->problem.input_count; input++) {
        const box_shape *shape = &m->g->shape[input];
        cycles *where = shape->resident ? &m->block : &m->step;
        double copy_bytes = shape->vector * m->size,
               iterations = (double)round_up(shape->cover.iterations,
                                             copy_bytes >= 4 ? BOX_COPIES_AT_ONCE : 8) /
                                2 +
                            shape->cover.iterations / 2.0;
        double warp_copies = iterations * (double)ceil_div(shape->cover.threads, 32);
        double run = (double)shape->run_bytes;
        double runs = shape->elements * (double)type_size(m->box->problem.type[input]) / run;
        double sectors = runs * blocks_touched(run, shape->run_alignment, SECTOR);
        where->issue += warp_copies * (shape->chunks     ? w->issue_shifted
                                       : copy_bytes >= 4 ? w->issue_copy
                                                         : w->issue_load);
        where->shared +=
            warp_copies *
                (1 + (copy_bytes < 16 ? w->shared_narrow_copy + crowding * w->shared_crowded_copy
                                      : 0)) +
            shape->elements * m->size / LINE * w->shared_copy +
            runs * blocks_touched(run, shape->run_alignment, LINE) * w->shared_copy_run;
        where->l2 += sectors * SECTOR * w->l2_read + runs * w->l2_read_run;
        double waiting = iterations *
                         (copy_bytes < 4 ? w->wait_load
                          : is_ws        ? w->ws_copy
                                         : w->wait_copy) *
                         (shape->chunks ? w->ws_shifted / w->ws_copy : 1);
        *(shape->resident ? &m->block.waiting : &m->copy_waiting) += waiting;
    }
    int summed_modes = m->g->grid_modes - m->g->output_grid_modes;
    m->step.issue += m->warps * w->issue_step + m->warps * summed_modes * w->issue_grid_mode;
    m->copy_waiting += (is_ws ? w->ws_step : w->wait_step) + summed_modes * w->wait_grid_mode;
    m->job.issue += m->warps * w->issue_job;
    m->job.waiting += w->wait_job;
    m->block.waiting += m->g->output_grid_modes * w->wait_grid_mode;
}

/* `piece` is what one store instruction writes together. */
static void add_stores(model *m, memory_run piece) {
    const box_shape *shape = &m->g->shape[OPERAND_D];
    double bytes = shape->elements * (double)type_size(m->box->problem.type[OPERAND_D]);
    double pieces = bytes / piece.bytes, partial = bytes * partial_sectors_per_byte(piece);
    m->job.l2 +=
        pieces * (blocks_touched(piece.bytes, piece.alignment, SECTOR) * SECTOR * m->w->l2_write +
                  m->w->l2_write_piece) +
        partial * (m->choice->direct ? m->w->l2_partial_direct : m->w->l2_partial_write);
    m->job.shared += pieces * larger(1, piece.bytes / LINE) * m->w->shared_store_piece;
    m->job.partial +=
        (m->choice->direct ? 0 : partial * m->w->partial_walk) +
        bytes *
            partial_sectors_per_byte((memory_run){(double)shape->run_bytes, shape->run_alignment}) *
            m->w->partial_box;
}

static void add_output_walk(model *m, double at_once) {
    const box_shape *shape = &m->g->shape[OPERAND_D];
    double iterations = (double)round_up(shape->cover.iterations, (int64_t)at_once);
    double warps = (double)ceil_div(shape->cover.threads, 32);
    bool only_moves = m->box->problem.input_count == 1 && m->g->steps * m->g->extent[MODE_K] == 1;
    double effort = !m->box->output_is_native ? 3 : only_moves ? m->w->move_effort : 1;
    m->job.issue += warps * iterations * m->w->issue_output * effort;
    m->job.shared += warps * iterations;
    m->job.waiting += iterations * m->w->wait_output * effort *
                      (m->choice->kind == BOX_MMA_WS ? m->w->ws_output : 1);
    add_stores(m, (memory_run){smaller((double)shape->run_bytes,
                                       32.0 * type_size(m->box->problem.type[OPERAND_D])),
                               shape->run_alignment});
}

static void add_packed_walk(model *m) {
    const gpu_weights *w = m->w;
    const box_shape *shape = &m->g->shape[OPERAND_D];
    double iterations = shape->cover.iterations, warps = (double)ceil_div(shape->cover.threads, 32);
    double run = (double)shape->run_bytes;
    int64_t ends = shape->run_alignment | shape->run_bytes | 16;
    double pieces = 4 - __builtin_ctzll((unsigned long long)ends);
    double issue = w->issue_packed + pieces * w->issue_partial_chunk * smaller(1, 1024 / run);
    m->job.issue += warps * iterations * issue;
    m->job.shared += warps * iterations * (5 + 4 * pieces * smaller(1, 1024 / run));
    m->job.l2 += shape->elements * m->size / run * pieces * w->l2_partial_chunk;
    m->job.waiting += iterations * w->wait_packed * issue / w->issue_packed;
    add_stores(m, (memory_run){smaller(run, 512), shape->run_alignment});
}

/* The wavefronts of one warp's read from an input's box, if padding does all that it can. `modes`
 * and `taken` say how many values of each mode the warp's lanes span. */
static double read_wavefronts(const model *m, int input, const int *modes, const double *taken,
                              int count) {
    const box_shape *shape = &m->g->shape[input];
    double distinct = 1, together = 1;
    for (int i = 0; i < count; i++) {
        distinct *= m->box->problem.modes[modes[i]].stride[input] ? taken[i] : 1;
        for (int j = 0; j < shape->group; j++)
            together *= m->box->order[input][j] == modes[i] ? taken[i] : 1;
    }
    /* Vectors stay aligned, so lanes in different ones crowd into some of the banks. */
    double spread = shape->group > 1 || shape->chunks ? 1 : larger(1, shape->vector / together);
    return larger(m->size >= 16 ? 2 : 1, distinct * spread * m->size / LINE);
}

static int span_lanes(const model *m, const int *from, int from_count, double lanes, int *modes,
                      double *taken, int count) {
    for (int i = 0; i < from_count && lanes > 1; i++) {
        if (m->choice->tile[from[i]] == 1)
            continue;
        modes[count] = from[i];
        taken[count] = smaller(lanes, m->choice->tile[from[i]]);
        lanes /= taken[count++];
    }
    return count;
}

static void add_elementwise(model *m) {
    const gpu_weights *w = m->w;
    const box_geometry *g = m->g;
    const box_cover *cover = &g->shape[OPERAND_D].cover;
    int modes[16], summed[PROBLEM_MAX_MODES], inputs = m->box->problem.input_count;
    double taken[16], sum_threads = g->run_threads * g->runs_at_once, wavefronts = 0;
    int count =
        span_lanes(m, m->box->order[OPERAND_D], m->box->rank[OPERAND_D], 32, modes, taken, 0);
    count = span_lanes(m, summed, box_flat_modes(m->box, m->choice, g, MODE_K, summed),
                       smaller(sum_threads, 32.0 / cover->threads), modes, taken, count);
    for (int input = 0; input < inputs; input++)
        wavefronts += read_wavefronts(m, input, modes, taken, count);

    int at_once = g->kernel->rows;
    double warps = (double)ceil_div(cover->threads * (int64_t)sum_threads, 32);
    double groups = (double)ceil_div(cover->iterations, at_once);
    if (inputs == 1 && g->extent[MODE_K] == 1) {
        m->step.shared += warps * cover->iterations * wavefronts * w->shared_read;
        add_output_walk(m, 1);
        return;
    }
    double runs = groups * (double)ceil_div(g->extent[MODE_K] / g->run_length, g->runs_at_once);
    double terms = runs * (double)ceil_div(g->run_length, g->run_threads);
    bool is_complex = type_is_complex(m->box->stored);
    double reads = terms * at_once * inputs, products = reads * (is_complex ? 2 : 0.5);
    m->step.issue += warps * ((reads + products / 2) * w->issue_term + runs * w->issue_run);
    m->step.shared += warps * (terms * at_once * wavefronts + runs) * w->shared_read;
    m->step.waiting += (terms + reads / 2) * w->wait_term + runs * w->wait_run;
    if (type_is_double(m->box->stored))
        m->step.tensor += warps * products * m->box->device->properties.f64_slowdown / 4;
    if (sum_threads > 1)
        m->job.waiting += w->wait_join * (sum_threads > 16 ? 2 : 1);
    add_output_walk(m, at_once);
}

/* The contiguous bytes of D among so many neighbouring rows and columns. */
static memory_run direct_piece(const model *m, double rows, double columns) {
    const problem *p = &m->box->problem;
    double left[MODE_ROLE_COUNT] = {1, rows, columns, 1}, piece = 1;
    int64_t next = 1, starts = 0;
    for (int i = 0; i < m->box->rank[OPERAND_D]; i++) {
        int64_t stride = p->modes[i].stride[OPERAND_D], tile = m->choice->tile[i];
        double *seen = &left[p->modes[i].role];
        if (stride != next || *seen <= 1 || tile == 1) {
            starts |= tile > 1 ? stride : 0;
            next = 0;
        } else if (*seen >= (double)tile) {
            *seen /= (double)tile;
            piece *= (double)tile;
            next *= tile;
        } else {
            piece *= window_on_digit(*seen, tile, stride, &starts);
            next = 0;
        }
    }
    starts = starts * (int64_t)m->size | m->g->shape[OPERAND_D].run_alignment;
    return (memory_run){piece * m->size, (int)(starts & -starts)};
}

static void add_direct_stores(model *m, double passes) {
    const gpu_weights *w = m->w;
    const box_geometry *g = m->g;
    double bytes = g->shape[OPERAND_D].elements * m->size;
    memory_run piece = direct_piece(m, 8, g->paired_columns ? 8 : 4);
    add_stores(m, piece);
    double partial = bytes * partial_sectors_per_byte(piece);
    bool by_rows = m->box->problem.modes[0].role == MODE_M;
    m->job.partial +=
        partial * (piece.bytes < SECTOR && piece.alignment >= piece.bytes ? w->partial_small
                   : m->size < 8                                          ? w->partial_narrow
                   : by_rows                                              ? w->partial_rows
                                                                          : w->partial_columns);
    /* Rows that do not start on a line spread each store over more of them. */
    if ((int64_t)direct_piece(m, 1, 32).bytes % 64)
        m->job.l2 += bytes / LINE * w->l2_odd_rows;
    /* A sector that two warps share may leave L2 between their stores. */
    partial = bytes * partial_sectors_per_byte(
                          direct_piece(m, 16 * g->kernel->rows, 8 * g->kernel->columns));
    m->job.l2 += partial * w->l2_partial_unit * (passes > 1 ? 1 + w->l2_partial_pass : 1);
    m->job.partial += partial * w->partial_unit;
}

static double fragment_wavefronts(const model *m, int input) {
    int flat[PROBLEM_MAX_MODES], modes[16];
    double taken[16];
    mode_role role = input == OPERAND_A ? MODE_M : MODE_N;
    int count = span_lanes(m, flat, box_flat_modes(m->box, m->choice, m->g, MODE_K, flat),
                           m->size == 2 ? 8 : 4, modes, taken, 0);
    bool paired = count > 0 && modes[0] == m->box->order[input][0] &&
                  m->choice->tile[modes[0]] % 2 == 0 && m->g->shape[input].run_alignment >= 4;
    count = span_lanes(m, flat, box_flat_modes(m->box, m->choice, m->g, role, flat), 8, modes,
                       taken, count);
    double wavefronts = read_wavefronts(m, input, modes, taken, count);
    return m->size > 2 ? wavefronts : paired ? 2 * wavefronts : 2 * larger(2, wavefronts);
}

static void add_fragments(model *m) {
    const gpu_weights *w = m->w;
    const box_geometry *g = m->g;
    bool half = m->size == 2, is_ws = m->choice->kind == BOX_MMA_WS;
    double parts = type_is_complex(m->box->stored) ? 2 : 1;
    double rows = g->kernel->rows, columns = g->kernel->columns, units = g->units;
    double slices = (double)ceil_div(g->extent[MODE_K], half ? 16 : 4);
    double passes = (double)ceil_div(g->units, (int64_t)m->warps);
    double wavefronts =
        2 * rows * fragment_wavefronts(m, OPERAND_A) + columns * fragment_wavefronts(m, OPERAND_B);
    double reads = half ? wavefronts : 2 * rows + columns,
           products = rows * columns * parts * parts;
    double product_cycles = half ? w->tensor_half : w->tensor;
    m->step.issue +=
        units * (w->issue_unit + slices * (reads + 1 + products / 2) *
                                     (half ? w->issue_half_read : w->issue_fragment_read));
    m->step.shared += units * (slices * (wavefronts + 1) + reads) * w->shared_read;
    /* A lone block's warps are tied to the multiprocessor's four quarters. */
    double busy_units = is_ws ? (double)round_up(g->units, 4) : units;
    double widened = half || type_is_double(m->box->stored) ? 0 : reads * parts * w->tensor_widen;
    m->step.tensor += busy_units * slices * larger(products * product_cycles, widened);
    double sharing = is_ws ? busy_units / 4 / passes : 1;
    double slice_waiting = products * (half ? w->wait_half_product : 1) * sharing *
                           (is_ws ? w->ws_product : w->wait_product);
    m->step.waiting +=
        passes * (w->wait_unit +
                  slices * (slice_waiting + (w->wait_terms + wavefronts * w->wait_fragment_read) /
                                                (sharing * sharing)));

    double stores = rows * columns * (g->paired_columns ? 1 : 2);
    m->job.issue +=
        units * stores * (m->choice->direct ? w->issue_fragment_store : w->issue_fragment_stage);
    m->job.waiting += passes * stores *
                      (m->choice->direct ? w->wait_fragment_store : w->wait_fragment_stage) *
                      (is_ws ? w->ws_output : 1);
    if (m->choice->direct) {
        add_direct_stores(m, passes);
    } else {
        m->job.shared +=
            g->shape[OPERAND_D].elements * larger(4, m->size) / LINE * w->shared_staged;
        m->job.waiting += w->wait_step;
        if (m->choice->packed)
            add_packed_walk(m);
        else
            add_output_walk(m, BOX_OUTPUTS_AT_ONCE);
    }
    double entries = g->row_units * rows * 16 + g->column_units * columns * 8 +
                     g->extent[MODE_BATCH] + g->extent[MODE_K];
    m->block.issue += entries / 32 * w->issue_table;
    m->block.waiting += entries / m->choice->threads * w->wait_table;
}

/* One block's time from start to end, if nothing else were in its way. */
static double block_waiting(const model *m) {
    const box_geometry *g = m->g;
    double jobs = (double)g->jobs_per_block, steps = jobs * (double)g->k_steps_per_split;
    double stages = smaller(m->choice->stages, steps), memory = m->w->wait_memory;
    double computing = m->step.waiting + m->job.waiting / (double)g->k_steps_per_split;
    double around = (computing + m->copy_waiting + memory) / stages;
    if (m->choice->kind != BOX_MMA_WS)
        return m->block.waiting + m->w->wait_block + (stages > 1 ? memory : 0) +
               steps * larger(around, computing + m->copy_waiting);
    double each = sqrt(
        sqrt(fourth_power(around) + fourth_power(m->step.waiting) + fourth_power(m->copy_waiting)));
    return m->block.waiting + m->w->ws_block + m->copy_waiting + steps * each +
           jobs * m->job.waiting * (1 - 1 / (stages + 1));
}

double box_predict(const gpu_weights *weights, const box_problem *self, const box_choice *choice,
                   const box_geometry *geometry) {
    const device_properties *gpu = &self->device->properties;
    model m = {.w = weights,
               .box = self,
               .choice = choice,
               .g = geometry,
               .warps = choice->threads / 32.0,
               .size = type_size(self->stored)};
    m.block.issue = m.warps * weights->issue_block;
    add_copies(&m);
    if (choice->kind == BOX_ELEMENTWISE)
        add_elementwise(&m);
    else
        add_fragments(&m);

    /* On the busiest multiprocessor. L2 is shared, so it counts the average one. */
    double blocks = (double)ceil_div(geometry->blocks, gpu->processors);
    double jobs = blocks * (double)geometry->jobs_per_block;
    double steps = jobs * (double)geometry->k_steps_per_split;
    double filled = (double)geometry->blocks / gpu->processors / blocks;
    double waves = larger(1, blocks / geometry->resident_blocks +
                                 (blocks > geometry->resident_blocks ? 0.3 : 0));
    double norm =
        fourth_power(steps * m.step.issue + jobs * m.job.issue + blocks * m.block.issue) +
        fourth_power(steps * m.step.shared + jobs * m.job.shared + blocks * m.block.shared) +
        fourth_power(steps * m.step.tensor) + fourth_power(jobs * m.job.partial * filled) +
        fourth_power((steps * m.step.l2 + jobs * m.job.l2 + blocks * m.block.l2) *
                     larger(filled, 0.5)) +
        fourth_power((geometry->resident_blocks == 1 ? blocks : waves) * block_waiting(&m)) +
        fourth_power(dram_bytes(&m) / gpu_copy_rate(self->device) * gpu->clock_hz);
    double scale = choice->kind == BOX_ELEMENTWISE ? weights->elementwise_scale
                   : choice->kind == BOX_MMA
                       ? (geometry->jobs_per_block == 1 ? weights->mma_one_job : weights->mma_scale)
                       : weights->ws_scale;
    /* Nothing overlaps the first step's loads, and the last blocks run alone. */
    scale *=
        1 +
        geometry->resident_blocks * (weights->first_step / steps + weights->last_block / blocks) +
        weights->idle_share * (1 - filled) + weights->spread * spread(&m);
    return GPU_LAUNCH_SECONDS + sqrt(sqrt(norm)) / gpu->clock_hz * scale +
           split_k_seconds(self->device, &self->problem, geometry->splits);
}
