/* Predicts a box kernel's time. The kernel keeps several resources busy at once: DRAM, L2, L2's
 * merging of partial sectors, and each SM's issue slots, shared memory and tensor cores. Each block
 * also has its own chain of latencies. These overlap, but not perfectly, so the time is the 4-norm
 * of what each would take alone. cost/weights.h says what each weight is. */
#include "contract/gpu/box/box.h"

#include "base/integer.h"
#include "contract/gpu/cost/sectors.h"
#include "contract/gpu/machine.h"
#include "contract/gpu/split_k.h"
#include "tensor/type.h"

#include <math.h>

/* The cycles of an SM's resources, and in `waiting` the latency of one block. */
typedef struct cycles {
    double issue, shared, tensor, l2, partial;
    double waiting;
} cycles;

typedef struct model {
    const box_weights *w;
    const box_problem *box;
    const box_choice *choice;
    const box_geometry *g;
    double warps, size;        /* that compute, and of an element */
    cycles k_step, job, block; /* for each of these */
    double copy_waiting;       /* the latency of issuing one k step's copies */
} model;

/* How often an input is read from DRAM. It is read again along each grid mode that it lacks, if it
 * has left L2 by the time that the next box along that mode runs. */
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

static double boxes_until_continued(const model *m, int operand) {
    return box_boxes_until_continued(m->box, m->choice, m->g, operand, &(bool){0});
}

/* The 2 MiB pages that an operand's box touches, each of which needs a TLB entry. */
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

/* How far from each other the blocks work, from 0 to 1. It grows as each takes more jobs in a row.
 */
static double spread(const model *m) {
    return m->choice->jobs_per_block ? 1 - 1.0 / m->choice->jobs_per_block : 0;
}

static double dram_bytes(const model *m) {
    const box_weights *w = m->w;
    double total = 0;
    for (int operand = 0; operand < OPERAND_COUNT; operand++) {
        if (operand != OPERAND_D && operand >= m->box->problem.input_count)
            continue;
        const box_shape *shape = &m->g->shape[operand];
        double run = (double)shape->run_bytes, moved = run;
        bool whole_sectors = (shape->run_alignment | shape->run_bytes) % SECTOR == 0;
        /* Boxes that are moved at about the same time share DRAM bursts. */
        if (boxes_until_continued(m, operand) > 64)
            moved = blocks_touched(run, shape->run_alignment, 2 * SECTOR) * 2 * SECTOR +
                    w->dram_far_run;
        if (operand == OPERAND_D) {
            moved = moved * w->dram_write + w->dram_write_run +
                    (whole_sectors ? 0
                                   : w->dram_unaligned_write +
                                         (m->g->jobs_per_block > 2 ? w->dram_drifting_write : 0));
        } else {
            moved +=
                w->dram_read_run + (shape->run_alignment < CACHE_LINE ? w->dram_unaligned_read : 0);
            moved *= times_read(m, operand) *
                     (shape->vector * m->size < 16 ? 1 + w->dram_narrow_copy : 1);
        }
        total += m->box->bytes[operand] / run * moved *
                 (1 + w->dram_pages * sqrt(pages_touched(m, operand)));
    }
    return total * w->dram * (1 + w->dram_spread * spread(m));
}

static void add_copies(model *m) {
    const box_weights *w = m->w;
    bool is_ws = m->choice->kind == BOX_MMA_WS;
    /* Narrow copies pass through L1, which gets only the space that shared memory leaves. */
    double used = (double)m->g->shared.total * m->g->resident_blocks /
                  m->box->device->properties.shared_per_processor;
    double crowding = larger(0, used - 0.7) / 0.3;
    for (int input = 0; input < m->box->problem.input_count; input++) {
        const box_shape *shape = &m->g->shape[input];
        cycles *where = shape->is_loaded_once ? &m->block : &m->k_step;
        double copy_bytes = shape->vector * m->size,
               iterations = (double)round_up(shape->partition.iterations,
                                             copy_bytes >= 4 ? BOX_COPIES_AT_ONCE : 8) /
                                2 +
                            shape->partition.iterations / 2.0;
        double warp_copies = iterations * (double)ceil_div(shape->partition.threads, 32);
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
            shape->elements * m->size / CACHE_LINE * w->shared_copy +
            runs * blocks_touched(run, shape->run_alignment, CACHE_LINE) * w->shared_copy_run;
        where->l2 += sectors * SECTOR * w->l2_read + runs * w->l2_read_run;
        double waiting = iterations *
                         (copy_bytes < 4 ? w->wait_load
                          : is_ws        ? w->ws_copy
                                         : w->wait_copy) *
                         (shape->chunks ? w->ws_shifted / w->ws_copy : 1);
        *(shape->is_loaded_once ? &m->block.waiting : &m->copy_waiting) += waiting;
    }
    int summed_modes = m->g->grid_modes - m->g->output_grid_modes;
    m->k_step.issue += m->warps * w->issue_k_step + m->warps * summed_modes * w->issue_grid_mode;
    m->copy_waiting += (is_ws ? w->ws_k_step : w->wait_k_step) + summed_modes * w->wait_grid_mode;
    m->job.issue += m->warps * w->issue_job;
    m->job.waiting += w->wait_job;
    m->block.waiting += m->g->output_grid_modes * w->wait_grid_mode;
}

