/* Finds a chain's design. Starting from the whole, it halves the class that costs least for the
 * memory that it frees, again and again. The best tiles on that way are tried with several
 * sizes of block, and so are their neighbours. Only the best few of those get their layouts. */
#include "chain/gpu/design.h"

#include "base/hash.h"
#include "base/integer.h"
#include "base/memory.h"
#include "chain/gpu/source.h"
#include "contract/gpu/machine.h"
#include "tensor/type.h"

#include <string.h>

enum {
    LONGEST_TILE = 1 << 12,
    LONGEST_WHOLE = 1 << 18,
    SHORT_SUM = 64,
    MOST_TILES = 32,
    CANDIDATES = 6,
    FINALISTS = 3,
    MOST_NEIGHBOURS = 40
};
enum { SMALL_TILE_BYTES = 6 << 10, LARGE_TILE_BYTES = 300 << 10, SMALL_INPUT_BYTES = 160 << 10 };

/* The threads of a block, and the registers of each. */
static const int BLOCKS[][2] = {{64, 128}, {128, 80},  {128, 128}, {128, 168}, {128, 255},
                                {256, 80}, {256, 128}, {256, 255}, {512, 128}};

typedef struct search {
    design *design;
    int tile_count, candidate_count;
    int tiles[MOST_TILES][CHAIN_MAX_CLASSES];
    struct candidate {
        double score;
        choice choice;
        bool accumulates;
    } candidates[CANDIDATES + 1]; /* the best first */
} search;

/* The ways down from the whole, each of which finds its own kind of tile. */
typedef enum descent {
    DESCENT_KEEPING_FACTORS, /* cuts no sum, and avoids cutting small inputs */
    DESCENT_CUTTING_SUMS,
    DESCENT_AS_A_GEMM /* starts with short sums, and expects to read every input for every tile */
} descent;

/* A rough measure of a tile, in cycles for the whole chain and bytes for one tile. It only
 * guides the descent, and its constants are not fitted. */
typedef struct sketch {
    double cycles, size;
} sketch;

/* A small input is read once if no cut touches it, and else for every tile. To keep it whole, a
 * tile that is still too large counts as the several that it will become. */
static sketch sketch_tile(const design *self, descent way) {
    const chain_problem *p = self->p;
    const int *tile = self->choice.tile;
    double tiles = 1, summed_tiles = 1, cycles = 150, small_cycles = 0, size = 0, inner = 0;
    for (int class = 0; class < p->class_count; class ++) {
        double parts = (double)p->classes[class].extent / tile[class];
        parts = p->classes[class].extent <= 16 ? ceil(parts) : parts;
        tiles *= parts;
        summed_tiles *= p->classes[class].role == CLASS_SUMMED ? parts : 1;
    }
    for (const box *own = self->boxes; own < self->boxes + self->box_count; own++) {
        double bytes = type_size(own->type), whole = bytes;
        for (const box_mode *mode = own->modes; mode < own->modes + own->rank; mode++) {
            bytes *= tile[mode->class];
            whole *= (double)p->classes[mode->class].extent;
        }
        if (own->is_inner) {
            inner += bytes;
            cycles += bytes / 50;
        } else if (own->tensor != CHAIN_ADDEND) {
            double moving = bytes / 16 * (1 + 48 / box_run_bytes(self, own));
            bool is_small = whole <= SMALL_INPUT_BYTES;
            size += own->tensor == CHAIN_RESULT || (is_small && bytes == whole) ? bytes / 2 : bytes;
            if (own->tensor == CHAIN_RESULT)
                cycles += moving / summed_tiles;
            else if (!is_small)
                cycles += moving;
            else if (bytes < whole || way == DESCENT_AS_A_GEMM)
                small_cycles += moving / 2 + 20;
        }
    }
    for (const stage *own = self->stages; own < self->stages + self->stage_count; own++) {
        double points = 1, sides[2] = {1, 1};
        for (int label = 0; label < step_of(self, own)->label_count; label++) {
            int extent = tile[step_of(self, own)->classes[label]];
            points *= extent;
            for (int side = LEFT; side <= RIGHT; side++)
                sides[side] *= own->side_labels[side] >> label & 1 ? extent : 1;
        }
        cycles += 40 + points / 100;
        for (int side = LEFT; side <= RIGHT; side++)
            cycles += sides[side] * (1 + own->side_work[side]) / 32;
    }
    size += inner * fmin(2.0 / fmax(self->stage_count - 1, 1), 1);
    if (way == DESCENT_KEEPING_FACTORS)
        small_cycles *= fmax(size / SMALL_INPUT_BYTES, 1);
    return (sketch){tiles * (cycles + small_cycles), size};
}

