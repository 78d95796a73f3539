/* Each role has a sequence of ever finer cuts. The search tries every combination of them, both
 * orders of the M and N loops and every choice of what to keep, on a model of the pipeline. */
#include "staging/tiling.h"

#include "base/integer.h"
#include "base/workers.h"
#include "contract/gpu/machine.h"
#include "staging/parts.h"
#include "tensor/type.h"

#include <math.h>

static const double TILE_SECONDS = 1e-4; /* of launches, events and waking the workers */
static const double LINK_RATE = 40e9, LINK_RATE_OF_A_THREAD = 6e9, HOST_COPY_RATE = 20e9;
static const double IDLE_OUTPUTS = 8192; /* half of what a multiprocessor works on at once */
static const double MEMORY_PRICE = 0.05; /* taking all of the limit must gain this much */
static const double MOST_TILES = 0x1p40;

/* A cut has at least a quarter more tiles than the one before, and there are under 2^63. */
enum { MOST_CUTS = 200 };

double tiling_link_rate(void) {
    return fmin(LINK_RATE, LINK_RATE_OF_A_THREAD * workers_count());
}

static double tile_bytes(const problem *p, const tiling *self, int operand, brim_type type) {
    double bytes = type_size(type);
    for (int i = 0; i < p->mode_count; i++)
        if (p->modes[i].stride[operand])
            bytes *= (double)self->tile[i];
    return bytes;
}

double tiling_operand_bytes(const problem *p, const tiling *self) {
    double bytes = tile_bytes(p, self, OPERAND_D, p->type[OPERAND_D]);
    for (int input = 0; input < p->input_count; input++)
        bytes += tile_bytes(p, self, input, p->type[input]);
    return bytes;
}

static double aligned(double bytes) {
    double unit = bytes < 4096 ? PROBLEM_MAX_ALIGNMENT : 256;
    return ceil(bytes / unit) * unit;
}

/* The time to move one of an operand's tiles. */
static double transfer_seconds(const problem *p, const tiling *self, int operand) {
    double bytes = tile_bytes(p, self, operand, p->type[operand]), run = bytes;
    for (int i = 0; i < self->loop_count; i++) {
        int mode = self->loops[i];
        double stride = fabs((double)p->modes[mode].stride[operand]);
        if (stride != 0)
            run = fmin(run, stride * (double)self->tile[mode] * type_size(p->type[operand]));
    }
    return bytes * (1 + TILING_RUN_COST_BYTES / run) / tiling_link_rate();
}

/* The share of the tiles that need a new part of an operand. */
static double loading_share(const problem *p, const tiling *self, int operand) {
    double share = 1;
    for (int i = 0; i < self->slots[operand].depth; i++)
        if (!p->modes[self->loops[i]].stride[operand])
            share /= (double)self->count[self->loops[i]];
    return share;
}

double tiling_predict(const tiling_request *request, const tiling *self, double tile_seconds) {
    double seconds[OPERAND_COUNT] = {0}, share[OPERAND_COUNT] = {0}, ends = 0;
    for (int operand = 0; operand < OPERAND_COUNT; operand++) {
        if (!request->staged[operand])
            continue;
        ends += seconds[operand] = transfer_seconds(request->p, self, operand);
        share[operand] = loading_share(request->p, self, operand);
    }
    /* A and B lack different modes, so whether one loads says nothing of the other. The transfers
     * of C and D can be spread over several tiles. */
    double outputs = share[OPERAND_C] * seconds[OPERAND_C] + share[OPERAND_D] * seconds[OPERAND_D];
    double mean = 0;
    for (int a = 0; a <= 1; a++)
        for (int b = 0; b <= 1; b++)
            mean += (a ? share[OPERAND_A] : 1 - share[OPERAND_A]) *
                    (b ? share[OPERAND_B] : 1 - share[OPERAND_B]) *
                    fmax(tile_seconds, a * seconds[OPERAND_A] + b * seconds[OPERAND_B] + outputs);
    return ends + tile_seconds + (double)(self->tiles - 1) * (mean + TILE_SECONDS);
}

/* A tile runs less well than the whole: it moves more bytes for its flops, and fills fewer waves.
 */
static double estimate_tile(const tiling_request *request, const tiling *self) {
    const problem *p = request->p;
    const brim_device *device = request->device;
    double rate = device_is_gpu(device) ? gpu_copy_rate(device) : HOST_COPY_RATE;
    double outputs = tile_bytes(p, self, OPERAND_D, p->type[OPERAND_D]);
    double bytes = tiling_operand_bytes(p, self) * (1 + 4 * request->scratch_share) +
                   (self->terms > 1 ? outputs : 0);
    int processors = device_is_gpu(device) ? device->properties.processors : workers_count();
    double idle = processors * IDLE_OUTPUTS * type_size(p->type[OPERAND_D]) / outputs;
    return request->whole_seconds / (double)self->tiles * (1 + fmin(idle, 0.7)) + bytes / rate / 2;
}