/* `piece` is the contiguous bytes that one of a warp's store instructions writes. */
static void add_stores(model *m, memory_run piece) {
    const box_shape *shape = &m->g->shape[OPERAND_D];
    double bytes = shape->elements * (double)type_size(m->box->problem.type[OPERAND_D]);
    double pieces = bytes / piece.bytes, partial = bytes * partial_sectors_per_byte(piece);
    m->job.l2 +=
        pieces * (blocks_touched(piece.bytes, piece.alignment, SECTOR) * SECTOR * m->w->l2_write +
                  m->w->l2_write_piece) +
        partial * (m->choice->direct ? m->w->l2_partial_direct : m->w->l2_partial_write);
    m->job.shared += pieces * larger(1, piece.bytes / CACHE_LINE) * m->w->shared_store_piece;
    m->job.partial +=
        (m->choice->direct ? 0 : partial * m->w->partial_thread_map) +
        bytes *
            partial_sectors_per_byte((memory_run){(double)shape->run_bytes, shape->run_alignment}) *
            m->w->partial_box;
}

static void add_output_map(model *m, double at_once) {
    const box_shape *shape = &m->g->shape[OPERAND_D];
    double iterations = (double)round_up(shape->partition.iterations, (int64_t)at_once);
    double warps = (double)ceil_div(shape->partition.threads, 32);
    bool only_permutes =
        m->box->problem.input_count == 1 && m->g->k_steps * m->g->extent[MODE_K] == 1;
    double effort = !m->box->output_has_kernel_type ? 3 : only_permutes ? m->w->permute_effort : 1;
    m->job.issue += warps * iterations * m->w->issue_output * effort;
    m->job.shared += warps * iterations;
    m->job.waiting += iterations * m->w->wait_output * effort *
                      (m->choice->kind == BOX_MMA_WS ? m->w->ws_output : 1);
    add_stores(m, (memory_run){smaller((double)shape->run_bytes,
                                       32.0 * type_size(m->box->problem.type[OPERAND_D])),
                               shape->run_alignment});
}

static void add_packed_stores(model *m) {
    const box_weights *w = m->w;
    const box_shape *shape = &m->g->shape[OPERAND_D];
    double iterations = shape->partition.iterations,
           warps = (double)ceil_div(shape->partition.threads, 32);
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
        for (int j = 0; j < shape->vector_modes; j++)
            together *= m->box->order[input][j] == modes[i] ? taken[i] : 1;
    }
    /* Padding must keep vectors aligned, so lanes that read different vectors reach fewer banks. */
    double spread =
        shape->vector_modes > 1 || shape->chunks ? 1 : larger(1, shape->vector / together);
    return larger(m->size >= 16 ? 2 : 1, distinct * spread * m->size / CACHE_LINE);
}

/* Spreads a warp's lanes over the modes `from`, fastest first, and appends to `modes` and `taken`.
 * Returns their new length. */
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
    const box_weights *w = m->w;
    const box_geometry *g = m->g;
    const box_partition *partition = &g->shape[OPERAND_D].partition;
    int modes[16], summed[PROBLEM_MAX_MODES], inputs = m->box->problem.input_count;
    double taken[16], sum_threads = g->inner_threads * g->outer_threads, wavefronts = 0;
    int count =
        span_lanes(m, m->box->order[OPERAND_D], m->box->rank[OPERAND_D], 32, modes, taken, 0);
    count = span_lanes(m, summed, box_flat_modes(m->box, m->choice, g, MODE_K, summed),
                       smaller(sum_threads, 32.0 / partition->threads), modes, taken, count);
    for (int input = 0; input < inputs; input++)
        wavefronts += read_wavefronts(m, input, modes, taken, count);

    int at_once = g->kernel->rows;
    double warps = (double)ceil_div(partition->threads * (int64_t)sum_threads, 32);
    double groups = (double)ceil_div(partition->iterations, at_once);
    if (inputs == 1 && g->extent[MODE_K] == 1) {
        m->k_step.shared += warps * partition->iterations * wavefronts * w->shared_read;
        add_output_map(m, 1);
        return;
    }
    double outer_rounds =
        groups * (double)ceil_div(g->extent[MODE_K] / g->inner_terms, g->outer_threads);
    double terms = outer_rounds * (double)ceil_div(g->inner_terms, g->inner_threads);
    bool is_complex = type_is_complex(m->box->stored);
    double reads = terms * at_once * inputs, products = reads * (is_complex ? 2 : 0.5);
    m->k_step.issue +=
        warps * ((reads + products / 2) * w->issue_term + outer_rounds * w->issue_outer_term);
    m->k_step.shared += warps * (terms * at_once * wavefronts + outer_rounds) * w->shared_read;
    m->k_step.waiting += (terms + reads / 2) * w->wait_term + outer_rounds * w->wait_outer_term;
    if (type_is_double(m->box->stored))
        m->k_step.tensor += warps * products * m->box->slowdown / 2;
    if (sum_threads > 1)
        m->job.waiting += w->wait_join * (sum_threads > 16 ? 2 : 1);
    add_output_map(m, at_once);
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
    return (memory_run){piece * m->size, (int)lowest_bit(starts)};
}

