#include "elementwise/gpu/mapping.h"

#include "base/integer.h"
#include "contract/gpu/cost/sectors.h"
#include "elementwise/gpu/shared_tiles.h"
#include "tensor/type.h"

enum {
    WARP = 1 << WARP_BITS,
    SHORT_MODE = 8,
    /* Of loads that each thread has under way: enough to hide the latency, and all that fit. */
    ENOUGH_BYTES = 64,
    MOST_BYTES = 1024,
    /* A thread with no more than this needs few registers. */
    LIGHT_BYTES = 192,
    /* A block takes this many turns at a sum in the time that a second launch would. */
    TURNS_OF_A_LAUNCH = 4,
    BLOCKS_A_PROCESSOR = 8
};

/* The share of threads that one choice may leave idle. */
static const double MOST_WASTE = 1.25;

typedef struct mapper {
    const elementwise_problem *p;
    const device_properties *gpu;
    gpu_mapping *out;
    /* The operands that are large enough for their layout to matter. */
    int heavy_count;
    struct heavy {
        int operand;
        mode_order order;
    } heavy[ELEMENTWISE_MAX_OPERANDS];
    double step[PROBLEM_MAX_MODES]; /* the fewest bytes by which a digit moves a heavy operand */
    mode_order digits;              /* by rising step */
    int taken_bits;
} mapper;

static int lanes_of(const mapper *self, int mode) {
    return threads_in(self->out->lane_bits[mode]);
}

static double waste_of(int64_t extent, int64_t multiple) {
    return (double)ceil_div(extent, multiple) * (double)multiple / (double)extent;
}

static void find_heavy_operands(mapper *self) {
    double most = 0;
    for (int operand = 0; operand < self->p->operand_count; operand++)
        most = fmax(most, pass_operand_bytes(self->p, operand));
    for (int operand = 0; operand < self->p->operand_count; operand++)
        if (8 * pass_operand_bytes(self->p, operand) >= most)
            self->heavy[self->heavy_count++] =
                (struct heavy){operand, pass_memory_order(self->p, operand)};
}

static void order_digits(mapper *self) {
    const elementwise_problem *p = self->p;
    self->digits.count = 0;
    for (int mode = 0; mode < p->mode_count; mode++) {
        double step = INFINITY;
        for (const struct heavy *own = self->heavy; own < self->heavy + self->heavy_count; own++) {
            double stride = fabs((double)p->modes[mode].stride[own->operand]);
            if (stride > 0)
                step = fmin(step, stride * type_size(p->type[own->operand]) * lanes_of(self, mode));
        }
        self->step[mode] = step;
        int at = self->digits.count++;
        for (; at > 0 && step < self->step[self->digits.modes[at - 1]]; at--)
            self->digits.modes[at] = self->digits.modes[at - 1];
        self->digits.modes[at] = mode;
    }
}

/* The bytes of an operand's innermost modes that are covered together, or INFINITY if all are.
 * `next` gets the mode that would lengthen that run. */
static double run_bytes(const mapper *self, const struct heavy *own, const int64_t *covered,
                        int *next) {
    double bytes = type_size(self->p->type[own->operand]);
    for (int i = 0; i < own->order.count; i++) {
        *next = own->order.modes[i];
        bytes *= (double)covered[*next];
        if (covered[*next] < self->p->modes[*next].extent)
            return bytes;
    }
    return INFINITY;
}

/* Whether a warp gets whole sectors from the digits alone. */
static bool needs_no_lanes(const mapper *self) {
    int64_t covered[PROBLEM_MAX_MODES] = {0}, threads = WARP;
    for (int i = 0; i < self->digits.count; i++) {
        int mode = self->digits.modes[i];
        covered[mode] = min_i64(self->p->modes[mode].extent, threads);
        threads = ceil_div(threads, covered[mode]);
    }
    for (int i = 0, next; i < self->heavy_count; i++)
        if (run_bytes(self, &self->heavy[i], covered, &next) < SECTOR)
            return false;
    return true;
}

/* Gives each bit to the operand with the shortest runs. A short mode that lanes would not fit is
 * left to the digits, and some bits with it. */
