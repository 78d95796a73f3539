/* Predicts the GETT kernel's time. A k step takes about as long as the busiest of the tensor cores,
 * L1, L2 and the producer warps. Each job then stores its tile, and DRAM bounds the whole.
 * cost/weights.h says what each weight is. */
#include "base/integer.h"
#include "contract/gpu/cost/sectors.h"
#include "contract/gpu/gett/gett.h"
#include "contract/gpu/machine.h"
#include "contract/gpu/split_k.h"
#include "tensor/type.h"

#include <math.h>

/* An SM's cycles in one k step. */
typedef struct k_step_cycles {
    double tensor, shared, l2, producing;
} k_step_cycles;

typedef struct model {
    const gett_weights *w;
    const gett_problem *flat;
    const gett_choice *choice;
    const gett_geometry *g;
    double lines[2]; /* in the average tile */
} model;

/* Along one side, the fragments of the two warps that share the busiest tensor core. */
static double busiest_share(int fragments, int warps) {
    int each = fragments / warps, more = fragments % warps;
    return warps == 2   ? fragments
           : warps == 8 ? 2 * each + (more > 0) + (more > 4)
                        : each + (more > 0);
}

static void add_products(const model *m, k_step_cycles *cycles) {
    const gett_geometry *g = m->g;
    bool is_complex = type_is_complex(m->flat->problem.compute);
    double products = is_complex ? 4 : 1, reads = 0;
    for (int side = 0; side < 2; side++) {
        int full = m->choice->fragments[side], unit = g->tile_lines[side] / full;
        int last =
            (int)ceil_div(m->flat->extent[MODE_M + side], unit) - (g->tiles[side] - 1) * full;
        /* The short last tiles save time only if there are enough jobs for every block to get some.
         */
        double share = busiest_share(full, g->warps[side]);
        double saved = share - busiest_share(last, g->warps[side]);
        products *= share - saved / g->tiles[side] * (g->jobs > INT64_C(4) * g->blocks);
        reads += m->lines[side] / 8 * g->warps[!side];
    }
    double k_groups = GETT_K_STEP_TERMS / 4.0;
    double converted = type_is_double(m->flat->problem.compute) ? 0 : reads * (is_complex ? 2 : 1);
    cycles->tensor =
        k_groups * (products * m->w->product * gpu_slowdown(m->flat->device, GPU_UNIT_TENSOR_F64) +
                    converted * m->w->convert) +
        m->w->k_step;
    cycles->shared = k_groups * reads * m->flat->size / 4 * m->w->read;
}

static void add_copies(const model *m, int side, k_step_cycles *cycles) {
    const gett_weights *w = m->w;
    int window[MODE_ROLE_COUNT], vector = m->g->vector[side];
    gett_pattern_window(side, m->choice->pattern[side], vector, window);
    memory_run pattern = gett_run_in_window(m->flat, side, window);
    window[MODE_K] = GETT_K_STEP_TERMS;
    window[MODE_M + side] = m->g->tile_lines[side];
    /* Narrow copies pass through L1, which keeps a k step's sectors if it is large enough. */
    bool narrow = vector * m->flat->size < 16;
    memory_run fetched =
        narrow || m->choice->through_l1[side] ? gett_run_in_window(m->flat, side, window) : pattern;
    double bytes = m->lines[side] * GETT_K_STEP_TERMS * m->flat->size;
    double copies = m->lines[side] * GETT_K_STEP_TERMS / 32 / vector;
    double crowding = larger(
        0, m->g->shared_bytes / (double)m->flat->device->properties.shared_per_processor - 0.7);
    cycles->shared +=
        copies * (narrow ? w->narrow_copy + crowding * w->crowded_copy : w->copy) +
        bytes * (blocks_per_byte(pattern, CACHE_LINE) *
                     (narrow ? w->narrow_cache_line : w->cache_line) +
                 blocks_per_byte(pattern, SECTOR) * (narrow ? w->narrow_sector : w->sector));
    cycles->l2 += bytes * (blocks_per_byte(fetched, SECTOR) * w->l2_sector +
                           blocks_per_byte(pattern, CACHE_LINE) * w->l2_cache_line);
    cycles->producing += copies * w->issue;
}