/* Keeps an operand's tiles through at least `depth` loops, and any more that cost nothing. */
static void keep(const tiling_request *request, tiling *self, int operand, int depth) {
    const problem *p = request->p;
    while (depth < self->loop_count && !p->modes[self->loops[depth]].stride[operand])
        depth++;
    tile_slots *slots = &self->slots[operand];
    *slots = (tile_slots){.depth = depth, .window = 1};
    for (int i = 0; i < depth; i++)
        if (p->modes[self->loops[i]].stride[operand])
            slots->window *= self->count[self->loops[i]];
    if (!request->staged[operand] || (operand == OPERAND_C && request->addend_shares_slots))
        return;
    /* The tiles in flight use the end of a window, so the next window can replace its start. */
    slots->count =
        depth == self->loop_count ? slots->window : max_i64(slots->window, TILES_IN_FLIGHT);
    slots->bytes = aligned(tile_bytes(p, self, operand, p->type[operand]));
}

/* Orders the loops for the tiles chosen, and gives each operand its fewest slots. */
static void arrange(const tiling_request *request, tiling *self, mode_role inner) {
    const problem *p = request->p;
    const mode_role roles[] = {MODE_K, inner, inner == MODE_M ? MODE_N : MODE_M, MODE_BATCH};
    self->loop_count = 0;
    self->tiles = self->terms = 1;
    int sum_loops = 0;
    for (int r = 0; r < COUNT_OF(roles); r++) {
        for (int i = 0; i < p->mode_count; i++) {
            if (p->modes[i].role != roles[r] || self->count[i] == 1)
                continue;
            self->loops[self->loop_count++] = i;
            self->tiles *= self->count[i];
            self->terms *= roles[r] == MODE_K ? self->count[i] : 1;
            sum_loops += roles[r] == MODE_K;
        }
    }
    for (int operand = 0; operand < OPERAND_COUNT; operand++)
        keep(request, self, operand, operand < OPERAND_C ? 0 : sum_loops);
    int blocks = sum_is_long(self->terms) ? 2 : request->sums_apart && self->terms > 1;
    self->sums_bytes = blocks ? blocks * aligned(tile_bytes(p, self, OPERAND_D, p->compute)) : 0;
}

static void add_up_bytes(tiling *self) {
    self->bytes = self->sums_bytes;
    for (int operand = 0; operand < OPERAND_COUNT; operand++)
        self->bytes += (double)self->slots[operand].count * self->slots[operand].bytes;
}

void tiling_whole(const tiling_request *request, tiling *out) {
    for (int i = 0; i < request->p->mode_count; i++) {
        out->tile[i] = request->p->modes[i].extent;
        out->count[i] = 1;
    }
    arrange(request, out, MODE_M);
    add_up_bytes(out);
    out->seconds = tiling_predict(request, out, request->whole_seconds);
}

bool tiling_whole_will_do(const tiling_request *request, const tiling *whole) {
    return whole->bytes <= (double)request->limit &&
           tiling_predict(request, whole, 0) < 4 * TILE_SECONDS;
}

/* The next smaller tile of a mode: an equal part if one is near, else a round size. */
static int64_t finer_tile(int64_t extent, int64_t tile, bool may_be_ragged) {
    int64_t count = ceil_div(extent, tile), least = count + ceil_div(count, 4);
    if (least >= extent)
        return 1;
    int64_t rough = ceil_div(extent, least);
    int64_t unit = round_part_unit(rough);
    if (!may_be_ragged)
        return max_i64(equal_part(extent, least, extent, 1), 1);
    int64_t equal = equal_part(extent, least, least + least / 3, unit);
    if (equal)
        return equal;
    while (rough > unit && ceil_div(extent, round_up(rough, unit)) < least)
        rough -= unit;
    return round_up(rough, unit);
}

typedef struct cut_sequence {
    int count;
    struct finer_cut {
        int mode;
        int64_t tile;
    } cuts[MOST_CUTS];
} cut_sequence;

/* The shortest run that cutting a mode leaves in any operand that travels. */
static double run_left(const tiling_request *request, int mode, int64_t tile) {
    double run = 0x1p62; /* so that a mode which no staged operand has is ranked too */
    for (int operand = 0; operand < OPERAND_COUNT; operand++)
        if (request->staged[operand] && request->p->modes[mode].stride[operand])
            run = fmin(run, fabs((double)request->p->modes[mode].stride[operand]));
    return run * (double)tile;
}

