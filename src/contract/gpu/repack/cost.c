/* Predicts the repack kernel's time. The loader, the consumers and the store warps work at once, so
 * a job takes about as long as the busiest of them, of shared memory and of L2, and DRAM bounds the
 * whole. cost/weights.h says what each weight is. */
#include "base/integer.h"
#include "contract/gpu/machine.h"
#include "contract/gpu/repack/repack.h"
#include "contract/gpu/split_k.h"
#include "tensor/type.h"

typedef struct model {
    const repack_weights *w;
    const repack_problem *facts;
    const repack_choice *choice;
    const repack_geometry *g;
    bool is_loaded[2];            /* in every k step */
    double fragments[2];          /* of a k step */
    double ragged;                /* the share of the k steps that overlap another */
    double outputs;               /* of a box */
    memory_run box[3], nearby[3]; /* of one box, and of those that move at about the same time */
    double reads[2];              /* how often DRAM supplies each input */
    double packing_lines[2];      /* the cache lines that a warp's read touches, when it packs */
} model;

/* The units of the busier of a block's two multiplying warpgroups. */
static int own_units(const repack_geometry *g) {
    return (g->units + 1) / 2;
}

static bool prefetches(const model *m, int side) {
    return m->choice->prefetches && !m->choice->packs[side] && !m->choice->bulk[side];
}

/* The cycles that shared memory is busy for a k step. */
static double shared_cycles(const model *m) {
    const repack_weights *w = m->w;
    const repack_geometry *g = m->g;
    /* Each instruction reads its columns, and a packed A's rows; it has at most 192 columns. */
    const int columns = g->kernel->columns;
    const int lines = columns + m->choice->packs[0] * (columns > 192 ? 2 : 1) * REPACK_UNIT_ROWS;
    double cycles = g->units * g->groups * lines / 4.0 * w->shared_product;
    for (int side = 0; side < 2 && m->is_loaded[side]; side++) {
        const repack_layout *raw = &g->layout[side];
        if (side == 1 || m->choice->packs[side])
            cycles += m->fragments[side] * 4 * w->shared_packed;
        if (m->choice->packs[side])
            continue;
        const int sharing_terms = side ? 2 : own_units(g);
        cycles += m->fragments[side] *
                  (8 * raw->conflicts * w->shared_gather + w->shared_terms / sharing_terms);
        cycles +=
            raw->runs * (m->choice->bulk[side] ? raw->chunks * w->shared_bulk
                                               : raw->chunks * w->shared_chunk + w->shared_run);
    }
    return cycles;
}

/* The cycles that the busier warpgroup takes for a k step, if nothing hinders it. */
static double consumer_cycles(const model *m) {
    const repack_weights *w = m->w;
    const repack_geometry *g = m->g;
    const int units = own_units(g);
    const double fixed = w->k_step + !m->choice->packs[1] * w->buffer;
    const double product = g->kernel->columns / 2.0 * w->product;
    if (m->choice->packs[0])
        return fixed + units * g->groups * (product + w->packed_group);
    const double singles = m->ragged * g->groups + (1 - m->ragged) * (g->groups % 2);
    const double gather = w->gather + w->gather_conflict * g->layout[0].conflicts;
    return fixed + w->raw_k_step + product + m->ragged * g->groups * w->mask +
           singles * (w->terms + units * (w->issue + norm(w->batch + gather, product))) +
           (g->groups - singles) / 2 *
               (w->terms + units * (w->issue + norm(w->batch + 2 * gather, 2 * product)));
}

static double repacker_cycles(const model *m) {
    const repack_weights *w = m->w;
    const repack_geometry *g = m->g;
    if (!m->is_loaded[1] || m->choice->packs[1])
        return 0;
    const int batches = (g->groups + 1) / 2;
    const double tasks = ceil(batches * m->fragments[1] / g->groups / g->repacker_warps);
    return w->repack + smaller(batches, tasks) * w->repack_terms +
           tasks * (w->repack_task +
                    (double)g->groups / batches *
                        (w->repack_group + w->gather_conflict * g->layout[1].conflicts));
}

static double tensor_cycles(const model *m) {
    const repack_geometry *g = m->g;
    double slowdown = gpu_wgmma_slowdown(m->facts->device);
    return g->units * g->groups * g->kernel->columns / 2.0 * m->w->tensor * slowdown;
}

