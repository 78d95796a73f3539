/* Predicts the GETT kernel's time. A step takes about as
 * long as the busiest of the tensor cores, L1, L2 and the copying warps. The output is written
 * between jobs, and DRAM bounds the whole. */
#include "base/integer.h"
#include "contract/gpu/cost/sectors.h"
#include "contract/gpu/gett/gett.h"
#include "contract/gpu/machine.h"
#include "contract/gpu/split_k.h"
#include "tensor/type.h"

#include <math.h>

/* A multiprocessor's cycles. */
typedef struct step_cycles {
    double tensor, shared, l2, copying;
} step_cycles;

typedef struct model {
    const gpu_weights *w;
    const gett_problem *flat;
    const gett_choice *choice;
    const gett_geometry *g;
    double lines[2]; /* in the average tile */
} model;

/* The aligned blocks of memory that each byte of a run brings. */
static double blocks_per_byte(memory_run run, int block) {
    return blocks_touched(run.bytes, run.alignment, block) / run.bytes;
}

/* Along one side, the fragments of the two warps that share the busiest tensor core. */
static double busiest_share(int fragments, int warps) {
    int each = fragments / warps, more = fragments % warps;
    return warps == 2   ? fragments
           : warps == 8 ? 2 * each + (more > 0) + (more > 4)
                        : each + (more > 0);
}

static void add_products(const model *m, step_cycles *cycles) {
    const gett_geometry *g = m->g;
    bool is_complex = type_is_complex(m->flat->problem.compute);
    double products = is_complex ? 4 : 1, reads = 0;
    for (int side = 0; side < 2; side++) {
        int full = m->choice->fragments[side], unit = g->tile_lines[side] / full;
        int last =
            (int)ceil_div(m->flat->extent[MODE_M + side], unit) - (g->tiles[side] - 1) * full;
        /* Blocks get the short tiles unevenly, and with few jobs most get none. */
        double share = busiest_share(full, g->warps[side]);
        double saved = g->warps[side] <= 2 ? share - last : 0;
        products *= share - saved / g->tiles[side] * (g->jobs > INT64_C(4) * g->blocks);
        reads += m->lines[side] / 8 * g->warps[!side];
    }
    double slices = GETT_K_STEP_TERMS / 4.0;
    double widened = type_is_double(m->flat->problem.compute) ? 0 : reads * (is_complex ? 2 : 1);
    cycles->tensor =
        slices * (products * m->w->gett_product + widened * m->w->gett_widen) + m->w->gett_step;
    cycles->shared = slices * reads * m->flat->size / 4 * m->w->gett_read;
}

static void add_copies(const model *m, int side, step_cycles *cycles) {
    const gpu_weights *w = m->w;
    int window[MODE_ROLE_COUNT], vector = m->g->vector[side];
    gett_pattern_window(side, m->choice->pattern[side], vector, window);
    memory_run pattern = gett_run_in_window(m->flat, side, window);
    window[MODE_K] = GETT_K_STEP_TERMS;
    window[MODE_M + side] = m->g->tile_lines[side];
    /* Narrow copies pass through L1, which keeps a step's sectors if it has room. */
    bool narrow = vector * m->flat->size < 16;
    memory_run fetched = narrow ? gett_run_in_window(m->flat, side, window) : pattern;
    double bytes = m->lines[side] * GETT_K_STEP_TERMS * m->flat->size;
    double copies = m->lines[side] * GETT_K_STEP_TERMS / 32 / vector;
    double crowding = larger(
        0, m->g->shared_bytes / (double)m->flat->device->properties.shared_per_processor - 0.7);
    cycles->shared +=
        copies * (narrow ? w->gett_narrow_copy + crowding * w->gett_crowded_copy : w->gett_copy) +
        bytes *
            (blocks_per_byte(pattern, LINE) * (narrow ? w->gett_narrow_line : w->gett_line) +
             blocks_per_byte(pattern, SECTOR) * (narrow ? w->gett_narrow_sector : w->gett_sector));
    cycles->l2 += bytes * (blocks_per_byte(fetched, SECTOR) * w->gett_l2_sector +
                           blocks_per_byte(pattern, LINE) * w->gett_l2_line);
    cycles->copying += copies * w->gett_issue;
}

/* Returns the cycles that a job's stores hold its warps, and sets those that L2 spends on parts of
 * sectors meanwhile. */