static void choose_lanes(mapper *self) {
    int64_t covered[PROBLEM_MAX_MODES];
    bool is_stuck[PROBLEM_MAX_MODES] = {0};
    for (int i = 0; i < PROBLEM_MAX_MODES; i++)
        covered[i] = 1;
    for (int budget = PASS_THREAD_BITS; self->taken_bits < budget;) {
        int mode = -1;
        double shortest = INFINITY;
        for (int i = 0, next = 0; i < self->heavy_count; i++) {
            double bytes = run_bytes(self, &self->heavy[i], covered, &next);
            if (bytes < shortest && !is_stuck[next]) {
                shortest = bytes;
                mode = next;
            }
        }
        if (mode < 0)
            return;
        int64_t extent = self->p->modes[mode].extent;
        if (waste_of(extent, 2 * covered[mode]) <= MOST_WASTE) {
            self->out->lane_bits[mode] |= 1u << self->taken_bits++;
            covered[mode] *= 2;
        } else if (extent <= SHORT_MODE) {
            budget -= (int)ceil_log2(ceil_div(extent, covered[mode]));
            covered[mode] = extent;
        } else {
            is_stuck[mode] = true;
        }
    }
}

/* The bytes that a point loads: in all, and from inputs that vary along a mode. */
typedef struct load_bytes {
    double all, along;
} load_bytes;

static load_bytes count_loads(const mapper *self, int mode) {
    const elementwise_problem *p = self->p;
    load_bytes found = {0};
    for (int operand = ELEMENTWISE_FIRST_INPUT; operand < p->operand_count; operand++) {
        found.all += type_size(p->type[operand]);
        found.along += p->modes[mode].stride[operand] ? type_size(p->type[operand]) : 0;
    }
    return found;
}

/* The cost of a point in bytes loaded, counting the work on indices as some. INFINITY if the
 * repeats would spoil the runs, overfill the registers or leave the GPU short of threads. */
static double cost_of_repeats(const mapper *self, int mode, int repeats) {
    const elementwise_problem *p = self->p;
    const elementwise_mode *own = &p->modes[mode];
    load_bytes loads = count_loads(self, mode);
    int64_t digit = ceil_div(own->extent, lanes_of(self, mode));
    double threads = (double)pass_extent(p, false) * (double)pass_extent(p, true) / repeats;
    bool is_in_run = lanes_of(self, mode) == 1 && self->step[mode] < 4.0 * SECTOR;
    if (repeats > 1 &&
        ((is_in_run && digit / repeats < WARP) || loads.along * repeats > MOST_BYTES ||
         (repeats > 4 && loads.all * 4 >= ENOUGH_BYTES) ||
         (!mode_is_summed(own) && threads < 2.0 * PASS_THREADS * self->gpu->processors)))
        return INFINITY;
    double cost = loads.along + (loads.all - loads.along + 16 + loads.all / 2) / repeats;
    /* Repeats along a mode with lanes lengthen a block's runs. */
    cost *= repeats > 1 && lanes_of(self, mode) > 1 ? 0.8 : 1;
    return cost * waste_of(digit, repeats) * (mode_is_summed(own) ? 0.99 : 1);
}

static void choose_repeats(mapper *self) {
    gpu_mapping *out = self->out;
    double least = INFINITY;
    for (int repeats = 1; repeats <= MOST_REPEATS; repeats *= 2) {
        for (int i = 0; i < self->digits.count; i++) {
            double cost = cost_of_repeats(self, self->digits.modes[i], repeats);
            if (cost < least) {
                least = cost;
                out->repeats = repeats;
                out->repeat_mode = repeats > 1 ? self->digits.modes[i] : -1;
            }
        }
    }
}

static void list_digits(const mapper *self) {
    gpu_mapping *out = self->out;
    for (int i = 0; i < self->digits.count; i++) {
        int mode = self->digits.modes[i];
        flat_index *own = mode_is_summed(&self->p->modes[mode]) ? &out->summed : &out->kept;
        own->digits.modes[own->digits.count++] = mode;
        own->count *= out->radix[mode] = ceil_div(self->p->modes[mode].extent, span_of(out, mode));
    }
}

/* The bytes by which one more bit of a flat index would move a heavy operand. */
static double next_step(const mapper *self, const flat_index *own) {
    double threads = threads_in(own->bits);
    for (int i = 0; i < own->digits.count; i++) {
        int mode = own->digits.modes[i];
        if (threads < (double)self->out->radix[mode])
            return self->step[mode] * threads;
        threads /= (double)self->out->radix[mode];
    }
    return INFINITY;
}

/* A warp's bits follow memory. The others go to the sum only if the kept index is too short to fill
 * the GPU, since adding across warps costs a barrier. */