/* Returns the cycles that the consumers spend storing a tile. *partial_cycles gets those that L2
 * spends on its partial sectors, in parallel. */
static double output_cycles(const model *m, double *partial_cycles) {
    const gett_weights *w = m->w;
    const int *lines = m->g->tile_lines, rows = lines[0] / m->g->warps[0], size = m->flat->size;
    memory_run piece = gett_run_in_window(m->flat, OPERAND_D, (const int[]){1, 8, 4, 1});
    memory_run column = gett_run_in_window(m->flat, OPERAND_D, (const int[]){1, rows, 1, 1});
    memory_run tile =
        gett_run_in_window(m->flat, OPERAND_D, (const int[]){1, lines[0], lines[1], 1});
    double aligned = m->flat->aligns_to_sectors ? smaller(1, column.bytes / (rows * size)) : 0;
    double partial = aligned * partial_sectors_per_byte(column) +
                     (1 - aligned) * partial_sectors_per_byte(piece);
    double bytes = m->lines[0] * m->lines[1] * size;
    bool small = piece.bytes < SECTOR && piece.alignment >= piece.bytes;
    *partial_cycles = bytes * (partial * (small ? w->partial_small : w->partial) +
                               partial_sectors_per_byte(tile) * w->partial_tile);
    return w->job + m->flat->digit_count * w->job_digit +
           bytes * (w->store / 32 / size + blocks_per_byte(piece, SECTOR) * w->store_sector +
                    blocks_per_byte(piece, CACHE_LINE) * w->store_cache_line +
                    partial * w->store_partial + partial_sectors_per_byte(tile) * w->store_shared);
}

static double tail_cycles(const model *m) {
    const gett_tail *tail = &m->g->tail;
    if (tail->jobs == 0)
        return 0;
    double sums = m->lines[0] * m->lines[1] * (type_is_complex(m->flat->problem.compute) ? 2 : 1);
    return m->w->tail + m->w->tail_sum * sums *
                            (tail->pieces_per_job + larger(1, tail->remainders_per_block / 2.0));
}

static double dram_bytes(const model *m) {
    const gett_geometry *g = m->g;
    double kept = m->flat->device->properties.l2_bytes / 3.0, total = 0;
    double together = larger(1, (double)g->blocks / m->flat->inner_batches);
    int columns = (int)smaller(g->tiles[1], larger(g->strip_width, together / g->tiles[0]));
    int rows = (int)smaller(g->tiles[0], larger(1, together / columns));
    const int together_window[] = {m->flat->inner_batches, rows * g->tile_lines[0],
                                   columns * g->tile_lines[1], 8 * GETT_K_STEP_TERMS};
    const int k_step_window[] = {1, g->tile_lines[0], g->tile_lines[1], GETT_K_STEP_TERMS};
    for (int operand = 0; operand < OPERAND_COUNT; operand++) {
        if (operand == OPERAND_C && m->flat->problem.addend == ADDEND_UNUSED)
            continue;
        double bytes = m->flat->bytes[operand];
        double matrix = bytes / m->flat->extent[MODE_BATCH] * m->flat->inner_batches / g->splits;
        if (operand < OPERAND_C && matrix > kept)
            bytes *=
                operand == OPERAND_A ? (double)g->tiles[1] / columns : (double)g->tiles[0] / rows;
        double spread =
            m->flat->bytes[operand] < kept
                ? 1
                : 64 * blocks_per_byte(gett_run_in_window(m->flat, operand, together_window), 64);
        total +=
            bytes * ((operand == OPERAND_D ? m->w->dram_write : m->w->dram_read) * spread +
                     m->w->dram_run / gett_run_in_window(m->flat, operand, k_step_window).bytes);
    }
    return total;
}

