/* Chooses tiles. Starting from the whole chain, it keeps halving the class that shrinks a tile at
 * the least cost, and remembers the best tilings on the way. */
#include "chain/cpu/tiling.h"

#include <math.h>

enum {
    UNITS_A_THREAD = 4,
    RANGES_A_THREAD = 16,
    SMALLEST_TILE_BYTES = 12 << 10,
    /* A chain is declined if its smallest tile is over the first. No tile is over the second. */
    MOST_BYTES_OF_THE_SMALLEST_TILE = 8 << 20,
    MOST_TILE_BYTES = 16 << 20,
    SHARED_CACHE_BYTES = 8 << 20,
    /* Streaming out spares the memory's bandwidth, but is more work for each core. */
    FEWEST_THREADS_TO_STREAM = 8,
    SHORTEST_STREAMED_RUN = 8 << 10, /* the partial lines at its ends are slow */
    /* Widths that are multiples of this fill both whole vectors and whole strips. */
    ROUND_WIDTH = 24,
    ROUND_NARROW_WIDTH = 8,
    WIDTH_LOST_IN_A_SHORT_TILE = 12,
    FEW_TILES = 8 /* along one class, so that a short one would matter */
};

static const double MOST_TILES = 1e15;
static const double CYCLES_OF_A_RUN = 3000, MOST_BYTES_A_SECOND = 100e9, BYTES_LOST_IN_A_RUN = 160;
/* Threads seldom run at one speed, so they do not finish together even with equal shares. */
static const double IDLE_UNITS_AT_THE_END = 0.25;
/* The share of L2 that a tile can count on. */
static const double USABLE_CACHE = 0.75;

double cycles_to_fetch_a_byte(const chain_survey *survey, double bytes) {
    return bytes <= (double)survey->cpu->cache_bytes ? survey->weights.near_byte
           : bytes <= SHARED_CACHE_BYTES             ? survey->weights.l3_byte
                                                     : survey->weights.memory_byte;
}

/* A short tile takes longer than its share, since it fills neither its vectors nor its strips. */
static double cost_of_short_tile(int64_t extent, int64_t width) {
    int64_t lost = min_i64(WIDTH_LOST_IN_A_SHORT_TILE, round_up(extent, width) - extent);
    return (double)(extent + lost) / (double)extent;
}

/* False if there are too many tiles. */
static bool make_loops(const chain_survey *survey, chain_tiling *self) {
    const chain_problem *p = survey->p;
    self->loop_count = 0;
    self->kept_tiles = self->summed_tiles = self->splits = 1;
    for (int i = 0; i < survey->cuttable_count; i++) {
        int class = survey->cuttable[i];
        if (self->width[class] == p->classes[class].extent)
            continue;
        int64_t count = ceil_div(p->classes[class].extent, self->width[class]);
        if ((double)(self->kept_tiles * self->summed_tiles) * (double)count > MOST_TILES)
            return false;
        self->loops[self->loop_count++] = (unsigned char)class;
        *(p->classes[class].role == CLASS_KEPT ? &self->kept_tiles : &self->summed_tiles) *= count;
    }
    int64_t threads = survey->threads;
    if (threads > 1)
        self->splits =
            min_i64(ceil_div(UNITS_A_THREAD * threads, self->kept_tiles), self->summed_tiles);
    self->ranges =
        threads > 1 ? min_i64(self->kept_tiles * self->splits, RANGES_A_THREAD * threads) : 1;
    memset(self->loop_of, self->loop_count, (size_t)p->class_count);
    self->repeats[self->loop_count] = (double)min_i64(threads, self->ranges);
    double tiles = self->short_tile_factor = 1;
    for (int loop = self->loop_count - 1; loop >= 0; loop--) {
        int class = self->loops[loop];
        self->loop_of[class] = (unsigned char)loop;
        tiles *= (double)p->classes[class].extent / (double)self->width[class];
        self->short_tile_factor *= cost_of_short_tile(p->classes[class].extent, self->width[class]);
        self->repeats[loop] = loop > 0 ? fmax(tiles, (double)self->ranges) : tiles;
    }
    return true;
}