/* Returns the loader's cycles for a k step. *l2 gets those of L2. */
static double loading_cycles(const model *m, double *l2) {
    const repack_weights *w = m->w;
    const repack_geometry *g = m->g;
    double cycles = w->load_k_step;
    *l2 = 0;
    for (int side = 0; side < 2; side++) {
        const repack_layout *raw = &g->layout[side];
        if (m->is_loaded[side] && m->choice->packs[side]) {
            *l2 += g->box_bytes[side] * w->l2_packed / CACHE_LINE;
        } else if (m->is_loaded[side]) {
            const memory_run run = {2.0 * raw->run, m->box[side].alignment};
            const bool is_bulk = m->choice->bulk[side];
            int rounds = is_bulk ? (raw->runs - 1) / g->loader_warps + 1
                                 : (raw->runs * raw->chunks - 1) / (128 * g->loader_warps) + 1;
            cycles += w->load_box + rounds * (is_bulk ? w->load_run : w->load_round);
            *l2 +=
                raw->runs *
                (blocks_touched(run.bytes, run.alignment, SECTOR) * w->l2_sector +
                 blocks_touched(run.bytes, run.alignment, CACHE_LINE) * w->l2_cache_line +
                 (is_bulk ? w->l2_bulk_run : raw->chunks * !raw->is_aligned * w->l2_shifted_chunk));
        }
    }
    return cycles;
}

/* A job's cycles of each kind, for its stores. */
typedef struct storing {
    double consumers, shared, store_warps, l2;
} storing;

static storing image_cycles(const model *m) {
    const repack_weights *w = m->w;
    const repack_geometry *g = m->g;
    const repack_layout *image = &g->layout[REPACK_D];
    const int threads = 32 * g->store_warps;
    const int rounds = (image->runs * image->chunks - 1) / (4 * threads) + 1;
    const int end_rounds = image->is_aligned ? 0 : (image->runs * 16 - 1) / (4 * threads) + 1;
    const memory_run run = {2.0 * image->run, m->box[REPACK_D].alignment};
    double writes =
        g->extent[MODE_BATCH] * g->slots[0] * g->slots[1] / (g->is_paired ? 64.0 : 32.0);
    return (storing){
        .consumers =
            own_units(g) * (w->scatter_unit +
                            g->slots[1] * (g->is_paired ? w->scatter_paired : w->scatter_column)),
        .shared = writes * (image->conflicts * w->shared_scatter + w->shared_image),
        .store_warps = w->store_job + rounds * w->store_round + end_rounds * w->store_end_round,
        .l2 = image->runs *
              (blocks_touched(run.bytes, run.alignment, CACHE_LINE) * w->store_cache_line +
               run.bytes / SECTOR * (g->evicts ? w->store_evicted : w->store_sector) +
               partial_sectors(run.bytes, run.alignment) * w->partial)};
}

static storing direct_cycles(const model *m) {
    const repack_weights *w = m->w;
    const repack_geometry *g = m->g;
    const problem *p = &m->facts->problem;
    /* Sixteen lanes go along the side of D's fastest line, as far as those are adjacent. */
    double adjacent = 1;
    for (int side = 0; side < 2; side++) {
        const repack_modes *lines = &g->flat[MODE_M + side];
        int run = 1;
        for (int i = 0; i < lines->count && m->facts->stride[REPACK_D][lines->modes[i]] == run; i++)
            run *= m->choice->tile[lines->modes[i]];
        adjacent = larger(adjacent, smaller(run, REPACK_FRAGMENT));
    }
    int size = g->splits > 1 ? 4 : type_size(p->type[OPERAND_D]);
    const memory_run run = {adjacent * size, (int)smaller(m->box[REPACK_D].alignment, 32)};
    bool reads_c = p->addend != ADDEND_UNUSED && g->splits == 1;
    int fragments = own_units(g) * g->slots[1] / REPACK_FRAGMENT;
    return (storing){.consumers = fragments * (w->direct_fragment + reads_c * w->direct_addend),
                     .l2 = m->outputs / adjacent *
                           (blocks_touched(run.bytes, run.alignment, SECTOR) * w->direct_sector +
                            partial_sectors(run.bytes, run.alignment) * w->direct_partial)};
}

/* Widens a window by so many boxes, taken in the order of a list of modes. */
static void widen(const model *m, const repack_modes *list, int64_t boxes, int *window) {
    for (int i = 0; i < list->count && boxes > 1; i++) {
        int mode = list->modes[i];
        window[mode] = (int)min_i64(m->facts->extent[mode], window[mode] * boxes);
        boxes /= m->g->boxes[mode];
    }
}

/* An input is read again for each box along a mode that it lacks, unless L2 has kept it. */
static double count_reads(const model *m, int side) {
    const repack_geometry *g = m->g;
    double kept = m->w->l2_share * m->facts->device->properties.l2_bytes;
    double bytes = (double)g->k_steps_per_split * g->box_bytes[side], jobs = 1, reads = 1;
    for (int i = 0; i < g->grid.count && m->is_loaded[side]; i++) {
        int mode = g->grid.modes[i];
        if (repack_input_has(m->facts, side, mode)) {
            bytes *= g->boxes[mode];
        } else {
            double crowding = fourth_power((bytes + 2 * jobs * m->outputs) / kept);
            double later = smaller(g->boxes[mode] - 1, (g->boxes[mode] - 1) * jobs / g->blocks);
            reads *= 1 + later * crowding / (1 + crowding);
        }
        jobs *= g->boxes[mode];
    }
    return reads;
}

