/* Predicts the wgmma kernel's time. The loader, the consumers and the store warps work at once, so
 * a job takes about as long as the busiest of them, and DRAM bounds the whole. cost/weights.h says
 * what each weight is. */
#include "base/integer.h"
#include "contract/gpu/machine.h"
#include "contract/gpu/split_k.h"
#include "contract/gpu/wgmma/wgmma.h"
#include "tensor/type.h"

#include <math.h>

typedef struct model {
    const wgmma_weights *w;
    const wgmma_problem *flat;
    const wgmma_choice *choice;
    const wgmma_geometry *g;
    /* Of the average job. */
    double panels[2], lines[2], entries, step_terms;
    wgmma_window tile;     /* over one k step */
    wgmma_window together; /* the tiles that run at about the same time */
    int output_size;
} model;

/* The window of so many panels on each side. */
static wgmma_window window_of(const model *m, const double panels[2], double terms, double batch) {
    wgmma_window window = {.terms = terms, .batch = batch};
    for (int side = 0; side < 2; side++) {
        window.lead[side] = panels[side] * m->choice->panel_lines[side];
        window.outer[side] = panels[side] / (double)m->g->lead_panels[side];
    }
    return window;
}

static memory_run run_of(const model *m, int operand, const wgmma_window *window) {
    return wgmma_run_in_window(m->flat, operand, window,
                               operand < OPERAND_C ? m->flat->size : m->output_size);
}

static double multiplying_cycles(const model *m) {
    const wgmma_weights *w = m->w;
    int products = m->choice->step_products;
    double own =
        products * (m->g->columns / 2.0 * w->product * gpu_wgmma_slowdown(m->flat->device) +
                    w->narrow_product);
    double waiting =
        w->k_step + (products < WGMMA_MAX_STEP_PRODUCTS ? products * w->short_k_step : 0);
    if (m->flat->problem.adds_outside)
        waiting += m->g->columns;
    return norm(own * (m->g->slots[0] > WGMMA_GROUP_ROWS ? 2 : 1), own + waiting);
}

/* `filled` is the share of the SMs that compete for L2. */
static double loading_cycles(const model *m, double filled) {
    const wgmma_weights *w = m->w;
    double loader = w->load_k_step, l2 = 0;
    for (int side = 0; side < 2; side++) {
        bool along_lines = m->flat->sides[side].along_lines;
        wgmma_window one_row = {.terms = along_lines ? 1 : m->g->step_terms};
        one_row.lead[side] = along_lines ? m->choice->panel_lines[side] : 1;
        memory_run row = run_of(m, side, &one_row);
        double bytes = m->lines[side] * m->step_terms * m->flat->size;
        double rows = along_lines ? m->g->step_terms : m->choice->panel_lines[side];
        double cache_lines = bytes * blocks_per_byte(row, CACHE_LINE);
        loader += m->panels[side] * (w->load_panel + rows * w->load_row) +
                  cache_lines * w->load_cache_line;
        l2 += bytes * blocks_per_byte(row, SECTOR) * w->l2_sector + cache_lines * w->l2_cache_line;
    }
    return norm(loader, l2 * larger(filled, 0.5));
}

/* What one warp's store instruction covers. */
static memory_run stored_run(const model *m) {
    const wgmma_geometry *g = m->g;
    int fast = g->fast_side;
    double lanes = 32.0 / m->choice->entries, along = smaller(g->pieces[fast], lanes);
    double lines[2], panels[2];
    lines[fast] = along;
    /* A warp's stores join up across the other side only if each panel starts with a whole run. */
    bool breaks_runs = g->lead_panels[fast] > 1 &&
                       m->choice->panel_lines[fast] % wgmma_adjacent_lines(m->flat, fast) != 0;
    lines[!fast] = breaks_runs ? 1 : lanes / along;
    lines[1] *= g->width;
    if (m->choice->stores == WGMMA_SHIFTED) {
        lines[0] = 1;
        lines[1] = m->choice->panel_lines[1];
    }
    for (int side = 0; side < 2; side++)
        panels[side] = lines[side] / m->choice->panel_lines[side];
    const wgmma_window window = window_of(m, panels, 1, m->choice->entries);
    return run_of(m, OPERAND_D, &window);
}

/* Returns the store warps' cycles in a job. *merging gets those that L2 spends on its partial
 * sectors, in parallel. */
