/* Completes a design, and predicts its time. */
#include "chain/gpu/cost.h"

#include "base/hash.h"
#include "base/integer.h"
#include "contract/gpu/machine.h"
#include "tensor/type.h"

enum {
    REGISTER_FILE = 1 << 16,
    MOST_RESIDENT = 16,
    RESERVED_SHARED = 1024,
    MOST_WAVES = 8,
    MOST_SPILLS = 256
};

enum { FEW_TILES = 4 }; /* for a block, whose start then matters */

/* Of designs that memory limits, this prefers the one with most time to spare. */
static const double NEVER_HIDDEN = 0.04;

/* More waves may add partial sums up to this share of a kernel's traffic. */
static const double SUMS_SHARE = 0.005;

/* A kernel's start and end count in its score only beyond this share. */
static const double NEGLIGIBLE_SHARE = 0.05;

/* As chain_fit prints them. */
const double CHAIN_WEIGHTS[CHAIN_WEIGHT_COUNT] = {1.02,  10.3,     159,     10.7,   0.0266, 0.272,
                                                  0.689, 1.38,     1.08,    1.5,    0.392,  0.548,
                                                  0.32,  1.89e+03, 0.00972, 0.0188, 2.5,    7.42};

double attempt_noise(const design *self, uint64_t key) {
    unsigned attempt = self->request->attempt;
    uint64_t bits = hash_word(hash_word(hash_word(key, attempt), 1), 2);
    return attempt ? exp(0.15 * (1 + attempt % 4) * ((double)(bits >> 11) * 0x1p-53 - 0.5)) : 1;
}

/* The cycles from a block's starting one tile to its starting the next, if it were alone. */
static double tile_path(const workload *load, const double *weights, double memory) {
    double fetch =
        weights[CHAIN_WEIGHT_LATENCY] + weights[CHAIN_WEIGHT_ARRIVAL] * load->cache_bytes;
    double path = weights[CHAIN_WEIGHT_PATH] * load->tile.path +
                  weights[CHAIN_WEIGHT_PATH_WAVEFRONT] * load->tile.wavefronts;
    double hidden = fmin(fetch, (1 - load->uncovered) * path);
    /* Nothing hides a block's first fetch. */
    hidden *= load->tiles < FEW_TILES * load->blocks ? 1 - load->blocks / load->tiles : 1;
    return path + fetch - hidden + weights[CHAIN_WEIGHT_PATH_MEMORY] * memory * load->uncovered;
}

double workload_seconds(const brim_device *device, const workload *load, const double *weights,
                        double *score) {
    const device_properties *gpu = &device->properties;
    double busy = fmin(load->blocks, gpu->processors);
    double resident = fmin(load->resident, ceil(load->blocks / gpu->processors));
    double byte_cycles = gpu->clock_hz * busy / gpu_copy_rate(device);
    double memory = weights[CHAIN_WEIGHT_MEMORY] * byte_cycles *
                    (load->memory_bytes + weights[CHAIN_WEIGHT_RUN] * load->runs +
                     weights[CHAIN_WEIGHT_EDGE] * load->edges +
                     weights[CHAIN_WEIGHT_PARTIAL] * load->tile.partials);
    double path = tile_path(load, weights, memory);
    const double times[] = {weights[CHAIN_WEIGHT_CACHE] * load->cache_bytes,
                            weights[CHAIN_WEIGHT_INSTRUCTION] * load->tile.instructions,
                            weights[CHAIN_WEIGHT_WAVEFRONT] * load->tile.wavefronts,
                            weights[CHAIN_WEIGHT_ARITHMETIC] * load->tile.arithmetic *
                                gpu_arithmetic_margin(device),
                            weights[CHAIN_WEIGHT_CONVERSION] * load->tile.conversions,
                            weights[CHAIN_WEIGHT_STORE] * load->tile.partials,
                            path / resident};
    double sum = 0, power = weights[CHAIN_WEIGHT_OVERLAP];
    for (int i = 0; i < COUNT_OF(times); i++)
        sum += pow(times[i], power);
    double core = pow(sum, 1 / power) * (1 + weights[CHAIN_WEIGHT_SPILL] * load->spills);
    power = weights[CHAIN_WEIGHT_MEMORY_OVERLAP];
    double tile = pow(pow(core, power) + pow(memory, power), 1 / power) + NEVER_HIDDEN * core;
    double setup =
        ceil(load->blocks / gpu->processors) * weights[CHAIN_WEIGHT_CACHE] * load->setup_bytes;
    double most_tiles = ceil(ceil(load->blocks / busy) * load->tiles / load->blocks);
    double seconds = GPU_LAUNCH_SECONDS + (most_tiles * tile + setup + path) / gpu->clock_hz;
    if (load->sums_bytes > 0)
        seconds += 2 * GPU_LAUNCH_SECONDS + 2 * load->sums_bytes / gpu_copy_rate(device);
    double steady = load->tiles / busy * tile / gpu->clock_hz;
    *score = fmax(steady, seconds - GPU_LAUNCH_SECONDS - NEGLIGIBLE_SHARE * steady);
    return seconds;
}