static void add_direct_stores(model *m, double passes) {
    const box_weights *w = m->w;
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
    /* Rows that do not start on a cache line spread each store over more cache lines. */
    if ((int64_t)direct_piece(m, 1, 32).bytes % 64)
        m->job.l2 += bytes / CACHE_LINE * w->l2_odd_rows;
    /* A sector that two warps share may leave L2 between their stores. */
    partial = bytes * partial_sectors_per_byte(
                          direct_piece(m, 16 * g->kernel->rows, 8 * g->kernel->columns));
    m->job.l2 += partial * w->l2_partial_warp_tile * (passes > 1 ? 1 + w->l2_partial_pass : 1);
    m->job.partial += partial * w->partial_warp_tile;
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

static void add_mma(model *m) {
    const box_weights *w = m->w;
    const box_geometry *g = m->g;
    bool is_16_bit = m->size == 2, is_ws = m->choice->kind == BOX_MMA_WS;
    double parts = type_is_complex(m->box->stored) ? 2 : 1;
    double rows = g->kernel->rows, columns = g->kernel->columns, warp_tiles = g->warp_tiles;
    double k_groups = (double)ceil_div(g->extent[MODE_K], is_16_bit ? 16 : 4);
    double passes = (double)ceil_div(g->warp_tiles, (int64_t)m->warps);
    double wavefronts =
        2 * rows * fragment_wavefronts(m, OPERAND_A) + columns * fragment_wavefronts(m, OPERAND_B);
    double reads = is_16_bit ? wavefronts : 2 * rows + columns,
           products = rows * columns * parts * parts;
    double product_cycles = (is_16_bit ? w->tensor_16_bit : w->tensor) * m->box->slowdown;
    m->k_step.issue += warp_tiles * (w->issue_warp_tile + k_groups * (reads + 1 + products / 2) *
                                                              (is_16_bit ? w->issue_16_bit_read
                                                                         : w->issue_fragment_read));
    m->k_step.shared += warp_tiles * (k_groups * (wavefronts + 1) + reads) * w->shared_read;
    /* With one block on an SM, each warp is tied to one of the four tensor cores. */
    double busy_tiles = is_ws ? (double)round_up(g->warp_tiles, 4) : warp_tiles;
    double converting =
        is_16_bit || type_is_double(m->box->stored) ? 0 : reads * parts * w->tensor_convert;
    m->k_step.tensor += busy_tiles * k_groups * larger(products * product_cycles, converting);
    double sharing = is_ws ? busy_tiles / 4 / passes : 1;
    double group_waiting = products * (is_16_bit ? w->wait_16_bit_product : 1) * sharing *
                           (is_ws ? w->ws_product : w->wait_product);
    m->k_step.waiting +=
        passes *
        (w->wait_warp_tile +
         k_groups * (group_waiting +
                     (w->wait_k_group + wavefronts * w->wait_fragment_read) / (sharing * sharing)));

    double stores = rows * columns * (g->paired_columns ? 1 : 2);
    m->job.issue += warp_tiles * stores *
                    (m->choice->direct ? w->issue_fragment_store : w->issue_fragment_buffer);
    m->job.waiting += passes * stores *
                      (m->choice->direct ? w->wait_fragment_store : w->wait_fragment_buffer) *
                      (is_ws ? w->ws_output : 1);
    if (m->choice->direct) {
        add_direct_stores(m, passes);
    } else {
        m->job.shared += g->shape[OPERAND_D].elements * larger(4, m->size) / CACHE_LINE *
                         w->shared_output_buffer;
        m->job.waiting += w->wait_k_step;
        if (m->choice->packed)
            add_packed_stores(m);
        else
            add_output_map(m, BOX_OUTPUTS_AT_ONCE);
    }
    double entries = g->tiles_along_rows * rows * 16 + g->tiles_along_columns * columns * 8 +
                     g->extent[MODE_BATCH] + g->extent[MODE_K];
    m->block.issue += entries / 32 * w->issue_table;
    m->block.waiting += entries / m->choice->threads * w->wait_table;
}

/* One block's cycles from start to end, if it had the GPU to itself. */
static double block_waiting(const model *m) {
    const box_geometry *g = m->g;
    double jobs = (double)g->jobs_per_block, k_steps = jobs * (double)g->k_steps_per_split;
    double stages = smaller(m->choice->stages, k_steps), memory = m->w->wait_memory;
    double computing = m->k_step.waiting + m->job.waiting / (double)g->k_steps_per_split;
    double stage_turnaround = (computing + m->copy_waiting + memory) / stages;
    if (m->choice->kind != BOX_MMA_WS)
        return m->block.waiting + m->w->wait_block + (stages > 1 ? memory : 0) +
               k_steps * larger(stage_turnaround, computing + m->copy_waiting);
    double each = sqrt(sqrt(fourth_power(stage_turnaround) + fourth_power(m->k_step.waiting) +
                            fourth_power(m->copy_waiting)));
    return m->block.waiting + m->w->ws_block + m->copy_waiting + k_steps * each +
           jobs * m->job.waiting * (1 - 1 / (stages + 1));
}

double box_model(const box_weights *weights, const box_problem *self, const box_choice *choice,
                 const box_geometry *geometry, features *told) {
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
        add_mma(&m);

    /* These count the busiest SM. L2 is shared, so `filled` scales its terms to the average SM. */
    double blocks = (double)ceil_div(geometry->blocks, gpu->processors);
    double jobs = blocks * (double)geometry->jobs_per_block;
    double k_steps = jobs * (double)geometry->k_steps_per_split;
    double filled = (double)geometry->blocks / gpu->processors / blocks;
    double waves = larger(1, blocks / geometry->resident_blocks +
                                 (blocks > geometry->resident_blocks ? 0.3 : 0));
    const double terms[] = {
        k_steps * m.k_step.issue + jobs * m.job.issue + blocks * m.block.issue,
        k_steps * m.k_step.shared + jobs * m.job.shared + blocks * m.block.shared,
        k_steps * m.k_step.tensor,
        jobs * m.job.partial * filled,
        (k_steps * m.k_step.l2 + jobs * m.job.l2 + blocks * m.block.l2) * larger(filled, 0.5),
        (geometry->resident_blocks == 1 ? blocks : waves) * block_waiting(&m),
        dram_bytes(&m) / gpu_copy_rate(self->device) * gpu->clock_hz};
    double powers = 0;
    for (int i = 0; i < COUNT_OF(terms); i++)
        powers += fourth_power(terms[i]);
    double scale = choice->kind == BOX_ELEMENTWISE ? weights->elementwise_scale
                   : choice->kind == BOX_MMA
                       ? (geometry->jobs_per_block == 1 ? weights->mma_one_job : weights->mma_scale)
                       : weights->ws_scale;
    /* Nothing overlaps the first k step's loads, and the last blocks run alone. */
    scale *= 1 +
             geometry->resident_blocks *
                 (weights->first_k_step / k_steps + weights->last_block / blocks) +
             weights->idle_share * (1 - filled) + weights->spread * spread(&m);
    double total = sqrt(sqrt(powers)) * scale;
    if (told) {
        add_terms(told, terms, COUNT_OF(terms), total, self->device, self->bytes);
        add_feature(told, filled);
        int input = box_larger_input(self);
        add_logarithm(told, times_read(&m, input));
        add_logarithm(told, self->problem.input_count > 1 ? times_read(&m, !input) : 1);
        for (int i = 0; i < 2; i++) {
            add_logarithm(told, boxes_until_continued(&m, i ? OPERAND_D : input));
            add_logarithm(told, pages_touched(&m, i ? OPERAND_D : input));
        }
        const memory_run piece = choice->direct
                                     ? direct_piece(&m, 8, geometry->paired_columns ? 8 : 4)
                                     : (memory_run){1, 1};
        add_run(told, piece);
        box_add_features(self, choice, geometry, told);
    }
    return GPU_LAUNCH_SECONDS + total / gpu->clock_hz +
           split_k_seconds(self->device, &self->problem, geometry->splits);
}

double box_predict(const box_weights *weights, const box_problem *self, const box_choice *choice,
                   const box_geometry *geometry) {
    features told;
    features *wanted = start_features(&told, self->floor_seconds);
    return corrected(&box_correction, &told, box_model(weights, self, choice, geometry, wanted));
}
