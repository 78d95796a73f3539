/* Finds a chain's design. Starting from the whole, it halves the class that costs least for the
 * memory that it frees, again and again. Each tile on that way is tried with several sizes of
 * block, and only the best few of those get their layouts. */
#include "chain/gpu/design.h"

#include "base/hash.h"
#include "base/integer.h"
#include "base/memory.h"
#include "chain/gpu/source.h"
#include "contract/gpu/machine.h"
#include "tensor/type.h"

#include <string.h>

enum { LONGEST_TILE = 1 << 12, LONGEST_WHOLE = 1 << 18, MOST_TILES = 16, FINALISTS = 4 };
enum { SMALL_TILE_BYTES = 6 << 10, LARGE_TILE_BYTES = 300 << 10, SMALL_INPUT_BYTES = 160 << 10 };

/* The threads of a block, and the registers of each. */
static const int BLOCKS[][2] = {{64, 128}, {128, 80},  {128, 128}, {128, 168}, {128, 255},
                                {256, 80}, {256, 128}, {256, 255}, {512, 128}};

typedef struct search {
    design *design;
    int tile_count, finalist_count;
    int tiles[MOST_TILES][CHAIN_MAX_CLASSES];
    double sizes[MOST_TILES];
    struct finalist {
        choice choice;
        double score;
    } finalists[FINALISTS + 1];
} search;

/* A rough measure of a tile, in cycles for the whole chain and bytes for one tile. */
typedef struct sketch {
    double cycles, size;
} sketch;

/* A small input is read once if no cut touches it. If one does, it is read for every tile, and a
 * tile that is still too large counts as the several that it will become. */
static sketch sketch_tile(const design *self) {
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
            else if (bytes < whole)
                small_cycles += moving / 2 + 20;
        }
    }
    for (const stage *own = self->stages; own < self->stages + self->stage_count; own++) {
        double points = 1;
        for (int label = 0; label < step_of(self, own)->label_count; label++)
            points *= tile[step_of(self, own)->classes[label]];
        cycles += 40 + points / 100;
    }
    size += inner * fmin(2.0 / fmax(self->stage_count - 1, 1), 1);
    return (sketch){tiles * (cycles + small_cycles * fmax(size / SMALL_INPUT_BYTES, 1)), size};
}

/* A long class has tiles of a power of two, whatever its extent. A short one has even parts. */
static int next_tile(int64_t extent, int tile) {
    int power = 1 << (ceil_log2(tile) - 1);
    int64_t parts = ceil_div(extent, power);
    return parts > 8 ? power
                     : (int)round_up(ceil_div(extent, parts), power >= 32  ? 8
                                                              : power >= 8 ? 2
                                                                           : 1);
}

static void keep_tile(search *self, double size) {
    const int *tile = self->design->choice.tile;
    for (int i = 0; i < self->tile_count; i++)
        if (memcmp(self->tiles[i], tile, sizeof self->tiles[i]) == 0)
            return;
    int at = (int)min_i64(self->tile_count, MOST_TILES - 1);
    memcpy(self->tiles[at], tile, sizeof self->tiles[at]);
    self->sizes[at] = size;
    self->tile_count = at + 1;
}

static bool may_cut(const chain_problem *p, int class, bool cuts_sums) {
    return p->classes[class].role == CLASS_KEPT ||
           (cuts_sums && p->classes[class].role == CLASS_SUMMED);
}