static double storing_cycles(const model *m, double *merging) {
    const wgmma_weights *w = m->w;
    const wgmma_geometry *g = m->g;
    double outer = (double)ceil_div(g->rounds[g->held_side], g->held);
    double pieces = outer * g->held * g->rounds[!g->held_side] * m->panels[!g->held_side] /
                    m->choice->panels[!g->held_side];
    double bytes = m->lines[0] * m->lines[1] * m->entries * m->output_size;
    bool reads_c = m->flat->problem.addend != ADDEND_UNUSED && g->splits == 1;
    const memory_run run = stored_run(m);
    bool is_shifted = m->choice->stores == WGMMA_SHIFTED;
    double each = is_shifted             ? w->store_shifted * (1 + 32.0 / g->panel_slots[1])
                  : g->buffer.holds_sums ? w->store_piece_of_sums
                                         : w->store_piece;
    *merging =
        bytes * (partial_sectors_per_byte(run) * (is_shifted ? w->partial_shifted : w->partial) +
                 partial_sectors_per_byte(run_of(m, OPERAND_D, &m->tile)) * w->partial_tile +
                 partial_sectors_per_byte(run_of(m, OPERAND_D, &m->together)) * w->partial_far);
    double issuing = outer * w->store_outer +
                     pieces * (each + w->store_round / g->held + (reads_c ? w->store_addend : 0));
    double down_columns = g->pieces[1] < 4 && m->choice->entries == 1 ? 1.0 / g->pieces[1] : 0;
    double moving = bytes * (blocks_per_byte(run, SECTOR) * w->store_sector +
                             blocks_per_byte(run, CACHE_LINE) * w->store_cache_line +
                             down_columns * w->store_conflict / 32 / g->width / m->output_size);
    return w->store_job + m->flat->problem.mode_count * w->store_digit + norm(issuing, moving);
}

/* Sets m->together, and how often each input is read if L2 cannot keep it. */
static void find_neighbours(model *m, double reads[2]) {
    const wgmma_geometry *g = m->g;
    double inner = smaller((double)g->inner_batches, g->blocks);
    double tiles = g->blocks / inner, all[2] = {(double)g->tiles[0], (double)g->tiles[1]};
    double columns = smaller(all[1], larger(smaller(g->strip_width, tiles), tiles / all[0]));
    double rows = smaller(all[0], larger(1, tiles / columns));
    double batch = inner * larger(1, tiles / (all[0] * all[1])) * m->choice->entries;
    const double panels[2] = {floor(rows) * m->choice->panels[0],
                              floor(columns) * m->choice->panels[1]};
    m->together = window_of(m, panels, 8 * g->step_terms, floor(batch));
    reads[0] = all[1] / larger(columns, g->strip_width);
    reads[1] = all[0] / rows;
}

static double dram_bytes(const model *m, const double reads[2]) {
    const wgmma_weights *w = m->w;
    const wgmma_geometry *g = m->g;
    double l2_bytes = m->flat->device->properties.l2_bytes, total = 0;
    /* An input is read again unless L2 keeps it, beside the other, until its next use. */
    double in_use =
        (m->flat->bytes[OPERAND_A] * (reads[0] > 1) +
         m->flat->bytes[OPERAND_B] * (reads[1] > 1) * g->strip_width / (double)g->tiles[1]) *
        (double)g->inner_batches / (double)g->batches / (double)g->splits;
    double crowding = fourth_power(in_use / (w->l2_share * l2_bytes));
    for (int operand = 0; operand < OPERAND_COUNT; operand++) {
        if (operand == OPERAND_C && m->flat->problem.addend == ADDEND_UNUSED)
            continue;
        double bytes = m->flat->bytes[operand];
        if (operand < OPERAND_C)
            bytes *= 1 + (reads[operand] - 1) * w->dram_reread * crowding / (1 + crowding);
        const memory_run near = run_of(m, operand, &m->together);
        double spread = m->flat->bytes[operand] < l2_bytes / 3 ? 1 : 64 * blocks_per_byte(near, 64);
        bool writes = operand == OPERAND_D;
        double each = !writes ? w->dram_read : m->choice->evicts ? w->dram_evicted : w->dram_write;
        total += bytes * (each * spread +
                          (writes ? w->dram_write_run : w->dram_read_run) /
                              run_of(m, operand, &m->tile).bytes +
                          w->dram_page / near.bytes);
    }
    return total;
}