static bool gives_bit_to_sum(const mapper *self, int bit) {
    const flat_index *kept = &self->out->kept, *summed = &self->out->summed;
    int64_t kept_blocks = ceil_div(kept->count, threads_in(kept->bits));
    if (summed->digits.count == 0 || kept_blocks == 1)
        return summed->digits.count > 0;
    if (summed->count < 4 * (int64_t)threads_in(summed->bits))
        return false;
    if (bit < WARP_BITS)
        return next_step(self, summed) < next_step(self, kept);
    return kept_blocks < (int64_t)BLOCKS_A_PROCESSOR * self->gpu->processors;
}

static int choose_resident_blocks(const mapper *self) {
    if (self->p->mode_count == 0)
        return 1;
    load_bytes loads = count_loads(self, self->out->repeats > 1 ? self->out->repeat_mode : 0);
    return loads.all + loads.along * (self->out->repeats - 1) <= LIGHT_BYTES ? 3 : 2;
}

/* Lists the modes in which two operands differ, if the second is the first with modes exchanged. */
static bool find_exchange(const elementwise_problem *p, const struct heavy *first,
                          const struct heavy *second, bool *is_exchanged) {
    if (first->order.count != second->order.count || first->operand < ELEMENTWISE_FIRST_INPUT)
        return false;
    for (int i = 0; i < first->order.count; i++) {
        const elementwise_mode *own = &p->modes[first->order.modes[i]];
        const elementwise_mode *other = &p->modes[second->order.modes[i]];
        if (own->extent != other->extent ||
            own->stride[first->operand] != other->stride[second->operand])
            return false;
    }
    bool differ = false;
    for (int i = 0; i < first->order.count; i++)
        if (first->order.modes[i] != second->order.modes[i])
            differ = is_exchanged[first->order.modes[i]] = true;
    return differ;
}

static void choose_diagonal(const mapper *self) {
    const elementwise_problem *p = self->p;
    gpu_mapping *out = self->out;
    bool is_exchanged[PROBLEM_MAX_MODES] = {0};
    for (int i = 1; i < self->heavy_count; i++) {
        for (int j = 0; j < i; j++) {
            if (!find_exchange(p, &self->heavy[j], &self->heavy[i], is_exchanged))
                continue;
            out->twins[0] = self->heavy[j].operand;
            out->twins[1] = self->heavy[i].operand;
        }
    }
    const mode_order *digits = out->kept.digits.count ? &out->kept.digits : &out->summed.digits;
    double bytes = type_size(p->type[out->twins[0]]);
    for (int i = 0; i < digits->count; i++) {
        int mode = digits->modes[i];
        if (!is_exchanged[mode] || !out->lane_bits[mode])
            continue;
        out->diagonal.modes[out->diagonal.count++] = mode;
        bytes *= (double)p->modes[mode].extent;
    }
    if (out->diagonal.count < 2 || bytes < self->gpu->l2_bytes / 3.0)
        out->diagonal.count = 0;
}

/* All blocks are resident at once, and so move through memory together. */
static int64_t choose_splits(const mapper *self, int64_t most) {
    const gpu_mapping *out = self->out;
    int64_t wanted = (int64_t)out->resident_blocks * self->gpu->processors / out->kept.blocks;
    if (out->summed.blocks <= TURNS_OF_A_LAUNCH || wanted < 2 || most < 2)
        return 1;
    return ceil_div(out->summed.blocks, ceil_div(out->summed.blocks, min_i64(wanted, most)));
}

void gpu_mapping_choose(const device_properties *gpu, const elementwise_problem *p,
                        int64_t most_splits, gpu_mapping *out) {
    *out = (gpu_mapping){.repeat_mode = -1, .repeats = 1, .kept.count = 1, .summed.count = 1};
    mapper self = {.p = p, .gpu = gpu, .out = out};
    find_heavy_operands(&self);
    order_digits(&self);
    if (!needs_no_lanes(&self)) {
        choose_lanes(&self);
        order_digits(&self);
    }
    choose_repeats(&self);
    list_digits(&self);
    for (int bit = self.taken_bits; bit < PASS_THREAD_BITS; bit++)
        (gives_bit_to_sum(&self, bit) ? &out->summed : &out->kept)->bits |= 1u << bit;
    out->kept.blocks = ceil_div(out->kept.count, threads_in(out->kept.bits));
    out->summed.blocks = ceil_div(out->summed.count, threads_in(out->summed.bits));
    out->resident_blocks = choose_resident_blocks(&self);
    out->shared_bytes = shared_tiles_choose(gpu, p, out);
    choose_diagonal(&self);
    out->splits = choose_splits(&self, most_splits);
}