static double dram_bytes(model *m) {
    const repack_weights *w = m->w;
    const repack_geometry *g = m->g;
    const double l2_bytes = m->facts->device->properties.l2_bytes;
    int window[REPACK_MAX_MODES];
    memcpy(window, m->choice->tile, sizeof window);
    widen(m, &g->grid, g->blocks, window);
    widen(m, &g->summed, min_i64(g->k_steps_per_split, 4), window);
    double total = 0;
    for (int operand = 0; operand < 3; operand++) {
        const bool writes = operand == REPACK_D;
        double bytes = m->facts->bytes[operand];
        m->nearby[operand] = repack_run_in_window(m->facts, operand, window);
        if (!writes)
            m->reads[operand] = count_reads(m, operand);
        if (!writes && m->choice->packs[operand]) {
            bytes = (double)g->packed_bytes[operand];
            total += bytes * (w->dram_packed + w->dram_reread * (m->reads[operand] - 1));
            continue;
        }
        const int burst = !writes && prefetches(m, operand) ? CACHE_LINE : 64;
        double spread =
            bytes < l2_bytes / 3 ? 1 : burst * blocks_per_byte(m->nearby[operand], burst);
        if (writes && m->facts->problem.addend != ADDEND_UNUSED)
            bytes *= 2;
        if (!writes)
            bytes *= 1 + w->dram_reread * (m->reads[operand] - 1);
        total += bytes * ((!writes     ? w->dram_read
                           : g->evicts ? w->dram_evicted
                                       : w->dram_write) *
                              spread +
                          (writes                ? w->dram_write_run
                           : burst == CACHE_LINE ? w->dram_prefetched_run
                                                 : w->dram_read_run) /
                              m->box[operand].bytes +
                          w->dram_page / m->nearby[operand].bytes +
                          writes * w->dram_partial * partial_sectors_per_byte(m->nearby[operand]));
    }
    return total;
}

/* The cache lines that some lanes touch, on the first values of a flat index. */
static double lines_touched(const model *m, int side, const repack_modes *flat, double lanes) {
    double lines = 1;
    for (int i = 0; i < flat->count && lanes > 1; i++) {
        double count = smaller(lanes, m->choice->tile[flat->modes[i]]);
        lines *= 1 + (count - 1) * smaller(1, m->facts->stride[side][flat->modes[i]] / 64.0);
        lanes /= count;
    }
    return lines;
}

static double packing_cycles(model *m) {
    const repack_weights *w = m->w;
    const repack_geometry *g = m->g;
    const brim_device *device = m->facts->device;
    double busy = 0, bytes = 0;
    for (int side = 0; side < 2; side++) {
        if (!m->choice->packs[side])
            continue;
        const memory_run run = m->box[side];
        m->packing_lines[side] = lines_touched(m, side, &g->flat[MODE_M + side], 8) *
                                 lines_touched(m, side, &g->flat[MODE_K], 4);
        busy += (double)g->packed_bytes[side] / 64 *
                (w->pack_read + m->packing_lines[side] * w->pack_cache_line +
                 64 * blocks_per_byte(run, SECTOR) * w->pack_sector);
        double spread = m->facts->bytes[side] < device->properties.l2_bytes / 3.0
                            ? 1
                            : SECTOR * blocks_per_byte(run, SECTOR);
        bytes += (double)g->packed_bytes[side] + spread * m->facts->bytes[side];
    }
    return busy == 0 ? 0
                     : w->pack_start + norm(busy / device->properties.processors,
                                            w->pack_dram * bytes / gpu_copy_rate(device) *
                                                device->properties.clock_hz);
}