/* What the correction is told of a choice, beside the model's terms. */
static void add_features(const model *m, features *out) {
    const wgmma_problem *flat = m->flat;
    const wgmma_geometry *g = m->g;
    double all = flat->bytes[OPERAND_A] + flat->bytes[OPERAND_B] + flat->bytes[OPERAND_D];
    add_feature(out, g->columns);
    add_feature(out, g->stages);
    add_feature(out, m->choice->step_products);
    add_feature(out, m->step_terms / g->step_terms);
    add_feature(out, m->choice->buffers);
    add_feature(out, m->choice->stores == WGMMA_SHIFTED);
    add_logarithm(out, m->choice->entries);
    add_logarithm(out, g->width);
    add_logarithm(out, g->pieces[1]);
    add_logarithm(out, (double)g->inner_batches);
    add_logarithm(out, (double)g->k_steps_per_split);
    add_logarithm(out, (double)g->splits);
    add_logarithm(out, (double)g->jobs / g->blocks);
    add_logarithm(out, g->strip_width);
    for (int side = 0; side < 2; side++) {
        add_feature(out, flat->bytes[side] / all);
        add_feature(out, flat->sides[side].along_lines);
        add_feature(out, m->panels[side]);
        add_logarithm(out, m->lines[side]);
        add_logarithm(out, (double)g->tiles[side]);
        add_run(out, run_of(m, side, &m->tile));
        add_logarithm(out, run_of(m, side, &m->together).bytes);
    }
    add_run(out, stored_run(m));
    add_run(out, run_of(m, OPERAND_D, &m->tile));
    add_logarithm(out, run_of(m, OPERAND_D, &m->together).bytes);
    add_feature(out, m->choice->evicts);
    wgmma_window job = m->tile;
    job.terms *= (double)g->k_steps_per_split;
    for (int side = 0; side < 2; side++) {
        add_feature(out, wgmma_has_long_rows(flat, side) * flat->bytes[side] / all);
        add_logarithm(out, run_of(m, side, &job).bytes);
    }
    add_logarithm(out, (double)g->stages * g->stage_bytes);
    add_feature(out, m->choice->is_dynamic);
    add_feature(out, g->transposes);
}

double wgmma_model(const wgmma_weights *weights, const wgmma_problem *self,
                   const wgmma_choice *choice, const wgmma_geometry *geometry, features *told) {
    const wgmma_weights *w = weights;
    const wgmma_geometry *g = geometry;
    model m = {.w = w,
               .flat = self,
               .choice = choice,
               .g = g,
               .entries = (double)self->batch.extent / (double)g->batches,
               .step_terms = (double)self->lead_terms.extent / (double)g->lead_k_steps,
               .output_size = g->splits > 1 ? 4 : type_size(self->problem.type[OPERAND_D])};
    for (int side = 0; side < 2; side++) {
        const wgmma_side *own = &self->sides[side];
        m.panels[side] = (double)g->panels[side] / (double)g->tiles[side];
        m.lines[side] = (double)(own->lead.extent * own->outer.extent) / (double)g->tiles[side];
    }
    m.tile = window_of(&m, (const double[]){choice->panels[0], choice->panels[1]}, g->step_terms,
                       choice->entries);
    double reads[2], merging;
    find_neighbours(&m, reads);

    const device_properties *gpu = &self->device->properties;
    double jobs = (double)ceil_div(g->jobs, g->blocks);
    double filled = (double)g->jobs / jobs / gpu->processors;
    double k_steps = (double)g->k_steps_per_split * m.entries;
    double multiplying = multiplying_cycles(&m), loading = loading_cycles(&m, filled);
    double waiting = (w->latency + loading) / (g->stages - 1 + w->overlap);
    double buffering =
        w->job + m.entries * g->slots[1] *
                     (g->buffer.holds_sums ? w->buffer_column_of_sums : w->buffer_column);
    double storing = storing_cycles(&m, &merging);
    /* With one buffer, the stores overlap only the next job's first product. */
    double unhidden =
        choice->buffers > 1 ? 0 : buffering + k_steps * multiplying * (1 - 1 / m.entries);
    double each = sharp_norm(
        sharp_norm(k_steps * multiplying + buffering, k_steps * sharp_norm(loading, waiting)),
        sharp_norm(storing + unhidden, merging * filled));
    double dram = dram_bytes(&m, reads) / gpu_copy_rate(self->device) * gpu->clock_hz;
    if (!choice->is_dynamic)
        dram *= 1 + w->drift * jobs / (jobs + 8);
    double cycles = norm(jobs * each, dram) + w->start + w->ramp * storing;
    if (told) {
        double all = jobs * k_steps;
        const double terms[] = {
            all * multiplying, all * loading,           all * waiting, jobs * buffering,
            jobs * storing,    jobs * merging * filled, dram};
        add_terms(told, terms, COUNT_OF(terms), cycles, self->device, self->bytes);
        add_feature(told, filled);
        add_features(&m, told);
    }
    /* Clearing a dynamic schedule's counter takes about half a launch. */
    return GPU_LAUNCH_SECONDS * (1 + 0.5 * choice->is_dynamic) + cycles / gpu->clock_hz +
           split_k_seconds(self->device, &self->problem, g->splits);
}

double wgmma_predict(const wgmma_weights *weights, const wgmma_problem *self,
                     const wgmma_choice *choice, const wgmma_geometry *geometry) {
    features told;
    features *wanted = start_features(&told, self->floor_seconds);
    return corrected(&wgmma_correction, &told,
                     wgmma_model(weights, self, choice, geometry, wanted));
}