static double output_cycles(const model *m, double *partial_cycles) {
    const gpu_weights *w = m->w;
    const int *lines = m->g->tile_lines, rows = lines[0] / m->g->warps[0], size = m->flat->size;
    memory_run piece = gett_run_in_window(m->flat, OPERAND_D, (const int[]){1, 8, 4, 1});
    memory_run column = gett_run_in_window(m->flat, OPERAND_D, (const int[]){1, rows, 1, 1});
    memory_run tile =
        gett_run_in_window(m->flat, OPERAND_D, (const int[]){1, lines[0], lines[1], 1});
    double shifted = m->flat->shifts_stores ? smaller(1, column.bytes / (rows * size)) : 0;
    double partial = shifted * partial_sectors_per_byte(column) +
                     (1 - shifted) * partial_sectors_per_byte(piece);
    double bytes = m->lines[0] * m->lines[1] * size;
    bool small = piece.bytes < SECTOR && piece.alignment >= piece.bytes;
    *partial_cycles = bytes * (partial * (small ? w->gett_partial_small : w->gett_partial) +
                               partial_sectors_per_byte(tile) * w->gett_partial_tile);
    return w->gett_job + m->flat->digit_count * w->gett_job_digit +
           bytes *
               (w->gett_store / 32 / size + blocks_per_byte(piece, SECTOR) * w->gett_store_sector +
                blocks_per_byte(piece, LINE) * w->gett_store_line +
                partial * w->gett_store_partial +
                partial_sectors_per_byte(tile) * w->gett_store_shared);
}

static double dram_bytes(const model *m) {
    const gett_geometry *g = m->g;
    double kept = m->flat->device->properties.l2_bytes / 3.0, total = 0;
    double together = larger(1, (double)g->blocks / m->flat->inner_batches);
    int columns = (int)smaller(g->tiles[1], larger(g->strip_width, together / g->tiles[0]));
    int rows = (int)smaller(g->tiles[0], larger(1, together / columns));
    const int near[] = {m->flat->inner_batches, rows * g->tile_lines[0], columns * g->tile_lines[1],
                        8 * GETT_K_STEP_TERMS};
    const int at_once[] = {1, g->tile_lines[0], g->tile_lines[1], GETT_K_STEP_TERMS};
    for (int operand = 0; operand < OPERAND_COUNT; operand++) {
        if (operand == OPERAND_C && m->flat->problem.addend == ADDEND_UNUSED)
            continue;
        double bytes = m->flat->bytes[operand];
        double matrix = bytes / m->flat->extent[MODE_BATCH] * m->flat->inner_batches / g->splits;
        if (operand < OPERAND_C && matrix > kept)
            bytes *=
                operand == OPERAND_A ? (double)g->tiles[1] / columns : (double)g->tiles[0] / rows;
        double spread = m->flat->bytes[operand] < kept
                            ? 1
                            : 64 * blocks_per_byte(gett_run_in_window(m->flat, operand, near), 64);
        total += bytes *
                 ((operand == OPERAND_D ? m->w->gett_dram_write : m->w->gett_dram_read) * spread +
                  m->w->gett_dram_run / gett_run_in_window(m->flat, operand, at_once).bytes);
    }
    return total;
}

static double norm(double a, double b) {
    return sqrt(sqrt(fourth_power(a) + fourth_power(b)));
}

/* The ring lets its two sides overlap almost perfectly. */
static double sharp_norm(double a, double b) {
    return sqrt(norm(a * a, b * b));
}

double gett_predict(const gpu_weights *weights, const gett_problem *self, const gett_choice *choice,
                    const gett_geometry *geometry) {
    model m = {weights, self, choice, geometry, {0}};
    for (int side = 0; side < 2; side++)
        m.lines[side] = (double)self->extent[MODE_M + side] / geometry->tiles[side];
    step_cycles busy = {.copying = weights->gett_copying_step};
    add_products(&m, &busy);
    add_copies(&m, 0, &busy);
    add_copies(&m, 1, &busy);
    const device_properties *gpu = &self->device->properties;
    double jobs = (double)ceil_div(geometry->jobs, geometry->blocks);
    double filled = (double)geometry->jobs / jobs / gpu->processors;
    double fetching = norm(norm(busy.shared, busy.l2 * larger(filled, 0.5)), busy.copying);
    double each = sharp_norm(sharp_norm(busy.tensor, fetching),
                             (weights->gett_latency + fetching) /
                                 (geometry->stages - 1 + weights->gett_overlap));
    double steps = (double)round_up(geometry->terms_per_split, 4) / GETT_K_STEP_TERMS;
    double partial, output = output_cycles(&m, &partial);
    double cycles = norm(jobs * norm(steps * each + output, partial * filled),
                         dram_bytes(&m) / gpu_copy_rate(self->device) * gpu->clock_hz);
    return GPU_LAUNCH_SECONDS + (cycles + weights->gett_start) / gpu->clock_hz +
           split_k_seconds(self->device, &self->problem, geometry->splits);
}