/* The 2 MiB pages that a window of an operand touches, each of which needs a TLB entry. */
static double pages_touched(const gett_problem *flat, int operand,
                            const int window[MODE_ROLE_COUNT]) {
    double pages = 1;
    for (int i = 0; i < flat->rank[operand]; i++) {
        const flat_digit *digit = &flat->digits[flat->order[operand][i]];
        double values = smaller(digit->extent, (double)window[digit->role] / digit->flat_stride);
        double apart = fabs((double)digit->stride[operand]) * flat->size / (2 << 20);
        if (values > 1)
            pages = smaller(pages * values, pages + (values - 1) * apart);
    }
    return pages;
}

/* What the correction is told of a choice, beside the model's terms. */
static void add_features(const model *m, features *out) {
    const gett_problem *flat = m->flat;
    const gett_geometry *g = m->g;
    const int tile[] = {1, g->tile_lines[0], g->tile_lines[1], GETT_K_STEP_TERMS};
    double all = flat->bytes[OPERAND_A] + flat->bytes[OPERAND_B] + flat->bytes[OPERAND_D];
    add_logarithm(out, flat->size);
    add_feature(out, type_is_complex(flat->problem.compute));
    add_feature(out, flat->digit_count);
    add_feature(out, flat->aligns_to_sectors);
    add_feature(out, g->stages);
    add_feature(out, g->shared_bytes / (double)flat->device->properties.shared_per_processor);
    add_logarithm(out, flat->inner_batches);
    add_logarithm(out, g->terms_per_split);
    add_logarithm(out, g->splits);
    add_logarithm(out, g->strip_width);
    add_logarithm(out, (double)g->jobs / g->blocks);
    add_logarithm(out, g->warps[0]);
    for (int side = 0; side < 2; side++) {
        int window[MODE_ROLE_COUNT];
        gett_pattern_window(side, m->choice->pattern[side], g->vector[side], window);
        add_feature(out, flat->bytes[side] / all);
        add_feature(out, m->choice->pattern[side] == PATTERN_ALONG_TERMS);
        add_feature(out, m->choice->pattern[side] == PATTERN_ALONG_LINES);
        add_feature(out, (double)m->choice->fragments[side] / g->warps[side]);
        add_feature(out, m->lines[side] / g->tile_lines[side]);
        add_logarithm(out, g->tiles[side]);
        add_logarithm(out, g->vector[side] * flat->size);
        add_run(out, gett_run_in_window(flat, side, window));
        add_run(out, gett_run_in_window(flat, side, tile));
    }
    add_run(out, gett_run_in_window(flat, OPERAND_D, (const int[]){1, 8, 4, 1}));
    add_run(out, gett_run_in_window(flat, OPERAND_D, tile));
    add_run(out,
            gett_run_in_window(flat, OPERAND_D, (const int[]){1, tile[1] / g->warps[0], 1, 1}));
    /* What a job reads in a few k steps, and what its neighbours on each side complete. */
    for (int i = 0; i < COUNT_OF(MATRICES); i++) {
        const int windows[3][MODE_ROLE_COUNT] = {
            {flat->inner_batches, tile[1], tile[2], 8 * tile[3]},
            {1, 8 * tile[1], tile[2], tile[3]},
            {1, tile[1], 8 * tile[2], tile[3]}};
        for (int j = 0; j < COUNT_OF(windows); j++)
            add_logarithm(out, gett_run_in_window(flat, MATRICES[i], windows[j]).bytes);
    }
    int summed_digits = 0;
    for (int i = 0; i < flat->digit_count; i++)
        summed_digits += flat->digits[i].role == MODE_K;
    add_feature(out, summed_digits);
    add_feature(out, m->choice->through_l1[0]);
    add_feature(out, flat->evicts_output);
    add_feature(out, m->choice->through_l1[1]);
    for (int i = 0; i < COUNT_OF(MATRICES); i++) {
        const int two_k_steps[] = {1, tile[1], tile[2], 2 * tile[3]};
        add_logarithm(out, pages_touched(flat, MATRICES[i], two_k_steps));
        add_logarithm(out, flat->bytes[MATRICES[i]]);
    }
    /* The cache lines that L1 must keep for a k step, as a share of its own. */
    double l1_bytes = 256 * 1024 - g->shared_bytes;
    for (int side = 0; side < 2; side++) {
        bool passes_l1 = g->vector[side] * flat->size < 16 || m->choice->through_l1[side];
        double lines = m->lines[side] * GETT_K_STEP_TERMS * flat->size *
                       blocks_per_byte(gett_run_in_window(flat, side, tile), CACHE_LINE);
        add_feature(out, passes_l1 ? smaller(4, lines * CACHE_LINE / l1_bytes) : 0);
    }
}

