/* Predicts the skinny kernel's time, as the 4-norm of what DRAM, L2, L1, the issue slots and the
 * threads' latencies would each need. cost/weights.h says what each weight is. */
#include "base/integer.h"
#include "contract/gpu/machine.h"
#include "contract/gpu/skinny/skinny.h"
#include "tensor/type.h"

/* What some neighbouring threads touch of an operand: so many spans, which may have small gaps. */
typedef struct touched {
    double spans, elements;
    memory_run span;
} touched;

/* What `threads` touch in one instruction or, with `whole`, in all their lines and terms. */
static touched touched_by(const skinny_problem *self, const skinny_geometry *g, int operand,
                          double threads, bool whole) {
    double digits[SKINNY_MAX_DIGITS];
    for (int mode = 0; mode < self->rank[OPERAND_D]; mode++) {
        digits[mode] = smaller(threads, g->modes[mode].digits);
        threads /= digits[mode];
    }
    double spans = 1, elements = 1, span = 1, gap = (double)SECTOR / self->size;
    int64_t starts = 0;
    for (int i = 0; i < self->rank[operand]; i++) {
        int mode = self->order[operand][i], terms = (int)self->problem.modes[mode].extent;
        const skinny_division division =
            mode < self->rank[OPERAND_D] ? g->modes[mode] : (skinny_division){1, 0, terms, 1};
        double counts[2] = {division.digits > 1 ? digits[mode] : 1, whole ? division.lines : 1};
        const int steps[2] = {division.digit_step, division.line_step};
        const int extents[2] = {division.digits, division.lines};
        for (int turn = 0; turn < 2; turn++) {
            int part = turn ^ (steps[1] < steps[0]);
            int64_t stride = abs_i64(self->problem.modes[mode].stride[operand]) * steps[part];
            elements *= counts[part];
            if (counts[part] > 1 && spans == 1 && (double)stride < span + gap) {
                span += (counts[part] - 1) * (double)stride;
                if (counts[part] < extents[part])
                    window_on_digit(counts[part], extents[part], stride, &starts);
            } else if (extents[part] > 1) {
                spans *= counts[part];
                starts |= stride;
            }
        }
    }
    starts =
        starts * self->size | CACHE_LINE | self->problem.alignment[operand] % PROBLEM_MAX_ALIGNMENT;
    return (touched){spans, elements, {span * self->size, (int)lowest_bit(starts)}};
}

static double blocks_in(touched some, int block) {
    return some.spans * blocks_touched(some.span.bytes, some.span.alignment, block);
}

/* An SM's cycles for one warp, and the bytes that cross the memory bus for all. */
typedef struct costs {
    double l1, l2, partial, dram;
} costs;

static void add_input(const skinny_weights *w, const skinny_problem *self, const skinny_geometry *g,
                      int side, costs *sum, features *told) {
    double tiles = (double)g->tiles, all = self->bytes[0] + self->bytes[1] + self->bytes[OPERAND_D];
    double kept = self->device->properties.l2_bytes / 4.0;
    double together = larger(1, tiles * smaller(1, kept / all));
    const touched warp = touched_by(self, g, side, 32, false);
    const touched block = touched_by(self, g, side, SKINNY_THREADS, true);
    const touched in_l2 = touched_by(self, g, side, together, true);
    double loads = (double)g->kernel->lines[side] * self->terms;
    sum->l1 += loads * (w->load + w->load_byte * self->size +
                        blocks_in(warp, CACHE_LINE) * w->load_cache_line +
                        blocks_in(warp, SECTOR) * w->load_sector);
    double missed = self->bytes[side] / (self->bytes[side] + w->l1_bytes);
    sum->l2 += missed * blocks_in(block, SECTOR) * w->l2_read * 32 / SKINNY_THREADS;
    double reads = blocks_in(in_l2, 2 * SECTOR) * 2 * SECTOR * tiles / together / self->bytes[side];
    double evicted = self->bytes[side] / (self->bytes[side] + w->l2_share * kept);
    sum->dram += self->bytes[side] * (w->dram_read + w->dram_run / block.span.bytes) *
                 (1 + larger(0, reads - 1) * evicted * evicted);
    if (!told)
        return;
    add_feature(told, self->bytes[side] / all);
    add_logarithm(told, self->bytes[side]);
    add_logarithm(told, g->kernel->lines[side]);
    add_feature(told, (double)g->lines[side] / g->kernel->lines[side]);
    add_logarithm(told, warp.spans);
    add_logarithm(told, warp.elements);
    add_run(told, warp.span);
    add_logarithm(told, block.spans);
    add_logarithm(told, block.span.bytes);
    add_logarithm(told, blocks_in(block, CACHE_LINE));
    add_logarithm(told, reads);
}