/* A long class has tiles of a power of two, whatever its extent. A short one has even parts. */
static int next_tile(int64_t extent, int tile) {
    int power = (1 << ceil_log2(tile)) / 2, multiple = power >= 32 ? 8 : power >= 8 ? 2 : 1;
    int64_t parts = ceil_div(extent, max_i64(power, 1));
    return parts > 8 ? power : (int)round_up(ceil_div(extent, parts), multiple);
}

static void keep_tile(search *self) {
    const int *tile = self->design->choice.tile;
    for (int i = 0; i < self->tile_count; i++)
        if (memcmp(self->tiles[i], tile, sizeof self->tiles[i]) == 0)
            return;
    int at = (int)min_i64(self->tile_count, MOST_TILES - 1);
    memcpy(self->tiles[at], tile, sizeof self->tiles[at]);
    self->tile_count = at + 1;
}

/* A last step with an addend cannot keep its sums for the next tile. */
static bool may_cut(const chain_problem *p, int class, bool cuts_sums) {
    return p->classes[class].role == CLASS_KEPT ||
           (cuts_sums && p->classes[class].role == CLASS_SUMMED &&
            p->steps[p->step_count - 1].addend < 0);
}

/* Halves one class, and is false if none is left. */
static bool shrink(design *self, descent way, sketch *now) {
    const chain_problem *p = self->p;
    int *tile = self->choice.tile, best = -1;
    double least = INFINITY;
    sketch after = *now;
    for (int class = 0; class < p->class_count; class ++) {
        int before = tile[class];
        if (before == 1 || !may_cut(p, class, way != DESCENT_KEEPING_FACTORS))
            continue;
        tile[class] = next_tile(p->classes[class].extent, before);
        sketch next = sketch_tile(self, way);
        tile[class] = before;
        double price =
            (log(next.cycles / now->cycles) + 1e-4) / fmax(log(now->size / next.size), 1e-3);
        if (price < least - 1e-9) {
            least = price;
            best = class;
            after = next;
        }
    }
    if (best >= 0)
        tile[best] = next_tile(p->classes[best].extent, tile[best]);
    *now = after;
    return best >= 0;
}

static void list_tiles(search *self, descent way, double most_cycles) {
    bool cuts_sums = way != DESCENT_KEEPING_FACTORS;
    int longest_sum = way == DESCENT_AS_A_GEMM ? SHORT_SUM : LONGEST_TILE;
    design *d = self->design;
    const chain_problem *p = d->p;
    for (int class = 0; class < p->class_count; class ++) {
        if (!may_cut(p, class, cuts_sums) && p->classes[class].extent > LONGEST_WHOLE)
            return;
        d->choice.tile[class] = may_cut(p, class, cuts_sums) ? 1 : (int)p->classes[class].extent;
    }
    if (sketch_tile(d, way).size > LARGE_TILE_BYTES)
        return;
    for (int class = 0; class < p->class_count; class ++)
        if (may_cut(p, class, cuts_sums))
            d->choice.tile[class] =
                (int)min_i64(p->classes[class].extent,
                             p->classes[class].role == CLASS_KEPT ? LONGEST_TILE : longest_sum);
    sketch now = sketch_tile(d, way);
    double kept = INFINITY, first_cycles = INFINITY;
    for (bool more = true; more && (now.cycles < most_cycles || now.size > LARGE_TILE_BYTES);) {
        bool fits = now.size <= LARGE_TILE_BYTES && design_apply_tile(d);
        if (fits && now.size < 0.85 * kept) {
            kept = now.size;
            keep_tile(self);
            first_cycles = fmin(first_cycles, now.cycles);
        }
        bool is_short = (double)d->kept_tiles * (double)d->summed_tiles <
                        d->request->device->properties.processors;
        if (fits && (now.size < (is_short ? SMALL_TILE_BYTES / 4 : SMALL_TILE_BYTES) ||
                     (now.cycles > 4 * first_cycles && now.size < LARGE_TILE_BYTES / 8.0)))
            return;
        more = shrink(d, way, &now);
        if (!more && fits)
            keep_tile(self);
    }
}