double box_run_bytes(const design *self, const box *own) {
    int64_t run = 1;
    for (int mode = 0; mode < own->rank && abs_i64(own->modes[mode].stride) == run; mode++)
        run *= self->choice.tile[own->modes[mode].class];
    return (double)run * type_size(own->type);
}

int64_t box_run_alignment(const design *self, const box *own) {
    int64_t run = 1, multiples = 0;
    for (const box_mode *mode = own->modes; mode < own->modes + own->rank; mode++) {
        bool is_dense = abs_i64(mode->stride) == run, is_cut = class_is_cut(self, mode->class);
        multiples |= !is_dense ? mode->stride : is_cut ? run * mode->extent : 0;
        run = is_dense && !is_cut ? run * mode->extent : 0;
    }
    multiples =
        multiples * type_size(own->type) | self->p->tensors[own->tensor].alignment | SECTOR_BYTES;
    return lowest_bit(multiples);
}

/* A box that several tiles read comes from memory once, unless L2 cannot keep it until then. */
static void count_traffic(design *self) {
    const chain_problem *p = self->p;
    workload *load = &self->workload;
    load->memory_bytes = load->runs = load->edges = load->cache_bytes = load->setup_bytes = 0;
    for (const box *own = self->boxes; own < self->boxes + self->box_count; own++) {
        if (own->is_inner || (own->tensor == CHAIN_ADDEND && p->addend == ADDEND_UNUSED))
            continue;
        double bytes = (double)own->elements * type_size(own->type), whole = type_size(own->type);
        for (int mode = 0; mode < own->rank; mode++)
            whole *= (double)p->classes[own->modes[mode].class].extent;
        bool is_input = own->tensor >= CHAIN_FIRST_INPUT;
        if (is_input)
            *(own->is_cut ? &load->cache_bytes : &load->setup_bytes) += bytes;
        double share = whole / load->tiles;
        if (!own->is_cut || whole < self->request->device->properties.l2_bytes / 64.0)
            continue;
        if (is_input && whole > self->request->device->properties.l2_bytes / 2.0)
            share += 0.25 * (bytes - share);
        load->memory_bytes += share;
        load->runs += share / box_run_bytes(self, own);
        if (own->tensor == CHAIN_RESULT)
            load->edges = share / box_run_bytes(self, own) *
                          (1 - (double)box_run_alignment(self, own) / SECTOR_BYTES);
    }
}

static void count_work(design *self, bool is_final) {
    tally *sum = &self->workload.tile;
    double warps = self->workload.warps, cuts = 0;
    for (int class = 0; class < self->p->class_count; class ++)
        cuts += class_is_cut(self, class);
    *sum = (tally){.instructions = warps * (30 + 15 * fmin(cuts, 4))};
    for (const box *own = self->boxes; own < self->boxes + self->box_count; own++)
        if (box_is_fetched(own) && own->is_cut)
            tally_add(sum, box_fetch_tally(self, own));
    sum->path += 2 * sum->instructions / warps;
    for (const stage *own = self->stages; own < self->stages + self->stage_count; own++) {
        tally moves = {0};
        for (int i = own->first_access; i < own->end_access; i++) {
            const box_access *access = &self->accesses[i];
            tally_add(&moves, is_final || access->box == CHAIN_RESULT ? access_measure(self, access)
                                                                      : access_guess(self, access));
        }
        stage_tally(self, own, moves, sum);
    }
}

static int count_resident(const design *self, int shared_bytes) {
    const device_properties *gpu = &self->request->device->properties;
    int threads = self->choice.threads;
    if (shared_bytes > gpu->max_shared_per_block)
        return 0;
    int64_t most = min_i64(REGISTER_FILE / self->choice.registers, gpu->max_threads_per_processor);
    most = min_i64(most / threads, gpu->shared_per_processor / (shared_bytes + RESERVED_SHARED));
    return (int)max_i64(min_i64(most, MOST_RESIDENT), 1);
}