/* The bytes that pass through a tile's steps. */
typedef struct tile_traffic {
    double of_step[CHAIN_MAX_STEPS]; /* read or written, in one tile */
    double total;                    /* in the whole run */
    double inner_peak;               /* the most that are live at once */
} tile_traffic;

static void weigh_streams(const chain_survey *survey, chain_tiling *self, tile_traffic *traffic) {
    const chain_problem *p = survey->p;
    const cpu_chain_weights *w = &survey->weights;
    double moving = 0, fetched = 0, cache = (double)survey->cpu->cache_bytes;
    for (int number = 0; number < survey->stream_count; number++) {
        const stream *each = &survey->streams[number];
        if (number == CHAIN_ADDEND)
            continue;
        stream_span span = stream_span_of(survey, each, self);
        double bytes = type_size(p->tensors[each->tensor].type), whole = bytes;
        for (int i = 0; i < each->count; i++) {
            bytes *= (double)self->width[each->modes[i].class];
            whole *= (double)p->classes[each->modes[i].class].extent;
        }
        self->volume += bytes;
        traffic->of_step[each->step] += number == CHAIN_RESULT ? 0 : bytes;
        if (stream_is_repeat(survey, number, self))
            continue;
        /* While one tile is in use, the next is prefetched. */
        int level = stream_level(each, self);
        double lines = span.runs * fmax((double)span.run_bytes, CACHE_LINE);
        self->footprint += lines * (level < self->loop_count ? 2 : 1);
        moving += level < self->loop_count || self->loop_count == 0 ? lines : 0;
        if (number == CHAIN_RESULT)
            self->streams_out = survey->threads >= FEWEST_THREADS_TO_STREAM &&
                                machine_may_stream(survey->cpu, whole) && self->summed_tiles == 1 &&
                                result_run_bytes(survey, self) >= SHORTEST_STREAMED_RUN;
        double passes = fmax(self->repeats[level] * bytes / whole, 1);
        double runs = whole / bytes * span.runs, a_pass = runs * (double)span.run_bytes;
        self->memory_cycles += a_pass * (cycles_to_fetch_a_byte(survey, survey->stream_bytes) +
                                         cycles_to_fetch_a_byte(survey, whole) * (passes - 1));
        if (survey->stream_bytes > cache) {
            double far_passes = whole > cache ? passes : 1;
            self->memory_cycles += far_passes * runs * w->stream_run +
                                   (number == CHAIN_RESULT ? a_pass * w->written_byte : 0);
            fetched += far_passes * a_pass;
            self->far_bytes += far_passes * (a_pass + runs * BYTES_LOST_IN_A_RUN);
        }
    }
    /* Neither a chain that stays in the cache nor a tile that overflows it gains by prefetching. */
    self->prefetches = survey->stream_bytes > cache && moving <= 2 * cache;
    if (moving > 2 * cache)
        self->cache_cycles += w->unprefetched_byte * fetched;
}

static int find_step_level(const chain_problem *p, const chain_tiling *self, int step) {
    const chain_step *own = &p->steps[step];
    int64_t level = self->loop_count;
    for (int label = 0; label < own->label_count; label++)
        level = min_i64(level, self->loop_of[own->classes[label]]);
    for (int i = 0; i <= own->operand_count; i++) {
        int tensor =
            i < own->operand_count ? p->operands[own->first_operand + i].tensor : own->addend;
        if (chain_step_of(p, tensor) >= 0)
            level = min_i64(level, self->step_level[chain_step_of(p, tensor)]);
    }
    return (int)level;
}