static void add_output(const skinny_weights *w, const skinny_problem *self,
                       const skinny_geometry *g, costs *sum, features *told) {
    const touched warp = touched_by(self, g, OPERAND_D, 32, false);
    const touched block = touched_by(self, g, OPERAND_D, SKINNY_THREADS, true);
    double stores = self->bytes[OPERAND_D] / self->size / (double)g->tiles;
    double sectors = blocks_in(warp, SECTOR);
    double partial = smaller(sectors, 2 * larger(0, sectors - 32.0 * self->size / SECTOR));
    double at_edges = partial_sectors_per_byte(block.span);
    /* What the threads that run at once write. L2 evicts the sectors at its edges half filled. */
    const touched wave =
        touched_by(self, g, OPERAND_D, 512.0 * self->device->properties.processors, true);
    sum->l1 += stores * blocks_in(warp, CACHE_LINE) * w->store_cache_line;
    sum->l2 += stores * sectors * w->l2_write;
    sum->partial += stores * (partial * w->partial + 32 * self->size * at_edges * w->partial_block);
    sum->dram += self->bytes[OPERAND_D] * (w->dram_write + w->dram_run / block.span.bytes +
                                           w->dram_partial * partial_sectors_per_byte(wave.span));
    if (!told)
        return;
    add_logarithm(told, warp.spans);
    add_run(told, warp.span);
    add_logarithm(told, block.spans);
    add_run(told, block.span);
    add_logarithm(told, wave.spans);
    add_run(told, wave.span);
    add_feature(told, self->evicts_output);
    add_feature(told, partial / sectors);
    add_feature(told, stores / g->lines[0] / g->lines[1]);
}

double skinny_model(const skinny_weights *weights, const skinny_problem *self,
                    const skinny_geometry *geometry, features *told) {
    const skinny_weights *w = weights;
    const device_properties *gpu = &self->device->properties;
    const int *lines = geometry->kernel->lines, digits = self->rank[OPERAND_D];
    brim_type compute = self->problem.compute;
    costs sum = {0};
    add_input(w, self, geometry, 0, &sum, told);
    add_input(w, self, geometry, 1, &sum, told);
    add_output(w, self, geometry, &sum, told);
    double products = lines[0] * lines[1] * (type_is_complex(compute) ? 4 : 1) *
                      (type_is_double(compute) ? w->f64_product : w->f32_product) *
                      gpu_slowdown(self->device, gpu_plain_unit(compute));
    double issue = w->issue_tile + digits * w->issue_digit + lines[0] * lines[1] * w->issue_store +
                   self->terms * ((lines[0] + lines[1]) * w->issue_load + products);
    int resident = skinny_resident_blocks(geometry->kernel, self->problem.type[OPERAND_D]);
    double waiting = (w->wait_tile + digits * w->wait_digit + self->terms * w->wait_term) /
                     (resident * SKINNY_THREADS / 32.0);
    double blocks = (double)ceil_div(geometry->tiles, SKINNY_THREADS) / gpu->processors;
    double warps = larger(blocks, 1) * SKINNY_THREADS / 32;
    const double terms[] = {warps * issue,
                            warps * sum.l1,
                            warps * sum.l2,
                            warps * sum.partial,
                            warps * waiting * larger(1, resident / blocks),
                            sum.dram / gpu_copy_rate(self->device) * gpu->clock_hz};
    double powers = 0;
    for (int i = 0; i < COUNT_OF(terms); i++)
        powers += fourth_power(terms[i]);
    double cycles = sqrt(sqrt(powers));
    if (told) {
        add_terms(told, terms, COUNT_OF(terms), cycles, self->device, self->bytes);
        add_logarithm(told, self->size);
        add_feature(told, type_is_complex(compute));
        add_logarithm(told, self->terms);
        add_logarithm(told, digits);
        add_feature(told, resident);
        add_logarithm(told, blocks / resident);
    }
    return GPU_LAUNCH_SECONDS + (cycles + w->start) / gpu->clock_hz;
}

double skinny_predict(const skinny_weights *weights, const skinny_problem *self,
                      const skinny_geometry *geometry) {
    features told;
    features *wanted = start_features(&told, self->floor_seconds);
    return corrected(&skinny_correction, &told, skinny_model(weights, self, geometry, wanted));
}