/* Whether a whole job reads one range of each input, and how many bytes it keeps in flight. */
static void add_streaming_features(const model *m, features *out) {
    const gett_geometry *g = m->g;
    const int job[] = {1, g->tile_lines[0], g->tile_lines[1], g->terms_per_split};
    double in_flight = 0;
    for (int side = 0; side < 2; side++) {
        add_logarithm(out, gett_run_in_window(m->flat, side, job).bytes);
        in_flight += m->lines[side] / g->tiles[!side];
    }
    add_logarithm(out, in_flight * m->flat->size * (g->stages - 1));
}

double gett_model(const gett_weights *weights, const gett_problem *self, const gett_choice *choice,
                  const gett_geometry *geometry, features *told) {
    model m = {weights, self, choice, geometry, {0}};
    for (int side = 0; side < 2; side++)
        m.lines[side] = (double)self->extent[MODE_M + side] / geometry->tiles[side];
    k_step_cycles busy = {.producing = weights->producer_k_step};
    add_products(&m, &busy);
    add_copies(&m, 0, &busy);
    add_copies(&m, 1, &busy);
    const device_properties *gpu = &self->device->properties;
    double jobs = (double)ceil_div(geometry->jobs, geometry->blocks);
    double waves = gett_waves(self, geometry);
    double filled = (double)geometry->jobs / waves / gpu->processors;
    double fetching = norm(norm(busy.shared, busy.l2 * larger(filled, 0.5)), busy.producing);
    double each =
        sharp_norm(sharp_norm(busy.tensor, fetching),
                   (weights->latency + fetching) / (geometry->stages - 1 + weights->overlap));
    double k_steps = (double)round_up(geometry->terms_per_split, 4) / GETT_K_STEP_TERMS;
    double partial, output = output_cycles(&m, &partial);
    double dram = dram_bytes(&m) / gpu_copy_rate(self->device) * gpu->clock_hz;
    double all = waves * k_steps, tail = tail_cycles(&m);
    double cycles = norm(norm(all * each + jobs * output, jobs * partial * filled), dram) + tail;
    if (told) {
        const double terms[] = {
            all * busy.tensor, all * busy.shared, all * busy.l2,           all * busy.producing,
            all * each,        jobs * output,     jobs * partial * filled, dram};
        add_terms(told, terms, COUNT_OF(terms), cycles, self->device, self->bytes);
        add_feature(told, filled);
        add_features(&m, told);
        add_feature(told, choice->prefetches);
        add_feature(told, choice->has_tail);
        add_feature(told, tail / cycles);
        add_feature(told, (jobs - waves) / jobs);
        add_streaming_features(&m, told);
    }
    return GPU_LAUNCH_SECONDS + (cycles + weights->start) / gpu->clock_hz +
           split_k_seconds(self->device, &self->problem, geometry->splits);
}

double gett_predict(const gett_weights *weights, const gett_problem *self,
                    const gett_choice *choice, const gett_geometry *geometry) {
    features told;
    features *wanted = start_features(&told, self->floor_seconds);
    return corrected(&gett_correction, &told, gett_model(weights, self, choice, geometry, wanted));
}