/* Of the choices that differ only in their blocks, the best stays. */
static void enter(search *self) {
    const design *d = self->design;
    struct candidate *list = self->candidates, own = {d->score, d->choice, d->accumulates};
    if (d->request->attempt)
        own.score *= attempt_noise(d, hash_bytes(d->choice.joins + 2U * d->choice.copies_result,
                                                 &d->choice, offsetof(choice, joins)));
    int at = 0;
    while (at < self->candidate_count &&
           (memcmp(list[at].choice.tile, own.choice.tile, sizeof own.choice.tile) != 0 ||
            list[at].choice.joins != own.choice.joins ||
            list[at].choice.copies_result != own.choice.copies_result))
        at++;
    if (at < self->candidate_count && list[at].score <= own.score)
        return;
    self->candidate_count += at == self->candidate_count && at < CANDIDATES;
    for (; at > 0 && list[at - 1].score > own.score; at--)
        list[at] = list[at - 1];
    list[at] = own;
}

static bool adopt(design *self, const choice *next) {
    bool is_built =
        self->choice.joins == next->joins && self->choice.copies_result == next->copies_result;
    self->choice = *next;
    if (!is_built)
        design_build_stages(self);
    return design_apply_tile(self);
}

static void try_block(search *self, int threads, int registers) {
    self->design->choice.threads = threads;
    self->design->choice.registers = registers;
    if (design_complete(self->design, false))
        enter(self);
}

static double tile_bytes(const design *self) {
    return sketch_tile(self, DESCENT_CUTTING_SUMS).size;
}

/* Each tile first has one block, with registers to spare. */
static void try_tiles(search *self, bool joins, bool copies_result) {
    choice next = {.joins = joins, .copies_result = copies_result};
    for (int i = 0; i < self->tile_count; i++) {
        memcpy(next.tile, self->tiles[i], sizeof next.tile);
        if (!adopt(self->design, &next))
            continue;
        double bytes = tile_bytes(self->design);
        try_block(self, bytes > 88 << 10 ? 256 : 128, bytes > 38 << 10 ? 255 : 128);
    }
}

/* Tries the best candidates with each block that has neither too little of the tile nor too much.
 */
static void try_blocks(search *self, int count) {
    struct candidate before[CANDIDATES];
    memcpy(before, self->candidates, sizeof before);
    count = (int)min_i64(count, self->candidate_count);
    for (int i = 0; i < count && before[i].score < 1.5 * before[0].score; i++) {
        double bytes = adopt(self->design, &before[i].choice) ? tile_bytes(self->design) : 0;
        for (int j = 0; j < COUNT_OF(BLOCKS); j++)
            if (bytes >= 48 * BLOCKS[j][0] && bytes <= 7 * BLOCKS[j][0] * BLOCKS[j][1])
                try_block(self, BLOCKS[j][0], BLOCKS[j][1]);
    }
}

/* The tile before this one on the way down. */
static int previous_tile(int64_t extent, int tile) {
    int larger = (int)min_i64(extent, LONGEST_TILE);
    while (larger > 1 && next_tile(extent, larger) > tile)
        larger = next_tile(extent, larger);
    return larger;
}

/* Doubles one class of the best tile, or halves one, or both, for as long as that gains. */
static void try_neighbours(search *self) {
    design *d = self->design;
    const chain_problem *p = d->p;
    int count = p->class_count + 1, tries = 0;
    for (int pair = 0, unchanged = 0; unchanged < count * count && tries < MOST_NEIGHBOURS;
         pair++, unchanged++) {
        struct candidate best = self->candidates[0];
        int grown = pair / count % count - 1, halved = pair % count - 1, *tile = best.choice.tile;
        if (grown == halved || (grown >= 0 && tile[grown] == p->classes[grown].extent) ||
            (halved >= 0 && (tile[halved] == 1 || !may_cut(p, halved, best.accumulates))))
            continue;
        adopt(d, &best.choice);
        double cycles = sketch_tile(d, DESCENT_CUTTING_SUMS).cycles;
        if (grown >= 0)
            tile[grown] = previous_tile(p->classes[grown].extent, tile[grown]);
        if (halved >= 0)
            tile[halved] = next_tile(p->classes[halved].extent, tile[halved]);
        if (!adopt(d, &best.choice) || sketch_tile(d, DESCENT_CUTTING_SUMS).cycles > 1.3 * cycles)
            continue;
        tries++;
        try_block(self, best.choice.threads, best.choice.registers);
        unchanged = self->candidates[0].score < 0.99 * best.score ? 0 : unchanged;
    }
}