/* Halves one class, and is false if none is left. */
static bool shrink(design *self, bool cuts_sums, sketch *now) {
    const chain_problem *p = self->p;
    int *tile = self->choice.tile, best = -1;
    double least = INFINITY;
    sketch after = *now;
    for (int class = 0; class < p->class_count; class ++) {
        int before = tile[class];
        if (before == 1 || !may_cut(p, class, cuts_sums))
            continue;
        tile[class] = next_tile(p->classes[class].extent, before);
        sketch next = sketch_tile(self);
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

static void list_tiles(search *self, bool cuts_sums, double most_cycles) {
    design *d = self->design;
    const chain_problem *p = d->p;
    for (int class = 0; class < p->class_count; class ++) {
        if (!may_cut(p, class, cuts_sums) && p->classes[class].extent > LONGEST_WHOLE)
            return;
        d->choice.tile[class] = may_cut(p, class, cuts_sums) ? 1 : (int)p->classes[class].extent;
    }
    if (sketch_tile(d).size > LARGE_TILE_BYTES)
        return;
    for (int class = 0; class < p->class_count; class ++)
        if (may_cut(p, class, cuts_sums))
            d->choice.tile[class] = (int)min_i64(p->classes[class].extent, LONGEST_TILE);
    sketch now = sketch_tile(d);
    double kept = INFINITY, first_cycles = INFINITY;
    for (bool more = true; more && (now.cycles < most_cycles || now.size > LARGE_TILE_BYTES);) {
        bool fits = now.size <= LARGE_TILE_BYTES && design_apply_tile(d);
        if (fits && now.size < 0.85 * kept) {
            keep_tile(self, kept = now.size);
            first_cycles = fmin(first_cycles, now.cycles);
        }
        bool is_short = (double)d->kept_tiles * (double)d->summed_tiles <
                        d->request->device->properties.processors;
        if (fits && (now.size < (is_short ? SMALL_TILE_BYTES / 4 : SMALL_TILE_BYTES) ||
                     (now.cycles > 4 * first_cycles && now.size < LARGE_TILE_BYTES / 8.0)))
            return;
        double size = now.size;
        more = shrink(d, cuts_sums, &now);
        if (!more && fits)
            keep_tile(self, size);
    }
}

/* Of the choices with one tile and one size of block, only the best stays. */
static void enter(search *self) {
    const design *d = self->design;
    struct finalist *list = self->finalists, own = {d->choice, d->score};
    if (d->request->attempt)
        own.score *= attempt_noise(d, hash_bytes(0, &d->choice, offsetof(choice, joins)) +
                                          d->choice.joins + 2 * d->choice.copies_result);
    int at = 0;
    while (at < self->finalist_count &&
           (memcmp(list[at].choice.tile, own.choice.tile, sizeof own.choice.tile) != 0 ||
            list[at].choice.joins != own.choice.joins ||
            list[at].choice.copies_result != own.choice.copies_result))
        at++;
    if (at < self->finalist_count && list[at].score <= own.score)
        return;
    self->finalist_count += at == self->finalist_count && at < FINALISTS;
    for (; at > 0 && list[at - 1].score > own.score; at--)
        list[at] = list[at - 1];
    list[at] = own;
}

static void try_tiles(search *self) {
    design *d = self->design;
    for (int i = 0; i < self->tile_count; i++) {
        memcpy(d->choice.tile, self->tiles[i], sizeof d->choice.tile);
        if (!design_apply_tile(d))
            continue;
        for (int j = 0; j < COUNT_OF(BLOCKS); j++) {
            double each = self->sizes[i] / BLOCKS[j][0]; /* bytes for a thread */
            if (j != 2 && (each < 48 || each > 7 * BLOCKS[j][1]))
                continue;
            d->choice.threads = BLOCKS[j][0];
            d->choice.registers = BLOCKS[j][1];
            if (design_complete(d, false))
                enter(self);
        }
    }
}

static bool finish(design *self, const choice *chosen) {
    self->choice = *chosen;
    self->choice.hoists = attempt_noise(self, 77) > 1;
    design_build_stages(self);
    return design_apply_tile(self) && design_complete(self, true);
}

static bool choose(search *self) {
    design *d = self->design;
    const chain_problem *p = d->p;
    const device_properties *gpu = &d->request->device->properties;
    double most_cycles = 8 * d->request->seconds_to_beat * gpu->clock_hz * gpu->processors;
    d->choice.joins = true;
    design_build_stages(d);
    bool can_join = d->stage_count < p->step_count, has_sums = false;
    for (int class = 0; class < p->class_count; class ++)
        has_sums |= p->classes[class].role == CLASS_SUMMED;
    list_tiles(self, false, most_cycles);
    if (has_sums && p->steps[p->step_count - 1].addend < 0)
        list_tiles(self, true, most_cycles);
    for (int variant = 0; variant < (can_join ? 4 : 2) && self->tile_count; variant++) {
        d->choice.copies_result = variant % 2;
        d->choice.joins = variant < 2;
        design_build_stages(d);
        try_tiles(self);
    }
    const struct finalist *best = NULL, *last = NULL;
    double least = INFINITY;
    for (int i = 0; i < (d->request->attempt ? self->finalist_count > 0 : self->finalist_count);
         i++) {
        if (0.9 * self->finalists[i].score > fmin(least, d->request->seconds_to_beat))
            break;
        last = &self->finalists[i];
        if (finish(d, &last->choice) && d->score < least) {
            least = d->score;
            best = last;
        }
    }
    return best && (best == last || finish(d, &best->choice)) &&
           d->seconds < d->request->seconds_to_beat;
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