static void weigh_steps(const chain_survey *survey, chain_tiling *self, tile_traffic *traffic) {
    const chain_problem *p = survey->p;
    const cpu_chain_weights *w = &survey->weights;
    double bytes[CHAIN_MAX_STEPS], ending[CHAIN_MAX_STEPS] = {0}, live = 0;
    for (int step = 0; step < p->step_count; step++) {
        const chain_step *own = &p->steps[step];
        step_box box;
        step_box_of(p, step, self->width, &box);
        int size = type_size(p->tensors[chain_tensor_of(p, step)].type);
        double outputs = box_points(&box, box.kept), terms = box_points(&box, box.summed);
        int level = self->step_level[step] = (unsigned char)find_step_level(p, self, step);
        bytes[step] = outputs * size;
        self->volume += bytes[step] + terms; /* the latter stands for the table of terms */
        double moved = traffic->of_step[step] + bytes[step] * (own->addend >= 0 ? 2 : 1);
        for (int i = own->first_operand; i < own->first_operand + own->operand_count; i++)
            if (chain_step_of(p, p->operands[i].tensor) >= 0)
                moved += bytes[chain_step_of(p, p->operands[i].tensor)];
        traffic->total += self->repeats[level] * moved;
        double vectors = bytes[step] / survey->cpu->isa->vector_bytes;
        self->step_cycles +=
            self->repeats[level] *
            (w->call + vectors * (w->store + w->multiply_add * terms * step_operations(p, step)) +
             w->load * moved / survey->cpu->isa->vector_bytes);
        bool is_last = step == p->step_count - 1;
        if (is_last && self->summed_tiles > 1) {
            live += 2 * bytes[step];
            traffic->total += self->repeats[0] * 3 * bytes[step];
            self->cache_cycles += self->repeats[0] * w->share_vector * vectors;
        } else if (!is_last) {
            live += bytes[step];
        }
        if (level == 0)
            ending[survey->last_reader[step]] += bytes[step];
        traffic->inner_peak = fmax(traffic->inner_peak, live);
        live -= ending[step];
    }
}

bool tiling_weigh(const chain_survey *survey, chain_tiling *self) {
    if (!make_loops(survey, self))
        return false;
    self->volume = self->footprint = self->far_bytes = self->step_cycles = self->memory_cycles = 0;
    self->cache_cycles = survey->weights.tile_start * self->repeats[0];
    tile_traffic traffic = {0};
    weigh_streams(survey, self, &traffic);
    weigh_steps(survey, self, &traffic);
    self->footprint += traffic.inner_peak;
    double usable = USABLE_CACHE * (double)survey->cpu->cache_bytes;
    double misses_l1 = fmax(1 - L1_BYTES / self->footprint, 0);
    double misses_l2 = fmax(1 - usable / self->footprint, 0);
    double crowding = fmin(self->footprint / usable, 1);
    const cpu_chain_weights *w = &survey->weights;
    self->cache_cycles += traffic.total * (misses_l1 * w->l2_byte + crowding * w->crowded_byte +
                                           misses_l2 * w->spilled_byte);
    return true;
}

double tiling_seconds(const chain_survey *survey, const chain_tiling *self, double step_cycles) {
    double computing = step_cycles * self->short_tile_factor + self->cache_cycles,
           waiting = self->memory_cycles;
    double cycles = fmax(computing, waiting) + survey->weights.unhidden * fmin(computing, waiting);
    int64_t units = self->kept_tiles * self->splits;
    double idle_units = survey->threads > 1 ? IDLE_UNITS_AT_THE_END : 0;
    cycles *= ((double)ceil_div(units, survey->threads) + idle_units) / (double)units;
    return fmax((cycles + CYCLES_OF_A_RUN) / CYCLES_A_SECOND,
                self->far_bytes / MOST_BYTES_A_SECOND);
}

static int count_ragged(const chain_problem *p, const chain_tiling *self, int except) {
    int count = 0;
    for (int loop = 0; loop < self->loop_count; loop++) {
        int class = self->loops[loop];
        count += class != except && p->classes[class].extent % self->width[class];
    }
    return count;
}