/* What the correction is told of a choice, beside the model's terms. */
static void add_features(const model *m, features *out) {
    const repack_geometry *g = m->g;
    const double *bytes = m->facts->bytes, all = bytes[0] + bytes[1] + bytes[REPACK_D];
    add_feature(out, g->kernel->columns);
    add_feature(out, g->stages);
    add_feature(out, g->images);
    add_feature(out, g->loader_warps);
    add_feature(out, g->is_paired);
    add_feature(out, g->evicts);
    add_feature(out, prefetches(m, 0) || prefetches(m, 1));
    add_feature(out, m->ragged);
    add_feature(out, m->choice->holds_b);
    add_feature(out, g->groups % 2);
    add_logarithm(out, g->groups);
    add_logarithm(out, g->units);
    add_logarithm(out, g->extent[MODE_BATCH]);
    add_logarithm(out, (double)g->k_steps_per_split);
    add_logarithm(out, (double)g->splits);
    add_logarithm(out, (double)g->jobs / g->blocks);
    for (int side = 0; side < 2; side++) {
        add_feature(out, m->choice->packs[side]);
        add_feature(out, m->choice->bulk[side] && !m->choice->packs[side]);
        add_feature(out, bytes[side] / all);
        add_feature(out, m->packing_lines[side]);
        add_logarithm(out, g->extent[MODE_M + side]);
        add_logarithm(out, g->box_bytes[side]);
        add_logarithm(out, m->reads[side]);
    }
    for (int operand = 0; operand < 3; operand++) {
        const repack_layout *layout = &g->layout[operand];
        add_feature(out, layout->runs ? layout->conflicts : 0);
        add_logarithm(out, layout->runs + 1);
        add_run(out, m->box[operand]);
        add_logarithm(out, m->nearby[operand].bytes);
    }
}

double repack_model(const repack_weights *weights, const repack_problem *self,
                    const repack_choice *choice, const repack_geometry *geometry, features *told) {
    const repack_weights *w = weights;
    const repack_geometry *g = geometry;
    const device_properties *gpu = &self->device->properties;
    model m = {.w = w,
               .facts = self,
               .choice = choice,
               .g = g,
               .is_loaded = {true, !choice->holds_b},
               .outputs = g->extent[MODE_BATCH] * g->extent[MODE_M] * g->extent[MODE_N]};
    for (int operand = 0; operand < 3; operand++)
        m.box[operand] = repack_run_in_window(self, operand, choice->tile);
    for (int i = 0; i < g->summed.count; i++) {
        const int mode = g->summed.modes[i];
        m.ragged +=
            (self->extent[mode] % choice->tile[mode] != 0) * (1 - m.ragged) / g->boxes[mode];
    }
    for (int side = 0; side < 2; side++)
        m.fragments[side] = (double)g->box_bytes[side] / (REPACK_FRAGMENT * REPACK_SLOT_BYTES);

    const double jobs = (double)ceil_div(g->jobs, g->blocks),
                 k_steps = (double)g->k_steps_per_split;
    const double filled = (double)g->jobs / jobs / gpu->processors;
    const storing store = g->images ? image_cycles(&m) : direct_cycles(&m);
    double l2, loading = loading_cycles(&m, &l2);
    double waiting = k_steps *
                     (w->latency + larger(loading, l2) + w->repack_latency * repacker_cycles(&m)) /
                     (g->stages - 1 + w->overlap);
    double shared = k_steps * shared_cycles(&m) + store.shared;
    double scattering = norm(store.consumers, g->images ? store.shared : store.l2);
    double tensor = k_steps * tensor_cycles(&m);
    double consumers = w->job + norm(k_steps * consumer_cycles(&m), tensor) + scattering;
    /* With one image, the stores overlap only the next job's products. */
    double store_warps = norm(store.store_warps, store.l2) + (g->images == 1) * scattering;
    l2 = (k_steps * l2 + store.l2) * larger(filled, 0.5);
    double repacking = k_steps * repacker_cycles(&m);
    double each =
        sharp_norm(sharp_norm(norm(sharp_norm(consumers, repacking), shared), store_warps),
                   sharp_norm(sharp_norm(k_steps * loading, waiting), l2));
    double dram = dram_bytes(&m) / gpu_copy_rate(self->device) * gpu->clock_hz;
    double packing = packing_cycles(&m);
    double cycles = norm(jobs * each, dram) + packing + w->start + w->ramp * each / k_steps;
    if (told) {
        const double terms[] = {jobs * consumers, jobs * tensor,      jobs * scattering,
                                jobs * shared,    jobs * waiting,     jobs * k_steps * loading,
                                jobs * l2,        jobs * store_warps, dram,
                                packing,          jobs * repacking};
        const double bytes[OPERAND_COUNT] = {self->bytes[0], self->bytes[1], 0,
                                             self->bytes[REPACK_D]};
        add_terms(told, terms, COUNT_OF(terms), cycles, self->device, bytes);
        add_feature(told, filled);
        add_features(&m, told);
    }
    return GPU_LAUNCH_SECONDS + cycles / gpu->clock_hz +
           split_k_seconds(self->device, &self->problem, g->splits);
}

double repack_predict(const repack_weights *weights, const repack_problem *self,
                      const repack_choice *choice, const repack_geometry *geometry) {
    features told;
    features *wanted = start_features(&told, self->floor_seconds);
    return corrected(&repack_correction, &told,
                     repack_model(weights, self, choice, geometry, wanted));
}