static void list_cuts(const tiling_request *request, mode_role role, cut_sequence *out) {
    const problem *p = request->p;
    int64_t tile[PROBLEM_MAX_MODES];
    for (int i = 0; i < p->mode_count; i++)
        tile[i] = p->modes[i].extent;
    int ragged = -1;
    for (out->count = 0; out->count < MOST_CUTS; out->count++) {
        struct finer_cut best = {.mode = -1};
        double best_run = 0;
        for (int i = 0; i < p->mode_count; i++) {
            if (p->modes[i].role != role || tile[i] == 1)
                continue;
            int64_t finer = finer_tile(p->modes[i].extent, tile[i], ragged < 0 || ragged == i);
            double run = run_left(request, i, finer);
            if (run > best_run) {
                best = (struct finer_cut){i, finer};
                best_run = run;
            }
        }
        if (best.mode < 0)
            return;
        out->cuts[out->count] = best;
        tile[best.mode] = best.tile;
        if (p->modes[best.mode].extent % best.tile != 0)
            ragged = best.mode;
        else if (ragged == best.mode)
            ragged = -1;
    }
}

typedef struct search {
    const tiling_request *request;
    cut_sequence sequences[MODE_ROLE_COUNT];
    tiling tried, *best;
    double best_score; /* infinite until one fits */
} search;

/* False if the tiling that is being tried does not fit. */
static bool consider(search *self, double available, double tile_seconds) {
    tiling *tried = &self->tried;
    add_up_bytes(tried);
    if (tried->bytes > available) {
        if (isinf(self->best_score) && tried->bytes < self->best->bytes)
            *self->best = *tried;
        return false;
    }
    tried->seconds = tiling_predict(self->request, tried, tile_seconds);
    double score =
        tried->seconds * (1 + MEMORY_PRICE * tried->bytes / (double)self->request->limit);
    if (score < self->best_score) {
        self->best_score = score;
        *self->best = *tried;
    }
    return true;
}

/* Keeps an input through the next loop that it lacks. False if there is none. */
static bool keep_more(search *self, int input) {
    tiling *tried = &self->tried;
    if (!self->request->staged[input])
        return false;
    for (int i = tried->slots[input].depth; i < tried->loop_count; i++) {
        if (!self->request->p->modes[tried->loops[i]].stride[input]) {
            keep(self->request, tried, input, i);
            return true;
        }
    }
    return false;
}

static void try_orders(search *self) {
    const tiling_request *request = self->request;
    tiling *tried = &self->tried;
    double available = (double)request->limit - request->scratch_bytes -
                       request->scratch_share * tiling_operand_bytes(request->p, tried);
    for (mode_role inner = MODE_M; inner <= MODE_N; inner++) {
        arrange(request, tried, inner);
        double tile_seconds = estimate_tile(request, tried);
        do {
            keep(request, tried, OPERAND_B, 0);
            if (!consider(self, available, tile_seconds))
                break;
            while (keep_more(self, OPERAND_B) && consider(self, available, tile_seconds)) {
            }
        } while (keep_more(self, OPERAND_A));
    }
}

/* Tries each of one role's cuts with all those of the later roles. */
static void descend(search *self, int role, double tiles) {
    if (role == MODE_ROLE_COUNT) {
        try_orders(self);
        return;
    }
    const problem *p = self->request->p;
    const cut_sequence *own = &self->sequences[role];
    tiling *tried = &self->tried;
    descend(self, role + 1, tiles);
    for (const struct finer_cut *next = own->cuts; next < own->cuts + own->count; next++) {
        int64_t count = ceil_div(p->modes[next->mode].extent, next->tile);
        tiles *= (double)count / (double)tried->count[next->mode];
        if (tiles > MOST_TILES || tiles * TILE_SECONDS > self->best_score)
            break;
        tried->tile[next->mode] = next->tile;
        tried->count[next->mode] = count;
        descend(self, role + 1, tiles);
    }
    for (int i = 0; i < p->mode_count; i++) {
        if ((int)p->modes[i].role == role) {
            tried->tile[i] = p->modes[i].extent;
            tried->count[i] = 1;
        }
    }
}

bool tiling_search(const tiling_request *request, tiling *best) {
    search self = {.request = request, .best = best, .best_score = INFINITY};
    tiling_whole(request, best);
    self.tried = *best;
    for (int role = 0; role < MODE_ROLE_COUNT; role++)
        list_cuts(request, (mode_role)role, &self.sequences[role]);
    descend(&self, 0, 1);
    return !isinf(self.best_score);
}