static bool finish(design *self, const choice *chosen) {
    return adopt(self, chosen) && design_complete(self, true);
}

static bool choose_finalist(search *self) {
    design *d = self->design;
    const struct candidate *best = NULL, *last = NULL;
    double least = INFINITY;
    for (int i = 0; i < min_i64(self->candidate_count, d->request->attempt ? 1 : FINALISTS); i++) {
        if (self->candidates[i].score > fmin(1.01 * least, 1.05 * d->request->seconds_to_beat))
            break;
        last = &self->candidates[i];
        if (finish(d, &last->choice) && d->score < least) {
            least = d->score;
            best = last;
        }
    }
    return best && (best == last || finish(d, &best->choice)) &&
           d->seconds < d->request->seconds_to_beat;
}

static bool choose(search *self) {
    design *d = self->design;
    const chain_problem *p = d->p;
    const device_properties *gpu = &d->request->device->properties;
    double most_cycles = 8 * d->request->seconds_to_beat * gpu->clock_hz * gpu->processors;
    d->choice.joins = true;
    design_build_stages(d);
    bool can_join = d->stage_count < p->step_count;
    int long_classes = 0;
    bool has_sums = false;
    for (int class = 0; class < p->class_count; class ++) {
        long_classes += may_cut(p, class, true) && p->classes[class].extent > SHORT_SUM;
        has_sums |= may_cut(p, class, true) && !may_cut(p, class, false);
    }
    list_tiles(self, DESCENT_KEEPING_FACTORS, most_cycles);
    if (has_sums)
        list_tiles(self, DESCENT_CUTTING_SUMS, most_cycles);
    if (long_classes > 1)
        list_tiles(self, DESCENT_AS_A_GEMM, most_cycles);
    for (int variant = 0; variant < (can_join ? 4 : 2); variant++)
        try_tiles(self, variant < 2, variant % 2);
    if (!self->candidate_count || self->candidates[0].score > 2.5 * d->request->seconds_to_beat)
        return false;
    try_blocks(self, CANDIDATES);
    double before = self->candidates[0].score;
    try_neighbours(self);
    if (self->candidates[0].score < before)
        try_blocks(self, 1);
    return choose_finalist(self);
}

static brim_status count_step_work(design *self) {
    for (int step = 0; step < self->p->step_count; step++) {
        const chain_step *own = &self->p->steps[step];
        bool is_complex = type_is_complex(self->p->tensors[chain_tensor_of(self->p, step)].type);
        self->step_work[step] = (own->operand_count - 1) * (is_complex ? 4 : 1);
        if (!own->operation_count)
            continue;
        lowered *code = lower_step(self->p, step);
        if (!code)
            return BRIM_ERROR_OUT_OF_MEMORY;
        self->step_work[step] = fmax(lowered_cost(code, 60) - own->operand_count, 0);
        free(code);
    }
    return BRIM_OK;
}

brim_status design_search(const planning *request, const chain_problem *p, design **found) {
    *found = NULL;
    if (request->seconds_to_beat <= GPU_LAUNCH_SECONDS)
        return BRIM_OK;
    design *made = host_alloc_aligned(sizeof *made);
    if (!made)
        return BRIM_ERROR_OUT_OF_MEMORY;
    memset(made, 0, offsetof(design, stages)); /* the rest is large, and little of it is used */
    made->p = p;
    made->request = request;
    brim_status status = count_step_work(made);
    if (status == BRIM_OK && choose(&(search){.design = made}))
        *found = made;
    else
        free(made);
    return status;
}