static int64_t halved(const chain_problem *p, const chain_tiling *self, int class) {
    int64_t extent = p->classes[class].extent, width = ceil_div(self->width[class], 2);
    if (count_ragged(p, self, class) == MOST_RAGGED_LOOPS)
        return greatest_common_divisor(extent, width);
    bool are_few = extent / width <= FEW_TILES;
    if (extent % width == 0 && width % ROUND_NARROW_WIDTH == 0 && (are_few || width < ROUND_WIDTH))
        return width;
    if (width >= ROUND_WIDTH)
        return round_up(width - ROUND_WIDTH / 3, ROUND_WIDTH);
    return width > ROUND_NARROW_WIDTH / 2 && self->width[class] > ROUND_NARROW_WIDTH
               ? round_up(width, ROUND_NARROW_WIDTH)
               : width;
}

static int64_t doubled(const chain_problem *p, const chain_tiling *self, int class) {
    int64_t width = 2 * self->width[class];
    return min_i64(width > ROUND_WIDTH ? round_up(width - ROUND_WIDTH / 2, ROUND_WIDTH) : width,
                   p->classes[class].extent);
}

bool tiling_vary(const chain_survey *survey, chain_tiling *self, int class, bool widens) {
    const chain_problem *p = survey->p;
    if (self->width[class] == (widens ? p->classes[class].extent : 1))
        return false;
    self->width[class] = (widens ? doubled : halved)(p, self, class);
    return tiling_weigh(survey, self) && self->volume <= MOST_TILE_BYTES &&
           count_ragged(p, self, -1) <= MOST_RAGGED_LOOPS;
}

/* What a tiling would cost on one thread, were the cache large enough. */
static double work_of(const chain_tiling *self) {
    return self->step_cycles + self->memory_cycles;
}

/* False if no class can be halved. `trial` is for its own use. */
static bool shrink(const chain_survey *survey, chain_tiling *self, chain_tiling *trial) {
    int best = -1;
    double least = INFINITY;
    memcpy(trial->width, self->width, (size_t)survey->p->class_count * sizeof *self->width);
    for (int i = survey->cuttable_count - 1; i >= 0; i--) {
        int class = survey->cuttable[i];
        if (self->width[class] == 1)
            continue;
        trial->width[class] = halved(survey->p, self, class);
        if (tiling_weigh(survey, trial)) {
            double gain = log(self->volume / trial->volume) + 1e-9;
            double price = (log(work_of(trial) / work_of(self)) + 1e-3) / gain;
            if (best < 0 || price < least) {
                least = price;
                best = class;
            }
        }
        trial->width[class] = self->width[class];
    }
    if (best < 0)
        return false;
    self->width[best] = halved(survey->p, self, best);
    return tiling_weigh(survey, self);
}

static double smallest_volume(const chain_survey *survey, chain_tiling *trial) {
    for (int i = 0; i < survey->cuttable_count; i++)
        trial->width[survey->cuttable[i]] = 1;
    tile_traffic traffic = {0};
    trial->volume = 0;
    weigh_streams(survey, trial, &traffic);
    weigh_steps(survey, trial, &traffic);
    return trial->volume;
}

int chain_list_tilings(const chain_survey *survey, chain_tiling out[TILING_CANDIDATES]) {
    chain_tiling present = {0};
    for (int class = 0; class < survey->p->class_count; class ++)
        present.width[class] = survey->p->classes[class].extent;
    tiling_weigh(survey, &present);
    chain_tiling trial = present;
    if (smallest_volume(survey, &trial) > MOST_BYTES_OF_THE_SMALLEST_TILE)
        return 0;
    double seconds[TILING_CANDIDATES];
    int count = 0;
    do {
        if (present.volume > MOST_TILE_BYTES)
            continue;
        double own = tiling_seconds(survey, &present, present.step_cycles);
        if (count > 0 && own > 2 * seconds[0])
            break;
        if (count == TILING_CANDIDATES && own >= seconds[count - 1])
            continue;
        int at = count < TILING_CANDIDATES ? count++ : count - 1;
        for (; at > 0 && seconds[at - 1] > own; at--) {
            out[at] = out[at - 1];
            seconds[at] = seconds[at - 1];
        }
        out[at] = present;
        seconds[at] = own;
    } while ((present.volume > SMALLEST_TILE_BYTES || present.ranges < survey->threads) &&
             shrink(survey, &present, &trial));
    return count;
}