/* About so many waves of blocks, or a few splits more if that fills the last wave. */
static int64_t choose_splits(int64_t kept_tiles, int64_t wave, int64_t waves, int64_t most) {
    int64_t least = max_i64(min_i64(waves * wave / kept_tiles, most), 1), best = least;
    double best_cost = INFINITY;
    for (int64_t splits = least; splits <= min_i64(least + 7, most); splits++) {
        double cost = (double)ceil_div(kept_tiles * splits, wave) / (double)splits;
        cost *= 1 + 0.04 * (double)(splits - least);
        best = cost < best_cost ? splits : best;
        best_cost = fmin(best_cost, cost);
    }
    return best;
}

/* Several waves of blocks balance the load, if each block has the tiles to repay its start. */
static void deal_tiles(design *self) {
    workload *load = &self->workload;
    const method *last = &self->stages[self->stage_count - 1].method;
    int64_t wave = (int64_t)self->resident * self->request->device->properties.processors;
    double repaid = 8 + 32 * load->setup_bytes / fmax(load->cache_bytes, 1024);
    int64_t waves = (int64_t)fmax(fmin(load->tiles / (double)wave / repaid, MOST_WAVES), 1);
    self->splits = self->copies = 1;
    self->blocks = min_i64(self->kept_tiles, waves * wave);
    load->sums_bytes = 0;
    if (self->accumulates) {
        double bytes = type_size(tensor_of(self, &self->stages[self->stage_count - 1])->type);
        for (int mode = 0; mode < self->p->tensors[CHAIN_RESULT].rank; mode++)
            bytes *= (double)self->p->tensors[CHAIN_RESULT].extents[mode];
        int64_t warps = ceil_div((int64_t)last->sharers * method_lanes(last), WARP);
        double sums_a_wave = bytes * (double)(warps * wave) / (double)self->kept_tiles;
        double affordable = SUMS_SHARE * load->memory_bytes * load->tiles / sums_a_wave;
        waves = (int64_t)fmax(fmin((double)waves, affordable), 1);
        double most = fmin((double)self->request->scratch_limit / bytes / (double)warps,
                           (double)self->summed_tiles);
        self->splits = choose_splits(self->kept_tiles, wave, waves, (int64_t)most);
        self->blocks = self->kept_tiles * self->splits;
        self->copies = self->splits * warps;
        load->sums_bytes = self->copies > 1 ? (double)self->copies * bytes : 0;
    }
    load->blocks = (double)self->blocks;
}

static bool try_prefetch(design *self, prefetch kind) {
    workload *load = &self->workload;
    self->prefetch = kind;
    if (kind == PREFETCH_EARLY && self->last_fetched == self->stage_count - 1)
        return false;
    design_place_boxes(self);
    load->resident = self->resident = count_resident(self, self->shared_bytes);
    if (!self->resident)
        return false;
    load->uncovered = kind == PREFETCH_EARLY ? (self->last_fetched + 1.0) / self->stage_count
                                             : kind == PREFETCH_NONE;
    deal_tiles(self);
    self->seconds = workload_seconds(self->request->device, load, CHAIN_WEIGHTS, &self->score);
    self->score *= sqrt(attempt_noise(self, kind));
    return true;
}

static bool choose_prefetch(design *self) {
    prefetch best = PREFETCH_COUNT;
    double least = INFINITY;
    for (prefetch kind = 0; kind < PREFETCH_COUNT; kind++)
        if (try_prefetch(self, kind) && self->score < least) {
            least = self->score;
            best = kind;
        }
    return best != PREFETCH_COUNT && try_prefetch(self, best);
}

/* A long class counts its last tile as a fraction, so that its extent scales every score alike. */
static double count_tiles(const design *self) {
    double tiles = 1;
    for (int class = 0; class < self->p->class_count; class ++) {
        double parts = (double)self->p->classes[class].extent / self->choice.tile[class];
        tiles *= parts < LONG_CLASS_TILES ? ceil(parts) : parts;
    }
    return tiles;
}

bool design_complete(design *self, bool is_final) {
    workload *load = &self->workload;
    load->warps = (double)self->choice.threads / WARP;
    load->tiles = count_tiles(self);
    count_traffic(self);
    design_pack_boxes(self);
    design_choose_methods(self, fmax(count_resident(self, (int)(3 * load->cache_bytes)), 1));
    if (load->spills > MOST_SPILLS)
        return false;
    if (is_final)
        design_pad_boxes(self);
    else
        stage_arrange(self, &self->stages[self->stage_count - 1]);
    count_work(self, is_final);
    if (choose_prefetch(self))
        return true;
    if (!is_final)
        return false;
    design_pack_boxes(self); /* there is no room for padding */
    count_work(self, true);
    return choose_prefetch(self);
}
